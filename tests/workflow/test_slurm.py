"""Exactly `snakemake --profile slurm`, from a fresh clone, on a real Slurm."""

import contextlib
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import cluster
import numpy as np
import psutil
import pytest
from helpers import (
    MIXED,
    PAIRS,
    RAW,
    REPORT,
    ROOT,
    STORE,
    as_bytes,
    final_weights,
    needs,
    results,
    run_stages,
    wait_for,
    write_study,
)

from l2tlab.core.attempts import read_metrics
from l2tlab.report.writing import write_report
from l2tlab.study.graph import plan_at

pytestmark = pytest.mark.slurm

SITE = """
cpu_partition: cpu
gpu_partition: gpu
gpu_model: a100
cpus_per_gpu: 1
sbatch_options: [--nice=7]
"""
# The GPUs are stand-ins: Slurm hands them out, and each one's process computes on the CPU.
ARMS = {
    "one": {"mix": {"raw": 1}, "resources": {"gpus": 1}},
    "two": {"mix": {"raw": 1, "typo": 1}, "resources": {"gpus": 2, "fsdp": True}},
    "nodes": {"mix": {"raw": 3, "typo": 1}, "resources": {"gpus": 1, "nodes": 2}},
}


def jobs_for(id):
    return [job for job in cluster.jobs() if job.get("Comment", "").endswith(Path(id).name)]


def processes_of(id):
    log = STORE.log_file(id).read_text()
    return [psutil.Process(int(pid)) for pid in re.findall(r"process (\d+)", log)]


def freeze(id):
    """Stop a run in mid-training, as if it had days to go. Slurm wakes a job that it signals."""
    for process in processes_of(id):
        process.suspend()
    assert not STORE.is_finished(id)
    return jobs_for(id)[-1]["JobId"]


@pytest.fixture(scope="module")
def slurm(tmp_path_factory):
    cluster.start_cluster(tmp_path_factory.mktemp("slurm"))


@pytest.fixture(autouse=True)
def in_a_clone(slurm, in_empty_folder, monkeypatch):
    cluster.output_of("git", "clone", "--quiet", ROOT, "clone")
    monkeypatch.chdir("clone")
    monkeypatch.setenv("PYTHONPATH", str(Path("src").absolute()))
    Path("site.yaml").write_text(SITE)


def test_a_grid_on_slurm_matches_a_local_run(tmp_path, monkeypatch):
    train = {"tokens": 25_600, "max_passes": 10}
    study = write_study(
        "config/demo.yaml", arms=ARMS, train=train, resources={"device": "cpu"}, evaluate=PAIRS
    ).absolute()
    plan = plan_at(study)
    runs = {run.arm: run.model for run in plan.runs}

    undisturbed = dict(runs)

    def disturb():
        for arm, id in list(undisturbed.items()):
            if read_metrics(STORE.folder(id)):
                job = freeze(undisturbed.pop(arm))
                if arm == "two":
                    cluster.output_of("scancel", job)
                else:  # the limit is now so near that Slurm sends its warning at the next check
                    cluster.output_of("scontrol", "update", f"JobId={job}", "TimeLimit=5")
        return not undisturbed or snakemake.poll() is not None

    with subprocess.Popen(["snakemake", "--profile", "slurm"]) as snakemake:
        try:
            wait_for(disturb, seconds=900)
            assert snakemake.wait(1200) == 0
        finally:
            snakemake.kill()

    asked = {
        "one": ("TresPerJob", 1, 1),
        "two": ("TresPerJob", 2, 1),
        "nodes": ("TresPerNode", 1, 2),
    }
    for arm, (field, gpus, nodes) in asked.items():
        attempts, log = jobs_for(runs[arm]), STORE.log_file(runs[arm]).read_text()
        first = "CANCELLED" if arm == "two" else "FAILED"
        assert [job["JobState"] for job in attempts] == [first, "COMPLETED"]
        for job in attempts:
            assert job[field].endswith(f"gpu:a100:{gpus}")
            assert (job["Partition"], job["NumNodes"], job["Nice"]) == ("gpu", str(nodes), "7")
        received = re.findall(r"on (n\d), CUDA_VISIBLE_DEVICES=(\S+)", log)[-gpus * nodes :]
        assert len({node for node, _ in received}) == nodes
        assert [len(visible.split(",")) for _, visible in received] == [gpus] * (gpus * nodes)
        (stopped,) = re.findall(r"saved and stopped at step (\d+)", log)
        assert f"resuming at step {stopped} of 100" in log
        assert STORE.summary(runs[arm])["processes"] == gpus * nodes
    submitted = plan_at(plan.folder).jobs
    bundled = {id for job in submitted.values() for id in job.bundled}
    for id, job in plan.jobs.items():
        if job.rule != "pretrain":
            expected = [] if job.rule == "download" or id in bundled else [("cpu", False)]
            assert [(j["Partition"], "TresPerJob" in j) for j in jobs_for(id)] == expected
    # Each run's pairs are scored in four ways, and in two of them counted again without the seen.
    (scoring,) = (job for job in submitted.values() if job.resources.parameters and job.bundled)
    assert list(map(len, scoring.workers)) == [6] * len(runs)

    weights = {arm: final_weights(STORE.folder(id)) for arm, id in runs.items()}
    scores = results()
    assert Path("results/mlflow.db").exists()
    monkeypatch.chdir(tmp_path)
    write_report(run_stages(study), STORE)
    assert as_bytes(weights["one"]) == as_bytes(final_weights(STORE.folder(runs["one"])))
    for arm, id in runs.items():
        for name, local in final_weights(STORE.folder(id)).items():
            np.testing.assert_allclose(weights[arm][name], local, atol=2e-3)
    is_accuracy = scores["metric"] == "accuracy"
    assert results()[is_accuracy].equals(scores[is_accuracy])
    np.testing.assert_allclose(results()["value"], scores["value"], atol=1e-4)


def test_small_runs_share_one_allocation_and_one_that_diverges_costs_no_other(
    tmp_path, monkeypatch
):
    needs("held_out")
    wild = RAW | {"train": {"learning_rate": 1e30, "clip": None}}
    keys = {"arms": {"raw": RAW, "wild": wild}, "seeds": [0, 1, 2], "corpus": {"held_out": 0.05}}
    keys |= {"train": {"tokens": 51_200, "max_passes": 10}}
    resources = {"device": "cpu", "gpus": 1, "runs_per_gpu": 2}
    study = write_study("config/demo.yaml", resources=resources, **keys).absolute()
    plan = run_stages(study, until="pretrain")
    runs, here = plan.runs_by_arm["raw"], str(Path.cwd())

    def with_gpus():
        return [job for job in cluster.jobs() if "TresPerJob" in job and job["WorkDir"] == here]

    with subprocess.Popen(["snakemake", "--profile", "slurm"]) as snakemake:
        try:
            (id,) = wait_for(
                lambda: [r.model for r in runs if read_metrics(STORE.folder(r.model))][:1]
            )
            processes_of(id)[0].suspend()
            (first,) = with_gpus()
            cluster.output_of("scontrol", "update", f"JobId={first['JobId']}", "TimeLimit=5")
            assert snakemake.wait(900) != 0
        finally:
            snakemake.kill()
    assert (first["NumCPUs"], first["TresPerJob"][-10:]) == ("2", "gpu:a100:1")
    # The pack, its sequel after the time limit, and what failed, apart from the others' scores.
    assert len(with_gpus()) == 3
    assert "resuming at step" in STORE.log_file(id).read_text()
    assert set(results()["arm"]) == {"raw"} and set(results()["seed"]) == {0, 1, 2}
    weights = [as_bytes(final_weights(STORE.folder(run.model))) for run in runs]
    monkeypatch.chdir(tmp_path)
    run_stages(write_study(**keys | {"arms": {"raw": RAW}}))
    assert weights == [as_bytes(final_weights(STORE.folder(run.model))) for run in runs]


def test_doctor_tries_the_cluster(l2tlab):
    study = write_study(arms={"nodes": ARMS["nodes"]}, resources={"device": "cpu"})
    output = " ".join(l2tlab("doctor", study, "--profile", "slurm").split())
    assert "2 processes sum" in output and "a new job went on from it" in output
    assert "Nothing failed" in output


def test_seeds_auto_runs_its_waves_on_slurm():
    arms = {"raw": RAW, "reordered": RAW | {"order_seed": 5}}
    keys = {"corpus": {"held_out": 0.05}, "train": {"tokens": 512}, "data_seed": 0}
    study = write_study("config/demo.yaml", arms=arms, baseline="raw", seeds={"auto": 7}, **keys)
    run_stages(study)  # the first wave but for one run, since each job on this cluster takes long
    for id in plan_at(study).runs[0].ids:
        STORE.delete(id)
    assert len(plan_at(study).runs) == 12
    subprocess.run(["snakemake", "--profile", "slurm"], check=True, timeout=900)
    last = plan_at(study).runs[-1]
    (pack,) = (job for job in plan_at(REPORT).jobs.values() if job.workers)
    assert last.model in [pack.id, *pack.bundled]
    assert last.seed == 6 and jobs_for(pack.id)[-1]["JobState"] == "COMPLETED"
    assert set(results(name="comparisons")["seeds"]) == {7}


# A limit on submissions needs Slurm's accounting database, so this stands in front of sbatch.
STRICT_SBATCH = """#!/bin/sh
refuse() {{ echo "sbatch: error: $1" | tee -a refusals >&2; exit 1; }}
case " $* " in *" --mem "* | *" --gpus="*) refuse "this site allots memory and GPUs itself";; esac
exec 9> sbatch.lock; flock 9
[ "$(squeue --noheader | wc -l)" -lt 1 ] || refuse QOSMaxSubmitJobPerUserLimit
exec {sbatch} "$@"
"""


def test_a_strict_site_is_obeyed_and_its_limit_waited_out(monkeypatch):
    Path("bin").mkdir()
    Path("bin/sbatch").write_text(STRICT_SBATCH.format(sbatch=shutil.which("sbatch")))
    Path("bin/sbatch").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path("bin").absolute()), prepend=":")
    monkeypatch.setenv("SLURM_JOB_ID", "999")  # as when the study itself runs within a job

    def run(site, seeds, works=True):
        resources = {"device": "cpu", "runs_per_gpu": 1}  # so that each run is a submission
        keys = {"arms": {"one": ARMS["one"]}, "resources": resources, "seeds": seeds}
        plan = run_stages(write_study("config/demo.yaml", **keys), until="pretrain")
        Path("site.yaml").write_text(SITE + site)
        Path("refusals").write_text("")
        command = ["snakemake", "--profile", "slurm"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=600)
        assert (done.returncode == 0) == works, done.stderr
        return plan, done.stderr, Path("refusals").read_text().splitlines()

    _, output, refusals = run("", [10], works=False)
    assert "Slurm refused it: sbatch: error: this site allots memory" in output
    assert len(refusals) == 1 and "too little memory" not in output

    strict = "request_memory: false\nrequest_gpus: gres\n"
    plan, output, refusals = run(strict, [10, 11, 12])
    assert output.count("Slurm takes no more jobs for now") == 1 and refusals
    for one in plan.runs:
        (job,) = jobs_for(one.model)
        assert job["JobState"] == "COMPLETED" and job["TresPerNode"].endswith("gpu:a100:1")

    _, _, refusals = run("request_memory: false\nrequest_gpus: none\nmax_jobs: 1\n", [13, 14])
    assert not refusals


# This comes last, since Slurm then goes on forgetting finished jobs.
def test_a_preempted_job_resumes_and_one_that_slurm_forgets_is_not_lost(tmp_path, monkeypatch):
    train = {"tokens": 51_200, "max_passes": 10}
    study = write_study("config/demo.yaml", train=train, arms={"late": MIXED}).absolute()
    id = run_stages(study, until="pretrain").runs[0].model

    def states():
        return [job["JobState"] for job in jobs_for(id)]

    with subprocess.Popen(["snakemake", "--profile", "slurm"]) as snakemake:
        try:
            wait_for(lambda: read_metrics(STORE.folder(id)))
            freeze(id)
            (training,) = processes_of(id)
            urgent = ["--partition=urgent", "--nodes=2", "--exclusive", "--wrap=true"]
            cluster.output_of("sbatch", *urgent)
            wait_for(lambda: states() != ["RUNNING"], pause=0.5)
            # Slurm cannot wake a process whose parent has ended, and the job's `srun` may stay for
            # all of KillWait, which is two minutes here.
            time.sleep(5)
            with contextlib.suppress(psutil.NoSuchProcess):
                training.resume()
            wait_for(lambda: states() == ["PREEMPTED", "RUNNING"], seconds=400, pause=0.5)
            # As when the login node is slow, or the pauses between checks have grown long.
            snakemake.send_signal(signal.SIGSTOP)
            cluster.forget_finished_jobs_soon()
            wait_for(lambda: not states(), seconds=300, pause=1)
            snakemake.send_signal(signal.SIGCONT)
            assert snakemake.wait(120) == 0
        finally:
            snakemake.kill()
    log, weights = STORE.log_file(id).read_text(), final_weights(STORE.folder(id))
    assert log.count("trains with") == 2 and re.search(r"resuming at step \d+ of 200", log)
    monkeypatch.chdir(tmp_path)
    run_stages(study)
    assert as_bytes(weights) == as_bytes(final_weights(STORE.folder(id)))
