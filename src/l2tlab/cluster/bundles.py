"""Quick jobs that Snakemake runs as one, so that they wait in one queue and import torch once."""

import dataclasses

from l2tlab.artifacts.job import BUNDLED
from l2tlab.cluster.requests import SMALL_MODEL
from l2tlab.study.plan import Plan

_MOST_HOURS = 0.25


def bundle(plan: Plan, to_run: set[str]) -> None:
    """The last job of each group takes the others along."""
    for *others, last in groups(plan, to_run):
        job = plan.jobs[last]
        resources = job.resources | {"hours": _hours(plan, [*others, last])}
        plan.jobs[last] = dataclasses.replace(
            job, local=job.local | {BUNDLED: others}, resources=resources
        )


def groups(plan: Plan, to_run: set[str]) -> list[list[str]]:
    """The tests of each fine-tuned model and, for a small model, its fine-tunings too."""
    tests: dict[str, list[str]] = {}
    awaited = set()
    for id, job in plan.jobs.items():
        if id in to_run and job.kind == "structure":
            tests.setdefault(job.inputs["model"][0], []).append(id)
        elif id in to_run:
            awaited.update(job.input_ids)
    found: list[list[str]] = []
    latest: dict[str, list[str]] = {}  # by the model that is fine-tuned
    for id, own in tests.items():
        tuned = plan.jobs[id]
        is_quick = tuned.resources["parameters"] < SMALL_MODEL and _hours(plan, [id]) < _MOST_HOURS
        if id not in to_run or id in awaited or not is_quick:
            found.append(own)
            continue
        start = tuned.inputs["start"][0]
        if start not in latest or _hours(plan, [*latest[start], id]) > _MOST_HOURS:
            latest[start] = []
            found.append(latest[start])
        latest[start] += [id, *own]
    return found


def _hours(plan: Plan, ids: list[str]) -> float:
    return float(sum(plan.jobs[id].resources["hours"] for id in ids))
