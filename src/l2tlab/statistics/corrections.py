"""Tests of a family of differences, corrected for how many there are."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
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
        return max(self.planned, sum(one.can_be_tested for _, one in self.members))

    @cached_property
    def blocks(self) -> list[Hashable]:
        """Arms leave the pool as they are decided, so it is their first look that groups them."""
        firsts = ((score, (*d.earlier, d)[0]) for score, d in self.members)
        return [
            (score, d.baseline, d.seeds, d.pool) if d.pool and not math.isnan(d.error) else number
            for number, (score, d) in enumerate(firsts)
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

    def at_look(look: Difference) -> float:
        if abs(look.value) < NOTHING or look.value * difference.value < 0:
            return 1.0  # an earlier look is no evidence for the opposite sign
        if math.isnan(look.error):
            # Scores are coarse, so seeds can agree exactly by chance, and t would be infinite.
            # The sign test needs no spread.
            return 2.0 ** (1 - look.seeds)
        return _p_of_distance(abs(look.value), look, rivals)

    return _over_looks(difference, at_look)


def p_equivalent(difference: Difference, margin: float, rivals: int = 1) -> float:
    """Give the larger p of two one-sided tests, one at each end of the margin (Lakens 2017)."""

    def at_look(look: Difference) -> float:
        room = margin - abs(look.value)
        if look is not difference and abs(difference.value) >= margin:
            return 1.0  # later seeds have put the difference outside the margin
        if math.isnan(look.error):
            return 2.0**-look.seeds if room > NOTHING else 1.0
        p = _p_of_distance(abs(room), look, rivals)
        if rivals > 1:  # some may lie at the upper end and some at the lower, so both tails count
            return p if room > 0 else 1.0
        return p / 2 if room > 0 else 1 - p / 2

    return math.nan if math.isnan(margin) else _over_looks(difference, at_look)


def _p_of_distance(distance: float, look: Difference, rivals: int) -> float:
    """Bonferroni's factor covers the rivals that have left the pool since the first look."""
    pooled = min(rivals, max(1, len(look.pool) - 1))
    return min(1.0, look.distribution(pooled).p(distance / look.error) * rivals / pooled)


def _over_looks(difference: Difference, p_at: Callable[[Difference], float]) -> float:
    if difference.seeds < 2 or not difference.weight:
        return math.nan
    looks = (look for look in (*difference.earlier, difference) if look.seeds > 1)
    return min(1.0, *(p_at(look) / look.weight for look in looks))
