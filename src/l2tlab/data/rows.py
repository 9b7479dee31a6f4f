"""Packs tokens into rows, and stores them: `tokens.bin` has the ids, and `flags.bin` the flags."""

import bisect
import functools
import itertools
import os
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from l2tlab.core.job import Summary

START = 1  # opens a document or an example
ANSWER = 2  # belongs to an answer, or to raw text
PADDING = 4
LEAD_IN = 8  # stands between an input and its answer, as "Answer:" does

KEYS = "keys.npy"  # the file of what documents, or the rows of a stream, are sorted by

_POOL = 1000  # This many examples are sorted and packed together.
_OPEN_FILES = 8  # of each stream


class Tokens(NamedTuple):
    ids: np.ndarray
    flags: np.ndarray


def write_rows(folder: Path, rows: Iterable[Tokens], vocabulary_size: int) -> Summary:
    dtype = "<u2" if vocabulary_size <= 2**16 else "<u4"
    summary = {"rows": 0, "positions": 0, "padding": 0}
    with (folder / "tokens.bin").open("wb") as ids, (folder / "flags.bin").open("wb") as flags:
        for row in rows:
            ids.write(row.ids.astype(dtype).tobytes())
            flags.write(row.flags.astype(np.uint8).tobytes())
            summary["rows"] += 1
            summary["positions"] += len(row.ids)
            summary["padding"] += int(np.count_nonzero(row.flags & PADDING))
    return {**summary, "dtype": dtype}


class Stream:
    """A stream holds the rows of one objective, numbered consecutively through its shards."""

    def __init__(self, shards: list[tuple[Path, Summary]]) -> None:
        self._shards = [(folder, summary) for folder, summary in shards if summary["rows"]]
        self._starts = [0, *itertools.accumulate(summary["rows"] for _, summary in self._shards)]
        # Memory maps would need a descriptor for each of thousands of shards.
        self._opened = functools.lru_cache(_OPEN_FILES)(_OpenFile)

    def __len__(self) -> int:
        return self._starts[-1]

    def keys(self) -> np.ndarray:
        """Two numbers for each row of a stream that has an order, by which the rows are sorted."""
        return np.concatenate([np.load(folder / KEYS) for folder, _ in self._shards])

    def __getitem__(self, number: int) -> Tokens:
        shard = bisect.bisect_right(self._starts, number) - 1
        folder, summary = self._shards[shard]
        length = summary["positions"] // summary["rows"]
        first = (number - self._starts[shard]) * length
        return Tokens(
            self._opened(folder, "tokens.bin").read(summary["dtype"], first, length),
            self._opened(folder, "flags.bin").read("u1", first, length),
        )


class _OpenFile:
    def __init__(self, folder: Path, name: str) -> None:
        self._descriptor = os.open(folder / name, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)

    def read(self, dtype: str, first: int, count: int) -> np.ndarray:
        size = np.dtype(dtype).itemsize
        return np.frombuffer(os.pread(self._descriptor, count * size, first * size), dtype, count)


def cut_into_rows(documents: Iterable[Tokens], length: int, pad_id: int) -> Iterator[Tokens]:
    """Let raw text run on from row to row, so that only the last row is padded."""
    pieces, room = [], length
    for ids, flags in documents:
        while len(ids):
            taken = min(room, len(ids))
            pieces.append(Tokens(ids[:taken], flags[:taken]))
            ids, flags, room = ids[taken:], flags[taken:], room - taken
            if not room:
                yield _row(pieces, 0, pad_id)
                pieces, room = [], length
    if pieces:
        yield _row(pieces, room, pad_id)


def pack_whole(examples: Iterable[Tokens], length: int, pad_id: int) -> Iterator[Tokens]:
    """Put each example whole, longest first, into the fullest row that has room for it."""
    remaining = iter(examples)
    while pool := list(itertools.islice(remaining, _POOL)):
        rows: list[list[Tokens]] = []
        rooms: list[tuple[int, int]] = []  # (free positions, row), sorted
        for example in sorted(pool, key=lambda example: -len(example.ids)):
            size = len(example.ids)
            assert size <= length
            tightest = bisect.bisect_left(rooms, (size, 0))
            if tightest == len(rooms):
                rows.append([])
                rooms.append((length, len(rows) - 1))
            room, row = rooms.pop(tightest)
            rows[row].append(example)
            bisect.insort(rooms, (room - size, row))
        for room, row in sorted(rooms, key=lambda entry: entry[1]):
            yield _row(rows[row], room, pad_id)


def _row(pieces: list[Tokens], room: int, pad_id: int) -> Tokens:
    padding = Tokens(np.full(room, pad_id, np.uint32), np.full(room, PADDING, np.uint8))
    return Tokens(*map(np.concatenate, zip(*pieces, padding, strict=True)))
