"""A plan: the jobs of a study, and which arm each artifact belongs to."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from l2tlab.artifacts.job import Job, fingerprint
from l2tlab.artifacts.store import RESULTS, Store, read_versioned, write_versioned

PLAN_FILE = "plan.json"
REPORT_VERSION = 1  # raise it when the same artifacts give another report


@dataclass(frozen=True)
class Run:
    arm: str
    seed: int | None  # None for an existing model, which is one run whatever the study's seeds
    model: str
    evaluations: dict[str, str]

    @property
    def label(self) -> str:
        return self.arm if self.seed is None else f"{self.arm} seed{self.seed}"


@dataclass
class Plan:
    study: str
    description: str
    arms: dict[str, dict[str, Any]]  # every setting of each arm
    baselines: dict[str, str]
    grids: dict[str, list[str]]
    evaluations: dict[str, dict[str, Any]]
    published: dict[str, str]
    runs: list[Run] = field(default_factory=list)
    jobs: dict[str, Job] = field(default_factory=dict)  # inputs come before the jobs that read them
    # What each job is for, in words that outlast a change of settings: "pretrain raw seed0".
    roles: dict[str, str] = field(default_factory=dict)
    contamination: list[str] = field(default_factory=list)
    set_aside: list[str] = field(default_factory=list)  # by `only`; `gc` keeps them

    @property
    def folder(self) -> Path:
        return RESULTS / self.study

    @cached_property
    def fingerprint(self) -> str:
        """Changes whenever the report would."""
        arms = {name: arm | {"resources": None} for name, arm in self.arms.items()}
        shown = [self.description, self.baselines, self.grids, self.evaluations, self.published]
        runs = sorted([run.label, run.model, sorted(run.evaluations.items())] for run in self.runs)
        return fingerprint([REPORT_VERSION, arms, shown, runs, sorted(self.contamination)])

    @cached_property
    def role_of(self) -> dict[str, str]:
        """The first of each job's roles."""
        return {id: role for role, id in reversed(self.roles.items())}

    @cached_property
    def runs_by_arm(self) -> dict[str, list[Run]]:
        by_arm: dict[str, list[Run]] = {}
        for run in self.runs:
            by_arm.setdefault(run.arm, []).append(run)
        return by_arm

    def needed_by(self, ids: Iterable[str]) -> set[str]:
        """These jobs and all that they are made from."""
        found, waiting = set(), list(ids)
        while waiting:
            if (id := waiting.pop()) not in found:
                found.add(id)
                waiting += self.jobs[id].input_ids
        return found

    @property
    def targets(self) -> list[str]:
        """The artifacts that the report reads."""
        of_runs = [id for run in self.runs for id in (run.model, *run.evaluations.values())]
        return list(dict.fromkeys(of_runs + self.contamination))

    def missing(self, store: Store, ids: Iterable[str]) -> set[str]:
        """Unfinished jobs, and what they lack. A finished run does not need its streams back."""
        missing, waiting = set(), list(ids)
        while waiting:
            if (id := waiting.pop()) not in missing and not store.is_finished(id):
                missing.add(id)
                waiting += self.jobs[id].input_ids
        return missing

    def to_run(self, store: Store) -> list[str]:
        missing = self.missing(store, self.targets)
        return [id for id in self.jobs if id in missing]

    def save(self, purpose: str = "") -> None:
        """`gc` keeps what any saved plan uses. The one with no purpose is the one that last ran."""
        write_versioned(
            self.folder / (f"{purpose}-{PLAN_FILE}" if purpose else PLAN_FILE),
            {
                **{f.name: getattr(self, f.name) for f in dataclasses.fields(self)},
                "runs": [vars(run) for run in self.runs],
                "jobs": {id: job.record() for id, job in self.jobs.items()},
            },
        )


def read_plan(path: Path) -> Plan:
    record = read_versioned(path)
    record["runs"] = [Run(**run) for run in record["runs"]]
    record["jobs"] = {id: Job(**job) for id, job in record["jobs"].items()}
    return Plan(**record)
