"""A job is one piece of work, its stage says how to do it, and a fingerprint names its result."""

import functools
import hashlib
import json
import re
from collections.abc import Callable, Mapping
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
BUNDLED = "bundled"  # in `Job.local`: other jobs, which run first and in the same process
SCORING, TRAINING = 2, 6  # operations for each token and parameter
DECODING = 10  # as scoring, but one token at a time leaves a device idle

_Settings = TypeVar("_Settings", bound=Settings)
Inputs = dict[str, list[str]]  # the ids of other jobs, by the role that they have for this one
Summary = dict[str, Any]  # what a stage reports of its result, for the manifest
Jobs = Mapping[str, "Job[Any]"]  # those of a study, by id


class Cost(NamedTuple):
    """An estimate of a job's work, for its time limit on a cluster and for `l2tlab plan`."""

    tokens: float = 0  # that go through a model
    operations: float = SCORING
    text_bytes: float = 0
    hours: float = 0  # of a job that runs no model
    disk_bytes: float = 0
    is_guess: bool = False  # until its source has been downloaded


@dataclass(frozen=True, eq=False)
class Stage(Generic[_Settings]):
    """One kind of job. It names its functions as `module:function`, so planning loads no torch."""

    name: str
    rule: str  # of Snakemake, and so the folder in the store
    settings: type[_Settings]
    function: str  # takes the job and the store, fills the job's folder, and gives a summary
    cost: Callable[["Job[_Settings]", Jobs, "Store"], Cost] = lambda *_: Cost()
    version: int = 1  # raise it when the same settings give another result
    check: str = ""  # reads the job's own files, and raises before any job has started
    trainer: str = ""  # the class that feeds the training loop, if the stage trains a model
    resumes: bool = False  # whether a new attempt goes on with the files of a killed one
    is_parallel: bool = False  # whether it gains from more cores or, with a model, more devices
    memory_per_byte: float = 0  # of the text that it reads
    is_quick: bool = False  # whether a small model's jobs of such stages may share a process
    follows: str = ""  # the role of an input that it should share a process with
    report_files: Callable[[_Settings], list[str]] = lambda _: []  # which a copied report needs

    def job(
        self, name: str, settings: Settings, inputs: Inputs | None = None, **rest: Any
    ) -> "Job[_Settings]":
        return Job(
            self.name,
            readable(name) or self.name,
            self.version,
            settings.changed(),
            inputs or {},
            **rest,
        )

    def among(self, jobs: Jobs) -> list["Job[_Settings]"]:
        return [job for job in jobs.values() if job.kind == self.name]


@functools.cache
def all_stages() -> dict[str, Stage[Any]]:
    return {stage.name: stage for stage in declared(Stage)}


@dataclass(frozen=True)
class Job(Generic[_Settings]):
    kind: str  # the name of its stage
    name: str
    # These three decide the result, and make the fingerprint.
    version: int
    stored_settings: dict[str, Any]  # those that differ from their defaults, as JSON
    inputs: Inputs = field(default_factory=dict)
    # These say where things are and how the job runs.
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
        """Its files, sorted by content, so that renaming one cannot change what a limit keeps."""
        return [Path(path) for path in sorted(self.files, key=self.files.__getitem__)]


def readable(name: str) -> str:
    """Any text as the start of a folder's name."""
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", name).strip("_.-")[:70]


def fingerprint(value: object) -> str:
    """A short hash of plain data. Key order does not count, and any other type is refused."""
    text = json.dumps(value, sort_keys=True, allow_nan=False)
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def flatten(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings by dotted key."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, dict) and value:
            flat |= flatten(value, f"{prefix}{key}.")
        elif value != {}:
            flat[f"{prefix}{key}"] = value
    return flat
