"""Each arm against its baseline on every score, and the verdicts on those that decide."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from l2tlab.statistics import scores
from l2tlab.statistics.corrections import ComparisonFamily, p_different, p_equivalent
from l2tlab.statistics.differences import PRETRAINING, Difference, differences
from l2tlab.statistics.looks import Look
from l2tlab.statistics.questions import Questions, in_conventions, viewed
from l2tlab.statistics.scores import AREA, Measure, Samples
from l2tlab.statistics.signal import CEILING, clear_of_floor
from l2tlab.statistics.student import ALPHA, Student, seeds_needed

BETTER, WORSE, EQUIVALENT, UNDECIDED = "better", "worse", "equivalent", "undecided"
HIGHER, LOWER = "higher", "lower"  # in place of the first two, for a score with no stated direction
DIFFERENT = (BETTER, WORSE, HIGHER, LOWER)
POINT = 0.01  # one percentage point
# Comparisons are corrected in families. One answers the study's questions, and one repeats them in
# the other convention. Each kind of control has a family too. Every other family is exploratory.
VERDICT, OTHER_CONVENTION = "verdict", "other convention"
COLUMNS = [
    *("arm", "baseline", "evaluation", "subset", "metric", "seeds"),
    *("difference", "low", "high", "p_adjusted", "p", "family", "level"),
    *("arm_mean", "baseline_mean", "spread", "detectable", "seeds_for_one_point"),
    *("covers", "finetune_seeds", "train_size"),
    *("verdict", "margin", "p_equivalent", "floor", "signal", "pooled_arms"),
    *("withheld", "diverged", "look_weight"),
]
# Why a comparison can have no verdict, whatever its p value.
DIVERGED, WAITING, AT_FLOOR, AT_CEILING, SIGNS_DIFFER = (
    "diverged",
    "too few seeds yet",
    "at the floor",
    "at the ceiling",
    "conventions disagree",
)
_FUTILE = 0.5  # a difference of fewer standard errors than this is unlikely ever to be decided


@dataclass
class _Row:
    measure: Measure
    difference: Difference
    higher_is_better: bool | None
    is_share: bool
    floor: float
    signal: bool | None  # whether either side is clear of its floor, if there is one
    diverged: int  # the runs of either side that did
    withheld: str
    margin: float | None = None  # only if the study states one
    judged: dict[str, Any] = field(default_factory=dict)  # the columns that `_judge` fills


def compare(results: pd.DataFrame, questions: Questions) -> pd.DataFrame:
    """Give the table `comparisons.csv`. Call `with_means` first if an endpoint is a mean."""
    results = scores.completed(results)
    apart = scores.tested_apart(results, questions.baselines)
    rows = [
        row
        for measure, samples in [
            *scores.final_scores(results, questions.sizes),
            *scores.areas(results),
        ]
        for row in _rows(measure, samples, questions)
        if (row.difference.arm, measure.evaluation) not in apart
    ]
    order = {arm: number for number, arm in enumerate(questions.baselines)}
    rows.sort(key=lambda row: order[row.difference.arm])
    deciding = _deciding_families(rows, questions)
    for name, members in deciding.items():
        _judge(name, members, _planned(name, questions), decides=True)
    _judge_other_convention(deciding.get(VERDICT, []), rows, _planned(VERDICT, questions))
    exploratory: dict[str, list[_Row]] = {}
    for row in rows:
        if not row.judged:
            exploratory.setdefault(_exploratory_family(row, questions), []).append(row)
    for name, members in exploratory.items():
        _judge(name, members)
    table = pd.DataFrame(map(_record, rows), columns=COLUMNS)
    whole = ["seeds_for_one_point", "finetune_seeds", "train_size", "pooled_arms"]
    return table.astype(dict.fromkeys(whole, "Int64") | {"signal": "boolean"})


def _rows(measure: Measure, samples: Samples, questions: Questions) -> list[_Row]:
    score = measure.metric.removesuffix(AREA), measure.evaluation
    metric = questions.metric(*score)
    direction = metric.higher_is_better if questions.has_direction(*score) else None
    values = (value for sample in samples.values() for value in sample.values.values())
    is_share = metric.is_share(values)
    clear, rows = clear_of_floor(samples, metric.higher_is_better), []
    for found in differences(samples, questions):
        sides = [clear[arm] for arm in (found.arm, found.baseline) if arm in clear]
        signal = any(sides) if sides else None
        floor = float(np.fmax(samples[found.arm].floor, samples[found.baseline].floor))
        is_full = is_share and min(found.arm_mean, found.baseline_mean) >= CEILING
        lost = ((arm, viewed(measure.evaluation)) for arm in (found.arm, found.baseline))
        diverged = sum(questions.diverged.get(key, 0) for key in lost)
        reasons = {DIVERGED: diverged, WAITING: not found.weight}
        reasons |= {AT_CEILING: is_full, AT_FLOOR: signal is False}
        withheld = next((reason for reason, holds in reasons.items() if holds), "")
        about = direction, is_share, floor, False if is_full else signal
        rows.append(_Row(measure, found, *about, diverged, withheld))
    return rows


def _family_of(arm: str, questions: Questions) -> str | None:
    """Name the family in which an arm's endpoints are judged, unless it is only explored."""
    return VERDICT if questions.asks_about(arm) else questions.controls.get(arm)


def _deciding_families(rows: list[_Row], questions: Questions) -> dict[str, list[_Row]]:
    endpoints = {(e.evaluation, e.subset.casefold()): e for e in questions.endpoints}
    families: dict[str, list[_Row]] = {}
    for row in rows:
        measure, name = row.measure, _family_of(row.difference.arm, questions)
        if measure.level == "detail" or measure.metric.endswith(AREA) or measure.train_size:
            continue
        endpoint = endpoints.get((measure.evaluation, measure.subset.casefold()))
        if name and (endpoint or not endpoints):
            row.margin = (endpoint and endpoint.margin) or questions.margin
            name += "" if endpoint else f" {measure.evaluation} {measure.subset}"
            families.setdefault(name, []).append(row)
    return families


def _planned(family: str, questions: Questions) -> int:
    """Count the comparisons that a family will have once the whole study has run."""
    pairs = [(a, b) for a, b in questions.baselines.items() if _family_of(a, questions) == family]
    count = 0
    for name in (viewed(endpoint.evaluation) for endpoint in questions.endpoints):
        arms = set(questions.evaluated_arms.get(name, ()))
        if name not in questions.tuned:  # an existing model has no seeds, and is never tested
            arms -= {arm for arm, seeds in questions.seeds.items() if not seeds}
        count += sum(arm in arms and baseline in arms for arm, baseline in pairs)
    return count


def _judge_other_convention(deciding: list[_Row], rows: list[_Row], planned: int) -> None:
    """Judge the questions again, as if the study had scored its sentences in the other way."""
    by_name = {(r.difference.arm, r.measure): r for r in rows}
    again = []
    for row in deciding:
        names = in_conventions(row.measure.evaluation).values()
        keys = ((row.difference.arm, row.measure._replace(evaluation=name)) for name in names)
        other = next(filter(None, map(by_name.get, keys)), None) or replace(row)
        other.margin = row.margin
        again.append(other)
    _judge(OTHER_CONVENTION, again, planned, decides=True)
    for row, other in zip(deciding, again, strict=True):
        for one in (row, other) if row.difference.value * other.difference.value <= 0 else ():
            if one.judged["verdict"] in DIFFERENT:
                one.judged["verdict"], one.withheld = UNDECIDED, SIGNS_DIFFER


def _exploratory_family(row: _Row, questions: Questions) -> str:
    measure = row.measure
    kind = "size" if measure.train_size else measure.level
    kind = "area" if measure.metric.endswith(AREA) else kind
    others = "" if questions.asks_about(row.difference.arm) else ", other arms"
    return f"{measure.evaluation} {kind}{others}"


def _judge(name: str, rows: list[_Row], planned: int = 0, decides: bool = False) -> None:
    """Correct one family's p values and, if it decides, give each of its rows a verdict."""
    family = ComparisonFamily([(row.measure, row.difference) for row in rows], planned)
    members = list(zip(rows, family.rivals, strict=True))
    different = family.adjusted([p_different(row.difference, n) for row, n in members])
    for row, p in zip(rows, different, strict=True):
        row.judged = {"family": name, "p_adjusted": p, "verdict": UNDECIDED}
    if not decides:
        return
    margins = [row.margin or (POINT if row.is_share else math.nan) for row in rows]
    within = family.adjusted(
        [p_equivalent(row.difference, m, n) for (row, n), m in zip(members, margins, strict=True)]
    )
    for (row, rivals), margin, p in zip(members, margins, within, strict=True):
        row.judged |= {"margin": margin, "p_equivalent": p} | _sensitivity(row, rivals, family.size)
        row.judged["verdict"] = _verdict(row, row.judged["p_adjusted"] < ALPHA, p < ALPHA)


def _verdict(row: _Row, differs: bool, is_within: bool) -> str:
    if row.withheld or row.difference.covers != PRETRAINING:
        return UNDECIDED
    # A difference can be both real and small. Only a margin that the study chose outranks a winner.
    if is_within and (row.margin or not differs):
        return EQUIVALENT
    if differs and row.higher_is_better is None:
        return HIGHER if row.difference.value > 0 else LOWER
    if differs:
        return BETTER if (row.difference.value > 0) == row.higher_is_better else WORSE
    return UNDECIDED


def _sensitivity(row: _Row, rivals: int, family_size: int) -> dict[str, float]:
    """Estimate the power at the family's strictest threshold, which a lone effect must pass."""
    found = row.difference
    if math.isnan(found.error):
        return {}
    level = ALPHA * (found.weight or 1) / family_size
    detectable = found.error * found.distribution(rivals).detectable(level * rivals)
    if not row.is_share:
        return {"detectable": detectable}
    needed = seeds_needed(found.spread, POINT, ALPHA / family_size)
    needed = min(needed, found.seeds) if detectable <= POINT else needed
    return {"detectable": detectable, "seeds_for_one_point": needed}


def _record(row: _Row) -> dict[str, Any]:
    found = row.difference
    half = math.nan  # the width of the interval on either side
    if not math.isnan(found.error):
        half = found.error * found.distribution().critical(ALPHA * (found.weight or 1))
    return (
        vars(found)
        | row.measure._asdict()
        | {"difference": found.value, "low": found.value - half, "high": found.value + half}
        | {"spread": math.nan if math.isnan(half) else found.spread, "p": p_different(found)}
        | {"floor": row.floor, "signal": row.signal, "pooled_arms": len(found.pool) or None}
        | {"withheld": row.withheld, "diverged": row.diverged, "look_weight": found.weight}
        | row.judged
    )


def is_open(row: Any, looks: Sequence[Look]) -> bool:
    """Tell whether the next of its looks is worth the seeds, for one row of the comparisons."""
    if row.withheld == WAITING:
        return True
    is_testable = row.seeds > 1 and row.covers == PRETRAINING and not row.diverged
    if row.verdict != UNDECIDED or not is_testable or row.seeds >= len(looks[-1].seeds):
        return False
    seeds, weight = max(looks, key=lambda look: look.weight)  # the cap
    spread = float(np.nan_to_num(row.spread))
    if 2 * row.seeds < len(seeds) or abs(row.difference) > _FUTILE * spread / math.sqrt(row.seeds):
        return True
    at_cap = Student(len(seeds)).critical(2 * ALPHA * weight) * spread / math.sqrt(len(seeds))
    return bool(not row.withheld and abs(row.difference) + at_cap < row.margin)


def open_arms(comparisons: pd.DataFrame, questions: Questions) -> set[str]:
    """Name the arms with a question that is neither decided, nor equivalent, nor hopeless."""
    rows = comparisons[comparisons["family"] == VERDICT].itertuples()
    return {r.arm for r in rows if r.arm in questions.looks and is_open(r, questions.looks[r.arm])}
