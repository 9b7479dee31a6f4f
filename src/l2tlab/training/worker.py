"""Runs one training process. torchrun starts this module once for each device."""

import contextlib
import dataclasses
import logging
import os
import pkgutil
import platform
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from l2tlab.core.attempts import read_failure, record_failure
from l2tlab.core.completion import lock_wait, log_to_file
from l2tlab.core.errors import UserError
from l2tlab.core.job import Job
from l2tlab.core.store import Store, job_in, write_versioned

log = logging.getLogger("l2tlab.training.worker")  # `__name__` is "__main__" under torchrun
SUMMARY = "summary.json"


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


def train(job: Job, store: Store) -> None:
    stop = threading.Event()
    with on_stop_signals(stop.set):
        _train(job, store, stop)


def _train(job: Job, store: Store, stop: threading.Event) -> None:
    # These are imported late: a signal in these slow seconds must not end the process, and a
    # missing GPU is reported before transformers has loaded.
    from l2tlab.models.devices import choose_device
    from l2tlab.training.parallel import ProcessGroup

    group = ProcessGroup.join(choose_device(job.resources["device"]))
    log.debug(
        "process %d trains with %s on %s, CUDA_VISIBLE_DEVICES=%s",
        os.getpid(),
        group.device,
        os.environ.get("SLURMD_NODENAME", platform.node()),
        os.environ.get("CUDA_VISIBLE_DEVICES", "unset"),
    )
    trainer = pkgutil.resolve_name(job.stage.trainer)
    # Workers can outlive a killed launcher, and with it the artifact's own lock.
    with store.lock(job.id, lock_wait(), ".worker") if group.is_main else contextlib.nullcontext():
        summary = trainer(job, store, group).run(stop)
        if group.is_main:
            write_versioned(store.folder(job.id) / SUMMARY, summary)
    group.wait()
    group.leave()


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
