"""Declares the stages from a source of text to streams of tokens, with their settings and costs."""

import math
from pathlib import Path
from typing import Any

from pydantic import ConfigDict

from l2tlab.core.job import HEAD_START, Cost, Job, Jobs, Stage
from l2tlab.core.planned_functions import Description
from l2tlab.core.records import format_of, is_compressed
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.data.pseudo_schema import Pseudo
from l2tlab.data.schema import Formal, Grammar, Sharding, TokenizerTraining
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
_COMPRESSION = 3
_HUB_COMPRESSION = 2  # most Parquet on the hub is compressed with Snappy
_SHARDED_PER_HOUR, _READ_PER_HOUR = 1e11, 1e12  # bytes of text
_GRAMMAR_DOCUMENT_BYTES = 550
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


class GrammarSettings(Settings):
    """Exactly one of these is set, to choose a corpus, minimal pairs or tagged sentences."""

    documents: int = 0
    pairs: int = 0  # of each paradigm
    tagged: str = ""  # the split to write with gold tags


class LabelledSequences(Settings):
    cells: dict[str, float]
    items: int
    split: str


class PseudoSettings(Settings):
    """The job writes the language's corpus or, given `task`, a set for its classification task."""

    pseudo: Pseudo
    task: LabelledSequences | None = None


class ShardSettings(Sharding):
    content: Content | None = None
    gutenberg: bool = False  # release da1ac76 kept the licence of such books


class ShardPartSettings(ShardSettings):
    """One of the jobs that share the work of sharding a large corpus."""

    part: int
    parts: int


class TokenizerSettings(TokenizerTraining):
    pseudo: Pseudo | None = None  # the language whose words are the tokens
    spelling: str = AS_WRITTEN


class TransformSettings(Settings):
    transforms: list[Description]
    shard: int
    language: str
    seed: int
    utterances: Utterances = False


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
    tasks: dict[str, Any] = {}  # the behaviour hash and the settings of each
    examples: ExampleSettings | None = None
    language: str | None = None
    seed: int | None = None
    sentences: int = 1  # the version of the rules that split sentences
    utterances: Utterances = False
    keeps_short: bool = False  # whether raw text keeps the chunks that are too short for a task


class SearchSettings(Settings):
    """Any key is allowed, since only the evaluation that owns the test set can read them."""

    model_config = ConfigDict(extra="allow")


def corpus_bytes(job: Job, jobs: Jobs) -> float:
    """Give the size of the training text that a job reads, or 0 if it reads none."""
    return float(sum(jobs[id].resources["text_bytes"] for id in job.inputs.get("shards", [])))


def stream_tokens(stream: Job[StreamSettings], text_bytes: float) -> float:
    return text_bytes / BYTES_PER_TOKEN * _GROWTH.get(stream.settings.objective, 1.1)


def _source_bytes(shards: Job, jobs: Jobs, store: Store) -> float | None:
    """Estimate how much text a corpus has, or give None until it is downloaded."""
    if not shards.files:
        source = jobs[shards.input("source")]
        if source.stage in (GRAMMAR, PSEUDO, FORMAL):
            own = source.settings
            return generated_bytes(own.pseudo if source.stage is PSEUDO else own)
        if not store.is_finished(source.id):
            return source.local.get("text_bytes") or None
        if source.stage is DATASET:
            return float(store.summary(source.id)["bytes"])
    return text_bytes_of(store.source_files(shards, "source"))


def generated_bytes(source: Grammar | GrammarSettings | Pseudo | Formal | None) -> float:
    if isinstance(source, Pseudo):
        tokens = 2 * source.sequences * source.length
        return BYTES_PER_TOKEN * tokens * (1 if source.spelling == "single" else 2)
    if isinstance(source, Formal):
        return 2 * source.documents * source.length
    return source.documents * _GRAMMAR_DOCUMENT_BYTES if source else 0


def text_bytes_of(paths: list[Path]) -> float:
    return sum(p.stat().st_size * (_COMPRESSION if holds_compressed_text(p) else 1) for p in paths)


def holds_compressed_text(path: Path) -> bool:
    return is_compressed(path) or format_of(path) == "parquet"


def _dataset_cost(job: Job[DatasetSettings], jobs: Jobs, store: Store) -> Cost:
    if job.settings.whole_rows:
        return Cost()
    local = sum(path.stat().st_size for path in job.paths) * _HUB_COMPRESSION
    size = min(filter(None, [job.settings.max_bytes, local]), default=_UNKNOWN_CORPUS_BYTES)
    disk = size / _HUB_COMPRESSION
    return Cost(hours=disk / DOWNLOAD_RATE / 3600, disk_bytes=disk)


def _shards_cost(job: Job[ShardSettings], jobs: Jobs, store: Store) -> Cost:
    if store.is_finished(job.id):
        known, limit = store.summary(job.id)["training_bytes"], None
    else:
        known, limit = _source_bytes(job, jobs, store), job.settings.max_bytes
    size = min(filter(None, [known, limit]), default=_UNKNOWN_CORPUS_BYTES)
    cost = Cost(text_bytes=size, is_guess=known is None and not limit)
    if HEAD_START in job.inputs:  # it links to the shards, and reads them for their checksums
        return cost._replace(hours=size / _READ_PER_HOUR)
    disk, passing = size / _COMPRESSION, size / _COMPRESSION + size / job.settings.shards
    return cost._replace(hours=2 * size / _SHARDED_PER_HOUR, disk_bytes=disk, passing_bytes=passing)


def _partition_cost(job: Job[ShardPartSettings], jobs: Jobs, store: Store) -> Cost:
    size = _source_bytes(job, jobs, store) or job.settings.max_bytes or _UNKNOWN_CORPUS_BYTES
    part, parts = job.settings.part, job.settings.parts
    # The work is divided by file. Until the download, there may be only as many as reach this part.
    share, most = (1.0, 1.0) if job.files else (1 / parts, max(1 / (part + 1), 2 / parts))
    if not job.files and store.is_finished(source := job.input("source")):
        files = len(store.summary(source).get(HUB_FILES) or store.source_files(job, "source"))
        share = most = len(range(part, files, parts)) / files
    hours, most_hours = (size * one / _SHARDED_PER_HOUR for one in (share, most))
    disk = size * share / _COMPRESSION
    return Cost(text_bytes=size * share, hours=hours, most_hours=most_hours, disk_bytes=disk)


def _partitioned_bytes(job: Job, jobs: Jobs) -> float:
    return float(sum(jobs[id].resources["text_bytes"] for id in job.inputs["partitions"]))


def _cut_cost(job: Job[Sharding], jobs: Jobs, store: Store) -> Cost:
    size = _partitioned_bytes(job, jobs)
    is_cut = size > 1.001 * (job.settings.max_bytes or size)
    return Cost(text_bytes=size / job.settings.shards, hours=is_cut * size / _READ_PER_HOUR)


def _sorting_cost(job: Job[ShardPartSettings], jobs: Jobs, store: Store) -> Cost:
    size = _partitioned_bytes(job, jobs) / job.settings.parts
    kept = min(size, (jobs[job.input("cut")].settings.max_bytes or math.inf) / job.settings.parts)
    hours, disk = size / _SHARDED_PER_HOUR, kept / _COMPRESSION
    return Cost(text_bytes=size, hours=hours, disk_bytes=disk, passing_bytes=size)


def _tokenizer_cost(job: Job[TokenizerSettings], jobs: Jobs, store: Store) -> Cost:
    size = min(corpus_bytes(job, jobs), job.settings.max_bytes)
    return Cost(text_bytes=size, hours=size / 2e9)


def _shard_bytes(job: Job, jobs: Jobs) -> float:
    """Give the size of the one shard that a job reads. A transform's result is one shard."""
    source = jobs[job.input("shards")]
    return corpus_bytes(job, jobs) / (source.settings.shards if source.stage is SHARDS else 1)


def _bytes_per_hour(job: Job[TransformSettings] | Job[StreamSettings]) -> float:
    is_segmented = job.settings.language and load_language(job.local["language"]).segmenter
    return 2e8 if is_segmented else 2e9


def _transform_cost(job: Job[TransformSettings], jobs: Jobs, store: Store) -> Cost:
    size = _shard_bytes(job, jobs)
    hours = len(job.settings.transforms) * size / _bytes_per_hour(job)
    if store.is_finished(job.id):  # what it kept, for the estimates of the jobs that read it
        size = store.summary(job.id)["training_bytes"]
    return Cost(text_bytes=size, hours=hours, disk_bytes=size / _COMPRESSION)


def _stream_cost(job: Job[StreamSettings], jobs: Jobs, store: Store) -> Cost:
    (low, high), limit = job.settings.part, job.settings.source_tokens
    size = _shard_bytes(job, jobs) * (high - low)
    size = size if limit is None else min(size, BYTES_PER_TOKEN * limit)
    hours = size / _bytes_per_hour(job)
    return Cost(text_bytes=size, hours=hours, disk_bytes=3 * stream_tokens(job, size))


def _search_cost(job: Job[SearchSettings], jobs: Jobs, store: Store) -> Cost:
    sources, size = [jobs[id] for id in job.inputs["shards"]], corpus_bytes(job, jobs)
    shards = sum(one.settings.shards if one.stage is SHARDS else 1 for one in sources)
    return Cost(text_bytes=size, hours=size / 1e10, pieces=shards)


DATASET = Stage(
    "dataset",
    "download",
    DatasetSettings,
    "l2tlab.data.sources:download_dataset",
    _dataset_cost,
    resumes=True,
    try_source="l2tlab.core.hub:try_repository",
)
GRAMMAR = Stage("grammar", "download", GrammarSettings, "l2tlab.data.grammar.stage:write_grammar")
PSEUDO = Stage("pseudo", "download", PseudoSettings, "l2tlab.data.pseudo.stage:write_pseudo")
FORMAL = Stage("formal", "download", Formal, "l2tlab.data.formal:write_formal")
_INDEX_MEMORY = 0.05  # for an index of one shard's documents, and its sorting
PARTITION = Stage(
    "partition",
    "shard",
    ShardPartSettings,
    "l2tlab.data.sharding:make_partition",
    _partition_cost,
    is_scratch=True,
)
CUT = Stage(
    "cut",
    "shard",
    Sharding,
    "l2tlab.data.sharding:make_cut",
    _cut_cost,
    is_scratch=True,
    memory_per_byte=_INDEX_MEMORY,
)
SORT = Stage(
    "sort",
    "shard",
    ShardPartSettings,
    "l2tlab.data.sharding:make_shard",
    _sorting_cost,
    is_scratch=True,
    memory_per_byte=_INDEX_MEMORY,
)
SHARDS = Stage(
    "shards",
    "shard",
    ShardSettings,
    "l2tlab.data.sharding:make_shards",
    _shards_cost,
    memory_per_byte=0.01,
    check="l2tlab.data.sharding:check_files",
)
TRANSFORM = Stage(
    "transform",
    "shard",
    TransformSettings,
    "l2tlab.data.transforms.stage:transform_shard",
    _transform_cost,
)
COUNT = Stage("count", "generate", CountSettings, "l2tlab.data.counting:count_tokens")
TOKENIZER = Stage(
    "tokenizer",
    "tokenizer",
    TokenizerSettings,
    "l2tlab.data.tokenizer:make_tokenizer",
    _tokenizer_cost,
    is_parallel=True,
    memory_per_byte=8,  # for the text's distinct words
)
STREAM = Stage(
    "stream",
    "generate",
    StreamSettings,
    "l2tlab.data.streams:generate",
    _stream_cost,
    is_parallel=True,
    report_files=lambda settings: [SAMPLES_FILE] * (settings.shard < SAMPLED_SHARDS),
)
SEARCH = Stage(
    "contamination",
    "evaluate",
    SearchSettings,
    "l2tlab.data.contamination:search",
    _search_cost,
    version=2,
    resumes=True,
    pieces="l2tlab.data.contamination:search_each_shard",
)
