"""Each contrast on every score, and the verdicts on those that decide."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from l2tlab.statistics import scores
from l2tlab.statistics.contrasts import Contrast, sides_of
from l2tlab.statistics.differences import (
    PRETRAINING,
    Difference,
    differences,
    p_different,
    p_equivalent,
)
from l2tlab.statistics.distributions import ALPHA, seeds_needed
from l2tlab.statistics.metrics import Metric
from l2tlab.statistics.questions import AREA, Endpoint, Questions, in_conventions, viewed
from l2tlab.statistics.scores import Measure, Samples
from l2tlab.statistics.signal import CEILING, clear_of_floor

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
    *("withheld", "diverged", "look_weight", "question", "per", "weights"),
]
# Why a comparison can have no verdict, whatever its p value.
DIVERGED, WAITING, SIGNS_DIFFER = "diverged", "too few seeds yet", "conventions disagree"
AT_FLOOR, AT_CEILING = "at the floor", "at the ceiling"


@dataclass
class _Row:
    contrast: Contrast
    measure: Measure
    difference: Difference
    metric: Metric
    is_share: bool
    floor: float
    signal: bool | None  # whether any of its arms is clear of its floor, if that can be told
    diverged: int  # the runs of its arms that did
    withheld: str
    margin: float | None = None  # only if the study states one
    judged: dict[str, str | float] = field(default_factory=dict)  # the columns that `_judge` fills

    @property
    def question(self) -> str:
        return self.contrast.question


def compare(results: pd.DataFrame, questions: Questions) -> pd.DataFrame:
    """Make the table `comparisons.csv`. Call `with_means` first if an endpoint is a mean."""
    results = scores.completed(results)
    apart = scores.tested_apart(results, questions.every)
    measured = [*scores.final_scores(results, questions.sizes), *scores.areas(results)]
    rows = [row for measure, samples in measured for row in _rows(measure, samples, questions)]
    rows = [row for row in rows if (row.question, row.measure.evaluation) not in apart]
    order = {question: number for number, question in enumerate(questions.every)}
    rows.sort(key=lambda row: order[row.question])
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
    metric = questions.metric(measure.metric.removesuffix(AREA), measure.evaluation)
    values = (value for sample in samples.values() for value in sample.values.values())
    is_share = metric.is_share(values)
    clear, rows = clear_of_floor(samples, metric), []
    is_endpoint = _endpoint_of(measure, questions) is not None
    wanted = (one for one in questions.every.values() if one.is_declared or is_endpoint)
    for contrast, found in differences(wanted, samples, questions):
        sides = {clear[arm] for arm in found.weights if arm in clear}
        signal = True if True in sides else False if sides == {False} else None
        floor = float(np.fmax.reduce([samples[arm].floor for arm in found.weights]))
        is_full = is_share and min(found.means.values()) >= CEILING
        lost = ((arm, viewed(measure.evaluation)) for arm in found.weights)
        diverged = sum(questions.diverged.get(key, 0) for key in lost)
        reasons = {DIVERGED: diverged, WAITING: not found.weight}
        reasons |= {AT_CEILING: is_full, AT_FLOOR: signal is False}
        withheld = next((reason for reason, holds in reasons.items() if holds), "")
        signal = False if is_full else signal
        about = metric, is_share, floor, signal, diverged, withheld
        rows.append(_Row(contrast, measure, found, *about))
    return rows


def _family_of(question: str, questions: Questions) -> str | None:
    """Name the family in which a question's endpoints are judged, unless it is only explored."""
    return VERDICT if questions.asks_about(question) else questions.controls.get(question)


def _may_decide(measure: Measure) -> bool:
    return not (measure.level == "detail" or measure.metric.endswith(AREA) or measure.train_size)


def _endpoint_of(measure: Measure, questions: Questions) -> Endpoint | None:
    score = measure.evaluation, measure.subset.casefold()
    matches = (e for e in questions.endpoints if (e.evaluation, e.subset.casefold()) == score)
    return next(matches, None) if _may_decide(measure) else None


def _deciding_families(rows: list[_Row], questions: Questions) -> dict[str, list[_Row]]:
    families: dict[str, list[_Row]] = {}
    for row in rows:
        measure, name = row.measure, _family_of(row.question, questions)
        endpoint = _endpoint_of(measure, questions)
        if name and (endpoint or (not questions.endpoints and _may_decide(measure))):
            row.margin = (endpoint and endpoint.margin) or questions.margin
            name += "" if endpoint else f" {measure.evaluation} {measure.subset}"
            families.setdefault(name, []).append(row)
    return families


def _planned(family: str, questions: Questions) -> int:
    """Count the comparisons that a family will have once the whole study has run."""
    members = (one for one in questions.every if _family_of(one, questions) == family)
    return sum(len(questions.endpoints_testing(question)) for question in members)


def _judge_other_convention(deciding: list[_Row], rows: list[_Row], planned: int) -> None:
    """Judge the questions again, as if the study had scored its sentences in the other way."""
    by_name = {(r.question, r.measure): r for r in rows}
    again = []
    for row in deciding:
        names = in_conventions(row.measure.evaluation).values()
        keys = ((row.question, row.measure._replace(evaluation=name)) for name in names)
        other = next(filter(None, map(by_name.get, keys)), None) or replace(row)
        other.margin = row.margin
        again.append(other)
    _judge(OTHER_CONVENTION, again, planned, decides=True)
    for row, other in zip(deciding, again, strict=True):
        if row.difference.value * other.difference.value > 0:
            continue
        for one in (row, other):
            if one.judged["verdict"] in DIFFERENT:
                one.judged["verdict"], one.withheld = UNDECIDED, SIGNS_DIFFER


def _exploratory_family(row: _Row, questions: Questions) -> str:
    measure = row.measure
    kind = "size" if measure.train_size else measure.level
    kind = "area" if measure.metric.endswith(AREA) else kind
    others = "" if questions.asks_about(row.question) else ", other arms"
    if not row.contrast.is_declared:
        others = ", effects"
    return f"{measure.evaluation} {kind}{others}"


def _judge(name: str, rows: list[_Row], planned: int = 0, decides: bool = False) -> None:
    """Correct one family's p values and, if it decides, give each of its rows a verdict.

    Differences of one score that share a baseline and a pool are a *block* of rivals, whose p
    values already allow for one another. Holm's method then runs over the blocks.
    """
    # Unfinished comparisons count too, so that a partial grid is not judged leniently.
    size = max(planned, sum(row.difference.can_be_tested for row in rows))
    blocks = [_block(row) or number for number, row in enumerate(rows)]
    rivals = Counter(blocks)
    members = [(row, rivals[block]) for row, block in zip(rows, blocks, strict=True)]
    different = holm([p_different(row.difference, n) for row, n in members], blocks, size)
    for row, p in zip(rows, different, strict=True):
        row.judged = {"family": name, "p_adjusted": p, "verdict": UNDECIDED}
    if not decides:
        return
    unadjusted = [p_equivalent(row.difference, _margin(row), n) for row, n in members]
    within = holm(unadjusted, blocks, size)
    for (row, n), p_differs, p_within in zip(members, different, within, strict=True):
        row.judged |= {"margin": _margin(row), "p_equivalent": p_within}
        row.judged |= _sensitivity(row, n, size)
        row.judged["verdict"] = _verdict(row, p_differs < ALPHA, p_within < ALPHA)


def _block(row: _Row) -> Hashable | None:
    """Arms leave the pool as they are decided, so it is their first look that groups them."""
    first = (*row.difference.earlier, row.difference)[0]
    if not first.pool or math.isnan(first.error):
        return None
    (baseline,) = sides_of(first.weights)[1]
    return row.measure, baseline, first.seeds, first.pool


def _margin(row: _Row) -> float:
    return (row.margin or (POINT if row.is_share else math.nan)) / row.contrast.span


def holm(p_values: Sequence[float], blocks: Sequence[Hashable] = (), size: int = 0) -> list[float]:
    """Correct p values for their number, or for `size`. Those that are NaN count, and stay NaN.

    Without `blocks`, each p value is a block of its own.
    """
    blocks = blocks or range(len(p_values))
    sizes, left, weight = Counter(blocks), Counter(blocks), size or len(p_values)
    shares = {n: p / sizes[blocks[n]] for n, p in enumerate(p_values) if not math.isnan(p)}
    adjusted, largest = [math.nan] * len(p_values), 0.0
    for n in sorted(shares, key=shares.__getitem__):
        adjusted[n] = largest = min(1.0, max(largest, shares[n] * weight))
        left[blocks[n]] -= 1
        weight -= 0 if left[blocks[n]] else sizes[blocks[n]]
    return adjusted


def _verdict(row: _Row, differs: bool, is_within: bool) -> str:
    if row.withheld or row.difference.covers != PRETRAINING:
        return UNDECIDED
    # A difference can be both real and small. Only a margin that the study chose outranks a winner.
    if is_within and (row.margin or not differs):
        return EQUIVALENT
    if differs and not row.metric.has_direction:
        return HIGHER if row.difference.value > 0 else LOWER
    if differs:
        return BETTER if (row.difference.value > 0) == row.metric.higher_is_better else WORSE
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
    point = POINT / row.contrast.span
    needed = seeds_needed(found.spread, point, ALPHA / family_size)
    needed = min(needed, found.seeds) if detectable <= point else needed
    return {"detectable": detectable, "seeds_for_one_point": needed}


def _record(row: _Row) -> dict[str, object]:
    found, contrast = row.difference, row.contrast
    (low, high), (arm_mean, baseline_mean) = found.interval, found.side_means
    return (
        vars(found)
        | row.measure._asdict()
        | {"arm": contrast.name, "baseline": contrast.against, "question": contrast.question}
        | {"per": contrast.per, "weights": contrast.formula}
        | {"arm_mean": arm_mean, "baseline_mean": baseline_mean}
        | {"difference": found.value, "low": low, "high": high}
        | {"spread": math.nan if math.isnan(low) else found.spread, "p": p_different(found)}
        | {"floor": row.floor, "signal": row.signal, "pooled_arms": len(found.pool) or None}
        | {"withheld": row.withheld, "diverged": row.diverged, "look_weight": found.weight}
        | row.judged
    )
