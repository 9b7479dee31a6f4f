"""Starts the training of a model, in this process or in several through torchrun."""

import contextlib
import dataclasses
import logging
import os
import pkgutil
import platform
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path
from typing import Any

from l2tlab.core import attempts
from l2tlab.core.checksums import check_intact, damaged_files
from l2tlab.core.completion import lock_wait, log_to_file
from l2tlab.core.driver import on_stop_signals
from l2tlab.core.errors import Interrupted, NotFinite, PermanentError, UserError, as_permanent
from l2tlab.core.files import written_whole
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import MANIFEST, Store, job_in, read_versioned, write_versioned
from l2tlab.training.repetition import check_repetition
from l2tlab.training.schedule import stream_sizes
from l2tlab.training.stages import PretrainingJob, chosen_settings

log = logging.getLogger("l2tlab.training.launch")  # `__name__` is "__main__" under torchrun

SUMMARY = "summary.json"
# torchrun would kill its workers 30 s after a signal. That of torch 2.11 does so regardless.
_TIME_TO_SAVE = {"TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "3600"}


def pretrain(job: PretrainingJob, store: Store) -> Summary:
    """Take what the store holds already of a run, and train the rest."""
    with as_permanent():
        check_repetition(job, store, stream_sizes(job, store))
    if not (store.folder(job.id) / SUMMARY).exists():
        _copy_equal_run(job, store)
        _branch_off(job, store)
    return train_model(job, store, job.keeps_state)


def train_model(job: Job, store: Store, keeps_state: bool = False) -> Summary:
    folder = store.folder(job.id)
    if not (folder / SUMMARY).exists():
        if job.resources.processes * job.resources.nodes == 1:
            _train(job, store)
        else:
            _run_workers(job, store)
    if keeps_state:
        for state in sorted((folder / "resume").glob("step*"))[:-1]:
            shutil.rmtree(state)
    else:
        shutil.rmtree(folder / "resume", ignore_errors=True)
    return read_versioned(folder / SUMMARY)


def _train(job: Job, store: Store) -> None:
    """Do one process's part of the training."""
    stop = threading.Event()
    with on_stop_signals(stop.set):
        # These are imported late: a signal in these slow seconds must not end the process, and a
        # missing GPU is reported before transformers has loaded.
        from l2tlab.models.devices import choose_device
        from l2tlab.training.parallel import ProcessGroup

        group = ProcessGroup.join(choose_device(job.resources.device))
        log.debug(
            "process %d trains with %s on %s, CUDA_VISIBLE_DEVICES=%s",
            os.getpid(),
            group.device,
            os.environ.get("SLURMD_NODENAME", platform.node()),
            os.environ.get("CUDA_VISIBLE_DEVICES", "unset"),
        )
        training = pkgutil.resolve_name(job.setup)  # `Pretraining`, for a run
        # Workers can outlive a killed launcher, and with it the artifact's own lock.
        lock = store.lock(job.id, lock_wait(), ".worker")
        with lock if group.is_main else contextlib.nullcontext():
            summary = training(job, store, group).run(stop)
            if group.is_main:
                write_versioned(store.folder(job.id) / SUMMARY, summary)
        group.wait()
        group.leave()


def _branch_off(job: PretrainingJob, store: Store) -> None:
    """Leave a run's folder as if the run had been stopped where its trunk ends."""
    folder = store.folder(job.id)
    if not job.shared_work or attempts.saved_step(folder) or (folder / SUMMARY).exists():
        return
    (trunk,), kept = job.shared_work, job.settings.train.checkpoint_steps
    last = store.summary(trunk)["steps"]
    log.info("taking the first %d steps from %s", last, store.folder(trunk))
    for part in (attempts.model_folder(Path(), step) for step in kept if step <= last):
        _copy(check_intact(store, trunk, str(part)), folder / part)
    logged = attempts.read_metrics(store.folder(trunk))
    due = {*range(0, last + 1, attempts.LOG_EVERY), *kept}
    attempts.write_metrics(folder, [record for record in logged if record["step"] in due])
    _copy(check_intact(store, trunk, "resume"), folder / "resume")


def _copy_equal_run(job: PretrainingJob, store: Store) -> None:
    """A wider sweep renames its runs, but need not train them again if it makes the same choice."""
    if not job.tuned:
        return

    def identity(one: Job, tuned: Any) -> list[Any]:
        inputs = {role: ids for role, ids in one.inputs.items() if role not in ("tuned", "trunk")}
        return [one.kind, one.planned_version, one.stored_settings, inputs, tuned]

    def is_equal(id: str) -> bool:
        return identity(store.finished_job(id), store.summary(id).get("tuned")) == wanted

    folder, wanted = store.folder(job.id), identity(job, chosen_settings(job, store))
    manifests = sorted(folder.parent.glob(f"{job.name}-*/{MANIFEST}"))
    finished = (f"{job.rule}/{manifest.parent.name}" for manifest in manifests)
    if equal := next((id for id in finished if is_equal(id) and not damaged_files(store, id)), ""):
        source = store.folder(equal)
        log.info("copying %s, which was trained with the same choice", source)
        for part in filter(Path.is_dir, source.iterdir()):
            _copy(part, folder / part.name)
        attempts.write_metrics(folder, attempts.read_metrics(source))
        write_versioned(folder / SUMMARY, store.summary(equal))


def _copy(source: Path, target: Path) -> None:
    with written_whole(target, only_writer=True) as partial:
        shutil.copytree(source, partial)


def _run_workers(job: Job, store: Store) -> None:
    folder = store.folder(job.id)
    nodes, processes = job.resources.nodes, job.resources.processes
    command = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={nodes}"]
    command += [f"--nproc-per-node={processes}"]
    host = "localhost" if nodes == 1 else socket.gethostname()
    command += [f"--master-addr={host}", f"--master-port={_free_port()}"]
    command += ["-m", "l2tlab.training.launch", str(folder), job.resources.device]
    if nodes != 1:
        # This process is on the job's first node, which srun numbers 0.
        on_each_node = ["srun", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]
        on_each_node += [f"--cpus-per-task={job.resources.threads}", "--kill-on-bad-exit"]
        with_node_rank = ["sh", "-c", 'PET_NODE_RANK=$SLURM_NODEID exec "$@"', "-"]
        command = on_each_node + with_node_rank + command
    threads = str(max(1, (job.resources.threads or 1) // processes))
    workers = subprocess.Popen(
        command, env=os.environ | _TIME_TO_SAVE | {"OMP_NUM_THREADS": threads}
    )
    # Slurm signals the workers of a step itself, and srun would answer SIGTERM with SIGKILL.
    with on_stop_signals(workers.terminate if nodes == 1 else lambda: None):
        workers.wait()
    if not (folder / SUMMARY).exists():
        if not (failure := attempts.read_failure(folder)):
            raise UserError("a training process was killed")
        kinds = {kind.__name__: kind for kind in (PermanentError, NotFinite, Interrupted)}
        raise kinds.get(failure["kind"], UserError)(failure["reason"])


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("localhost", 0))
        return int(listener.getsockname()[1])


def _worker(folder: Path, device: str) -> None:
    """torchrun starts this once for each device."""
    job, store = job_in(folder)
    log_to_file(store.log_file(job.id))
    resources = dataclasses.replace(job.resources, device=device)
    try:
        _train(dataclasses.replace(job, resources=resources), store)
    except Exception as error:
        if not attempts.read_failure(folder):  # the first has the cause; the rest only lost a peer
            attempts.record_failure(folder, error)
        if not isinstance(error, UserError):
            raise
        sys.exit(1)


if __name__ == "__main__":
    _worker(Path(sys.argv[1]), sys.argv[2])
