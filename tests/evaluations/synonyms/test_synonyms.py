import numpy as np
import pytest
from helpers import ENCODER, PSEUDO, STORE, jobs_of, results, run_stages, write_study
from safetensors.numpy import load_file

from l2tlab.models.loading import final_model


@pytest.mark.usefixtures("figures")
def test_the_five_arms_run_to_their_report(l2tlab):
    arms = {
        "with": {"mix": {"mlm": 1}},
        "without": {"mix": {"mlm": 1}, "corpus": {"pseudo": {"property": False}}},
        "scratch": {"weights": "random"},
        "cbow": {"weights": "cbow"},
        "shuffled": {"weights": "shuffled", "start_from": "with"},
    }
    task = {"task": "classification", "mode": "discriminative", "sizes": [8, 16], "updates": 2}
    task["train"] = {"pseudo": {"a-d1": 1, "b-d2": 1}, "limit": 16}
    task["test"] = {cell: {"pseudo": cell, "limit": 20} for cell in ("b-d1", "b-d2")}
    corpus = {"pseudo": PSEUDO | {"sequences": 300}}
    study = write_study(
        corpus=corpus,
        tokenizer=None,
        model=ENCODER,
        arms=arms,
        finetune={"t": task | {"arms": "cbow"}},
    )
    plan = run_stages(study)
    l2tlab("report", study)
    assert len(jobs_of(plan, "tokenizer")) == 1
    assert [t["distribution"] for t in plan.sections["finetunes"]["t"]["tests"].values()] == [
        "out",
        "in",
    ]
    assert len(results().query("level == 'test'")) == 4

    weights = {
        r.arm: load_file(final_model(r.model, STORE) / "model.safetensors") for r in plan.runs
    }
    for name, trained in weights["with"].items():
        shuffled, start = weights["shuffled"][name], weights["scratch"][name]
        assert np.array_equal(np.sort(trained, None), np.sort(shuffled, None))
        assert trained.ndim == 1 or not np.array_equal(trained, shuffled)
        assert np.array_equal(start, weights["cbow"][name]) != ("word_embeddings" in name)

    learnt = weights["cbow"]["bert.embeddings.word_embeddings.weight"][2:82]
    assert learnt.std() == pytest.approx(0.03, rel=0.01)
    unit = learnt / np.linalg.norm(learnt, axis=1, keepdims=True)
    cosines = results().query("arm == 'cbow' and metric == 'cosine'").set_index("subset").value
    assert cosines["synonyms"] == pytest.approx((unit[:40] * unit[40:]).sum(1).mean(), abs=1e-5)
    assert cosines["synonyms"] > cosines["others"] + 0.5
