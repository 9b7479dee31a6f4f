"""Spreads one model over several processes, as a copy on each or, with FSDP, a slice on each."""

import contextlib
import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

# In other models, weights in bf16 would round the residual stream, or meet a norm that fails.
_GATHERED_IN_BF16 = ("Qwen2ForCausalLM", "LlamaForCausalLM")


@dataclass(frozen=True)
class ProcessGroup:
    """One process's place in the group of those that train a model together."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @classmethod
    def join(cls, device: torch.device) -> "ProcessGroup":
        """Meet the other processes, if torchrun started any."""
        if int(os.environ.get("WORLD_SIZE", 1)) == 1:
            return cls(device)
        # The others wait while the first process reads or writes a large model.
        backend = "nccl" if device.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=timedelta(hours=1))
        return cls(device, dist.get_rank(), dist.get_world_size())

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def total(self, values: torch.Tensor) -> torch.Tensor:
        """Sum over all processes, each of which must call this at the same point."""
        if self.size > 1:
            values = values.to(self.device)
            dist.all_reduce(values)
        return values.cpu()

    def wait(self) -> None:
        self.total(torch.zeros(1))

    def leave(self) -> None:
        if self.size > 1:
            dist.destroy_process_group()


def distribute(model: Any, group: ProcessGroup, fsdp: bool, is_bf16: bool) -> torch.nn.Module:
    if group.size == 1:
        return model
    if not fsdp:
        return DistributedDataParallel(model, broadcast_buffers=False)
    from torch.distributed.device_mesh import init_device_mesh
    from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

    mesh = init_device_mesh(group.device.type, (group.size,))
    embeddings = model.get_input_embeddings()  # tied to the output layer, so sliced along with it
    policy = MixedPrecisionPolicy()
    if is_bf16 and type(model).__name__ in _GATHERED_IN_BF16:
        # Weights travel in bf16, while gradients and the residual stream stay in float32.
        policy = MixedPrecisionPolicy(torch.bfloat16, torch.float32, cast_forward_inputs=False)
        embeddings.register_forward_hook(lambda _, __, vectors: vectors.float())
    for module in model.modules():
        is_block = type(module).__name__ in (model._no_split_modules or ())
        if is_block and embeddings not in module.modules():
            fully_shard(module, mesh=mesh, mp_policy=policy)
    fully_shard(model, mesh=mesh, mp_policy=policy)
    return model


def accumulating(model: torch.nn.Module, more: bool) -> contextlib.AbstractContextManager[object]:
    """Put off the exchange of gradients while more micro-batches are to come."""
    if more and isinstance(model, DistributedDataParallel):
        return model.no_sync()
    return contextlib.nullcontext()


def gathered(tensor: Any) -> torch.Tensor:
    """Put a tensor together again if FSDP has sliced it. Every process must call this."""
    return tensor.full_tensor() if hasattr(tensor, "full_tensor") else tensor


def whole(tensor: Any) -> torch.Tensor:
    """Gather a tensor and move it to the CPU. Every process must call this."""
    return gathered(tensor).detach().cpu()


def placed_like(tensor: torch.Tensor, parameter: Any) -> torch.Tensor:
    """Move or slice a whole tensor to match a parameter."""
    if not hasattr(parameter, "placements"):
        return tensor.to(parameter.device)
    from torch.distributed.tensor import distribute_tensor

    return distribute_tensor(tensor, parameter.device_mesh, parameter.placements)
