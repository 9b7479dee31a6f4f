"""How much the scores of one pre-trained model vary from one fine-tuning to the next."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import stats

FEWEST_FOR_BOOTSTRAP = 15


def within_spread(groups: Sequence[Sequence[float]]) -> float:
    """Give the pooled standard deviation within groups, or NaN if none has two members."""
    residuals = _residuals(groups)
    return float(np.sqrt(np.mean(residuals**2))) if len(residuals) else math.nan


def spread_difference(
    own: Sequence[Sequence[float]], base: Sequence[Sequence[float]]
) -> tuple[float, float]:
    """Give a 95% bootstrap interval for one `within_spread` minus another, or NaN for too few."""
    samples = [_residuals(own), _residuals(base)]
    if min(map(len, samples)) < FEWEST_FOR_BOOTSTRAP:
        return math.nan, math.nan

    def difference(one: np.ndarray, other: np.ndarray, axis: int) -> np.ndarray:
        return np.sqrt(np.mean(one**2, axis)) - np.sqrt(np.mean(other**2, axis))

    found = stats.bootstrap(samples, difference, method="percentile", rng=0).confidence_interval
    return float(found.low), float(found.high)


def _residuals(groups: Sequence[Sequence[float]]) -> np.ndarray:
    """Give each score's distance from the mean of its group."""
    repeated = (np.asarray(group) for group in groups if len(group) > 1)
    # They are scaled up, since a group's own mean lies closer to its members than the true one.
    scaled = ((g - g.mean()) * np.sqrt(len(g) / (len(g) - 1)) for g in repeated)
    return np.concatenate([[], *scaled])
