"""`l2tlab doctor`: try a machine or a cluster with a study's own models, and say what to mend."""

import contextlib
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from l2tlab.cli.plan import disk_free, disk_needed
from l2tlab.cli.project import snakemake_command
from l2tlab.core.attempts import read_failure
from l2tlab.core.downloads import DownloadJob
from l2tlab.core.driver import unusable_gpus, visible_gpus
from l2tlab.core.errors import UserError
from l2tlab.core.job import Summary
from l2tlab.core.store import DONE, RESULTS, Busy, Store
from l2tlab.core.terminal import print_table
from l2tlab.core.values import abbreviate, abbreviate_bytes, duration
from l2tlab.core.yaml_source import Source
from l2tlab.project import DEMO
from l2tlab.study import cost
from l2tlab.study.graph import plan_study
from l2tlab.study.load import Study, check_study, load_study
from l2tlab.study.plan import PLAN_FILE, READY_PLAN, Plan, Run
from l2tlab.study.planner import Planner
from l2tlab.study.schema import Overrides
from l2tlab.study.speeds import Timing, cpu_seconds, measured_rates, save_timing, shape_of
from l2tlab.training.stages import CheckupJob, RunJob, tokens_of

OK, WARNING, FAILED = "ok", "warning", "FAILED"
_LOG = RESULTS / "doctor.log"
_LONGEST_ON_A_CPU = 1800  # core-seconds
_NEARLY_FULL = 0.95
_STEPS = 10
_OF_A_STEP = {"sequence_length", "batch_size", "precision", "optimizer", "attention"}


class Finding(NamedTuple):
    check: str
    state: str
    text: str


def examine(path: Path | None, options: list[str]) -> None:
    study, store = load_study(path or DEMO), Store()
    plan = plan_study(study, store)
    findings = [_disk(plan, store), *_downloads(plan, store)]
    checkups = plan_checkups(study, plan, store, f"doctor-{os.getpid()}")
    if not options and (not visible_gpus() or unusable_gpus()):
        findings += _leave_out_slow_runs(checkups, store)
    try:
        if checkups.runs:
            print(f"Trying {len(checkups.runs)} kind(s) of run. The log is {_LOG}.\n", flush=True)
            _run(checkups, store, options)
        for run in checkups.runs:
            findings += _findings(CheckupJob.at(checkups.jobs, run.model), checkups, store)
    finally:
        shutil.rmtree(checkups.folder, ignore_errors=True)
        for job in CheckupJob.among(checkups.jobs):
            with contextlib.suppress(Busy, FileNotFoundError):
                store.delete(job.id)
    print_table(["check", "result", "what was found"], dict.fromkeys(findings))
    if failed := sum(finding.state == FAILED for finding in findings):
        raise UserError(f"{failed} check(s) failed")
    print(f"Nothing failed. `l2tlab plan {path or DEMO}` now uses the speeds that were measured.")


def plan_checkups(study: Study, plan: Plan, store: Store, name: str) -> Plan:
    """Plan a short run on invented text for each shape of run in a study."""
    runs: dict[str, tuple[str, RunJob]] = {}
    for run in plan.runs:
        if job := plan.trained.get(run.model):
            runs.setdefault(shape_of(job, plan.jobs), (run.arm, job))
    arms = {arm: _short_arm(study, arm) for arm, _ in runs.values()}
    keys = {"study": name, "corpus": {"grammar": {"documents": 1500}, "held_out": 0}, "arms": arms}
    if not arms:
        return Plan(name, "", {}, {}, {})
    planner = Planner(check_study(Source("the doctor's study", keys)), store)
    checkups, started = planner.plan, time.time_ns()
    for shape, (arm, real) in runs.items():
        short = RunJob.at(checkups.jobs, planner.model(arm, 0))
        del checkups.jobs[short.id]
        checkups.roles = {role: id for role, id in checkups.roles.items() if id != short.id}
        train = real.settings.train.model_copy(update={"tokens": tokens_of(real, plan.jobs, store)})
        checkup = short.recast(
            CheckupJob,
            name=f"checkup-{shape}-{started}",  # never reused, since the machine is what is tried
            label=arm,
            real_steps=train.steps_for_compiling,
            shape=None if real.settings.losses else shape,  # added losses are not tried
        )
        checkups.runs.append(Run(arm, 0, checkups.add(f"try the model of {arm}", checkup), {}))
    cost.add_sizes(checkups, store)
    return checkups


def _short_arm(study: Study, name: str) -> Overrides:
    """The keys of an arm that takes a few steps with the model of this one."""
    arm, first = study.arms[name], study.arms[study.lineage(name)[-1]]
    assert arm.train is not None
    model, tokenizer = first.model.changed(), first.tokenizer.changed()
    if first.tokenizer.train:  # the invented text has few words, but the model keeps its size
        vocabulary = first.tokenizer.train.vocab_size
        tokenizer = {"train": {"vocab_size": min(1000, vocabulary)}}
        if not (first.model.pretrained or first.model.name):
            model["config"] = {"vocab_size": vocabulary} | first.model.config
    train = arm.train.model_dump(include=_OF_A_STEP)
    train |= {"tokens": _STEPS * arm.train.step_tokens, "max_passes": 1e9, "learning_rate": 1e-5}
    mix = {"mlm" if arm.encoder_objective else "raw": 1}
    keys = {"model": model, "tokenizer": tokenizer, "train": train, "mix": mix}
    return keys | {"resources": arm.resources.changed() | {"runs_per_gpu": 1}}  # to time it


def _disk(plan: Plan, store: Store) -> Finding:
    costs = {id: cost.cost_of(plan.jobs[id], plan, store) for id in plan.to_run(store)}
    (_, needed), free = disk_needed(plan, costs), disk_free()
    text = f"The study needs up to {abbreviate_bytes(needed)}, and {abbreviate_bytes(free)} is free"
    with store.lock("doctor", wait=-1):  # which raises on a file system without locks
        return Finding("disk", OK if needed < free else FAILED, f"{text}. A quota may allow less.")


def _downloads(plan: Plan, store: Store) -> list[Finding]:
    def tried(job: DownloadJob) -> Finding | None:
        try:
            job.try_source()
        except UserError as error:
            return Finding(plan.role_of[job.id], FAILED, " ".join(str(error).split()))
        return None

    to_run = {id: plan.jobs[id] for id in plan.to_run(store)}
    jobs = [job for job in DownloadJob.among(to_run) if not job.is_generated]
    with ThreadPoolExecutor(8) as pool:
        failed = list(filter(None, pool.map(tried, jobs)))
    text = f"All {len(jobs)} source(s) can be reached." if jobs else "The study needs none."
    return failed or [Finding("downloads", OK, text)]


def _leave_out_slow_runs(checkups: Plan, store: Store) -> Iterator[Finding]:
    for run in list(checkups.runs):
        job = checkups.jobs[run.model]
        seconds = cpu_seconds(job, cost.cost_of(job, checkups, store), measured_rates(store, [job]))
        if seconds > _LONGEST_ON_A_CPU:
            checkups.runs.remove(run)
            text = (
                f"With no GPU here, ten updates would take one core {duration(seconds)}. "
                "On a cluster, add `--profile slurm`."
            )
            yield Finding(f"{run.arm}: updates", FAILED, text)


def _run(checkups: Plan, store: Store, options: list[str]) -> None:
    """Go through Snakemake, so that the jobs are placed, and tried again, as a study's would be."""
    checkups.save()
    targets = [str(store.folder(run.model) / DONE) for run in checkups.runs]
    command = snakemake_command([*targets, "--retries", "1"], options)
    environment = os.environ | {READY_PLAN: str(checkups.folder / PLAN_FILE)}
    with _LOG.open("w") as log:
        subprocess.run(command, env=environment, stdout=log, stderr=subprocess.STDOUT)


def _findings(job: CheckupJob, checkups: Plan, store: Store) -> list[Finding]:
    arm = job.label
    if not store.is_finished(job.id):
        ids = (id for id in checkups.jobs if id in checkups.needed_by([job.id]))
        failure = next(filter(None, (read_failure(store.folder(id)) for id in ids)), None)
        reason = failure["reason"] if failure else f"It was killed, or never started. See {_LOG}."
        return [Finding(f"{arm}: updates", FAILED, " ".join(reason.split()))]
    found = store.summary(job.id)
    if job.shape:
        timing = Timing(found["processes"] / found["tokens_per_second"], found["device"])
        save_timing(store, job.shape, timing)
    of_run = [_precision(found), _compilation(found), *_training(job, found)]
    return [_device(job, found), *(one._replace(check=f"{arm}: {one.check}") for one in of_run)]


def _device(job: CheckupJob, found: Summary) -> Finding:
    text = f"{found['device']} on {found['host']}, with torch {found['torch']}."
    if found["device"] == "CPU" and job.resources.uses_gpu:
        why = found["driver_problem"] or "no NVIDIA driver or GPU was found."
        return Finding("device", WARNING, f"{text} The study asks for a GPU, but {why}")
    if found["driver_cuda"]:
        text += f" The driver runs CUDA up to {found['driver_cuda']}."
    return Finding("device", OK, text)


def _precision(found: Summary) -> Finding:
    if found["precision"] == "bf16" and found["native_precision"] != "bf16":
        text = "This device only emulates bf16, which is slow. Set `train.precision: auto`."
        return Finding("precision", WARNING, text)
    return Finding("precision", OK, f"Training computes in {found['precision']}.")


def _compilation(found: Summary) -> Finding:
    if not found["can_compile"]:
        text = (
            "torch cannot compile here, so long runs are slower. Install g++ and Python's headers."
        )
        return Finding("compilation", WARNING, text)
    if found["would_compile"] and not found["compiled"]:
        return Finding("compilation", WARNING, "torch could compile no layer of this model.")
    unused = "torch can compile here, but this run is not compiled."
    return Finding("compilation", OK, "The layers are compiled." if found["compiled"] else unused)


def _training(job: CheckupJob, found: Summary) -> Iterator[Finding]:
    train, rate = job.settings.train, found["tokens_per_second"]
    use = f", which is {found['mfu']:.0%} MFU" if found["mfu"] else ""
    text = (
        f"An update of {train.batch_size} x {train.sequence_length} tokens takes "
        f"{train.step_tokens / rate:.3g} s: {abbreviate(rate)} tokens a second{use}."
    )
    yield Finding("updates", OK, text if job.shape else f"{text} Added losses were left out.")
    peak, total = found["peak_bytes"], found["memory_bytes"]
    text = f"A process held at most {abbreviate_bytes(peak)} of {abbreviate_bytes(total)}."
    if is_full := peak > _NEARLY_FULL * total:
        text += " For a margin, lower `resources.micro_batch`."
    yield Finding("memory", WARNING if is_full else OK, text)
    if rate := found["exchange_rate"]:
        text = f"{found['processes']} processes sum {abbreviate_bytes(rate)} of gradients a second."
        yield Finding("communication", OK, text)
    text = f"The run was killed after update {found['resumed_at']}, and a new job went on from it."
    yield Finding("resuming", OK, text)
