"""Make MLflow match the files: an experiment for the study, and a run for each artifact."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from l2tlab.core.attempts import state_of
from l2tlab.core.job import Job, fingerprint, flatten
from l2tlab.core.store import Store
from l2tlab.core.training_log import read_metrics
from l2tlab.statistics.questions import viewed
from l2tlab.study.plan import Plan, ResultKey
from l2tlab.tracking.connection import Unreachable, artifact_folder

Point = tuple[str, float, int, float]  # key, value, step, time
Tags = dict[str, str]
Values = dict[tuple[str, int], set[float]]  # by key and step

_LONGEST_VALUE = 5000
_PAGE = 100  # runs; a server takes about 15 seconds for its usual page of a thousand
_HEADLINE_LEVELS = ("overall", "test")
_STATUS = {"finished": "FINISHED", "running": "RUNNING", "failed": "FAILED"}
_ARTIFACT, _SYNCED = "l2tlab.artifact", "l2tlab.synced"


def mirror(plan: Plan, store: Store, client: Any) -> int:
    """Send what MLflow lacks, and give the number of its runs that were added or updated."""
    experiment = _experiment(plan.study, store, client)
    runs = {run.data.tags.get(_ARTIFACT): run for run in _all_runs(experiment, client)}
    owners = _owners(plan)
    manifests = {id: store.manifest(id) for id in plan.jobs if store.is_finished(id)}
    # Scores go to their model's run too, where the UI can draw one arm against another.
    scores_of: dict[str, list[Point]] = defaultdict(list)
    for id in manifests.keys() & owners.keys():
        for model in plan.jobs[id].inputs.get("model", []):
            scores_of[model] += _headline_scores(manifests[id], owners[id])
    updated = 0
    for id, job in plan.jobs.items():
        manifest, curve = manifests.get(id), read_metrics(store.folder(id))
        if not manifest and not curve:
            continue
        status = _STATUS.get(state_of(id, store), "KILLED")
        run_ids = {input: runs[input].info.run_id for input in job.input_ids if input in runs}
        tags = _tags(job, plan, store, manifest) | owners.get(id, {})
        tags |= _links(job, experiment, run_ids)
        tags = {key: value[:_LONGEST_VALUE] for key, value in tags.items()}
        scores = sorted(scores_of[id])
        state = fingerprint([tags, status, manifest and manifest["finished"], curve[-1:], scores])
        if id in runs and runs[id].data.tags.get(_SYNCED) == state:
            continue
        results = [*(_results(manifest) if manifest else []), *scores]
        points = [*_curve(curve), *results]
        held = _held(points, runs[id], client) if id in runs else {}
        if _is_outdated(held, results):
            # MLflow cannot forget a point, so a new run takes this one's place, with its tags.
            outdated, held = runs.pop(id), {}
            tags = outdated.data.tags | tags | {_SYNCED: ""}
            client.delete_run(outdated.info.run_id)
        if id not in runs:
            started = curve[0]["time"] if manifest is None else manifest["started"]
            runs[id] = client.create_run(experiment, int(1000 * started), tags | {_ARTIFACT: id})
        run_id, sent = runs[id].info.run_id, runs[id].data.tags
        points = [point for point in points if (point[0], point[2]) not in held]
        _send(client, run_id, points, _parameters(job), dict(tags.items() - sent.items()))
        if status == "RUNNING":
            client.update_run(run_id, status)
        else:
            client.set_terminated(run_id, status, manifest and int(1000 * manifest["finished"]))
        # This tag is set last, so that a sync that is cut short is done again.
        client.set_tag(run_id, _SYNCED, state)
        updated += 1
    return updated


def _experiment(name: str, store: Store, client: Any) -> str:
    experiment = client.get_experiment_by_name(name)
    if experiment is None:
        is_local = not os.environ.get("MLFLOW_TRACKING_URI")
        location = (artifact_folder(store) / name).as_uri() if is_local else None
        kind = {"mlflow.experimentKind": "custom_model_development"}
        return str(client.create_experiment(name, location, kind))
    if experiment.lifecycle_stage != "active":
        raise Unreachable(f"the MLflow experiment '{name}' was deleted. Restore it, or purge it.")
    return str(experiment.experiment_id)


def _all_runs(experiment: str, client: Any) -> Iterator[Any]:
    page = client.search_runs([experiment], max_results=_PAGE)
    yield from page
    while page.token:
        page = client.search_runs([experiment], max_results=_PAGE, page_token=page.token)
        yield from page


def _owners(plan: Plan) -> dict[str, Tags]:
    """The arm, seed and evaluation of each artifact. Arms with equal settings share theirs."""
    owners: dict[str, Tags] = {}
    for run in plan.all_runs:
        own: dict[str, Tags] = {run.model: {}}
        for name, id in run.evaluations.items():
            if id not in own or viewed(name) == name:  # a name in the study outranks a view's
                own[id] = {"evaluation": name}
            if tested := ResultKey.of(name):
                tags = {"evaluation": tested.evaluation, "finetune_seed": str(tested.seed)}
                own |= {plan.jobs[id].input("model"): tags, id: tags | {"test": tested.test}}
        for id, tags in own.items():
            arms = ", ".join(filter(None, [owners.get(id, {}).get("arm"), run.arm]))
            owners[id] = {"arm": arms, "seed": str(run.seed)} | tags
    return owners


def _tags(job: Job, plan: Plan, store: Store, manifest: dict[str, Any] | None) -> Tags:
    provenance = manifest["provenance"] if manifest else {}
    return {
        "mlflow.runName": plan.role_of[job.id],
        "stage": job.rule,
        "location": str(store.folder(job.id).absolute()),
        **{f"provenance.{key}": str(value) for key, value in provenance.items()},
    }


def _links(job: Job, experiment: str, run_ids: dict[str, str]) -> Tags:
    tags = {
        _key(f"input.{role}".replace(":", ".")): " ".join(run_ids.get(id, id) for id in ids)
        for role, ids in job.inputs.items()
    }
    lines = [f"- [{id}](#/experiments/{experiment}/runs/{run})" for id, run in run_ids.items()]
    return tags | ({"mlflow.note.content": "\n".join(["Made from:", *lines[:30]])} if lines else {})


def _parameters(job: Job) -> dict[str, str]:
    settings = flatten(job.stored_settings)
    return {_key(key): v if isinstance(v, str) else json.dumps(v) for key, v in settings.items()}


def _curve(records: list[dict[str, Any]]) -> Iterator[Point]:
    for record in records:
        for key in record.keys() - {"step", "tokens", "time"}:
            yield _key(key), record[key], record["tokens"], record["time"]


def _results(manifest: dict[str, Any]) -> Iterator[Point]:
    summary, time = manifest["summary"], manifest["finished"]
    for row in summary.get("scores", []):
        yield _key(f"{row['metric']}/{row['subset']}"), row["value"], row["tokens"], time
    for key, value in flatten(summary | {"disk_bytes": manifest["bytes"]}).items():
        if isinstance(value, int | float):
            yield _key(key), value, 0, time


def _headline_scores(manifest: dict[str, Any], tags: Tags) -> list[Point]:
    name = "/".join(tags[key] for key in ("evaluation", "test") if key in tags).replace(":", ".")
    return [
        (_key(f"{name}/{row['metric']}"), row["value"], row["tokens"], manifest["finished"])
        for row in manifest["summary"].get("scores", [])
        if row["level"] in _HEADLINE_LEVELS
    ]


def _held(points: list[Point], run: Any, client: Any) -> Values:
    """Give the values that a run has already for the keys of these points."""
    held: Values = defaultdict(set)
    for key in {key for key, *_ in points} & run.data.metrics.keys():
        for metric in client.get_metric_history(run.info.run_id, key):
            held[key, metric.step].add(metric.value)
    return held


def _is_outdated(held: Values, results: list[Point]) -> bool:
    """Whether a run holds a result that has since been redone. A curve keeps its first values."""
    current: Values = defaultdict(set)
    for key, value, step, _ in results:
        current[key, step].add(value)
    return any(held.get(place, set()) - values for place, values in current.items())


def _send(client: Any, run_id: str, points: list[Point], parameters: Tags, tags: Tags) -> None:
    from mlflow.entities import Metric, Param, RunTag

    client.log_batch(
        run_id,
        [Metric(key, value, int(1000 * time), step) for key, value, step, time in points],
        [Param(key, value[:_LONGEST_VALUE]) for key, value in parameters.items()],
        [RunTag(key, value) for key, value in tags.items()],
        synchronous=True,
    )


def _key(name: str) -> str:
    """Make a name a valid MLflow key, which allows little punctuation and nothing like `../`."""
    clean = re.sub(r"[^\w ./-]|\.(?=[./]|$)|/(?=[./]|$)|^[./]", "_", name)
    return name if clean == name and len(name) < 240 else f"{clean[:220]}_{fingerprint(name)[:4]}"
