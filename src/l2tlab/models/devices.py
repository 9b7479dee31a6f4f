"""Chooses the device that a model runs on, and the precision that it computes in."""

import contextlib
import ctypes
import os
import platform
from collections.abc import Iterator

import numpy as np
import torch

from l2tlab.core.driver import driver_problem
from l2tlab.core.errors import UserError
from l2tlab.core.gpus import GPU_MEMORY


def choose_device(wanted: str = "auto") -> torch.device:
    """A job that was promised a GPU asks for `cuda`, so it fails rather than crawl on the CPU."""
    if wanted == "auto":
        is_mac = torch.backends.mps.is_available()
        wanted = "cuda" if torch.cuda.is_available() else "mps" if is_mac else "cpu"
    if wanted == "cuda":
        number = int(os.environ.get("LOCAL_RANK", 0))
        # The count alone includes GPUs whose driver is too old for this build.
        usable = torch.cuda.device_count() if torch.cuda.is_available() else 0
        if number >= usable:
            problem = driver_problem() or (
                f"torch {torch.__version__} sees {usable} (CUDA_VISIBLE_DEVICES="
                f"{os.environ.get('CUDA_VISIBLE_DEVICES', 'unset')}). Check the driver, and that "
                "torch is a CUDA build."
            )
            raise UserError(
                f"this job was to use a GPU, but {problem} To run on the CPU, set "
                "`resources: {device: cpu}`."
            )
        torch.cuda.set_device(number)
        if allowed := os.environ.get(GPU_MEMORY):  # so that it cannot take what others count on
            total = torch.cuda.get_device_properties(number).total_memory
            torch.cuda.set_per_process_memory_fraction(min(1.0, float(allowed) / total), number)
        # cuDNN's attention plans anew for each shape, and most work here has ever new shapes.
        torch.backends.cuda.enable_cudnn_sdp(False)
        return torch.device("cuda", number)
    if wanted == "mps" and not torch.backends.mps.is_available():
        raise UserError("resources.device is `mps`, but torch sees no Apple GPU")
    if wanted == "cpu":
        _keep_freed_memory()
    return torch.device(wanted)


@contextlib.contextmanager
def deterministic_kernels(are_wanted: bool) -> Iterator[None]:
    """Have CUDA add numbers in one order, or raise for an operation that has no such kernel."""
    with contextlib.ExitStack() as afterwards:
        if are_wanted:
            torch.use_deterministic_algorithms(True)
            afterwards.callback(torch.use_deterministic_algorithms, False)
        yield


def _keep_freed_memory() -> None:
    """Stop glibc from returning freed tensors to the system, which slows a small model by 40%."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mappings = -1, -4
        ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
        ctypes.CDLL(None).mallopt(most_mappings, 0)


def to_device(array: np.ndarray | torch.Tensor, device: torch.device) -> torch.Tensor:
    if isinstance(array, torch.Tensor):
        return array
    # Unlike a plain copy, one from pinned memory does not wait for the GPU's queue of work.
    tensor, is_cuda = torch.from_numpy(array), device.type == "cuda"
    return (tensor.pin_memory() if is_cuda else tensor).to(device, non_blocking=is_cuda)


def tensors(arrays: dict[str, np.ndarray], device: torch.device) -> dict[str, torch.Tensor]:
    return {key: to_device(array, device) for key, array in arrays.items()}


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()


def choose_precision(wanted: str, device: torch.device) -> str:
    if wanted != "auto":
        return wanted
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        features = torch.cpu.get_capabilities() if device.type == "cpu" else {}
        native = bool(features.get("avx512_bf16") or features.get("amx_bf16"))
    return "bf16" if native else "fp32"
