"""Corrections to Snakemake's two Slurm plugins, whose versions pyproject.toml therefore bounds."""

import math
import os
import re
import subprocess
import threading
import types
from collections import deque
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

from l2tlab.workflow.snakemake_internals import first_output

_CONFIGURATION = ("SLURM_CONF", "SLURM_CONF_SERVER")
_REASON = re.compile(r"error message was '(.*?)'\.\n\s+sbatch call", re.DOTALL)
# Such refusals end by themselves. A job that is too long or too large would be refused for ever.
_WILL_PASS = re.compile(r"SubmitJob|temporarily un|contact slurm controller|Socket timed out")
_SECONDS_BETWEEN_SUBMISSIONS = 15


def keep_configuration() -> None:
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


def watch_submissions(tell: Callable[[str], None], on_refusal: Callable[[str, str], None]) -> None:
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
            on_refusal(first_output(submitted.job), reason)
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


def correct_states(on_preemption: Callable[[str], None]) -> None:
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
        found, seconds = await query(command + " --all" * is_queue, logger)  # hidden ones too
        if found is None:  # the executor would forget every job when Slurm does not answer
            return {}, 0.0
        states = {id: state.partition(" ")[0] for id, state in found.items()}  # CANCELLED by 0
        listed = {id.partition("_")[0] for id in states}
        for id, job in active.items():
            is_forgotten = is_queue and id.partition("_")[0] not in listed  # after MinJobAge
            if is_preempted := states.get(id) == "PREEMPTED":
                on_preemption(first_output(job))
            if is_preempted or is_forgotten:
                subprocess.run(["scancel", id], capture_output=True)  # lest it ever run twice
                is_whole = all(Path(output).exists() for output in job.output)
                states[id] = "COMPLETED" if is_whole else "FAILED"
        return states, seconds

    plugin.Executor.check_active_jobs = check_active_jobs
    plugin.query_job_status = query_job_status
    plugin.get_min_job_age = lambda: math.inf  # or it would turn to sacct, which may not work
