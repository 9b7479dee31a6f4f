"""A job is one piece of work, its stage says how to do it, and a fingerprint names its result."""

import functools
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.registry import declared
from l2tlab.core.values import Settings

if TYPE_CHECKING:
    from l2tlab.core.store import Store

RULES = ("download", "shard", "tokenizer", "generate", "pretrain", "finetune", "evaluate")
BUNDLED = "bundled"  # this key of `Job.local` lists the jobs that run first, in the same process
# An input of this role is work that the job would otherwise do itself, to the same result. It is no
# part of the fingerprint, so sharing that work renames nothing.
HEAD_START = "trunk"
SCORING, TRAINING = 2, 6  # floating-point operations for each token and parameter
DECODING = 10  # more than scoring, since one token at a time leaves a device partly idle

_Settings = TypeVar("_Settings", bound=Settings)
_Node = TypeVar("_Node")
Inputs = dict[str, list[str]]  # the ids of other jobs, by the role that they have for this one
Summary = dict[str, Any]  # what a stage reports of its result, for the manifest
Jobs = Mapping[str, "Job[Any]"]  # the jobs of a study, by id


class Cost(NamedTuple):
    """An estimate of a job's work, for its time limit on a cluster and for `l2tlab plan`."""

    tokens: float = 0  # how many go through a model
    operations: float = SCORING
    text_bytes: float = 0
    hours: float = 0  # the time of the work that runs no model
    most_hours: float = 0  # for the time limit, where the work may be far more than expected
    disk_bytes: float = 0
    passing_bytes: float = 0  # further disk, which is free again when the job ends
    is_guess: bool = False  # true until the job's source has been downloaded
    pieces: int = 1  # how many its stage's `pieces` will give


@dataclass(frozen=True, eq=False)
class Stage(Generic[_Settings]):
    """One kind of job. It names its functions as `module:function`, so planning loads no torch."""

    name: str
    rule: str  # the Snakemake rule that runs it, which also names its folder in the store
    settings: type[_Settings]
    function: str  # takes the job and the store, fills the job's folder, and gives a summary
    cost: Callable[["Job[_Settings]", Jobs, "Store"], Cost] = lambda *_: Cost()
    version: int = 1  # raise it when the same settings give another result
    check: str = ""  # reads the job's own files, and raises before any job has started
    try_source: str = ""  # takes a download's job, and raises if its source is out of reach
    pieces: str = ""  # takes the job and the store, and gives its work in pieces; see pieces.py
    is_scratch: bool = False  # whether its result is of no use once its readers have finished
    trainer: str = ""  # the class that feeds the training loop, if the stage trains a model
    resumes: bool = False  # whether a new attempt goes on with the files of a killed one
    is_parallel: bool = False  # whether it gains from more cores or, with a model, more devices
    memory_per_byte: float = 0  # bytes of memory for each byte of text that it reads
    is_quick: bool = False  # whether a small model's jobs of such stages may share a process
    follows: str = ""  # the role of an input that it should share a process with
    items: str = ""  # takes the finished job and the store, and yields its result for each item
    report_files: Callable[[_Settings], list[str]] = lambda _: []  # what a report reads

    def job(
        self, name: str, settings: Settings, inputs: Inputs | None = None, **rest: Any
    ) -> "Job[_Settings]":
        name = readable(name) or self.name
        return Job(self.name, name, self.version, settings.changed(), inputs or {}, **rest)

    def among(self, jobs: Jobs) -> list["Job[_Settings]"]:
        return [job for job in jobs.values() if job.kind == self.name]


@functools.cache
def all_stages() -> dict[str, Stage[Any]]:
    stages: dict[str, Stage[Any]] = {}
    for stage in declared(Stage):
        if stages.setdefault(stage.name, stage) is not stage:
            raise ValueError(f"two stages are called '{stage.name}', and would share their results")
    return stages


@dataclass(frozen=True)
class Job(Generic[_Settings]):
    kind: str  # the name of its stage
    name: str
    # With `kind`, the next three decide the result and make the fingerprint.
    version: int
    stored_settings: dict[str, Any]  # the settings that differ from their defaults, as JSON
    inputs: Inputs = field(default_factory=dict)
    # The rest only say where things are and how the job runs.
    files: dict[str, str] = field(default_factory=dict)  # path -> sha256
    local: dict[str, Any] = field(default_factory=dict)
    resources: dict[str, Any] = field(default_factory=dict)

    @property
    def stage(self) -> Stage[_Settings]:
        if self.kind not in all_stages():
            raise UserError(unknown("kind of job", self.kind, all_stages()))
        return all_stages()[self.kind]

    @property
    def rule(self) -> str:
        return self.stage.rule

    @cached_property
    def settings(self) -> _Settings:
        return self.stage.settings.model_validate(self.stored_settings)

    @cached_property
    def id(self) -> str:
        """The artifact's folder within the store."""
        inputs = {role: [id[-12:] for id in ids] for role, ids in self.inputs.items()}
        inputs.pop(HEAD_START, None)
        digest = fingerprint([self.kind, self.version, self.stored_settings, inputs])
        return f"{self.rule}/{self.name}-{digest}"

    def record(self) -> dict[str, Any]:
        return {f.name.removeprefix("stored_"): getattr(self, f.name) for f in fields(self)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> "Job[Any]":
        return cls(*(record[f.name.removeprefix("stored_")] for f in fields(cls)))

    def input(self, role: str) -> str:
        (id,) = self.inputs[role]
        return id

    @property
    def input_ids(self) -> list[str]:
        return [id for ids in self.inputs.values() for id in ids]

    @property
    def paths(self) -> list[Path]:
        """The job's files, sorted by hash so that renaming one cannot change what a limit keeps."""
        return [Path(path) for path in sorted(self.files, key=self.files.__getitem__)]


def readable(name: str) -> str:
    """Turn any text into something that can start a folder's name."""
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", name).strip("_.-")[:70]


def fingerprint(value: object) -> str:
    """A short hash of plain data. Key order does not count, and any other type is refused."""
    text = json.dumps(value, sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def reachable(start: Iterable[_Node], needs: Callable[[_Node], Iterable[_Node]]) -> set[_Node]:
    """The nodes in `start` and all that they need, directly or through others."""
    found, waiting = set(), list(start)
    while waiting:
        if (node := waiting.pop()) not in found:
            found.add(node)
            waiting += needs(node)
    return found


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested settings into one dictionary, with dotted keys such as `train.tokens`."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        elif value != {}:
            flat[f"{prefix}{key}"] = value
    return flat
