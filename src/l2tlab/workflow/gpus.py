"""The GPUs of one machine, shared out between concurrent jobs. Imports no torch."""

import contextlib
import itertools
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from urllib.parse import quote

from filelock import FileLock

from l2tlab.core.driver import driver_problem
from l2tlab.core.errors import UserError
from l2tlab.core.store import Busy, Store


def visible_gpus() -> list[str]:
    """The names by which CUDA_VISIBLE_DEVICES can select the GPUs that the user allows."""
    if (allowed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        names = map(str.strip, allowed.split(","))
        # As in CUDA itself, the list ends at the first entry that names no device, such as -1.
        valid = itertools.takewhile(lambda n: n.isdigit() or n.startswith(("GPU-", "MIG-")), names)
        return list(dict.fromkeys(valid))
    if not shutil.which("nvidia-smi"):
        return []
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    answer = subprocess.run(query, capture_output=True, text=True)
    return answer.stdout.split() if answer.returncode == 0 else []


def unusable_gpus() -> str | None:
    """Say why torch cannot use the visible GPUs. It is asked itself only if the versions differ."""
    asking = [sys.executable, "-c", "import torch; assert torch.cuda.is_available()"]
    problem = driver_problem()
    return problem if problem and subprocess.run(asking, capture_output=True).returncode else None


@contextlib.contextmanager
def claimed_gpus(count: int, store: Store) -> Iterator[list[str]]:
    """Wait until `count` GPUs are free of this store's other jobs, and hold them."""
    names = visible_gpus()
    if count > len(names):
        raise UserError(f"this job needs {count} GPU(s), and {len(names)} are visible")
    prefix = f"gpus/{socket.gethostname()}"
    (store.root / "locks" / "gpus").mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as held:
        claimed: list[str] = []
        # One claimant at a time, or two jobs could each hold half of what both need.
        with FileLock(store.root / "locks" / f"{prefix}.lock"):
            while len(claimed) < count:
                for name in names:
                    if name not in claimed and len(claimed) < count:
                        with contextlib.suppress(Busy):
                            held.enter_context(store.lock(f"{prefix}-{quote(name, '')}"))
                            claimed.append(name)
                time.sleep(0.5 if len(claimed) < count else 0)
        yield claimed
