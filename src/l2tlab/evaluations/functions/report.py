"""What a function adds to the general report: its further metrics, its floor and its sources."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from l2tlab.evaluations.functions.schema import BUILT_IN_EVALUATIONS, datasets_of_functions
from l2tlab.evaluations.functions.spec import SECTION
from l2tlab.report.formats import Table, file_name, is_percent, mean_and_spread
from l2tlab.report.general import Findings, Part, Report, cited, subsets_at


class FunctionsReport(Report):
    def floor(self, row: Mapping[str, Any]) -> float | None:
        """Give the entry's `chance` or, without one, the subset's own metric of that name."""
        if row["level"] == "detail":
            return None
        if (chance := self.plan.sections[SECTION][row["evaluation"]]["chance"]) is not None:
            return float(chance)
        scores = self.store.summary(row["artifact"])["scores"]
        own = (
            s["value"] for s in scores if (s["metric"], s["subset"]) == ("chance", row["subset"])
        )
        return next(own, None)

    def score_parts(self, found: Findings, name: str) -> Iterator[Part]:
        yield from super().score_parts(found, name)
        rows = found.rows_of(name).query("final and level == 'detail' and subset == 'overall'")
        metrics = list(rows["metric"].unique())
        cells = [
            [arm, *(mean_and_spread(own.loc[own["metric"] == m, "value"], m) for m in metrics)]
            for arm, own in rows.groupby("arm", sort=False)
        ]
        headers = [metric.replace("_", " ") + " (%)" * is_percent(metric) for metric in metrics]
        caption = (
            f"The final values of the further metrics of {name}, which decide nothing. A cell is "
            "the mean over seeds, and ± gives their standard deviation."
        )
        yield Table(file_name("scores", name, "detail"), caption, ["Arm", *headers], cells)

    def methods(self, found: Findings) -> Iterator[str]:
        yield from super().methods(found)
        for name in self.names:
            subsets = subsets_at("subset", finals := found.finals(name))
            means = finals.groupby("level")["value"].mean()  # a function may give its own overall
            if len(subsets) > 1 and math.isclose(means["subset"], means["overall"]):
                yield f"`{name}` is the plain mean of its {len(subsets)} subsets."
            if "file" in self.plan.sections[SECTION][name]["options"]:
                yield f"[Describe your own function `{name}` here.]"

    def notices(self, found: Findings) -> Iterator[str]:
        for name in self.names:
            finals = found.finals(name).query("level != 'endpoint'")
            by_run = finals.groupby(["arm", "seed"], dropna=False)[["metric", "subset"]]
            if len({frozenset(map(tuple, own.to_numpy())) for _, own in by_run}) > 1:
                yield (
                    f"The function of {name} gave some models other subsets or another first "
                    "metric than the rest, so their overall scores may not be comparable."
                )

    def citations(self) -> Iterator[str]:
        for about in self.plan.sections[SECTION].values():
            if about.get("dataset"):
                yield cited(datasets_of_functions()[about["dataset"]])
            if "built_in" in about and (
                citation := BUILT_IN_EVALUATIONS[about["built_in"]].citation
            ):
                yield citation
