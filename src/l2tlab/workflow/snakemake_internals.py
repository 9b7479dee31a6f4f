"""Every use of Snakemake's private interface. A test fails clearly if Snakemake changes it."""

import contextlib
import time
from collections.abc import Awaitable, Callable
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import snakemake.jobs
from snakemake.io import ancient
from snakemake.logging import logger
from snakemake.scheduling.job_scheduler import JobScheduler
from snakemake.settings.enums import Quietness

__all__ = ["Session", "ancient", "logger"]

_SECONDS_BETWEEN_LOOKS = 2


def first_output(job: Any) -> str:
    """Give the first output, which identifies a job even if an outer workflow renames its rule."""
    return str(next(iter(job.output), ""))


class Gate(Protocol):
    """Decides which ready jobs may start. It knows each job by its first output."""

    def deciding(self) -> contextlib.AbstractContextManager[None]: ...
    def is_free(self, output: str) -> bool: ...
    def claim(self, outputs: list[str]) -> None: ...
    def is_done(self, output: str) -> bool: ...


class Session:
    """How Snakemake was called. Some of it is known only once the Snakefile has been parsed."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.is_main_process: bool = workflow.is_main_process
        self.is_dry_run: bool = workflow.output_settings.dryrun
        self.prints_commands: bool = workflow.output_settings.printshellcmds
        self.is_module = not workflow.modifier.is_main_snakefile()
        self.cores: int = workflow.resource_settings.cores or 1
        self.config_files: list[Path] = workflow.config_settings.configfiles

    @property
    def on_cluster(self) -> bool:
        return bool(self._workflow.non_local_exec or self._workflow.remote_exec)

    @cached_property
    def uses_conda(self) -> bool:
        return any(m.name == "CONDA" for m in self._workflow.deployment_settings.deployment_method)

    @property
    def retries(self) -> int | None:
        """The number of retries that the user allows, or None if Snakemake will run no jobs."""
        settings = self._workflow.execution_settings
        return settings.retries if settings else None

    def has_resource(self, name: str) -> bool:
        return name in self._workflow.global_resources

    def add_resource(self, name: str, amount: int) -> None:
        self._workflow.register_resource(name, amount)

    def show_counts_alone(self) -> None:
        self._workflow.output_settings.quiet = {Quietness.RULES, Quietness.PROGRESS}

    def decide_retries(self, tries_again: Callable[[str, int], bool | None]) -> None:
        """Snakemake has one count of retries for a rule, and no hook to decide for each job.

        `tries_again` gets a failed job's first output and attempt. None leaves it to the rule.
        """

        def restart_times(job: Any) -> int:
            again = tries_again(first_output(job), job.attempt)
            return int(job.rule.restart_times if again is None else job.attempt * again)

        snakemake.jobs.Job.restart_times = property(restart_times)

    def keep_outputs(self, is_kept: Callable[[str], bool]) -> None:
        """Stop Snakemake from deleting an output before its job, or after a failure of it."""

        def unless_kept(delete: Callable[..., Awaitable[None]]) -> Any:
            async def method(job: Any, *arguments: Any, **options: Any) -> None:
                if not is_kept(first_output(job)):
                    await delete(job, *arguments, **options)

            return method

        for name in ("remove_existing_output", "cleanup"):
            setattr(snakemake.jobs.Job, name, unless_kept(getattr(snakemake.jobs.Job, name)))

    def gate_jobs(self, gate: Gate) -> None:
        """Hold back the jobs that are being done elsewhere, and pass them once they are done."""
        select, run, next_look = JobScheduler.job_selector, JobScheduler.run, 0.0

        def job_selector(scheduler: Any, jobs: set[Any]) -> Any:
            nonlocal next_look
            with gate.deciding():
                free = {job for job in jobs if gate.is_free(first_output(job))}
                chosen = select(scheduler, free) if free else []
                gate.claim(list(map(first_output, chosen)))
            if len(free) < len(jobs) and time.monotonic() >= next_look:
                next_look = time.monotonic() + 0.9 * _SECONDS_BETWEEN_LOOKS
                scheduler._schedule_reevalutation(_SECONDS_BETWEEN_LOOKS)
            return chosen

        def run_unless_done(scheduler: Any, jobs: list[Any], executor: Any = None) -> None:
            done = [job for job in jobs if gate.is_done(first_output(job))]
            for job in done:
                scheduler._proceed(job)
            if rest := [job for job in jobs if job not in done]:
                run(scheduler, rest, executor)

        JobScheduler.job_selector, JobScheduler.run = job_selector, run_unless_done
