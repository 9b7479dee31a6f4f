"""Packs tokenised texts into rows of one length."""

import bisect
import itertools
from collections.abc import Iterable, Iterator

import numpy as np

from l2tlab.data.rows import PADDING, Tokens

_POOL = 1000  # This many examples are sorted and packed together.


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
