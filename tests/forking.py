"""A stand-in for `python -m MODULE` that has imported the heavy libraries already.

Importing torch, transformers and MLflow takes far longer than any job of a test. So each pytest
process forks a server before its first test, and the server forks a process for each command.
Run as a script, this file is the stand-in, and so it imports the standard library alone.
"""

import contextlib
import marshal
import os
import signal
import socket
import sys

FOLDER = "L2TLAB_TEST_FORK_SERVER"
FORKED_PACKAGES = ("l2tlab", "snakemake", "torch")


def python():
    """The path of the stand-in."""
    return f"{os.environ[FOLDER]}/python"


class Process:
    """`python -m` with these arguments, in this process's folder, environment and streams."""

    def __init__(self, *arguments):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(f"{os.environ[FOLDER]}/socket")
        socket.send_fds(self._socket, [b"\0"], [0, 1, 2])
        self._socket.sendall(marshal.dumps([[*map(str, arguments)], os.getcwd(), {**os.environ}]))  # noqa: PTH109
        self._answers = self._socket.makefile()
        self.pid = int(self._answers.readline())

    def send_signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.kill(self.pid, number)

    def wait(self):
        """Gives the exit status, as `subprocess` does."""
        with self._socket, self._answers:
            return int(self._answers.readline())


@contextlib.contextmanager
def server(folder):
    """Serve from a copy of this process as it is now."""
    import gc
    import shlex

    os.environ[FOLDER], python = str(folder), folder / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-S", __file__])} "$@"\n')
    python.chmod(0o755)
    ours, theirs = socket.socketpair()
    with socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener:
        gc.freeze()  # or each collection in a fork would copy all of the memory
        if not (pid := os.fork()):
            ours.close()
            sys.executable = str(python)  # for the commands that Snakemake and torchrun start
            _serve(listener, theirs)
    with ours, theirs:
        yield
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)


def _serve(listener, parent):
    import select

    signal.signal(signal.SIGCHLD, _reap)
    while parent not in select.select([listener, parent], [], [])[0]:
        with listener.accept()[0] as client:
            if not os.fork():
                try:
                    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                    _watch(client)
                finally:
                    os._exit(0)
    os._exit(0)


def _reap(*_):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _watch(client):
    """Start the command, tell its client how it ends, and kill it if the client ends first."""
    import threading

    streams = socket.recv_fds(client, 1, 3)[1]
    request = marshal.load(client.makefile("rb"))
    if not (pid := os.fork()):
        client.close()
        os._exit(_run(streams, *request))
    client.sendall(b"%d\n" % pid)

    def kill():
        client.recv(1)
        os.kill(pid, signal.SIGKILL)

    threading.Thread(target=kill, daemon=True).start()
    client.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _run(streams, arguments, folder, variables):
    import logging
    import runpy
    import traceback

    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    for number, captured in [(1, sys.stdout), (2, sys.stderr)]:  # Snakemake has kept pytest's
        with contextlib.suppress(OSError):
            os.dup2(number, captured.fileno())
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.stdout, sys.stderr = (open(n, "w", buffering=1, closefd=False) for n in (1, 2))  # noqa: SIM115
    logging.root.handlers.clear()  # pytest's
    if variables.get("PYTHONPATH") != os.environ.get("PYTHONPATH"):  # another copy of the source
        sys.path[:0] = variables.get("PYTHONPATH", "").split(os.pathsep)
        for name in [name for name in sys.modules if name.partition(".")[0] == "l2tlab"]:
            del sys.modules[name]
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(variables)
    sys.argv = arguments
    try:
        runpy.run_module(arguments[0], run_name="__main__", alter_sys=True)
    except SystemExit as ended:
        if isinstance(ended.code, int | None):
            return ended.code or 0
        print(ended.code, file=sys.stderr)
        return 1
    except BaseException:
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
    return 0


def _stand_in(arguments):
    option, module, *rest = [*arguments[arguments[0] == "-u" :], ""]
    if option != "-m" or module.partition(".")[0] not in FORKED_PACKAGES:
        os.execv(sys.executable, [sys.executable, *arguments])
    process = Process(module, *rest[:-1])
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: process.send_signal(number))
    status = process.wait()
    sys.exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    _stand_in(sys.argv[1:])
