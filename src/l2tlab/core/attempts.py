"""The state of a job, and the record of why its last attempt failed."""

from pathlib import Path

from l2tlab.core.errors import Interrupted, UserError
from l2tlab.core.store import Store, read_versioned, write_versioned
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


def saved_step(run: Path) -> int:
    """The step from which a run would resume."""
    return max((int(path.name[4:]) for path in (run / "resume").glob("step*")), default=0)
