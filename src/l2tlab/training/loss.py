"""Cross-entropy that skips unscored positions, and never holds all the logits at once."""

from typing import Any

import torch
from torch.nn.functional import cross_entropy

from l2tlab.streams.batches import IGNORE

# Logits in one chunk, and its fewest rows. On a CPU, a small chunk stays in the cache.
_CHUNK_LOGITS = {"cpu": 2**19, "mps": 2**26, "cuda": 2**28}
_FEWEST_ROWS = 512


class _LinearLoss(torch.autograd.Function):
    """The summed loss, and each position's. Gradients are found while the logits are at hand."""

    @staticmethod
    def forward(
        context: Any, hidden: torch.Tensor, weight: torch.Tensor, bias: Any, targets: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        kind = hidden.device.type
        dtype = torch.get_autocast_dtype(kind) if torch.is_autocast_enabled(kind) else weight.dtype
        states, matrix = hidden.to(dtype), weight.to(dtype)
        losses = hidden.new_empty(len(targets), dtype=torch.float32)
        of_hidden, of_weight = torch.empty_like(hidden), None
        of_bias = None if bias is None else torch.zeros_like(bias)
        size = max(_FEWEST_ROWS, _CHUNK_LOGITS[kind] // len(weight))
        for first in range(0, max(1, len(targets)), size):
            rows = slice(first, first + size)
            right = torch.arange(len(targets[rows]), device=hidden.device), targets[rows]
            logits = torch.nn.functional.linear(states[rows], matrix, bias)
            logs = logits.log_softmax(dim=-1, dtype=torch.float32)
            losses[rows] = -logs[right]
            errors = logs.exp_()
            errors[right] -= 1
            if of_bias is not None:
                of_bias += errors.sum(dim=0)
            errors = errors.to(dtype)
            of_hidden[rows] = errors @ matrix
            part = errors.T @ states[rows]
            of_weight = part.float() if of_weight is None else of_weight.add_(part)
        context.gradients = of_hidden, of_weight, of_bias
        context.mark_non_differentiable(losses)
        return losses.sum(), losses

    @staticmethod
    def backward(context: Any, *outer: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradients, context.gradients = context.gradients, None
        return *(None if found is None else found.mul_(outer[0]) for found in gradients), None


@torch.no_grad()
def plain_output_layer(model: Any) -> Any:
    """The linear layer whose output is the logits. None if the model caps or scales them."""
    head = model.get_output_embeddings() if hasattr(model, "get_output_embeddings") else None
    head = head or getattr(model, "classifier", None)
    if type(head) is not torch.nn.Linear:
        return None
    ids = torch.ones((1, 2), dtype=torch.long, device=head.weight.device)
    written = {"decoder_input_ids": ids} if model.config.is_encoder_decoder else {}
    planted = torch.full((1, 2, head.out_features), 1000.0, device=ids.device)
    with head.register_forward_hook(lambda *_: planted.clone()):
        logits = model(input_ids=ids, **written, use_cache=False).logits
    return head if torch.equal(logits, planted) else None


class Loss:
    """Computes the loss within the model's output layer, where nothing follows that layer."""

    def __init__(self, model: Any) -> None:
        self._head = plain_output_layer(model)

    def __call__(
        self, distributed: Any, inputs: dict[str, torch.Tensor], targets: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """The sum over the batch, and each row's."""
        if self._head is None:
            logits = distributed(**inputs, use_cache=False).logits.flatten(0, 1).float()
            losses = cross_entropy(logits, targets.flatten(), reduction="none").view_as(targets)
            return losses.sum(), losses.detach().sum(dim=1)
        is_scored, losses = targets != IGNORE, torch.zeros_like(targets, dtype=torch.float32)

        def in_place_of_logits(hidden: torch.Tensor) -> torch.Tensor:
            head, wanted = self._head, targets[is_scored]
            total, each = _LinearLoss.apply(hidden[is_scored], head.weight, head.bias, wanted)
            losses[is_scored] = each
            return total

        self._head.forward = in_place_of_logits
        try:
            return distributed(**inputs, use_cache=False).logits, losses.sum(dim=1)
        finally:
            del self._head.forward
