"""Each arm against its baseline, paired by seed."""

import functools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any

import pandas as pd

from l2tlab.analysis import statistics
from l2tlab.analysis.results import HELD_OUT
from l2tlab.evaluation.metrics import higher_is_better, is_percent
from l2tlab.study.finetune_schema import MAX_REPEATS

Curve = dict[int, float]  # by tokens, in order
Curves = dict[int | None, Curve]  # by seed
Measure = tuple[str, str, str, str]  # evaluation, subset, level, metric

VERDICT = "verdict"
# What an interval covers. One model says nothing of the models that other seeds would give.
PRETRAINING, FINETUNING = "pre-training", "fine-tuning"
POINT = 0.01
COLUMNS = [
    *("arm", "baseline", "evaluation", "subset", "metric", "seeds"),
    *("difference", "low", "high", "p_adjusted", "p", "family", "level"),
    *("arm_mean", "baseline_mean", "spread", "detectable", "seeds_for_one_point"),
    *("covers", "finetune_seeds", "train_size"),
]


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
    results: pd.DataFrame,
    baselines: Mapping[str, str],
    evaluations: Sequence[str],
    finetunes: Mapping[str, Mapping[str, Any]] | None = None,
    continued: Collection[str] = (),
    takers: Mapping[str, Collection[str]] | None = None,
) -> pd.DataFrame:
    """Holm's correction runs within each family, and only one family can name a winner.

    That is the final overall scores of the study's `evaluations` and the test sets of its
    `finetunes`, or with neither, the held-out loss. `continued` are the arms that start from their
    baseline's model, or whose baseline starts from theirs. `takers` are each evaluation's arms.
    """
    finetunes = finetunes or {}
    deciding = list(evaluations) or [HELD_OUT] * (not finetunes)
    is_tuned = results["finetune_seed"].notna()
    curves = curves_of(results[~is_tuned])
    rows = [
        {"arm": arm, "baseline": baseline, **row}
        for arm, baseline in baselines.items()
        for measure, own in curves.get(arm, {}).items()
        for row in _compare(measure, own, curves.get(baseline, {}).get(measure, {}), deciding)
    ]
    rows += _compare_finetuned(results[is_tuned], baselines, finetunes, continued)
    table = pd.DataFrame(rows, columns=COLUMNS)
    tests = [(takers or {}).get(name, [*baselines, *baselines.values()]) for name in deciding]
    tests += [about["arms"] for about in finetunes.values() for _ in about["tests"]]
    planned = sum(set(pair) <= arms for arms in map(set, tests) for pair in baselines.items())
    for family, members in table.groupby("family"):
        absent = [math.nan] * (planned - len(members)) if family == VERDICT else []
        adjusted = statistics.holm([*members["p"], *absent])
        table.loc[members.index, "p_adjusted"] = adjusted[: len(members)]
    for row in table[(table["family"] == VERDICT) & table["spread"].notna()].itertuples():
        # Holm's strictest threshold, which is the one that a lone real effect has to pass.
        alpha = statistics.ALPHA / planned
        table.loc[row.Index, "detectable"] = row.spread * _detectable(row.seeds, alpha)
        if is_percent(row.metric):
            needed = statistics.seeds_needed(row.spread, POINT, alpha)
            table.loc[row.Index, "seeds_for_one_point"] = needed
    whole = ["seeds_for_one_point", "finetune_seeds", "train_size"]
    return table.astype(dict.fromkeys(whole, "Int64"))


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


def whole_curves(scores: pd.DataFrame, sizes: Sequence[int]) -> pd.DataFrame:
    """Scores by fine-tuning seed and training size, of the seeds that have every planned size."""
    table = scores.pivot(index="finetune_seed", columns="train_size", values="value")
    return table.reindex(columns=sorted(sizes)).dropna()


def _compare_finetuned(
    results: pd.DataFrame,
    baselines: Mapping[str, str],
    finetunes: Mapping[str, Mapping[str, Any]],
    continued: Collection[str],
) -> Iterator[dict[str, Any]]:
    keys = ["evaluation", "subset", "level", "metric"]
    for measure, rows in results.fillna({"train_size": 0}).groupby(keys, sort=False):
        names = dict(zip(keys, measure, strict=True))
        sizes = finetunes[names["evaluation"]]["sizes"] or [0]
        family = VERDICT if names["level"] == "test" else f"{names['evaluation']} detail"
        existing = set(rows.loc[rows["seed"].isna(), "arm"])
        scores = {arm: whole_curves(own, sizes) for arm, own in rows.groupby("arm")}
        for arm, baseline in baselines.items():
            if arm not in scores or baseline not in scores:
                continue
            sides = scores[arm].align(scores[baseline], join="inner", axis=0)
            if sides[0].empty:
                continue
            known = {"arm": arm, "baseline": baseline, **names}
            pair = functools.partial(_nested, len({arm, baseline} & existing), arm in continued)
            # Where the training size varies, the mean over the sizes decides.
            yield known | {"family": family} | pair(*(side.mean(axis=1) for side in sides))
            for size in sizes if len(sizes) > 1 else []:
                at_size = {"family": f"{names['evaluation']} size", "train_size": size}
                yield known | at_size | pair(*(side[size] for side in sides))


def _nested(existing: int, is_continued: bool, own: pd.Series, base: pd.Series) -> dict[str, Any]:
    """Scores by fine-tuning seed, of which `existing` sides have a model that was not trained."""
    study_seeds = own.index // MAX_REPEATS
    if existing == 2 or study_seeds.nunique() == 1:
        covers, units = FINETUNING, [list(own), list(base)]
    else:
        # The stage that tells a continued arm from its start has been trained once per seed.
        covers = PRETRAINING if not existing or is_continued else FINETUNING
        units = [list(side.groupby(study_seeds).mean()) for side in (own, base)]
    return _tested(*units) | {"covers": covers, "finetune_seeds": len(own)}


def _tested(own: list[float], base: list[float]) -> dict[str, Any]:
    test = statistics.paired([one - other for one, other in zip(own, base, strict=True)])
    means = {"arm_mean": fmean(own), "baseline_mean": fmean(base)}
    return asdict(test) | means | {"covers": PRETRAINING}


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
