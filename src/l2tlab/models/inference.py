"""Runs a model faster to the same result: sorted batches, oneDNN, and CUDA's fused attention."""

import contextlib
import functools
import math
import platform
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from transformers.pytorch_utils import Conv1D

from l2tlab.models.attention import use_fast_attention

_BATCH_TOKENS = {"cpu": 2048, "mps": 4096, "cuda": 16384}
_MOST_ROWS = 256


def by_length(lengths: Sequence[int], device: torch.device, copies: int = 1) -> Iterator[list[int]]:
    """Yield batches of indices into `lengths`, each with rows of about one length."""
    batch: list[int] = []
    for position in sorted(range(len(lengths)), key=lengths.__getitem__):
        rows = copies * (len(batch) + 1)
        if batch and (rows * lengths[position] > _BATCH_TOKENS[device.type] or rows > _MOST_ROWS):
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch


def copies_for_logits(vocabulary: int) -> int:
    """The `copies` with which `by_length` leaves room for the logits of so many tokens."""
    return math.ceil(vocabulary / 2**15)


@contextlib.contextmanager
def computing_instead(layer: Any, forward: Callable[..., torch.Tensor]) -> Iterator[None]:
    """Have a layer compute something else for a while."""
    layer.forward = forward
    try:
        yield
    finally:
        del layer.forward


@contextlib.contextmanager
def inferring(model: Any) -> Iterator[None]:
    """Turn gradients off, and multiply with oneDNN, since torch's MKL is slow on AMD's CPUs."""
    is_cpu = next(model.parameters()).device.type == "cpu" and platform.machine() == "x86_64"
    # These operators are private to torch, so a later version may lack them.
    operators = ("_reorder_linear_weight", "_linear_pointwise")
    is_present = all(hasattr(torch.ops.mkldnn, name) for name in operators)
    is_usable = is_cpu and torch.backends.mkldnn.is_available() and is_present
    kinds = (torch.nn.Linear, Conv1D) if is_usable else ()
    with contextlib.ExitStack() as replaced, torch.inference_mode():
        for layer in model.modules():
            if type(layer) in kinds:
                replaced.enter_context(computing_instead(layer, _with_onednn(layer)))
        yield


def _with_onednn(layer: Any) -> Callable[[torch.Tensor], torch.Tensor]:
    @functools.cache
    def packed() -> torch.Tensor:
        weight = layer.weight.T if isinstance(layer, Conv1D) else layer.weight
        return torch.ops.mkldnn._reorder_linear_weight(weight.detach().contiguous(), 256)

    return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed(), layer.bias, "none", [], "")


def for_scoring(model: Any, device: torch.device) -> Any:
    if device.type == "cuda":
        use_fast_attention(model)
    return model.to(device).eval()
