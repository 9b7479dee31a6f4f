"""`l2tlab status`: the state and progress of each run of a study."""

from datetime import timedelta
from pathlib import Path

from l2tlab.core.attempts import read_failure, saved_step, state_of
from l2tlab.core.store import Store
from l2tlab.core.terminal import print_table
from l2tlab.core.training_log import read_metrics
from l2tlab.study.graph import plan_at
from l2tlab.study.plan import Plan
from l2tlab.training.budget import tokens_of
from l2tlab.training.stages import RUN, is_pretraining


def show_status(study: Path) -> None:
    plan, store = plan_at(study), Store()
    to_run = plan.to_run(store)
    print(f"{plan.study}: {len(plan.jobs) - len(to_run)} of {len(plan.jobs)} jobs finished\n")
    rows = []
    for id, job in plan.jobs.items():
        if is_pretraining(job) and job.stage is not RUN and id in to_run:
            state, log = state_of(id, store), store.log_file(id)
            progress = _progress(id, state, plan, store)
            rows.append([job.local["label"], state, progress, "", log if log.exists() else ""])
    for run in plan.all_runs:
        state, log = state_of(run.model, store), store.log_file(run.model)
        evaluated = sum(map(store.is_finished, run.evaluations.values()))
        progress = _progress(run.model, state, plan, store)
        shown_log = log if log.exists() else ""
        rows.append([run.label, state, progress, f"{evaluated}/{len(run.evaluations)}", shown_log])
    print_table(["run", "state", "progress", "evaluated", "log"], rows)
    for id in to_run:
        if state_of(id, store) == "failed" and (failure := read_failure(store.folder(id))):
            print(f"{plan.role_of[id]} failed: {failure['reason']}\n  log: {store.log_file(id)}")


def _progress(id: str, state: str, plan: Plan, store: Store) -> str:
    records = read_metrics(store.folder(id))
    if not records:
        return ""
    train, last = plan.jobs[id].settings.train, records[-1]
    steps = tokens_of(plan.jobs[id], plan.jobs, store) // train.step_tokens
    step = saved_step(store.folder(id)) if state == "stopped" else last["step"]
    progress = f"step {step}/{steps}, loss {last['loss']:.3f}"
    if state == "running":
        seconds = (steps - step) * train.step_tokens / last["tokens_per_second"]
        progress += f", {timedelta(seconds=round(seconds))} left"
    return progress
