"""With `transform_held_out`, each arm is tested on the language that it was trained on."""

import pytest
from helpers import RAW, STORE, run_stages, write_study

import l2tlab
from l2tlab.core.errors import UserError
from l2tlab.report.writing import write_report
from l2tlab.study.graph import plan_at

ARMS = {"forwards": RAW, "backwards": RAW | {"corpus": {"transforms": "reverse_words"}}}
STUDY = {"arms": ARMS, "baseline": "forwards", "corpus": {"held_out": 0.1, "held_out_bytes": 2000}}


def losses(plan):
    return {r.arm: STORE.summary(r.score("held_out"))["scores"][0]["value"] for r in plan.runs}


def test_an_arm_is_scored_on_the_same_documents_after_its_transforms():
    keys = STUDY | {"train": {"tokens": 30_000}}
    english = losses(first := run_stages(write_study(**keys)))
    write_report(first, STORE)
    plan = run_stages(write_study(**keys, transform_held_out=True))
    own = losses(plan)
    assert own["forwards"] == english["forwards"]
    assert own["backwards"] < english["backwards"] - 0.1
    page = write_report(plan, STORE).read_text()
    assert "which language is harder" in page and "not transformed" not in page
    assert "<code>transform_held_out</code> of held_out was changed after results existed" in page

    study = l2tlab.load("study.yaml")
    texts = study.items("held_out").pivot(index="item", columns="arm", values="text")
    assert 1 < len(texts) < 10
    for forwards, backwards in zip(texts.forwards, texts.backwards, strict=True):
        assert forwards != backwards and sorted(forwards.split()) == sorted(backwards.split())
    assert list(study.comparisons.query("family == 'verdict'").arm) == ["backwards"]


def test_all_seeds_of_a_random_language_get_one_test_text():
    arms = {"random": RAW | {"corpus": {"transforms": "shuffle_words"}}}
    keys = {"corpus": {"held_out": 0.1}, "data_seed": "run", "seeds": [0, 1]}
    plan = plan_at(write_study(arms=arms, transform_held_out=True, **keys))
    first, second = (plan.jobs[run.score("held_out")] for run in plan.runs)
    assert first.shards == second.shards and first.model != second.model


def test_the_key_is_refused_where_it_would_change_nothing():
    with pytest.raises(UserError, match="transform_held_out: no arm transforms"):
        plan_at(write_study(corpus={"held_out": 0.1}, transform_held_out=True))
