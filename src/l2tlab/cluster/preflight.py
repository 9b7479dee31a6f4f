"""Mistakes that can be found before any job starts, and so before any wait in a queue."""

from pathlib import Path

from l2tlab.artifacts.job import fingerprint
from l2tlab.artifacts.store import RESULTS, Store
from l2tlab.corpus.sources import read_documents
from l2tlab.errors import UserError
from l2tlab.evaluation.pairs import read_pairs
from l2tlab.structure.sets import read_set
from l2tlab.structure.settings import Reading
from l2tlab.study.plan import PLAN_FILE, Plan, read_plan
from l2tlab.study.presets import is_resized_preset
from l2tlab.study.repetition import check_plan


def check_data(plan: Plan, store: Store) -> None:
    """Read pairs, labelled sets and the first document, and see that there can be enough text."""
    jobs = [plan.jobs[id] for id in plan.to_run(store)]
    for files in {tuple(job.files) for job in jobs if job.kind == "pairs" and job.files}:
        read_pairs(map(Path, files))
    for job in jobs:
        if job.kind == "shards" and job.files:
            column = job.settings.get("text_column", "text")
            if not any(any(read_documents(Path(file), column, "line")) for file in job.files):
                raise UserError(f"the corpus is empty: {next(iter(job.files))} holds no text")
        elif job.kind == "labelled" and job.files:
            read_set(job.paths, job.settings["task"], Reading(**job.settings["reading"]))
    check_plan(plan, store)


def check_models(plan: Plan, store: Store) -> None:
    """Build each unusual model without weights. Only then is torch imported."""
    runs = (plan.jobs[id] for id in plan.to_run(store) if "model" in plan.jobs[id].settings)
    for run in {fingerprint(run.settings["model"]): run for run in runs}.values():
        if not is_resized_preset(run.settings["model"]):
            from l2tlab.training.models import check_buildable

            check_buildable(run.settings["model"])


def check_no_overlap(plan: Plan, to_run: set[str], store: Store) -> None:
    """Two Snakemakes would each submit a shared job, and overwrite its resources."""
    for path in RESULTS.glob(f"*/{PLAN_FILE}"):
        other = path.parent.name
        is_running = other != plan.study and store.is_being_written(f"studies/{other}")
        if is_running and (shared := sorted(to_run & read_plan(path).jobs.keys())):
            raise UserError(
                f"the study '{other}' is running, and has yet to finish {len(shared)} job(s) that "
                f"this one needs too, such as '{plan.role_of[shared[0]]}'. Start this one when "
                "those are done, and it will reuse them."
            )
