"""Splits a corpus into shards, in the order of its documents' hashes.

Separate digits of a document's hash decide its order, its shard, whether it is held out, and its
side in the Disjoint scenario. So none of these depends on the order of files or rows, nor on how
the work is divided. There are three steps, which are jobs of their own for a large corpus:

1. A partition groups the documents of some files by shard.
2. The cut says which hashes are within the size limit, and which are held out.
3. Each shard takes its documents from every partition, and sorts them.

The copies of a repeated document are held out together, so that none is both trained and tested on.
Their other digits are drawn anew, or they would all stand in one place and on one side.
"""

import itertools
import os
import tempfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

from l2tlab.core.checksums import check_intact
from l2tlab.core.downloads import DownloadJob
from l2tlab.core.errors import PermanentError, UserError
from l2tlab.core.files import link_or_copy
from l2tlab.core.job import Summary
from l2tlab.core.store import Store
from l2tlab.data.hub_datasets import read_texts
from l2tlab.data.schema import HELD_OUT, Sharding, shard_name
from l2tlab.data.shards import read_shard, write_shard
from l2tlab.data.sources import in_groups, read_documents
from l2tlab.data.spelling import respelt
from l2tlab.data.stages import (
    HUB_FILES,
    PARTITION_INDEX,
    CutJob,
    OrderJob,
    PartitionJob,
    ShardsJob,
    SortJob,
)
from l2tlab.objectives.documents import text_id

_PARTITION = "documents.parquet"
_SCHEMA = pyarrow.schema(
    {"id": pyarrow.binary(16), "bytes": pyarrow.int64(), "text": pyarrow.large_binary()}
)
_BUFFERED_CHARACTERS = 50_000_000
_ENTRY = np.dtype([("id", "V16"), ("offset", np.int64), ("bytes", np.int64), ("is_copy", bool)])
_HIGHEST_ID, _BUCKETS = "f" * 32, 2**16
_HELD_OUT_DIGITS = slice(16, 24)
OF_THE_TEXT = slice(8, 24)  # the digits that all copies of a document share


def make_shards(job: ShardsJob, store: Store) -> Summary:
    folder, corpus = store.folder(job.id), job.settings
    with tempfile.TemporaryDirectory(dir=folder) as name:
        parts = {store.folder(id): store.summary(id) for id in job.shared_work}
        if not parts:  # the corpus is small, so this job takes all three steps itself
            scratch = Path(name)
            read = _partition(readers_of(job, corpus, store), corpus.shards, scratch)
            cut = _cut({scratch: read}, corpus, next(iter(job.files), "its source"))
            for shard in range(corpus.shards):
                (part := scratch / str(shard)).mkdir()
                parts[part] = _sort_shard([scratch], corpus, shard, cut, part)
        held_out = (row for part in parts for row in read_shard(part / HELD_OUT))
        write_shard(folder / HELD_OUT, held_out)
        for shard, part in enumerate(parts):
            link_or_copy(part / shard_name(shard), folder / shard_name(shard))
    counts: Counter[str] = Counter(empty=0, duplicates=0, past_size_limit=0)
    for summary in parts.values():
        counts.update(summary)
    if not counts["training_documents"]:
        raise UserError(
            f"the corpus has {counts['held_out_documents']} distinct document(s), and none is left "
            "once some are held out. A text file is one document, unless corpus.text_split is "
            "`book`, `paragraph` or `line`."
        )
    return dict(counts)


def make_partition(job: PartitionJob, store: Store) -> Summary:
    readers, settings = readers_of(job, job.settings, store), job.settings
    readers = readers if job.files else readers[settings.part :: settings.parts]
    return _partition(readers, settings.shards, store.folder(job.id))


def make_cut(job: CutJob, store: Store) -> Summary:
    partitions = {store.folder(id): store.summary(id) for id in job.partitions}
    return _naming_damage(job, store, lambda: _cut(partitions, job.settings, "its source"))


def make_shard(job: SortJob, store: Store) -> Summary:
    partitions = list(map(store.folder, job.partitions))
    where = job.settings, job.settings.part, store.summary(job.cut), store.folder(job.id)
    return _naming_damage(job, store, lambda: _sort_shard(partitions, *where))


def _naming_damage(job: CutJob | SortJob, store: Store, work: Callable[[], Summary]) -> Summary:
    """Each job reads only a slice of a partition, which Parquet's own checksums cover."""
    try:
        return work()
    except (OSError, pyarrow.ArrowException):
        for id in job.partitions:
            check_intact(store, id)
        raise


def _partition(readers: Iterable[Iterable[str]], shards: int, folder: Path) -> Summary:
    """Write documents in row groups of one shard each, and an index of whose each group is."""
    summary = {"documents_read": 0, "empty": 0, "bytes": 0, "lowest_draw": 2**32}
    index, texts = [], itertools.chain(*readers)
    options = {"use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    with pyarrow.parquet.ParquetWriter(
        folder / _PARTITION, _SCHEMA, compression="zstd", **options
    ) as writer:
        for buffered in in_groups(texts, _BUFFERED_CHARACTERS, lambda text: len(text) + 300):
            rows: dict[int, list[dict[str, object]]] = {}
            summary["documents_read"] += len(buffered)
            summary["empty"] += buffered.count("")
            for text in filter(None, buffered):
                id, data = text_id(text), text.encode()
                row = {"id": bytes.fromhex(id), "bytes": len(data), "text": data}
                rows.setdefault(int(id[8:16], 16) % shards, []).append(row)
                summary["bytes"] += len(data)
                summary["lowest_draw"] = min(summary["lowest_draw"], _draw(id))
            for shard, of_shard in rows.items():
                writer.write_table(pyarrow.Table.from_pylist(of_shard, _SCHEMA), len(of_shard))
                index.append(shard)
    np.save(folder / PARTITION_INDEX, np.array(index, np.int64))
    return summary


def _draw(id: str) -> int:
    """The number below 2**32 that decides whether a document is held out."""
    return int(id[_HELD_OUT_DIGITS], 16)


def _row_groups(partitions: Iterable[Path], shard: int, *columns: str) -> Iterator[pyarrow.Table]:
    for folder in partitions:
        file = pyarrow.parquet.ParquetFile(folder / _PARTITION, page_checksum_verification=True)
        for group in np.flatnonzero(np.load(folder / PARTITION_INDEX) == shard).tolist():
            yield file.read_row_group(group, list(columns), use_threads=False)


def _index(groups: Iterable[pyarrow.Table], deduplicate: bool) -> tuple[np.ndarray, int]:
    """Each document's id and place, in order of id, and the number of duplicates dropped."""
    found = [np.zeros(0, _ENTRY)]
    for group in groups:
        found.append(np.zeros(len(group), _ENTRY))
        found[-1]["id"] = np.frombuffer(b"".join(group["id"].to_pylist()), "V16")
        found[-1]["bytes"] = group["bytes"].to_numpy()
    entries = np.concatenate(found)
    entries["offset"] = entries["bytes"].cumsum() - entries["bytes"]
    _, first, counts = np.unique(entries["id"], return_index=True, return_counts=True)
    if deduplicate:
        return entries[first], len(entries) - len(first)
    index = np.repeat(entries[first], counts)
    copy_numbers = np.arange(len(index)) - np.repeat(counts.cumsum() - counts, counts)
    index["is_copy"] = copy_numbers > 0
    for place in np.flatnonzero(copy_numbers):
        id = index["id"][place].tobytes().hex()
        drawn = text_id(f"{id} {copy_numbers[place]}")
        index["id"][place] = bytes.fromhex(drawn[:8] + id[OF_THE_TEXT] + drawn[24:])
    return index[np.argsort(index["id"], kind="stable")], 0


def _cut(partitions: dict[Path, Summary], corpus: Sharding, name: str) -> Summary:
    read, empty, size = (
        sum(one[key] for one in partitions.values()) for key in ("documents_read", "empty", "bytes")
    )
    if not size:
        raise PermanentError(f"the corpus is empty: {name} holds no text")
    last, lowest = _HIGHEST_ID, min(one["lowest_draw"] for one in partitions.values())

    def indexes() -> Iterator[np.ndarray]:
        for shard in range(corpus.shards):
            yield _index(_row_groups(partitions, shard, "id", "bytes"), corpus.deduplicate)[0]

    if corpus.max_bytes and size > corpus.max_bytes:
        last = _last_id_within(corpus.max_bytes, indexes)
        ids = (id.tobytes().hex() for index in indexes() for id in index["id"][~index["is_copy"]])
        lowest = min((_draw(id) for id in ids if id <= last), default=0)
    # In a small corpus no hash may fall below the share. The nearest one is then held out.
    threshold = max(corpus.held_out * 2**32, lowest) if corpus.held_out else -1
    return {"last_id": last, "threshold": threshold, "documents_read": read, "empty": empty}


def _last_id_within(max_bytes: int, indexes: Callable[[], Iterator[np.ndarray]]) -> str:
    """The highest id to keep, so that the size limit takes a random sample of all files.

    The first pass finds the leading digits of that id, so that only the ids with those are sorted.
    """

    def buckets(index: np.ndarray) -> np.ndarray:
        return np.ascontiguousarray(index["id"]).view(">u2")[::8]

    sizes = sum(np.bincount(buckets(index), index["bytes"], _BUCKETS) for index in indexes())
    before = np.cumsum(sizes) - sizes
    bucket = int(np.flatnonzero((before <= max_bytes) & (np.asarray(sizes) > 0))[-1])
    nearest = np.sort(np.concatenate([i[buckets(i) == bucket] for i in indexes()]), order="id")
    fitting = nearest[before[bucket] + nearest["bytes"].cumsum() <= max_bytes]
    if len(fitting):
        return str(fitting[-1]["id"].tobytes().hex())
    if not before[bucket]:
        raise PermanentError(f"corpus.max_bytes is {max_bytes:,}, too small for one document")
    return f"{bucket - 1:04x}{_HIGHEST_ID[4:]}"


def _sort_shard(
    partitions: list[Path], corpus: Sharding, shard: int, cut: Summary, folder: Path
) -> Summary:
    """Sort through a file on disk, so that memory holds no more than the shard's index."""
    with tempfile.TemporaryFile(dir=folder) as spill:

        def spilled() -> Iterator[pyarrow.Table]:
            for group in _row_groups(partitions, shard, "id", "bytes", "text"):
                spill.writelines(group["text"].to_pylist())
                yield group

        index, duplicates = _index(spilled(), corpus.deduplicate)
        spill.flush()
        counts = Counter(duplicates=duplicates)
        if shard == 0:  # so that the sum over the shards counts these once
            counts.update({key: cut[key] for key in ("documents_read", "empty")})

        def documents(role: str) -> Iterator[tuple[str, str]]:
            for entry in index:
                id, offset, length, is_copy = entry.item()
                if (id := id.hex()) > cut["last_id"]:
                    counts["past_size_limit"] += role == "training"
                elif (_draw(id) <= cut["threshold"]) != (role == "held_out"):
                    continue
                elif is_copy and role == "held_out":  # a document is tested on once
                    counts["duplicates"] += 1
                elif text := respelt(
                    os.pread(spill.fileno(), length, offset).decode(), corpus.spelling
                ):
                    counts.update({f"{role}_documents": 1, f"{role}_bytes": len(text.encode())})
                    yield id, text
                else:
                    counts["empty"] += 1

        write_shard(folder / HELD_OUT, documents("held_out"))
        write_shard(folder / shard_name(shard), documents("training"))
    return dict(counts)


def readers_of(
    job: ShardsJob | PartitionJob | OrderJob,
    corpus: Sharding,
    store: Store,
    turn_of: Callable[[Path], int] = lambda path: 0,
) -> list[Iterator[str]]:
    """The documents of each file of a job's corpus. No file is opened until they are read."""
    paths = list(map(Path, job.files))
    if job.source:
        if HUB_FILES in (summary := store.summary(job.source)):
            folder, column = store.folder(job.source) / HUB_FILES, corpus.text_column
            return [read_texts(folder / f["name"], column, f["rows"]) for f in summary[HUB_FILES]]
        if DownloadJob.finished_in(store, job.source).is_generated:
            corpus = corpus.with_defaults("text_column")
        paths = store.downloaded_files(job.source)
    return [read_documents(path, corpus) for path in sorted(paths, key=turn_of)]
