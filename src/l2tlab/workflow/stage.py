"""Run one job from its folder, on the devices that it was given."""

import contextlib
import errno
import logging
import os
import sys
from dataclasses import asdict, replace
from pathlib import Path

from l2tlab.core import gpus
from l2tlab.core.attempts import record_failure
from l2tlab.core.completion import complete, log_to_file
from l2tlab.core.driver import THREAD_VARIABLES, visible_gpus
from l2tlab.core.errors import Interrupted, UserError, causes
from l2tlab.core.job import Job
from l2tlab.core.store import Busy, Store, job_in
from l2tlab.workflow.requests import Placement

log = logging.getLogger(__name__)

# The system's message is all that libraries' errors keep of a full disk.
_FULL_DISK = [os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT)]
_FULL_GPU = ["out of memory", "ALLOC_FAILED"]
_ALONE = "L2TLAB_WHOLE_GPU"  # set for a job that has run out of memory on a share


def run_stage(folder: Path, place: Placement, threads: int, *logs: Path, worker: int = 0) -> None:
    """Run a job and its bundle, or one worker's jobs of a pack, on `place.gpus` claimed GPUs.

    That count is 0 where Slurm has granted a job its own.
    """
    job, store = job_in(folder)
    jobs = [job if id == job.id else store.job(id) for id in job.chains[worker]]
    for variable in THREAD_VARIABLES:
        os.environ[variable] = str(threads)
    if any(one.resources.deterministic for one in jobs):
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # read at cuBLAS's first use
    if not place.gpus:
        _run_in_turn(jobs, store, place, threads, logs)
        return
    visible = ",".join(visible_gpus())
    with gpus.claimed_gpus(place.gpus, jobs, store, alone=_ALONE in os.environ) as is_shared:
        try:
            _run_in_turn(jobs, store, place, threads, logs)
        except Exception as error:
            if not (is_shared and _is_caused_by(error, _FULL_GPU)):
                raise
            gpus.record_peak(jobs, store, is_exhausted=True)
        else:
            gpus.record_peak(jobs, store)
            return
    log.info("its share of the GPU's memory was too small, so it starts again on a whole GPU")
    # Only a new process gives back all of that memory while it waits.
    variables = os.environ | {_ALONE: "1", "CUDA_VISIBLE_DEVICES": visible}
    os.execve(sys.executable, [sys.executable, "-m", "l2tlab", *sys.argv[1:]], variables)


def _run_in_turn(
    jobs: list[Job], store: Store, place: Placement, threads: int, logs: tuple[Path, ...]
) -> None:
    failures: dict[str, Exception] = {}
    for job in jobs:
        if failures.keys() & set(job.input_ids):
            continue
        granted = replace(job.resources, **asdict(place), threads=threads)
        try:
            _run(replace(job, resources=granted), store, logs)
        except (Busy, Interrupted):
            raise
        except Exception as error:  # the rest of a bundle may not need this one
            failures[job.id] = error
    if failures:
        raise max(failures.values(), key=lambda error: _is_caused_by(error, _FULL_GPU))


def _is_caused_by(error: Exception, messages: list[str]) -> bool:
    return any(message in str(one) for one in causes(error) for message in messages)


def _run(job: Job, store: Store, logs: tuple[Path, ...]) -> None:
    folder = store.folder(job.id)
    log_to_file(store.log_file(job.id), *logs)
    try:
        complete(job, store)
    except Busy:
        raise  # the folder is the other writer's, and so is its record of failure
    except Exception as error:
        cause = error
        if _is_caused_by(error, _FULL_DISK):
            cause = UserError(
                f"the disk is full, or its quota is used up, at {folder}. Free some space "
                "(`l2tlab gc` lists what no study uses), and run the study again."
            )
        with contextlib.suppress(OSError):
            log.debug("failed: %s", cause, exc_info=not isinstance(cause, UserError))
            record_failure(folder, cause)
        raise cause from error.__cause__
