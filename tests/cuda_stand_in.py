"""Stand-ins on a CPU for what only CUDA has: graphs, the warning of a wait, and flash attention.

Like CUDA's, this graph repeats the recorded operations on the recorded tensors with the recorded
numbers, and runs none of the Python between them.
"""

import contextlib
import itertools
import warnings
from unittest import mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

# The host waits for these, since it reads their result or needs it for a shape.
_WAITING = ("_local_scalar_dense", "nonzero", "equal", "masked_select", "_unique2", "allclose")
_FREE = ("empty", "empty_like", "new_empty", "empty_strided", "_unsafe_view", "lift_fresh")


class Operations(TorchDispatchMode):
    """Lists the operations that would launch a kernel, and those that would make the host wait."""

    def __init__(self, warns=False):
        super().__init__()
        self.launches, self.waits, self._warns = [], [], warns

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        name = operation.overloadpacket.__name__
        if name in _WAITING:
            self.waits.append(name)
            if self._warns:
                warnings.warn("called a synchronizing CUDA operation", stacklevel=1)
        elif not (operation.is_view or name in _FREE or operation.namespace == "profiler"):
            self.launches.append(name)
        return operation(*arguments, **options or {})


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self._overwritten = [], []

    def __torch_dispatch__(self, operation, types, arguments=(), options=None):
        options = options or {}
        assert operation.overloadpacket.__name__ not in _WAITING, "CUDA would fail to record this"
        for declared, given in zip(operation._schema.arguments, arguments, strict=False):
            if declared.alias_info and declared.alias_info.is_write:
                self._overwritten += [(one, one.clone()) for one in tree_leaves(given)]
        result = operation(*arguments, **options)
        if operation.namespace != "profiler" and not operation.is_view:
            self.calls.append((operation, *map(_detached, (arguments, options, result))))
        return result

    def __exit__(self, *error):
        super().__exit__(*error)
        for tensor, earlier in reversed(self._overwritten):  # recording computes nothing
            tensor.data.copy_(earlier)

    def replay(self):
        with torch._C._DisableTorchDispatch():
            for operation, arguments, options, held in self.calls:
                results = tree_leaves(operation(*arguments, **options))
                for target, result in zip(tree_leaves(held), results, strict=True):
                    if torch.is_tensor(target) and target.data_ptr() != result.data_ptr():
                        target.copy_(result)


def _detached(value):
    return torch.utils._pytree.tree_map_only(torch.Tensor, torch.Tensor.detach, value)


def use_graphs(monkeypatch):
    """Have pre-training on the CPU take the path of CUDA graphs."""
    watching = contextlib.ExitStack()

    def set_sync_debug_mode(mode):
        watching.close()
        if mode == "warn":
            watching.enter_context(Operations(warns=True))

    for name in ("Stream", "current_stream", "stream", "graph_pool_handle"):
        monkeypatch.setattr(torch.cuda, name, mock.MagicMock())
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(torch.cuda, "graph", lambda graph, pool, stream: graph)
    monkeypatch.setattr(torch.cuda, "set_sync_debug_mode", set_sync_debug_mode)
    monkeypatch.setattr("l2tlab.training.pretraining.Pretraining._suits_graphs", lambda _: True)


def varlen_attn(query, key, value, edges, key_edges, longest, longest_key, *, scale, window_size):
    """Attend within each document alone, and refuse what flash attention refuses."""
    assert edges.dtype == torch.int32 and (edges[0], edges[-1]) == (0, len(query))
    assert query.dtype == key.dtype == value.dtype == torch.bfloat16 and query.shape[-1] % 8 == 0
    assert 0 <= edges.diff().min() <= edges.diff().max() <= longest
    outputs = []
    for start, end in itertools.pairwise(edges.unique().tolist()):
        parts = (part[start:end].transpose(0, 1) for part in (query, key, value))
        is_causal = window_size == (-1, 0)
        attend = torch.nn.functional.scaled_dot_product_attention
        outputs.append(attend(*parts, is_causal=is_causal, scale=scale).transpose(0, 1))
    return torch.cat(outputs)
