"""The one results table, gathered from finished evaluations."""

from pathlib import Path

import pandas as pd

from l2tlab.artifacts.files import write_text
from l2tlab.artifacts.store import Store
from l2tlab.study.plan import Plan
from l2tlab.study.schema import Train

HELD_OUT = "held_out"
COLUMNS = [
    *("arm", "seed", "tokens", "evaluation", "subset", "metric", "value"),
    *("level", "items", "final", "convention", "artifact"),
]


def gather_results(plan: Plan, store: Store) -> pd.DataFrame:
    rows = []
    for run in plan.runs:
        for evaluation, id in run.evaluations.items():
            if not store.is_finished(id):
                continue
            summary, before = store.summary(id), inherited_tokens(run.model, plan)
            last = max(score["tokens"] for score in summary["scores"])
            known = {"arm": run.arm, "seed": run.seed, "evaluation": evaluation, "artifact": id}
            known["convention"] = summary.get("convention", "")
            for score in summary["scores"]:
                place = {"tokens": before + score["tokens"], "final": score["tokens"] == last}
                rows.append(score | known | place)
    return pd.DataFrame(rows, columns=COLUMNS).astype({"seed": "Int64", "final": bool})


def inherited_tokens(model: str, plan: Plan) -> int:
    """What the runs that this one starts from were trained on. A hub model's share is unknown."""
    total = 0
    while "start" in plan.jobs[model].inputs:
        (model,) = plan.jobs[model].inputs["start"]
        if plan.jobs[model].kind == "run":
            train = Train.model_validate(plan.jobs[model].settings["train"])
            total += train.steps * train.step_tokens
    return total


def write_csv(table: pd.DataFrame, path: Path) -> None:
    # A subset is named by the user's file, and a spreadsheet would run `=...` as a formula.
    subsets = table["subset"].astype(str).str.replace(r"^(?=[=+@-])", "'", regex=True)
    write_text(path, table.assign(subset=subsets).to_csv(index=False, lineterminator="\n"))
