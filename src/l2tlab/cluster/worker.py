"""One training process. torchrun starts this module once for each device."""

import contextlib
import dataclasses
import logging
import os
import pkgutil
import platform
import sys
import threading
from pathlib import Path

from l2tlab.artifacts.completion import lock_wait, log_to_file
from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store, job_in, write_versioned
from l2tlab.cluster.attempts import on_stop_signals, read_failure, record_failure
from l2tlab.cluster.launch import SUMMARY
from l2tlab.errors import UserError

log = logging.getLogger("l2tlab.cluster.worker")  # `__name__` is "__main__" under torchrun
_COURSES = {
    "run": "l2tlab.training.pretraining:Pretraining",
    "finetune": "l2tlab.finetuning.training:Finetuning",
}


def train(job: Job, store: Store) -> None:
    stop = threading.Event()
    with on_stop_signals(stop.set):
        _train(job, store, stop)


def _train(job: Job, store: Store, stop: threading.Event) -> None:
    # Imported late: a signal in these slow seconds must not end the process, and a missing GPU
    # is reported before transformers has loaded.
    from l2tlab.training.devices import Team, choose_device

    team = Team.join(choose_device(job.resources["device"]))
    log.debug(
        "process %d trains with %s on %s, CUDA_VISIBLE_DEVICES=%s",
        os.getpid(),
        team.device,
        os.environ.get("SLURMD_NODENAME", platform.node()),
        os.environ.get("CUDA_VISIBLE_DEVICES", "unset"),
    )
    course = pkgutil.resolve_name(_COURSES[job.kind])
    # Workers can outlive a killed launcher, and with it the artifact's own lock.
    with store.lock(job.id, lock_wait(), ".worker") if team.leads else contextlib.nullcontext():
        summary = course(job, store, team).run(stop)
        if team.leads:
            write_versioned(store.folder(job.id) / SUMMARY, summary)
    team.wait()
    team.leave()


def main(folder: Path, device: str) -> None:
    job, store = job_in(folder)
    log_to_file(store.log_file(job.id))
    try:
        train(dataclasses.replace(job, resources=job.resources | {"device": device}), store)
    except Exception as error:
        if not read_failure(folder):  # the first to fail has the cause; the rest only lost a peer
            record_failure(folder, error)
        if not isinstance(error, UserError):
            raise
        sys.exit(1)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
