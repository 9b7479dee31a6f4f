"""Mixes batches at load time, so that a step's batch depends on the seed and the step alone."""

import hashlib
import itertools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from l2tlab.core.job import Job
from l2tlab.core.store import Store
from l2tlab.data.rows import ANSWER, PADDING, START, Stream
from l2tlab.models.batches import IGNORE
from l2tlab.training.budget import train_of
from l2tlab.training.mix import objective_of
from l2tlab.training.repetition import earlier_runs, rows_read, rows_read_earlier, schedule_of
from l2tlab.training.stages import RunSettings, streams_of


@dataclass(frozen=True)
class PackedRows:
    ids: np.ndarray
    targets: np.ndarray  # the next token at each position, or IGNORE
    positions: np.ndarray | None  # restart at each example when attention stays within it
    streams: np.ndarray  # each row's stream, as an index into `Loader.names`
    tokens: np.ndarray  # each row's count of tokens, without padding


@dataclass(frozen=True)
class Unpacked:
    """An encoder-decoder reads each example alone, and takes raw text as an answer to no input."""

    source: list[int]
    answer: list[int]
    is_whole: bool  # False for raw text that runs on in another row
    stream: int


class Order(NamedTuple):
    key: str
    first_draw: int  # of the stream, counting those of earlier runs


class Loader:
    def __init__(self, run: Job[RunSettings], store: Store) -> None:
        self.train, self.seed = train_of(run, store), run.settings.seed_of_order
        self.streams = {
            name: Stream([(store.folder(id), store.summary(id)) for id in ids])
            for name, ids in streams_of(run).items()
        }
        self.names = list(self.streams)
        self.read_earlier = rows_read_earlier(run, store)  # a later run reads on from there
        self._orders = {name: self._orders_of(run, name, store) for name in self.names}
        self.schedule = schedule_of(run, self.train, store)

    def _orders_of(self, run: Job, name: str, store: Store) -> list[Order]:
        """Give the orders in which a stream is read by this run and, before it, by earlier ones."""
        shards = streams_of(run)[name]
        readers = [one for one in [run, *earlier_runs(run)] if streams_of(one).get(name) == shards]
        is_alone = len(streams_of(readers[-1])) == 1 and not readers[-1].settings.is_mixed
        # Packed whole, an objective that changes nothing then gives the very batches of raw text.
        label = "raw" if self.train.packing == "whole" and is_alone else name
        first, orders = self.read_earlier[name], []
        for reader, before in itertools.zip_longest(readers, readers[1:]):
            orders.append(Order(f"{reader.settings.seed_of_order} {label}", first))
            first -= (rows_read(before, store) or {})[name] if before else 0
        # A run with the order of the one before it just reads on.
        return [[*same][-1] for _, same in itertools.groupby(orders, lambda order: order.key)]

    def rows_before(self, step: int) -> dict[str, int]:
        return self.schedule.rows_before(step * self.train.batch_size)

    def row_count(self, step: int) -> int:
        return sum(self.rows_before(step + 1).values()) - sum(self.rows_before(step).values())

    def rows(self, step: int) -> list[tuple[str, int]]:
        """Give the stream and the number of each row in a step's global batch. Steps start at 0."""
        before, after = self.rows_before(step), self.rows_before(step + 1)
        return [
            (name, drawn_row(earlier + draw, len(self.streams[name]), self._orders[name]))
            for name, earlier in self.read_earlier.items()
            for draw in range(before[name], after[name])
        ]

    def batch(self, step: int, rank: int = 0, processes: int = 1) -> PackedRows:
        """Give one process's share of a step's global batch."""
        chosen = self.rows(step)[rank::processes]
        rows = [self.streams[name][number] for name, number in chosen]
        ids = np.stack([row.ids for row in rows]).astype(np.int64)
        flags = np.stack([row.flags for row in rows])

        is_text = flags & PADDING == 0
        supervised = flags & ANSWER > 0 if self.train.loss == "answer" else is_text
        targets = np.full_like(ids, IGNORE)
        targets[:, :-1] = np.where(supervised, ids, IGNORE)[:, 1:]
        if self.train.loss == "answer":
            # An answer ends with the start token, which also opens every row of examples.
            is_last = np.ones_like(is_text)
            is_last[:, :-1] = flags[:, 1:] & (START | PADDING) > 0
            is_task = np.array([[objective_of(name) != "raw"] for name, _ in chosen])
            targets = np.where(supervised & is_last & is_task, ids[:, :1], targets)

        positions = None
        if self.train.attention == "within":
            places = np.arange(ids.shape[1])
            positions = places - np.maximum.accumulate(np.where(flags & START, places, 0), axis=1)
        streams = np.array([self.names.index(name) for name, _ in chosen])
        return PackedRows(ids, targets, positions, streams, is_text.sum(axis=1))

    def examples(self, step: int, rank: int = 0, processes: int = 1) -> list[Unpacked]:
        """Give the rows of `batch` as separate examples, without the lead-ins to their answers."""
        examples = []
        for name, number in self.rows(step)[rank::processes]:
            ids, flags = self.streams[name][number]
            starts = [0, *(1 + np.flatnonzero(flags[1:] & START)).tolist(), len(ids)]
            for start, end in itertools.pairwise(starts):
                own, kinds = ids[start:end], flags[start:end]
                source, answer = own[kinds == 0].tolist(), own[kinds == ANSWER].tolist()
                is_whole = (
                    objective_of(name) != "raw" or end < len(ids) or bool(kinds[-1] & PADDING)
                )
                if answer or is_whole:
                    examples.append(Unpacked(source, answer, is_whole, self.names.index(name)))
        return examples


def drawn_row(draw: int, size: int, orders: list[Order]) -> int:
    """An order that takes over within a pass shuffles the rows that the earlier ones have left."""
    (key, first), earlier = orders[0], orders[1:]
    left = -first % size
    if draw >= first + left:
        return shuffled_row(draw, size, key)
    return drawn_row(first + shuffled_row(draw - first, left, key), size, earlier)


def shuffled_row(draw: int, size: int, key: str) -> int:
    """Give the row of a stream's `draw`-th turn. Each pass has every row once, in a new order.

    A Feistel network permutes the numbers below a square, and those that land past `size` go
    through again. Unlike a stored permutation, that takes no time or memory to start.
    """
    passes, row = divmod(draw, size)
    side = math.isqrt(size - 1) + 1
    while True:
        left, right = divmod(row, side)
        for turn in range(4):
            digest = hashlib.blake2b(f"{key} {passes} {turn} {right}".encode(), digest_size=8)
            left, right = right, (left + int.from_bytes(digest.digest())) % side
        row = left * side + right
        if row < size:
            return row
