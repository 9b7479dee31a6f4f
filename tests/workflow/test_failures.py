"""Whatever goes wrong, nothing half made counts as finished, and running again completes it."""

import contextlib
import shutil
import subprocess
from pathlib import Path

import pytest
from helpers import (
    L2TLAB,
    MIXED,
    RAW,
    REPORT,
    SNAKEMAKE,
    STORE,
    TWO_ARMS,
    as_bytes,
    few_pairs,
    final_weights,
    forked,
    jobs_of,
    kill_all_started_here,
    results,
    run_here,
    run_stages,
    skip_mlflow_migrations,
    snakemake,
    wait_for,
    write_jsonl,
    write_study,
)

from l2tlab.core.attempts import record_failure
from l2tlab.core.errors import PermanentError
from l2tlab.study.graph import plan_at
from l2tlab.workflow.claims import Claims
from l2tlab.workflow.retries import Retries


def undisturbed_weights(study):
    Path("results").rename("disturbed")
    return as_bytes(final_weights(STORE.folder(run_stages(study).runs[0].model)))


def test_snakemake_killed_in_generate_completes_when_run_again():
    study = write_study(arms={"a": {"mix": {"l2t": 1}}}, corpus={"grammar": {"documents": 400}})
    plan = plan_at(study)
    (stream,) = jobs_of(plan, "stream")
    tokens = STORE.folder(stream.id) / "tokens.bin"
    command = [*forked(SNAKEMAKE), "--configfile", study]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL):
        wait_for(lambda: tokens.exists() and tokens.stat().st_size)
        kill_all_started_here()
    assert plan.to_run(STORE) == [stream.id, plan.runs[0].model]
    # Forcing a finished job must neither redo it nor hide the work that is left.
    snakemake("--forcerun", "shard", "tokenizer", "--omit-from", "track")
    assert not plan.to_run(STORE) and Path("results/test/report.html").exists()
    assert as_bytes(final_weights(STORE.folder(plan.runs[0].model))) == undisturbed_weights(study)


@contextlib.contextmanager
def on_a_small_disk(folder, kilobytes):
    """The disk is mounted in a namespace of its own, which forked commands reach through /proc."""
    (disk := Path("disk").absolute()).mkdir()
    mount = f"mount -t tmpfs -o size={kilobytes}k small disk && echo mounted && cat"
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout.readline()
        small = Path(f"/proc/{holder.pid}/root{disk}/job")
        shutil.move(folder, small)
        folder.symlink_to(small)
        yield
        folder.unlink()
        shutil.move(small, folder)


@pytest.mark.parametrize(("rule", "kilobytes"), [("generate", 16), ("pretrain", 48)])
def test_a_full_disk_finishes_nothing(rule, kilobytes):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("a small disk needs a mount namespace")
    study = write_study()
    plan = run_stages(study, until=rule)
    id = plan.to_run(STORE)[0]
    with on_a_small_disk(STORE.folder(id), kilobytes):
        command = [*forked(L2TLAB), "stage", STORE.folder(id)]
        error = subprocess.run(command, capture_output=True, text=True).stderr
    assert "the disk is full" in error and "Traceback" not in error
    assert not STORE.is_finished(id) and len(list(STORE.folder(id).iterdir())) > 1
    snakemake("--until", "pretrain")
    assert as_bytes(final_weights(STORE.folder(plan.runs[0].model))) == undisturbed_weights(study)


def test_a_run_that_diverges_stops_and_the_grid_goes_on(l2tlab):
    arms = {"raw": RAW, "wild": RAW | {"train": {"learning_rate": 1e12}}}
    run_stages(write_study(arms=arms, baseline="raw", evaluate=few_pairs()), until="pretrain")
    output = snakemake("--retries", "2", check=False)
    assert "Error: pretrain wild seed0: the loss or its gradient is not finite" in output
    assert output.count("Error in rule pretrain") == 1 and "Traceback" not in output
    assert set(results()["arm"]) == {"raw"}
    page = Path("results/test/report.html").read_text()
    assert "1 of 2 runs lack results" in page and "not finite" in page
    assert "pretrain wild seed0 failed: the loss" in l2tlab("status", "results/test")


def waiting_study(*options):
    """Start Snakemake, and return once it says that it waits."""
    skip_mlflow_migrations()
    command = [*forked(SNAKEMAKE), *options, "--configfile", "study.yaml"]
    with Path("output").open("w") as output:
        running = subprocess.Popen(command, stdout=output, stderr=output)
    wait_for(lambda: "Waiting for" in Path("output").read_text() or running.poll() is not None)
    return running


@pytest.mark.parametrize("first_finishes", [True, False])
def test_a_study_waits_for_the_job_of_a_running_one_and_does_the_rest_meanwhile(first_finishes):
    first = run_stages(write_study("first.yaml", study="first"), until="pretrain")
    shared, claims = first.runs[0].model, Claims(first, STORE, print)
    second = plan_at(write_study(seeds=[0, 1], resources={"fsdp": True}))
    with STORE.lock("studies/first"):
        claims.prepare({shared})
        claims.claim([shared])
        running = waiting_study("--until", "pretrain")
        wait_for(lambda: STORE.is_finished(second.runs[1].model))
        assert not STORE.job(shared).resources.fsdp and not STORE.log_file(shared).exists()
        if first_finishes:
            run_here(STORE.folder(shared))
            assert running.wait(60) == 0
    assert running.wait(60) == 0
    assert "Waiting for the study 'first' to pretrain raw seed0." in Path("output").read_text()
    assert STORE.finished_job(shared).resources.fsdp != first_finishes
    assert STORE.log_file(shared).read_text().count("trains with") == 1


def test_two_studies_that_start_together_do_each_job_once():
    paths = [
        write_study(f"{name}.yaml", study=name, seeds=[0, 1], evaluate=few_pairs()) for name in "ab"
    ]
    commands = ([*forked(SNAKEMAKE), "--until", "report", "--configfile", path] for path in paths)
    both = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for command in commands]
    outputs = [one.communicate(timeout=300)[1] for one in both]
    assert [one.returncode for one in both] == [0, 0], outputs
    for run in plan_at(paths[0]).runs:
        assert sum(f"pretrain {Path(run.model).name}" in output for output in outputs) == 1
    assert results("a").equals(results("b"))


def test_a_bundle_that_fails_leaves_the_marker_of_a_job_that_another_study_finished():
    first = run_stages(write_study("first.yaml", study="first", evaluate=few_pairs()))
    pairs = write_jsonl("pairs.jsonl", [{"good": "A dog barks.", "bad": "A dog bark."}])
    second = plan_at(write_study(evaluate={"own": {"files": pairs}} | few_pairs()))
    last = second.runs[0].score("grammar:context:preference")
    STORE.delete(last)
    with STORE.lock("studies/first"):
        (claims := Claims(first, STORE, print)).prepare({last})
        claims.claim([last])
        running = waiting_study()
        Path(pairs).write_text("changed since it was planned")
        run_here(STORE.folder(last))
        assert running.wait(60) == 1
    assert (STORE.folder(last) / "done").exists()


def test_a_preempted_job_is_not_at_fault():
    id, retries = "pretrain/run", Retries(STORE, allowed=1)
    for attempt in range(1, 6):
        retries.excused.add(id)
        assert retries.refusal(id, attempt) is None
    assert not retries.failures and retries.refusal(id, 6) is None and retries.refusal(id, 7)


def test_only_failures_without_progress_use_up_the_retries():
    id, retries = "pretrain/run", Retries(STORE, allowed=2)
    for attempt in range(1, 10):
        (STORE.folder(id) / "resume" / f"step{attempt:08}").mkdir(parents=True)
        assert retries.refusal(id, attempt) is None
    record_failure(STORE.folder(id), MemoryError("no room"))
    assert retries.refusal(id, 10) is None and retries.refusal(id, 11) is None
    assert retries.refusal(id, 12) == "no progress in 3 jobs in a row: MemoryError: no room"
    record_failure(STORE.folder(id), PermanentError("diverged"))
    assert Retries(STORE, allowed=2).refusal(id, 1) == "diverged"


def test_a_job_that_cannot_see_its_gpu_fails_at_once(l2tlab, monkeypatch):
    import torch

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    folder = STORE.folder(run_stages(write_study(arms={"a": MIXED}), "pretrain").runs[0].model)
    assert "was to use a GPU" in l2tlab("stage", folder, "--device", "cuda", fails=True)
    assert not (folder / "metrics.jsonl").exists()


def test_a_failed_run_sets_the_earlier_report_aside(l2tlab):
    run_stages(write_study(evaluate=few_pairs()))
    l2tlab("report", REPORT)
    before = (REPORT / "results.csv").read_bytes()
    write_study(evaluate=few_pairs(), train={"learning_rate": 1e30})
    snakemake("--cores", "1", check=False)
    (earlier,) = (REPORT / "earlier").iterdir()
    assert (earlier / "results.csv").read_bytes() == before
    assert "This report is out of date" in (earlier / "report.html").read_text()
    assert "The last run of this study failed" in (REPORT / "report.html").read_text()
    assert results().empty and not list((REPORT / "models").rglob("*"))


def test_a_run_that_stops_early_leaves_a_warning_in_the_report(l2tlab):
    run_stages(write_study(evaluate=few_pairs()))
    l2tlab("report", REPORT)
    write_study(evaluate=few_pairs(), **{key: TWO_ARMS[key] for key in ("arms", "baseline")})
    snakemake("--cores", "1", "--until", "generate")
    assert "This report is out of date" in (REPORT / "report.html").read_text()
    assert len(results()) and not (REPORT / "earlier").exists()  # they are still the study's own
