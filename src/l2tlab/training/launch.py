"""Starts the training of a model, in this process or in several through torchrun."""

import os
import shutil
import socket
import subprocess
import sys

from l2tlab.core.attempts import read_failure
from l2tlab.core.errors import Interrupted, NotFinite, PermanentError, UserError, as_permanent
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store, read_versioned
from l2tlab.training.repetition import check_repetition, stream_sizes
from l2tlab.training.reuse import branch_off, copy_equal_run
from l2tlab.training.stages import TRUNK
from l2tlab.training.worker import SUMMARY, on_stop_signals, train

_SECONDS_TO_SAVE = 3600  # torchrun would kill its workers 30 s after a signal


def pretrain(job: Job, store: Store) -> Summary:
    with as_permanent():
        check_repetition(job, store, stream_sizes(job, store))
    if not (store.folder(job.id) / SUMMARY).exists():
        copy_equal_run(job, store)
        branch_off(job, store)
    return train_model(job, store)


def train_model(job: Job, store: Store) -> Summary:
    folder = store.folder(job.id)
    if not (folder / SUMMARY).exists():
        if job.resources["processes"] * job.resources["nodes"] == 1:
            train(job, store)
        else:
            _run_workers(job, store)
    if job.stage is TRUNK:
        for state in sorted((folder / "resume").glob("step*"))[:-1]:
            shutil.rmtree(state)
    else:
        shutil.rmtree(folder / "resume", ignore_errors=True)
    return read_versioned(folder / SUMMARY)


def _run_workers(job: Job, store: Store) -> None:
    folder = store.folder(job.id)
    nodes, processes = job.resources["nodes"], job.resources["processes"]
    command = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={nodes}"]
    command += [f"--nproc-per-node={processes}", f"--shutdown-timeout={_SECONDS_TO_SAVE}"]
    host = "localhost" if nodes == 1 else socket.gethostname()
    command += [f"--master-addr={host}", f"--master-port={_free_port()}"]
    command += ["-m", "l2tlab.training.worker", str(folder), job.resources["device"]]
    if nodes != 1:
        # This process is on the job's first node, which srun numbers 0.
        on_each_node = ["srun", f"--nodes={nodes}", f"--ntasks={nodes}", "--ntasks-per-node=1"]
        on_each_node += [f"--cpus-per-task={job.resources['threads']}", "--kill-on-bad-exit"]
        with_node_rank = ["sh", "-c", 'PET_NODE_RANK=$SLURM_NODEID exec "$@"', "-"]
        command = on_each_node + with_node_rank + command
    threads = str(max(1, job.resources["threads"] // processes))
    workers = subprocess.Popen(command, env=os.environ | {"OMP_NUM_THREADS": threads})
    # Slurm signals the workers of a step itself, and srun would answer SIGTERM with SIGKILL.
    with on_stop_signals(workers.terminate if nodes == 1 else lambda: None):
        workers.wait()
    if not (folder / SUMMARY).exists():
        failure = read_failure(folder) or {"kind": "", "reason": "a training process was killed"}
        kinds = {kind.__name__: kind for kind in (PermanentError, NotFinite, Interrupted)}
        raise kinds.get(failure["kind"], UserError)(failure["reason"])


def _free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("localhost", 0))
        return int(listener.getsockname()[1])
