"""How fast jobs are: as earlier runs or `l2tlab doctor` timed them, or as this CPU suggests."""

import math
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from l2tlab.core.driver import ONE_THREAD
from l2tlab.core.hub import existing_model
from l2tlab.core.job import Cost, Job, Jobs, fingerprint
from l2tlab.core.store import Store, read_versioned, write_versioned
from l2tlab.study.plan import Plan
from l2tlab.training.stages import PretrainingJob

_BEARING_ON_SPEED = (
    *("device", "gpus", "gpu_model", "nodes", "threads"),
    *("micro_batch", "activation_checkpointing", "fsdp", "compile"),
)
USUAL_RATE = 6e10  # operations a second, where nothing has been measured
# All that is no matrix product grows with a model's width, and so costs as much as this many more
# parameters for each root of their number. It is fitted to `tiny` and `small`.
_ELEMENTWISE = 700
_CPU_INFO = Path("/proc/cpuinfo")
_IN_FLOAT32 = "import numpy; matrix = numpy.ones((512, 512), numpy.float32)"
_IN_BF16 = "import torch; matrix = torch.ones((512, 512), dtype=torch.bfloat16)"
# Prints the operations a second of the repeat that other work disturbed least.
_MATRIX_PRODUCTS = """
import time, timeit
seconds = timeit.repeat(lambda: matrix @ matrix, timer=time.process_time, repeat=20, number=1)
print(2 * 512**3 / min(seconds))
"""


class Timing(NamedTuple):
    seconds_per_token: float  # summed over the devices
    device: str


def shape_of(run: PretrainingJob, jobs: Jobs) -> str:
    """Name all that a run's speed depends on, but for the machine."""
    train, resources = run.settings.train, [getattr(run.resources, k) for k in _BEARING_ON_SPEED]
    step: list[object] = [train.sequence_length, train.batch_size, train.precision, train.optimizer]
    step += [own.changed()] if (own := run.settings.optimizer) else []
    # An existing model's parameters are a guess until its download, so its name stands for them.
    existing, size = existing_model(run, jobs), run.resources.parameters
    model = existing.id if existing else [run.first_config(jobs), size]
    return fingerprint([model, step, sorted(run.settings.losses), resources])


def _file(store: Store, shape: str) -> Path:
    return store.root / "speeds" / f"{shape}.json"


def save_timing(store: Store, shape: str, timing: Timing) -> None:
    write_versioned(_file(store, shape), timing._asdict())


def timings(plan: Plan, store: Store) -> dict[str, Timing]:
    """The timing of each run whose shape has one."""
    shapes = {job.id: shape_of(job, plan.jobs) for job in PretrainingJob.among(plan.jobs)}
    tried = (shape for shape in set(shapes.values()) if _file(store, shape).exists())
    found = {shape: Timing(**read_versioned(_file(store, shape))) for shape in tried}
    for id in filter(store.is_finished, shapes):
        if "tokens" in (summary := store.summary(id)):  # not if it diverged
            seconds_per_token = summary["device_seconds"] / summary["tokens"]
            found[shapes[id]] = Timing(seconds_per_token, summary["device"])
    return {id: found[shape] for id, shape in shapes.items() if shape in found}


class CpuRates(NamedTuple):
    """The operations a second of one core's matrix products, for each value of `precision`."""

    fp32: float = USUAL_RATE
    bf16: float = USUAL_RATE
    auto: float = USUAL_RATE


def cpu_seconds(job: Job, cost: Cost, rates: CpuRates) -> float:
    """The core-seconds of the tokens that go through a job's model."""
    parameters = job.resources.parameters
    products = cost.operations * parameters + cost.operations_beside
    rest = cost.operations * _ELEMENTWISE * math.sqrt(parameters)  # which bf16 hardly speeds up
    return cost.tokens * (products / float(getattr(rates, job.precision)) + rest / rates.fp32)


def measured_rates(store: Store, jobs: Iterable[Job] = ()) -> CpuRates:
    """Measure this machine once. In bf16 that takes seconds, so only if a job needs it."""
    precisions, has_bf16 = {job.precision for job in jobs}, _has_bf16()
    fp32 = bf16 = _measured_rate(store, _IN_FLOAT32)
    if "bf16" in precisions or ("auto" in precisions and has_bf16):
        bf16 = _measured_rate(store, _IN_BF16)
    return CpuRates(fp32, bf16, bf16 if has_bf16 else fp32)


def _has_bf16() -> bool:
    """As `choose_precision` finds out, but without torch."""
    return _CPU_INFO.exists() and bool(re.search(r"(avx512|amx)_bf16", _CPU_INFO.read_text()))


def _measured_rate(store: Store, matrix: str) -> float:
    def measure() -> float:  # in a new process, which can be held to one core
        command = [sys.executable, "-c", matrix + _MATRIX_PRODUCTS]
        return float(subprocess.check_output(command, env=os.environ | ONE_THREAD))

    return float(store.cached(["rate of matrix products", platform.node(), matrix], measure))
