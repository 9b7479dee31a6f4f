"""Run one job from its folder, on the devices that it was given."""

import contextlib
import dataclasses
import errno
import logging
import os
from pathlib import Path

from l2tlab.artifacts.completion import complete, log_to_file
from l2tlab.artifacts.job import BUNDLED, Job
from l2tlab.artifacts.store import Busy, Store, job_in
from l2tlab.cluster.attempts import forget_failure, record_failure
from l2tlab.cluster.gpus import claimed_gpus
from l2tlab.cluster.requests import Placement
from l2tlab.errors import UserError

log = logging.getLogger(__name__)


def run_stage(folder: Path, place: Placement, threads: int) -> None:
    """`place.gpus` are claimed among this machine's. On Slurm, it is 0: they are granted."""
    job, store = job_in(folder)
    granted = dataclasses.asdict(place) | {"threads": threads}
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"):
        os.environ[variable] = str(threads)
    with contextlib.ExitStack() as stack:
        if place.gpus:
            gpus = stack.enter_context(claimed_gpus(place.gpus, store))
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        for one in [*map(store.job, job.local.get(BUNDLED, [])), job]:
            _run(dataclasses.replace(one, resources=one.resources | granted), store, folder)


def _run(job: Job, store: Store, watched: Path) -> None:
    """`watched` is the folder in which Snakemake's process looks for the cause of a failure."""
    log_to_file(store.log_file(job.id))
    try:
        complete(job, store, on_start=forget_failure)
    except Busy:
        raise  # the folder is the other writer's, and so is its record of failure
    except Exception as error:
        cause = _full_disk(error, watched) or error
        with contextlib.suppress(OSError):
            log.debug("failed: %s", cause, exc_info=not isinstance(cause, UserError))
            for folder in {watched, store.folder(job.id)}:
                record_failure(folder, cause)
        raise cause from error.__cause__


def _full_disk(error: BaseException | None, folder: Path) -> UserError | None:
    """Libraries wrap this in errors of their own, which keep only the system's words."""
    if error is None:
        return None
    if any(os.strerror(code) in str(error) for code in (errno.ENOSPC, errno.EDQUOT)):
        return UserError(
            f"the disk is full, or its quota is used up, at {folder}. Free some space "
            "(`l2tlab gc` lists what no study uses), and run the study again."
        )
    return _full_disk(error.__context__, folder)
