"""When words are learnt, in a language whose words differ in nothing but their frequency."""

import json
import re
from collections import Counter
from pathlib import Path
from random import Random

import numpy as np
import pytest
from helpers import RAW, STORE, run_stages, write_jsonl, write_study
from scipy.stats import pearsonr

import l2tlab
from l2tlab.core.errors import UserError
from l2tlab.evaluations.word_learning.spec import learnt_at
from l2tlab.report.writing import write_report
from l2tlab.study.graph import plan_at

WORDS = [first + second for first in "bdgkp" for second in ("an", "el", "is", "ot")]
CURVE = {"tokens": 40_000, "checkpoints": 8, "checkpoint_spacing": "log"}


def zipfs(name, words):
    """Pairs of a cue and its word, so that every word can be learnt, however rare it is."""
    rng, weights = Random(0), [1 / rank for rank in range(1, len(words) + 1)]
    drawn = (rng.choices(words, weights, k=30) for _ in range(500))
    texts = [{"text": " ".join(f"{WORDS.index(word)} {word}" for word in some)} for some in drawn]
    return {"files": write_jsonl(name, texts), "held_out": 0.1}


def test_the_order_follows_the_frequencies_of_the_text_that_a_model_reads(figures):
    plan = run_stages(
        write_study(
            corpus=zipfs("own.jsonl", WORDS),
            corpora={"other": zipfs("other.jsonl", WORDS[::-1]) | {"held_out": 0}},
            arms={"own": RAW, "reversed": {"mix": {"raw@other": 1}}},
            baseline="own",
            train=CURVE,
            word_learning={},
        )
    )
    study = l2tlab.load("study.yaml")
    scores = study.results.query("metric == 'frequency_correlation'").set_index("arm").value
    assert scores["own"] > 0.7 and scores["reversed"] < -0.4

    scored = plan.runs[0].score("word_learning")
    words = study.items("word_learning").query("arm == 'own'").set_index("word")
    assert set(words.index) == set(WORDS)
    everywhere = Counter(Path("own.jsonl").read_text().replace('"', " ").split())
    held_out = Counter(" ".join(study.items("held_out").query("arm == 'own'").text).split())
    assert words["count"].to_dict() == {w: everywhere[w] - held_out[w] for w in WORDS}
    learnt = words.dropna(subset="learnt_at")
    expected = -pearsonr(np.log(learnt["count"]), np.log(learnt.learnt_at)).statistic
    assert scores["own"] == pytest.approx(expected)

    write_report(plan, STORE)
    assert not set(WORDS) & set(re.findall(r"\w+", json.dumps(STORE.summary(scored))))
    assert Path("results/test/figures/word_learning.png").exists()
    assert "| own | 1 | 20 |" in Path("results/test/tables/word_learning.md").read_text()


@pytest.mark.parametrize(
    ("surprisals", "tokens"),
    [
        ([12, 10, 6, 4], 10**2.5),
        ([12, 14, 13, 8], 10**3.6),  # a rare word first loses to the frequent ones
        ([12, 13, 14, 12.5], None),
        ([7, 6, 5, 4], None),
    ],
)
def test_a_word_is_learnt_half_way_from_a_guess_to_its_lowest_surprisal(surprisals, tokens):
    assert learnt_at([10, 100, 1000, 10_000], surprisals, guess=12) == pytest.approx(tokens)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"train": CURVE}, "held-out text"),
        ({"corpus": {"held_out": 0.1}}, "needs 6 checkpoints, and raw has fewer"),
    ],
)
def test_a_study_that_gives_no_curves_is_refused(keys, message):
    with pytest.raises(UserError, match=f"word_learning: .*{message}"):
        plan_at(write_study(word_learning={}, **keys))


def test_an_arm_that_goes_on_from_another_is_left_out_and_dropped_marks_do_no_harm():
    corpus = zipfs("dashes.jsonl", WORDS)
    Path("dashes.jsonl").write_text(Path("dashes.jsonl").read_text().replace(" 1 ", " -- "))
    plain = RAW | {"corpus": {"spelling": "plain"}}
    arms = {"plain": plain, "later": plain | {"start_from": "plain"}}
    plan = run_stages(write_study(corpus=corpus, arms=arms, train=CURVE, word_learning={}))
    assert [bool(run.score("word_learning")) for run in plan.runs] == [True, False]
    assert len(STORE.summary(plan.runs[0].score("word_learning"))["words"]) == len(WORDS)


def test_a_margin_in_points_is_refused():
    keys = {"corpus": {"held_out": 0.1}, "train": CURVE, "statistics": {"margin": 2}}
    with pytest.raises(UserError, match="word_learning is a correlation"):
        plan_at(write_study(word_learning={}, **keys))
