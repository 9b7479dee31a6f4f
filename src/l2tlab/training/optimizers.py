"""Builds the optimizers, and schedules their learning rate."""

import functools
import math
from random import Random
from typing import Any

import torch
from transformers import set_seed
from transformers.pytorch_utils import Conv1D

from l2tlab.core.errors import as_permanent
from l2tlab.core.plugins.functions import NamedFunction
from l2tlab.core.values import grouped
from l2tlab.training.parallel import gathered, placed_like
from l2tlab.training.schema import Optimisation

# Muon's constants are those of Jordan et al. (2024).
_NEWTON_SCHULZ, _ITERATIONS = (3.4445, -4.7750, 2.0315), 5
# Muon's updates get AdamW's usual size, so that one learning rate serves both (Liu et al. 2025).
_UPDATE_RMS = 0.2


def learning_rate(settings: Optimisation, step: int, total: int) -> float:
    """Warm up linearly, then decay. Steps count from 0, and none has a rate of 0."""
    warmup, falling = settings.warmup_steps(total), settings.falling_steps(total)
    if step < warmup:
        return settings.learning_rate * (step + 1) / warmup
    if settings.decay == "cosine":
        angle = math.pi * (step - warmup) / falling
        return settings.learning_rate * (1 + math.cos(angle)) / 2
    if settings.decay == "none":
        return settings.learning_rate
    return settings.learning_rate * min(1, (total - step) / falling)


def new_optimizer(
    model: Any, settings: Optimisation, precision: str, is_graphed: bool = False
) -> torch.optim.AdamW:
    """Biases and normalisation gains are not decayed."""
    groups = [
        {"params": [p for p in model.parameters() if p.ndim > 1]},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    kind: Any = torch.optim.AdamW
    if settings.optimizer == "muon":
        kind = functools.partial(
            Muon, hidden_matrices(model), settings, is_bf16=precision == "bf16"
        )
    device = next(model.parameters()).device
    kernels = {"fused": device.type != "mps", "capturable": is_graphed and device.type == "cuda"}
    decay = settings.weight_decay
    return kind(groups, betas=settings.betas, eps=settings.epsilon, weight_decay=decay, **kernels)


def hidden_matrices(model: torch.nn.Module) -> list[torch.Tensor]:
    """The weights of the linear maps in the layers, without embeddings or the output head."""
    stacks = (module for module in model.modules() if isinstance(module, torch.nn.ModuleList))
    matrices: list[torch.Tensor] = []
    for part in (part for stack in stacks for part in stack.modules()):
        if isinstance(part, torch.nn.Linear | Conv1D):
            matrices.append(part.weight)
        elif type(part).__name__.endswith(("Experts", "Router")):  # one tensor holds all experts
            named = part.named_parameters(recurse=False)
            matrices += [weight for name, weight in named if weight.ndim > 1 and "bias" not in name]
    return list(dict.fromkeys(matrices))


class Muon(torch.optim.AdamW):
    """Updates `matrices` by orthogonalised momentum, and every other parameter by AdamW.

    torch's own Muon always iterates in bf16, which takes most CPUs four times as long as the rest
    of a step, and it cannot update weights that FSDP has sliced.
    """

    def __init__(
        self,
        matrices: list[torch.Tensor],
        settings: Optimisation,
        groups: Any,
        is_bf16: bool = False,
        **options: Any,
    ) -> None:
        super().__init__(groups, **options)
        self._matrices, self._settings = matrices, settings
        self._dtype = torch.bfloat16 if is_bf16 else torch.float32

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """The rate may be a tensor, whose value is then never read."""
        rate, weight_decay = (self.param_groups[0][key] for key in ("lr", "weight_decay"))
        by_shape = grouped((one.shape, one) for one in self._matrices if one.grad is not None)
        for shape, matrices in by_shape.items():
            directions = self._nesterov(matrices)
            updates = _orthogonalised(directions.flatten(end_dim=-3), self._dtype)
            updates *= rate * (_UPDATE_RMS * math.sqrt(max(shape[-2:])))
            placed = list(map(placed_like, updates.view_as(directions), matrices))
            torch._foreach_mul_(matrices, 1 - rate * weight_decay)
            torch._foreach_sub_(matrices, placed)
            for matrix in matrices:
                matrix.grad = None  # so that AdamW passes over it
        for group in self.param_groups:
            group["lr"] = rate * self._settings.adamw_factor
        loss = super().step(closure)
        for group in self.param_groups:
            group["lr"] = rate
        return loss

    def _nesterov(self, matrices: list[Any]) -> torch.Tensor:
        """Update the matrices' momenta, and stack Nesterov's directions."""
        for matrix in matrices:
            if "momentum" not in self.state[matrix]:
                self.state[matrix]["momentum"] = torch.zeros_like(matrix)
        momenta = [self.state[matrix]["momentum"] for matrix in matrices]
        gradients = [matrix.grad for matrix in matrices]
        torch._foreach_lerp_(momenta, gradients, 1 - self._settings.momentum)
        torch._foreach_lerp_(gradients, momenta, self._settings.momentum)
        return torch.stack(list(map(gathered, gradients)))


def _orthogonalised(matrices: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Move the singular values of a stack of matrices near 1, by Newton-Schulz iteration."""
    is_tall = matrices.shape[1] > matrices.shape[2]
    wide = matrices.mT if is_tall else matrices
    wide = (wide / wide.norm(dim=(1, 2), keepdim=True).clamp(min=1e-7)).to(dtype)
    a, b, c = _NEWTON_SCHULZ
    for _ in range(_ITERATIONS):
        gram = wide @ wide.mT
        wide = torch.baddbmm(wide, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), wide, beta=a)
    return (wide.mT if is_tall else wide).to(matrices.dtype).contiguous()


def _tensors_in(value: object) -> list[torch.Tensor]:
    if isinstance(value, dict | list | tuple):
        parts = value.values() if isinstance(value, dict) else value
        return [tensor for part in parts for tensor in _tensors_in(part)]
    return [value] if isinstance(value, torch.Tensor) else []


class OwnOptimizer:
    """Runs a user's optimizer on the schedule, and saves all that it needs to go on."""

    def __init__(self, function: NamedFunction, model: Any, peak_rate: float, seed: int) -> None:
        self.function, self.model, self.seed = function, model, seed
        self._seed_for(step=-1)
        self.optimizer = optimizer = function(model, peak_rate)
        if not isinstance(optimizer, torch.optim.Optimizer):
            kind = type(optimizer).__name__
            raise function.error(f"must return a torch.optim.Optimizer, and not a {kind}")
        held = set(self._parameters())
        for name, parameter in model.named_parameters():
            if parameter.requires_grad and parameter not in held:
                raise function.error(
                    f"leaves out the parameter {name}. To freeze it, call its "
                    "`requires_grad_(False)`."
                )
        # Each group keeps its multiple of the rate. One with no rate finds its own.
        rates = [group.get("lr") for group in optimizer.param_groups]
        self._factors = [None if rate is None else float(rate) / peak_rate for rate in rates]

    def _parameters(self) -> list[Any]:
        return [one for group in self.optimizer.param_groups for one in group["params"]]

    def _other_tensors(self) -> list[torch.Tensor]:
        """Those in its own attributes, such as the slow weights of Lookahead."""
        usual, parameters = ("state", "param_groups"), set(self._parameters())
        attributes = [value for name, value in vars(self.optimizer).items() if name not in usual]
        return [one for one in _tensors_in(attributes) if one not in parameters]

    def _seed_for(self, step: int) -> None:
        """Every process must draw the same numbers, or their copies of the model would part."""
        set_seed(Random(f"{self.seed} optimizer {step}").getrandbits(32))

    def update(self, rate: float, step: int) -> None:
        for group, factor in zip(self.optimizer.param_groups, self._factors, strict=True):
            if factor is not None:
                group["lr"] = rate * factor
        self._seed_for(step)
        with as_permanent(), self.function.running(patience=0):
            self.optimizer.step()
        self.model.zero_grad()

    def save(self, file: Any) -> None:
        """Save its `state_dict`, and the counters and tensors that it keeps as attributes."""
        counters = {k: v for k, v in vars(self.optimizer).items() if isinstance(v, int | float)}
        with self.function.running(patience=0):
            torch.save((self.optimizer.state_dict(), counters, self._other_tensors()), file)

    def load(self, file: Any) -> None:
        with self.function.running(patience=0):
            # A state may hold any object, and only the user's own code has written it.
            state, counters, others = torch.load(file, map_location="cpu", weights_only=False)
            self.optimizer.load_state_dict(state)
        vars(self.optimizer).update(counters)
        held = self._other_tensors()
        if [one.shape for one in held] != [one.shape for one in others]:
            raise self.function.error(
                "makes tensors outside its `state` as it goes, which a stopped run would lose"
            )
        for tensor, saved in zip(held, others, strict=True):
            tensor.data.copy_(saved)
        # torch has cast each tensor to its parameter's type, which spoils any other.
        for number, parameter in enumerate(self._parameters()):
            loaded = self.optimizer.state.get(parameter, {})
            for key, saved in state.get("state", {}).get(number, {}).items():
                if torch.is_tensor(saved) and key in loaded:
                    loaded[key] = saved.to(loaded[key].device)
