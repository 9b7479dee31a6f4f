"""Follows each arm's difference from its baseline up the rungs of a ladder."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from l2tlab.core.job import TRAINING
from l2tlab.core.store import Store
from l2tlab.report.general import Findings
from l2tlab.report.results import of_scored_runs
from l2tlab.statistics.corrections import holm
from l2tlab.statistics.questions import OVERALL
from l2tlab.statistics.scaling import Climb
from l2tlab.statistics.scores import Measure, Samples, completed, final_scores
from l2tlab.statistics.student import ALPHA
from l2tlab.study.ladder import RUNG
from l2tlab.study.plan import Plan
from l2tlab.training.stages import RUN

GROWS, FADES, REVERSES, CROSSES = "grows", "fades", "reverses", "crosses zero"
UNCLEAR = "no clear trend"


@dataclass(frozen=True)
class Trend:
    arm: str  # as the study file names it
    baseline: str
    measure: Measure
    rungs: list[int]  # those that have results, counted from 1
    rows: list[Any]  # the row of the comparisons for each of them
    climb: Climb
    p_adjusted: float = np.nan  # of its slope, among all the trends of the study
    has_direction: bool = True

    @property
    def course(self) -> str:
        """Say what becomes of the difference, whether it is a gain or a loss."""
        if not self.p_adjusted < ALPHA:
            return UNCLEAR
        first, last = self.rows[0], self.rows[-1]
        start, end = self.climb.line().mean(axis=0)[[0, -1]]
        # The sign at either end, or 0 where its interval includes zero.
        began, ended = (int(row.low > 0) - int(row.high < 0) for row in (first, last))
        if began * ended < 0:
            return REVERSES
        if start * end >= 0 or began * ended > 0:
            return GROWS if abs(end) > abs(start) else FADES
        return FADES if began else GROWS if ended else CROSSES

    @property
    def seeds(self) -> int:
        """How many seeds all its rungs have. The slope and the multiples rest on these alone."""
        return len(self.climb.scores)


@dataclass(frozen=True)
class Ranking:
    measure: Measure
    merits: dict[int, dict[str, float]]  # on each rung, the arms' mean scores, higher being better

    def order(self, rung: int) -> list[str]:
        return sorted(self.merits[rung], key=self.merits[rung].__getitem__, reverse=True)

    def agreeing_pairs(self, rung: int) -> tuple[int, int]:
        """Count the pairs of arms that a rung does not order against the largest, and all pairs."""
        own, top = self.merits[rung], self.merits[max(self.merits)]
        pairs = list(itertools.combinations(top, 2))
        return sum((own[a] - own[b]) * (top[a] - top[b]) >= 0 for a, b in pairs), len(pairs)

    @property
    def holds(self) -> bool:
        return all(some == every for some, every in map(self.agreeing_pairs, self.merits))


def ladder_scores(plan: Plan, found: Findings) -> dict[Measure, Samples]:
    """Give the final values of the endpoints and of held-out loss, which shows a trend soonest."""
    shown = {(e.evaluation, e.subset.casefold()) for e in found.questions.endpoints}
    shown |= {(name, OVERALL) for name, score in plan.scores.items() if score.is_last_resort}
    rows = of_scored_runs(found.results)
    rows = completed(rows[rows["evaluation"].isin([name for name, _ in shown])])
    return {
        measure: samples
        for measure, samples in final_scores(rows, found.questions.sizes)
        if (measure.evaluation, measure.subset.casefold()) in shown
        and not measure.train_size
        and measure.level != "detail"
    }


def trends(
    plan: Plan, store: Store, found: Findings, scores: dict[Measure, Samples]
) -> list[Trend]:
    every = []
    for measure, samples in scores.items():
        compared = _comparisons_of(measure, found.comparisons)
        is_higher = found.questions.metric(measure.metric, measure.evaluation).higher_is_better
        has_direction = found.questions.has_direction(measure.metric, measure.evaluation)
        for name, arms in plan.ladder.items():
            rows = [compared[arm] for arm in arms if arm in compared and arm not in plan.controls]
            if climb := _climb(rows, samples, is_higher, plan, store):
                rungs = [arms.index(row.arm) + 1 for row in rows]
                baseline = rows[0].baseline.rpartition(RUNG)[0]
                every.append(
                    Trend(name, baseline, measure, rungs, rows, climb, has_direction=has_direction)
                )
    adjusted = holm([trend.climb.slope.p for trend in every])
    return [replace(trend, p_adjusted=p) for trend, p in zip(every, adjusted, strict=True)]


def _comparisons_of(measure: Measure, comparisons: pd.DataFrame) -> dict[str, Any]:
    keys = ["evaluation", "subset", "level", "metric"]
    is_own = (comparisons[keys] == [getattr(measure, key) for key in keys]).all(axis="columns")
    return {
        row.arm: row for row in comparisons[is_own & comparisons["train_size"].isna()].itertuples()
    }


def _climb(
    rows: list[Any], samples: Samples, is_higher: bool, plan: Plan, store: Store
) -> Climb | None:
    """Give None unless both sides were trained here, on two or more rungs of rising compute."""
    if len(rows) < 2:
        return None
    sides = [[row.arm for row in rows], [row.baseline for row in rows]]
    values = {arm: samples[arm].seed_means() for side in sides for arm in side}
    seeds = sorted(set.intersection(*map(set, values.values())))
    compute = np.array([[_compute(arm, plan, store) for arm in side] for side in sides])
    if not seeds or not (np.diff(compute, prepend=0) > 0).all():
        return None
    own, base = (
        np.array([[values[arm][seed] for arm in side] for seed in seeds]) for side in sides
    )
    return Climb(own, base, compute[0], compute[1], is_higher)


def _compute(arm: str, plan: Plan, store: Store) -> float:
    """Count six operations for each parameter and token, with those of the runs before."""
    models = [run.model for run in plan.runs_by_arm[arm] if store.is_finished(run.model)][:1]
    total = 0.0
    while models and plan.jobs[models[0]].stage is RUN and store.is_finished(models[0]):
        summary = store.summary(models[0])
        total += TRAINING * summary["parameters"] * summary["tokens"]
        models = plan.jobs[models[0]].inputs.get("start", [])
    return total


def rankings(plan: Plan, found: Findings, scores: dict[Measure, Samples]) -> Iterator[Ranking]:
    """Order the arms by their mean scores, on each rung where all of them have one."""
    for measure, samples in scores.items():
        is_higher = found.questions.metric(measure.metric, measure.evaluation).higher_is_better
        ranked = {
            name: arms
            for name, arms in plan.ladder.items()
            if arms[0] not in plan.controls and samples.keys() & set(arms)
        }
        merits, sign = {}, 1 if is_higher else -1
        for rung, arms in enumerate(zip(*ranked.values(), strict=True), start=1):
            if len(arms) > 1 and samples.keys() >= set(arms):
                means = (sign * samples[arm].mean for arm in arms)
                merits[rung] = dict(zip(ranked, means, strict=True))
        if len(merits) > 1:
            yield Ranking(measure, merits)
