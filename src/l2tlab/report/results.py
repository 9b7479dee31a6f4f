"""The one results table, gathered from finished evaluations."""

import pkgutil

import pandas as pd

from l2tlab.core.cells import as_text
from l2tlab.core.registry import evaluation_kinds
from l2tlab.core.store import Store
from l2tlab.report.general import Report
from l2tlab.statistics.questions import viewed
from l2tlab.statistics.scores import with_means
from l2tlab.study.plan import Plan, ResultKey
from l2tlab.study.questions import designs_of, endpoints_of
from l2tlab.training.budget import tokens_of
from l2tlab.training.stages import RUN

COLUMNS = [
    *("arm", "seed", "tokens", "evaluation", "subset", "metric", "value"),
    *("level", "items", "final", "convention", "artifact", "finetune_seed", "train_size"),
    *("design", "control", "floor", "tested_on"),
]


def gather_results(plan: Plan, store: Store) -> pd.DataFrame:
    rows, designs = [], designs_of(plan)
    owners = {name: report for report in reports_of(plan, store) for name in report.names}
    for run in plan.all_runs:
        for evaluation, id in run.evaluations.items():
            if not store.is_finished(id):
                continue
            summary = store.summary(id)
            last = max((score["tokens"] for score in summary["scores"]), default=0)
            before = trained_tokens(run.model, plan, store) - last  # so that earlier runs count too
            known = {"arm": run.arm, "seed": run.seed, "evaluation": evaluation, "artifact": id}
            known |= {key: summary.get(key, "") for key in ("convention", "tested_on")}
            known |= {"design": designs[run.arm], "control": plan.controls.get(run.arm, "")}
            if key := ResultKey.of(evaluation):
                evaluation = known["evaluation"] = key.evaluation
                known |= {"finetune_seed": key.seed, "train_size": key.size}
                known |= {} if key.test.startswith("_") else {"subset": key.test}
            for score in summary["scores"]:
                row = score | known
                row |= {
                    "tokens": before + score["tokens"],
                    "final": score["tokens"] == last and not run.budget,
                }
                rows.append(row | {"floor": owners[viewed(evaluation)].floor(row)})
    whole = dict.fromkeys(["seed", "finetune_seed", "train_size"], "Int64")
    table = pd.DataFrame(rows, columns=COLUMNS).astype(whole | {"final": bool, "floor": float})
    return with_means(table, endpoints_of(plan))


def of_scored_runs(results: pd.DataFrame) -> pd.DataFrame:
    """Leave out the curves that lack their largest budget, lest a smaller one pass as final."""
    curves = results.groupby(["arm", "seed", "evaluation"], dropna=False)
    return results[curves["final"].transform("any").astype(bool)]


def reports_of(plan: Plan, store: Store) -> list[Report]:
    """Make the `Report` of each kind of evaluation that the study uses."""
    kinds = (kind for kind in evaluation_kinds() if any(kind.scores(plan)))
    return [pkgutil.resolve_name(kind.report)(kind, plan, store) for kind in kinds]


def trained_tokens(model: str, plan: Plan, store: Store) -> int:
    """Count the tokens of a run and its earlier runs. Those of a hub model are unknown."""
    job = plan.jobs[model]
    if job.stage is not RUN:
        return 0
    earlier = sum(trained_tokens(id, plan, store) for id in job.inputs.get("start", []))
    return earlier + tokens_of(job, plan.jobs, store)


def as_csv(table: pd.DataFrame) -> str:
    """Write a table as CSV, with its text escaped so that a spreadsheet reads no formula in it."""
    texts = table.select_dtypes(exclude=["number", "bool"])
    safe = {name: column.map(as_text) for name, column in texts.items()}
    return str(table.assign(**safe).to_csv(index=False, lineterminator="\n"))
