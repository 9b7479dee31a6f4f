"""The state of a job, and the record of why its last attempt failed."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from l2tlab.core.errors import Interrupted, PermanentError, UserError
from l2tlab.core.files import write_text
from l2tlab.core.store import FORMAT, Store, read_versioned, write_versioned
from l2tlab.core.training_log import read_metrics

_FAILURE = "failure.json"


def record_failure(folder: Path, error: BaseException) -> None:
    reason = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
    write_versioned(folder / _FAILURE, {"reason": reason, "kind": type(error).__name__})


def read_failure(folder: Path) -> dict[str, str] | None:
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


def model_folder(run: Path, step: int) -> Path:
    return run / "checkpoints" / f"step{step:08}"


def saved_steps(folder: Path) -> set[int]:
    """What an unfinished job has saved: a run's states, or the pieces of other work."""
    return {int(path.name[4:]) for path in (folder / "resume").glob("step*")}


def saved_step(run: Path) -> int:
    """The step from which a run would resume."""
    return max(saved_steps(run), default=0)


def saved_piece(folder: Path, number: int, make: Callable[[], Any], made_from: Any = None) -> Any:
    """Give what an earlier attempt saved of one piece of a job's work, or make it and save it."""
    path = folder / "resume" / f"step{number:08}"
    with contextlib.suppress(FileNotFoundError, PermanentError):
        if (saved := read_versioned(path))["made_from"] == made_from:
            return saved["result"]
    text = json.dumps({"format": FORMAT, "made_from": made_from, "result": make()}, default=str)
    write_text(path, text)
    return json.loads(text)["result"]
