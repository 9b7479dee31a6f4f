"""Whether a score says anything about a model, and how well it tells arms apart."""

import math
from collections.abc import Iterable
from statistics import fmean

import numpy as np
import pandas as pd

from l2tlab.statistics.differences import NOTHING
from l2tlab.statistics.questions import Questions
from l2tlab.statistics.scores import Curves, Sample, Samples, final_scores, gather
from l2tlab.statistics.student import ALPHA, Student

CEILING = 0.99  # two arms that both reach this share leave no room for a difference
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


def clear_of_floor(samples: Samples, higher_is_better: bool) -> dict[str, bool]:
    """Tell for which arms the 95% interval of the mean lies wholly past the floor."""
    sign, clear = 1 if higher_is_better else -1, {}
    for arm, sample in samples.items():
        if math.isnan(sample.floor):
            continue
        needed, noise, seeds = 0.0, seed_deviation([sample]), len(sample.by_seed())
        if noise < NOTHING:
            needed = _ROUNDING
        elif not math.isnan(noise):  # with one seed, any score past the floor is clear
            needed = Student(seeds).critical(ALPHA) * noise / math.sqrt(seeds)
        clear[arm] = sign * (sample.mean - sample.floor) > needed
    return clear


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
        noise, floor = seed_deviation([samples[best]]), samples[best].floor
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
