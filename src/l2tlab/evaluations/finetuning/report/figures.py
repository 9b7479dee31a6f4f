"""Figures of fine-tuned scores, with a panel for each test set."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from l2tlab.core.store import Store
from l2tlab.core.values import abbreviate
from l2tlab.evaluations.finetuning.report.tables import by_model, trivial_score
from l2tlab.report.plots import (
    BLUE,
    COLOURS,
    GREY,
    MARKERS,
    MOST_ARMS,
    Plot,
    axis_label,
    new_figure,
    short,
)
from l2tlab.study.plan import Plan

_COLUMNS = 4


def _panels(count: int, height: float) -> tuple[Figure, list[Any]]:
    rows = math.ceil(count / _COLUMNS)
    figure = new_figure(0.5 + rows * height)
    panels = list(figure.subplots(rows, min(count, _COLUMNS), squeeze=False, sharey=True).flat)
    for spare in panels[count:]:
        spare.set_visible(False)
    return figure, panels[:count]


def spread_plots(full: pd.DataFrame) -> Iterator[Plot]:
    for name, scores in full.groupby("evaluation", sort=False):
        if scores["finetune_seed"].nunique() < 2:
            continue
        arms = list(dict.fromkeys(scores["arm"]))[:MOST_ARMS]
        tests = list(scores.groupby("subset", sort=False))
        figure, panels = _panels(len(tests), 0.55 + 0.32 * len(arms))
        for axes, (test, own) in zip(panels, tests, strict=True):
            for y, arm in enumerate(arms):
                groups = [100 * np.array(group) for group in by_model(own[own["arm"] == arm])]
                lines = np.linspace(y - 0.35, y + 0.35, len(groups) + 2)[1:-1]
                for line, values in zip(lines, groups, strict=True):
                    style = {"color": BLUE, "markersize": 4, "linewidth": 0.7, "alpha": 0.7}
                    axes.plot(values, [line] * len(values), "o-", **style)
                if groups:
                    axes.vlines(np.mean([g.mean() for g in groups]), y - 0.4, y + 0.4, "black")
            axes.set_yticks(range(len(arms)), map(short, arms))
            axes.set_ylim(len(arms) - 0.5, -0.5)
            axes.set_title(short(test, 24))
            axes.locator_params("x", nbins=4)
            axes.grid(axis="x", alpha=0.25)
        figure.supxlabel(axis_label(name, scores["metric"].iloc[0]), fontsize=9)
        caption = (
            f"How much the score of the fine-tuning {name} varies with the seeds, with a panel for "
            "each test set. Each point is one fine-tuning, a line joins those of one pre-trained "
            "model, and the bar is the arm's mean. Each panel has its own scale."
        )
        yield Plot(f"spread-{name}", caption, figure)


def size_curves(sized: pd.DataFrame, plan: Plan, store: Store) -> Iterator[Plot]:
    for name, scores in sized.groupby("evaluation", sort=False):
        tests, about = list(scores.groupby("subset", sort=False)), plan.sections["finetunes"][name]
        arms = list(dict.fromkeys(scores["arm"]))[:MOST_ARMS]
        for number, first in enumerate(range(0, len(arms), len(COLOURS)), start=1):
            figure, panels = _panels(len(tests), 2.3)
            for axes, (test, own) in zip(panels, tests, strict=True):
                for arm, colour, marker in zip(arms[first:], COLOURS, MARKERS, strict=False):
                    _curve(axes, own[own["arm"] == arm], colour, marker, short(arm, 20))
                trivial = 100 * trivial_score(about["tests"][test], store)
                axes.axhline(trivial, color=GREY, linestyle=":", label="trivial")
                axes.set_xscale("log")
                ticks = about["sizes"][:: math.ceil(len(about["sizes"]) / 4)]
                axes.set_xticks(ticks, map(abbreviate, ticks))
                axes.minorticks_off()
                axes.set_title(f"{short(test, 18)} ({about['tests'][test]['distribution']})")
                axes.grid(alpha=0.25)
            entries = panels[0].get_legend_handles_labels()
            figure.legend(*entries, loc="outside upper center", ncols=6)
            figure.supxlabel("Training items", fontsize=9)
            figure.supylabel(axis_label(name, scores["metric"].iloc[0]), fontsize=9)
            caption = (
                f"The score of the fine-tuning {name} against its number of training items, with a "
                "panel for each test set. A line is an arm's mean over seeds, in a band from the "
                "lowest seed to the highest. The dotted line is a rule that uses no model, such "
                "as the commonest class."
            )
            yield Plot(f"sizes-{name}" + f"-{number}" * (number > 1), caption, figure)


def _curve(axes: Any, scores: pd.DataFrame, colour: str, marker: str, label: str) -> None:
    curve = 100 * scores.groupby("train_size")["value"].agg(["mean", "min", "max"])
    sizes = curve.index.astype(float)
    axes.plot(sizes, curve["mean"], color=colour, marker=marker, markersize=3.5, label=label)
    axes.fill_between(sizes, curve["min"], curve["max"], color=colour, alpha=0.13, linewidth=0)
