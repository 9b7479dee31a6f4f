"""What all figures share. Their colours are Okabe and Ito's, for colour-blind readers."""

import functools
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.text import Text

from l2tlab.report.formats import is_percent, unit

# These fonts of Linux, macOS and Windows cover the scripts that DejaVu lacks.
_FALLBACK_FONTS = [
    *("Noto Sans CJK JP", "Noto Sans CJK SC", "Noto Sans JP", "Noto Sans SC", "IPAGothic"),
    *("WenQuanYi Zen Hei", "Noto Sans Thai", "Loma", "Garuda"),
    *("Hiragino Sans", "PingFang SC", "Thonburi", "Arial Unicode MS"),
    *("Yu Gothic", "Microsoft YaHei", "Leelawadee UI"),
]
_FIRST_CJK = "\u2e80"

STYLE: Any = {
    # Only installed fonts are listed, as matplotlib complains of any other at every label.
    "font.family": ["DejaVu Sans", *filter(set(get_font_names()).__contains__, _FALLBACK_FONTS)],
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
_Line = TypeVar("_Line")


@dataclass(frozen=True)
class Plot:
    name: str  # its files are NAME.png and NAME.pdf
    caption: str
    figure: Figure
    is_explored: bool = False  # whether the page's explorer shows the same, and so replaces it


class _FigureOfAnyScript(Figure):
    def savefig(self, *arguments: Any, **options: Any) -> None:
        # CJK fonts are seldom TrueType, and a PDF that embeds one as if it were is invalid.
        has_cjk = any(max(t.get_text(), default="") >= _FIRST_CJK for t in self.findobj(Text))
        with (
            matplotlib.rc_context({"pdf.fonttype": 3} if has_cjk else {}),
            warnings.catch_warnings(record=True) as caught,
        ):
            warnings.filterwarnings("always", "Glyph .* missing")
            super().savefig(*arguments, **options)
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


def new_figure(height: float) -> Figure:
    return _FigureOfAnyScript(figsize=(_WIDTH, height), layout="constrained")


def styles_of(arms: Iterable[str], baselines: set[str]) -> dict[str, tuple[str, str]]:
    """Give each of up to five arms a colour and a marker. A study's only baseline is grey."""
    others = iter(zip(COLOURS, MARKERS, strict=True))
    return {arm: (GREY, "x") if {arm} == baselines else next(others) for arm in arms}


def by_figure(name: str, lines: Sequence[_Line]) -> Iterator[tuple[str, Sequence[_Line]]]:
    """Share lines among numbered figures, in fours if the colours do not suffice for one."""
    size = len(COLOURS) if len(lines) <= len(COLOURS) else 4
    for number, first in enumerate(range(0, min(len(lines), MOST_ARMS), size), start=1):
        yield name + f"-{number}" * (number > 1), lines[first : first + size]


def scale_of(metric: str) -> int:
    return 100 if is_percent(metric) else 1


def axis_label(evaluation: str, metric: str) -> str:
    return f"{evaluation}, {f'{metric} (%)' if is_percent(metric) else unit(metric)}"


def short(arm: str, length: int = 36) -> str:
    return arm if len(arm) <= length else f"{arm[: length // 2 - 1]}…{arm[-length // 2 :]}"
