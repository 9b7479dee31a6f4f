"""A job is one piece of work, and a fingerprint names its result.

Each kind of job is a subclass of `Job`. Its `settings` and the fields that are marked as `Input`
make the fingerprint. Its other fields only say where things are, and how the job runs.
"""

import functools
import hashlib
import json
import pkgutil
import re
import typing
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple, Self, TypeVar

from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.registry import import_declarations
from l2tlab.core.values import Settings

if TYPE_CHECKING:
    from l2tlab.core.store import Store

RULES = ("download", "shard", "tokenizer", "generate", "pretrain", "finetune", "evaluate")
SCORING, TRAINING = 2, 6  # floating-point operations for each token and parameter
DECODING = 10  # more than scoring, since one token at a time leaves a device partly idle

_Node = TypeVar("_Node")

Json = dict[str, Any]  # a record as it is stored
Summary = Json  # what a job reports of its result, for the manifest
ItemResult = Json  # an evaluation's result for one item
Pieces = Sequence[Callable[[], Any]]  # each gives a result that JSON can hold
Jobs = Mapping[str, "Job"]  # the jobs of a study, by id


@dataclass(frozen=True)
class Role:
    """Marks a field that holds the id of another job, a list of ids, or such lists by name."""

    name: str = ""  # in the fingerprint, if that is not the field's name


Input = Annotated[str, Role()]  # an empty one is no input
InputList = Annotated[list[str], Role()]
# Marks a field that holds a whole job.
NESTED = (
    PlainSerializer(lambda job: job.record()),
    PlainValidator(lambda record: Job.from_record(record)),
)
_SHARED_WORK = "trunk"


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
    operations_beside: float = 0  # for each token, those that do not grow with the parameters
    pieces: int = 1  # how many `Job.pieces` will give


@dataclass(frozen=True, kw_only=True)
class JobResources:
    """What a job asks for and, once it runs, what it was granted."""

    parameters: int = 0  # of the model that it runs, if it runs one
    text_bytes: int = 0  # this and the hours are estimates
    hours: float = 0
    study_repays_compiling: bool = False  # over all its runs that can use the same compiled code
    processes: int = 1  # on each node
    # The rest are the study's key `resources`.
    device: str = "cpu"
    gpus: int = 0
    runs_per_gpu: int | str = "auto"
    nodes: int = 1
    threads: int | None = None
    gpu_model: str | None = None
    memory: int | None = None
    micro_batch: int | None = None
    activation_checkpointing: bool = False
    fsdp: bool = False
    compile: bool | str = "auto"
    cuda_graphs: bool = True
    deterministic: bool = False
    save_minutes: float = 30
    tflops: float | None = None

    @property
    def uses_gpu(self) -> bool:
        return self.gpus > 0 and self.device != "cpu"

    def on_one_core(self) -> Self:
        return replace(self, device="cpu", gpus=0, threads=1)


class FilesUsed(NamedTuple):
    """What users' code was seen to use. Links are not followed, since a file's name counts too."""

    modules: list[str]  # these count by their code,
    data: list[str]  # these by their place and their bytes,
    listed: list[str]  # and these, which it saw in a folder and did not open, by their place


class Description(Settings):
    """What stands for a function in a job's settings."""

    function: str
    settings: dict[str, Any] = {}
    source: str = ""  # of a user's function: the hash of its code and of the files that it reads
    behaviour: str = ""  # a hash of its results on a sample, or a built-in function's version


class Part(NamedTuple):
    """A statement or a file that counts for a user's function."""

    place: str
    digest: str
    doubt: str = ""  # why it counts, if the function does not itself use it


class PlannedFunction(Settings):
    """What a job needs to load a function again. Paths are relative to the project."""

    description: Description
    options: dict[str, Any]  # its keys in the study
    trial_result: str = ""
    code: list[str] = []  # its file, and then the user's modules that this can import
    parts: list[Part] = []
    counts_docstring: bool = False
    used: FilesUsed = FilesUsed([], [], [])
    watched: dict[str, str] = {}  # the state of each file or folder whose change needs a new trial


class Unsuitable(UserError):
    """A job's check found that it cannot be done. The message follows "cannot pretrain raw:"."""


_kinds: dict[str, type["Job"]] = {}


@dataclass(frozen=True, kw_only=True)
class Job:
    kind: ClassVar[str]
    rule: ClassVar[str]  # the Snakemake rule that runs it, which also names its folder in the store
    version: ClassVar[int] = 1  # raise it when the same settings give another result
    # Work that is slow to import is named here as `module:function`, in place of overriding `run`.
    work: ClassVar[str] = ""
    setup: ClassVar[str] = ""  # if it `trains`, the `module:Class` that sets up the loop
    resumes: ClassVar[bool] = False  # whether a new attempt goes on with the files of a killed one
    trains: ClassVar[bool] = False  # whether it trains a model, and saves its state when stopped
    is_scratch: ClassVar[bool] = False  # whether its result is of no use once it has been read
    is_parallel: ClassVar[bool] = False  # whether it gains from more cores or more devices
    is_quick: ClassVar[bool] = False  # whether such jobs of a small model may share a process
    memory_per_byte: ClassVar[float] = 0  # bytes of memory for each byte of text that it reads

    name: str = ""  # starts the name of its folder
    settings: Settings
    files: dict[str, str] = field(default_factory=dict)  # the sha256 of each of the user's files
    functions: dict[str, PlannedFunction] = field(default_factory=dict)  # by name in the study
    resources: JobResources = JobResources()
    # Jobs that do work which this one would otherwise do itself, to the same result. They are no
    # part of the fingerprint, so sharing that work renames nothing.
    shared_work: Annotated[list[str], Role(_SHARED_WORK)] = field(default_factory=list)
    bundled: list[str] = field(default_factory=list)  # jobs that Snakemake runs as part of this
    # In a pack, what each process runs in turn. Else one runs the bundled jobs, and then this one.
    workers: list[list[str]] = field(default_factory=list)
    # A job that was read from a file keeps the id and the version with which it was planned.
    stored_id: str = ""
    stored_version: int = 0

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            first = _kinds.setdefault(cls.kind, cls)
            if (first.__module__, first.__name__) != (cls.__module__, cls.__name__):
                raise ValueError(
                    f"two kinds of job are called '{cls.kind}', and would share results"
                )

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", readable(self.name) or self.kind)

    # What a kind of job overrides

    def run(self, store: "Store") -> Summary:
        """Fill the job's folder."""
        summary: Summary = pkgutil.resolve_name(self.work)(self, store)
        return summary

    def cost(self, jobs: Jobs, store: "Store") -> Cost:
        return Cost()

    def check(self, jobs: Jobs, store: "Store") -> None:
        """Raise for a mistake that is quick to find, before any job of the study starts."""

    def check_slowly(self, jobs: Jobs, store: "Store") -> None:
        """Raise for a mistake that takes too long to find in a dry run."""

    def warm_up(self, store: "Store") -> None:
        """Fill a cache in the process that jobs are forked from. It must start no thread."""

    def pieces(self, store: "Store") -> Pieces:
        """The work in pieces, for a job that calls `results_of_pieces`."""
        raise NotImplementedError

    def items(self, store: "Store") -> Iterator[ItemResult]:
        """The finished job's result for each of its items, for the Python interface."""
        raise NotImplementedError

    def model_config(self, store: "Store") -> Path | None:
        """The configuration of the existing model that it fetches, once that file is here."""
        return None

    def users_files(self) -> list[Path]:
        """The user's files that it reads beside `files` and `functions`, for `l2tlab export`."""
        return []

    @property
    def model_input(self) -> str:
        """The job that made the model which this one scores or goes on training, if any."""
        return ""

    @property
    def follows(self) -> str:
        """The input with which it should share a process, if any."""
        return ""

    @property
    def parts_read(self) -> dict[str, str]:
        """The one file that it reads of an input, by its id, so that no other is checked."""
        return {}

    @property
    def reported_files(self) -> list[str]:
        """Those of its files that a report reads."""
        return []

    @property
    def precision(self) -> str:
        """The number format in which its model computes, as a study names it."""
        return "auto" if self.trains else "fp32"

    @property
    def step_name(self) -> str:
        """What `l2tlab plan` calls jobs of this kind."""
        return self.kind

    # What follows from the fields

    @cached_property
    def stored_settings(self) -> Json:
        """The settings that differ from their defaults, which is all that the fingerprint holds."""
        return self.settings.changed()

    @cached_property
    def inputs(self) -> dict[str, list[str]]:
        """The ids of the jobs that it reads, by the role that they have for it."""
        inputs: dict[str, list[str]] = {}
        for name, role in self.roles().items():
            match getattr(self, name):
                case dict(by_name):
                    inputs |= {f"{role}:{key}": ids for key, ids in by_name.items()}
                case str(id):
                    inputs[role] = [id] if id else []
                case ids:
                    inputs[role] = ids
        return {role: ids for role, ids in inputs.items() if ids}

    @property
    def input_ids(self) -> list[str]:
        return [id for ids in self.inputs.values() for id in ids]

    @cached_property
    def id(self) -> str:
        """The artifact's folder within the store."""
        if self.stored_id:
            return self.stored_id
        inputs = {role: [id[-12:] for id in ids] for role, ids in self.inputs.items()}
        inputs.pop(_SHARED_WORK, None)
        digest = fingerprint([self.kind, self.version, self.stored_settings, inputs])
        return f"{self.rule}/{self.name}-{digest}"

    @property
    def chains(self) -> list[list[str]]:
        """The jobs of each process that its command starts."""
        return self.workers or [[*self.bundled, self.id]]

    @property
    def has_items(self) -> bool:
        return type(self).items is not Job.items

    @property
    def planned_version(self) -> int:
        return self.stored_version or self.version

    @property
    def paths(self) -> list[Path]:
        """The job's files, sorted by hash so that renaming one cannot change what a limit keeps."""
        return [Path(path) for path in sorted(self.files, key=self.files.__getitem__)]

    def record(self) -> Json:
        record: Json = {"kind": self.kind, "id": self.id, "version": self.planned_version}
        for name, adapter in self._adapters().items():
            value = getattr(self, name)
            record[name] = adapter.dump_python(value, mode="json", exclude_defaults=True)
        return record

    @staticmethod
    def from_record(record: Json) -> "Job":
        kind = kind_of_job(record["kind"])
        adapters = {name: one for name, one in kind._adapters().items() if name in record}
        values = {name: one.validate_python(record[name]) for name, one in adapters.items()}
        return kind(**values, stored_id=record["id"], stored_version=record["version"])

    @classmethod
    @functools.cache
    def field_types(cls) -> dict[str, Any]:
        hints = typing.get_type_hints(cls, include_extras=True)
        return {f.name: hints[f.name] for f in fields(cls) if not f.name.startswith("stored_")}

    @classmethod
    @functools.cache
    def _adapters(cls) -> dict[str, TypeAdapter[Any]]:
        return {name: TypeAdapter(hint) for name, hint in cls.field_types().items()}

    @classmethod
    @functools.cache
    def roles(cls) -> dict[str, str]:
        """The role of each field that holds inputs, by the field's name."""
        return {
            name: mark.name or name
            for name, hint in cls.field_types().items()
            for mark in getattr(hint, "__metadata__", ())
            if isinstance(mark, Role)
        }

    @classmethod
    def among(cls, jobs: Jobs) -> list[Self]:
        return [job for job in jobs.values() if isinstance(job, cls)]

    @classmethod
    def finished_in(cls, store: "Store", id: str) -> Self:
        return cls.at({id: store.finished_job(id)}, id)

    @classmethod
    def at(cls, jobs: Jobs, id: str) -> Self:
        """Look up a job that is known to be of this kind."""
        job = jobs[id]
        assert isinstance(job, cls)
        return job


def all_kinds() -> dict[str, type[Job]]:
    import_declarations()
    return _kinds


def kind_of_job(name: str) -> type[Job]:
    if name not in _kinds and name not in all_kinds():
        raise UserError(unknown("kind of job", name, _kinds))
    return _kinds[name]


def first_model(job: Job, jobs: Jobs) -> Job:
    """Follow a job's model back to the job that first made or downloaded it."""
    while job.model_input:
        job = jobs[job.model_input]
    return job


def readable(name: str) -> str:
    """Turn any text into something that can start a folder's name."""
    return re.sub(r"[^A-Za-z0-9_.+-]+", "_", name).lstrip("_.-")[:70].rstrip("_.-")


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
