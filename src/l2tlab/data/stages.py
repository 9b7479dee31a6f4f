"""The jobs that lead from a source of text to streams of tokens, with their settings and costs."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from l2tlab.core.downloads import COMPRESSION, DownloadJob, holds_compressed_text, text_bytes_of
from l2tlab.core.hub import try_repository
from l2tlab.core.job import Cost, Description, Input, InputList, Job, Jobs, Json
from l2tlab.core.records import user_path
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.data.schema import HELD_OUT, Pseudo, Sharding, TokenizerTraining, shard_name
from l2tlab.data.sources import check_files
from l2tlab.data.spelling import AS_WRITTEN
from l2tlab.objectives.examples import ExampleSettings
from l2tlab.objectives.language import Utterances, load_language

BYTES_PER_TOKEN = 4
SAMPLES_FILE, SAMPLED_SHARDS = "samples.json", 4  # the examples that the report shows
HUB_FILES = "hub"  # the folder of a dataset's own files, and the key of the summary that lists them
SEEN = "seen"  # the inputs of this role are searches, whose finds a job leaves out of its scores
LEFT_OUT = "left_out"  # this key of such a job's summary counts those items
PARTITION_INDEX = "shards.npy"
DOWNLOAD_RATE = 1e8  # the bytes a second that estimates assume
_HUB_COMPRESSION = 2  # most Parquet on the hub is compressed with Snappy
_SHARDED_PER_HOUR, _READ_PER_HOUR = 1e11, 1e12  # bytes of text
_UNKNOWN_CORPUS_BYTES = 10**10
# The tokens that an objective writes for each one it reads: 2 if it answers with the whole chunk.
_GROWTH = {"masked_char": 3.2, "space": 2.2, "typo": 2.2, "l2t": 1.7, "raw": 1.0}
_GROWTH |= dict.fromkeys(["masked_word", "random", "shuffle", "reordering", "punctuation"], 2.0)

Content = list[list[str]]  # the sha256 and the format of each local file, sorted


class DatasetSettings(Settings):
    name: str = ""  # on the hub
    content: dict[str, str] | None = None  # of a local folder: each file's sha256
    config: str | None = None
    split: str | None = None
    revision: str | None = None
    whole_rows: bool = False  # False keeps only the text column
    text_column: str = "text"
    max_bytes: int | None = None
    spread: bool = False  # whether the limit takes text from all over the files, or their start


class ShardSettings(Sharding):
    content: Content | None = None


class ShardPartSettings(ShardSettings):
    """One of the jobs that share the work of sharding a large corpus."""

    part: int
    parts: int


class TokenizerSettings(TokenizerTraining):
    pseudo: Pseudo | None = None  # the language whose words are the tokens
    spelling: str = AS_WRITTEN
    function: Description | None = None  # which makes it, in place of the usual BPE


class TransformSettings(Settings):
    transforms: list[Description]
    shard: int
    language: str
    seed: int
    utterances: Utterances = False
    held_out_bytes: int = 0  # if it has any, it reads so much held-out text in place of the shard


class OrderSettings(Settings):
    shard: int
    function: Description | None = None
    # For the corpus's own order: how it is read, and the sha256 or the name of each file in turn.
    corpus: Sharding | None = None
    file_order: list[str] = []


class CountSettings(Settings):
    language: str  # its rules say what a word is


class StreamSettings(Settings):
    objective: str
    shard: int
    part: tuple[float, float]  # the interval of the documents' hashes that it reads
    sequence_length: int
    source_tokens: int | None = None
    scrambled: bool = False
    packing: str = "run_on"
    # The rest applies to text that is cut into chunks, which is all but raw text that runs on.
    tasks: dict[str, Json] = {}  # the behaviour hash and the settings of each
    examples: ExampleSettings | None = None
    language: str | None = None
    seed: int | None = None
    utterances: Utterances = False
    keeps_short: bool = False  # whether raw text keeps the chunks that are too short for a task


def language_files(language: str) -> list[Path]:
    """The user's file that describes a language, if the language is not built in."""
    return [user_path(language)] if language.endswith((".yaml", ".yml")) else []


def corpus_bytes(job: Job, jobs: Jobs) -> float:
    """The size of the training text that a job reads, or 0 if it reads none."""
    return float(sum(jobs[id].resources.text_bytes for id in job.inputs.get("shards", [])))


@dataclass(frozen=True, kw_only=True)
class DatasetJob(DownloadJob):
    kind, work = "dataset", "l2tlab.data.hub_datasets:download_dataset"
    resumes = True

    settings: DatasetSettings
    folder: str = ""  # if the dataset is a local one

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        if self.settings.whole_rows:
            return Cost()
        local = sum(path.stat().st_size for path in self.paths) * _HUB_COMPRESSION
        size = min(filter(None, [self.settings.max_bytes, local]), default=_UNKNOWN_CORPUS_BYTES)
        disk = size / _HUB_COMPRESSION
        return Cost(hours=disk / DOWNLOAD_RATE / 3600, disk_bytes=disk)

    def try_source(self) -> None:
        try_repository("dataset", self.settings.name, self.settings.revision)

    def text_bytes(self, store: Store) -> float | None:
        return float(store.summary(self.id)["bytes"]) if store.is_finished(self.id) else None

    def divisible(self) -> tuple[float, int | None]:
        return 0 if self.files else math.inf, self.settings.max_bytes

    def describe(self, store: Store) -> str:
        settings = self.settings
        if not settings.name:
            return "a local dataset"
        text = f"`{settings.name}`"
        if settings.max_bytes:
            part = "a sample across the files" if settings.spread else "the first rows"
            text = f"{part} of {text}"
        if settings.config:
            text += f" (subset `{settings.config}`)"
        if store.is_finished(self.id):
            text += f", at revision `{store.summary(self.id)['revision'][:12]}`"
        return text


def _source_bytes(job: "ShardsJob | PartitionJob", jobs: Jobs, store: Store) -> float | None:
    """Estimate how much text a corpus has, or give None until it is downloaded."""
    if job.files:
        return text_bytes_of(job.paths)
    return DownloadJob.at(jobs, job.source).text_bytes(store)


@dataclass(frozen=True, kw_only=True)
class PartitionJob(Job):
    kind, rule, work = "partition", "shard", "l2tlab.data.sharding:make_partition"
    version = 2
    is_scratch = True

    settings: ShardPartSettings
    source: Input = ""

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        size = _source_bytes(self, jobs, store) or self.settings.max_bytes or _UNKNOWN_CORPUS_BYTES
        part, parts = self.settings.part, self.settings.parts
        # The work is divided by file. Until the download, there may be only as many as reach here.
        share, most = (1.0, 1.0) if self.files else (1 / parts, max(1 / (part + 1), 2 / parts))
        if not self.files and store.is_finished(self.source):
            files = store.summary(self.source).get(HUB_FILES) or store.downloaded_files(self.source)
            share = most = len(range(part, len(files), parts)) / len(files)
        hours, most_hours = (size * one / _SHARDED_PER_HOUR for one in (share, most))
        disk = size * share / COMPRESSION
        return Cost(text_bytes=size * share, hours=hours, most_hours=most_hours, disk_bytes=disk)


@dataclass(frozen=True, kw_only=True)
class _IndexJob(Job):
    """A step of sharding that reads the index of each partition."""

    rule = "shard"
    is_scratch = True
    memory_per_byte = 0.05  # for an index of one shard's documents, and its sorting

    partitions: InputList

    @property
    def parts_read(self) -> dict[str, str]:
        return dict.fromkeys(self.partitions, PARTITION_INDEX)

    def partitioned_bytes(self, jobs: Jobs) -> int:
        return sum(jobs[id].resources.text_bytes for id in self.partitions)


@dataclass(frozen=True, kw_only=True)
class CutJob(_IndexJob):
    kind, work = "cut", "l2tlab.data.sharding:make_cut"

    settings: Sharding

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        size = self.partitioned_bytes(jobs)
        is_cut = size > 1.001 * (self.settings.max_bytes or size)
        hours = size / _READ_PER_HOUR if is_cut else 0
        return Cost(text_bytes=size / self.settings.shards, hours=hours)


@dataclass(frozen=True, kw_only=True)
class SortJob(_IndexJob):
    kind, work = "sort", "l2tlab.data.sharding:make_shard"

    settings: ShardPartSettings
    cut: Input

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        size = self.partitioned_bytes(jobs) / self.settings.parts
        limit = CutJob.at(jobs, self.cut).settings.max_bytes or math.inf
        kept = min(size, limit / self.settings.parts)
        hours, disk = size / _SHARDED_PER_HOUR, kept / COMPRESSION
        return Cost(text_bytes=size, hours=hours, disk_bytes=disk, passing_bytes=size)


@dataclass(frozen=True, kw_only=True)
class TextJob(Job):
    """A job whose result is shards of training text."""

    rule = "shard"

    corpus: str = ""  # in words, such as "the corpus of raw"

    @property
    def shard_count(self) -> int:
        return 1

    @property
    def original(self) -> str:
        """The job that holds the same text before any transform."""
        return self.id

    def most_tokens(self, store: Store) -> float | None:
        """A bound, if there is one: each token is at least a byte, and each document adds one."""
        return None


@dataclass(frozen=True, kw_only=True)
class ShardsJob(TextJob):
    kind, work = "shards", "l2tlab.data.sharding:make_shards"
    version = 2
    memory_per_byte = 0.01

    settings: ShardSettings
    source: Input = ""  # the download, unless it reads local files

    @property
    def shard_count(self) -> int:
        return self.settings.shards

    def check(self, jobs: Jobs, store: Store) -> None:
        if self.files:
            check_files(self.paths, self.settings)

    def most_tokens(self, store: Store) -> float | None:
        if store.is_finished(self.id):
            summary = store.summary(self.id)
            return float(summary["training_bytes"] + summary["training_documents"])
        if self.settings.max_bytes:
            return 2 * self.settings.max_bytes
        if self.files and not any(map(holds_compressed_text, self.paths)):
            return sum(path.stat().st_size + 1 for path in self.paths)
        return None

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        if store.is_finished(self.id):
            known, limit = store.summary(self.id)["training_bytes"], None
        else:
            known, limit = _source_bytes(self, jobs, store), self.settings.max_bytes
        size = min(filter(None, [known, limit]), default=_UNKNOWN_CORPUS_BYTES)
        cost = Cost(text_bytes=size, is_guess=known is None and not limit)
        if self.shared_work:  # it links to the shards, and reads them for their checksums
            return cost._replace(hours=size / _READ_PER_HOUR)
        disk, hours = size / COMPRESSION, 2 * size / _SHARDED_PER_HOUR
        passing = disk + size / self.settings.shards
        return cost._replace(hours=hours, disk_bytes=disk, passing_bytes=passing)


@dataclass(frozen=True, kw_only=True)
class _ShardReader(Job):
    """A job that reads one shard in its language."""

    settings: TransformSettings | StreamSettings
    shards: Input
    language: str  # as the study names it

    @property
    def file_read(self) -> str:
        return shard_name(self.settings.shard)

    @property
    def parts_read(self) -> dict[str, str]:
        return {self.shards: self.file_read}

    def users_files(self) -> list[Path]:
        return language_files(self.language)

    def shard_bytes(self, jobs: Jobs) -> float:
        source = TextJob.at(jobs, self.shards)
        return source.resources.text_bytes / source.shard_count

    @property
    def bytes_per_hour(self) -> float:
        is_segmented = self.settings.language and load_language(self.language).segmenter
        return 2e8 if is_segmented else 2e9


@dataclass(frozen=True, kw_only=True)
class TransformJob(_ShardReader, TextJob):
    kind, work = "transform", "l2tlab.data.transforms:transform_shard"

    settings: TransformSettings
    names: list[str]  # of its transforms in the study

    @property
    def original(self) -> str:
        return self.shards

    @property
    def file_read(self) -> str:
        return HELD_OUT if self.settings.held_out_bytes else super().file_read

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        size = self.settings.held_out_bytes or self.shard_bytes(jobs)
        hours = len(self.settings.transforms) * size / self.bytes_per_hour
        if store.is_finished(self.id):  # what it kept, for the estimates of the jobs that read it
            size = store.summary(self.id)["training_bytes"]
        return Cost(text_bytes=size, hours=hours, disk_bytes=size / COMPRESSION)


@dataclass(frozen=True, kw_only=True)
class OrderJob(Job):
    """Gives each document of a shard the key by which streams sort it."""

    kind, rule, work = "order", "shard", "l2tlab.data.order:make_keys"

    settings: OrderSettings
    shards: Input
    source: Input = ""  # the download, in which the corpus's own order is looked up

    @property
    def parts_read(self) -> dict[str, str]:
        return {self.shards: shard_name(self.settings.shard)}

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        text = TextJob.at(jobs, self.shards)
        size = text.resources.text_bytes / text.shard_count
        if corpus := self.settings.corpus:  # each shard's job reads the whole source
            return Cost(text_bytes=size, hours=size * corpus.shards / _SHARDED_PER_HOUR)
        return Cost(text_bytes=size, hours=size / 2e9)


@dataclass(frozen=True, kw_only=True)
class StreamJob(_ShardReader):
    kind, rule, work = "stream", "generate", "l2tlab.data.streams:generate"
    version = 2
    is_parallel = True

    settings: StreamSettings
    tokenizer: Input
    order: Input = ""  # the keys of its documents, unless they are to be shuffled
    objectives: dict[str, Json] = field(default_factory=dict)  # the arm's key of that name

    @property
    def reported_files(self) -> list[str]:
        return [SAMPLES_FILE] if self.settings.shard < SAMPLED_SHARDS else []

    def behaviour(self) -> dict[str, Json]:
        """What its tasks do with today's code, which must be what they did when it was planned."""
        from l2tlab.objectives.behaviour import describe

        examples = self.settings.examples or ExampleSettings()
        return describe(self.settings.objective, self.objectives, examples, self.language)

    def warm_up(self, store: Store) -> None:
        # A user's code must not run in the server, and a segmenter's library may start threads.
        if (
            self.settings.tasks
            and not self.functions
            and not load_language(self.language).segmenter
        ):
            self.behaviour()

    def expected_tokens(self, text_bytes: float) -> float:
        return text_bytes / BYTES_PER_TOKEN * _GROWTH.get(self.settings.objective, 1.1)

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        (low, high), limit = self.settings.part, self.settings.source_tokens
        size = self.shard_bytes(jobs) * (high - low)
        if limit is not None:
            size = min(size, BYTES_PER_TOKEN * limit)
        hours = size / self.bytes_per_hour
        return Cost(text_bytes=size, hours=hours, disk_bytes=3 * self.expected_tokens(size))


@dataclass(frozen=True, kw_only=True)
class CountJob(Job):
    kind, rule, work = "count", "generate", "l2tlab.data.streams:count_tokens"

    settings: CountSettings
    shards: Input
    tokenizer: Input
    language: str  # as the study names it

    def users_files(self) -> list[Path]:
        return language_files(self.language)


@dataclass(frozen=True, kw_only=True)
class TokenizerJob(Job):
    kind, rule, work = "tokenizer", "tokenizer", "l2tlab.data.tokenizer:make_tokenizer"
    is_parallel = True
    memory_per_byte = 8  # for the text's distinct words

    settings: TokenizerSettings
    shards: InputList = field(default_factory=list)  # the text that it learns
    source: Input = ""  # or else the download of an existing tokenizer

    def cost(self, jobs: Jobs, store: Store) -> Cost:
        size = min(corpus_bytes(self, jobs), self.settings.max_bytes)
        return Cost(text_bytes=size, hours=size / 2e9)
