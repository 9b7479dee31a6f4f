"""Work that comes in pieces, such as the checkpoints of an evaluation or the shards of a search.

A stage names a function that gives its pieces, and calls `results_of_pieces`. Each result is saved
as it is made, so a killed job goes on where it stopped. Where the whole would take long, the plan
has `part` jobs make the pieces side by side, and the job itself only puts them together.
"""

import json
import pkgutil
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from l2tlab.core.attempts import saved_piece
from l2tlab.core.files import write_text
from l2tlab.core.job import HEAD_START, Cost, Job, Jobs, Stage, Summary
from l2tlab.core.store import FORMAT, Store, read_versioned
from l2tlab.core.values import Settings

Pieces = Sequence[Callable[[], Any]]  # each gives a result that JSON can hold

_FILE = "pieces.json"


class PartSettings(Settings):
    """The whole job, but for its inputs, and which of its pieces this part makes."""

    kind: str
    version: int
    settings: dict[str, Any]
    part: int
    parts: int


def _whole(part: Job[PartSettings]) -> Job:
    own = part.settings
    return replace(part, kind=own.kind, version=own.version, stored_settings=own.settings)


def _cost(job: Job[PartSettings], jobs: Jobs, store: Store) -> Cost:
    whole = _whole(job)
    cost = whole.stage.cost(whole, jobs, store)
    share = len(range(job.settings.part, cost.pieces, job.settings.parts)) / cost.pieces
    return Cost(cost.tokens * share, cost.operations, cost.text_bytes * share, cost.hours * share)


PART = Stage(
    "part", "evaluate", PartSettings, f"{__name__}:make_part", _cost, resumes=True, is_scratch=True
)


def part_of(job: Job, part: int, parts: int) -> Job[PartSettings]:
    whole = {"kind": job.kind, "version": job.version, "settings": job.stored_settings}
    settings = PartSettings(**whole, part=part, parts=parts)
    own = {"files": job.files, "local": job.local, "resources": dict(job.resources)}
    return PART.job(f"part{part}-{job.name}", settings, job.inputs, **own)


def has_parts(job: Job) -> bool:
    return bool(job.stage.pieces) and HEAD_START in job.inputs


def make_part(job: Job[PartSettings], store: Store) -> Summary:
    results = _make(job, _whole(job), store, job.settings.part, job.settings.parts)
    text = json.dumps({"format": FORMAT, "results": results}, default=str)
    write_text(store.folder(job.id) / _FILE, text)
    return {"pieces": len(results)}


def results_of_pieces(job: Job, store: Store) -> list[Any]:
    """Give the result of each of a job's pieces, in order."""
    if not has_parts(job):
        return _make(job, job, store)
    parts = [read_versioned(store.folder(id) / _FILE)["results"] for id in job.inputs[HEAD_START]]
    return [parts[n % len(parts)][n // len(parts)] for n in range(sum(map(len, parts)))]


def _make(job: Job, whole: Job, store: Store, first: int = 0, step: int = 1) -> list[Any]:
    folder, pieces = store.folder(job.id), pkgutil.resolve_name(whole.stage.pieces)(whole, store)
    numbers = range(len(pieces))[first::step]
    if len(numbers) == 1:
        return [pieces[first]()]
    # A model that was deleted and trained again keeps its name, and may not keep its weights.
    made_from = [store.manifest(id)["finished"] for id in job.input_ids]
    results = [saved_piece(folder, number, pieces[number], made_from) for number in numbers]
    shutil.rmtree(folder / "resume", ignore_errors=True)
    return results
