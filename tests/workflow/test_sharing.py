"""Jobs share GPUs, here stand-ins whose jobs compute on the CPU. test_slurm.py has a real Slurm."""

import json
import os
import shutil
import signal
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import pytest
from helpers import (
    L2TLAB,
    MIXED,
    PAIRS,
    RAW,
    ROOT,
    STORE,
    as_bytes,
    final_weights,
    forked,
    needs,
    needs_kinds_of,
    run_here,
    run_stages,
    snakemake,
    wait_for,
    write_study,
)

from l2tlab.core import gpus
from l2tlab.core.attempts import read_metrics, record_failure, saved_step
from l2tlab.core.errors import NotFinite
from l2tlab.core.job import fingerprint
from l2tlab.study.graph import plan_at
from l2tlab.training.stages import RunJob
from l2tlab.workflow import packs, requests
from l2tlab.workflow.claims import Claims
from l2tlab.workflow.retries import Retries
from l2tlab.workflow.site import Site

# The real stage command, whose training notes where and when it ran, and takes `needs` bytes.
NOTE_GPUS = """
import json, os, sys, time, types
from l2tlab import cli
from l2tlab.core import gpus
from l2tlab.training import launch

def note(job, store):
    started, allowed = time.time(), float(os.environ.get(gpus.GPU_MEMORY, "inf"))
    needs = float(os.environ.get(f"NEEDS_{job.settings.seed}", 1e9))
    cuda = types.SimpleNamespace(max_memory_reserved=lambda: needs)
    sys.modules["torch"] = types.SimpleNamespace(cuda=cuda)
    if needs > allowed:
        raise RuntimeError("CUDA out of memory")
    time.sleep(4)
    with open("gpus.jsonl", "a") as file:
        gpu, beside = os.environ["CUDA_VISIBLE_DEVICES"], gpus.jobs_on_this_gpu(store)
        seen = {"gpu": gpu, "device": job.resources.device, "seed": job.settings.seed}
        print(json.dumps(seen | {"span": [started, time.time()], "beside": beside}), file=file)
    return {}

launch.pretrain = note
sys.executable = os.environ["L2TLAB_PYTHON"]
del sys.argv[1:3]
cli.main()
"""


def program(name, text):
    Path("bin").mkdir(exist_ok=True)
    (path := Path("bin", name).absolute()).write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


@pytest.fixture
def with_gpus(monkeypatch):
    def install(names, megabytes, mode="Default"):
        program("nvidia-smi", f"echo '{megabytes}, {mode}'")
        monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", names)

    return install


def run_locally(monkeypatch, seeds, **resources):
    """What each run noted, and the most that ran at once on any GPU."""
    run_stages(
        write_study(seeds=list(range(seeds)), data_seed=0, resources={"gpus": 1, **resources}),
        "pretrain",
    )
    Path("note.py").write_text(NOTE_GPUS)
    monkeypatch.setenv("L2TLAB_PYTHON", program("noting", f'exec {sys.executable} note.py "$@"'))
    snakemake("--profile", ROOT / "local-gpu", "--cores", "16", "--until", "pretrain")
    jobs = [json.loads(line) for line in Path("gpus.jsonl").read_text().splitlines()]
    assert sorted(job["seed"] for job in jobs) == list(range(seeds))

    def at_start_of(job):
        on_its_gpu = (one["span"] for one in jobs if one["gpu"] == job["gpu"])
        return sum(start <= job["span"][0] < end for start, end in on_its_gpu)

    return jobs, max(map(at_start_of, jobs))


def test_the_profile_for_gpus_refuses_to_run_without_one(monkeypatch):
    write_study(resources={"gpus": 1})
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "finds no GPU" in snakemake("--profile", ROOT / "local-gpu", check=False)


@pytest.mark.parametrize(("runs_per_gpu", "seeds", "at_once"), [(1, 3, 1), ("auto", 5, 2)])
def test_as_many_runs_share_a_gpu_as_fit(runs_per_gpu, seeds, at_once, with_gpus, monkeypatch):
    with_gpus("5,7", megabytes=8000)
    for seed in range(seeds):
        monkeypatch.setenv(f"NEEDS_{seed}", "2.5e9")
    jobs, most = run_locally(monkeypatch, seeds, runs_per_gpu=runs_per_gpu)
    assert {(job["gpu"], job["device"]) for job in jobs} == {("5", "cuda"), ("7", "cuda")}
    assert most == max(job["beside"] for job in jobs) == at_once


def test_a_run_that_outgrows_its_share_starts_again_alone(with_gpus, monkeypatch):
    with_gpus("0", megabytes=80_000)
    monkeypatch.setenv("NEEDS_1", "50e9")
    jobs, _ = run_locally(monkeypatch, seeds=3)
    (large,) = (job for job in jobs if job["seed"] == 1)
    start, end = large["span"]
    assert all(one["span"][1] < start or end < one["span"][0] for one in jobs if one is not large)


def share_of(**keys):
    plan = plan_at(write_study(**keys))
    job = plan.jobs[plan.runs[0].model]
    return gpus._share([job], STORE, gpus._shared_memory())


def test_a_share_follows_the_measured_memory(with_gpus, monkeypatch):
    with_gpus("0", megabytes=16_000)
    assert share_of() == 228  # a guess of 3 GB, and CUDA's own 0.8
    job = RunJob.among(plan_at(write_study(seeds=[5])).jobs)[0]
    monkeypatch.setattr("torch.cuda.max_memory_reserved", lambda: 4e8)
    gpus.record_peak([job], STORE)
    assert share_of() == 78
    assert share_of(train={"batch_size": 8}) == 228
    assert share_of(resources={"runs_per_gpu": 3}) == 333
    assert (
        share_of(
            model={"preset": "100m", "config": {"hidden_size": 768, "intermediate_size": 2560}}
        )
        == gpus.WHOLE
    )


@pytest.mark.parametrize(
    ("names", "megabytes", "mode"),
    [("0", 80_000, "Exclusive_Process"), ("MIG-1", 80_000, "Default"), ("0", "[N/A]", "Default")],
)
def test_a_gpu_that_may_not_take_several_processes_is_not_shared(names, megabytes, mode, with_gpus):
    with_gpus(names, megabytes, mode)
    assert share_of() == gpus.WHOLE


def test_the_claim_of_a_killed_job_is_free_again(with_gpus):
    with_gpus("0", megabytes=80_000)
    code = """
import os
from l2tlab.core import gpus, store
with gpus.claimed_gpus(1, [], store.Store(), alone=True):
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == -9
    assert len(gpus._claims("0", STORE)) == 1
    assert gpus._claimed_share("0", STORE) == 0


def test_a_job_that_waits_for_one_gpu_leaves_another_free_to_claim(with_gpus, monkeypatch):
    with_gpus("0", megabytes=80_000)
    code = """
from l2tlab.core import gpus, store
with gpus.claimed_gpus(1, [], store.Store(), alone=True):
    pass
"""
    with gpus.claimed_gpus(1, [], STORE, alone=True):
        waiting = subprocess.Popen([sys.executable, "-c", code])
        queue = f"{gpus._machine()}-{fingerprint(['0'])}"
        wait_for(lambda: STORE.is_being_written(queue), pause=0.1)
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
        subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
        assert waiting.poll() is None
    assert waiting.wait(120) == 0


# Packs


def packed(study, **site):
    plan = plan_at(study)
    to_run = set(plan.to_run(STORE))
    requests.bundle(plan, to_run)
    packs.pack(plan.jobs, to_run, Site(**site), STORE)
    members = {id for head in to_run for id in plan.jobs[head].bundled}
    return plan, [plan.jobs[id] for id in sorted(to_run - members)]


@pytest.mark.parametrize("name", ["small", "demo", "ladder", "distributional", "paper/main"])
def test_packs_hold_each_job_once_and_never_wait_for_one_another(name):
    needs_kinds_of(study := ROOT / f"config/{name}.yaml")
    plan, submitted = packed(study)
    held = [(id, job.id) for job in submitted for chain in job.chains for id in chain]
    assert sorted(id for id, _ in held) == sorted(plan.jobs)
    waits = {
        job.id: {dict(held)[id] for id in requests.needed(job, plan.jobs)} for job in submitted
    }
    TopologicalSorter(waits).prepare()
    for job in (one for one in submitted if one.workers):
        assert job.resources.hours <= 1 and job.resources.threads <= 4
        assert {requests.on_slurm(plan.jobs[chain[0]]) for chain in job.workers} == {
            requests.on_slurm(job)
        }


def test_a_grid_of_small_runs_is_a_few_submissions():
    keys = {"seeds": list(range(32)), "arms": {"raw": RAW, "l2t": MIXED}, "baseline": "raw"}
    keys |= {"evaluate": PAIRS, "train": {"tokens": "20M", "max_passes": 1e6}}
    plan, submitted = packed(write_study(resources={"gpus": 1}, **keys), cpus_per_gpu=16)
    assert len(plan.jobs) > 500 and len(submitted) <= 10
    (pack,) = (job for job in submitted if job.rule == "pretrain")
    assert {id for run in plan.runs for id in run.ids} <= {pack.id, *pack.bundled}
    request = requests.slurm_request(pack, Site(cpus_per_gpu=16), 1)
    assert (request["gpu"], request["cpus_per_task"]) == (1, 16)
    assert request["mem_mb"] >= 16 * 4000 and "--signal" in request["slurm_extra"]
    _, submitted = packed(write_study(resources={"gpus": 1, "runs_per_gpu": 1}, **keys))
    assert sum(job.rule == "pretrain" for job in submitted) == 64


def ready_pack(gpus=1, **keys):
    """A pack of runs whose text is made."""
    resources = {"gpus": gpus, "device": "cpu", "save_minutes": 1e-4}
    study = write_study(resources=resources, **keys)
    run_stages(study, until="pretrain")
    for id in (plan := plan_at(study)).to_run(STORE):
        if not plan.jobs[id].resources.parameters:
            subprocess.run([*forked(L2TLAB), "stage", STORE.folder(id)], check=True)
    plan, (pack,) = packed(study)
    for id in [pack.id, *pack.bundled]:
        STORE.write_job(plan.jobs[id])
    return plan, pack, [*forked(L2TLAB), "stage", STORE.folder(pack.id), "--threads", "2"]


@pytest.mark.parametrize("on_gpu", [False, True])
def test_a_run_has_the_same_bits_after_a_kill_and_beside_one_that_diverges(on_gpu, with_gpus):
    """A stand-in GPU scores nothing, so only the CPU's pack holds the runs' scores too."""
    needs("held_out")
    corpus = {"held_out": 0 if on_gpu else 0.05}
    with_gpus("0", megabytes=80_000)
    train = {"tokens": 256 * 120, "max_passes": 100}
    arms = {"raw": RAW, "wild": RAW | {"train": {"learning_rate": 1e30, "clip": None}}}
    plan, pack, command = ready_pack(
        int(on_gpu), corpus=corpus, arms=arms, seeds=[0, 1], train=train
    )
    raw, wild = (plan.runs_by_arm[arm] for arm in arms)
    killed, retries = raw[0].model, Retries(STORE, allowed=2)
    companion = STORE.lock(f"{gpus._machine()}/0/100-1")  # another job's claim on the GPU
    with companion, subprocess.Popen(command) as first:
        wait_for(lambda: saved_step(STORE.folder(killed)))
        os.kill(int(STORE.log_file(killed).read_text().split("process ")[1].split()[0]), 9)
    assert first.returncode and not STORE.is_finished(killed)
    assert all(map(STORE.is_finished, raw[1].ids))
    assert not retries.refusals(pack.id, plan.jobs, attempt=1)

    assert subprocess.run(command).returncode
    assert all(map(STORE.is_finished, raw[0].ids))
    assert "resuming at step" in STORE.log_file(killed).read_text()
    assert retries.refusals(pack.id, plan.jobs, attempt=2).keys() == {run.model for run in wild}
    assert all(STORE.log_file(run.model).read_text().count("trains with") == 1 for run in wild)

    def results():
        weights = [as_bytes(final_weights(STORE.folder(run.model))) for run in raw]
        return weights, [STORE.summary(id) for run in raw for id in run.ids if id != run.model]

    together, spent = results(), STORE.summary(raw[1].model)
    assert (spent["device_seconds"] < 0.6 * spent["seconds"]) == on_gpu
    assert len(together[1]) == (0 if on_gpu else 2)
    shutil.rmtree("results")
    run_stages(write_study(corpus=corpus, seeds=[0, 1], train=train))
    assert results() == together


def test_a_signal_to_a_pack_saves_its_runs_and_starts_no_more(with_gpus):
    with_gpus("0", megabytes=80_000)
    plan, _, command = ready_pack(seeds=[0, 1, 2], train={"tokens": "10M", "max_passes": 1e4})
    folders = [STORE.folder(run.model) for run in plan.runs]
    with subprocess.Popen(command) as running:
        wait_for(lambda: sum(bool(read_metrics(folder)) for folder in folders) == 2)
        running.send_signal(signal.SIGTERM)
    logs = (STORE.log_file(run.model) for run in plan.runs)
    assert ["saved and stopped" in log.read_text() for log in logs if log.exists()] == [True] * 2
    assert running.returncode and not gpus._claims("0", STORE)


def test_what_failed_is_packed_apart_from_the_rest():
    study = write_study(seeds=[0, 1, 2], resources={"gpus": 1})
    plan = run_stages(study, until="pretrain")
    first, *others = (run.model for run in plan.runs)
    record_failure(STORE.folder(first), NotFinite("diverged"))
    _, submitted = packed(study)
    assert sorted(sorted([job.id, *job.bundled]) for job in submitted) == sorted(
        [[first], sorted(others)]
    )


def test_a_pack_has_work_left_until_all_its_jobs_are_done_and_a_foreign_job_never():
    study = write_study(seeds=[0, 1], resources={"gpus": 1})
    run_stages(study, until="pretrain")
    plan, (pack,) = packed(study)
    claims = Claims(plan, STORE, print)
    assert not claims.has_work_left("outer/job")
    for id in [pack.id, *pack.bundled]:
        assert claims.has_work_left(pack.id)
        run_here(STORE.folder(id))
    assert not claims.has_work_left(pack.id)
