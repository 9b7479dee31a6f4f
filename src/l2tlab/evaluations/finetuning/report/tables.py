"""Tables of fine-tuned scores. `tuned` is the rows of the results whose level is `test`."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from l2tlab.core.store import Store
from l2tlab.report.formats import MISSING, Table, amount, mean_and_spread
from l2tlab.statistics import stability
from l2tlab.study.plan import Plan

_ARMS_PER_TABLE = 6


def trivial_score(test: dict[str, Any], store: Store) -> float:
    """The floor of a fine-tuning's test set."""
    is_known = store.is_finished(test["overlap"])
    return float(store.summary(test["overlap"])["trivial"] if is_known else "nan")


def at_full_size(tuned: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    largest = {
        name: max(about["sizes"], default=0) for name, about in plan.sections["finetunes"].items()
    }
    return tuned[tuned["train_size"].fillna(0) == tuned["evaluation"].map(largest)]


def by_model(scores: pd.DataFrame) -> list[list[float]]:
    """The fine-tuned scores of each pre-trained model."""
    return [list(values) for _, values in scores.groupby("seed", dropna=False)["value"]]


def whole_curves(scores: pd.DataFrame, sizes: Sequence[int]) -> pd.DataFrame:
    """Scores by fine-tuning seed and training size, of the seeds that have every planned size."""
    table = scores.pivot(index="finetune_seed", columns="train_size", values="value")
    return table.reindex(columns=sorted(sizes)).dropna()


def unlearnt(tuned: pd.DataFrame, plan: Plan, store: Store) -> Iterator[str]:
    means = at_full_size(tuned, plan).groupby(["evaluation", "subset", "arm"], sort=False)["value"]
    names = [
        f"{name} {test}"
        for (name, test), best in means.mean().groupby(level=[0, 1], sort=False).max().items()
        if best <= trivial_score(plan.sections["finetunes"][name]["tests"][test], store)
    ]
    if names:
        yield f"No arm beats a rule that uses no model on {', '.join(names)}."


def task_tables(tuned: pd.DataFrame, plan: Plan, store: Store) -> Iterator[Table]:
    """Task by dataset, with a column for each arm."""
    arms = list(dict.fromkeys(tuned["arm"]))
    caption = (
        "Fine-tuned scores in percent, in and out of the training set's distribution: the mean ± "
        "the standard deviation over pre-training seeds or, for an arm with one pre-trained model, "
        "over fine-tuning seeds. Trivial: a rule that uses no model."
    )
    if tuned["train_size"].notna().any():
        caption += " Where the training size varies, this is the largest."
    for number, first in enumerate(range(0, len(arms), _ARMS_PER_TABLE), start=1):
        shown, rows = arms[first : first + _ARMS_PER_TABLE], []
        for (name, test), scores in at_full_size(tuned, plan).groupby(
            ["evaluation", "subset"], sort=False
        ):
            about, metric = plan.sections["finetunes"][name], scores["metric"].iloc[0]
            row = [name, about["mode"], test, about["tests"][test]["distribution"], metric]
            row.append(amount(trivial_score(about["tests"][test], store), metric))
            rows.append(row + [_cell(scores[scores["arm"] == arm], metric) for arm in shown])
        headers = ["Task", "Setting", "Test set", "Distribution", "Metric", "Trivial", *shown]
        yield Table("tasks" + f"-{number}" * (number > 1), caption, headers, rows, labels=5)


def _cell(scores: pd.DataFrame, metric: str) -> str:
    means = scores.groupby("seed")["value"].mean()
    return mean_and_spread(means if len(means) > 1 else scores["value"], metric)


def size_table(tuned: pd.DataFrame, plan: Plan) -> Table:
    rows = []
    sized = tuned.dropna(subset="train_size")
    for (name, test), scores in sized.groupby(["evaluation", "subset"], sort=False):
        target, metric = plan.sections["finetunes"][name]["target"], scores["metric"].iloc[0]
        for arm, own in scores.groupby("arm", sort=False):
            curve = whole_curves(own, plan.sections["finetunes"][name]["sizes"]).mean()
            if curve.isna().any():
                rows.append([name, test, arm, MISSING, amount(target, metric), MISSING])
                continue
            reached = next((f"{size:,}" for size in curve.index[curve >= target]), "none")
            cells = [amount(value, metric) for value in (curve.mean(), target)]
            rows.append([name, test, arm, *cells, reached])
    headers = ["Task", "Test set", "Arm", "Mean over sizes", "Target", "Smallest size to reach it"]
    caption = "Sample efficiency, from each arm's mean curve. Scores are in percent."
    return Table("sizes", caption, headers, rows, labels=3)


def stability_table(tuned: pd.DataFrame, plan: Plan) -> Table:
    rows = []
    for (name, test), scores in at_full_size(tuned, plan).groupby(
        ["evaluation", "subset"], sort=False
    ):
        metric = scores["metric"].iloc[0]
        groups = {arm: by_model(own) for arm, own in scores.groupby("arm", sort=False)}
        for arm, own in groups.items():
            values = pd.Series([value for group in own for value in group])
            if len(values) < 2:
                continue
            between = pd.Series([sum(group) / len(group) for group in own]).std()
            spreads = [values.std(), between, stability.within_spread(own)]
            bounds = stability.spread_difference(own, groups.get(plan.baselines.get(arm), []))
            interval = " to ".join(amount(bound, metric, signed=True) for bound in bounds)
            rows.append(
                [
                    *(name, test, arm, str(len(own)), str(len(values))),
                    f"{amount(values.min(), metric)} to {amount(values.max(), metric)}",
                    *(amount(spread, metric) for spread in spreads),
                    MISSING if pd.isna(bounds[0]) else interval,
                ]
            )
    headers = ["Task", "Test set", "Arm", "Models", "Fine-tunings", "Range", "SD", "Between"]
    caption = (
        "Stability, in points. SD: over all fine-tunings. Between: of the pre-trained models' "
        "means. Within: over one model's fine-tuning seeds, which needs `repeats`. The last column "
        "is a 95% bootstrap interval (exploratory), given "
        f"{stability.FEWEST_FOR_BOOTSTRAP} repeated fine-tunings on each side."
    )
    return Table("stability", caption, [*headers, "Within", "Within, less baseline's"], rows, 3)
