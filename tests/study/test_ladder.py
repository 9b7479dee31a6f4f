"""A ladder repeats a study at several sizes, and reports whether each difference lasts."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import MIXED, PAIRS, RAW, REPORT, STORE, needs, results, run_stages, write_study

from l2tlab.core.errors import UserError
from l2tlab.report.ladder.trends import Ranking, Trend
from l2tlab.statistics.scaling import Climb
from l2tlab.study.graph import plan_at
from l2tlab.study.questions import questions_of

RUNGS = [
    {"model": {"config": {"hidden_size": width}}, "train": {"tokens": tokens}}
    for width, tokens in [(16, 512), (24, 1536), (32, 4096)]
]
TWO = {"arms": {"raw": RAW, "l2t": MIXED}, "baseline": "raw"}


def test_each_rung_is_the_study_that_one_would_write_for_that_size():
    needs("minimal_pairs")
    own = {"tokenizer": {"train": {"corpus_of": "l2t"}}}
    arms = {
        "raw": RAW,
        "l2t": MIXED | {"corpus": {"grammar": {"documents": 99}}},
        "then": RAW | {"start_from": "l2t", "baseline": "l2t", "train": {"tokens": 256}},
        "taught": RAW | {"losses": {"distillation": {"weight": 1, "teacher": "raw"}}},
        "foreign": RAW | own,
    }
    pairs = {"grammar": PAIRS["grammar"] | {"arms": ["raw", "then"]}}
    study = {"arms": arms, "baseline": "raw", "controls": "twin", "evaluate": pairs}
    ladder = plan_at(write_study(ladder=RUNGS, **study))
    for number, rung in enumerate(RUNGS, start=1):
        alone = plan_at(write_study(**study | rung))
        for run in alone.runs:
            (same,) = ladder.runs_by_arm[f"{run.arm}-rung{number}"]
            assert (same.model, same.evaluations) == (run.model, run.evaluations)
        for arm, baseline in alone.baselines.items():
            assert ladder.baselines[f"{arm}-rung{number}"] == f"{baseline}-rung{number}"


def test_a_mistake_in_an_arm_is_found_at_its_line():
    study = write_study(ladder=RUNGS, arms={"a": RAW | {"losses": {"nothing": 1}}})
    line = 1 + study.read_text().splitlines().index("      nothing: 1")
    with pytest.raises(UserError, match=f"line {line}: "):
        plan_at(study)


def test_the_budget_may_be_left_to_the_rungs():
    study = write_study(ladder=RUNGS)
    keys = yaml.safe_load(study.read_text())
    expected = plan_at(study).jobs.keys()
    del keys["train"]["tokens"]
    study.write_text(yaml.safe_dump(keys))
    assert plan_at(study).jobs.keys() == expected
    del keys["ladder"][1]["train"]
    study.write_text(yaml.safe_dump(keys))
    with pytest.raises(UserError, match=r"ladder\.1\.train: give the budget"):
        plan_at(study)


@pytest.mark.parametrize(
    ("keys", "deciding"),
    [
        ({}, ["l2t-rung3"]),
        ({"statistics": {"arms": "l2t"}}, ["l2t-rung3"]),
        ({"statistics": {"arms": ["l2t-rung1", "l2t"]}}, ["l2t-rung1", "l2t-rung3"]),
        ({"only": {f"{arm}-rung{n}": [0] for arm in TWO["arms"] for n in (1, 2)}}, ["l2t-rung2"]),
    ],
)
def test_the_largest_rung_decides(keys, deciding):
    questions = questions_of(plan_at(write_study(ladder=RUNGS, **TWO, **keys)))
    assert sorted(filter(questions.asks_about, questions.baselines)) == deciding


def test_the_report_follows_a_difference_up_a_real_ladder(l2tlab, figures):
    needs("held_out")
    study = write_study(ladder=RUNGS, seeds=[0, 1], corpus={"held_out": 0.05}, **TWO)
    plan = run_stages(study)
    l2tlab("report", study)
    table, scores = (
        results(name="ladder"),
        results().pivot(index="seed", columns="arm", values="value"),
    )
    expected = pd.DataFrame({n: scores[f"l2t-rung{n}"] - scores[f"raw-rung{n}"] for n in (1, 2, 3)})
    assert table["difference"].tolist() == pytest.approx(expected.mean().tolist())
    sizes = (STORE.summary(plan.runs_by_arm[f"l2t-rung{n}"][0].model) for n in (1, 2, 3))
    assert table["compute"].tolist() == [6 * one["parameters"] * one["tokens"] for one in sizes]
    slope = np.polyfit(np.log10(table["compute"]), expected.mean(), 1)[0]
    assert table["slope"].tolist() == pytest.approx([slope] * 3)
    assert table["multiple"].iloc[-1] < 1 and (table["difference"] > 0).iloc[-1]
    page = (REPORT / "report.html").read_text()
    assert "On held_out, the difference of l2t from raw" in page
    assert "The ranking of the arms by their mean scores" in page and "ladder-check" in page
    assert (REPORT / "figures/ladder-held_out.png").stat().st_size > 5000


@pytest.mark.parametrize(
    ("differences", "p", "course"),
    [
        ([1, 2, 3], 0.01, "grows"),
        ([-1, -2, -3], 0.01, "grows"),
        ([3, 2, 0], 0.01, "fades"),
        ([-3, -2, -1], 0.01, "fades"),
        ([2, 0, -1], 0.01, "reverses"),
        ([1, 2, 3], 0.06, "no clear trend"),
        ([1, 2, 3], np.nan, "no clear trend"),
    ],
)
def test_a_trend_is_named_by_the_size_of_the_difference(differences, p, course):
    compute = np.array([1e3, 1e4, 1e5])
    climb = Climb(np.array([differences]), np.zeros((1, 3)), compute, compute, True)
    rows = [SimpleNamespace(low=value - 0.5, high=value + 0.5) for value in differences]
    assert Trend("a", "b", None, [1, 2, 3], rows, climb, p).course == course


def test_a_ranking_counts_the_pairs_that_keep_their_order():
    ranking = Ranking(None, {1: ["c", "b", "a"], 2: ["b", "a", "c"], 3: ["a", "b", "c"]})
    assert [ranking.agreeing_pairs(n) for n in (1, 2, 3)] == [(0, 3), (2, 3), (3, 3)]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"ladder": RUNGS[::-1]}, r"ladder\.1: list the rungs from the smallest up"),
        ({"ladder": [RUNGS[0], RUNGS[0]]}, "this rung changes no arm"),
        ({"ladder": [RUNGS[0], {"modle": {}}]}, r"ladder\.1\.modle: .*Did you mean 'model'"),
        ({"ladder": RUNGS[:1]}, "at least 2"),
        ({"ladder": RUNGS, "arms": {"a": RAW, "a-rung1": MIXED}}, "is taken by a rung"),
        ({"ladder": RUNGS, "only": {"raw": [0]}}, "Choose from: raw-rung1"),
    ],
)
def test_a_ladder_that_does_not_climb_is_refused(keys, message):
    with pytest.raises(UserError, match=message):
        plan_at(write_study(**keys))
