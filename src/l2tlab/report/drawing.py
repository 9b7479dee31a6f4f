"""Draws a `Plot` with matplotlib, as the PDF and the PNG of a paper."""

import functools
import math
import sys
import warnings
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names

from l2tlab.core.values import abbreviate
from l2tlab.report.plots import GREY, MARKERS, Axis, Panel, Plot, Series

# These fonts of Linux, macOS and Windows cover the scripts that DejaVu lacks.
_FALLBACK_FONTS = [
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans JP", "Noto Sans SC", "IPAGothic"),
    *("WenQuanYi Zen Hei", "Noto Sans Thai", "Loma", "Garuda"),
    *("Hiragino Sans", "PingFang SC", "Thonburi", "Arial Unicode MS"),
    *("Yu Gothic", "Microsoft YaHei", "Leelawadee UI"),
]
_FIRST_CJK = "\u2e80"

_STYLE: Any = {
    # Only installed fonts are listed, as matplotlib complains of any other at every label.
    "font.family": ["DejaVu Sans", *filter(set(get_font_names()).__contains__, _FALLBACK_FONTS)],
    "font.size": 9,
    "axes.titlesize": 9,
    "figure.labelsize": 9,
    "grid.alpha": 0.25,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a `$` in a user's label is text
}
_WIDTH, _MARGIN = 7.0, 0.5  # in inches
_MARKERS = dict(zip(MARKERS, "osD^v", strict=True)) | {"x": "x"}
_LINES = {"solid": "-", "dash": "--", "dot": ":", "none": ""}
_MOST_VECTOR_POINTS = 200  # a series with more is a bitmap within the PDF


def save_plot(plot: Plot, folder: Path) -> None:
    # CJK fonts are seldom TrueType, and a PDF that embeds one as if it were is invalid.
    has_cjk = max(repr(plot.panels)) >= _FIRST_CJK
    style = _STYLE | {"pdf.fonttype": 3} if has_cjk else _STYLE
    with matplotlib.rc_context(style), warnings.catch_warnings(record=True) as caught:
        warnings.filterwarnings("always", "Glyph .* missing")
        figure = _figure(plot)
        figure.savefig(folder / f"{plot.name}.png", dpi=170)
        figure.set_layout_engine("none")  # or the PDF would be laid out all over again
        figure.savefig(folder / f"{plot.name}.pdf", metadata={"CreationDate": None})
    for warning in caught:
        if str(warning.message).startswith("Glyph "):
            _say_once_that_a_font_is_missing()
        else:
            warnings.warn(warning.message, stacklevel=2)


@functools.cache
def _say_once_that_a_font_is_missing() -> None:
    print(
        "Some labels in the figures are in a script that no installed font has. Install Noto Sans "
        f"for it, and delete the font list in {matplotlib.get_cachedir()}.",
        file=sys.stderr,
    )


def _figure(plot: Plot) -> Figure:
    first, count = plot.panels[0], len(plot.panels)
    rows, columns = math.ceil(count / plot.columns), min(count, plot.columns)
    figure = Figure(figsize=(_WIDTH, _MARGIN + rows * plot.height), layout="constrained")
    grid = figure.subplots(rows, columns, squeeze=False, sharex=plot.shares_x, sharey=True).ravel()
    for axes, panel in zip(grid, plot.panels, strict=False):
        _draw_panel(axes, panel, is_narrow=columns > 2)
    for spare in grid[count:]:
        spare.set_visible(False)
    for lowest in grid[:count][-columns:]:
        lowest.tick_params(labelbottom=True)
    if count > 1 and all(panel.x.label == first.x.label for panel in plot.panels):
        figure.supxlabel(first.x.label)
        figure.supylabel(first.y.label)
    else:
        grid[0].set_ylabel(first.y.label)
        for axes, panel in zip(grid, plot.panels, strict=False):
            axes.set_xlabel(panel.x.label)
    legend: dict[str, Artist] = {}
    for line, name in zip(*grid[0].get_legend_handles_labels(), strict=True):
        legend.setdefault(name, line)
    if legend and (count > 1 or first.row_notes):
        figure.legend(legend.values(), legend, loc="outside upper center", ncols=6)
    elif legend:
        figure.legend(legend.values(), legend, loc="outside right upper")
    return figure


def _draw_panel(axes: Axes, panel: Panel, is_narrow: bool) -> None:
    for series in panel.series:
        _draw_series(axes, series)
    for rule in panel.rules:
        draw = axes.axvline if rule.axis == "x" else axes.axhline
        line = _LINES[rule.line]
        draw(rule.value, color=rule.colour, linestyle=line, lw=0.9, label=rule.name, zorder=1)
    axes.set_title(panel.title)
    _mark_x_axis(axes, panel.x, is_narrow)
    if panel.y.is_log:
        axes.set_yscale("log")
    if panel.y.is_count:
        axes.yaxis.set_major_formatter(lambda value, _: abbreviate(value))
    if rows := panel.y.rows:
        axes.set_yticks(range(len(rows)), rows)
        axes.set_ylim(len(rows) - 0.5, -0.5)
    if panel.cells:
        _draw_cells(axes, panel)
    else:
        axes.grid(axis="x" if rows else "both")
    if panel.row_notes:
        right = axes.secondary_yaxis("right")
        right.set_yticks(range(len(rows)), panel.row_notes, color=GREY)
        right.tick_params(length=0)
    if panel.note:
        axes.text(1.04, 1, panel.note, transform=axes.transAxes, va="top", fontsize=8)


def _mark_x_axis(axes: Axes, axis: Axis, is_narrow: bool) -> None:
    if axis.is_log:
        axes.set_xscale("log")
    elif is_narrow:
        axes.locator_params("x", nbins=3)
    if axis.is_count:
        axes.xaxis.set_major_formatter(lambda value, _: abbreviate(value))
        axes.tick_params(axis="x", which="minor", labelbottom=False)
    if axis.ticks:
        axes.set_xticks(list(axis.ticks), axis.ticks.values())
        axes.minorticks_off()


def _draw_series(axes: Axes, series: Series) -> None:
    x, y = np.array(series.x, float), np.array(series.y, float)
    colour = series.style.colour
    axes.plot(
        x,
        y,
        label=series.name,
        color=colour,
        alpha=series.opacity,
        linestyle=_LINES[series.line],
        marker=_MARKERS[series.style.marker],
        markersize=series.size,
        markerfacecolor="white" if series.is_hollow else colour,
        rasterized=len(x) > _MOST_VECTOR_POINTS,
    )
    if series.band:
        axes.fill_between(x, *np.array(series.band, float), color=colour, alpha=0.18, lw=0)
    if series.x_bars:
        axes.hlines(y, *np.array(series.x_bars, float), color=colour, lw=1.2, zorder=1.5)
    if series.y_bars:
        axes.vlines(x, *np.array(series.y_bars, float), color=colour, lw=1.2, zorder=1.5)
    for across, up, text in zip(x, y, series.texts, strict=False):
        axes.text(across, up, text, color="white", fontsize=6, ha="center", va="center_baseline")


def _draw_cells(axes: Axes, panel: Panel) -> None:
    cells = np.array(panel.cells)
    limit = max(1, np.nanmax(np.abs(cells)))
    colours, low, high = ("RdBu", -limit, limit) if panel.has_signed_cells else ("Blues", 0, 100)
    axes.imshow(cells, cmap=colours, vmin=low, vmax=high, aspect="auto")
    for (y, x), cell in np.ndenumerate(cells):
        text = f"{cell:+z.1f}".replace("-", "−") if panel.has_signed_cells else f"{cell:.1f}"
        ink = "white" if abs(cell) > 0.6 * high else "black"
        axes.text(x, y, text, ha="center", va="center", fontsize=7, color=ink)
    for label in axes.get_xticklabels():
        label.set(rotation=35, ha="right")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
