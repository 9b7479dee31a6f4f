"""Keeps processes with the libraries imported, from which a machine's small jobs are forked.

Importing torch and transformers takes longer than many a job. Each job is still a process of its
own, so a crash costs that job alone, and no job sees what another has done.
"""

import ast
import contextlib
import functools
import gc
import importlib
import inspect
import os
import pkgutil
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path

from l2tlab.core import forks
from l2tlab.core.driver import ONE_THREAD, has_started_cuda, tune_interpreter
from l2tlab.core.job import Job, kind_of_job
from l2tlab.core.store import job_in
from l2tlab.project import identity

_TEXT, _MODELS = "text", "models"
_ON_ONE_CORE = {"--threads": "1", "--processes": "1"}
# With this, a library that looks for a GPU while it is imported does not start CUDA.
_WITHOUT_CUDA = {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
_FOR_ALL = ("l2tlab.cli", "l2tlab.workflow.stage")
_WEIGHT_NAMES = "transformers.conversion_mapping:get_checkpoint_conversion_mapping"
# The libraries import these only when a model is first used.
_FOR_MODELS = (
    *("l2tlab.training.pretraining", "torch._dynamo"),
    *("transformers.models.qwen2.modeling_qwen2", "transformers.models.bert.modeling_bert"),
)


@contextlib.contextmanager
def warm_processes(has_models: bool) -> Iterator[None]:
    """Serve the commands that this process starts. The servers end with it, however it ends.

    Models have a server of their own, which imports torch while the other prepares the text.
    """
    with contextlib.ExitStack() as servers:
        kinds = [_TEXT, _MODELS] if has_models else [_TEXT]
        addresses = [servers.enter_context(_server(kind)) for kind in kinds]
        os.environ[forks.SERVERS] = os.pathsep.join(addresses)
        yield
        del os.environ[forks.SERVERS]


@contextlib.contextmanager
def _server(kind: str) -> Iterator[str]:
    address = f"{tempfile.mkdtemp(prefix='l2tlab-')}/socket"  # no other user can enter this folder
    ours, theirs = socket.socketpair()
    with ours:
        with theirs, socket.create_server(address, family=socket.AF_UNIX) as listener:
            server = subprocess.Popen(
                [sys.executable, "-m", __name__, kind],
                env=os.environ | ONE_THREAD | _WITHOUT_CUDA,
                stdin=listener.fileno(),
                stdout=theirs.fileno(),
            )
        yield address
    server.wait()


def _takes(kind: str, command: forks.Command) -> bool:
    """Import what a command needs. Neither CUDA nor a pool of threads would survive a fork."""
    if command[1:2] != ["stage"]:  # the report uses scipy, which transformers has imported
        return command[1:2] == ["report" if kind == _MODELS else "sync"]
    options = dict(zip(command[3::2], command[4::2], strict=False))
    if not options.items() >= _ON_ONE_CORE.items():
        return False
    with contextlib.suppress(Exception):  # the job will meet the same error, and report it
        job, store = job_in(Path(command[2]))
        if bool(job.resources.parameters) == (kind == _MODELS):
            for one in map(store.job, job.chains[int(options.get("--worker", 0))]):
                _import_what_it_runs(one.kind)
                one.warm_up(store)
            return options.get("--device") != "cuda" or not has_started_cuda()
    return False


@functools.cache
def _import_what_it_runs(name: str) -> None:
    """Import a kind of job's `work`, and what its `run`, its `pieces` and their helpers import."""
    kind = kind_of_job(name)
    if kind.work:
        pkgutil.resolve_name(kind.work)
    for called, method in inspect.getmembers(kind, inspect.isfunction):
        if called in ("run", "pieces") or not hasattr(Job, called):
            for node in ast.walk(ast.parse(textwrap.dedent(inspect.getsource(method)))):
                if isinstance(node, ast.Import | ast.ImportFrom):
                    exec(ast.unparse(node), {})


def _serve(kind: str) -> None:
    tune_interpreter()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)  # the jobs answer these, and may need to save
    listener, owner = (socket.socket(fileno=os.dup(number)) for number in (0, 1))
    os.dup2(2, 1)
    gc.disable()  # imports leave little garbage, and much to search
    with contextlib.suppress(Exception):  # as above
        for name in [*_FOR_ALL, *(_FOR_MODELS if kind == _MODELS else ())]:
            importlib.import_module(name)
        identity()  # of the code that the forks run, whatever is edited later
        if kind == _MODELS:  # the first model to be saved or loaded would build this table
            pkgutil.resolve_name(_WEIGHT_NAMES)("qwen2")
    gc.freeze()
    gc.enable()
    forks.serve(listener, owner, functools.partial(_takes, kind))
    shutil.rmtree(Path(listener.getsockname()).parent, ignore_errors=True)
    os._exit(0)  # taking torch apart would keep the user waiting


if __name__ == "__main__":
    _serve(sys.argv[1])
