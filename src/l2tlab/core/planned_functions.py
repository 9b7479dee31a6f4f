"""Fingerprints a transform, a loss or an evaluation, and loads it again in the job that uses it.

A function is first given a *trial* on a small input. That finds its mistakes before any training,
and shows which files it reads.
"""

import os
import pkgutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from l2tlab.core.errors import UserError
from l2tlab.core.files import sha256_of
from l2tlab.core.fresh_process import call_in_fresh_process
from l2tlab.core.functions import FunctionKind, NamedFunction, as_names
from l2tlab.core.job import Summary, fingerprint
from l2tlab.core.records import find_files
from l2tlab.core.store import Store
from l2tlab.core.user_code import (
    FilesUsed,
    absolute,
    entries_of,
    files_read,
    forget_files,
    places_searched,
    watch_files,
)
from l2tlab.core.user_sources import files_of_function, imported_files, source_hash
from l2tlab.core.values import Settings
from l2tlab.project import VERSION

FUNCTIONS = "functions"  # this key of `Job.local` holds each `PlannedFunction.local`, by name
UNLISTED = "unlisted_files"  # this key of a summary holds what was read, but is not fingerprinted
_TRIAL_FORMAT = 2  # raise it when the record of a trial changes, so that none is remembered


class TrialError(UserError):
    """A function could be loaded, but failed its trial."""


class Description(Settings):
    """What stands for a function in a job's settings."""

    function: str
    settings: dict[str, Any] = {}
    source: str = ""  # of a user's function: the hash of its code and of the files that it reads
    behaviour: str = ""  # a hash of its results on a sample, or a built-in function's version


class Trial(NamedTuple):
    function: str  # as `module:function`; it takes the `NamedFunction` and the arguments
    arguments: dict[str, Any]


class PlannedFunction(NamedTuple):
    description: Description
    local: dict[str, Any]  # what a job needs to load it
    found: Any  # what its trial gave


def plan_function(
    kind: FunctionKind,
    name: str,
    options: Mapping[str, Any],
    trial: Trial | None,
    memory: Store | None = None,
) -> PlannedFunction:
    """Try a function and describe it. A trial that needs torch is given a store as its `memory`."""
    kind.check_known(name, options)
    arguments = kind, name, dict(options), trial
    if kind.is_built_in(name, options) and not memory:
        record = _describe(*arguments)
    elif not memory:
        record = call_in_fresh_process(_describe, *arguments)
    else:
        reads = [] if kind.is_built_in(name, options) else as_names(options.get("reads"))
        question = [VERSION, kind.key, name, repr(options), trial, [*map(str, find_files(reads))]]
        question += [kind.source_of(name, options), str(_TRIAL_FORMAT)]
        record = memory.remembered(
            question,
            lambda: call_in_fresh_process(_describe, *arguments),
            stands=lambda old: _states(map(Path, old["states"])) == old["states"],
        )
    local = {"options": dict(options), "used": record["used"], "read": list(record["states"])}
    local["listed"] = FilesUsed(*record["used"]).listed
    return PlannedFunction(Description(**record["description"]), local, record["found"])


def _describe(
    kind: FunctionKind, name: str, options: dict[str, Any], trial: Trial | None
) -> dict[str, Any]:
    if not kind.is_built_in(name, options):
        start_watching()
    function = kind.load(name, options)
    try:
        found = pkgutil.resolve_name(trial.function)(function, **trial.arguments) if trial else None
    except UserError as error:
        raise TrialError(str(error)) from error
    own = {"function": kind.function_name(name, options), "settings": function.changed_settings}
    used = FilesUsed([], [], [])
    read: set[Path] = set()
    if function.source:
        code, used = imported_files(function.source), files_of_function(function.reads)
        used = used._replace(modules=sorted(set(used.modules) - code))
        own["source"] = _source(function, str(own["function"]), used)
        # Python reports no test of whether a file exists, so a new one nearby means a new trial.
        nearby = {function.source.parent, Path.cwd()}
        read = {*code, *used.modules, *used.data, *places_searched(), *nearby}
    paths = [list(map(os.path.relpath, part)) for part in used]
    return {"description": own, "found": found, "used": paths, "states": _states(read)}


def _source(function: NamedFunction, name: str, used: FilesUsed) -> str:
    assert function.source is not None
    top = function.defined_as.partition(".")[0].lower()
    code = source_hash(function.source, used, top)
    return code if function.defined_as == name else fingerprint([code, function.defined_as])


def _states(paths: Iterable[Path]) -> dict[str, Any]:
    def state(path: Path) -> Any:
        if path.is_dir():
            return [entry.name for entry in entries_of(path)]
        return sha256_of(path) if path.exists() else None

    return {os.path.relpath(path): state(path) for path in paths}


def load_planned(
    kind: FunctionKind, name: str, planned: Description, local: Mapping[str, Any]
) -> NamedFunction:
    """Load a job's function, unless it is no longer the one that the job's fingerprint holds."""
    function = kind.load(name, local["options"])
    used = FilesUsed(*(list(map(absolute, part)) for part in local["used"]))
    is_whole = all(map(Path.is_file, used.modules + used.data))
    if function.source and not (
        is_whole and _source(function, planned.function, used) == planned.source
    ):
        raise UserError(
            f"the code of '{name}' has changed since this job was planned, or a file that it reads "
            "has. Start the study again, so that it is planned anew. If the function changes that "
            "file itself, list it under the function's key `caches`."
        )
    return function


def start_watching() -> None:
    """Begin a new record of the files that users' code reads."""
    watch_files()
    forget_files()


def unlisted_files(local: Mapping[str, Any]) -> Summary:
    listed = {absolute(path) for one in local[FUNCTIONS].values() for path in one["read"]}
    return as_unlisted(files_read() - listed)


def as_unlisted(paths: set[Path]) -> Summary:
    """Give the part of a summary that lets a later plan notice a change to an unlisted file."""
    found = {os.path.relpath(path): sha256_of(path) for path in sorted(paths)}
    return {UNLISTED: found} if found else {}
