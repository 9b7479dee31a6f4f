"""Plots each difference against compute."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from l2tlab.report import plots
from l2tlab.report.formats import file_name, measured_on, unit
from l2tlab.report.ladder.trends import Trend
from l2tlab.report.plots import COLOURS, MARKERS, Plot, short

_DODGE = 1.04  # the ratio by which neighbouring arms are moved apart


def figures(trends: list[Trend]) -> Iterator[Plot]:
    for measure in dict.fromkeys(trend.measure for trend in trends):
        own = [trend for trend in trends if trend.measure == measure]
        name = file_name("ladder", *measured_on(measure).split(" ", 1))
        yield from itertools.starmap(_figure, plots.by_figure(name, own))


def _figure(name: str, trends: Sequence[Trend]) -> Plot:
    figure, measure = plots.new_figure(3.2), trends[0].measure
    axes = figure.subplots()
    axes.axhline(0, color="black", linewidth=0.8)
    for place, trend in enumerate(trends):
        _draw(
            axes, trend, _DODGE ** (place - (len(trends) - 1) / 2), COLOURS[place], MARKERS[place]
        )
    axes.set_xscale("log")
    compute = trends[0].climb.compute
    labels = (
        f"{c:.1e}".replace("e+", "e") + f"\nrung {n}"
        for c, n in zip(compute, trends[0].rungs, strict=True)
    )
    axes.set_xticks(compute, labels)
    axes.minorticks_off()
    axes.set_xlabel("Training compute of one run (operations, on a logarithmic scale)")
    title = short(measured_on(measure), 60)
    if trends[0].has_direction:
        title += f", where {'higher' if trends[0].climb.higher_is_better else 'lower'} is better"
    axes.set_title(title, loc="left")
    axes.set_ylabel(f"Difference ({unit(measure.metric)})")
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper")
    caption = (
        f"{measured_on(measure)}: each arm's final score less its baseline's on each rung of the "
        "ladder, with its 95% interval over seeds."
    )
    if any(trend.climb.left_out for trend in trends):
        caption += (
            " The dashed line is fitted without the largest rung, so its hollow end shows what "
            "the smaller rungs would have predicted there."
        )
    return Plot(name, caption, figure)


def _draw(axes: Any, trend: Trend, shift: float, colour: str, marker: str) -> None:
    scale, x = plots.scale_of(trend.measure.metric), shift * trend.climb.compute
    middle, low, high = scale * np.array([[r.difference, r.low, r.high] for r in trend.rows]).T
    label = f"{short(trend.arm, 22)} − {short(trend.baseline, 22)}"
    axes.plot(x, middle, color=colour, marker=marker, markersize=5, label=label)
    axes.vlines(x, low, high, color=colour)
    if trend.climb.left_out:
        line = scale * trend.climb.line(slice(-1)).mean(axis=0)
        axes.plot(x, line, color=colour, linestyle="--", linewidth=0.9)
        axes.plot(x[-1], line[-1], marker, color=colour, markerfacecolor="white", markersize=5)
