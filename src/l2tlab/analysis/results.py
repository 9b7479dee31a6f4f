"""The one results table, gathered from finished evaluations."""

from pathlib import Path

import pandas as pd

from l2tlab.artifacts.files import write_text
from l2tlab.artifacts.store import Store
from l2tlab.study.plan import PROBE, Plan, Tested
from l2tlab.study.setup_schema import Train

HELD_OUT, RESTORATION = "held_out", "restoration"
COLUMNS = [
    *("arm", "seed", "tokens", "evaluation", "subset", "metric", "value"),
    *("level", "items", "final", "convention", "artifact", "finetune_seed", "train_size"),
]


def gather_results(plan: Plan, store: Store) -> pd.DataFrame:
    rows = []
    for run in plan.runs:
        for evaluation, id in run.evaluations.items():
            if not store.is_finished(id):
                continue
            summary = store.summary(id)
            last = max((score["tokens"] for score in summary["scores"]), default=0)
            before = trained_tokens(run.model, plan) - last
            known = {"arm": run.arm, "seed": run.seed, "evaluation": evaluation, "artifact": id}
            known["convention"] = summary.get("convention", "")
            if tested := Tested.of(evaluation):
                known |= {"evaluation": tested.evaluation, "subset": tested.test}
                if tested.test == PROBE:
                    del known["subset"]  # each of its scores names its own
                known |= {"finetune_seed": tested.seed, "train_size": tested.size}
            for score in summary["scores"]:
                place = {"tokens": before + score["tokens"], "final": score["tokens"] == last}
                rows.append(score | known | place)
    whole = dict.fromkeys(["seed", "finetune_seed", "train_size"], "Int64")
    return pd.DataFrame(rows, columns=COLUMNS).astype(whole | {"final": bool})


def trained_tokens(model: str, plan: Plan) -> int:
    """Of a run and those that it starts from. What a hub model was trained on is unknown."""
    job = plan.jobs[model]
    if job.kind != "run":
        return 0
    train = Train.model_validate(job.settings["train"])
    earlier = sum(trained_tokens(id, plan) for id in job.inputs.get("start", []))
    return earlier + train.steps * train.step_tokens


def write_csv(table: pd.DataFrame, path: Path) -> None:
    # A subset is named by the user's file, and a spreadsheet would run `=...` as a formula.
    subsets = table["subset"].astype(str).str.replace(r"^(?=[=+@-])", "'", regex=True)
    write_text(path, table.assign(subset=subsets).to_csv(index=False, lineterminator="\n"))
