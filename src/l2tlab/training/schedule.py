"""Decides which stream gives the row at each place in training, without keeping any state."""

import bisect
import itertools

import numpy as np

from l2tlab.training.mix import Phase, Shares, shares_at

_LINEAR_SPANS = 500


class Schedule:
    """Deals the rows of a run to its streams, in exact proportion at every point.

    The run is cut into spans of constant shares; a linear curriculum is a fine staircase. A place
    holds one full row of tokens. `filled` gives the share of each stream's rows that counts as
    tokens, and a stream gives as many more rows as make up for the rest.
    """

    def __init__(
        self, phases: list[Phase], transition: str, steps: int, batch_size: int, filled: Shares
    ) -> None:
        self._filled = filled
        self.names = sorted({name for phase in phases for name in phase.mix})
        edges = {round(phase.at * steps) for phase in phases} | {steps}
        if transition == "linear":
            edges |= {steps * n // _LINEAR_SPANS for n in range(_LINEAR_SPANS)}
        self._edges = [step * batch_size for step in sorted(edges)]
        dealt, owed = np.zeros(len(self.names), np.int64), np.zeros(len(self.names))
        self._dealt = [dealt.tolist()]
        for start, end in itertools.pairwise(self._edges):
            mix = shares_at(phases, transition, (start + end) / 2 / self._edges[-1])
            shares = np.array([mix.get(name, 0.0) for name in self.names])
            owed += shares * (end - start)
            dealt = dealt + _apportion(np.maximum(owed - dealt, 1e-9) * (shares > 0), end - start)
            self._dealt.append(dealt.tolist())

    def rows_before(self, place: int) -> dict[str, int]:
        """Count the rows that each stream gives for the run's first `place` places."""
        span = min(bisect.bisect_right(self._edges, place), len(self._edges) - 1) - 1
        into, length = place - self._edges[span], self._edges[span + 1] - self._edges[span]
        counts = {}
        for name, before, after in zip(self.names, *self._dealt[span : span + 2], strict=True):
            # Each stream takes its due of the places that the streams before it have left.
            taken = (2 * into * (after - before) + length) // (2 * length) if length else 0
            counts[name] = int((before + taken) / self._filled.get(name, 1))
            into, length = into - taken, length - (after - before)
        return counts


def _apportion(weights: np.ndarray, total: int) -> np.ndarray:
    exact = weights / weights.sum() * total
    whole = np.floor(exact).astype(np.int64)
    whole[np.argsort(whole - exact, kind="stable")[: total - whole.sum()]] += 1
    return whole
