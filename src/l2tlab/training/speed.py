"""Makes pre-training faster without changing its result, and measures how fast it is."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch

from l2tlab.core.job import JobResources
from l2tlab.models.batches import MicroBatch
from l2tlab.models.devices import device_name

log = logging.getLogger(__name__)

# Compiling pays from this many operations in a run: a minute or two on a CPU, where a study's
# runs share the compiled code, and a quarter of an hour on a GPU.
_WORTH_COMPILING = {"cpu": 6e12, "cuda": 2e17}
MOST_OPERATIONS_IN_GRAPH = 4e8  # for each token; a larger model keeps a GPU busy without a graph
_MOST_SHAPES = 64
_PEAK_TFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H100": 989, "H200": 989, "A100": 312}  # in bf16
# These are per token, layer and unit of width. On a CPU, `1b` keeps 55 in bf16, and `500m` 72.
_ACTIVATION_BYTES = {"bf16": 80, "fp32": 140}
_USABLE, _LOSS_BYTES = 0.9, 3e9


def operations_per_token(model: Any, length: int) -> float:
    """Count the forward and backward passes as PaLM does: 6 for each parameter, plus attention."""
    config, parameters = model.config, sum(p.numel() for p in model.parameters())
    layers, width = (getattr(config, key, 0) for key in ("num_hidden_layers", "hidden_size"))
    return float(6 * parameters + 12 * layers * width * length)


def peak_operations(device: torch.device) -> float | None:
    name = device_name(device)
    return next((1e12 * peak for model, peak in _PEAK_TFLOPS.items() if model in name), None)


def is_worth_compiling(operations: float, device: torch.device, resources: JobResources) -> bool:
    """Decide by sizes and not by a clock, so that a resumed run computes as before.

    Compiled code rounds differently, so other runs count only where no bits are promised.
    """
    if device.type == "cuda" and resources.deterministic:
        return False  # the compiler would choose among its kernels by their timings
    is_long = operations > _WORTH_COMPILING.get(device.type, float("inf"))
    is_repaid = resources.study_repays_compiling and device.type == "cuda"
    return (is_long or is_repaid) and can_compile(device)


def can_compile(device: torch.device) -> bool:
    """Compute nodes often lack a compiler or Python's headers, which only long runs would show."""
    try:
        torch.compile(lambda x: (x + 1).sum())(torch.ones(8, device=device))
    except Exception as error:
        log.warning("training is slower, since torch cannot compile here: %.300s", error)
        return False
    return True


def tokens_per_pass(model: Any, memory: float, slices: int, precision: str) -> int:
    """Estimate the tokens that fit beside a GPU's weights, gradients and optimizer state."""
    config, parameters = model.config, sum(p.numel() for p in model.parameters())
    layers, width = (getattr(config, key, 1) for key in ("num_hidden_layers", "hidden_size"))
    room = _USABLE * memory - parameters * (16 / slices + 2) - _LOSS_BYTES
    return int(room / (layers * width * _ACTIVATION_BYTES[precision]))


class LayerCompiler:
    """Compiles each layer in place, so equal layers compile once and weights keep their names."""

    def __init__(self, model: Any, backend: str = "inductor") -> None:
        log.info("compiling the model, which can take a minute")
        self.graphs = 0  # Dynamo silently leaves what it cannot trace, so only this count tells
        compile_graph = torch._dynamo.lookup_backend(backend)

        def counting(*graph: Any, **options: Any) -> Any:
            self.graphs += 1
            return compile_graph(*graph, **options)

        # transformers notes on each layer that it was called, which need not happen again when
        # activations are recomputed. Without this, Dynamo gives up on every checkpointed layer.
        torch._dynamo.config.skip_fwd_side_effects_in_bwd_under_checkpoint = True
        # Past this limit, a shape would go uncompiled, but not in a run that had been resumed.
        torch._dynamo.config.recompile_limit = _MOST_SHAPES
        for module in model.modules():
            if type(module).__name__ in (model._no_split_modules or ()):
                module.compile(dynamic=False, backend=counting)


def read_ahead(
    micro_batches: Callable[[int], list[MicroBatch]], steps: range
) -> Iterator[list[MicroBatch]]:
    """Read each step while the one before it is computed, so that a GPU never waits for a disk."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(micro_batches, steps[0])
        for step in steps[1:]:
            ready, coming = coming.result(), reader.submit(micro_batches, step)
            yield ready
        yield coming.result()
