"""All that the Snakefile calls. Imports no torch, and uses no network.

Snakemake parses the Snakefile again inside each cluster job. Only the main process plans; a job
reads its own `job.json`, so that an edit to the study cannot change a job that is queued.
"""

import atexit
import contextlib
import functools
import gc
import os
import shlex
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

from l2tlab.core.attempts import read_failure, record_failure
from l2tlab.core.downloads import DownloadJob
from l2tlab.core.driver import unusable_gpus, visible_gpus
from l2tlab.core.errors import PermanentError, UserError
from l2tlab.core.gpus import WHOLE
from l2tlab.core.job import Job, fingerprint
from l2tlab.core.store import DONE, Busy, Store
from l2tlab.core.yaml_source import Source, read_source
from l2tlab.project import DEMO, PACKAGE
from l2tlab.report.folder import ending, mark_as_outdated
from l2tlab.study import preflight
from l2tlab.study.changes import retraining_notices
from l2tlab.study.declaration import record_declaration
from l2tlab.study.graph import plan_study, plan_to_the_cap
from l2tlab.study.grids import merge
from l2tlab.study.load import Study, check_study
from l2tlab.study.plan import PLAN_FILE, READY_PLAN, Plan, read_plan
from l2tlab.study.questions import has_diverged
from l2tlab.study.schema import Overrides
from l2tlab.workflow import events, packs, requests
from l2tlab.workflow import snakemake_internals as internals
from l2tlab.workflow.claims import Claims
from l2tlab.workflow.retries import Retries, explain
from l2tlab.workflow.site import load_site
from l2tlab.workflow.snakemake_internals import Session, ancient, logger
from l2tlab.workflow.warm import warm_processes

_LARGE_STUDY = 1000  # jobs
_LATER_WAVE = "L2TLAB_LATER_WAVE"  # set for a wave after the first, whose notes have been given
_IMPORT_PATH = Path(".snakemake/l2tlab-path")


def _study_of(session: Session, config: Overrides) -> Study:
    files = session.config_files
    sources = [read_source(Path(os.path.relpath(path))) for path in files or [DEMO]]
    if not files and (session.is_module or config.keys() & {"arms", "grids"}) and config:
        sources = [Source("the workflow's config", dict(config))]  # given by an outer workflow
    else:
        # Snakemake has merged its --configfile and --config options. The demo is never mixed in.
        sources[0].data = dict(config) if files else merge(sources[0].data, config)
    if len(sources) > 1:
        sources[0].name, sources[0].lines = " + ".join(source.name for source in sources), {}
    return check_study(sources[0])


def _note(text: str) -> None:
    logger.warning(text)
    events.tell(events.NOTE, text)


def _refuse(problem: object) -> NoReturn:
    events.tell(events.REFUSED, f"Error: {problem}")
    sys.exit(f"Error: {problem}")


def _is_command() -> bool:
    """Whether this process is Snakemake's own, and no program that calls it."""
    return "snakemake" in Path(sys.argv[0]).parts[-2:]


class Wiring:
    def __init__(self, workflow: Any, config: Overrides) -> None:
        self._session = session = Session(workflow)
        # A large graph is millions of objects, and searching them for garbage takes seconds.
        gc.set_threshold(0 if session.is_dry_run else 100_000)
        atexit.register(gc.freeze)
        self._store = Store()
        self._plan = Plan("_", "", {}, {}, {})  # which stays empty within a cluster job
        self._to_run: set[str] = set()
        self._first_reader: dict[tuple[str, ...], str] = {}
        self._gpus = 0
        self._has_next_wave = False
        self._retries = Retries(self._store, allowed=0)
        self._locks, self._warm = contextlib.ExitStack(), contextlib.ExitStack()
        # Snakemake calls no `onstart` of a module, so there the first command stands in for it.
        will_run = session.is_main_process and not session.is_dry_run
        self._starts_itself = will_run and session.is_module
        self._stopped: dict[str, str] = {}  # why each failed job was given up
        # A finished job runs again if its bundle is not, while another study may read its marker.
        session.keep_outputs(self._store.is_finished)
        internals.keep_slurm_configuration()
        try:
            self._site = load_site()
            if session.is_main_process:
                self._prepare(self._checked_plan(config))
        except UserError as error:
            _refuse(error)
        if will_run and not session.is_module and READY_PLAN not in os.environ:
            atexit.register(self._end)  # after Snakemake's own last lines
        self.folder = self._plan.folder
        results = self._plan.fingerprint if session.is_main_process else ""
        tracking = fingerprint([results, os.environ.get("MLFLOW_TRACKING_URI")])
        self.report_marker = f"{self.folder}/.done-report-{results}"
        self.track_marker = f"{self.folder}/.done-track-{tracking}"
        self.finished_markers = [self.report_marker, self.track_marker]
        if self._to_run:
            for marker in self.finished_markers:
                Path(marker).unlink(missing_ok=True)
        self._is_finished = all(Path(marker).exists() for marker in self.finished_markers)

    def _checked_plan(self, config: Overrides) -> Plan:
        if ready := os.environ.get(READY_PLAN):
            return read_plan(Path(ready))
        self._study = _study_of(self._session, config)
        plan = plan_study(self._study, self._store)
        if plan.is_auto and self._session.is_dry_run and plan.to_run(self._store):
            plan = plan_to_the_cap(self._study, plan, self._store)
            plan.notes.append("These are all the waves of `seeds: auto`, which may stop sooner.")
        preflight.check_data(plan, self._store)
        return plan

    def _prepare(self, plan: Plan) -> None:
        self._plan, self._to_run = plan, set(plan.to_run(self._store))
        for id in self._to_run:
            Path(self._marker(id)).unlink(missing_ok=True)  # without a manifest, it is a leftover
        if self._is_large_dry_run and not self._session.prints_commands:
            # Printing thousands of jobs would take as long as finding them.
            self._session.show_counts_alone()
            logger.warning(
                "Showing counts alone. Add -p, or use `l2tlab plan --all`, for each job."
            )
        requests.bundle(plan, self._to_run)
        if not os.environ.pop(_LATER_WAVE, None):
            due = (job for job in DownloadJob.among(plan.jobs) if job.id in self._to_run)
            terms = [job.terms for job in due if job.terms]
            for note in [*terms, *retraining_notices(plan, self._store), *plan.notes]:
                _note(f"Note: {note}")
        self._gpus = len(visible_gpus())
        if self._gpus and not self._runs_elsewhere and (problem := unusable_gpus()):
            if self._session.has_resource("require_gpus"):
                raise UserError(problem)
            _note(f"Note: jobs run on the CPU, since {problem}")
            self._gpus = 0
        if self._session.has_resource("require_gpus") and not self._gpus:
            raise UserError("the local-gpu profile finds no GPU. Check CUDA_VISIBLE_DEVICES.")
        if self._site.max_jobs:
            self._session.add_resource("submitted_jobs", self._site.max_jobs)
        if self._gpus:
            self._session.add_resource("gpu_share", WHOLE * self._gpus)

    @property
    def _runs_elsewhere(self) -> bool:
        """Whether jobs get another machine or another Python than Snakemake has."""
        return self._session.on_cluster or self._session.uses_conda or "L2TLAB_PYTHON" in os.environ

    @functools.cached_property
    def _jobs(self) -> dict[str, Job]:
        """Packed on first use, since Snakemake knows its executor only after the Snakefile."""
        if self._session.on_cluster and not self._session.chooses_rules:  # a pack mixes rules
            packs.pack(self._plan.jobs, self._to_run, self._site, self._store)
        return self._plan.jobs

    @functools.cached_property
    def _runs_with(self) -> dict[str, str]:
        """The job that runs each member of a bundle or pack."""
        return {member: id for id in self._to_run for member in self._jobs[id].bundled}

    @functools.cached_property
    def _fill_the_cores(self) -> set[str]:
        """The kinds of job on text that are so many that one core each wastes the least."""
        if self._session.on_cluster:
            return set()
        jobs = (self._plan.jobs[id] for id in self._to_run)
        counts = Counter(job.kind for job in jobs if not job.resources.parameters)
        return {kind for kind, count in counts.items() if count >= 2 * self._session.cores}

    def _last_jobs(self, plan: Plan) -> list[str]:
        """The report's inputs, except those that another job to be run already waits for."""
        heads, runs_with = self._to_run - self._runs_with.keys(), self._runs_with
        inputs = (id for head in heads for id in requests.needed(plan.jobs[head], plan.jobs))
        awaited = {runs_with.get(id, id) for id in inputs}
        return [id for id in plan.targets if runs_with.get(id, id) not in awaited]

    # What the rules call

    def targets(self, wildcards: Any) -> list[str]:
        return self._markers(self._last_jobs(self._plan))

    def _marker(self, id: str) -> str:
        return f"{self._store.root}/{id}/{DONE}"

    def _markers(self, ids: Iterable[str]) -> list[str]:
        ids = dict.fromkeys(self._runs_with.get(id, id) for id in ids)
        shown = (id for id in ids if id in self._to_run or Path(self._marker(id)).exists())
        found = list(map(self._marker, shown))
        # Only a finished study can use `ancient`: past such an input, a forced job (as after a
        # crash) hides all the work that is still to do.
        return list(map(ancient, found)) if self._is_finished else found

    def _job(self, rule: str, artifact: str) -> Job:
        id = f"{rule}/{artifact}"
        return self._jobs[id] if self._session.is_main_process else self._store.job(id)

    def _placement(self, job: Job) -> requests.Placement:
        if self._session.on_cluster:
            return requests.on_slurm(job)
        return requests.on_this_machine(job, self._gpus)

    def inputs(self, rule: str) -> Callable[[Any], list[str]]:
        def markers(wildcards: Any) -> list[str]:
            job = self._job(rule, wildcards.artifact)
            # A finished job shows no inputs, so that no timestamp can make it run again. A finished
            # study shows them all, for `--report` and `--dag`.
            is_shown = job.id in self._plan.jobs and (job.id in self._to_run or self._is_finished)
            return self._markers(self._listed_inputs(job)) if is_shown else []

        return markers

    @property
    def _is_large_dry_run(self) -> bool:
        return self._session.is_dry_run and len(self._to_run) >= _LARGE_STUDY

    def _listed_inputs(self, job: Job) -> list[str]:
        """The inputs to show Snakemake. A large dry run lists shards once, to halve its time."""
        if job.bundled:
            return requests.needed(job, self._plan.jobs)
        if not self._is_large_dry_run:
            return job.input_ids
        listed: list[str] = []
        for ids in map(tuple, job.inputs.values()):
            is_first = self._first_reader.setdefault(ids, job.id) == job.id
            listed += ids if is_first else ids[:1]
        return listed

    def threads(self, rule: str) -> Callable[[Any], int]:
        def count(wildcards: Any) -> int:
            job = self._job(rule, wildcards.artifact)
            if job.kind in self._fill_the_cores:
                return 1
            return requests.threads(job, self._placement(job), self._site.cpus_per_gpu)

        return count

    def resources(self, rule: str) -> dict[str, Callable[..., Any]]:
        if self._session.is_dry_run:
            return {}  # a dry run would not show them, and they would double its time

        @functools.lru_cache(maxsize=16)
        def request(artifact: str, attempt: int) -> Mapping[str, object]:
            job = self._job(rule, artifact)
            asked = requests.slurm_request(job, self._site, attempt, self._retries.failures[job.id])
            if self._session.on_cluster:
                return asked if self._site.request_memory else asked | {"mem_mb": 0}
            share = requests.gpu_share(job, self._placement(job)) or None
            return {"mem_mb": asked["mem_mb"], "runtime": asked["runtime"], "gpu_share": share}

        def resource(name: str) -> Callable[..., Any]:
            return lambda wildcards, attempt: request(wildcards.artifact, attempt).get(name)

        names = [*requests.SlurmRequest.__annotations__, "gpu_share"]
        return {name: resource(name) for name in names}

    def command(self, rule: str) -> Callable[[Any], str]:
        def stage(wildcards: Any) -> str:
            job = self._job(rule, wildcards.artifact)
            place = self._placement(job)
            size = ["--nodes", place.nodes] if self._session.on_cluster else ["--gpus", place.gpus]
            options = ["--device", place.device, "--processes", place.processes, *size]
            return self._command_line("stage", self._store.folder(job.id), *options)

        return stage

    def l2tlab(self, *arguments: object) -> Callable[[Any], str]:
        # A function, since Snakemake would look for wildcards in a string's braces.
        return lambda wildcards: self._command_line(*arguments)

    def _command_line(self, *arguments: object) -> str:
        if self._starts_itself and self._session.retries is not None:
            self._starts_itself = False
            self.start()
        python = shlex.quote(sys.executable)
        if self._session.uses_conda:
            python = f"PYTHONPATH={_IMPORT_PATH} python"
        python = os.environ.get("L2TLAB_PYTHON", python)
        return f"{python} -m l2tlab {shlex.join(map(str, arguments))}"

    # What happens before the first job and after the last

    def start(self) -> None:
        self._claims = claims = Claims(self._plan, self._store, _note)
        try:
            preflight.check_before_running(self._plan, self._store)
            with claims.deciding():
                # `status` and `sync` hold this lock for a moment, to see whether it is taken.
                self._locks.enter_context(self._store.lock(f"studies/{self._plan.study}", wait=1))
                claims.prepare(self._to_run)
                record_declaration(self._plan, self._store)
                if not Path(self.report_marker).exists():
                    mark_as_outdated(self._plan, self._store)
                self._plan.save()
            for outdated in self.folder.glob(f"*-{PLAN_FILE}"):
                outdated.unlink()
            for marker in self.folder.glob(".done-*"):
                if str(marker) not in self.finished_markers:
                    marker.unlink()  # or undoing an edit would leave the edited study's report
            for id in self._plan.jobs.keys() - self._to_run:
                # Snakemake fails a job whose input is dated in the future.
                with contextlib.suppress(FileNotFoundError):
                    os.utime(self._marker(id))
            self._retries.allowed = self._session.retries or 0
            for id in self._to_run:
                self._retries.watch(id)
        except Busy:
            _refuse(f"the study '{self._plan.study}' is running already")
        except (UserError, OSError) as error:
            _refuse(error)
        if not (self._gpus or self._runs_elsewhere):
            events.tell(events.ON_CPUS)
        events.tell(events.STARTED, str(self.folder))
        self._session.decide_retries(self._tries_again)
        self._session.gate_jobs(claims)
        if self._session.on_cluster:
            internals.correct_slurm_states(self._retries.excused.add, claims.has_work_left)
            internals.watch_slurm_submissions(_note, self._record_refusal)
        # On macOS, the system's own libraries do not survive a fork.
        if sys.platform == "linux" and not self._runs_elsewhere:
            has_models = any(self._plan.jobs[id].resources.parameters for id in self._to_run)
            with contextlib.suppress(OSError):  # as where the socket's path would be too long
                self._warm.enter_context(warm_processes(has_models))
        if self._session.uses_conda:
            _IMPORT_PATH.mkdir(exist_ok=True)
            (_IMPORT_PATH / "l2tlab").unlink(missing_ok=True)
            (_IMPORT_PATH / "l2tlab").symlink_to(PACKAGE)

    def _record_refusal(self, last: str, reason: str) -> None:
        refusal = PermanentError(f"Slurm refused it: {reason}")
        for id in self._retries.suspects(last, self._plan.jobs):
            record_failure(self._store.folder(id), refusal)

    def _tries_again(self, last: str, attempt: int) -> bool | None:
        if last not in self._plan.jobs:
            return None
        reasons = self._retries.refusals(last, self._plan.jobs, attempt)
        for id, reason in reasons.items():
            if not read_failure(self._store.folder(id)):  # so that `status` and `sync` know it too
                with contextlib.suppress(OSError):
                    record_failure(self._store.folder(id), UserError(reason))
        if reasons:
            self._stopped |= reasons
            self._claims.give_up(last)
        return not reasons

    def succeed(self) -> None:
        if Path(self.report_marker).exists():
            self._plan_next_wave()
        self._warm.close()

    def fail(self) -> None:
        """Report and track what did finish."""
        runs = [] if READY_PLAN in os.environ else self._plan.all_runs  # a ready plan has no report
        has_models = any(self._store.is_finished(run.model) for run in runs)
        l2tlab = [sys.executable, "-m", "l2tlab"]
        if self._stopped and (has_models or (self.folder / "report.html").exists()):
            subprocess.run([*l2tlab, "report", self.folder])
        # A diverged run ends its own arm's waves. Any other failure is to be mended first.
        goes_on = self._stopped and not self._session.was_interrupted
        if goes_on and all(has_diverged(id, self._store) for id in self._stopped):
            self._plan_next_wave()
        if self._stopped and has_models:
            subprocess.run([*l2tlab, "sync", self.folder])
        if goes_on and _is_command():
            jobs, stopped = self._plan.jobs, self._stopped.keys()
            self._has_next_wave |= packs.held_up_others(jobs, self._to_run, stopped, self._store)
        self._warm.close()

    def _plan_next_wave(self) -> None:
        if not (self._plan.is_auto and _is_command()):
            return
        try:
            following = plan_study(self._study, self._store)
        except UserError as error:
            _note(f"Error: {error}")
            return
        added = {run.label for run in following.runs} - {run.label for run in self._plan.runs}
        if added:
            _note(f"Some questions are still open, so `seeds: auto` adds {len(added)} runs.")
        self._has_next_wave = bool(added)

    def _end(self) -> None:
        if self._has_next_wave:
            # Snakemake's graph is fixed once it runs, so the same command starts in its place.
            sys.stdout.flush()
            command = [sys.executable, "-m", "snakemake", *sys.argv[1:]]
            os.execve(sys.executable, command, os.environ | {_LATER_WAVE: "1"})
        if self._stopped:
            events.tell(events.STOPPED, text := explain(self._stopped, self._plan, self._store))
            print(f"\n{text}", file=sys.stderr)
        # With no retries, Snakemake was only asked for something such as `--dag`.
        elif self._session.retries is not None and Path(self.report_marker).exists():
            events.tell(events.FINISHED, str(self.folder))
            print(f"\n{ending(self.folder)}", file=sys.stderr)
