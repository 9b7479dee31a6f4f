"""Fine-tuned scores against the complexity of an encoder's objective (Yamaguchi et al. 2023)."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter

from l2tlab.core.store import Store
from l2tlab.core.values import abbreviate
from l2tlab.evaluations.finetuning.report.tables import TEST_SET
from l2tlab.report.data_tables import trained
from l2tlab.report.formats import Table, decimal
from l2tlab.report.plots import BLUE, MOST_ARMS, Plot, axis_label, new_figure, short
from l2tlab.statistics.correlations import correlations
from l2tlab.study.plan import Plan

_FEWEST_OBJECTIVES = 3


def complexity(full: pd.DataFrame, plan: Plan, store: Store) -> Iterator[Table | Plot]:
    encoders = {
        arm: store.summary(runs[0].id) | {"objective": runs[0].settings.encoder["objective"]}
        for arm, runs in trained(plan, store).items()
        if runs[0].settings.encoder
    }
    rows = [
        [arm, f["objective"], f"{f['classes']:,}", f"{f['label_entropy']:.2f}"]
        for arm, f in encoders.items()
    ]
    caption = (
        "The classes that each encoder's objective has. The entropy is that of its labels on the "
        "training text, in bits, for the arm's first seed."
    )
    headers = ["Arm", "Objective", "Classes", "Label entropy"]
    yield Table("classes", caption, headers, rows, labels=2)

    rows = []
    for (name, test), scores in full[full["arm"].isin(encoders)].groupby(TEST_SET, sort=False):
        by_model = scores.groupby(["arm", "seed"], sort=False)["value"].mean()
        points = 100 * by_model.groupby("arm", sort=False).agg(["mean", "min", "max"])
        for key in ("classes", "label_entropy"):
            points[key] = [encoders[arm][key] for arm in points.index]
        if points["classes"].nunique() < _FEWEST_OBJECTIVES:
            continue
        sizes = [np.log(points["classes"]), points["label_entropy"]]
        found = [correlations(x.to_numpy(), points["mean"].to_numpy()) for x in sizes]
        cells = [decimal(one.get(key)) for one in found for key in ("pearson", "spearman")]
        rows.append([name, test, str(len(points)), *cells])
        yield _complexity_plot(points, name, test, scores["metric"].iloc[0])
    headers = ["Task", "Test set", "Arms"]
    headers += ["Log classes: r", "Classes: ρ", "Entropy: r", "Entropy: ρ"]
    caption = (
        "How the arms' mean scores go with their objectives' complexity, as Pearson's r and "
        "Spearman's ρ. This is exploratory: arms differ in more "
        "than their labels, and their means carry seed noise."
    )
    yield Table("complexity", caption, headers, rows, labels=2)


def _complexity_plot(points: pd.DataFrame, name: str, test: str, metric: str) -> Plot:
    points = points.sort_values("classes").head(MOST_ARMS)
    figure = new_figure(max(3.0, 0.5 + 0.17 * len(points)))
    panels = figure.subplots(1, 2, sharey=True)
    for axes, key in zip(panels, ("classes", "label_entropy"), strict=True):
        axes.vlines(points[key], points["min"], points["max"], color=BLUE, alpha=0.35)
        for n, (x, y) in enumerate(zip(points[key], points["mean"], strict=True), start=1):
            axes.plot(x, y, "o", color=BLUE, markersize=10, markeredgecolor="white")
            axes.text(x, y, str(n), color="white", fontsize=6, ha="center", va="center_baseline")
        axes.grid(alpha=0.25)
    panels[0].set(xscale="log", xlabel="Classes", ylabel=axis_label(f"{name} {test}", metric))
    panels[0].xaxis.set_major_formatter(FuncFormatter(lambda value, _: abbreviate(value)))
    panels[1].set_xlabel("Label entropy (bits)")
    key = "\n".join(f"{n:>2}  {short(arm, 24)}" for n, arm in enumerate(points.index, start=1))
    panels[1].text(1.04, 1, key, transform=panels[1].transAxes, va="top", fontsize=8)
    caption = (
        f"The score of the fine-tuning {name} on {test}, against the number of classes in each "
        "arm's pre-training objective and the entropy of its labels. A point is an arm's mean, "
        "and a line its range over seeds."
    )
    return Plot(f"complexity-{name}-{test}", caption, figure)
