"""Whether a score says anything about a model, and how well it tells arms apart."""

import math
from collections.abc import Iterable
from statistics import fmean, median_low

import numpy as np
import pandas as pd

from l2tlab.statistics.differences import NOTHING
from l2tlab.statistics.questions import Questions
from l2tlab.statistics.scores import Curves, Sample, Samples, final_scores, gather

CLEAR = 3  # a score carries signal once it is this many seed deviations above its floor
_ROUNDING = 0.01  # seeds that agree exactly at 1/3 are not clear of a floor that was typed as 0.33
COLUMNS = [
    *("evaluation", "subset", "level", "metric", "best_arm", "best", "floor", "seed_deviation"),
    *("clearance", "signal", "trend", "signal_to_noise"),
]


def seed_deviation(samples: Iterable[Sample]) -> float:
    """Give the pooled standard deviation of scores over seeds, or NaN if no arm has two."""
    squares, freedom = 0.0, 0
    for scores in (sample.by_seed() for sample in samples if sample.is_trained):
        mean = fmean(scores)
        squares += sum((score - mean) ** 2 for score in scores)
        freedom += len(scores) - 1
    return math.sqrt(squares / freedom) if freedom else math.nan


def deviations(samples: Samples) -> dict[str, float]:
    """Give each arm's seed deviation or, if that is less or unknown, its design's typical one.

    Few seeds can agree by chance. The median is typical even where one arm is erratic.
    """
    own = {arm: seed_deviation([sample]) for arm, sample in samples.items()}
    designs: dict[str, list[float]] = {}
    for arm, sample in samples.items():
        if not math.isnan(own[arm]):
            designs.setdefault(sample.design, []).append(own[arm])
    typical = {design: median_low(known) for design, known in designs.items()}
    return {
        arm: float(np.fmax(own[arm], typical.get(sample.design, math.nan)))
        for arm, sample in samples.items()
    }


def clear_of_floor(samples: Samples, higher_is_better: bool) -> dict[str, bool]:
    """Tell which arms are clear of their floor. With one seed, any score past it is clear."""
    if all(math.isnan(sample.floor) for sample in samples.values()):
        return {}
    noise, sign = deviations(samples), 1 if higher_is_better else -1
    needed = {
        arm: _ROUNDING if own < NOTHING else CLEAR * float(np.nan_to_num(own))
        for arm, own in noise.items()
    }
    return {
        arm: sign * (sample.mean - sample.floor) > needed[arm]
        for arm, sample in samples.items()
        if not math.isnan(sample.floor)
    }


def signal_table(results: pd.DataFrame, questions: Questions) -> pd.DataFrame:
    """Give a row for each score, with the best signal to noise first (Heineman et al. 2025)."""
    scored = results[results["level"] != "detail"]
    curves, rows = gather(scored), []
    for measure, every in final_scores(scored, questions.sizes):
        samples = {arm: sample for arm, sample in every.items() if sample.is_trained}
        if measure.train_size or not samples:
            continue
        higher_is_better = questions.metric(measure.metric, measure.evaluation).higher_is_better
        sign, clear = 1 if higher_is_better else -1, clear_of_floor(samples, higher_is_better)
        means = {arm: sample.mean for arm, sample in samples.items()}
        best = max(means, key=lambda arm: (clear.get(arm, False), sign * means[arm]))
        noise, floor = deviations(samples)[best], samples[best].floor
        between = np.std(list(means.values()), ddof=1) if len(means) > 1 else math.nan
        rows.append(
            measure._asdict()
            | {"best_arm": best, "best": means[best], "floor": floor, "seed_deviation": noise}
            | {"clearance": _ratio(sign * (means[best] - floor), noise), "signal": clear.get(best)}
            | {"trend": sign * _trend(curves[measure][1], best)}
            | {"signal_to_noise": _ratio(float(between), seed_deviation(samples.values()))}
        )
    table = pd.DataFrame(rows, columns=COLUMNS).astype({"signal": "boolean"})
    return table.sort_values(["signal_to_noise", "clearance"], ascending=False, kind="stable")


def _ratio(amount: float, noise: float) -> float:
    return amount / noise if noise > NOTHING else math.nan


def _trend(curves: Curves, arm: str) -> float:
    """Give the rank correlation of an arm's scores with their place on the learning curve."""
    points = pd.DataFrame([point for curve in curves[arm].values() for point in curve.items()])
    is_varied = (points.nunique() > 1).all()
    return float(points.corr("spearman").iloc[0, 1]) if is_varied else math.nan
