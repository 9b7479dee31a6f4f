"""Whether to try a failed job again, and what to tell the user of those that were given up."""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from l2tlab.core.attempts import read_failure, saved_steps
from l2tlab.core.errors import NotFinite, PermanentError
from l2tlab.core.job import Jobs
from l2tlab.core.store import Store
from l2tlab.core.values import counted, grouped
from l2tlab.study.plan import Plan

_PERMANENT = (PermanentError.__name__, NotFinite.__name__)
_MOST_CAUSES = 3
_ADVICE = {
    "out of memory": "Lower `resources.micro_batch`, or set `resources.activation_checkpointing`.",
    "killed, or never started": "The usual cause is too little memory. On a cluster, Slurm's own "
    "logs are in .snakemake/slurm_logs.",
    "Slurm refused": "The partition, the account and what a job asks for are set in site.yaml.",
}


def has_failed_for_good(folder: Path) -> bool:
    failure = read_failure(folder)
    return bool(failure and failure["kind"] in _PERMANENT)


@dataclass
class Retries:
    """Counts only the failures in a row that saved no progress, so a long run can always end."""

    store: Store
    allowed: int
    steps: dict[str, set[int]] = field(default_factory=dict)  # what each job had saved
    last_progress: dict[str, int] = field(default_factory=dict)  # the attempt that saved it
    failures: Counter[str] = field(default_factory=Counter)  # all that made no progress
    excused: set[str] = field(default_factory=set)  # whose last failure was no fault of their own
    finished: Counter[str] = field(default_factory=Counter)  # of each pack, at its last failure

    def watch(self, id: str) -> None:
        self.steps[id] = saved_steps(self.store.folder(id))

    def suspects(self, last: str, jobs: Jobs) -> list[str]:
        """The job at which each process of a bundle or pack stopped, if its inputs were made."""
        found, store = [], self.store
        for chain in jobs[last].chains if last in jobs else []:
            left = [id for id in chain if not store.is_finished(id)]
            inputs = {one for id in left for one in jobs[id].input_ids} - set(chain)
            if left and all(map(store.is_finished, inputs)):
                found.append(next((id for id in left if read_failure(store.folder(id))), left[0]))
        return found

    def refusals(self, last: str, jobs: Jobs, attempt: int) -> dict[str, str]:
        """Why each of those is given up. It is empty while any is worth another attempt."""
        suspects = self.suspects(last, jobs) or [last]
        finished = sum(all(map(self.store.is_finished, chain)) for chain in jobs[last].workers)
        # A worker may not have had its turn, so one that has finished is progress for them all.
        if last in self.excused or finished > self.finished[last]:
            self.excused.discard(last)
            self.excused.update(suspects)
        self.finished[last] = finished
        reasons = {id: reason for id in suspects if (reason := self.refusal(id, attempt))}
        return reasons if len(reasons) == len(suspects) else {}

    def refusal(self, id: str, attempt: int) -> str | None:
        """Why not to try again after this failed attempt, counted from 1, or None."""
        folder = self.store.folder(id)
        failure = read_failure(folder)
        if failure and (failure["kind"] in _PERMANENT or not self.allowed):
            return str(failure["reason"])
        # A lower step counts too: after falling back to an earlier state, a run goes on from there.
        if (steps := saved_steps(folder)) != self.steps.get(id, set()) or id in self.excused:
            self.steps[id], self.last_progress[id] = steps, attempt
            self.excused.discard(id)
        else:
            self.failures[id] += 1
        fruitless = attempt - self.last_progress.get(id, 0)
        if self.allowed and fruitless <= self.allowed:
            return None
        reason = failure["reason"] if failure else "it was killed, or never started"
        if self.store.is_being_written(id):
            reason = "an earlier job is still writing it"
        return f"no progress in {fruitless} jobs in a row: {reason}" if self.allowed else reason


def explain(stopped: dict[str, str], plan: Plan, store: Store) -> str:
    """The last lines of a failed study. `stopped` has the reason for each job given up."""
    # Reasons that differ only in their numbers, such as the step or the seed, are one cause.
    alike = grouped((re.sub(r"\d+", "", reason), id) for id, reason in stopped.items())
    lines = []
    for first, *others in list(alike.values())[:_MOST_CAUSES]:
        reason = stopped[first]
        same = f" (and {counted(len(others), 'more job')})" if others else ""
        lines.append(f"Error: {plan.role_of[first]}{same}: {reason}")
        lines += [f"  {advice}" for sign, advice in _ADVICE.items() if sign in reason]
        if (log := store.log_file(first)).exists():
            lines.append(f"  Its log is {log}")
    if (more := len(alike) - _MOST_CAUSES) > 0:
        lines.append(f"`l2tlab status {plan.folder}` lists {more} more causes.")
    lines.append("Once that is mended, run the same command again. Finished work is kept.")
    return "\n".join(lines)
