from helpers import ENCODER, PSEUDO, write_study


def test_an_arm_of_another_language_cannot_take_the_studys_task(l2tlab):
    arms = {"other": {"mix": {"mlm": 1}, "corpus": {"pseudo": {"seed": 1}}}}
    task = {"task": "classification", "mode": "discriminative"}
    task |= {"train": {"pseudo": "a-d1"}, "test": {"b": {"pseudo": "b-d1"}}}
    keys = {"corpus": {"pseudo": PSEUDO}, "tokenizer": None, "model": ENCODER, "arms": arms}
    error = l2tlab("plan", write_study(**keys, finetune={"t": task}), fails=True)
    assert "Give another language its own study" in error
