"""Keeps one process with the libraries imported, from which a machine's small jobs are forked.

Importing torch and transformers takes longer than many a job. Each job is still a process of its
own, so a crash costs that job alone, and no job sees what another has done.
"""

import contextlib
import importlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from l2tlab.core import forks
from l2tlab.core.interpreter import tune_interpreter
from l2tlab.core.store import job_in
from l2tlab.workflow.stage import THREAD_VARIABLES

_ONE_THREAD = dict.fromkeys([*THREAD_VARIABLES, "OPENBLAS_NUM_THREADS"], "1")
_ON_ONE_CORE = {"--threads": "1", "--processes": "1", "--gpus": "0"}
# The libraries import these only when a model is first used.
_FOR_MODELS = (
    *("l2tlab.training.pretraining", "torch._dynamo"),
    *("transformers.models.qwen2.modeling_qwen2", "transformers.models.bert.modeling_bert"),
)


@contextlib.contextmanager
def warm_process() -> Iterator[None]:
    """Serve the commands that this process starts. The server ends with it, however it ends."""
    address = f"{tempfile.mkdtemp(prefix='l2tlab-')}/socket"  # no other user can enter this folder
    ours, theirs = socket.socketpair()
    with ours:
        with theirs, socket.create_server(address, family=socket.AF_UNIX) as listener:
            server = subprocess.Popen(
                [sys.executable, "-m", __name__],
                env=os.environ | _ONE_THREAD,
                stdin=listener.fileno(),
                stdout=theirs.fileno(),
            )
        os.environ[forks.SERVER] = address
        yield
        del os.environ[forks.SERVER]
    server.wait()


def _takes(command: forks.Command) -> bool:
    """Import what a command needs. Neither CUDA nor a pool of threads would survive a fork."""
    options = dict(zip(command[3::2], command[4::2], strict=False))
    is_small = options.items() >= _ON_ONE_CORE.items() and options.get("--device") != "cuda"
    if not (command[1:2] == ["stage"] and is_small) and command[1:2] not in (["report"], ["sync"]):
        return False
    with contextlib.suppress(Exception):  # the job will meet the same error, and report it
        names = ["l2tlab.cli"]
        if command[1] == "stage":
            job, _ = job_in(Path(command[2]))
            names.append(job.stage.function.partition(":")[0])
            names += _FOR_MODELS if "parameters" in job.resources else ()
        for name in names:
            importlib.import_module(name)
    return True


def _serve() -> None:
    tune_interpreter()
    listener, owner = (socket.socket(fileno=os.dup(number)) for number in (0, 1))
    os.dup2(2, 1)
    forks.serve(listener, owner, _takes)
    shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)
    os._exit(0)  # taking torch apart would keep the user waiting


if __name__ == "__main__":
    _serve()
