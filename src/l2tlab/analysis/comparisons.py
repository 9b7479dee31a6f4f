"""Each arm against its baseline, paired by seed."""

import functools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import pandas as pd

from l2tlab.analysis import statistics
from l2tlab.analysis.results import HELD_OUT

Curve = dict[int, float]  # by tokens, in order
Curves = dict[int | None, Curve]  # by seed
Measure = tuple[str, str, str, str]  # evaluation, subset, level, metric

VERDICT = "verdict"
POINT = 0.01
COLUMNS = [
    *("arm", "baseline", "evaluation", "subset", "metric", "seeds"),
    *("difference", "low", "high", "p_adjusted", "p", "family", "level"),
    *("arm_mean", "baseline_mean", "spread", "detectable", "seeds_for_one_point"),
]


def higher_is_better(metric: str) -> bool:
    return not metric.startswith("bits_per_byte")


def curves_of(results: pd.DataFrame) -> dict[str, dict[Measure, Curves]]:
    """By arm, measure and seed."""
    curves: dict[str, dict[Measure, Curves]] = {}
    for row in results.sort_values("tokens", kind="stable").itertuples():
        measure = (row.evaluation, row.subset, row.level, row.metric)
        seed = None if pd.isna(row.seed) else int(row.seed)
        by_seed = curves.setdefault(row.arm, {}).setdefault(measure, {})
        by_seed.setdefault(seed, {})[row.tokens] = row.value
    return curves


def final(curve: Curve) -> float:
    return curve[max(curve)]


def compare(
    results: pd.DataFrame, baselines: Mapping[str, str], evaluations: Sequence[str]
) -> pd.DataFrame:
    """Holm's correction runs within each family, and only one family can name a winner.

    That is the final overall scores of the study's `evaluations`, or with none, the held-out loss.
    """
    deciding = list(evaluations) or [HELD_OUT]
    curves = curves_of(results)
    rows = [
        {"arm": arm, "baseline": baseline, **row}
        for arm, baseline in baselines.items()
        for measure, own in curves.get(arm, {}).items()
        for row in _compare(measure, own, curves.get(baseline, {}).get(measure, {}), deciding)
    ]
    table = pd.DataFrame(rows, columns=COLUMNS)
    planned = len(baselines) * len(deciding)
    for family, members in table.groupby("family"):
        absent = [math.nan] * (planned - len(members)) if family == VERDICT else []
        adjusted = statistics.holm([*members["p"], *absent])
        table.loc[members.index, "p_adjusted"] = adjusted[: len(members)]
    for row in table[(table["family"] == VERDICT) & table["spread"].notna()].itertuples():
        # Holm's strictest threshold, which is the one that a lone real effect has to pass.
        alpha = statistics.ALPHA / planned
        table.loc[row.Index, "detectable"] = row.spread * _detectable(row.seeds, alpha)
        if higher_is_better(row.metric):
            needed = statistics.seeds_needed(row.spread, POINT, alpha)
            table.loc[row.Index, "seeds_for_one_point"] = needed
    return table.astype({"seeds_for_one_point": "Int64"})


@functools.cache
def _detectable(seeds: int, alpha: float) -> float:
    return statistics.detectable(1.0, seeds, alpha)


def _compare(
    measure: Measure, own: Curves, base: Curves, deciding: list[str]
) -> Iterator[dict[str, Any]]:
    evaluation, subset, level, metric = measure
    names = {"evaluation": evaluation, "subset": subset, "level": level, "metric": metric}
    family = VERDICT if level == "overall" and evaluation in deciding else f"{evaluation} {level}"
    if base and (None in own or None in base):
        # An existing model is one run. Its seed variance is unknown, however many the other has.
        means = [[fmean(map(final, side.values()))] for side in (own, base)]
        yield names | {"family": family} | _tested(*means)
    elif seeds := [seed for seed in own if seed in base]:
        finals = [[final(side[seed]) for seed in seeds] for side in (own, base)]
        yield names | {"family": family} | _tested(*finals)
        tokens = list(own[seeds[0]])
        are_alike = all(list(side[seed]) == tokens for side in (own, base) for seed in seeds)
        if level == "overall" and len(tokens) > 1 and are_alike:
            areas = [
                [statistics.mean_height(tokens, list(side[seed].values())) for seed in seeds]
                for side in (own, base)
            ]
            area = {"metric": f"{metric}_auc", "family": f"{evaluation} area"}
            yield names | area | _tested(*areas)


def _tested(own: list[float], base: list[float]) -> dict[str, Any]:
    test = statistics.paired([one - other for one, other in zip(own, base, strict=True)])
    return asdict(test) | {"arm_mean": fmean(own), "baseline_mean": fmean(base)}


def acceleration(results: pd.DataFrame, baselines: Mapping[str, str]) -> pd.DataFrame:
    """The tokens that an arm's mean curve needs to reach its baseline's mean final score."""
    curves, rows = curves_of(results[results["level"] == "overall"]), []
    for arm, baseline in baselines.items():
        for measure, own in curves.get(arm, {}).items():
            base = curves.get(baseline, {}).get(measure, {})
            seeds = [seed for seed in own if seed in base and seed is not None]
            if not seeds or len(own[seeds[0]]) < 2:
                continue
            sign = 1 if higher_is_better(measure[3]) else -1
            own_mean, base_mean = (_mean([side[s] for s in seeds]) for side in (own, base))
            each = [_reach(own[seed], final(base[seed]), sign) for seed in seeds]
            rows.append(
                {
                    "arm": arm,
                    "evaluation": measure[0],
                    "tokens": _reach(own_mean, final(base_mean), sign),
                    "first_checkpoint": min(own_mean),
                    "baseline_tokens": _reach(base_mean, final(base_mean), sign),
                    "baseline_first_checkpoint": min(base_mean),
                    "seeds_reaching": sum(not math.isnan(tokens) for tokens in each),
                    "seeds": len(seeds),
                }
            )
    return pd.DataFrame(rows)


def _mean(curves: list[Curve]) -> Curve:
    common = [tokens for tokens in curves[0] if all(tokens in curve for curve in curves)]
    return {tokens: fmean(curve[tokens] for curve in curves) for tokens in common}


def _reach(curve: Curve, target: float, sign: int) -> float:
    return statistics.first_reach(list(curve), [sign * v for v in curve.values()], sign * target)
