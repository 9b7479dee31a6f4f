"""Numbers as the report writes them, and tables as Markdown, LaTeX and CSV."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd

from l2tlab.core.cells import as_text
from l2tlab.core.job import fingerprint
from l2tlab.statistics.metrics import Metric
from l2tlab.statistics.questions import AREA, OVERALL
from l2tlab.study.evaluation import metric_of

MISSING = "–"
_Item = TypeVar("_Item")
_LATEX = {char: f"\\{char}" for char in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a line's end, `[` and `*` would be read as its options
    "*": "{*}",
    "±": r"$\pm$",
    "−": "$-$",
    "≤": r"$\leq$",
    "ρ": r"$\rho$",
    "–": "--",
    "×": r"$\times$",
    "`": r"\textasciigrave{}",
}


@functools.cache
def metric_named(name: str) -> Metric:
    """The area under a curve has its metric's unit."""
    return metric_of(name.removesuffix(AREA))


def is_percent(metric: str) -> bool:
    return metric_named(metric).is_percent


def unit(metric: str) -> str:
    return metric_named(metric).unit


def decimal(value: float | None, digits: int = 2) -> str:
    return MISSING if pd.isna(value) else f"{value:z.{digits}f}".replace("-", "−")


def amount(value: float, metric: str, signed: bool = False) -> str:
    """Write a score in its metric's unit: a share in percent, and any other to three decimals."""
    if pd.isna(value):
        return MISSING
    sign = "+" if signed else "z"  # a bound just below zero keeps its sign
    text = f"{100 * value:{sign}.1f}" if is_percent(metric) else f"{value:{sign}.3f}"
    return text.replace("-", "−")


def mean_and_spread(values: pd.Series, metric: str) -> str:
    spread = f" ± {amount(values.std(), metric)}" if len(values) > 1 else ""
    return amount(values.mean(), metric) + spread


def p_value(p: float, in_sentence: bool = False) -> str:
    if pd.isna(p):
        return MISSING
    # Never rounded onto the threshold, where the reader could not tell which side it is on.
    digits = 4 if 0.049 < p < 0.051 else 3
    if p < 0.001:
        return "< 0.001"
    return f"= {p:.{digits}f}" if in_sentence else f"{p:.{digits}f}"


def difference(row: Any) -> str:
    return amount(row.difference, row.metric, signed=True)


def label_of(row: Any) -> str:
    """Name a row of the comparisons on an axis, where a slope must show its step."""
    return f"{row.arm}, per {row.per}" if row.per else str(row.question)


def unit_of(row: Any) -> str:
    """The unit of a row of the comparisons, which for a slope includes its step."""
    return f"{unit(row.metric)} per {row.per}" if row.per else unit(row.metric)


def interval(row: Any) -> str:
    """Write the 95% interval of a row of the comparisons."""
    low, high = (amount(value, row.metric, signed=True) for value in (row.low, row.high))
    return MISSING if pd.isna(row.low) else f"{low} to {high}"


def measured_on(row: Any) -> str:
    """Name the score of a row by its evaluation and, unless it is the overall one, its subset."""
    return f"{row.evaluation} {row.subset}" if row.subset != OVERALL else str(row.evaluation)


def file_name(*parts: str) -> str:
    """Make a safe name for a table or figure. A view has a colon, and a subset is any text."""
    name = "-".join(parts).replace(":", "-")
    plain = re.sub(r"[^A-Za-z0-9_.+-]+", "_", name)[:150]
    return name if plain == name else f"{plain}-{fingerprint(name)[:4]}"


def numbered(name: str, items: Sequence[_Item], size: int) -> Iterator[tuple[str, Sequence[_Item]]]:
    """Share items among the parts NAME, NAME-2 and so on, with at most `size` in each."""
    for number, first in enumerate(range(0, len(items), size), start=1):
        yield f"{name}-{number}" if number > 1 else name, items[first : first + size]


def with_code(text: str, plain: Callable[[str], str], code: Callable[[str], str]) -> str:
    """Write l2tlab's own prose, in which a key or a command stands between backticks."""
    parts = re.split(r"`([^`]+)`", text)
    return "".join((code if n % 2 else plain)(part) for n, part in enumerate(parts))


def in_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", re.sub(r"\s+", " ", text))


def in_latex(text: str) -> str:
    return "".join(_LATEX.get(char, char) for char in re.sub(r"\s+", " ", text))


def prose_in_markdown(text: str) -> str:
    return with_code(text, in_markdown, lambda code: f"`{' '.join(code.split())}`")


def prose_in_latex(text: str) -> str:
    return with_code(text, in_latex, lambda code: rf"\texttt{{{in_latex(code)}}}")


def percent(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else MISSING


@dataclass(frozen=True)
class Table:
    name: str  # its files are NAME.md and NAME.tex
    caption: str
    headers: list[str]
    rows: list[list[str]]
    labels: int = 1  # how many columns on the left hold words, not numbers

    def without_empty_columns(self) -> "Table":
        """For the page, on which a column of zeros is better said in the caption."""
        kept, zeros = [], []
        for n, (header, *cells) in enumerate(zip(self.headers, *self.rows, strict=True)):
            filled = set(cells) - {"", MISSING}
            if n >= self.labels and filled and filled <= {"0", "0.0%"}:  # a label may be "0"
                zeros.append(header)
            elif filled or n == 0:
                kept.append(n)
        names = ", ".join(f"“{name}”" for name in zeros)
        note = f" Left out as zero throughout: {names}." if zeros else ""
        return replace(
            self,
            caption=self.caption + note,
            headers=[self.headers[n] for n in kept],
            rows=[[row[n] for n in kept] for row in self.rows],
            labels=sum(n < self.labels for n in kept),
        )

    def markdown(self) -> str:
        rule = ["---" if n < self.labels else "---:" for n in range(len(self.headers))]
        lines = [map(in_markdown, self.headers), rule, *(map(in_markdown, r) for r in self.rows)]
        body = (f"| {' | '.join(line)} |" for line in lines)
        return "\n".join([prose_in_markdown(self.caption), "", *body, ""])

    def latex(self) -> str:
        def line(cells: list[str]) -> str:
            return " & ".join(map(in_latex, cells)) + r" \\"

        columns = "".join("l" if n < self.labels else "r" for n in range(len(self.headers)))
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}\centering\small",
            rf"\caption{{{prose_in_latex(self.caption)}}}\label{{tab:{self.name}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", line(self.headers), r"\midrule"),
            *map(line, self.rows),
            *(r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""),
        ]
        return "\n".join(lines)


def as_csv(table: pd.DataFrame) -> str:
    """Write a table as CSV, with its text escaped so that a spreadsheet reads no formula in it."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    safe = {name: column.map(as_text) for name, column in texts.items()}
    return str(table.assign(**safe).to_csv(index=False, lineterminator="\n"))
