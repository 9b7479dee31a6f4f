"""Makes MLflow match the files: an experiment for the study, and a run for each artifact."""

import contextlib
import json
import os
import re
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from l2tlab.core.attempts import Metrics, read_metrics, state_of
from l2tlab.core.errors import UserError
from l2tlab.core.files import written_whole
from l2tlab.core.job import Job, fingerprint, flatten
from l2tlab.core.store import Manifest, Store
from l2tlab.migrations import renamed_in
from l2tlab.statistics.questions import viewed
from l2tlab.study.plan import Plan

_ARTIFACTS = "_mlflow"
_ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    # With its usual retries, one call to a dead server blocks for four minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}
Point = tuple[str, float, int, float]  # key, value, step, time
Tags = dict[str, str]
Values = dict[tuple[str, int], set[float]]  # by key and step

_LONGEST_VALUE = 5000
_PAGE = 100  # runs; a server takes about 15 seconds for its usual page of a thousand
_HEADLINE_LEVELS = ("overall", "test")
_STATUS = {"finished": "FINISHED", "running": "RUNNING", "failed": "FAILED"}
_ARTIFACT, _SYNCED = "l2tlab.artifact", "l2tlab.synced"


class Unreachable(UserError):
    """MLflow did not take what was sent. Nothing is lost, since the files hold it all."""


def database(store: Store) -> Path:
    return (store.root.parent / "mlflow.db").absolute()


def artifact_folder(store: Store) -> Path:
    return database(store).with_name(_ARTIFACTS)


@contextlib.contextmanager
def connect(store: Store) -> Iterator[Any]:
    if not find_spec("mlflow"):
        raise UserError(
            "MLflow is not installed, so nothing was tracked. The results are safe in their files, "
            "and `l2tlab sync` will catch up after `pip install mlflow`."
        )
    for name, value in _ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    # Waiting comes before the slow import, so that a queue of writers leaves the CPU to the first.
    with store.lock("mlflow", wait=-1):
        from mlflow import MlflowClient
        from mlflow.exceptions import MlflowException
        from sqlalchemy.exc import SQLAlchemyError

        try:
            uri = os.environ.get("MLFLOW_TRACKING_URI")
            if not uri:
                if not database(store).exists():
                    _create(database(store))
                _follow_the_project(store)
            yield MlflowClient(uri or _address(database(store)))
        except (MlflowException, SQLAlchemyError, sqlite3.Error) as error:
            reason = str(error).strip().splitlines()[0][:300]
            raise Unreachable(
                f"MLflow was not updated: {reason}\nThe results are safe in their files, and "
                "`l2tlab sync` will catch up."
            ) from None


def _follow_the_project(store: Store) -> None:
    """MLflow records where artifacts go as absolute paths, and has no call that changes them."""
    here = artifact_folder(store).as_uri()
    with contextlib.closing(sqlite3.connect(database(store), timeout=20)) as connection, connection:
        for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
            for row, place in connection.execute(f"SELECT rowid, {column} FROM {table}").fetchall():
                found = re.fullmatch(rf"file:.*/{_ARTIFACTS}(/.*)?", place or "")
                if found and (moved := here + (found[1] or "")) != place:
                    change = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
                    connection.execute(change, (moved, row))


def _address(path: Path) -> str:
    """The database's URL. SQLAlchemy would misread `?` or `%`, so such a path is relative."""
    if not re.search("[?%]", str(path)):
        return f"sqlite:///{path}"
    # MLflow keeps one connection for each address, so no other project may have this one.
    return f"sqlite:///{os.path.relpath(path)}?timeout=20.{zlib.crc32(bytes(path))}"


def _create(path: Path) -> None:
    """A database whose first migration is cut short stays unusable, so build it, then rename."""
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    with written_whole(path, only_writer=True) as partial:
        SqlAlchemyStore(_address(partial), path.with_name(_ARTIFACTS).as_uri()).engine.dispose()


def mirror(plan: Plan, store: Store, client: Any) -> int:
    """Send what MLflow lacks, and give the number of its runs that were added or updated."""
    experiment = _experiment(plan.study, store, client)
    renamed, runs = renamed_in(store), {}
    for run in _all_runs(experiment, client):
        id = run.data.tags.get(_ARTIFACT)
        runs[renamed.get(id, id)] = run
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
        tags = _tags(job, plan, store, manifest) | owners.get(id, {}) | {_ARTIFACT: id}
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
            runs[id] = client.create_run(experiment, int(1000 * started), tags)
        run_id, sent = runs[id].info.run_id, runs[id].data.tags
        points = [point for point in points if (point[0], point[2]) not in held]
        # MLflow refuses to change a parameter, as an upgrade may have.
        parameters = {k: v for k, v in _parameters(job).items() if k not in runs[id].data.params}
        _send(client, run_id, points, parameters, dict(tags.items() - sent.items()))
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
        of_run: dict[str, Tags] = {run.model: {}}
        for key, id in run.evaluations.items():
            tags = {"evaluation": key.evaluation}
            if key.seed is not None:
                tags["finetune_seed"] = str(key.seed)
                test = {"test": key.test or f"_{key.analysis}"}
                of_run |= {plan.jobs[id].model_input: tags, id: tags | test}
            elif id not in of_run or viewed(key.evaluation) == key.evaluation:
                of_run[id] = tags  # a name in the study outranks a view's
        for id, tags in of_run.items():
            arms = ", ".join(filter(None, [owners.get(id, {}).get("arm"), run.arm]))
            owners[id] = {"arm": arms, "seed": str(run.seed)} | tags
    return owners


def _tags(job: Job, plan: Plan, store: Store, manifest: Manifest | None) -> Tags:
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


def _curve(records: list[Metrics]) -> Iterator[Point]:
    for record in records:
        for key in record.keys() - {"step", "tokens", "time"}:
            yield _key(key), record[key], record["tokens"], record["time"]


def _results(manifest: Manifest) -> Iterator[Point]:
    summary, time = manifest["summary"], manifest["finished"]
    for row in summary.get("scores", []):
        yield _key(f"{row['metric']}/{row['subset']}"), row["value"], row["tokens"], time
    for key, value in flatten(summary | {"disk_bytes": manifest["bytes"]}).items():
        if isinstance(value, int | float):
            yield _key(key), value, 0, time


def _headline_scores(manifest: Manifest, tags: Tags) -> list[Point]:
    name = "/".join(tags[key] for key in ("evaluation", "test") if key in tags).replace(":", ".")
    return [
        (_key(f"{name}/{row['metric']}"), row["value"], row["tokens"], manifest["finished"])
        for row in manifest["summary"].get("scores", [])
        if row["level"] in _HEADLINE_LEVELS
    ]


def _held(points: list[Point], run: Any, client: Any) -> Values:
    """The values that a run has already for the keys of these points."""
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
