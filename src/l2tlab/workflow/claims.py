"""Lets studies that run at once share unfinished jobs: the first to reach a job claims it."""

import contextlib
from collections.abc import Callable, Iterator

from l2tlab.core.attempts import forget_failure
from l2tlab.core.store import DONE, Store
from l2tlab.study.plan import Plan


class Claims:
    """A study's claims are the lines of one file, and stand only while that study runs."""

    def __init__(self, plan: Plan, store: Store, tell: Callable[[str], None]) -> None:
        self._plan, self._store, self._tell = plan, store, tell
        self._file = store.root / "locks" / "claims" / plan.study
        self._claimed: set[str] = set()
        self._of_others: dict[str, str] = {}  # the study that has claimed each job
        self._awaited: set[str] = set()

    @contextlib.contextmanager
    def deciding(self) -> Iterator[None]:
        """Be the only study that reads or makes claims."""
        with self._store.lock("starting", wait=-1):
            files = (path for path in self._file.parent.glob("*") if path != self._file)
            running = (path for path in files if self._store.is_running(path.name))
            self._of_others = {id: path.name for path in running for id in path.read_text().split()}
            yield

    def _with_bundle(self, id: str) -> list[str]:
        job = self._plan.jobs.get(id)  # the report, or an outer workflow's job, is none of these
        return [*job.bundled, id] if job else []

    def is_done(self, id: str) -> bool:
        ids = self._with_bundle(id)
        return bool(ids) and all(map(self._is_finished, ids))

    def has_work_left(self, id: str) -> bool:
        """Whether a job or one of its bundle is unfinished. An outer workflow's job is neither."""
        return not all(map(self._is_finished, self._with_bundle(id)))

    def _is_finished(self, id: str) -> bool:
        return self._store.is_finished(id) and (self._store.folder(id) / DONE).exists()

    def is_free(self, id: str) -> bool:
        """Whether this study may start a job. If not, it says once what it waits for."""
        for one in self._with_bundle(id):
            if holder := self._holder(one):
                if holder not in self._awaited:
                    self._tell(f"Waiting for {holder} to {self._plan.role_of[one]}.")
                self._awaited.add(holder)
                return False
        return True

    def _holder(self, id: str) -> str | None:
        if self._is_finished(id):
            return None
        if id in self._of_others and id not in self._claimed:
            return f"the study '{self._of_others[id]}'"
        # A cluster's job outlives a Snakemake that was killed.
        return "a job that is still running" if self._store.is_being_written(id) else None

    def prepare(self, ids: set[str]) -> None:
        """Drop the claims of this study's last run, and describe the jobs that nobody holds."""
        self._save()
        for id in ids:
            if not self._holder(id):
                self._store.write_job(self._plan.jobs[id])
                forget_failure(self._store.folder(id))

    def claim(self, ids: list[str]) -> None:
        new = {one for id in ids for one in self._with_bundle(id)} - self._claimed
        has_others = any(path != self._file for path in self._file.parent.iterdir())
        for id in new:
            # Another study may have described it since, or an earlier start with another bundle.
            if has_others or self._plan.jobs[id].bundled:
                self._store.write_job(self._plan.jobs[id])
        if new:
            self._claimed |= new
            self._save()

    def give_up(self, id: str) -> None:
        with self.deciding():
            self._claimed -= set(self._with_bundle(id))
            self._save()

    def _save(self) -> None:
        self._file.parent.mkdir(parents=True, exist_ok=True)
        self._file.write_text("\n".join(self._claimed))
