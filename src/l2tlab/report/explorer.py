"""The data behind the page's explorer, in which the reader chooses a score and hides arms."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from l2tlab.report.formats import amount, interval, p_value, unit
from l2tlab.report.general import Findings
from l2tlab.report.plots import scale_of
from l2tlab.report.results import of_scored_runs
from l2tlab.report.score_tables import outcome
from l2tlab.report.widgets import SCRIPTS, Widget, number
from l2tlab.statistics.comparisons import VERDICT

_SCORE = ["evaluation", "subset", "level", "metric"]
_CAPTION = (
    "Choose a score to see how the arms compare on it, and point at a mark for its values. Only a "
    "score marked ★ decides the study. Among the others, some differences are large by chance."
)


def explorer(found: Findings) -> Iterator[Widget]:
    results = of_scored_runs(found.results)
    results = results[results["level"] != "detail"].dropna(subset="value")
    if results.empty:
        return
    scores: dict[tuple[str, ...], dict[str, Any]] = {}
    for key, floor in results.groupby(_SCORE, sort=False)["floor"].max().items():
        about = found.questions.metric(key[3], key[0])
        scores[key] = dict(zip(_SCORE, key, strict=True)) | {
            "unit": "%" if about.is_percent else about.unit,
            "difference_unit": unit(key[3]),
            "rises": about.higher_is_better
            if found.questions.has_direction(key[3], key[0])
            else None,
            "floor": number(scale_of(key[3]) * floor),
            "decides": False,
            **{part: {} for part in ("curves", "seeds", "differences")},
        }
    _add_runs(scores, results)
    for row in found.comparisons[found.comparisons["train_size"].isna()].itertuples():
        if score := scores.get((row.evaluation, row.subset, row.level, row.metric)):
            values = [number(scale_of(row.metric) * v) for v in (row.difference, row.low, row.high)]
            text = f"{amount(row.difference, row.metric, signed=True)} ({interval(row)})"
            known = [row.baseline, outcome(row), text, p_value(row.p_adjusted)]
            score["differences"][row.arm] = [*values, *known]
            score["decides"] |= row.family == VERDICT
    yield Widget("explorer", _CAPTION, SCRIPTS / "explorer.js", list(scores.values()))


def _add_runs(scores: dict[tuple[str, ...], dict[str, Any]], results: pd.DataFrame) -> None:
    """Fine-tunings are averaged within each pre-trained model, as the statistics do."""
    scales = results["metric"].map({one: scale_of(one) for one in results["metric"].unique()})
    runs = results.assign(value=results["value"] * scales, seed=results["seed"].fillna(-1))
    values = runs.groupby([*_SCORE, "arm", "tokens", "seed", "final"], sort=False)["value"].mean()
    for (*key, arm, _, seed, is_final), value in values.items():
        if is_final:
            own = [None if seed < 0 else int(seed), number(value)]
            scores[tuple(key)]["seeds"].setdefault(arm, []).append(own)
    points = values.groupby([*_SCORE, "arm", "tokens"]).agg(["mean", "min", "max"])
    for (*key, arm, tokens), *summary in points.itertuples():
        curve = scores[tuple(key)]["curves"].setdefault(arm, [])
        curve.append([int(tokens), *map(number, summary)])
