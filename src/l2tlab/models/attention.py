"""Keeps a model on CUDA's fused attention kernels, without changing its result."""

from types import SimpleNamespace
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import AttentionInterface, AttentionMaskInterface

_HEAD_MULTIPLE = 8


def for_scoring(model: Any, device: torch.device) -> Any:
    if device.type == "cuda":
        align_heads(model)
    return model.to(device).eval()


def align_heads(model: Any) -> None:
    """Pad heads to a multiple of 8 for CUDA's fused attention: `500m` has 42 and `1b` has 54."""
    if model.config._attn_implementation == "sdpa" and model.config.model_type == "qwen2":
        AttentionInterface.register("aligned_sdpa", _aligned_attention)
        AttentionMaskInterface.register("aligned_sdpa", AttentionMaskInterface()["sdpa"])
        model.set_attn_implementation("aligned_sdpa")


def _aligned_attention(
    layer: Any, query: Any, key: Any, value: Any, *mask: Any, scaling: float, **options: Any
) -> tuple[torch.Tensor, None]:
    """Pad each head with zeros, which change no dot product, and keep the true size's scale."""
    size, copies = query.shape[-1], query.shape[1] // key.shape[1]
    if not torch.is_autocast_enabled(query.device.type):  # no fused float32 kernel shares heads
        key, value = (part.repeat_interleave(copies, dim=1) for part in (key, value))
        layer = SimpleNamespace(is_causal=layer.is_causal)
    wider = (pad(part, (0, -size % _HEAD_MULTIPLE)) for part in (query, key, value))
    output, _ = _SDPA(layer, *wider, *mask, scaling=scaling, **options)
    return output[..., :size], None


_SDPA = AttentionInterface()["sdpa"]
