"""Predictions are checked when a study is planned, and held against its verdicts."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers import MIXED, PAIRS, RAW, STORE, run_stages, write_study

from l2tlab.core.errors import UserError
from l2tlab.report.predictions import Checked, check_predictions, tally
from l2tlab.report.writing import findings_of, write_report
from l2tlab.statistics.questions import Prediction
from l2tlab.study.graph import plan_at

ARMS = {"raw": RAW, "l2t": MIXED, "backwards": RAW | {"corpus": {"transforms": "reverse_words"}}}
ORDER = {"order": {"weights": {"backwards": 2, "l2t": -1, "raw": -1}}}


def predicting(*predictions, **keys):
    statistics = {"predictions": list(predictions), "contrasts": ORDER} | keys.pop("statistics", {})
    keys = {"corpus": {"held_out": 0.1}, "seeds": [0, 1, 2], "train": {"tokens": 30_720}} | keys
    return write_study(arms=ARMS, baseline="raw", statistics=statistics, **keys)


def test_predictions_from_the_study_to_its_report():
    worse = {"question": "backwards", "expect": "Higher", "published": "<b>2</b> against 1"}
    unrun = plan_at(study := predicting(worse, {"question": "order", "expect": "lower"}))
    before = check_predictions(unrun, findings_of(unrun, STORE).comparisons)
    assert tally(before) == "2 are not tested yet"

    page = write_report(run_stages(study), STORE).read_text()
    assert "Of the results that the study predicted, 1 agrees, 1 disagrees." in page
    assert "&lt;b&gt;2&lt;/b&gt; against 1" in page and "after results existed" not in page
    first, second = Path("results/test/tables/predictions.md").read_text().splitlines()[-2:]
    assert first.startswith("| backwards | held") and "| agrees | +0." in first
    assert second.startswith("| order | held") and "| disagrees | +0." in second

    hindsight = predicting(worse, {"question": "order", "expect": "higher"})
    page = write_report(plan_at(hindsight), STORE).read_text()
    assert "The list of predictions was changed after results existed" in page


@pytest.mark.parametrize(
    ("expect", "verdict", "difference", "outcome"),
    [
        ("higher", "better", 1, "agrees"),
        ("higher", "better", -1, "disagrees"),  # a loss
        ("lower", "better", -1, "agrees"),
        ("lower", "lower", -1, "agrees"),
        ("higher", "equivalent", 1, "disagrees"),
        ("equivalent", "equivalent", -1, "agrees"),
        ("equivalent", "worse", -1, "disagrees"),
        ("higher", "undecided", 1, "undecided"),
    ],
)
def test_only_a_decided_result_agrees_or_disagrees(expect, verdict, difference, outcome):
    tested = {"family": "verdict", "withheld": "", "seeds": 6, "covers": "pre-training"}
    row = SimpleNamespace(verdict=verdict, difference=difference, signal=True, **tested)
    assert Checked(Prediction(question="a", expect=expect), row).outcome == outcome


@pytest.mark.parametrize(
    ("predictions", "message"),
    [
        ([{"question": "backward"}], "unknown question 'backward'. Did you mean 'backwards'"),
        ([{"question": "raw"}], "unknown question 'raw'"),
        ([{"question": "twin"}], "unknown question 'twin'"),
        ([{"question": "l2t"}], "give the `endpoint` on which l2t is tested: held_out, grammar"),
        ([{"question": "l2t", "endpoint": "grammar/questions"}], "give the `endpoint`"),
        ([{"question": "l2t", "endpoint": "grammar"}] * 2, "a prediction on grammar already"),
    ],
)
def test_a_prediction_must_name_one_question_and_endpoint(predictions, message):
    keys = {"evaluate": PAIRS, "statistics": {"endpoints": ["held_out", "grammar"]}}
    study = predicting(
        *(one | {"expect": "higher"} for one in predictions), controls="twin", **keys
    )
    with pytest.raises(UserError, match=rf"line \d+: statistics.predictions.\d: .*{message}"):
        plan_at(study)


def test_a_prediction_may_wait_behind_only_and_climbs_a_ladder():
    waiting = [{"question": name, "expect": "higher"} for name in ("l2t", "order")]
    assert len(plan_at(predicting(*waiting, only={"raw": [0]})).runs) == 1
    assert len(plan_at(predicting(*waiting, only={"l2t": [0]})).runs) == 1
    plan = plan_at(predicting(waiting[0], ladder=[{}, {"train": {"tokens": 61_440}}]))
    assert plan.statistics["predictions"][0]["question"] == "l2t-rung2"


def test_equivalence_cannot_be_predicted_without_a_margin():
    alike = {"question": "l2t", "expect": "equivalent"}
    with pytest.raises(UserError, match="`equivalent` on held_out until it has a `margin`"):
        plan_at(predicting(alike))
    assert plan_at(predicting(alike, statistics={"margin": 0.01})).runs
