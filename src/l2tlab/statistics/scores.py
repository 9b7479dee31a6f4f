"""From the rows of a results table to each arm's final scores, measure by measure."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

import numpy as np
import pandas as pd

from l2tlab.statistics.contrasts import Contrast
from l2tlab.statistics.questions import AREA, MAX_REPEATS, OVERALL, Endpoint, viewed

REQUIRED = ["arm", "seed", "evaluation", "subset", "metric", "value"]
OPTIONAL = {
    "tokens": 0,
    "level": "",
    "finetune_seed": None,
    "train_size": None,
    "design": "",
    "floor": math.nan,
    "tested_on": "",
}
ENDPOINT = "endpoint"  # the `level` of a row that is the mean of several subsets
Curve = dict[int, float]  # the score at each number of tokens, ascending, or training set size


class Measure(NamedTuple):
    evaluation: str
    subset: str
    level: str
    metric: str
    train_size: int | None = None  # None stands for the mean over the sizes, if they vary


class RunSeeds(NamedTuple):
    seed: int
    finetune_seed: int = 0


@dataclass
class Sample:
    """The scores of one arm's runs on one measure."""

    design: str  # arms of one design have the same size of model and the same budget
    is_trained: bool  # False for an existing model, which is one model whatever the seeds
    is_tuned: bool
    floor: float  # the score of a rule that uses no model, or NaN
    curves: dict[RunSeeds, Curve] = field(default_factory=dict)
    values: dict[RunSeeds, float] = field(default_factory=dict)  # one score for each curve

    def by_seed(self, runs: Iterable[RunSeeds] | None = None) -> list[float]:
        return list(self.seed_means(runs).values())

    def seed_means(self, runs: Iterable[RunSeeds] | None = None) -> dict[int, float]:
        """One score for each pre-training seed, as its fine-tunings are not independent."""
        groups: dict[int, list[float]] = {}
        for run in self.values if runs is None else runs:
            groups.setdefault(run.seed, []).append(self.values[run])
        return {seed: fmean(values) for seed, values in groups.items()}

    def has_seeds(self, seeds: Iterable[int]) -> bool:
        return {run.seed for run in self.values}.issuperset(seeds)

    def of_seeds(self, seeds: Collection[int]) -> "Sample":
        """Keep these seeds' runs. An existing model, or an arm with other seeds, stays whole."""
        values = {run: value for run, value in self.values.items() if run.seed in seeds}
        return replace(self, values=values or self.values)

    @property
    def mean(self) -> float:
        return fmean(self.by_seed())


Samples = dict[str, Sample]  # by arm


def completed(results: pd.DataFrame) -> pd.DataFrame:
    """Fill in the optional columns that a table lacks."""
    table = results.assign(**{name: v for name, v in OPTIONAL.items() if name not in results})
    levels = table["level"].astype(object)
    plain = table["subset"].where(table["subset"] == OVERALL, "subset")
    return table.assign(
        level=levels.where(levels.fillna("") != "", plain),
        design=table["design"].astype(object).fillna(""),
    )


def with_means(results: pd.DataFrame, endpoints: Sequence[Endpoint]) -> pd.DataFrame:
    """Add a row for each endpoint that is a mean of subsets, wherever all of them are scored."""
    parts = []
    means = {(viewed(e.evaluation), e.subset): e.subsets for e in endpoints if len(e.subsets) > 1}
    for (evaluation, name), subsets in means.items():
        is_part = results["subset"].str.casefold().isin([subset.casefold() for subset in subsets])
        is_of_it = results["evaluation"].map(viewed) == evaluation
        rows = results[is_part & is_of_it & (results["level"] != "detail")]
        averaged = {"value": "mean", "floor": "mean", "items": "sum"}
        run = ["arm", "seed", "tokens", "evaluation", "finetune_seed", "train_size"]
        groups = rows.groupby(run, dropna=False, sort=False)
        mean = groups.agg({c: averaged.get(c, "first") for c in results if c not in run})
        mean = mean[groups.size() == len(subsets)].reset_index()
        if len(mean):
            parts.append(mean.assign(subset=name, level=ENDPOINT))
    return pd.concat([results, *parts], ignore_index=True)[list(results)]


def _gather(results: pd.DataFrame) -> dict[Measure, Samples]:
    """Group the rows by measure, into samples that have curves but no values yet."""
    found: dict[Measure, Samples] = {}
    for row in results.sort_values("tokens", kind="stable").itertuples():
        is_trained, is_tuned = not pd.isna(row.seed), not pd.isna(row.finetune_seed)
        samples = found.setdefault(Measure(row.evaluation, row.subset, row.level, row.metric), {})
        if row.arm not in samples:
            samples[row.arm] = Sample(row.design, is_trained, is_tuned, row.floor)
        run, place = RunSeeds(int(row.seed) if is_trained else 0), row.tokens
        if is_tuned:
            repeat = int(row.finetune_seed)
            run = RunSeeds(run.seed if is_trained else repeat // MAX_REPEATS, repeat)
            place = 0 if pd.isna(row.train_size) else int(row.train_size)
        samples[row.arm].curves.setdefault(run, {})[place] = row.value
    return found


def final_scores(
    results: pd.DataFrame, sizes: Mapping[str, Sequence[int]]
) -> Iterator[tuple[Measure, Samples]]:
    """Each run's score at its last checkpoint, or its mean over the training set sizes."""
    for measure, samples in _gather(results).items():
        if any(sample.is_tuned for sample in samples.values()):
            yield from _by_size(measure, samples, sizes.get(viewed(measure.evaluation)))
        else:
            yield measure, _scored(samples, lambda curve: curve[max(curve)])


def areas(results: pd.DataFrame) -> Iterator[tuple[Measure, Samples]]:
    """The mean height of each overall learning curve, for arms with the same checkpoints."""
    over_tokens = results[(results["level"] == OVERALL) & results["finetune_seed"].isna()]
    for measure, samples in _gather(over_tokens).items():
        alike: dict[tuple[int, ...], Samples] = {}
        for arm, sample in samples.items():
            checkpoints = {tuple(curve) for curve in sample.curves.values()}
            if len(checkpoints) == 1 and len(tokens := checkpoints.pop()) > 1:
                alike.setdefault(tokens, {})[arm] = replace(sample, floor=math.nan)
        for some in alike.values():
            yield measure._replace(metric=measure.metric + AREA), _scored(some, _mean_height)


def _mean_height(curve: Curve) -> float:
    """The area under a curve from its first point to its last, divided by that width."""
    tokens = list(curve)
    return float(np.trapezoid(list(curve.values()), tokens) / (tokens[-1] - tokens[0]))


def is_area(table: pd.DataFrame) -> pd.Series:
    return table["metric"].astype(str).str.endswith(AREA)


def _by_size(
    measure: Measure, samples: Samples, planned: Sequence[int] | None
) -> Iterator[tuple[Measure, Samples]]:
    """Score each size and their mean. A run counts only with every size, so that means compare."""
    seen = {size for one in samples.values() for curve in one.curves.values() for size in curve}
    sizes = sorted(planned or seen)
    yield measure, _scored(samples, lambda curve: fmean(curve[size] for size in sizes), sizes)
    if len(sizes) > 1:
        for size in sizes:
            yield measure._replace(train_size=size), _scored(samples, itemgetter(size), sizes)


def _scored(
    samples: Samples, score: Callable[[Curve], float], sizes: Iterable[int] = ()
) -> Samples:
    scored, needed = {}, set(sizes)
    for arm, sample in samples.items():
        if runs := [run for run, curve in sample.curves.items() if curve.keys() >= needed]:
            scored[arm] = replace(sample, values={run: score(sample.curves[run]) for run in runs})
    return scored


def tested_apart(results: pd.DataFrame, contrasts: Mapping[str, Contrast]) -> set[tuple[str, str]]:
    """Find each question and evaluation for which the arms were tested on different text."""
    is_marked = results["tested_on"].astype("string").fillna("") != ""
    apart = set()
    for evaluation in results.loc[is_marked, "evaluation"].unique():
        rows = results[results["evaluation"] == evaluation].fillna({"tested_on": ""})
        texts = {arm: frozenset(cells) for arm, cells in rows.groupby("arm")["tested_on"]}
        for question, contrast in contrasts.items():
            if len({texts[arm] for arm in contrast.weights if arm in texts}) > 1:
                apart.add((question, evaluation))
    return apart
