"""This task is T5's span corruption (Raffel et al. 2020), on the tokenizer's own tokens."""

import itertools
from random import Random
from typing import Annotated

from pydantic import Field

from l2tlab.core.errors import Skip
from l2tlab.core.values import Fraction, Number
from l2tlab.objectives.exercise import Chunk, Exercise

SENTINELS = [f"<extra_id_{number}>" for number in range(100)]


def span_corruption(
    chunk: Chunk,
    rng: Random,
    *,
    rate: Annotated[Fraction, Field(gt=0, lt=1)] = 0.15,
    mean_span: Annotated[Number, Field(ge=1)] = 3.0,
) -> Exercise:
    """Write the spans of tokens that have been replaced by numbered placeholders.

    `rate`: This is the share of a chunk's tokens that are hidden.
    Example: `0.25`

    `mean_span`: This is the mean length of a hidden span, in tokens.
    Example: `5`
    """
    tokens = chunk.pieces.split(chunk.text)
    if len(tokens) < 2:
        raise Skip("too few tokens")
    hidden = min(max(1, round(rate * len(tokens))), len(tokens) - 1)
    kept = len(tokens) - hidden
    spans = min(max(1, round(hidden / mean_span)), kept, len(SENTINELS))
    # Kept tokens part the spans. The gaps before the first and after the last may be empty.
    cuts = [0, *sorted(rng.sample(range(kept + 1), spans))]
    ends = [0, *sorted(rng.sample(range(1, hidden), spans - 1)), hidden]
    source: list[str] = []
    target: list[str] = []
    rest = iter(tokens)
    for number in range(spans):
        sentinel = chunk.pieces.whole(SENTINELS[number])
        source += [*itertools.islice(rest, cuts[number + 1] - cuts[number]), *sentinel]
        target += [*sentinel, *itertools.islice(rest, ends[number + 1] - ends[number])]
    source += rest
    return Exercise(chunk.pieces.join(source), chunk.pieces.join(target), tokens=(source, target))
