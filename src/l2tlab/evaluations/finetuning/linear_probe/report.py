"""What linear probes add to the general report: each arm's score from layer to layer."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from l2tlab.evaluations.finetuning.labelled.catalogue import labelled_sets
from l2tlab.evaluations.finetuning.linear_probe.spec import SECTION
from l2tlab.evaluations.finetuning.report.set_tables import NOTABLE
from l2tlab.evaluations.finetuning.report.tables import trivial_score
from l2tlab.report import plots
from l2tlab.report.formats import file_name
from l2tlab.report.general import Findings, Part, Report, cited
from l2tlab.report.plots import Plot


class LinearProbeReport(Report):
    searched = "the sentences of a linear probe's test item that have 25 letters or more"

    def floor(self, row: Mapping[str, Any]) -> float | None:
        return trivial_score(self.plan.sections[SECTION][row["evaluation"]], self.store)

    def score_parts(self, found: Findings, name: str) -> Iterator[Part]:
        table = self.score_table(found, name, "layer")
        about = " The overall score is that of the layer which does best on the development set."
        yield replace(table, caption=table.caption + about + " Layer 0 is the embeddings.")
        rows = found.finals(name).query("level == 'layer'")
        arms = list(rows["arm"].unique())[: plots.MOST_ARMS]
        for number, first in enumerate(range(0, len(arms), len(plots.COLOURS)), start=1):
            some, baselines = arms[first : first + len(plots.COLOURS)], self.plan.baselines.values()
            figure = _by_layer(rows, plots.styles_of(some, set(baselines)), name)
            caption = (
                f"The test score of the probe {name}, a linear classifier on each layer of the "
                "frozen final model. A line is an arm's mean, in a band that spans its seeds. "
                "Layer 0 is the embeddings."
            )
            yield Plot(file_name("layers", name) + f"-{number}" * (number > 1), caption, figure)

    def notices(self, found: Findings) -> Iterator[str]:
        for name in self.names:
            for _, check in self.finished([self.plan.sections[SECTION][name]["overlap"]]):
                if check["in_train"] > NOTABLE * check["items"]:
                    yield (
                        f"{check['in_train']:,} of {check['items']:,} test items of {name} are in "
                        "its training set too, so its scores are too high."
                    )
            probed = self.finished(run.evaluations.get(name) for run in self.plan.runs)
            if cut := max((summary["inputs_cut"] for _, summary in probed), default=0):
                yield (
                    f"Up to {cut:,} test items of {name} are longer than `max_length`, and the "
                    "words that are cut off count as wrong."
                )

    def citations(self) -> Iterator[str]:
        for about in self.plan.sections[SECTION].values():
            yield from (cited(labelled_sets()[name]) for name in about["catalogue"])


def _by_layer(rows: pd.DataFrame, styles: dict[str, tuple[str, str]], name: str) -> Figure:
    figure = plots.new_figure(3.0)
    axes = figure.subplots()
    layers = rows["subset"].str.removeprefix("layer ").astype(int)
    for arm, (colour, marker) in styles.items():
        own = 100 * rows[rows["arm"] == arm].groupby(layers)["value"].agg(["mean", "min", "max"])
        axes.plot(own.index, own["mean"], color=colour, marker=marker, label=plots.short(arm))
        axes.fill_between(own.index, own["min"], own["max"], color=colour, alpha=0.18, lw=0)
    last = int(axes.dataLim.x1)
    axes.set_xticks(range(0, last + 1, 1 + last // 13))
    axes.set_xlabel("Layer")
    axes.set_ylabel(plots.axis_label(plots.short(name), rows["metric"].iloc[0]))
    axes.grid(alpha=0.25)
    figure.legend(loc="outside right upper")
    return figure
