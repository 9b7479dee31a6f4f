"""Whether a task is learnt: the loss on its answers, after their own inputs and after others."""

import math
from pathlib import Path
from random import Random

import pytest
import torch
from helpers import MIXED, RAW, STORE, T5, jobs_of, run_stages, write_file, write_jsonl, write_study

import l2tlab
from l2tlab.core.files import read_json
from l2tlab.data.shards import held_out_texts
from l2tlab.data.tokenizer import load_vocabulary
from l2tlab.objectives.registry import TASKS
from l2tlab.report.writing import write_report
from l2tlab.study.graph import plan_at

IDEAS = """
from l2tlab.objectives import Exercise

def ending(chunk, rng):
    return Exercise(chunk.words[-1], chunk.words[-1].upper())

def lottery(chunk, rng):
    return Exercise(chunk.words[-1], rng.choice(["RED", "GREEN", "BLUE", "PINK"]))

def loud(chunk, rng):
    return chunk.text.upper()
"""


def own_tasks(*names, **keys):
    write_file("ideas.py", IDEAS)
    rng, words = Random(0), ["red", "green", "blue", "pink"]
    texts = [{"text": " ".join(rng.choices(words, k=12))} for _ in range(1500)]
    return write_study(
        corpus={"files": write_jsonl("texts.jsonl", texts), "held_out": 0.05},
        objectives={name: {"file": "ideas.py"} for name in names},
        arms={name: {"mix": {name: 1}} for name in names},
        **keys,
    )


def test_a_task_that_can_be_learnt_is_told_from_one_whose_answers_are_random():
    train = {"tokens": 60_000, "attention": "within", "loss": "answer", "max_passes": 10}
    plan = run_stages(own_tasks("ending", "lottery", train=train))
    page = write_report(plan, STORE).read_text()
    table = Path("results/test/tables/task_learning.md").read_text()
    assert "| ending | ending | yes | 32 |" in table and "| lottery | lottery | no | 32 |" in table
    assert "The models of lottery predict the answers of all their tasks" in page


def test_an_objective_without_an_input_has_nothing_to_swap():
    plan = run_stages(own_tasks("loud"))
    assert STORE.summary(plan.runs[0].score("task_learning"))["scores"] == []
    assert "all their tasks" not in write_report(plan, STORE).read_text()


@pytest.mark.parametrize("model", [{}, T5], ids=["causal", "encoder-decoder"])
def test_the_losses_are_those_that_transformers_gives(model):
    keys = {"corpus": {"held_out": 0.1}, "task_learning": {"examples": 5}, "model": model}
    plan = run_stages(write_study(arms={"a": {"mix": {"typo": 1}}}, **keys))
    (made,) = jobs_of(plan, "task_examples")
    examples = read_json(STORE.folder(made.id) / "examples.json")["typo"]
    study = l2tlab.load("study.yaml")
    network, tokenizer = study.model("a"), study.tokenizer("a")
    start = network.config.pad_token_id = tokenizer.bos_token_id  # T5 shifts labels with it

    def bits(inputs):
        total = 0
        for given, (_, lead_in, answer) in zip(inputs, examples, strict=True):
            given = given[-(63 - len(lead_in) - len(answer)) :]
            ids, labels = [*given, start], answer
            if not model:
                ids = [start, *given, *lead_in, *answer]
                labels = [-100] * (len(ids) - len(answer)) + answer
            loss = network(input_ids=torch.tensor([ids]), labels=torch.tensor([labels])).loss
            total += loss.item() * len(answer)
        return total / sum(len(example[2]) for example in examples) / math.log(2)

    inputs = [example[0] for example in examples]
    own, swapped = bits(inputs), bits([*inputs[1:], inputs[0]])
    found = study.results.query("evaluation == 'task_learning'").set_index("metric").value
    assert found.bits_after_own_input == pytest.approx(own, abs=1e-4)
    assert found.bits_after_other_input == pytest.approx(swapped, abs=1e-4)
    assert found.loss_saved == pytest.approx(1 - own / swapped, abs=1e-4)
    # The answers are held-out text, and the inputs are that text with typos.
    held_out = " ".join(study.items("held_out").text) if not model else None
    for given, _, answer in examples if held_out else []:
        assert tokenizer.decode(answer).strip() in held_out
        assert tokenizer.decode(given).strip() != tokenizer.decode(answer).strip()


def test_each_task_of_a_mixture_is_tested_on_examples_that_all_seeds_share(figures):
    keys = {"corpus": {"held_out": 0.1}, "seeds": [0, 1], "train": {"checkpoints": 2}}
    checks = {"examples": 3, "checkpoints": "all"}
    plan = run_stages(write_study(arms={"raw": RAW, "l2t": MIXED}, task_learning=checks, **keys))
    assert len(jobs_of(plan, "task_examples")) == 1
    rows = l2tlab.load("study.yaml").results.query("evaluation == 'task_learning'")
    assert set(rows.arm) == {"l2t"} and set(rows.subset) == set(TASKS)
    assert rows.tokens.nunique() == 2
    write_report(plan, STORE)
    assert Path("results/test/figures/task_learning.png").exists()


@pytest.mark.parametrize("keys", [{"corpus": {"held_out": 0}}, {"task_learning": {"examples": 0}}])
def test_the_test_can_be_left_out(keys):
    study = write_study(**{"arms": {"l2t": MIXED}, "corpus": {"held_out": 0.1}} | keys)
    assert not jobs_of(plan_at(study), "task_learning")


def test_the_examples_pass_through_an_arms_transforms():
    arms = {"a": {"mix": {"half": 1}, "corpus": {"transforms": "reverse_words"}}}
    plan = run_stages(write_study(arms=arms, corpus={"held_out": 0.1}), until="pretrain")
    (made,) = jobs_of(plan, "task_examples")
    tokenizer = load_vocabulary(STORE.folder(made.tokenizer)).tokenizer
    examples = read_json(STORE.folder(made.id) / "examples.json")["half"]
    inputs = [" ".join(tokenizer.decode(given).split()) for given, _, _ in examples]
    forwards = held_out_texts(STORE.folder(plan.jobs[made.held_out].original), 10**6)
    backwards = held_out_texts(STORE.folder(made.held_out), 10**6)
    for texts, expected in ((backwards, True), (forwards, False)):
        text = " ".join(" ".join(texts).split())
        assert {given in text for given in inputs if given.count(" ") > 2} == {expected}
