"""Every use of the private interfaces of Snakemake and of its two Slurm plugins.

pyproject.toml bounds their versions, and a test fails clearly if Snakemake changes its interface.
"""

import math
import os
import re
import subprocess
import threading
import time
import types
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import snakemake.jobs
from snakemake.io import ancient
from snakemake.logging import logger
from snakemake.scheduling.job_scheduler import JobScheduler
from snakemake.settings.enums import Quietness

from l2tlab.workflow.claims import Claims

__all__ = ["Session", "ancient", "logger"]

_SECONDS_BETWEEN_LOOKS = 1  # at the jobs that another study holds
_CONFIGURATION = ("SLURM_CONF", "SLURM_CONF_SERVER")
_REASON = re.compile(r"error message was '(.*?)'\.\n\s+sbatch call", re.DOTALL)
# Such refusals end by themselves. A job that is too long or too large would be refused for ever.
_WILL_PASS = re.compile(r"SubmitJob|temporarily un|contact slurm controller|Socket timed out")
_SECONDS_BETWEEN_SUBMISSIONS = 15


def _id_of(job: Any) -> str:
    """The id in a job's first output, which holds even if an outer workflow renames its rule."""
    output = Path(next(iter(job.output), ""))
    return "/".join(output.parts[-3:-1])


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
        self._is_cancelled = False

    @property
    def on_cluster(self) -> bool:
        return bool(self._workflow.non_local_exec or self._workflow.remote_exec)

    @property
    def chooses_rules(self) -> bool:
        """Whether it is to run the jobs of some rules alone."""
        return bool(self._workflow.dag_settings.until or self._workflow.dag_settings.omit_from)

    @cached_property
    def uses_conda(self) -> bool:
        return any(m.name == "CONDA" for m in self._workflow.deployment_settings.deployment_method)

    @property
    def retries(self) -> int | None:
        """The number of retries that the user allows, or None if Snakemake will run no jobs."""
        settings = self._workflow.execution_settings
        return settings.retries if settings else None

    @property
    def was_interrupted(self) -> bool:
        """Whether the user has stopped the jobs, which Snakemake reports as any other error."""
        return self._is_cancelled or bool(self._workflow.scheduler._user_kill)

    def has_resource(self, name: str) -> bool:
        return name in self._workflow.global_resources

    def add_resource(self, name: str, amount: int) -> None:
        self._workflow.register_resource(name, amount)

    def show_counts_alone(self) -> None:
        self._workflow.output_settings.quiet = {Quietness.RULES, Quietness.PROGRESS}

    def decide_retries(self, tries_again: Callable[[str, int], bool | None]) -> None:
        """Snakemake has one count of retries for a rule, and no hook to decide for each job.

        `tries_again` gets a failed job's id and attempt. None leaves it to the rule.
        """

        def restart_times(job: Any) -> int:
            again = tries_again(_id_of(job), job.attempt)
            if again is None:
                return int(job.rule.restart_times)
            return int(job.attempt) if again else 0

        snakemake.jobs.Job.restart_times = property(restart_times)

    def keep_outputs(self, is_kept: Callable[[str], bool]) -> None:
        """Stop Snakemake from deleting an output before its job, or after a failure of it."""

        def unless_kept(delete: Callable[..., Awaitable[None]]) -> Any:
            async def method(job: Any, *arguments: Any, **options: Any) -> None:
                if not is_kept(_id_of(job)):
                    await delete(job, *arguments, **options)

            return method

        for name in ("remove_existing_output", "cleanup"):
            setattr(snakemake.jobs.Job, name, unless_kept(getattr(snakemake.jobs.Job, name)))

    def gate_jobs(self, claims: Claims) -> None:
        """Hold back the jobs that are being done elsewhere, and pass them once they are done."""
        select, run = JobScheduler.job_selector, JobScheduler.run
        set_timer = JobScheduler._schedule_reevalutation
        next_look: dict[float, float] = {}

        def set_one_timer(scheduler: Any, delay: float) -> None:
            # Each look at the jobs sets a timer for another, and each finished job causes a look.
            # Left alone, the timers would pile up until they kept a core busy.
            if time.monotonic() >= next_look.get(delay, 0.0):
                next_look[delay] = time.monotonic() + 0.9 * delay
                set_timer(scheduler, delay)

        def job_selector(scheduler: Any, jobs: set[Any]) -> Any:
            with claims.deciding():
                free = {job for job in jobs if claims.is_free(_id_of(job))}
                chosen = select(scheduler, free) if free else []
                claims.claim(list(map(_id_of, chosen)))
            if len(free) < len(jobs):
                scheduler._schedule_reevalutation(_SECONDS_BETWEEN_LOOKS)
            return chosen

        def run_unless_done(scheduler: Any, jobs: list[Any], executor: Any = None) -> None:
            done = [job for job in jobs if claims.is_done(_id_of(job))]
            for job in done:
                scheduler._proceed(job)
            if rest := [job for job in jobs if job not in done]:
                run(scheduler, rest, executor)

        def schedule_and_watch(scheduler: Any) -> Any:
            cancel = scheduler._executor.cancel

            def note_and_cancel() -> None:
                self._is_cancelled = True
                cancel()

            scheduler._executor.cancel = note_and_cancel
            return schedule(scheduler)

        schedule, JobScheduler.schedule = JobScheduler.schedule, schedule_and_watch
        JobScheduler.job_selector, JobScheduler.run = job_selector, run_unless_done
        JobScheduler._schedule_reevalutation = set_one_timer


def keep_slurm_configuration() -> None:
    """Both plugins drop Slurm's variables, even those without which no command finds Slurm."""
    if not (kept := {name: os.environ[name] for name in _CONFIGURATION if name in os.environ}):
        return
    import snakemake_executor_plugin_slurm as plugin
    import snakemake_executor_plugin_slurm_jobstep as jobstep

    delete = plugin.delete_slurm_environment  # for a study that itself runs within a job

    def delete_the_others() -> None:
        delete()
        os.environ.update(kept)

    def start_step(command: str, env: dict[str, str], **options: Any) -> Any:
        return subprocess.Popen(command, env=env | kept, **options)

    plugin.delete_slurm_environment = delete_the_others
    jobstep.subprocess = types.SimpleNamespace(**vars(subprocess) | {"Popen": start_step})


def watch_slurm_submissions(
    tell: Callable[[str], None], on_refusal: Callable[[str, str], None]
) -> None:
    """Hold the jobs that meet a limit on submissions, and pass on the reason for other refusals."""
    import snakemake_executor_plugin_slurm as plugin

    report, cancel = plugin.Executor.report_job_error, plugin.Executor.cancel
    submitting, stopped = threading.Lock(), threading.Event()
    held: deque[tuple[Any, Any]] = deque()
    told: set[str] = set()

    def report_job_error(executor: Any, submitted: Any, msg: str = "", **others: Any) -> None:
        if submitted.external_jobid is None:
            found = _REASON.search(msg)
            reason = " ".join((found[1] if found else msg).split())
            if _WILL_PASS.search(reason):
                if reason not in told:
                    told.add(reason)
                    tell(f"Slurm takes no more jobs for now, so they wait. It said: {reason}")
                held.append((executor, submitted.job))
                return
            on_refusal(_id_of(submitted.job), reason)
        report(executor, submitted, msg=msg, **others)

    def submit_again() -> None:
        while not stopped.wait(_SECONDS_BETWEEN_SUBMISSIONS):
            while count := len(held):
                executor, job = held.popleft()
                with submitting:
                    if not stopped.is_set():
                        executor.run_job(job)
                if len(held) >= count:
                    break  # it was refused again, as the others would be

    def stop_and_cancel(executor: Any) -> None:
        with submitting:  # or a job could slip into the places that cancelling sets free
            stopped.set()
        cancel(executor)

    plugin.Executor.report_job_error, plugin.Executor.cancel = report_job_error, stop_and_cancel
    threading.Thread(target=submit_again, daemon=True).start()


def correct_slurm_states(
    on_preemption: Callable[[str], None], has_work_left: Callable[[str], bool]
) -> None:
    """Correct the states of jobs for which Slurm's executor would wait for ever."""
    import snakemake_executor_plugin_slurm as plugin

    check, query = plugin.Executor.check_active_jobs, plugin.query_job_status
    active: dict[str, Any] = {}
    for name in [name for name in os.environ if name.startswith("SQUEUE_")]:
        del os.environ[name]  # a user's own filters would hide jobs

    def check_active_jobs(executor: Any, submitted: list[Any]) -> AsyncIterator[Any]:
        active.clear()
        active.update({one.external_jobid: one.job for one in submitted})
        return check(executor, submitted)

    async def query_job_status(command: str, logger: Any) -> tuple[dict[str, str], float]:
        is_queue = command.startswith("squeue")
        if is_queue:
            command += " --all"  # hidden partitions too
        found, seconds = await query(command, logger)
        if found is None:  # the executor would forget every job when Slurm does not answer
            return {}, 0.0
        states = {id: state.partition(" ")[0] for id, state in found.items()}  # CANCELLED by 0
        listed = {id.partition("_")[0] for id in states}
        for id, job in active.items():
            is_forgotten = is_queue and id.partition("_")[0] not in listed  # after MinJobAge
            if is_preempted := states.get(id) == "PREEMPTED":
                on_preemption(_id_of(job))
            if is_preempted or is_forgotten:
                subprocess.run(["scancel", id], capture_output=True)  # lest it ever run twice
                is_whole = all(Path(output).exists() for output in job.output)
                is_whole &= not has_work_left(_id_of(job))
                states[id] = "COMPLETED" if is_whole else "FAILED"
        return states, seconds

    plugin.Executor.check_active_jobs = check_active_jobs
    plugin.query_job_status = query_job_status
    plugin.get_min_job_age = lambda: math.inf  # or it would turn to sacct, which may not work
