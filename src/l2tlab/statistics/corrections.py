"""Tests of a family of differences, corrected for how many there are."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property

from l2tlab.statistics.differences import NOTHING, Difference


@dataclass(frozen=True)
class ComparisonFamily:
    """Differences that are corrected together.

    Those of one score that share a baseline and a pool are a *block*, whose p values already allow
    for one another. Holm's method then runs over the blocks, each weighted by its size.
    """

    members: Sequence[tuple[Hashable, Difference]]  # each with the score that it is a difference in
    planned: int = 0  # unfinished ones count too, so that a partial grid is not judged leniently

    @property
    def size(self) -> int:
        return max(self.planned, len(self.members))

    @cached_property
    def blocks(self) -> list[Hashable]:
        return [
            (score, d.baseline, d.seeds, d.pool) if d.pool and not math.isnan(d.error) else number
            for number, (score, d) in enumerate(self.members)
        ]

    @cached_property
    def rivals(self) -> list[int]:
        """The size of each member's block."""
        sizes = Counter(self.blocks)
        return [sizes[block] for block in self.blocks]

    def adjusted(self, p_values: Sequence[float]) -> list[float]:
        """Apply Holm's correction to p values that already allow for the rivals in their block."""
        return holm(p_values, self.blocks, self.size)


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


def p_different(difference: Difference, rivals: int = 1) -> float:
    """Give the two-sided p value against a true difference of zero."""
    if difference.seeds < 2:
        return math.nan
    if math.isnan(difference.error):
        # Scores are coarse, so seeds can agree exactly by chance, and t would be infinite.
        # The sign test needs no spread.
        return 1.0 if abs(difference.value) < NOTHING else 2.0 ** (1 - difference.seeds)
    return difference.distribution(rivals).p(abs(difference.value) / difference.error)


def p_equivalent(difference: Difference, margin: float, rivals: int = 1) -> float:
    """Give the larger p of two one-sided tests, one at each end of the margin (Lakens 2017)."""
    room = margin - abs(difference.value)
    if difference.seeds < 2 or math.isnan(margin):
        return math.nan
    if math.isnan(difference.error):
        return 2.0**-difference.seeds if room > NOTHING else 1.0
    p = difference.distribution(rivals).p(abs(room) / difference.error)
    if rivals > 1:  # some may lie at the upper end and some at the lower, so both tails count
        return p if room > 0 else 1.0
    return p / 2 if room > 0 else 1 - p / 2
