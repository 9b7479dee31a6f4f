"""Tries a loss on a stand-in model, so that its mistakes are found before any training."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l2tlab.core.functions import NamedFunction
from l2tlab.models.batches import IGNORE, MicroBatch
from l2tlab.models.families import family_of
from l2tlab.objectives.behaviour import sample_texts
from l2tlab.objectives.language import load_language
from l2tlab.training.cross_entropy import CrossEntropy
from l2tlab.training.losses.terms import AddedLosses, Term
from l2tlab.training.stand_in import stand_in

_ROWS, _LENGTH = 3, 40


def try_loss(
    function: NamedFunction, config: dict[str, Any], objectives: list[str], has_teacher: bool
) -> None:
    model, tokenizer = stand_in(config)
    teacher = stand_in(config, seed=1)[0] if has_teacher else None
    term = Term.build(function, 1, model.config, 0, teacher)
    losses, usual = AddedLosses([term], 0, tokenizer, objectives, 100), CrossEntropy(model)
    losses.attach(model)

    def total(rows: slice) -> Tensor:
        return losses(usual, model, _micro_batch(model, tokenizer, len(objectives), rows), 1)[0]

    together = total(slice(None))
    with function.running():
        together.backward()
    gradients = [one.grad for one in model.parameters() if one.grad is not None]
    if not all(one.isfinite().all() for one in [together, *gradients]):
        raise function.error("is not finite on a model with random weights, or its gradient is not")
    with torch.no_grad():
        is_random = not torch.allclose(total(slice(None)), together)
        apart = sum(total(slice(row, row + 1)) for row in range(_ROWS))
    if not is_random and not math.isclose(apart, together.item(), rel_tol=1e-3, abs_tol=1e-4):
        raise function.error(
            "changes with the rows that share a pass, and so would change with `micro_batch` and "
            "the number of devices. Let each row's value depend on that row alone, and return "
            "those values or their mean, not their sum."
        )


def _micro_batch(model: Any, tokenizer: Any, streams: int, rows: slice) -> MicroBatch:
    text = " ".join(sample_texts(load_language("en")))
    ids = tokenizer.encode(text, add_special_tokens=False)[: _ROWS * (_LENGTH + 1)]
    tokens, family = np.reshape(ids, (_ROWS, -1))[rows], family_of(model.config)
    targets = tokens[:, :-1].copy() if family.fills_masks else tokens[:, 1:].copy()
    targets[:, -1] = IGNORE
    inputs = family.text_inputs(torch.from_numpy(tokens[:, :-1].copy()))
    arrays = {name: tensor.numpy() for name, tensor in inputs.items()}
    return MicroBatch(arrays, targets, np.arange(_ROWS)[rows] % streams, np.zeros(len(tokens)))
