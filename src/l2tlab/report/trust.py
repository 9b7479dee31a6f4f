"""How far a verdict can be trusted: the checks that it passed, after those that it did not."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from l2tlab.core.store import Store
from l2tlab.core.values import counted, listed
from l2tlab.data.stages import LEFT_OUT
from l2tlab.report.formats import measured_on, percent
from l2tlab.report.general import Findings
from l2tlab.report.score_tables import disputed_rows, other_conventions
from l2tlab.report.verdict import Verdict
from l2tlab.statistics.comparisons import AT_CEILING, VERDICT
from l2tlab.statistics.differences import FINETUNING
from l2tlab.statistics.questions import viewed
from l2tlab.study.plan import Plan

_ENOUGH_SEEDS, _NOTABLE_SHARE = 3, 0.01
_COMPARISONS = ("comparison gets", "comparisons get")


class Point(NamedTuple):
    is_sound: bool
    text: str


def trust(
    plan: Plan, store: Store, found: Findings, verdict: Verdict, notices: list[str]
) -> list[Point]:
    points = [Point(False, notice) for notice in notices]
    if verdict.controls:
        points.insert(0, Point(not verdict.failed_controls, " ".join(verdict.controls)))
    rows = found.comparisons[found.comparisons["family"] == VERDICT]
    if len(rows):
        points += [_seeds(rows), *_signal(rows[rows["seeds"] > 1])]
        points += _conventions(found.comparisons) if rows["p"].notna().any() else []
        points += _contamination(plan, store, set(rows["evaluation"].map(viewed)))
        if not verdict.controls:
            text = (
                "The study has no controls, so nothing shows that it can see a real effect. "
                "`controls: [scrambled, twin]` adds them."
            )
            points.append(Point(False, text))
    return sorted(points, key=lambda point: point.is_sound)


def _seeds(rows: pd.DataFrame) -> Point:
    if alone := int((rows["covers"] == FINETUNING).sum()):
        text = "An arm with one pre-trained model shows only the noise of fine-tuning, so "
        return Point(False, f"{text}{counted(alone, *_COMPARISONS)} no verdict.")
    fewest, most = rows["seeds"].min(), rows["seeds"].max()
    if fewest == 1:
        return Point(False, "A comparison with one seed cannot tell an effect from seed noise.")
    seeds = f"{fewest} seeds" if fewest == most else f"{fewest} to {most} seeds"
    if fewest < _ENOUGH_SEEDS:
        return Point(False, f"With {seeds}, only a very large difference can be found.")
    text = f"Each comparison rests on {seeds}, and p is corrected for all the study's questions."
    return Point(True, text)


def _signal(rows: pd.DataFrame) -> Iterator[Point]:
    judged = rows.dropna(subset="signal")
    silent = judged[~judged["signal"].astype(bool)]
    if names := list(dict.fromkeys(map(measured_on, silent.itertuples()))):
        text = f"On {listed(names)}, {counted(len(silent), *_COMPARISONS)} no verdict, since "
        if (silent["withheld"] == AT_CEILING).all():
            text += "both arms are at the ceiling. Choose a harder test."
        else:
            text += "neither arm is clear of the floor, the score that takes no model. Train for "
            text += "longer, or choose an easier test."
        yield Point(False, text)
    elif len(judged):
        which = "each comparison" + " that has a floor" * (len(judged) < len(rows))
        yield Point(True, f"In {which}, an arm stands clear of the score that takes no model.")


def _conventions(comparisons: pd.DataFrame) -> Iterator[Point]:
    others, disputed = other_conventions(comparisons), len(disputed_rows(comparisons))
    if disputed:
        text = counted(disputed, "verdict changes", "verdicts change")
        text += " with whether sentences are scored bare or in context."
        yield Point(False, text)
    elif others:
        yield Point(
            True, "The verdicts are the same whether sentences are scored bare or in context."
        )


def _contamination(plan: Plan, store: Store, deciding: set[str]) -> Iterator[Point]:
    shares: dict[str, float] = {}
    for id in filter(store.is_finished, plan.contamination):
        name, summary = plan.role_of[id].rpartition(" for ")[2], store.summary(id)
        if name.partition(" ")[0] in deciding and summary["items"]:
            shares[name] = max(shares.get(name, 0), summary["found"] / summary["items"])
    scores = (
        one for run in plan.runs for one in run.evaluations.items() if store.is_finished(one[1])
    )
    left_out = {name: store.summary(id).get(LEFT_OUT) for name, id in scores if name in shares}
    if some := [f"{count:,} of {name}" for name, count in left_out.items() if count]:
        text = f"Items that a training text holds are left out for all arms: {listed(some)}."
        yield Point(True, text)
    shares = {name: share for name, share in shares.items() if not left_out.get(name)}
    if high := [f"{percent(s, 1)} of {name}" for name, s in shares.items() if s > _NOTABLE_SHARE]:
        yield Point(False, f"Test items occur in the training text: {listed(high)}.")
    elif shares and all(map(store.is_finished, plan.contamination)):
        text = f"At most 1% of the items of {listed(list(shares))} occur in the training text."
        if any(keys["model"]["pretrained"] for keys in plan.arms.values()):
            text += " What an existing model read before this study is unknown."
        yield Point(True, text)
