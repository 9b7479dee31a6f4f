"""The probe's correlations, and the distances behind them."""

import io
from collections.abc import Iterator

import numpy as np
import pandas as pd

from l2tlab.core.job import Summary
from l2tlab.core.store import Store
from l2tlab.evaluations.finetuning.probe.schema import DISTANCES_FILE, PROBE
from l2tlab.evaluations.finetuning.probe.table import PROBES
from l2tlab.evaluations.finetuning.report.sections import FinetuningReport
from l2tlab.evaluations.finetuning.report.set_tables import finished_tests
from l2tlab.report.context import DISTRIBUTIONAL
from l2tlab.report.formats import Table, decimal, p_value
from l2tlab.report.general import Findings, Sections
from l2tlab.report.plots import BLUE, MOST_ARMS, Plot, new_figure
from l2tlab.study.plan import Plan


class ProbedReport(FinetuningReport):
    def sections(self, found: Findings) -> Sections:
        yield from super().sections(found)
        yield "Paraphrase probe", _table_and_plots(self.plan, self.store)

    def citations(self) -> Iterator[str]:
        yield from super().citations()
        yield from [DISTRIBUTIONAL] * bool(PROBE.among(self.plan.jobs))


def _table_and_plots(plan: Plan, store: Store) -> Iterator[Table | Plot]:
    rows, left_out = [], 0
    drawn: dict[tuple[str, str], str] = {}
    for arm, key, id in finished_tests(PROBE, plan, store):
        summary = store.summary(id)
        left_out += summary["unreadable"]
        where = [key.evaluation, arm, str(key.seed), f"{key.size or 'all'}"]
        rows += [[*where, name, *_probe_cells(f)] for name, f in summary["probes"].items()]
        if key.size == max(plan.scores[key.evaluation].sizes, default=None):
            drawn.setdefault((key.evaluation, arm), id)
    headers = ["Task", "Arm", "Fine-tuning seed", "Training items", "Probe", "Items", "Pairs"]
    caption = (
        "Correlation, over paraphrase pairs, of the masked model's distance with the classifier's. "
        "The 95% intervals resample items, and hold for that one classifier. Pearson's p treats "
        "pairs as independent, so trust the interval."
    )
    caption += f" {left_out:,} pairs past `max_length` are left out." * bool(left_out)
    yield Table("probe", caption, [*headers, "Pearson", "p", "Spearman"], rows, labels=5)
    for (name, arm), id in list(drawn.items())[:MOST_ARMS]:
        distances = pd.read_csv(io.StringIO(store.text(id, DISTANCES_FILE)))
        yield _scatter(name, arm, distances, store.summary(id))


def _probe_cells(found: Summary) -> list[str]:
    def with_interval(key: str) -> str:
        low, high = found.get(f"{key}_interval", [None, None])
        return decimal(found.get(key)) + f" ({decimal(low)} to {decimal(high)})" * (low is not None)

    counts = [f"{found[key]:,}" for key in ("groups", "pairs")]
    p = p_value(found.get("p", np.nan))
    return [*counts, with_interval("pearson"), p, with_interval("spearman")]


def _scatter(name: str, arm: str, distances: pd.DataFrame, summary: Summary) -> Plot:
    figure = new_figure(4.4)
    for axes, probe in zip(figure.subplots(2, 3, sharey=True).flat, PROBES, strict=True):
        own, found = distances[distances["probe"] == probe], summary["probes"][probe]
        axes.scatter(own["masked"], own["classifier"], 8, BLUE, alpha=0.4, lw=0, rasterized=True)
        pearson, spearman = decimal(found.get("pearson")), decimal(found.get("spearman"))
        axes.set_title(f"{probe}: r = {pearson}, ρ = {spearman}")
        axes.grid(alpha=0.25)
    figure.supxlabel("Distance between the masked model's distributions", fontsize=9)
    figure.supylabel("Distance between the classifier's", fontsize=9)
    caption = (
        f"The distances between paraphrases for the first seed of {arm}, in the probe {name}. Each "
        "point is a pair, and distance is total variation. If shared contexts explained the "
        "classifier, points would rise to the right."
    )
    return Plot(f"probe-{name}-{arm}", caption, figure)
