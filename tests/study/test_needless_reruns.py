"""Edits that change no model rerun none, and the plan gives the true reason for the rest."""

import pytest
from helpers import (
    PAIRS,
    RAW,
    STORE,
    jobs_of,
    needs,
    run_stages,
    write_file,
    write_jsonl,
    write_study,
)

import l2tlab as api
from l2tlab.data.schema import HELD_OUT
from l2tlab.data.shards import read_shard
from l2tlab.study.changes import reasons
from l2tlab.study.graph import plan_at

TUNE = {"learning_rate": [1e-3, 1e-2]}


def trained_ids(**keys):
    plan = plan_at(write_study(**{"corpus": {"held_out": 0.1}} | keys))
    return {id for id, job in plan.jobs.items() if job.rule == "pretrain"}


def test_the_order_of_the_seeds_changes_no_trial():
    arms = {"raw": RAW, "more": RAW | {"start_from": "raw", "tune": TUNE}}
    assert trained_ids(arms=arms, seeds=[0, 1]) == trained_ids(arms=arms, seeds=[1, 0])


def test_a_corpus_that_no_arm_reads_changes_no_trial_and_is_not_tested_on_its_text():
    needs("held_out")
    texts = [{"text": f"The dog number {n} waits at home."} for n in range(200)]
    corpus = {"files": write_jsonl("a.jsonl", texts), "held_out": 0.1}
    corpora = {"spare": {"files": write_jsonl("b.jsonl", texts[30:]), "held_out": 0.3}}
    keys = {"corpus": corpus, "tune": TUNE}
    assert trained_ids(**keys) == trained_ids(**keys, corpora=corpora)
    plan = run_stages(write_study(**keys, corpora=corpora), until="tokenizer")
    validation, *tests = (
        {text for _, text in read_shard(STORE.folder(job.id) / HELD_OUT)}
        for job in jobs_of(plan, "validation_text") + jobs_of(plan, "test_text")
    )
    assert len(tests) == 2 and all(test and not test & validation for test in tests)


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"budgets": [1024, 2048, 4096]}, "new budget"),
        ({"clip": 0.5}, "train.clip: default -> 0.5"),
    ],
)
def test_a_trunk_is_trained_for_the_reason_that_its_run_is(change, reason):
    train = {"tokens": None, "budgets": [1024, 2048], "decay": "wsd"}
    before = plan_at(write_study(train=train, evaluate=PAIRS))
    plan = plan_at(write_study(train=train | change, evaluate=PAIRS))
    trunks = [job.id for job in jobs_of(plan, "trunk") if job.id not in before.jobs]
    assert set(reasons(plan, before, trunks).values()) == {reason}


IDEAS = """import l2tlab

WORDS = "The dog sleeps".split()

def no_questions(sentence, rng):
    return None if sentence.endswith("?") else sentence

def probe(model, tokenizer):
    yield {"metric": "bits", "value": sum(l2tlab.word_surprisal(model, tokenizer, WORDS))}
"""


def test_an_evaluations_constant_trains_nothing_again_unless_it_may_act_on_a_transform():
    needs("functions")
    study = write_study(
        transforms={"no_questions": {"file": "ideas.py"}},
        arms={"filtered": RAW | {"corpus": {"transforms": ["no_questions"]}}},
        evaluate={"probe": {"file": "ideas.py", "better": "lower", "trial": False}},
    )

    def why_after_an_edit(code):
        write_file("ideas.py", code)
        before = plan_at(study)
        write_file("ideas.py", code.replace("dog", "cat"))
        plan = plan_at(study)
        why = reasons(plan, before, [id for id in plan.jobs if id not in before.jobs])
        return {plan.role_of[id]: reason for id, reason in why.items()}

    assert why_after_an_edit(IDEAS) == {
        "evaluate filtered seed0 on probe": "the code of probe changed: ideas.py, line 3"
    }
    assert why_after_an_edit(IDEAS + "print(WORDS)\n")["pretrain filtered seed0"] == (
        "the code of no_questions changed: ideas.py, line 3; "
        "this counts since ideas.py, line 10 may affect any function when it is loaded"
    )


def test_a_dry_run_from_python_gives_no_results_of_another_study_file():
    run_stages(write_study(corpus={"held_out": 0.1}))
    edited = write_study("edited.yaml", corpus={"held_out": 0.1}, train={"learning_rate": 0.001})
    with pytest.warns(UserWarning, match="have yet to run"):
        assert api.run(edited, "-n").results.empty
