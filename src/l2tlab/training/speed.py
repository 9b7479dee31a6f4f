"""Makes pre-training faster without changing its result, and measures how fast it is."""

import logging
from types import SimpleNamespace
from typing import Any

import torch
from torch.nn.functional import pad
from transformers import AttentionInterface, AttentionMaskInterface

log = logging.getLogger(__name__)

# Compiling pays from this many operations in a run, about a quarter of an hour's work.
_WORTH_COMPILING = {"cpu": 3e13, "cuda": 2e17}
_PEAK_TFLOPS = {"H100 PCIe": 756, "H100 NVL": 835, "H100": 989, "H200": 989, "A100": 312}  # in bf16
_HEAD_MULTIPLE = 8
# These are per token, layer and unit of width. On a CPU, `1b` keeps 55 in bf16, and `500m` 72.
_ACTIVATION_BYTES = {"bf16": 80, "fp32": 140}
_USABLE, _LOSS_BYTES = 0.9, 3e9


def operations_per_token(model: Any, length: int) -> float:
    """Count the forward and backward passes as PaLM does: 6 for each parameter, plus attention."""
    config, parameters = model.config, sum(p.numel() for p in model.parameters())
    layers, width = (getattr(config, key, 0) for key in ("num_hidden_layers", "hidden_size"))
    return float(6 * parameters + 12 * layers * width * length)


def peak_operations(device: torch.device) -> float | None:
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else ""
    return next((1e12 * peak for model, peak in _PEAK_TFLOPS.items() if model in name), None)


def is_worth_compiling(operations: float, device: torch.device) -> bool:
    """Decide by the run's size and not by a clock, so that a resumed run computes as before."""
    is_long = operations > _WORTH_COMPILING.get(device.type, float("inf"))
    return is_long and _can_compile(device)


def _can_compile(device: torch.device) -> bool:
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


def compile_layers(model: Any) -> None:
    """Compile each layer in place, so equal layers compile once and weights keep their names."""
    log.info("compiling the model, which can take a minute")
    for module in model.modules():
        if type(module).__name__ in (model._no_split_modules or ()):
            module.compile(dynamic=False)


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
