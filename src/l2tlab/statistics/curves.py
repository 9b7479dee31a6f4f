"""Learning curves: their height, and how soon they reach a score."""

import math
from statistics import fmean

import numpy as np
import pandas as pd

from l2tlab.statistics.questions import OVERALL, Questions

Curve = dict[int, float]  # the score at each number of tokens, in ascending order


def mean_height(curve: Curve) -> float:
    """Give the area under a curve from its first point to its last, divided by that width."""
    tokens = list(curve)
    return float(np.trapezoid(list(curve.values()), tokens) / (tokens[-1] - tokens[0]))


def acceleration(results: pd.DataFrame, questions: Questions) -> pd.DataFrame:
    """Give the tokens that each arm's mean curve needs to reach its baseline's final score."""
    curves: dict[str, dict[tuple[str, str], dict[int, Curve]]] = {}
    overall = results[(results["level"] == OVERALL) & results["seed"].notna()]
    for row in overall.sort_values("tokens", kind="stable").itertuples():
        by_seed = curves.setdefault(row.arm, {}).setdefault((row.evaluation, row.metric), {})
        by_seed.setdefault(row.seed, {})[row.tokens] = row.value
    rows = []
    for arm, baseline in questions.baselines.items():
        for (evaluation, metric), own in curves.get(arm, {}).items():
            base = curves.get(baseline, {}).get((evaluation, metric), {})
            seeds = [seed for seed in own if seed in base]
            if not seeds or len(own[seeds[0]]) < 2:
                continue
            sign = 1 if questions.metric(metric, evaluation).higher_is_better else -1
            own_mean, base_mean = (_mean([side[s] for s in seeds]) for side in (own, base))
            each = [_reach(own[seed], base[seed], sign) for seed in seeds]
            rows.append(
                {
                    "arm": arm,
                    "evaluation": evaluation,
                    "tokens": _reach(own_mean, base_mean, sign),
                    "first_checkpoint": min(own_mean),
                    "baseline_tokens": _reach(base_mean, base_mean, sign),
                    "baseline_first_checkpoint": min(base_mean),
                    "seeds_reaching": sum(not math.isnan(tokens) for tokens in each),
                    "seeds": len(seeds),
                }
            )
    return pd.DataFrame(rows)


def _mean(curves: list[Curve]) -> Curve:
    common = [tokens for tokens in curves[0] if all(tokens in curve for curve in curves)]
    return {tokens: fmean(curve[tokens] for curve in curves) for tokens in common}


def _reach(curve: Curve, other: Curve, sign: int) -> float:
    """Interpolate where a curve first reaches the other's final score, or give NaN if never."""
    tokens, values = list(curve), [sign * value for value in curve.values()]
    target = sign * other[max(other)]
    for n, value in enumerate(values):
        if value >= target - 1e-12:
            segment = slice(max(0, n - 1), n + 1)
            return float(np.interp(target, values[segment], tokens[segment]))
    return math.nan
