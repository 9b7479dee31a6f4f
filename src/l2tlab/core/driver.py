"""What a process settles before it imports torch: its threads, signals and GPUs."""

import contextlib
import ctypes
import gc
import importlib.util
import itertools
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "TORCHINDUCTOR_COMPILE_THREADS",
)
# The environment that holds a new process to one core.
ONE_THREAD = dict.fromkeys([*THREAD_VARIABLES, "OPENBLAS_NUM_THREADS"], "1")
# The newest build of torch for each generation of CUDA that its default build has left behind.
_OLDER_BUILDS = {12: "https://download.pytorch.org/whl/cu126"}
_NOT_INITIALISED = 3  # the driver's answer to any question before `cuInit`


def tune_interpreter() -> None:
    gc.set_threshold(100_000)  # at its usual pace, the collector adds seconds to importing torch
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # huge pages for torch's large CPU tensors


@contextlib.contextmanager
def on_stop_signals(action: Callable[[], None]) -> Iterator[None]:
    """Slurm's SIGTERM and the user's Ctrl-C both ask a run to save and stop."""
    numbers = (signal.SIGTERM, signal.SIGINT)
    previous = [signal.signal(number, lambda *_: action()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)


def driver_cuda() -> str | None:
    """The newest version of CUDA that the driver runs, if there is a driver."""
    if not shutil.which("nvidia-smi"):
        return None
    answer = subprocess.run(["nvidia-smi"], capture_output=True, text=True).stdout
    return found[1] if (found := re.search(r"CUDA (?:UMD )?Version: *(\d+\.\d+)", answer)) else None


def has_started_cuda() -> bool:
    """Whether this process has initialised the driver, after which its forks cannot use a GPU."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _NOT_INITIALISED)


def torch_build() -> tuple[str, str | None]:
    """The version of torch, and that of the CUDA for which it was built."""
    spec = importlib.util.find_spec("torch")
    assert spec is not None and spec.origin is not None
    about = runpy.run_path(str(Path(spec.origin).with_name("version.py")))
    return about["__version__"].partition("+")[0], about["cuda"]


def driver_problem() -> str | None:
    """Say why torch cannot use this machine's GPUs, and what to install."""
    if not (driver := driver_cuda()):
        return None
    (version, built_for), generation = torch_build(), int(driver.partition(".")[0])
    if built_for and int(built_for.partition(".")[0]) <= generation:
        return None
    install = f"pip install --force-reinstall torch=={version}"
    if generation in _OLDER_BUILDS:
        install += f" --index-url {_OLDER_BUILDS[generation]}"
    if not built_for:
        return f"torch {version} is a build for the CPU alone. For the GPU, run `{install}`."
    other_build = f", or run `{install}`" if generation in _OLDER_BUILDS else ""
    return (
        f"the NVIDIA driver runs CUDA up to {driver}, but torch {version} was built for CUDA "
        f"{built_for}. Have the driver updated{other_build}."
    )


def visible_gpus() -> list[str]:
    """The names by which CUDA_VISIBLE_DEVICES can select the GPUs that the user allows."""
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = map(str.strip, allowed.split(","))
        # As in CUDA itself, the list ends at the first entry that names no device, such as -1.
        valid = itertools.takewhile(lambda n: n.isdigit() or n.startswith(("GPU-", "MIG-")), names)
        return list(dict.fromkeys(valid))
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    return answer.stdout.split() if answer.returncode == 0 else []


def unusable_gpus() -> str | None:
    """Say why torch cannot use the visible GPUs. It is asked itself only if the versions differ."""
    asking = [sys.executable, "-m", __name__]
    problem = driver_problem()
    return problem if problem and subprocess.run(asking, capture_output=True).returncode else None


if __name__ == "__main__":
    import torch

    sys.exit(not torch.cuda.is_available())
