"""The benchmarks' settings in the report, and figures of what an arm trades for its other gains."""

import itertools
from collections.abc import Iterator, Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any, ClassVar, cast

import pandas as pd

from l2tlab.evaluations.benchmarks.schema import DOWNLOAD
from l2tlab.report.context import HARNESS
from l2tlab.report.formats import Table, unit
from l2tlab.report.general import Findings, Report, Sections
from l2tlab.report.plots import COLOURS, MARKERS, Plot, new_figure, scale_of, short
from l2tlab.statistics.metrics import guess_metric
from l2tlab.statistics.questions import OVERALL
from l2tlab.statistics.scores import is_area

_MOST_ARMS = len(COLOURS) * len(MARKERS)


class BenchmarksReport(Report):
    searched = "13 words from the middle of a benchmark item's longest text"
    search_columns: ClassVar[dict[str, str]] = {"by_task": "Found by task"}

    def floor(self, row: Mapping[str, Any]) -> float | None:
        """Chance is one in an item's choices. An answer that must be written has a floor of 0."""
        if row["level"] == OVERALL:
            scores = self.store.summary(row["artifact"])["scores"]
            own = [one for one in scores if one["level"] == "task"]
            floors = [self.floor({**row, **one}) for one in own]
            return None if None in floors else fmean(cast(list[float], floors))
        if row["level"] == "detail" or not guess_metric(row["metric"]).is_percent:
            return None
        tasks = map(self.plan.jobs.__getitem__, self.plan.jobs[row["artifact"]].inputs["tasks"])
        data = next(task.input("data") for task in tasks if task.settings.name == row["subset"])
        choices = self.store.summary(data).get("choices", 1) if self.store.is_finished(data) else 1
        return 1 / choices if choices > 1 else 0.0

    def sections(self, found: Findings) -> Sections:
        deciding = (s.name for s in self.plan.scores.values() if s.decides and not s.is_last_resort)
        others = [name for name in deciding if name not in self.names]
        yield "Differences", _trade_offs(found.comparisons, self.names, others)
        yield from super().sections(found)

    def score_table(self, found: Findings, name: str, level: str) -> Table:
        table = super().score_table(found, name, level)
        return replace(table, caption=f"{table.caption} By lm-eval. {self._tasks(found, name)}.")

    def methods(self, found: Findings) -> Iterator[str]:
        for name in (name for name in self.names if len(found.finals(name))):
            yield (
                f"`{name}` is the plain mean over these tasks of lm-eval [@gao2024language], "
                f"scored in float32: {self._tasks(found, name)}."
            )

    def _tasks(self, found: Findings, name: str) -> str:
        finals = found.finals(name)
        tasks = finals[finals["level"] == "task"].drop_duplicates("subset").itertuples()
        shots = self.store.summary(finals["artifact"].iloc[0])["shots"]
        each = (f"{t.subset}: {t.metric}, {shots[t.subset]}-shot, {t.items:,} items" for t in tasks)
        return "; ".join(each)

    def citations(self) -> list[str]:
        pins = (summary.get("revisions", {}) for _, summary in self.finished(self._downloads))
        cited = (
            f"{name}, Hugging Face hub, revision {one[name][:12]}." for one in pins for name in one
        )
        return [HARNESS, *cited]

    @property
    def _downloads(self) -> list[str]:
        return [job.id for job in DOWNLOAD.among(self.plan.jobs)]


def _trade_offs(comparisons: pd.DataFrame, general: list[str], others: list[str]) -> Iterator[Plot]:
    is_final = (comparisons["level"] == OVERALL) & ~is_area(comparisons)
    overall = comparisons[is_final].set_index("arm")
    for names in itertools.product(general, others):
        x, y = (overall[overall["evaluation"] == name] for name in names)
        arms = [arm for arm in x.index if arm in y.index]
        if not arms:
            continue
        figure = new_figure(max(3.6, 0.5 + 0.18 * min(len(arms), _MOST_ARMS)))
        axes = figure.subplots()
        axes.axhline(0, color="black", linewidth=0.8)
        axes.axvline(0, color="black", linewidth=0.8)
        for number, arm in enumerate(arms[:_MOST_ARMS]):
            turn, place = divmod(number, len(COLOURS))
            colour, marker = COLOURS[place], MARKERS[(place + turn) % len(MARKERS)]
            (across, *wide), (up, *tall) = (
                scale_of(side.loc[arm, "metric"]) * side.loc[arm, ["difference", "low", "high"]]
                for side in (x, y)
            )
            axes.plot(wide, [up, up], [across, across], tall, color=colour, linewidth=1, alpha=0.6)
            axes.plot(across, up, marker, color=colour, label=short(arm, 28))
        units = [unit(side["metric"].iloc[0]) for side in (x, y)]
        axes.set_xlabel(f"{names[0]}: difference from baseline ({units[0]})")
        axes.set_ylabel(f"{names[1]}: difference from baseline ({units[1]})")
        axes.grid(alpha=0.25)
        figure.legend(loc="outside right upper")
        caption = (
            f"Each arm's final difference on {names[1]} against that on {names[0]}, with their 95% "
            "intervals. A point with no line has no interval."
        )
        caption += f" The first {_MOST_ARMS} arms are shown." * (len(arms) > _MOST_ARMS)
        yield Plot(f"trade-off-{names[1]}-{names[0]}", caption, figure)
