"""What a loss is given: some rows of a batch, with the model's states and logits for them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from l2tlab.core.errors import UserError
from l2tlab.models.batches import IGNORE


@dataclass(frozen=True)
class Outputs:
    """A model's pass over a micro-batch, from which the logits of any rows can be had."""

    hidden: Tensor  # what its output layer reads
    logits_of: Callable[[slice], Tensor]
    layers: Sequence[Tensor] = ()


@dataclass
class Batch:
    """Each tensor has the shape (rows, positions, ...). Logits are made when they are first used.

    Position `t` has read the tokens up to `ids[:, t]`, and should predict `targets[:, t]`.
    """

    ids: Tensor
    targets: Tensor  # -100 where a position carries no loss
    objectives: list[str]  # the key of the mix that each row comes from, such as "raw"
    step: int  # the updates that have been made so far
    _steps: int
    tokenizer: Any
    output_layer: Any  # turns hidden states into logits
    _rows: slice
    _outputs: Outputs
    _teacher: Outputs | None

    @property
    def steps(self) -> int:
        """The updates of the whole run."""
        if not self._steps:
            raise UserError(
                "`batch.steps` is not known with `train.budgets`, whose runs share their first "
                "updates. Count from `batch.step` alone, or give each budget an arm of its own."
            )
        return self._steps

    @property
    def scored(self) -> Tensor:
        """Whether each position carries loss. l2tlab leaves the others out of any loss."""
        return self.targets != IGNORE

    @property
    def hidden(self) -> Tensor:
        """The last hidden states, which the output layer reads."""
        return self._outputs.hidden[self._rows]

    @property
    def layers(self) -> list[Tensor]:
        """The embeddings, and then the hidden states after each layer."""
        return [layer[self._rows] for layer in self._outputs.layers]

    @cached_property
    def logits(self) -> Tensor:
        return self._outputs.logits_of(self._rows).float()

    @cached_property
    def cross_entropy(self) -> Tensor:
        """The usual loss at each position, which a loss can weight."""
        each = cross_entropy(self.logits.flatten(0, 1), self.targets.flatten(), reduction="none")
        return each.view_as(self.targets)

    @cached_property
    def teacher_logits(self) -> Tensor:
        if self._teacher is None:
            raise UserError("this loss reads `teacher_logits`, so give it a `teacher`")
        with torch.no_grad():
            logits = self._teacher.logits_of(self._rows).float()
        # Models with one tokenizer may still pad their vocabularies to different sizes.
        return pad(logits, (0, self.output_layer.out_features - logits.shape[-1]), value=-1e4)
