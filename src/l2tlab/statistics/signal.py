"""Whether a score says anything: how far it is from its floor, and how noisy it is."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import numpy as np
import pandas as pd
import scipy  # whose `stats` is slow to import, and loads at its first use

from l2tlab.statistics.differences import NOTHING
from l2tlab.statistics.distributions import ALPHA, Student
from l2tlab.statistics.metrics import Metric
from l2tlab.statistics.questions import Questions
from l2tlab.statistics.scores import Sample, Samples, final_scores

CEILING = 0.99  # two arms that both reach this share leave no room for a difference
_ROUNDING = 0.01  # seeds that agree exactly at 1/3 are not clear of a floor that was typed as 0.33
FEWEST_FOR_BOOTSTRAP = 15
COLUMNS = [
    *("evaluation", "subset", "level", "metric", "best_arm", "best", "floor", "seed_deviation"),
    *("clearance", "signal", "trend", "signal_to_noise"),
]
_CLEARNESS = {False: 0, None: 1, True: 2}
_CORRELATIONS = ("pearson", "spearman")
_RESAMPLES, _FEWEST_GROUPS = 2000, 15


def seed_deviation(samples: Iterable[Sample]) -> float:
    """The pooled standard deviation of scores over seeds, or NaN if no arm has two."""
    squares, freedom = 0.0, 0
    for scores in (sample.by_seed() for sample in samples if sample.is_trained):
        mean = fmean(scores)
        squares += sum((score - mean) ** 2 for score in scores)
        freedom += len(scores) - 1
    return math.sqrt(squares / freedom) if freedom else math.nan


def clear_of_floor(samples: Samples, metric: Metric) -> dict[str, bool | None]:
    """Tell for which arms the 95% interval of the mean lies wholly past the floor.

    One seed has no interval, so for a lone score past the floor the answer is None.
    """
    clear: dict[str, bool | None] = {}
    for arm, sample in samples.items():
        if math.isnan(sample.floor):
            continue
        needed, noise, seeds = 0.0, seed_deviation([sample]), len(sample.by_seed())
        if noise < NOTHING:
            needed = _ROUNDING
        elif not math.isnan(noise):  # an existing model has no seed noise to allow for
            needed = Student(seeds).critical(ALPHA) * noise / math.sqrt(seeds)
        clear[arm] = metric.sign * (sample.mean - sample.floor) > needed
        if clear[arm] and sample.is_trained and seeds == 1:
            clear[arm] = None
    return clear


def signal_table(results: pd.DataFrame, questions: Questions) -> pd.DataFrame:
    """A row for each score, with the best signal to noise first (Heineman et al. 2025)."""
    rows = []
    for measure, every in final_scores(results[results["level"] != "detail"], questions.sizes):
        samples = {arm: sample for arm, sample in every.items() if sample.is_trained}
        if measure.train_size or not samples:
            continue
        metric = questions.metric(measure.metric, measure.evaluation)
        sign, clear = metric.sign, clear_of_floor(samples, metric)
        means = {arm: sample.mean for arm, sample in samples.items()}
        best = max(means, key=lambda arm: (_CLEARNESS[clear.get(arm)], sign * means[arm]))
        noise, floor = seed_deviation([samples[best]]), samples[best].floor
        between = np.std(list(means.values()), ddof=1) if len(means) > 1 else math.nan
        rows.append(
            measure._asdict()
            | {"best_arm": best, "best": means[best], "floor": floor, "seed_deviation": noise}
            | {"clearance": _ratio(sign * (means[best] - floor), noise), "signal": clear.get(best)}
            | {"trend": sign * _trend(samples[best])}
            | {"signal_to_noise": _ratio(float(between), seed_deviation(samples.values()))}
        )
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"signal": "boolean"})
    return table.sort_values(["signal_to_noise", "clearance"], ascending=False, kind="stable")


def _ratio(amount: float, noise: float) -> float:
    return amount / noise if noise > NOTHING else math.nan


def _trend(sample: Sample) -> float:
    """The rank correlation of an arm's scores with their place on the learning curve."""
    points = pd.DataFrame([point for curve in sample.curves.values() for point in curve.items()])
    is_varied = (points.nunique() > 1).all()
    return float(points.corr("spearman").iloc[0, 1]) if is_varied else math.nan


def within_spread(groups: Sequence[Sequence[float]]) -> float:
    """The pooled standard deviation within groups, or NaN if none has two members."""
    residuals = _residuals(groups)
    return float(np.sqrt(np.mean(residuals**2))) if len(residuals) else math.nan


def spread_difference(
    groups: Sequence[Sequence[float]], base: Sequence[Sequence[float]]
) -> tuple[float, float]:
    """A 95% bootstrap interval for one `within_spread` minus another, or NaN for too few."""
    samples = [_residuals(groups), _residuals(base)]
    if min(map(len, samples)) < FEWEST_FOR_BOOTSTRAP:
        return math.nan, math.nan

    def difference(one: np.ndarray, other: np.ndarray, axis: int) -> np.ndarray:
        return np.sqrt(np.mean(one**2, axis)) - np.sqrt(np.mean(other**2, axis))

    found = scipy.stats.bootstrap(samples, difference, method="percentile", rng=0)
    return float(found.confidence_interval.low), float(found.confidence_interval.high)


def _residuals(groups: Sequence[Sequence[float]]) -> np.ndarray:
    """Each score's distance from the mean of its group."""
    repeated = (np.asarray(group) for group in groups if len(group) > 1)
    # They are scaled up, since a group's own mean lies closer to its members than the true one.
    scaled = ((g - g.mean()) * np.sqrt(len(g) / (len(g) - 1)) for g in repeated)
    return np.concatenate([[], *scaled])


def correlations(x: np.ndarray, y: np.ndarray, groups: Sequence[str] = ()) -> dict[str, Any]:
    """Pearson's r and Spearman's rho, if defined. Their 95% intervals resample the groups."""

    def both(rows: np.ndarray) -> list[float]:
        if len(rows) < 3 or not np.ptp(x[rows]) or not np.ptp(y[rows]):
            return []
        pairs = [x[rows], y[rows]]
        return [
            float(np.corrcoef(side)[0, 1]) for side in (pairs, scipy.stats.rankdata(pairs, axis=1))
        ]

    positions: dict[str, list[int]] = {}
    for position, group in enumerate(groups):
        positions.setdefault(group, []).append(position)
    members = [np.array(rows) for rows in positions.values()]
    found: dict[str, Any] = {"pairs": len(x), "groups": len(members)}
    found |= dict(zip(_CORRELATIONS, both(np.arange(len(x))), strict=False))
    if "pearson" in found:
        found["p"] = float(scipy.stats.pearsonr(x, y).pvalue)
    if "pearson" in found and len(members) >= _FEWEST_GROUPS:
        rng = np.random.default_rng(0)
        draws = (rng.integers(len(members), size=len(members)) for _ in range(_RESAMPLES))
        samples = [r for draw in draws if (r := both(np.concatenate([members[n] for n in draw])))]
        bounds = np.quantile(samples, [0.025, 0.975], axis=0).T.tolist()
        found |= {f"{name}_interval": b for name, b in zip(_CORRELATIONS, bounds, strict=True)}
    return found
