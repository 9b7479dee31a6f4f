"""Items and batches: functions of the fine-tuning seed, and so the same for every arm."""

from collections.abc import Sequence
from random import Random

_POOL_BATCHES = 16


def sample(count: int, size: int, seed: int) -> list[int]:
    """Which items a fine-tuning of one size learns from. A larger size only adds to them."""
    return sorted(Random(f"{seed} sample").sample(range(count), count)[:size])


def epoch_batches(words: Sequence[int], batch_size: int, seed: int, epoch: int) -> list[list[int]]:
    """Every item once. A batch holds items of about as many words, so that little is padding."""
    rng = Random(f"{seed} epoch {epoch}")
    order = rng.sample(range(len(words)), len(words))
    batches = []
    for start in range(0, len(order), _POOL_BATCHES * batch_size):
        pool = sorted(order[start : start + _POOL_BATCHES * batch_size], key=words.__getitem__)
        batches += [pool[first : first + batch_size] for first in range(0, len(pool), batch_size)]
    rng.shuffle(batches)
    return batches
