"""Why a job is to run: what differs from the job that had its role when the study last ran."""

from typing import Any

from l2tlab.core.job import Job, flatten
from l2tlab.data.stages import STREAM
from l2tlab.statistics.questions import viewed
from l2tlab.study.plan import Plan, ResultKey


def reasons(plan: Plan, previous: Plan | None, ids: list[str]) -> dict[str, str]:
    """`ids` are in the plan's order, so an input's cause is known before it is needed."""
    if previous is None:
        return dict.fromkeys(ids, "first run of this study")
    earlier = {
        id: previous.roles[role] for role, id in plan.roles.items() if role in previous.roles
    }
    causes: dict[str, list[str]] = {}
    for id, job in plan.jobs.items():
        if id in earlier and id not in previous.jobs:
            old = previous.jobs[earlier[id]]
            causes[id] = _own_changes(job, old) or _input_changes(job, old, plan, causes)
    new_for = _new_for(plan, previous)
    return {
        id: "not finished yet"
        if id in previous.jobs
        else "; ".join(causes.get(id) or [new_for.get(id, "new")])
        for id in ids
    }


def _new_for(plan: Plan, previous: Plan) -> dict[str, str]:
    """What was added to the study, for each job that the addition needs."""
    labels = {run.label for run in previous.runs}
    causes: dict[str, str] = {}
    for run in plan.runs:
        if run.label in labels:
            added = {id: _new_evaluation(name, previous) for name, id in run.evaluations.items()}
        else:
            cause = f"new seed {run.seed}" if run.arm in previous.arms else f"new arm {run.arm}"
            added = dict.fromkeys([run.model, *run.evaluations.values()], cause)
        for id, cause in added.items():
            for needed in plan.needed_by([id]):
                causes.setdefault(needed, cause)
    return causes


def _new_evaluation(name: str, previous: Plan) -> str:
    if not (key := ResultKey.of(name)):
        return f"new evaluation {viewed(name) if viewed(name) not in previous.scores else name}"
    if not (before := previous.scores.get(key.evaluation)):
        return f"new fine-tuning {key.evaluation}"
    if key.test.startswith("_"):
        return f"new {key.test[1:]} of {key.evaluation}"
    if key.test not in before.tests:
        return f"new test set {key.test}"
    if key.size and key.size not in before.sizes:
        return f"new training size {key.size}"
    return f"new fine-tuning seed {key.seed}"


def _own_changes(job: Job, old: Job) -> list[str]:
    changes = [f"the {job.rule} stage has a new version"] if job.version != old.version else []
    now, before = flatten(job.stored_settings), flatten(old.stored_settings)
    keys = [key for key in sorted(now | before) if now.get(key) != before.get(key)]
    if job.stage is STREAM:
        return changes + _stream_changes(job, old, keys, now, before)
    for key in keys:
        if key.startswith(("content", "files", "paradigms")):
            edited = [
                path for path, digest in job.files.items() if digest not in old.files.values()
            ]
            changes.append(f"the content of {edited[0]} is new" if edited else "the files changed")
        else:
            changes.append(_change(key, before, now))
    return list(dict.fromkeys(changes))


def _stream_changes(
    job: Job, old: Job, keys: list[str], now: dict[str, Any], before: dict[str, Any]
) -> list[str]:
    """A changed setting changes behaviour too. Name the setting, and code only if none did."""
    tasks, old_tasks = (set(one.settings.tasks) for one in (job, old))
    changes = [f"{name} joins the tasks" for name in sorted(tasks - old_tasks)]
    changes += [f"{name} leaves the tasks" for name in sorted(old_tasks - tasks)]
    code = [key for key in keys if key.endswith((".behaviour", ".source"))]
    for key in keys:
        if key not in code:
            changes.append(_change(key, before, now).replace("tasks.", "objectives.", 1))
    names = sorted({key.split(".")[1] for key in code}, key=lambda name: name == "l2t")
    changes = [change.replace(".settings.", ".", 1) for change in changes]
    return changes or [f"the code of {name} changed" for name in names[:1]]


def _change(key: str, before: dict[str, Any], now: dict[str, Any]) -> str:
    return f"{key}: {before.get(key, 'default')} -> {now.get(key, 'default')}"


def _input_changes(job: Job, old: Job, plan: Plan, causes: dict[str, list[str]]) -> list[str]:
    changed = [id for id in job.input_ids if id not in old.input_ids]
    inherited = [cause for id in changed for cause in causes.get(id, [])]
    other = [f"its input is now {plan.role_of[id]}" for id in changed[:1]]
    return list(dict.fromkeys(inherited)) or other or ["it has fewer inputs"]
