"""Student's t distribution, for a difference whose noise is estimated from its own two arms."""

import bisect
import functools
import math
from dataclasses import dataclass

import numpy as np
from scipy import optimize, special

ALPHA = 0.05
POWER = 0.8
MOST_SEEDS = 10_000

_QUANTILES = (np.arange(2000) + 0.5) / 2000


@dataclass(frozen=True)
class Student:
    """The null distribution of a difference, in its estimated standard errors."""

    seeds: int

    def p(self, distance: float) -> float:
        """Give the two-sided p value of a distance."""
        return 2 * float(special.stdtr(self.seeds - 1, -distance))

    def critical(self, alpha: float) -> float:
        return -float(special.stdtrit(self.seeds - 1, alpha / 2))

    def detectable(self, alpha: float) -> float:
        """Give the true difference that is found 80% of the time, in true standard errors."""
        return _detectable(self.seeds, alpha)


@functools.cache
def _detectable(seeds: int, alpha: float) -> float:
    # The power is averaged over the sample's spread, since scipy's non-central t fails for few
    # seeds and a small alpha, which is just where most studies are.
    spreads = np.sqrt(special.chdtri(seeds - 1, _QUANTILES) / (seeds - 1))
    critical = Student(seeds).critical(alpha) * spreads

    def shortfall(shift: float) -> float:
        found = special.ndtr(shift - critical) + special.ndtr(-critical - shift)
        return POWER - float(found.mean())

    return float(optimize.brentq(shortfall, 0, 1e8))


def seeds_needed(spread: float, effect: float, alpha: float) -> int:
    """Count the seeds that give a paired test 80% power for `effect`, up to MOST_SEEDS."""

    def is_enough(seeds: int) -> bool:
        return _detectable(seeds, alpha) * spread / math.sqrt(seeds) <= effect

    return 2 + bisect.bisect_left(range(2, MOST_SEEDS), True, key=is_enough)
