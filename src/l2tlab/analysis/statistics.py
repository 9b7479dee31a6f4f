"""Paired statistics over seeds, the only unit of evidence."""

import bisect
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize, stats

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 10_000
FEWEST_FOR_BOOTSTRAP = 15

_RESAMPLES = 2000
_QUANTILES = (np.arange(2000) + 0.5) / 2000


@dataclass(frozen=True)
class Paired:
    seeds: int
    difference: float = math.nan
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan
    spread: float = math.nan  # the standard deviation of the seeds' differences


def paired(differences: Sequence[float]) -> Paired:
    """A two-sided paired t test with its 95% interval. One seed gives neither."""
    seeds = len(differences)
    if seeds < 2:
        return Paired(seeds, *differences)
    mean, spread = float(np.mean(differences)), float(np.std(differences, ddof=1))
    if spread < 1e-12:
        # Scores are coarse, so seeds can agree exactly by chance, and t would be infinite.
        # The sign test needs no spread.
        return Paired(seeds, mean, p=1.0 if abs(mean) < 1e-12 else 2.0 ** (1 - seeds))
    error = spread / math.sqrt(seeds)
    margin = float(stats.t.isf(ALPHA / 2, seeds - 1)) * error
    p = 2 * float(stats.t.sf(abs(mean) / error, seeds - 1))
    return Paired(seeds, mean, mean - margin, mean + margin, p, spread)


def holm(p_values: Sequence[float]) -> list[float]:
    """A comparison with no p yet still counts, so a partial grid is judged no more leniently."""
    # statsmodels' version runs the garbage collector on each call, which takes up to a second.
    p = np.nan_to_num(p_values, nan=1.0)
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.minimum(1, np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)))
    return list(np.where(np.isnan(p_values), np.nan, adjusted))


def power(effect: float, seeds: int, alpha: float) -> float:
    """Of the paired t test, for an effect in standard deviations of the differences.

    Averaged over the sample's spread, since scipy's non-central t fails for few seeds and a small
    alpha, which is just where most studies are.
    """
    spreads = np.sqrt(stats.chi2.ppf(_QUANTILES, seeds - 1) / (seeds - 1))
    critical = stats.t.isf(alpha / 2, seeds - 1) * spreads
    shift = effect * math.sqrt(seeds)
    return float(np.mean(stats.norm.sf(critical - shift) + stats.norm.cdf(-critical - shift)))


def detectable(spread: float, seeds: int, alpha: float) -> float:
    """The smallest true difference that the test finds 80% of the time."""
    return spread * float(optimize.brentq(lambda e: power(e, seeds, alpha) - POWER, 0, 1e7))


def seeds_needed(spread: float, effect: float, alpha: float) -> int:
    """To find a true difference of `effect` 80% of the time; at most MOST_SEEDS."""
    enough = bisect.bisect_left(
        range(2, MOST_SEEDS), True, key=lambda n: power(effect / spread, n, alpha) >= POWER
    )
    return 2 + enough


def within_spread(groups: Sequence[Sequence[float]]) -> float:
    """The standard deviation within groups, pooled. NaN if none has two members."""
    residuals = _residuals(groups)
    return float(np.sqrt(np.mean(residuals**2))) if len(residuals) else math.nan


def spread_difference(
    own: Sequence[Sequence[float]], base: Sequence[Sequence[float]]
) -> tuple[float, float]:
    """A 95% bootstrap interval for one `within_spread` less another, given enough scores."""
    samples = [_residuals(own), _residuals(base)]
    if min(map(len, samples)) < FEWEST_FOR_BOOTSTRAP:
        return math.nan, math.nan

    def difference(one: np.ndarray, other: np.ndarray, axis: int) -> np.ndarray:
        return np.sqrt(np.mean(one**2, axis)) - np.sqrt(np.mean(other**2, axis))

    found = stats.bootstrap(samples, difference, method="percentile", rng=0).confidence_interval
    return float(found.low), float(found.high)


def _residuals(groups: Sequence[Sequence[float]]) -> np.ndarray:
    """Scaled up, since a group's own mean lies closer to its members than the true one does."""
    repeated = (np.asarray(group) for group in groups if len(group) > 1)
    return np.concatenate(
        [[], *((g - g.mean()) * np.sqrt(len(g) / (len(g) - 1)) for g in repeated)]
    )


def mean_height(tokens: Sequence[float], values: Sequence[float]) -> float:
    """The area under a curve from its first point to its last, divided by that width."""
    return float(np.trapezoid(values, tokens) / (tokens[-1] - tokens[0]))


def first_reach(tokens: Sequence[float], values: Sequence[float], target: float) -> float:
    """Where a curve of straight lines first gets up to `target`; NaN if it never does."""
    for n, value in enumerate(values):
        if value >= target - 1e-12:
            return float(
                np.interp(target, values[n - 1 : n + 1], tokens[n - 1 : n + 1]) if n else tokens[0]
            )
    return math.nan
