"""Which items each batch holds. That depends on the fine-tuning seed alone, and not on the arm."""

from collections.abc import Sequence
from random import Random

import numpy as np

_POOL_BATCHES = 16  # how many batches are sorted by length together


def sample(count: int, size: int, seed: int) -> list[int]:
    """Choose the indices of `size` training items. A larger size only adds to them."""
    return sorted(Random(f"{seed} sample").sample(range(count), count)[:size])


def epoch_batches(words: Sequence[int], batch_size: int, seed: int, epoch: int) -> list[list[int]]:
    """Deal every item into batches of similar word counts, so that little of a batch is padding."""
    rng = Random(f"{seed} epoch {epoch}")
    order = rng.sample(range(len(words)), len(words))
    batches = []
    for start in range(0, len(order), _POOL_BATCHES * batch_size):
        pool = sorted(order[start : start + _POOL_BATCHES * batch_size], key=words.__getitem__)
        batches += [pool[first : first + batch_size] for first in range(0, len(pool), batch_size)]
    rng.shuffle(batches)
    return batches


def less_padded(lengths: np.ndarray, pass_cost: int) -> list[int]:
    """Find where to cut sorted rows into micro-batches. Each column of `lengths` pads by itself."""

    def padded_sizes(rows: np.ndarray) -> np.ndarray:
        return np.maximum.accumulate(rows).sum(axis=1) * np.arange(1, len(rows) + 1)

    before, after = padded_sizes(lengths), padded_sizes(lengths[::-1])[::-1]
    savings = before[-1] - before[:-1] - after[1:]
    if savings.max(initial=0) <= pass_cost:
        return []
    cut = int(savings.argmax()) + 1
    later = (cut + place for place in less_padded(lengths[cut:], pass_cost))
    return [*less_padded(lengths[:cut], pass_cost), cut, *later]
