"""Why a job failed, and whether to try it again."""

import contextlib
import signal
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from l2tlab.artifacts.metrics import read_metrics
from l2tlab.artifacts.store import Store, read_versioned, write_versioned
from l2tlab.errors import Hopeless, Interrupted, UserError

_FAILURE = "failure.json"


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


def record_failure(folder: Path, error: BaseException) -> None:
    reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    write_versioned(folder / _FAILURE, {"reason": reason, "kind": type(error).__name__})


def read_failure(folder: Path) -> dict[str, Any] | None:
    try:
        return read_versioned(folder / _FAILURE)
    except FileNotFoundError:
        return None


def forget_failure(folder: Path) -> None:
    (folder / _FAILURE).unlink(missing_ok=True)


def state_of(id: str, store: Store) -> str:
    if store.is_finished(id):
        return "finished"
    if store.is_being_written(id):
        return "running"
    failure = read_failure(store.folder(id))
    if failure and failure["kind"] != Interrupted.__name__:
        return "failed"
    return "stopped" if failure or read_metrics(store.folder(id)) else "waiting"


def saved_step(run: Path) -> int:
    """The step from which a run would resume."""
    return max((int(path.name[4:]) for path in (run / "resume").glob("step*")), default=0)


@dataclass
class Retries:
    """Counts only the failures in a row that saved no progress, so a long run can always end."""

    store: Store
    allowed: int
    steps: dict[str, int] = field(default_factory=dict)
    last_progress: dict[str, int] = field(default_factory=dict)  # the attempt that made it
    failures: Counter[str] = field(default_factory=Counter)  # without progress, in a row or not

    def watch(self, id: str) -> None:
        self.steps[id] = saved_step(self.store.folder(id))

    def refusal(self, id: str, attempt: int) -> str | None:
        """Why not to try again after this failed attempt, counted from 1, or None."""
        folder = self.store.folder(id)
        failure = read_failure(folder)
        if failure and (failure["kind"] == Hopeless.__name__ or not self.allowed):
            return str(failure["reason"])
        # Not `>`: after a fall back to an earlier state, progress starts from there.
        if (step := saved_step(folder)) != self.steps.get(id, 0):
            self.steps[id], self.last_progress[id] = step, attempt
        else:
            self.failures[id] += 1
        fruitless = attempt - self.last_progress.get(id, 0)
        if self.allowed and fruitless <= self.allowed:
            return None
        reason = failure["reason"] if failure else "it was killed, or never started"
        if self.store.is_being_written(id):
            reason = "an earlier job is still writing it"
        return f"no progress in {fruitless} jobs in a row: {reason}" if self.allowed else reason
