"""Every use of Snakemake's private interface. A test fails clearly if Snakemake changes it."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import snakemake.jobs
from snakemake.io import ancient
from snakemake.logging import logger
from snakemake.settings.enums import Quietness

__all__ = ["Session", "ancient", "logger"]


class Session:
    """How Snakemake was called. Some of it is known only once the Snakefile has been parsed."""

    def __init__(self, workflow: Any) -> None:
        self._workflow = workflow
        self.is_main_process: bool = workflow.is_main_process
        self.is_dry_run: bool = workflow.output_settings.dryrun
        self.prints_commands: bool = workflow.output_settings.printshellcmds
        self.is_module = not workflow.modifier.is_main_snakefile()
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
            again = tries_again(next(iter(job.output), ""), job.attempt)
            return int(job.rule.restart_times if again is None else job.attempt * again)

        snakemake.jobs.Job.restart_times = property(restart_times)
