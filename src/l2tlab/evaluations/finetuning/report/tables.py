"""Tables of fine-tuned scores.

`tuned` is the rows of the results that hold a test set's main metric. Of those, `full` are at the
largest training size, and `sized` come from fine-tunings that vary it.
"""

from collections.abc import Iterator

import pandas as pd

from l2tlab.core.store import Store
from l2tlab.report.formats import MISSING, Table, amount, mean_and_spread
from l2tlab.statistics import stability
from l2tlab.study.plan import Plan

TEST_SET = ["evaluation", "subset"]  # the columns of the results that together name a test set
_ARMS_PER_TABLE = 6


def trivial_score(test: dict[str, str], store: Store) -> float:
    """Return what a rule with no model scores on a test set, or NaN until that is known."""
    is_known = store.is_finished(test["overlap"])
    return float(store.summary(test["overlap"])["trivial"] if is_known else "nan")


def at_full_size(tuned: pd.DataFrame, plan: Plan) -> pd.DataFrame:
    finetunes = plan.sections["finetunes"]
    largest = {name: max(about["sizes"], default=0) for name, about in finetunes.items()}
    return tuned[tuned["train_size"].fillna(0) == tuned["evaluation"].map(largest)]


def by_model(scores: pd.DataFrame) -> list[list[float]]:
    """Group fine-tuned scores by the pre-trained model that they started from."""
    return [list(values) for _, values in scores.groupby("seed", dropna=False)["value"]]


def unlearnt(tuned: pd.DataFrame, plan: Plan, store: Store) -> Iterator[str]:
    """Yield a notice of the test sets on which no arm beats the trivial score."""
    means = at_full_size(tuned, plan).groupby([*TEST_SET, "arm"], sort=False)["value"]
    names = [
        f"{name} {test}"
        for (name, test), best in means.mean().groupby(level=[0, 1], sort=False).max().items()
        if best <= trivial_score(plan.sections["finetunes"][name]["tests"][test], store)
    ]
    if names:
        yield f"No arm beats a rule that uses no model on {', '.join(names)}."


def task_tables(tuned: pd.DataFrame, plan: Plan, store: Store) -> Iterator[Table]:
    """Yield tables with a row for each test set and a column for each arm."""
    arms = list(dict.fromkeys(tuned["arm"]))
    caption = (
        "Fine-tuned scores in percent, in and out of the training set's distribution. A cell is "
        "the mean ± the standard deviation over pre-training seeds or, for an arm with one "
        "pre-trained model, over fine-tuning seeds. The trivial score is that of a rule that uses "
        "no model."
    )
    if tuned["train_size"].notna().any():
        caption += " Where the training size varies, this is the largest."
    for number, first in enumerate(range(0, len(arms), _ARMS_PER_TABLE), start=1):
        shown, rows = arms[first : first + _ARMS_PER_TABLE], []
        for (name, test), scores in at_full_size(tuned, plan).groupby(TEST_SET, sort=False):
            about, metric = plan.sections["finetunes"][name], scores["metric"].iloc[0]
            row = [name, about["mode"], test, about["tests"][test]["distribution"], metric]
            row.append(amount(trivial_score(about["tests"][test], store), metric))
            row += [_mean_over_seeds(scores[scores["arm"] == arm], metric) for arm in shown]
            rows.append(row)
        headers = ["Task", "Setting", "Test set", "Distribution", "Metric", "Trivial", *shown]
        yield Table("tasks" + f"-{number}" * (number > 1), caption, headers, rows, labels=5)


def _mean_over_seeds(scores: pd.DataFrame, metric: str) -> str:
    means = scores.groupby("seed")["value"].mean()
    return mean_and_spread(means if len(means) > 1 else scores["value"], metric)


def size_table(sized: pd.DataFrame, plan: Plan) -> Table:
    rows = []
    for (name, test), scores in sized.groupby(TEST_SET, sort=False):
        about, metric = plan.sections["finetunes"][name], scores["metric"].iloc[0]
        target = about["target"]
        for arm, own in scores.groupby("arm", sort=False):
            by_seed = own.pivot(index="finetune_seed", columns="train_size", values="value")
            # Only seeds that have every planned size count, so that the sizes stay comparable.
            curve = by_seed.reindex(columns=sorted(about["sizes"])).dropna().mean()
            if curve.isna().any():
                rows.append([name, test, arm, MISSING, amount(target, metric), MISSING])
                continue
            reached = next((f"{size:,}" for size in curve.index[curve >= target]), "none")
            cells = [amount(value, metric) for value in (curve.mean(), target)]
            rows.append([name, test, arm, *cells, reached])
    headers = ["Task", "Test set", "Arm", "Mean over sizes", "Target", "Smallest size to reach it"]
    caption = (
        "How few training items each arm needs in fine-tuning. Scores are in percent, and come "
        "from the arm's mean curve over the training sizes."
    )
    return Table("sizes", caption, headers, rows, labels=3)


def stability_table(full: pd.DataFrame, plan: Plan) -> Table:
    rows = []
    for (name, test), scores in full.groupby(TEST_SET, sort=False):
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
            row = [name, test, arm, str(len(own)), str(len(values))]
            row.append(f"{amount(values.min(), metric)} to {amount(values.max(), metric)}")
            row += [amount(spread, metric) for spread in spreads]
            rows.append([*row, MISSING if pd.isna(bounds[0]) else interval])
    headers = ["Task", "Test set", "Arm", "Models", "Fine-tunings", "Range"]
    headers += ["Over all", "Between models", "Within a model", "Within, less baseline's"]
    caption = (
        "How much fine-tuned scores vary with the seeds, as standard deviations in points. The "
        "difference from the baseline's is a 95% bootstrap interval, which is exploratory and "
        f"needs {stability.FEWEST_FOR_BOOTSTRAP} `repeats` on each side."
    )
    return Table("stability", caption, headers, rows, 3)
