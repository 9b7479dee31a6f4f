"""How far a study has come, for `l2tlab status` and for the view of `l2tlab run`.

All of it is read from the store, so that it works on a cluster too.
"""

import time
from collections import Counter
from datetime import timedelta
from pathlib import Path
from typing import NamedTuple

from l2tlab.core.attempts import last_metrics, read_failure, read_metrics, saved_step, state_of
from l2tlab.core.job import RULES, Job
from l2tlab.core.store import Store
from l2tlab.core.terminal import print_table
from l2tlab.core.values import counted
from l2tlab.study.cost import cost_of
from l2tlab.study.plan import Plan
from l2tlab.study.speeds import CpuRates, cpu_seconds
from l2tlab.training.stages import PretrainingJob, tokens_of

_HOURS_TO_START = 1 / 3600  # what even the smallest job takes
_ENOUGH_TO_TELL = 0.05  # the share of the work after which the time left is estimated


def show_status(study: Path) -> None:
    from l2tlab.study.graph import plan_at

    plan, store = plan_at(study), Store()
    to_run = plan.to_run(store)
    print(f"{plan.study}: {len(plan.jobs) - len(to_run)} of {len(plan.jobs)} jobs finished\n")

    def row(label: str, id: str, evaluated: str = "") -> list[object]:
        state, log = state_of(id, store), store.log_file(id)
        progress = _progress(id, state, plan, store)
        return [label, state, progress, evaluated, log if log.exists() else ""]

    training = PretrainingJob.among({id: plan.jobs[id] for id in to_run})
    rows = [row(job.label, job.id) for job in training if job.id not in plan.trained]
    for run in plan.all_runs:
        evaluated = sum(map(store.is_finished, run.evaluations.values()))
        rows.append(row(run.label, run.model, f"{evaluated}/{len(run.evaluations)}"))
    print_table(["run", "state", "progress", "evaluated", "log"], rows)
    for id in to_run:
        if state_of(id, store) == "failed" and (failure := read_failure(store.folder(id))):
            print(f"{plan.role_of[id]} failed: {failure['reason']}\n  log: {store.log_file(id)}")


def _progress(id: str, state: str, plan: Plan, store: Store) -> str:
    if not (records := read_metrics(store.folder(id))):
        return ""
    job, last = PretrainingJob.at(plan.jobs, id), records[-1]
    train = job.settings.train
    steps = tokens_of(job, plan.jobs, store) // train.step_tokens
    step = saved_step(store.folder(id)) if state == "stopped" else last["step"]
    progress = f"step {step}/{steps}, loss {last['loss']:.3f}"
    if state == "running":
        seconds = (steps - step) * train.step_tokens / last["tokens_per_second"]
        progress += f", {timedelta(seconds=round(seconds))} left"
    return progress


class Training(NamedTuple):
    label: str
    share: float
    loss: float


class Snapshot(NamedTuple):
    stages: dict[str, tuple[int, int]]  # the jobs of each rule that are done, and all of them
    runs: list[Training]
    share: float
    seconds: float
    seconds_left: float | None


class Progress:
    def __init__(self, plan: Plan, store: Store, on_cpus: bool) -> None:
        self._plan, self._store, self._started = plan, store, time.time()
        self._left = [plan.jobs[id] for id in plan.to_run(store)]
        self._totals = Counter(job.rule for job in self._left)
        self._hours = {job.id: _hours(job, plan, store, on_cpus) for job in self._left}
        self._work = sum(self._hours.values())
        self._first_share: float | None = None

    def opening(self) -> str:
        jobs, reused = counted(len(self._left), "job"), len(self._plan.jobs) - len(self._left)
        return f"The study {self._plan.study} has {jobs} to run, and reuses {reused:,}."

    def look(self) -> Snapshot:
        self._left = [job for job in self._left if not self._store.is_finished(job.id)]
        runs, work_left = [], sum(self._hours[job.id] for job in self._left)
        for job in PretrainingJob.among({job.id: job for job in self._left}):
            if last := last_metrics(self._store.folder(job.id)):
                share = min(1, last["tokens"] / tokens_of(job, self._plan.jobs, self._store))
                work_left -= share * self._hours[job.id]
                if last["time"] > self._started:  # and not that of an earlier attempt
                    runs.append(Training(job.label, share, last["loss"]))
        share = 1 - work_left / self._work if self._work else 1
        seconds = time.time() - self._started
        if self._first_share is None:  # what resumed runs had done before
            self._first_share = share
        gained, left = share - self._first_share, Counter(job.rule for job in self._left)
        can_tell = gained > _ENOUGH_TO_TELL or (gained > 0 and seconds > 3600)
        stages = {r: (self._totals[r] - left[r], self._totals[r]) for r in RULES if self._totals[r]}
        seconds_left = seconds * (1 - share) / gained if can_tell else None
        return Snapshot(stages, runs, share, seconds, seconds_left)


def _hours(job: Job, plan: Plan, store: Store, on_cpus: bool) -> float:
    hours = job.resources.hours + _HOURS_TO_START
    if on_cpus and job.resources.uses_gpu:  # its own estimate is for the GPU that it asks for
        hours += cpu_seconds(job, cost_of(job, plan, store), CpuRates()) / 3600
    return hours
