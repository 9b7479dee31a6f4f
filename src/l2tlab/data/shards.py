"""Reads and writes shards: Parquet files of documents, in the order of their hashes."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow
import pyarrow.parquet

from l2tlab.core.job import Job
from l2tlab.core.store import Store
from l2tlab.data.schema import HELD_OUT
from l2tlab.data.sources import in_groups

_SCHEMA = pyarrow.schema([("id", pyarrow.string()), ("text", pyarrow.large_string())])
_GROUP_CHARACTERS = 4_000_000


def side_of(id: str) -> float:
    """A document's place in [0, 1), the interval that scenarios divide among objectives."""
    return int(id[24:32], 16) / 2**32


def read_shard(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the id and the text of each document."""
    table = pyarrow.parquet.ParquetFile(path)
    for group in range(table.num_row_groups):
        columns = table.read_row_group(group, use_threads=False).to_pydict()
        yield from zip(columns["id"], columns["text"], strict=True)


def training_shards(folder: Path) -> list[Path]:
    return sorted(folder.glob("shard*.parquet"))


def training_texts(folder: Path) -> Iterator[str]:
    for path in training_shards(folder):
        yield from (text for _, text in read_shard(path))


def texts_read_by(job: Job, store: Store) -> Iterator[str]:
    """Yield the training documents of a job's `shards`, which may be of several corpora."""
    for id in job.inputs["shards"]:
        yield from training_texts(store.folder(id))


def held_out_texts(folder: Path, max_bytes: int) -> list[str]:
    return list(up_to(max_bytes, (text for _, text in read_shard(folder / HELD_OUT))))


def up_to(max_bytes: int, texts: Iterable[str]) -> Iterator[str]:
    """Yield texts until they reach a size, which in hash order gives a random sample."""
    for text in texts:
        yield text
        max_bytes -= len(text.encode())
        if max_bytes <= 0:
            return


def write_shard(path: Path, documents: Iterable[tuple[str, str]]) -> None:
    rows = ({"id": id, "text": text} for id, text in documents)
    with pyarrow.parquet.ParquetWriter(path, _SCHEMA, compression="zstd") as writer:
        for group in in_groups(rows, _GROUP_CHARACTERS, lambda row: len(row["text"])):
            writer.write_table(pyarrow.Table.from_pylist(group, _SCHEMA))
