"""Turns rows of token ids into the arrays that a model reads."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

IGNORE = -100  # the target of a position that carries no loss
Ids = Sequence[int]


@dataclass(frozen=True)
class MicroBatch:
    """A micro-batch holds the rows of one forward pass."""

    inputs: dict[str, np.ndarray]  # the model's arguments
    targets: np.ndarray  # the class of each of the model's logits, or IGNORE
    streams: np.ndarray  # each row's stream, as an index into `TrainingRun.names`
    tokens: np.ndarray  # each row's count of tokens, without padding


def padded(rows: Sequence[Ids], filler: int = 0, left: bool = False) -> np.ndarray:
    array = np.full((len(rows), max(map(len, rows))), filler, np.int64)
    for line, row in zip(array, rows, strict=True):
        line[slice(len(line) - len(row), None) if left else slice(len(row))] = row
    return array


def with_mask(rows: Sequence[Ids], left: bool = False) -> dict[str, np.ndarray]:
    mask = padded([[1] * len(row) for row in rows], left=left)
    return {"input_ids": padded(rows, left=left), "attention_mask": mask}
