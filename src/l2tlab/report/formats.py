"""Numbers as the report writes them, and tables as HTML rows, Markdown and LaTeX."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd

from l2tlab.core.job import fingerprint
from l2tlab.statistics.metrics import Metric
from l2tlab.statistics.questions import OVERALL
from l2tlab.statistics.scores import AREA
from l2tlab.study.evaluation import metric_of

MISSING = "–"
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
}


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
    return "< 0.001" if p < 0.001 else f"{'= ' * in_sentence}{p:.{digits}f}"


def difference(row: Any) -> str:
    return amount(row.difference, row.metric, signed=True)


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


def percent(part: float, whole: float) -> str:
    return f"{part / whole:.1%}" if whole else MISSING


@dataclass(frozen=True)
class Table:
    name: str  # its files are NAME.md and NAME.tex
    caption: str
    headers: list[str]
    rows: list[list[str]]
    labels: int = 1  # how many columns on the left hold words, not numbers

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|&~$])", r"\\\1", " ".join(text.split()))

        rule = ["---" if n < self.labels else "---:" for n in range(len(self.headers))]
        lines = [map(escaped, self.headers), rule, *(map(escaped, row) for row in self.rows)]
        return "\n".join([escaped(self.caption), "", *(f"| {' | '.join(x)} |" for x in lines), ""])

    def latex(self) -> str:
        def escaped(text: str) -> str:
            return "".join(_LATEX.get(char, char) for char in " ".join(text.split()))

        def line(cells: list[str]) -> str:
            return " & ".join(map(escaped, cells)) + r" \\"

        columns = "l" * self.labels + "r" * (len(self.headers) - self.labels)
        lines = [
            r"% Needs \usepackage{booktabs,graphicx}",
            r"\begin{table}\centering\small",
            rf"\caption{{{escaped(self.caption)}}}\label{{tab:{self.name}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            *(r"\toprule", line(self.headers), r"\midrule"),
            *map(line, self.rows),
            *(r"\bottomrule", r"\end{tabular}}", r"\end{table}", ""),
        ]
        return "\n".join(lines)
