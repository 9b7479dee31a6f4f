"""The answer in plain words."""

from typing import Any

import pandas as pd

from l2tlab.analysis.comparisons import PRETRAINING, VERDICT
from l2tlab.analysis.formats import amount, p_value, unit
from l2tlab.analysis.statistics import ALPHA, MOST_SEEDS
from l2tlab.evaluation.metrics import higher_is_better

_ONE_BY_ONE = 3


def winners(comparisons: pd.DataFrame) -> pd.DataFrame:
    """The comparisons that the report calls real, in either direction."""
    deciding = (comparisons["family"] == VERDICT) & (comparisons["covers"] == PRETRAINING)
    return comparisons[deciding & (comparisons["p_adjusted"] < ALPHA)]


def measured_on(row: Any) -> str:
    return f"{row.evaluation} {row.subset}" if row.level == "test" else str(row.evaluation)


def is_better(row: Any) -> bool:
    return bool(row.difference > 0) == higher_is_better(row.metric)


def verdict(comparisons: pd.DataFrame, has_baselines: bool) -> list[str]:
    """Paragraphs, of which the first is the headline."""
    rows = comparisons[comparisons["family"] == VERDICT]
    if not has_baselines:
        return ["No arm is compared with a baseline, so there is no verdict."]
    if rows.empty:
        return ["No arm and its baseline have both been scored, so there is no verdict yet."]
    real, untested = winners(comparisons), rows[rows["seeds"] == 1]
    narrow = rows[(rows["seeds"] > 1) & (rows["covers"] != PRETRAINING)]
    tested = rows.drop([*untested.index, *narrow.index])
    open_rows = tested.drop(real.index)
    if tested.empty and len(narrow):
        text = ["With one pre-trained model in an arm, this study names no winner."]
    elif tested.empty:
        text = ["With one seed, seed variance is unknown, so this study names no winner."]
    elif real.empty:
        text = ["No arm differs from its baseline by more than seed noise can explain."]
    elif len(rows) == 1:
        text = ["The difference is larger than seed noise can explain."]
    else:
        verb = "is" if len(real) == 1 else "are"
        text = [
            f"{len(real)} of {len(rows)} differences {verb} larger than seed noise can explain."
        ]
    for row in real.itertuples():
        direction = "better" if is_better(row) else "worse"
        text.append(f"{row.arm} is {direction} than {row.baseline} {_evidence(row)}.")
    if len(open_rows) > _ONE_BY_ONE:
        text.append(f"The {'other ' * bool(len(real))}{len(open_rows)} comparisons are undecided.")
    else:
        text += [
            f"{r.arm} against {r.baseline} is undecided {_evidence(r)}."
            for r in open_rows.itertuples()
        ]
    if len(untested) > _ONE_BY_ONE:
        text.append(f"{len(untested)} comparisons rest on one run, and are not tested.")
    else:
        text += [
            f"{r.arm} against {r.baseline} rests on one run, so seed variance is unknown: "
            f"{amount(r.difference, r.metric, signed=True)} {unit(r.metric)} on {measured_on(r)}."
            for r in untested.itertuples()
        ]
    if len(narrow):
        text.append(
            f"{len(narrow)} comparison(s) have one pre-trained model on a side. Their intervals "
            "cover fine-tuning alone: they compare models, and not the objectives behind them."
        )
    if len(narrow) <= _ONE_BY_ONE:
        text += [f"{r.arm} against {r.baseline} {_evidence(r)}." for r in narrow.itertuples()]
    sensitive = open_rows.dropna(subset="detectable")
    names = sensitive["evaluation"].where(sensitive["level"] != "test", "the fine-tuning tests")
    for number, (name, group) in enumerate(sensitive.groupby(names)):
        text.append("Undecided does not mean equal. " * (not number) + _sensitivity(name, group))
    return text


def _evidence(row: Any) -> str:
    def signed(value: float) -> str:
        return amount(value, row.metric, signed=True)

    interval = f"95% interval {signed(row.low)} to {signed(row.high)}"
    interval = "the same for every seed" if pd.isna(row.low) else interval
    return (
        f"on {measured_on(row)}: {signed(row.difference)} {unit(row.metric)} "
        f"({interval}; adjusted p {p_value(row.p_adjusted, True)}; {row.seeds} seeds)"
    )


def _sensitivity(evaluation: str, rows: pd.DataFrame) -> str:
    metric, typical = rows["metric"].iloc[0], " in a typical comparison" * (len(rows) > 1)
    text = (
        f"On {evaluation}, the smallest effect that this study would reliably detect{typical} is "
        f"about {amount(rows['detectable'].median(), metric)} {unit(metric)}."
    )
    if rows["seeds_for_one_point"].notna().any():
        seeds = round(rows["seeds_for_one_point"].median())
        about = "more than" if seeds >= MOST_SEEDS else "about"
        text += f" An effect of one point would need {about} {seeds:,} seeds."
    return text
