"""What the one training loop is given, for pre-training and fine-tuning alike."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np

from l2tlab.streams.batches import IGNORE
from l2tlab.study.optimisation import Optimisation

Ids = Sequence[int]


@dataclass(frozen=True)
class Pass:
    """The rows of one forward pass."""

    inputs: dict[str, np.ndarray]  # the model's arguments
    targets: np.ndarray  # the class of each of the model's logits, or IGNORE
    streams: np.ndarray  # of each row, as an index into `Course.names`
    tokens: np.ndarray  # of each row, without padding


@dataclass(frozen=True)
class Course:
    model: Any
    optimisation: Optimisation
    seed: int
    names: list[str]  # of the objectives or tasks, whose losses are logged apart
    steps: int
    schedule_steps: int  # over which the rate falls to zero
    step_tokens: int
    passes: Callable[[int], list[Pass]]  # this process's share of a step, counted from 0
    checkpoint_steps: list[int]
    at_checkpoint: Callable[[int], dict[str, float]]  # gives further metrics to log
    token_operations: float = 0  # where they are known, for the share of the peak speed
    is_compiled: bool = False


def read_ahead(passes: Callable[[int], list[Pass]], steps: range) -> Iterator[list[Pass]]:
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(passes, steps[0])
        for step in steps[1:]:
            ready, coming = coming.result(), reader.submit(passes, step)
            yield ready
        yield coming.result()


def padded(rows: Sequence[Ids], filler: int = 0, left: bool = False) -> np.ndarray:
    array = np.full((len(rows), max(map(len, rows))), filler, np.int64)
    for line, row in zip(array, rows, strict=True):
        line[slice(len(line) - len(row), None) if left else slice(len(row))] = row
    return array


def with_mask(rows: Sequence[Ids], left: bool = False) -> dict[str, np.ndarray]:
    mask = padded([[1] * len(row) for row in rows], left=left)
    return {"input_ids": padded(rows, left=left), "attention_mask": mask}


def writing_pass(config: Any, sources: Sequence[Ids], answers: Sequence[Ids], streams: Ids) -> Pass:
    """Loss on the answers alone. An encoder-decoder reads the sources; a causal model goes on."""
    pairs = list(zip(sources, answers, strict=True))
    if config.is_encoder_decoder:
        shifted = [[config.decoder_start_token_id, *answer[:-1]] for answer in answers]
        inputs, targets = with_mask(sources) | {"decoder_input_ids": padded(shifted)}, list(answers)
    else:
        inputs = {"input_ids": padded([[*source, *answer[:-1]] for source, answer in pairs])}
        targets = [[*[IGNORE] * (len(source) - 1), *answer] for source, answer in pairs]
    tokens = [len(source) + len(answer) for source, answer in pairs]
    return Pass(inputs, padded(targets, IGNORE), np.array(streams), np.array(tokens))
