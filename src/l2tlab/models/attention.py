"""Computes a causal model's attention with the fastest kernel for its device and its rows."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.attention import varlen
from torch.nn.functional import pad
from transformers import AttentionInterface, AttentionMaskInterface

DOCUMENT_EDGES = "cu_seq_lens_q"  # transformers passes a model's argument of this name to attention
_KNOWN_MODELS = ("qwen2", "llama")
_HEAD_MULTIPLE = 8
_BLOCK, _LONGEST_IN_BLOCKS = 64, 512  # tokens; the scores of a longer row do not fit the cache
_SDPA = AttentionInterface()["sdpa"]


def use_fast_attention(model: Any, needs_masks: bool = True) -> bool:
    """Say whether the model takes it. Without masks, a row is causal or has `DOCUMENT_EDGES`."""
    config = model.config
    if config._attn_implementation != "sdpa" or config.model_type not in _KNOWN_MODELS:
        return False
    if getattr(config, "sliding_window", None) or not getattr(config, "is_causal", True):
        return False
    # transformers makes no mask for a name without a mask function. To make one, it reads the
    # positions, and so waits for the GPU.
    name = "l2tlab_masked" if needs_masks else "l2tlab_unmasked"
    AttentionInterface.register(name, _attention)
    AttentionMaskInterface.register("l2tlab_masked", AttentionMaskInterface()["sdpa"])
    model.set_attn_implementation(name)
    return True


def _attention(
    layer: Any, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """Each tensor is (rows, heads, tokens, size), and the result is (rows, tokens, heads, size)."""
    size, copies, kind = query.shape[-1], query.shape[1] // key.shape[1], query.device.type
    is_float32, is_plain = not torch.is_autocast_enabled(kind), mask is None
    if is_plain and (edges := options.get(DOCUMENT_EDGES)) is not None:
        return _within_documents(query, key, value, edges, options["scaling"]), None
    if kind == "cpu":
        is_short = query.shape[2] == key.shape[2] <= _LONGEST_IN_BLOCKS
        if is_plain and is_short and is_float32 and not options.get("dropout"):
            return _in_blocks(query * options["scaling"], key, value), None
        return _SDPA(layer, query, key, value, mask, **options)
    if is_float32:  # no fused kernel for float32 shares heads
        key, value = (part.repeat_interleave(copies, dim=1) for part in (key, value))
        layer = SimpleNamespace(is_causal=layer.is_causal)
    output, _ = _SDPA(layer, *map(_aligned, (query, key, value)), mask, **options)
    return output[..., :size], None


def _aligned(heads: Tensor) -> Tensor:
    """Fused kernels need a multiple of 8, and `500m` has 42. Zeros change no dot product."""
    return pad(heads, (0, -heads.shape[-1] % _HEAD_MULTIPLE))


def _in_blocks(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Multiply each block of queries with the keys up to its end, which torch's kernel does not."""
    rows, groups, length, size = key.shape
    # The heads that share a key stand in one matrix, token by token.
    queries = query.unflatten(1, (groups, -1)).transpose(2, 3).reshape(rows * groups, -1, size)
    copies, key, value = query.shape[1] // groups, key.flatten(0, 1), value.flatten(0, 1)
    future = torch.full((length, length), -math.inf).triu(1).repeat_interleave(copies, dim=0)
    outputs = []
    for number, block in enumerate(queries.split(_BLOCK * copies, dim=1)):
        start, end = number * _BLOCK, (number + 1) * _BLOCK
        scores = torch.baddbmm(future[start * copies : end * copies, :end], block, key[:, :end].mT)
        outputs.append(scores.softmax(dim=-1) @ value[:, :end])
    output = torch.cat(outputs, dim=1).view(rows, groups, length, copies, size)
    return output.transpose(1, 2).flatten(2, 3)


def _within_documents(
    query: Tensor, key: Tensor, value: Tensor, edges: Tensor, scale: float
) -> Tensor:
    """Flash attention for variable lengths, which reads all rows as one run of documents."""
    rows, heads, length, size = query.shape
    parts = (part.repeat_interleave(heads // part.shape[1], dim=1) for part in (query, key, value))
    queries, keys, values = (_aligned(p).transpose(1, 2).flatten(0, 1).bfloat16() for p in parts)
    output: Any = varlen.varlen_attn(
        queries, keys, values, edges, edges, length, length, scale=scale, window_size=(-1, 0)
    )
    return output.unflatten(0, (rows, length))[..., :size].to(value.dtype)


def document_edges(positions: np.ndarray) -> np.ndarray:
    """Where the documents of a pass start and end. Empty ones round their number up to a power of
    two, so that passes come in few shapes.
    """
    starts = np.flatnonzero(positions == 0)
    edges = np.full(1 + 2 ** math.ceil(math.log2(len(starts))), positions.size, np.int32)
    edges[: len(starts)] = starts
    return edges


def can_attend_within_documents(device: torch.device) -> bool:
    """Try the kernel against a mask, since CPUs and older GPUs lack it."""
    positions = np.array([[*range(5), *range(9), *range(2)]])
    documents = torch.from_numpy(np.cumsum(positions == 0)).to(device)
    sees = (documents[:, None] == documents).tril()
    parts = torch.randn(3, 1, 2, positions.size, 8, generator=torch.Generator()).to(device)
    query, key, value = parts.bfloat16().float()
    expected = torch.nn.functional.scaled_dot_product_attention(query, key, value, sees, scale=0.3)
    try:
        edges = torch.from_numpy(document_edges(positions)).to(device)
        found = _within_documents(query, key, value, edges, 0.3)
    except RuntimeError:
        return False
    return torch.allclose(found.float(), expected.transpose(1, 2), atol=0.05)
