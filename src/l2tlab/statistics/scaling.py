"""How a difference changes with compute, over the rungs of a ladder.

Scores are arrays with a row for each seed and a column for each rung. A seed is the unit of
evidence here too: its rungs share their data order, so each seed gives one slope.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from l2tlab.statistics.differences import NOTHING
from l2tlab.statistics.student import ALPHA, Student

# A curve may be extended only if, without the largest rung, it places that rung within this factor.
TOLERATED_ERROR = 1.5


class Estimate(NamedTuple):
    """A mean over seeds with its 95% interval, which is NaN unless the seeds show some spread."""

    value: float
    low: float = math.nan
    high: float = math.nan
    p: float = math.nan


class Multiple(NamedTuple):
    """The compute that a baseline needs for an arm's score, as a multiple of the arm's own."""

    value: float
    low: float = math.nan
    high: float = math.nan
    basis: str = "interpolated"  # or "extrapolated", "less than", "more than" or "no curve"


def estimate(by_seed: np.ndarray) -> Estimate:
    mean, seeds = float(by_seed.mean()), len(by_seed)
    if seeds < 2 or (error := by_seed.std(ddof=1) / math.sqrt(seeds)) < NOTHING:
        return Estimate(mean)
    half = error * Student(seeds).critical(ALPHA)
    return Estimate(mean, mean - half, mean + half, Student(seeds).p(abs(mean) / error))


@dataclass(frozen=True)
class Climb:
    """One arm and its baseline on one score. Compute is in operations, and rises with the rungs."""

    scores: np.ndarray
    baseline_scores: np.ndarray
    compute: np.ndarray
    baseline_compute: np.ndarray
    higher_is_better: bool

    @property
    def differences(self) -> np.ndarray:
        return np.asarray(self.scores - self.baseline_scores)

    def line(self, rungs: slice = slice(None)) -> np.ndarray:
        """Fit each seed's differences by least squares, and give the lines at all rungs."""
        decades = np.log10(self.compute)
        slopes, heights = np.polyfit(decades[rungs], self.differences[:, rungs].T, 1)
        return np.asarray(np.outer(slopes, decades) + heights[:, None])

    @property
    def slope(self) -> Estimate:
        """The change in the difference for each tenfold of compute."""
        line = self.line()
        return estimate((line[:, -1] - line[:, 0]) / np.log10(self.compute[-1] / self.compute[0]))

    @property
    def left_out(self) -> tuple[Estimate, Estimate] | None:
        """The largest rung's difference as the others predict it, and by how much they miss."""
        if len(self.compute) < 3:
            return None
        predicted = self.line(slice(-1))[:, -1]
        return estimate(predicted), estimate(self.differences[:, -1] - predicted)

    @property
    def curve_error(self) -> float:
        """The factor by which the smaller rungs misjudge the compute of the largest baseline."""
        curve, compute = self._merit(self.baseline_scores), self.baseline_compute
        if len(compute) < 3 or not _rises(curve):
            return math.nan
        with np.errstate(over="ignore"):
            return float(
                np.exp(
                    abs(_log_compute_for(curve[-1], curve[:-1], compute[:-1]) - np.log(compute[-1]))
                )
            )

    def multiple(self, rung: int) -> Multiple:
        """Read the arm's score off the baseline's curve. The interval is a jackknife over seeds."""
        compute, own = self.baseline_compute, self.compute[rung]

        def log_multiple(seeds: np.ndarray) -> float:
            score, curve = (self._merit(s[seeds]) for s in (self.scores, self.baseline_scores))
            needed = _log_compute_for(score[rung], curve, compute) if _rises(curve) else math.nan
            return needed - math.log(own)

        seeds = np.arange(len(self.scores))
        found = log_multiple(seeds)
        if math.isnan(found):
            return Multiple(math.nan, basis="no curve")
        lowest, highest = np.log(compute[[0, -1]] / own)
        # Even a curve that has passed its check is followed for no more than one further rung.
        reach = math.log(compute[-1] / compute[-2]) * (self.curve_error <= TOLERATED_ERROR)
        if found < lowest - NOTHING:
            return Multiple(math.exp(lowest), basis="less than")
        if found > highest + reach + NOTHING:
            return Multiple(math.exp(highest), basis="more than")
        without_one = (
            [log_multiple(np.delete(seeds, n)) for n in seeds] if seeds[1:].size else [found]
        )
        if np.isnan(without_one).any():  # whether the baseline improves hangs on a single seed
            return Multiple(math.nan, basis="no curve")
        spread = estimate((len(seeds) - 1) * np.array(without_one))
        half = spread.high - spread.value
        with np.errstate(over="ignore"):
            value, low, high = np.exp([found, found - half, found + half]).tolist()
        return Multiple(
            value, low, high, "extrapolated" if found > highest + NOTHING else "interpolated"
        )

    def _merit(self, scores: np.ndarray) -> np.ndarray:
        """Give the mean score of each rung, with the sign that makes higher better."""
        return np.asarray(scores.mean(axis=0) * (1 if self.higher_is_better else -1))


def _rises(curve: np.ndarray) -> bool:
    return bool((np.diff(curve) > NOTHING).all())


def _log_compute_for(score: float, curve: np.ndarray, compute: np.ndarray) -> float:
    """Follow straight lines between the rungs, over log compute, and extend the outer two."""
    upper = min(max(int(curve.searchsorted(score)), 1), len(curve) - 1)
    share = (score - curve[upper - 1]) / (curve[upper] - curve[upper - 1])
    return float(np.log(compute[upper - 1]) + share * np.log(compute[upper] / compute[upper - 1]))
