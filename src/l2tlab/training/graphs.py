"""Replays a whole update as one CUDA graph, since a small model mostly waits for its launches."""

import logging
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from l2tlab.models.batches import MicroBatch
from l2tlab.models.devices import to_device

log = logging.getLogger(__name__)

_MOST_GRAPHS = 16  # a step of any further shape is launched kernel by kernel
_TOLERANCE = 0.02  # for each loss and the size of each change, since sums have no fixed order


@dataclass
class _Graph:
    recorded: Any
    inputs: list[Tensor]  # it reads and writes these very tensors
    outcome: Tensor
    is_checked: bool = False

    def replay(self, arrays: list[np.ndarray]) -> Tensor:
        for held, array in zip(self.inputs, arrays, strict=True):
            held.copy_(to_device(array, held.device))
        self.recorded.replay()
        return self.outcome.clone()


class GraphedUpdate:
    """Keeps a graph for each shape of step, and gives up on graphs if one computes otherwise.

    `update` takes a step's passes and a tensor of its numbers, and gives a tensor.
    """

    def __init__(
        self, update: Callable[[list[MicroBatch], Tensor], Tensor], optimizer: Any
    ) -> None:
        self._update, self._optimizer = update, optimizer
        self._weights = [one for group in optimizer.param_groups for one in group["params"]]
        self._device = self._weights[0].device
        self._graphs: dict[str, _Graph] = {}
        self._stream, self._pool = torch.cuda.Stream(), torch.cuda.graph_pool_handle()
        self._is_usable, self.replays = True, 0

    def __call__(self, passes: list[MicroBatch], numbers: np.ndarray) -> Tensor:
        arrays = [numbers, *(a for one in passes for a in [one.targets, *one.inputs.values()])]
        shape = str([[array.shape for array in arrays], [list(one.inputs) for one in passes]])
        graph = self._graphs.get(shape)
        if graph and graph.is_checked:
            self.replays += 1
            return graph.replay(arrays)
        inputs = [to_device(array, self._device).clone() for array in arrays]
        each: Any = iter(inputs[1:])
        placed = [
            replace(one, targets=next(each), inputs={key: next(each) for key in one.inputs})
            for one in passes
        ]

        def update() -> Tensor:
            return self._update(placed, inputs[0])

        if graph:
            return self._check(graph, arrays, update)
        if self._is_usable and len(self._graphs) < _MOST_GRAPHS:
            return self._record(shape, inputs, update)
        return update()

    def _record(self, shape: str, inputs: list[Tensor], update: Callable[[], Tensor]) -> Tensor:
        """Make the update, and then record it. Recording computes nothing."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            outcome = update()  # which also compiles, and makes the optimizer's state
            waits = self._undone(lambda: _waits_for_the_gpu(update))
        torch.cuda.current_stream().wait_stream(self._stream)
        if waits:
            self._give_up("this model reads a value from the GPU within a step")
        else:
            recorded = torch.cuda.CUDAGraph()
            with torch.cuda.graph(recorded, self._pool, self._stream):
                self._graphs[shape] = _Graph(recorded, inputs, update())
        return outcome

    def _check(self, graph: _Graph, arrays: list[Any], update: Callable[[], Tensor]) -> Tensor:
        """Make a later update both ways, since a graph ignores all that Python would do anew."""
        before = [weights.detach().clone() for weights in self._weights]

        def with_changes(outcome: Tensor) -> Tensor:
            pairs = zip(self._weights, before, strict=True)
            return torch.cat([outcome, torch.stack([now.data.dist(old) for now, old in pairs])])

        replayed = self._undone(lambda: with_changes(graph.replay(arrays)))
        outcome = update()
        tolerance = 0 if torch.are_deterministic_algorithms_enabled() else _TOLERANCE
        graph.is_checked = torch.allclose(replayed, with_changes(outcome), tolerance, atol=0)
        if not graph.is_checked:
            self._give_up("a recorded step gave another result")
        return outcome

    def _undone(self, work: Callable[[], Any]) -> Any:
        """Put the weights, the optimizer's state and the random numbers back after the work."""
        states = (part for state in self._optimizer.state.values() for part in state.values())
        kept = [(one.detach(), one.detach().clone()) for one in [*self._weights, *states]]
        with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
            result = work()
        for tensor, earlier in kept:
            tensor.copy_(earlier)
        return result

    def _give_up(self, reason: str) -> None:
        log.info("training goes on without a CUDA graph, since %s", reason)
        self._is_usable, self._graphs = False, {}


def _waits_for_the_gpu(work: Callable[[], object]) -> bool:
    """Find out beforehand, since a recording that fails leaves CUDA unusable."""
    with warnings.catch_warnings(record=True, action="always") as raised:
        torch.cuda.set_sync_debug_mode("warn")
        work()
        torch.cuda.set_sync_debug_mode("default")
    return any("called a synchronizing" in str(one.message) for one in raised)
