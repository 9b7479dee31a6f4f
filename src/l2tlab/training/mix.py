"""Mixes and curricula decide each objective's share, and the part of the corpus that it reads."""

import bisect
import itertools
from typing import Annotated

from pydantic import AfterValidator

from l2tlab.core.values import AnyCaseKeys, Fraction, Number, Settings


def _normalised(weights: dict[str, float]) -> dict[str, float]:
    total = sum(sorted(weights.values()))
    if total <= 0:
        raise ValueError("a mix needs an objective with a share above 0")
    return {name: round(weights[name] / total, 12) for name in sorted(weights)}


Mix = Annotated[dict[str, Number], AnyCaseKeys, AfterValidator(_normalised)]
Shares = dict[str, float]


class Phase(Settings):
    at: Fraction
    """The share of the run that has passed."""
    mix: Mix
    """`{objective: weight}`."""


def shares_at(phases: list[Phase], transition: str, progress: float) -> Shares:
    index = bisect.bisect_right([phase.at for phase in phases], progress) - 1
    now = phases[index]
    if transition == "steps" or index == len(phases) - 1:
        return now.mix
    then = phases[index + 1]
    weight = (progress - now.at) / (then.at - now.at)
    return {
        name: (1 - weight) * now.mix.get(name, 0) + weight * then.mix.get(name, 0)
        for name in sorted(now.mix | then.mix)
    }


def mean_shares(phases: list[Phase], transition: str) -> Shares:
    """Give each objective's share of the whole run, leaving out those that have none."""
    totals: Shares = {}
    for start, end in itertools.pairwise([*(phase.at for phase in phases), 1.0]):
        for name, share in shares_at(phases, transition, (start + end) / 2).items():
            totals[name] = totals.get(name, 0) + share * (end - start)
    return {name: totals[name] for name in sorted(totals) if totals[name] > 0}


def corpus_parts(shares: Shares, scenario: str, unit: str) -> dict[str, list[float]]:
    """Give the interval of document hashes, within [0, 1), that each objective reads."""
    if unit == "documents" and scenario == "disjoint":
        names = sorted(shares, key=lambda name: (name != "raw", name))
        edges = [round(edge, 9) for edge in itertools.accumulate(shares[name] for name in names)]
        bounds = itertools.pairwise([0.0, *edges[:-1], 1.0])
        return dict(zip(names, map(list, bounds), strict=True))
    if scenario == "shared" or "raw" not in shares or len(shares) == 1:
        return {name: [0.0, 1.0] for name in shares}
    # The sides stay halves whatever the ratio, so that a new ratio needs no new data.
    return {name: [0.0, 0.5] if name == "raw" else [0.5, 1.0] for name in shares}
