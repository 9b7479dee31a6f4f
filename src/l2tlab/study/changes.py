"""Why a job is to run: what differs from the job that had its role when the study last ran."""

from dataclasses import replace

from l2tlab.core.job import HEAD_START, Job, flatten
from l2tlab.data.stages import STREAM, TRANSFORM
from l2tlab.statistics.questions import viewed
from l2tlab.study.plan import Plan, ResultKey


def reasons(plan: Plan, previous: Plan | None, ids: list[str]) -> dict[str, str]:
    """Say in words why each of these jobs has to run."""
    if previous is None:
        return dict.fromkeys(ids, "first run of this study")
    earlier = {
        id: previous.roles[role] for role, id in plan.roles.items() if role in previous.roles
    }
    causes: dict[str, list[str]] = {}
    for id, job in plan.jobs.items():  # inputs come first, so their causes are known in time
        if id in earlier and id not in previous.jobs:
            old = previous.jobs[earlier[id]]
            causes[id] = _own_changes(job, old) or _input_changes(job, old, plan, causes)
    why = _additions(plan, previous) | {id: "; ".join(own) for id, own in causes.items()}
    return {id: "not finished yet" if id in previous.jobs else why.get(id, "new") for id in ids}


def _additions(plan: Plan, previous: Plan) -> dict[str, str]:
    """What was added to the study, for each job that the addition needs."""
    labels = {run.label for run in previous.all_runs}
    causes: dict[str, str] = {}
    for run in plan.all_runs:
        if run.label in labels:
            added = {id: _new_evaluation(name, previous) for name, id in run.evaluations.items()}
        else:
            cause = f"new seed {run.seed}" if run.arm in previous.arms else f"new arm {run.arm}"
            cause = (
                "new budget" if run.budget and replace(run, budget=None).label in labels else cause
            )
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
    by_key = {
        key: f"{key}: {before.get(key, 'default')} -> {now.get(key, 'default')}"
        for key in sorted(now | before)
        if now.get(key) != before.get(key)
    }
    if job.stage is STREAM:
        return changes + _stream_changes(job, old, by_key)
    if job.stage is TRANSFORM and "transforms" in by_key:
        by_key["transforms"] = f"the transforms are now {', '.join(job.local['names'])}"
        if job.local["names"] == old.local["names"]:
            pairs = zip(job.local["names"], now["transforms"], before["transforms"], strict=True)
            edited = (name for name, new, earlier in pairs if new != earlier)
            by_key["transforms"] = f"the code or the settings of {', '.join(edited)} changed"
    for key, change in by_key.items():
        if key.rpartition(".")[2] == "source" and key in now and key in before:
            name = now[key.removesuffix("source") + "function"]
            change = f"the code of {name} changed, or a file that it reads"
        if key.startswith(("content", "files", "paradigms")):
            new = [path for path, sha in job.files.items() if sha not in old.files.values()]
            change = f"the content of {new[0]} is new" if new else "the files changed"
        changes.append(change)
    return list(dict.fromkeys(changes))


def _stream_changes(job: Job, old: Job, by_key: dict[str, str]) -> list[str]:
    """A changed setting changes the behaviour hash too, so code is blamed only if none changed."""
    tasks, old_tasks = (set(one.settings.tasks) for one in (job, old))
    changes = [f"{name} joins the tasks" for name in sorted(tasks - old_tasks)]
    changes += [f"{name} leaves the tasks" for name in sorted(old_tasks - tasks)]
    code = [key for key in by_key if key.endswith((".behaviour", ".source"))]
    settings = [change for key, change in by_key.items() if key not in code]
    changes += [change.replace("tasks.", "objectives.", 1) for change in settings]
    names = sorted({key.split(".")[1] for key in code}, key=lambda name: name == "l2t")
    changes = [change.replace(".settings.", ".", 1) for change in changes]
    return changes or [f"the code of {name} changed" for name in names[:1]]


def _input_changes(job: Job, old: Job, plan: Plan, causes: dict[str, list[str]]) -> list[str]:
    known = {*old.input_ids, *job.inputs.get(HEAD_START, [])}
    changed = [id for id in job.input_ids if id not in known]
    inherited = [cause for id in changed for cause in causes.get(id, [])]
    other = [f"its input is now {plan.role_of[id]}" for id in changed[:1]]
    return list(dict.fromkeys(inherited)) or other or ["it has fewer inputs"]
