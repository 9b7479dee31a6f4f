"""What figures share. Colours are Okabe and Ito's, which colour-blind readers can tell apart."""

from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

from l2tlab.analysis.formats import is_percent, unit

STYLE: Any = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a `$` in a user's label is text
}
MOST_ARMS = 60
BLUE, RED, GREY = "#0072B2", "#D55E00", "#666666"
COLOURS = [BLUE, RED, "#009E73", "#CC79A7", "#E69F00"]
MARKERS = "osD^v"
_WIDTH = 7.0


@dataclass(frozen=True)
class Plot:
    name: str  # of its files
    caption: str
    figure: Figure


def new_figure(height: float) -> Figure:
    return Figure(figsize=(_WIDTH, height), layout="constrained")


def scale_of(metric: str) -> int:
    return 100 if is_percent(metric) else 1


def axis_label(evaluation: str, metric: str) -> str:
    return f"{evaluation}, {f'{metric} (%)' if is_percent(metric) else unit(metric)}"


def short(arm: str, length: int = 36) -> str:
    return arm if len(arm) <= length else f"{arm[: length // 2 - 1]}…{arm[-length // 2 :]}"
