"""A ladder repeats a study at several sizes, and reports whether each difference lasts."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import MIXED, PAIRS, RAW, REPORT, STORE, needs, results, run_stages, write_study

from l2tlab.core.errors import UserError
from l2tlab.statistics.scaling import Climb, Ranking, Trend
from l2tlab.study.graph import plan_at
from l2tlab.study.questions import questions_of

RUNGS = [
    {"model": {"config": {"hidden_size": width}}, "train": {"tokens": tokens}}
    for width, tokens in [(16, 512), (24, 1536), (32, 4096)]
]
TWO = {"arms": {"raw": RAW, "l2t": MIXED}, "baseline": "raw"}


def test_each_rung_is_the_study_that_one_would_write_for_that_size(quick_trials):
    needs("minimal_pairs")
    borrowed = {"tokenizer": {"train": {"corpus_of": "l2t"}}}
    arms = {
        "raw": RAW,
        "l2t": MIXED | {"corpus": {"grammar": {"documents": 99}}},
        "then": RAW | {"start_from": "l2t", "baseline": "l2t", "train": {"tokens": 256}},
        "taught": RAW | {"losses": {"distillation": {"weight": 1, "teacher": "raw"}}},
        "foreign": RAW | borrowed,
    }
    pairs = {"grammar": PAIRS["grammar"] | {"arms": ["raw", "then"]}}
    study = {"arms": arms, "baseline": "raw", "controls": "twin", "evaluate": pairs}
    ladder = plan_at(write_study(ladder=RUNGS, **study))
    assert list(ladder.controls) == ["twin-raw-rung3", "twin-l2t-rung3"]
    for number, rung in enumerate(RUNGS, start=1):
        alone = plan_at(write_study(**study | rung))
        absent = list(alone.controls) if number < 3 else []
        for run in (run for run in alone.runs if run.arm not in absent):
            (same,) = ladder.runs_by_arm[f"{run.arm}-rung{number}"]
            assert (same.model, same.evaluations) == (run.model, run.evaluations)
        for arm in alone.baselines.keys() - set(absent):
            assert ladder.baselines[f"{arm}-rung{number}"] == f"{alone.baselines[arm]}-rung{number}"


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
    table, losses = results(name="ladder"), results().query("evaluation == 'held_out'")
    scores = losses.pivot(index="seed", columns="arm", values="value")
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
        ([0.3, 0, -0.4], 0.01, "crosses zero"),
        ([0.3, -1, -2], 0.01, "grows"),
        ([2, 1, -0.3], 0.01, "fades"),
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
    def ranking(*rungs):
        return Ranking(None, {n: dict(zip("abc", one, strict=True)) for n, one in enumerate(rungs)})

    swapped = ranking([1, 2, 3], [2, 3, 1], [3, 2, 1])
    assert [swapped.agreeing_pairs(n) for n in range(3)] == [(0, 3), (2, 3), (3, 3)]
    assert not swapped.holds and ranking([1, 2, 3], [2, 2, 3]).holds


def test_a_rung_with_fewer_seeds_is_said_to_limit_the_trend(l2tlab):
    needs("held_out")
    only = {f"{arm}-rung{n}": [0, 1][: 3 - n] for arm in TWO["arms"] for n in (1, 2)}
    study = write_study(ladder=RUNGS[:2], seeds=[0, 1], only=only, corpus={"held_out": 0.05}, **TWO)
    run_stages(study)
    l2tlab("report", study)
    assert "rests on the 1 seed(s) that every rung has" in (REPORT / "report.html").read_text()
    assert set(results(name="ladder")["trend"]) == {"no clear trend"}


def test_the_corpus_and_the_schedule_may_be_left_to_the_rungs():
    needs("held_out")
    keys = yaml.safe_load(write_study().read_text())
    del keys["corpus"], keys["train"]["tokens"]
    keys["ladder"] = [
        {"corpus": {"grammar": {"documents": n}}, "train": {"budgets": [9 * n], "decay": "wsd"}}
        for n in (100, 200)
    ]
    (study := write_study()).write_text(yaml.safe_dump(keys))
    assert all(run.score("held_out") for run in plan_at(study).runs)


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
