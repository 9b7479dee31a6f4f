"""The forest plot of the verdict, which shows each difference with its interval."""

from collections.abc import Iterator
from typing import Any

import pandas as pd
from matplotlib.lines import Line2D

from l2tlab.report import plots
from l2tlab.report.formats import file_name, unit
from l2tlab.report.plots import GREY, Plot, short
from l2tlab.report.score_tables import leading_rows, other_conventions, outcome
from l2tlab.statistics.comparisons import BETTER, EQUIVALENT, HIGHER, LOWER, VERDICT, WORSE
from l2tlab.statistics.differences import PRETRAINING
from l2tlab.statistics.questions import CONTEXT, Questions

_COLOURS = {BETTER: plots.BLUE, WORSE: plots.RED, EQUIVALENT: plots.COLOURS[2]}
_COLOURS |= dict.fromkeys([HIGHER, LOWER], "black")
_OFFSET = 0.3  # the distance between the two conventions' points, in rows


def forests(comparisons: pd.DataFrame, questions: Questions) -> Iterator[Plot]:
    others = other_conventions(comparisons)
    for name, rows in leading_rows(comparisons, questions).groupby("evaluation", sort=False):
        is_deciding = rows["family"] == VERDICT
        ranked = rows[is_deciding].sort_values(["subset", "difference"], ascending=[True, False])
        is_control = rows["arm"].isin(list(questions.controls))
        parts = ranked, rows[~is_deciding & ~is_control], rows[is_control]
        yield _forest(name, pd.concat([part.head(plots.MOST_ARMS) for part in parts]), others)


def _forest(evaluation: str, rows: pd.DataFrame, others: dict[int, tuple[str, Any]]) -> Plot:
    metric, ways = rows["metric"].iloc[0], {others[n][0] for n in rows.index if n in others}
    figure = plots.new_figure(1.0 + 0.2 * len(ways) + (0.34 if ways else 0.24) * len(rows))
    axes = figure.subplots()
    axes.axvline(0, color="black", linewidth=0.8)
    for y, row in enumerate(rows.itertuples()):
        shift = _OFFSET / 2 if row.Index in others else 0
        _point(axes, row, y - shift, "o")
        if shift:
            _point(axes, others[row.Index][1], y + shift, "D")
    only = rows["baseline"].iloc[0] if rows["baseline"].nunique() == 1 else None
    has_subsets = set(rows["level"]) != {"overall"}
    labels = [
        f"{short(r.subset, 28)}: " * has_subsets
        + short(r.arm)
        + ("" if only else f" − {short(r.baseline)}")
        for r in rows.itertuples()
    ]
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    verdicts = axes.secondary_yaxis("right")
    verdicts.set_yticks(range(len(rows)), map(outcome, rows.itertuples()), color=GREY)
    verdicts.tick_params(length=0)
    axes.set_xlabel(f"{evaluation}: difference from {short(only or 'baseline')} ({unit(metric)})")
    axes.grid(axis="x", alpha=0.25)
    caption = (
        f"Final {evaluation} score less the baseline's, with its 95% interval. A filled point has "
        "a verdict that stands after the correction for all the study's questions."
    )
    if ways:
        names = ["scored bare", "scored in context"][:: 1 if CONTEXT in ways else -1]
        style: Any = {"color": GREY, "markerfacecolor": "white", "markersize": 5}
        keys = [Line2D([], [], marker=marker, **style) for marker in "oD"]
        figure.legend(keys, names, loc="outside upper center", ncols=2)
        caption += " Circles are the study's own convention, which gives the verdict on the right."
    if (rows["covers"] != PRETRAINING).any():
        caption += " Where an arm has one pre-trained model, the interval covers fine-tuning alone."
    if rows["low"].isna().any():
        caption += " A point with no line has no interval: one seed, or seeds that agree exactly."
    return Plot(file_name("forest", evaluation), caption, figure, is_explored=True)


def _point(axes: Any, row: Any, y: float, marker: str) -> None:
    colour, scale = _COLOURS.get(row.verdict, GREY), plots.scale_of(row.metric)
    axes.plot([scale * row.low, scale * row.high], [y, y], color=colour)
    fill, size = colour if row.verdict in _COLOURS else "white", 6 if marker == "o" else 4.5
    x = scale * row.difference
    axes.plot(x, y, marker, color=colour, markerfacecolor=fill, markersize=size)
