"""The parts of the page that a script draws, and figures turned into such parts."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.lines import Line2D
from matplotlib.ticker import FixedLocator

from l2tlab.report.plots import Plot

SCRIPTS = Path(__file__).with_name("scripts")
_SYMBOLS = {"o": "circle", "s": "square", "D": "diamond", "^": "triangle-up", "v": "triangle-down"}
_DASHES = {"-": "solid", "--": "dash", ":": "dot"}


@dataclass(frozen=True)
class Widget:
    name: str
    caption: str
    script: Path  # defines `widgets.STEM = (element, data) => ...`, where STEM is the file's own
    data: Any  # anything that JSON can hold


def number(value: Any) -> float | None:
    """Keep a page small, and its JSON valid."""
    return (
        float(f"{value:.5g}") if isinstance(value, int | float) and math.isfinite(value) else None
    )


def interactive(plot: Plot) -> Widget:
    """Read the lines, bands and points of a figure, so that the page shows what the file does."""
    figure = plot.figure
    panels = [
        {
            "title": axes.get_title() or axes.get_title("left"),
            "x": _axis(axes.xaxis, figure.get_supxlabel()),
            "y": _axis(axes.yaxis, figure.get_supylabel() or figure.axes[0].get_ylabel()),
            "marks": _marks(axes),
            "note": "".join(
                t.get_text() for t in axes.texts if t.get_transform() != axes.transData
            ),
        }
        for axes in figure.axes
        if axes.get_visible()
    ]
    return Widget(plot.name, plot.caption, SCRIPTS / "figure.js", panels)


def _axis(axis: Any, shared_label: str) -> dict[str, Any]:
    ticks = None
    if isinstance(axis.get_major_locator(), FixedLocator):
        places = axis.get_majorticklocs()
        ticks = [_numbers(places), axis.get_major_formatter().format_ticks(places)]
    return {
        "label": axis.get_label_text() or shared_label,
        "is_log": axis.get_scale() == "log",
        "is_inverted": bool(axis.get_inverted()),
        "ticks": ticks,
    }


def _numbers(values: Any) -> list[float | None]:
    return [number(value) for value in np.asarray(values, float).tolist()]


def _marks(axes: Any) -> list[dict[str, Any]]:
    marks = [mark for artist in axes.get_children() if (mark := _mark(artist, axes))]
    named = [(n, mark) for n, mark in enumerate(marks) if mark["name"]]
    for n, mark in enumerate(marks):  # a band belongs to the nearest named line of its colour
        alike = (one for one in named if one[1]["colour"] == mark["colour"])
        mark["name"] = min(alike, key=lambda one: abs(one[0] - n), default=(n, mark))[1]["name"]
    for text in (text for text in axes.texts if text.get_transform() == axes.transData):
        x, y = ([number(float(value))] for value in text.get_position())
        colour = to_hex(text.get_color())
        marks.append({"kind": "text", "x": x, "y": y, "text": text.get_text(), "colour": colour})
    return marks


def _mark(artist: Any, axes: Any) -> dict[str, Any] | None:
    own: dict[str, Any]
    colour: Any
    points: Any
    if isinstance(artist, Line2D):
        colour, points = artist.get_color(), artist.get_xydata()
        rules = {"horizontal": axes.get_yaxis_transform(), "vertical": axes.get_xaxis_transform()}
        kind = next((k for k, rule in rules.items() if artist.get_transform() is rule), "line")
        own = {"kind": kind, "dash": _DASHES.get(str(artist.get_linestyle()))}
        own["symbol"] = _SYMBOLS.get(str(artist.get_marker()), "x" * (artist.get_marker() == "x"))
        own |= {
            "is_hollow": artist.get_markerfacecolor() == "white",
            "size": artist.get_markersize(),
        }
    elif isinstance(artist, LineCollection) and artist.get_segments():
        colour, own = artist.get_color()[0], {"kind": "line", "dash": "solid"}
        points = [point for line in artist.get_segments() for point in [*line, (np.nan, np.nan)]]
    elif isinstance(artist, PolyCollection) and artist.get_paths():
        colour, own = artist.get_facecolor()[0], {"kind": "band"}
        outlines = (np.asarray(path.vertices) for path in artist.get_paths())
        points = [point for outline in outlines for point in [*outline, (np.nan, np.nan)]]
    elif isinstance(artist, PathCollection):
        colour, points = artist.get_facecolor()[0], artist.get_offsets()
        own = {"kind": "line", "symbol": "circle", "size": 3}
    else:
        return None
    x, y = np.reshape(points, (-1, 2)).T
    name = "" if (label := str(artist.get_label())).startswith("_") else label
    return own | {"name": name, "colour": to_hex(colour), "x": _numbers(x), "y": _numbers(y)}
