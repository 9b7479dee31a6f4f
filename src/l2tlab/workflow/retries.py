"""Whether to try a failed job again."""

from collections import Counter
from dataclasses import dataclass, field

from l2tlab.core.attempts import read_failure, saved_steps
from l2tlab.core.errors import NotFinite, PermanentError
from l2tlab.core.store import Store

_PERMANENT = (PermanentError.__name__, NotFinite.__name__)


@dataclass
class Retries:
    """Counts only the failures in a row that saved no progress, so a long run can always end."""

    store: Store
    allowed: int
    steps: dict[str, set[int]] = field(default_factory=dict)  # what each job had saved
    last_progress: dict[str, int] = field(default_factory=dict)  # the attempt that saved it
    failures: Counter[str] = field(default_factory=Counter)  # all that made no progress
    preempted: set[str] = field(default_factory=set)  # which is no fault of the job's

    def watch(self, id: str) -> None:
        self.steps[id] = saved_steps(self.store.folder(id))

    def refusal(self, id: str, attempt: int) -> str | None:
        """Why not to try again after this failed attempt, counted from 1, or None."""
        folder = self.store.folder(id)
        failure = read_failure(folder)
        if failure and (failure["kind"] in _PERMANENT or not self.allowed):
            return str(failure["reason"])
        # A lower step counts too: after falling back to an earlier state, a run goes on from there.
        if (steps := saved_steps(folder)) != self.steps.get(id, set()) or id in self.preempted:
            self.steps[id], self.last_progress[id] = steps, attempt
            self.preempted.discard(id)
        else:
            self.failures[id] += 1
        fruitless = attempt - self.last_progress.get(id, 0)
        if self.allowed and fruitless <= self.allowed:
            return None
        reason = failure["reason"] if failure else "it was killed, or never started"
        if self.store.is_being_written(id):
            reason = "an earlier job is still writing it"
        return f"no progress in {fruitless} jobs in a row: {reason}" if self.allowed else reason
