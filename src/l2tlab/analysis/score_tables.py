"""Tables of scores and differences."""

from typing import Any

import pandas as pd

from l2tlab.analysis.comparisons import PRETRAINING, VERDICT, acceleration
from l2tlab.analysis.formats import (
    MISSING,
    Table,
    amount,
    mean_and_spread,
    p_value,
    unit,
)
from l2tlab.analysis.verdict import is_better, measured_on, winners
from l2tlab.artifacts.store import Store
from l2tlab.evaluation.metrics import higher_is_better, is_percent
from l2tlab.study.plan import Plan
from l2tlab.study.published import published_scores
from l2tlab.values import abbreviate

_SHORT = {
    "anaphor_agreement": "Anaphor",
    "argument_structure": "Arg. str.",
    "control_raising": "Control",
    "determiner_noun_agreement": "Det-noun",
    "filler_gap_dependency": "Filler-gap",
    "irregular_forms": "Irregular",
    "island_effects": "Island",
    "npi_licensing": "NPI",
    "subject_verb_agreement": "Subj-verb",
}


def heading(subset: str) -> str:
    return _SHORT.get(subset) or subset[:1].upper() + subset[1:40]


def _interval(row: Any) -> str:
    low, high = (amount(value, row.metric, signed=True) for value in (row.low, row.high))
    return MISSING if pd.isna(row.low) else f"{low} to {high}"


def comparison_table(comparisons: pd.DataFrame) -> Table:
    real, rows = winners(comparisons).index, []
    deciding = comparisons[comparisons["family"] == VERDICT]
    for row in deciding.itertuples():
        found = "better" if is_better(row) else "worse"
        found = found if row.Index in real else "undecided" if row.seeds > 1 else "not tested"
        if row.seeds > 1 and row.covers != PRETRAINING:
            found = "fine-tuning alone"
        needed = MISSING if pd.isna(row.seeds_for_one_point) else f"{row.seeds_for_one_point:,}"
        rows.append(
            [
                *(row.arm, row.baseline, measured_on(row), found, str(row.seeds)),
                *(amount(row.difference, row.metric, True), _interval(row)),
                *(p_value(row.p_adjusted), amount(row.detectable, row.metric), needed),
            ]
        )
    headers = ["Arm", "Baseline", "Evaluation", "Verdict", "Seeds", "Difference", "95% interval"]
    headers += ["Holm p", "Detectable", "Seeds for 1 point"]
    units = " or ".join(dict.fromkeys(map(unit, deciding["metric"])))
    caption = (
        f"Final score less the baseline's, in {units}, paired by seed. The interval holds for one "
        "comparison alone; p is adjusted for all. The last two columns assume 80% power and the "
        "spread seen here, so with few seeds they are rough."
    )
    return Table("comparisons", caption, headers, rows, labels=4)


def score_table(
    results: pd.DataFrame, evaluation: str, level: str, plan: Plan, store: Store
) -> Table:
    """Final scores by arm: overall with its spread, then the subsets of one level."""
    finals = results[(results["evaluation"] == evaluation) & results["final"]]
    finals = finals[finals["level"] != "detail"]
    subsets = list(dict.fromkeys(finals.loc[finals["level"] == level, "subset"]))
    subsets = [subset for subset in subsets if subset != "overall"]
    metric, rows = finals["metric"].iloc[0], []
    is_blimp = plan.evaluations.get(evaluation, {}).get("dataset") == "blimp"
    for arm, scores in finals.groupby("arm", sort=False):
        means = scores.groupby("subset")["value"].mean()
        overall = scores.loc[scores["level"] == "overall", "value"]
        cells = [amount(means.get(subset), metric) for subset in subsets]
        rows.append([arm, str(len(overall)), mean_and_spread(overall, metric), *cells])
        if is_blimp and level == "phenomenon" and arm in plan.published:
            theirs = published_scores()[plan.published[arm]]
            cells = [amount(theirs[subset], metric) for subset in ["overall", *subsets]]
            rows.append([f"published: {plan.published[arm]}", "1", *cells])
    what = f"{metric.replace('_', ' ')} in percent" if is_percent(metric) else unit(metric)
    what += " (lower is better)" * (not higher_is_better(metric))
    caption = f"{evaluation}: final {what}{f', by {level}' * bool(subsets)}. "
    caption += "Mean over seeds, ± their standard deviation."
    if conventions := " or ".join(filter(None, finals["convention"].unique())):
        caption += f" {finals['items'].max():,} pairs, scored by the {conventions} convention."
    if level == "task":
        tasks = finals[finals["level"] == "task"].drop_duplicates("subset").itertuples()
        shots = store.summary(finals["artifact"].iloc[0])["shots"]
        each = (f"{t.subset}: {t.metric}, {shots[t.subset]}-shot, {t.items:,} items" for t in tasks)
        caption += f" By lm-eval. {'; '.join(each)}."
    if any(row[0].startswith("published: ") for row in rows):
        caption += " Published rows are from Yamaguchi et al. (2026): one run of 100B tokens each."
    headers = ["Arm", "Seeds", "Overall", *map(heading, subsets)]
    return Table(f"scores-{evaluation}-{level}", caption, headers, rows)


def acceleration_table(results: pd.DataFrame, comparisons: pd.DataFrame, plan: Plan) -> Table:
    def reached(tokens: float, first: float) -> str:
        return "never" if pd.isna(tokens) else "≤ " * (tokens == first) + abbreviate(tokens)

    is_area = comparisons["metric"].astype(str).str.endswith("_auc")
    areas = {(row.arm, row.evaluation): row for row in comparisons[is_area].itertuples()}
    rows = []
    for row in acceleration(results, plan.baselines).itertuples():
        cells = [MISSING] * 3
        if area := areas.get((row.arm, row.evaluation)):
            difference = amount(area.difference, area.metric, signed=True)
            cells = [difference, _interval(area), p_value(area.p_adjusted)]
        cells.append(reached(row.tokens, row.first_checkpoint))
        cells.append(reached(row.baseline_tokens, row.baseline_first_checkpoint))
        rows.append([row.arm, row.evaluation, *cells, f"{row.seeds_reaching} of {row.seeds}"])
    headers = ["Arm", "Evaluation", "Area", "95% interval", "Holm p", "Tokens needed"]
    headers += ["Baseline needed", "Seeds that get there"]
    caption = (
        "Speed of learning (exploratory). Area: the mean height of the learning curve less the "
        "baseline's, where both have the same checkpoints. Tokens needed: where the mean curve "
        "first reaches the baseline's final score; the baseline may itself get there early."
    )
    rows.sort(key=lambda row: row[1] == "held_out")
    return Table("acceleration", caption, headers, rows, labels=2)
