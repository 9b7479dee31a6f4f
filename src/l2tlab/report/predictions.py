"""Holds a study's verdicts against the predictions that it made beforehand."""

from collections import Counter
from typing import Any, NamedTuple

import pandas as pd

from l2tlab.core.values import counted
from l2tlab.report.formats import MISSING, Table, amount, difference, interval, measured_on
from l2tlab.statistics import conclusions
from l2tlab.statistics.comparisons import EQUIVALENT, HIGHER, LOWER, UNDECIDED, WAITING
from l2tlab.statistics.questions import Prediction, Statistics
from l2tlab.study.plan import Plan

AGREES, DISAGREES, NOT_RUN = "agrees", "disagrees", "not run"


class Checked(NamedTuple):
    prediction: Prediction
    row: Any  # of the comparisons, or None until the question has been tested

    @property
    def outcome(self) -> str:
        if self.row is None:
            return NOT_RUN
        if (found := self.row.verdict) == UNDECIDED:
            return conclusions.outcome(self.row)
        if found != EQUIVALENT:
            found = HIGHER if self.row.difference > 0 else LOWER
        return AGREES if found == self.prediction.expect else DISAGREES

    def cells(self) -> list[str]:
        prediction, row = self
        published = prediction.published or MISSING
        if row is None:
            stated = [prediction.question, prediction.endpoint or MISSING, prediction.expect]
            return [*stated, published, MISSING, NOT_RUN, MISSING, MISSING]
        means = (amount(mean, row.metric) for mean in (row.arm_mean, row.baseline_mean))
        stated = [prediction.question, measured_on(row), prediction.expect, published]
        found = f"{difference(row)} ({interval(row)})"
        return [*stated, " against ".join(means), self.outcome, found, str(row.seeds)]


def check_predictions(plan: Plan, comparisons: pd.DataFrame) -> list[Checked]:
    rows = list(conclusions.deciding(comparisons[comparisons["withheld"] != WAITING]).itertuples())
    checked = []
    for one in Statistics(**plan.statistics).predictions:
        of_question = (row for row in rows if one.question in (row.question, row.arm))
        about = (row for row in of_question if one.is_about(row.evaluation, row.subset))
        checked.append(Checked(one, next(about, None)))
    return checked


def tally(checked: list[Checked]) -> str:
    """Count the outcomes, as in `2 agree, 1 is undecided`."""
    counts = Counter(one.outcome for one in checked)
    parts = [
        (counts.pop(AGREES, 0), "agrees", "agree"),
        (counts.pop(DISAGREES, 0), "disagrees", "disagree"),
        (counts.pop(NOT_RUN, 0), "is not tested yet", "are not tested yet"),
        (counts.total(), "is undecided", "are undecided"),
    ]
    return ", ".join(counted(count, *words) for count, *words in parts if count)


def prediction_table(checked: list[Checked]) -> Table:
    caption = (
        "The study's predictions beside its results. A result agrees if it is decided as "
        "predicted, and disagrees if it is decided in another way. Shares are in percent."
    )
    headers = ["Question", "On", "Predicted", "Published", "Ours", "Outcome"]
    headers += ["Difference (95% interval)", "Seeds"]
    return Table("predictions", caption, headers, [one.cells() for one in checked], labels=6)
