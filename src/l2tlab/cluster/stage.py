"""Run one job from its folder, on the devices that it was given."""

import contextlib
import dataclasses
import logging
import os
from pathlib import Path

from l2tlab.artifacts.completion import complete, log_to_file
from l2tlab.artifacts.store import Busy, job_in
from l2tlab.cluster.attempts import forget_failure, record_failure
from l2tlab.cluster.gpus import claimed_gpus
from l2tlab.cluster.requests import Placement
from l2tlab.errors import UserError

log = logging.getLogger(__name__)


def run_stage(folder: Path, place: Placement, threads: int) -> None:
    """`place.gpus` are claimed among this machine's. On Slurm, it is 0: they are granted."""
    job, store = job_in(folder)
    log_to_file(store.log_file(job.id))
    granted = dataclasses.asdict(place) | {"threads": threads}
    job = dataclasses.replace(job, resources=job.resources | granted)
    for variable in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "RAYON_NUM_THREADS"):
        os.environ[variable] = str(threads)
    with contextlib.ExitStack() as stack:
        if place.gpus:
            gpus = stack.enter_context(claimed_gpus(place.gpus, store))
            os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        if "parameters" in job.resources:
            visible = os.environ.get("CUDA_VISIBLE_DEVICES", "unset")
            log.debug("device %s, CUDA_VISIBLE_DEVICES=%s", place.device, visible)
        try:
            complete(job, store, on_start=forget_failure)
        except Busy:
            raise  # the folder is the other writer's, and so is its record of failure
        except Exception as error:
            with contextlib.suppress(OSError):  # the disk may be full
                log.debug("failed: %s", error, exc_info=not isinstance(error, UserError))
                record_failure(folder, error)
            raise
