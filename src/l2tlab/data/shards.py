"""Splits a corpus into shards without duplicates, in the order of its documents' hashes.

Separate digits of a document's hash decide its order, its shard, whether it is held out, and its
side in the Disjoint scenario. So none of these depends on the order of files or rows.
"""

import contextlib
import heapq
import itertools
import struct
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

from l2tlab.core.errors import UserError
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.schema import shard_name
from l2tlab.data.sources import in_groups, read_documents
from l2tlab.data.stages import FORMAL, GRAMMAR, PSEUDO, ShardSettings
from l2tlab.objectives.documents import text_id

HELD_OUT = "held_out.parquet"

_SCHEMA = pyarrow.schema([("id", pyarrow.string()), ("text", pyarrow.large_string())])
_GROUP_CHARACTERS = 4_000_000
_ENTRY = struct.Struct(">QQQQ")  # the id in two halves, then offset and length in the spill file


def side_of(id: str) -> float:
    """Give a document's place in [0, 1), the interval that scenarios divide among objectives."""
    return int(id[24:32], 16) / 2**32


def read_shard(path: Path) -> Iterator[tuple[str, str]]:
    """Yield the id and the text of each document."""
    table = pyarrow.parquet.ParquetFile(path)
    for group in range(table.num_row_groups):
        columns = table.read_row_group(group, use_threads=False).to_pydict()
        yield from zip(columns["id"], columns["text"], strict=True)


def training_texts(folder: Path) -> Iterator[str]:
    for path in sorted(folder.glob("shard*.parquet")):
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


def check_files(job: Job[ShardSettings]) -> None:
    if not any(any(read_documents(path, job.settings.text_column, "line")) for path in job.paths):
        raise UserError(f"the corpus is empty: {next(iter(job.files))} holds no text")


def make_shards(job: Job[ShardSettings], store: Store) -> Summary:
    corpus, folder = job.settings, store.folder(job.id)
    files = list(map(Path, job.files)) or store.source_files(job, "source")
    source = None if job.files else store.finished_job(job.input("source")).stage
    column = "text" if source in (GRAMMAR, PSEUDO, FORMAL) else corpus.text_column
    counts: Counter[str] = Counter(empty=0, duplicates=0, past_size_limit=0)
    texts = (text for path in files for text in read_documents(path, column, corpus.text_split))
    _spill(texts, folder, corpus.shards, counts)

    last_kept = _last_id_within(corpus.max_bytes, folder, corpus.shards)
    entries = (entry for shard in range(corpus.shards) for entry in _index(folder, shard))
    lowest = min((_held_out_draw(id) for id, _, _ in entries if id <= last_kept), default=None)
    if lowest is None:
        names = ", ".join(str(path) for path in files[:3]) + ", ..." * (len(files) > 3)
        raise UserError(f"the corpus is empty: {names} hold(s) no text")
    # In a small corpus no hash may fall below the share. The nearest one is then held out.
    threshold = max(corpus.held_out, lowest) if corpus.held_out else -1

    def documents(shard: int, held_out: bool) -> Iterator[tuple[str, str]]:
        role = "held_out" if held_out else "training"
        with (folder / f"{shard}.text").open("rb") as spill:
            for id, offset, length in _index(folder, shard):
                if id <= last_kept and (_held_out_draw(id) <= threshold) == held_out:
                    counts.update({f"{role}_documents": 1, f"{role}_bytes": length})
                    spill.seek(offset)
                    yield id, spill.read(length).decode()

    shards = range(corpus.shards)
    write_shard(
        folder / HELD_OUT, (row for shard in shards for row in documents(shard, held_out=True))
    )
    for shard in shards:
        write_shard(folder / shard_name(shard), documents(shard, held_out=False))
        ids = [id for id, _, _ in _index(folder, shard)]
        counts["duplicates"] += (folder / f"{shard}.index").stat().st_size // _ENTRY.size - len(ids)
        counts["past_size_limit"] += sum(id > last_kept for id in ids)
        (folder / f"{shard}.text").unlink()
        (folder / f"{shard}.index").unlink()
    if not counts["training_documents"]:
        raise UserError(
            f"the corpus has {counts['held_out_documents']} distinct document(s), and none is left "
            "once some are held out. A text file is one document, unless corpus.text_split is "
            "`book`, `paragraph` or `line`."
        )
    return dict(counts)


def _held_out_draw(id: str) -> float:
    return int(id[16:24], 16) / 2**32


def _spill(texts: Iterable[str], folder: Path, shards: int, counts: Counter[str]) -> None:
    """Sort texts into shards on disk, so that memory holds no more than one shard's index."""
    with contextlib.ExitStack() as stack:
        spills, indexes = (
            [stack.enter_context((folder / f"{n}.{kind}").open("wb")) for n in range(shards)]
            for kind in ("text", "index")
        )
        for text in texts:
            counts["documents_read"] += 1
            if not text:
                counts["empty"] += 1
                continue
            id = text_id(text)
            shard = int(id[8:16], 16) % shards
            offset = spills[shard].tell()
            length = spills[shard].write(text.encode())
            indexes[shard].write(_ENTRY.pack(int(id[:16], 16), int(id[16:], 16), offset, length))


def _index(folder: Path, shard: int) -> Iterator[tuple[str, int, int]]:
    """Yield the id, offset and length of a shard's distinct documents, in order of id."""
    entries = np.fromfile(folder / f"{shard}.index", dtype=">u8").reshape(-1, 4)
    entries = entries[np.lexsort((entries[:, 1], entries[:, 0]))]
    rows = (row.tolist() for row in entries)
    for (high, low), copies in itertools.groupby(rows, key=lambda row: row[:2]):
        _, _, offset, length = next(copies)
        yield f"{high:016x}{low:016x}", offset, length


def _last_id_within(max_bytes: int | None, folder: Path, shards: int) -> str:
    """Give the highest id to keep, so that the size limit takes a random sample of all files."""
    last = "f" * 32
    if max_bytes is None:
        return last
    size = 0
    for id, _, length in heapq.merge(*(_index(folder, shard) for shard in range(shards))):
        if size + length > max_bytes:
            if not size:
                raise UserError(f"corpus.max_bytes is {max_bytes:,}, too small for one document")
            break
        last, size = id, size + length
    return last


def write_shard(path: Path, documents: Iterable[tuple[str, str]]) -> None:
    rows = ({"id": id, "text": text} for id, text in documents)
    with pyarrow.parquet.ParquetWriter(path, _SCHEMA, compression="zstd") as writer:
        for group in in_groups(rows, _GROUP_CHARACTERS, lambda row: len(row["text"])):
            writer.write_table(pyarrow.Table.from_pylist(group, _SCHEMA))
