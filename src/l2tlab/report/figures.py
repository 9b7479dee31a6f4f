"""Figures of pre-trained models' scores: learning curves, and curves over mixing ratios."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.ticker import FuncFormatter, MaxNLocator

from l2tlab.core.job import fingerprint
from l2tlab.core.values import abbreviate
from l2tlab.report import plots
from l2tlab.report.formats import file_name
from l2tlab.report.plots import BLUE, COLOURS, GREY, MARKERS, MOST_ARMS, Plot, short
from l2tlab.statistics.questions import OVERALL
from l2tlab.study.plan import Plan


def learning_curves(
    results: pd.DataFrame, evaluation: str, subset: str, plan: Plan
) -> Iterator[Plot]:
    is_own = (results["evaluation"] == evaluation) & (results["level"] != "detail")
    rows = results[is_own & (results["subset"].str.casefold() == subset.casefold())]
    if rows.empty:
        return
    names = [evaluation] if subset == OVERALL else [evaluation, subset]
    metric = rows["metric"].iloc[0]
    scale = plots.scale_of(metric)
    floor = rows["floor"].max() * scale
    by_arm = dict(list(rows.assign(value=rows["value"] * scale).groupby("arm", sort=False)))
    baselines = set(plan.baselines.values())
    if len(by_arm) <= len(COLOURS):
        figure = plots.new_figure(3.2)
        axes = figure.subplots()
        for arm, style in plots.styles_of(by_arm, baselines).items():
            _curve(axes, by_arm[arm], *style, short(arm))
        _floor(axes, floor)
        figure.legend(loc="outside right upper")
        caption = ""
    else:  # there are too few colours, so each arm gets a panel of its own
        shown = [arm for arm in by_arm if arm in plan.baselines or arm not in baselines]
        shown = shown[:MOST_ARMS]
        height = math.ceil(len(shown) / 4)
        figure = plots.new_figure(0.5 + 1.35 * height)
        grid = figure.subplots(height, 4, sharex=True, sharey=True, squeeze=False)
        for position, axes in enumerate(grid.flat):
            if position >= len(shown):
                axes.set_visible(False)
                grid.flat[position - 4].tick_params(labelbottom=True)
                continue
            if (baseline := plan.baselines.get(shown[position])) in by_arm:
                _curve(axes, by_arm[baseline], GREY, "x")
            _curve(axes, by_arm[shown[position]], BLUE, "o")
            _floor(axes, floor)
            axes.set_title(short(shown[position], 24), fontsize=8)
            axes.xaxis.set_major_locator(MaxNLocator(3))
        caption = " Each arm is in blue, and its baseline in grey."
    points = rows.loc[rows["seed"].notna(), "tokens"]
    # Evenly spaced checkpoints span a ratio as large as their number, and log-spaced ones more.
    if len(points) and points.max() > 3 * points.nunique() * points.min() > 0:
        for axes in figure.axes:
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: abbreviate(value)))
            axes.tick_params(axis="x", which="minor", labelbottom=False)
    figure.supxlabel("Training tokens", fontsize=9)
    figure.supylabel(plots.axis_label(short(" ".join(names)), metric), fontsize=9)
    caption += " The dotted line is the floor, which takes no model." * (not math.isnan(floor))
    opening = (
        f"How the score on {' '.join(names)} changes with training. A line is an arm's mean over "
        "seeds, in a band from its lowest seed to its highest."
    )
    yield Plot(file_name("curves", *names), opening + caption, figure, is_explored=True)


def _floor(axes: Any, floor: float) -> None:
    if not math.isnan(floor):
        axes.axhline(floor, color="black", linestyle=":", linewidth=1, label="floor")


def _curve(axes: Any, scores: pd.DataFrame, colour: str, marker: str, label: str = "") -> None:
    by_tokens = scores.groupby("tokens")["value"].agg(["mean", "min", "max"])
    tokens, mean, low, high = by_tokens.index, *(by_tokens[key] for key in by_tokens)
    if scores["seed"].isna().all():  # an existing model, which has no place on this axis
        axes.axhline(mean.iloc[0], color=colour, linestyle="--", label=label)
        return
    axes.plot(tokens, mean, color=colour, marker=marker, markersize=3.5, label=label)
    if len(tokens) > 1:
        axes.fill_between(tokens, low, high, color=colour, alpha=0.18, linewidth=0)
    else:
        axes.vlines(tokens, low, high, color=colour, alpha=0.4)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: abbreviate(value)))
    axes.grid(alpha=0.25)


def _ratio_series(plan: Plan) -> dict[str, dict[float, str]]:
    """Find series of arms that differ only in the share of one objective against raw text."""
    alike: dict[str, dict[str, dict[str, float]]] = {}  # by the other settings, each arm's mix
    for arm in plan.runs_by_arm:
        if (mix := plan.arms[arm]["mix"]) and arm not in plan.controls:
            rest = plan.arms[arm] | dict.fromkeys(["mix", "resources", "baseline"])
            without_raw = {name: share for name, share in mix.items() if share and name != "raw"}
            alike.setdefault(fingerprint(rest), {})[arm] = without_raw
    series: dict[str, dict[float, str]] = {}
    for mixes in alike.values():
        for name in sorted({name for mix in mixes.values() for name in mix}):
            points = {mix.get(name, 0.0): arm for arm, mix in mixes.items() if set(mix) <= {name}}
            if len(points) >= 3:
                label = name if len(alike) == 1 else f"{name}, as in {points[max(points)]}"
                series[label] = dict(sorted(points.items()))
    return series


def ratio_curves(results: pd.DataFrame, evaluation: str, plan: Plan) -> Iterator[Plot]:
    series = _ratio_series(plan)
    is_shown = (results["evaluation"] == evaluation) & (results["level"] == "overall")
    rows = results[is_shown & results["final"]]
    if rows.empty:
        return
    metric = rows["metric"].iloc[0]
    scores = rows.groupby("arm")["value"].agg(["mean", "min", "max"]) * plots.scale_of(metric)
    labels = list(series)[:MOST_ARMS]
    for number, first in enumerate(range(0, len(labels), len(COLOURS)), start=1):
        figure, units = plots.new_figure(3.0), set()
        axes = figure.subplots()
        for label, colour, marker in zip(labels[first:], COLOURS, MARKERS, strict=False):
            shares = 100 * np.array(list(series[label]))
            points = scores.reindex(series[label].values())
            axes.plot(shares, points["mean"], color=colour, marker=marker, label=short(label, 50))
            axes.fill_between(shares, points["min"], points["max"], color=colour, alpha=0.18, lw=0)
            units |= {plan.arms[arm]["mix_unit"] for arm in series[label].values()}
        counted = " or ".join(sorted(units))
        axes.set_xlabel(f"Share of the objective against raw text (% of {counted})")
        axes.set_ylabel(plots.axis_label(evaluation, metric))
        axes.grid(alpha=0.25)
        figure.legend(loc="outside right upper")
        caption = (
            f"The final score on {evaluation}, as an objective takes a larger share of the mix. A "
            "line is the mean over seeds, in a band from the lowest seed to the highest."
        )
        yield Plot(f"ratios-{evaluation}" + f"-{number}" * (number > 1), caption, figure)
