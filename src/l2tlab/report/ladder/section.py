"""Writes the sentences and tables of a ladder."""

import math
from collections.abc import Iterator

import pandas as pd

from l2tlab.core.store import Store
from l2tlab.core.values import listed
from l2tlab.report import formats
from l2tlab.report.formats import MISSING, Table, amount, measured_on, p_value
from l2tlab.report.general import Findings, Part
from l2tlab.report.ladder.figure import figures
from l2tlab.report.ladder.trends import UNCLEAR, Trend, ladder_scores, rankings, trends
from l2tlab.statistics.scaling import TOLERATED_ERROR, Estimate, Multiple
from l2tlab.study.plan import Plan

_MOST_SENTENCES = 4
_COLUMNS = [
    *("arm", "baseline", "evaluation", "subset", "metric", "rung", "compute"),
    *("difference", "low", "high", "multiple", "multiple_low", "multiple_high", "multiple_basis"),
    *("slope", "slope_low", "slope_high", "p_adjusted", "trend", "common_seeds"),
]


class Ladder:
    def __init__(self, plan: Plan, store: Store, found: Findings) -> None:
        scores = ladder_scores(plan, found) if plan.ladder else {}
        self.trends = trends(plan, store, found, scores)
        self.rankings = list(rankings(plan, found, scores))

    def sentences(self) -> Iterator[str]:
        """Say, for the top of the page, whether the differences last."""
        clear_first = sorted(self.trends, key=lambda trend: trend.course == UNCLEAR)
        yield from map(_course_in_words, clear_first[:_MOST_SENTENCES])
        if others := self.trends[_MOST_SENTENCES:]:
            yield f"The section on the ladder follows {len(others)} more difference(s)."
        changes = {measured_on(r.measure): not r.holds for r in self.rankings}
        for does, words in ((False, "is the same on every rung"), (True, "changes between rungs")):
            if scores := [score for score in changes if changes[score] == does]:
                yield f"The ranking of the arms by their mean scores {words} for {listed(scores)}."

    def parts(self) -> Iterator[Part]:
        yield from figures(self.trends)
        yield from (self._by_rung(), self._slopes(), self._left_out(), self._orders())

    def frame(self) -> pd.DataFrame:
        """Give the table `ladder.csv`, with a row for each arm, score and rung."""
        rows = []
        for trend in self.trends:
            climb, measure = trend.climb, trend.measure
            names = trend.arm, trend.baseline, measure.evaluation, measure.subset, measure.metric
            course = *climb.slope[:3], trend.p_adjusted, trend.course, trend.seeds
            for n, row in enumerate(trend.rows):
                place, found = (
                    (trend.rungs[n], climb.compute[n]),
                    (row.difference, row.low, row.high),
                )
                rows.append([*names, *place, *found, *climb.multiple(n), *course])
        return pd.DataFrame(rows, columns=_COLUMNS)

    def _by_rung(self) -> Table:
        rows = []
        for trend in self.trends:
            for n, row in enumerate(trend.rows):
                is_silent = not pd.isna(row.signal) and not row.signal
                multiple = "at the floor" if is_silent else _multiple(trend.climb.multiple(n))
                where = [str(trend.rungs[n]), f"{trend.climb.compute[n]:.1e}".replace("e+", "e")]
                cells = [formats.difference(row), formats.interval(row), multiple]
                rows.append([*_names(trend), *where, *cells])
        caption = (
            "The difference from the baseline on each rung. The multiple is the compute that the "
            "baseline would need for the arm's score, divided by the arm's own, so above 1 the arm "
            "saves compute. It is read off the baseline's scores on the rungs, which must improve."
        )
        headers = ["Arm", "Score", "Rung", "Operations", "Difference", "95% interval", "Multiple"]
        return Table("ladder", caption, headers, rows, labels=2)

    def _slopes(self) -> Table:
        rows = [
            [*_names(t), t.course, str(t.seeds), _estimate(t.climb.slope, t), p_value(t.p_adjusted)]
            for t in self.trends
        ]
        caption = (
            "How each difference changes for each tenfold of compute, with a 95% interval over the "
            "seeds' own slopes. The p values are corrected for the number of rows. Slopes, "
            "multiples and predictions use only the seeds that every rung has."
        )
        headers = ["Arm", "Score", "The difference", "Seeds", "Change", "p"]
        return Table("ladder-trends", caption, headers, rows, labels=3)

    def _left_out(self) -> Table:
        rows = []
        for trend in self.trends:
            if checked := trend.climb.left_out:
                (predicted, miss), error = checked, trend.climb.curve_error
                found = amount(predicted.value + miss.value, trend.measure.metric, signed=True)
                cells = [_estimate(predicted, trend), found, _estimate(miss, trend)]
                rows.append(
                    [*_names(trend), *cells, MISSING if math.isnan(error) else f"{error:,.2f}×"]
                )
        caption = (
            "A check of extrapolation, in which the smaller rungs predict the difference on the "
            "largest. The last column is the factor by which they misjudge the compute that the "
            f"baseline needs for its score there. Above {TOLERATED_ERROR}, no multiple is "
            "extrapolated, and a bound stands in its place."
        )
        headers = ["Arm", "Score", "Predicted", "Found", "Missed by", "Baseline's curve"]
        return Table("ladder-check", caption, headers, rows, labels=2)

    def _orders(self) -> Table:
        rows = [
            [
                measured_on(r.measure),
                str(n),
                listed(r.order(n), 10),
                "{} of {}".format(*r.agreeing_pairs(n)),
            ]
            for r in self.rankings
            for n in r.merits
        ]
        caption = (
            "The arms by their mean scores on each rung, and the pairs of arms that stand in the "
            "same order as on the largest. Arms within noise of each other can swap by chance."
        )
        headers = ["Score", "Rung", "From best to worst", "Pairs that agree"]
        return Table("ladder-ranking", caption, headers, rows, labels=3)


def _names(trend: Trend) -> list[str]:
    return [trend.arm, measured_on(trend.measure)]


def _estimate(found: Estimate, trend: Trend) -> str:
    value, low, high = (amount(x, trend.measure.metric, signed=True) for x in found[:3])
    return value if math.isnan(found.low) else f"{value} ({low} to {high})"


def _multiple(found: Multiple) -> str:
    if math.isnan(found.value):
        return MISSING
    if found.basis.endswith("than"):
        return f"{found.basis} {found.value:.2f}×"
    interval = "" if math.isnan(found.low) else f" ({found.low:.2f} to {found.high:,.2f})"
    return f"{found.value:.2f}×{interval}" + ", extrapolated" * (found.basis == "extrapolated")


def _course_in_words(trend: Trend) -> str:
    first, last = trend.rows[0], trend.rows[-1]
    course = f"shows {UNCLEAR}" if trend.course == UNCLEAR else trend.course
    text = (
        f"On {measured_on(trend.measure)}, the difference of {trend.arm} from {trend.baseline} "
        f"{course} with compute: it is {formats.difference(first)} {formats.unit(first.metric)} on "
        f"rung {trend.rungs[0]} and {formats.difference(last)} on rung {trend.rungs[-1]}."
    )
    if trend.seeds < max(row.seeds for row in trend.rows):
        text += f" The trend rests on the {trend.seeds} seed(s) that every rung has."
    multiple = trend.climb.multiple(len(trend.rows) - 1)
    if math.isnan(multiple.value) or (not pd.isna(last.signal) and not last.signal):
        return text
    return (
        f"{text} To score as {trend.arm} does there, {trend.baseline} needs a multiple of the "
        f"compute that is {_multiple(multiple)}."
    )
