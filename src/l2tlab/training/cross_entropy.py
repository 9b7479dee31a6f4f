"""Computes a cross-entropy that skips unscored positions and never holds all logits at once."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from l2tlab.models.batches import IGNORE, MicroBatch
from l2tlab.models.devices import tensors, to_device
from l2tlab.models.families import family_of
from l2tlab.models.inference import computing_instead
from l2tlab.models.loading import last_layer, plain_head

# These bound the logits that are held at once. On a CPU, a small chunk stays in the cache.
_CHUNK_LOGITS = {"cpu": 2**19, "mps": 2**26, "cuda": 2**28}
_FEWEST_ROWS = 256
_BITS_PER_NAT = 1 / math.log(2)


def _errors(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's loss, and its gradient by the logits as a matrix and a factor for each row.

    This overwrites the logits with one exponential, to the base that is quickest. The factor spares
    a pass that would divide the whole matrix, and is 0 for a row to `IGNORE`.
    """
    right, is_scored = targets.clamp(min=0)[:, None], targets[:, None] != IGNORE
    bits = logits.float().sub_(logits.amax(dim=1, keepdim=True)).mul_(_BITS_PER_NAT)
    of_target, odds = bits.gather(1, right), bits.exp2_()
    total = odds.sum(dim=1, keepdim=True)
    losses = torch.where(is_scored, (total.log2() - of_target) / _BITS_PER_NAT, 0)
    odds.scatter_(1, right, of_target.exp2() - total)
    return losses[:, 0], odds.to(logits.dtype), is_scored / total


class _LinearLoss(torch.autograd.Function):
    """Fuses the output layer with the loss, and finds gradients while the logits are at hand."""

    @staticmethod
    def forward(
        context: Any, hidden: Tensor, weight: Tensor, bias: Any, targets: Tensor, find_errors: Any
    ) -> tuple[Tensor, Tensor]:
        kind = hidden.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else weight.dtype
        states, matrix = hidden.to(dtype), weight.to(dtype)
        losses = hidden.new_empty(len(targets), dtype=torch.float32)
        hidden_grad = torch.empty_like(hidden)
        # It is summed as its transpose, which is the quicker product on a CPU.
        weight_grad = weight.new_zeros(weight.T.shape, dtype=torch.float32)
        bias_grad = None if bias is None else torch.zeros_like(bias, dtype=torch.float32)
        size = max(_FEWEST_ROWS, _CHUNK_LOGITS[kind] // len(weight))
        for first in range(0, len(targets), size):
            rows = slice(first, first + size)
            logits = torch.nn.functional.linear(states[rows], matrix, bias)
            losses[rows], errors, factors = find_errors(logits, targets[rows])
            if bias_grad is not None:
                bias_grad += (factors.to(dtype).T @ errors)[0]
            hidden_grad[rows] = errors @ matrix * factors
            scaled = (states[rows] * factors).to(dtype).T
            if dtype == weight_grad.dtype:
                weight_grad.addmm_(scaled, errors)
            else:
                weight_grad += scaled @ errors
        context.gradients = hidden_grad, weight_grad.T, bias_grad
        context.mark_non_differentiable(losses)
        return losses.sum(), losses

    @staticmethod
    def backward(context: Any, *outer: Tensor) -> tuple[Tensor | None, ...]:
        gradients, context.gradients = context.gradients, None
        return *(None if found is None else found.mul_(outer[0]) for found in gradients), None, None


def plain_output_layer(model: Any) -> Any:
    """Find the linear layer that gives the logits, or None if the model caps or scales them."""
    head = plain_head(model) or getattr(model, "classifier", None)
    return last_layer(model, head, lambda ids: family_of(model.config).text_inputs(ids))


class CrossEntropy:
    """Computes the loss inside the model's output layer, if nothing follows that layer."""

    def __init__(self, model: Any, is_compiled: bool = False) -> None:
        self.model, self.head = model, plain_output_layer(model)
        is_fused = is_compiled and model.device.type != "cpu"  # there, torch's own is faster
        self._errors = torch.compile(_errors, dynamic=True) if is_fused else _errors

    def __call__(
        self, distributed: Any, micro_batch: MicroBatch, device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """The summed loss of a micro-batch, and the loss of each of its rows."""
        inputs, targets = tensors(micro_batch.inputs, device), micro_batch.targets
        if self.head is None:
            return self.of_output(distributed(**inputs, use_cache=False).logits, targets)
        by_row = []

        def in_place_of_logits(hidden: Tensor) -> Tensor:
            total, each = self.of_output(hidden, targets)
            by_row.append(each)
            return total

        with computing_instead(self.head, in_place_of_logits):
            return distributed(**inputs, use_cache=False).logits, by_row[0]

    def of_output(self, output: Tensor, targets: Any) -> tuple[Tensor, Tensor]:
        """`output` is what the `head` would read or, if there is none, the logits.

        Targets that are on the device already are all computed, so that no shape depends on them.
        """
        chosen, wanted, places = output.flatten(0, 1), targets.flatten(), None
        if isinstance(targets, np.ndarray):
            # NumPy finds the scored places, since choosing by a mask on a GPU makes the CPU wait.
            scored = np.flatnonzero(wanted != IGNORE)
            places, wanted = (to_device(one, output.device) for one in (scored, wanted[scored]))
            chosen = chosen.index_select(0, places)
        if (head := self.head) is None:
            each = cross_entropy(chosen.float(), wanted, reduction="none", ignore_index=IGNORE)
            total = each.sum()
        else:
            total, each = _LinearLoss.apply(chosen, head.weight, head.bias, wanted, self._errors)
        losses = each.detach()
        if places is not None:
            losses = losses.new_zeros(targets.size).index_copy_(0, places, losses)
        return total, losses.view(targets.shape).sum(dim=1)
