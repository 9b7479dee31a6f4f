"""Deals out a machine's GPUs, of which a small job claims only the share that its memory needs.

A claim is a locked file whose name holds the share, so it ends however its process does.
"""

import contextlib
import math
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from l2tlab.core.driver import visible_gpus
from l2tlab.core.errors import UserError
from l2tlab.core.job import Job, fingerprint
from l2tlab.core.store import Store, read_versioned, write_versioned

WHOLE = 1000  # shares are counted in thousandths of a GPU
GPU_MEMORY = "L2TLAB_GPU_MEMORY"  # this variable holds the bytes that torch may take of a share
_SHARING_MODEL = 50_000_000  # parameters; a larger one keeps a GPU busy by itself
_MOST_JOBS = 16
_CONTEXT_BYTES = 8e8  # what a process takes beside its tensors
_ROOM = 1.25  # over the measured peak
_GUESSED_BYTES, _GUESSED_PER_PARAMETER = 3e9, 600  # of a job that has not been measured


def least_share(job: Job) -> int:
    """What a job on one GPU claims of it, unless it needs more memory than that."""
    if isinstance(count := job.resources.runs_per_gpu, int):
        return WHOLE // count
    return WHOLE // _MOST_JOBS if job.resources.parameters < _SHARING_MODEL else WHOLE


def _shared_memory() -> float | None:
    """The bytes of the smallest GPU, or None unless all are known to take several processes."""
    query = ["nvidia-smi", "--query-gpu=memory.total,compute_mode", "--format=csv,noheader,nounits"]
    if any(name.startswith("MIG-") for name in visible_gpus()):
        return None  # the answer would be about the whole card
    with contextlib.suppress(OSError, ValueError, subprocess.CalledProcessError):
        rows = [line.split(", ") for line in subprocess.check_output(query, text=True).splitlines()]
        if all(mode == "Default" for _, mode in rows):
            return 2**20 * min(float(megabytes) for megabytes, _ in rows)
    return None


def _peak_file(jobs: list[Job], store: Store) -> Path:
    """Jobs that differ only in their seeds and inputs have one measurement."""
    shapes = [
        [job.kind, job.resources.parameters, job.resources.micro_batch, job.resources.compile]
        + [value for key, value in job.stored_settings.items() if not key.endswith("seed")]
        for job in jobs
    ]
    return store.root / "speeds" / f"memory-{fingerprint(shapes)}.json"


def record_peak(jobs: list[Job], store: Store, is_exhausted: bool = False) -> None:
    """Note the memory that this process took for these jobs, or that its share was too small."""
    torch = sys.modules.get("torch")
    peak = torch.cuda.max_memory_reserved() if torch else 0
    if is_exhausted:
        peak = 2 * float(os.environ.get(GPU_MEMORY, peak))
    if peak > _measured_peak(jobs, store):
        write_versioned(_peak_file(jobs, store), {"bytes": peak})


def _measured_peak(jobs: list[Job], store: Store) -> float:
    path = _peak_file(jobs, store)
    return float(read_versioned(path)["bytes"]) if path.exists() else 0


def _share(jobs: list[Job], store: Store, memory: float | None) -> int:
    least = max(map(least_share, jobs))
    if all(isinstance(job.resources.runs_per_gpu, int) for job in jobs):
        return least
    if not memory:
        return WHOLE
    guess = _GUESSED_BYTES + _GUESSED_PER_PARAMETER * jobs[0].resources.parameters
    needed = (_ROOM * _measured_peak(jobs, store) or guess) + _CONTEXT_BYTES
    return min(WHOLE, max(least, math.ceil(WHOLE * needed / memory)))


def _machine() -> str:
    # Each of Slurm's allocations may number its GPUs from 0.
    return f"gpus/{socket.gethostname()}-{os.environ.get('SLURM_JOB_ID', '')}"


def _claims_folder(gpu: str) -> str:
    return f"{_machine()}/{quote(gpu, '')}"


def _claims(gpu: str, store: Store) -> list[Path]:
    return list((store.root / "locks" / _claims_folder(gpu)).glob("*.lock"))


def _claimed_share(gpu: str, store: Store) -> int:
    for path in _claims(gpu, store):
        if not store.is_being_written(f"{_claims_folder(gpu)}/{path.stem}"):
            path.unlink(missing_ok=True)  # its process was killed
    return sum(int(path.stem.partition("-")[0]) for path in _claims(gpu, store))


def jobs_on_this_gpu(store: Store) -> int:
    """Count the jobs that share this process's GPU, itself among them."""
    return max(1, len(_claims(os.environ.get("CUDA_VISIBLE_DEVICES", "none"), store)))


def _claim(
    names: list[str], count: int, share: int, store: Store, held: contextlib.ExitStack
) -> list[str]:
    """Claim a share of each of the emptiest GPUs, or of none if they lack the room."""
    with store.lock(_machine(), wait=-1):
        taken = {name: _claimed_share(name, store) for name in names}
        chosen = sorted(names, key=taken.__getitem__)[:count]
        if taken[chosen[-1]] + share > WHOLE:
            return []
        for name in chosen:
            claim = f"{_claims_folder(name)}/{share}-{os.getpid()}"
            held.enter_context(store.lock(claim, wait=-1))
            held.callback((store.root / "locks" / f"{claim}.lock").unlink, missing_ok=True)
        return chosen


@contextlib.contextmanager
def claimed_gpus(count: int, jobs: list[Job], store: Store, alone: bool) -> Iterator[bool]:
    """Wait for room on `count` GPUs, and keep this process to it. Gives whether it is a share."""
    names = visible_gpus()
    if count > len(names):
        raise UserError(f"this job needs {count} GPU(s), and {len(names)} are visible")
    memory, is_whole = _shared_memory(), alone or count > 1
    with contextlib.ExitStack() as held:
        # Claimants of the same GPUs queue, so that small jobs cannot keep a large one waiting.
        with store.lock(f"{_machine()}-{fingerprint(sorted(names))}", wait=-1):
            while True:
                share = WHOLE if is_whole else _share(jobs, store, memory)
                if chosen := _claim(names, count, share, store, held):
                    break
                time.sleep(0.2)
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(chosen)
        os.environ.pop(GPU_MEMORY, None)
        if memory and share < WHOLE:
            allowed = memory * share / WHOLE
            os.environ[GPU_MEMORY] = str(max(allowed - _CONTEXT_BYTES, allowed / 2))
        yield share < WHOLE
