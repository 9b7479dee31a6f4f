"""Whatever goes wrong, nothing half made counts as finished, and running again completes it."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from helpers import (
    L2TLAB,
    MIXED,
    PAIRS,
    RAW,
    SNAKEMAKE,
    STORE,
    as_bytes,
    final_weights,
    jobs_of,
    results,
    run_here,
    run_stages,
    snakemake,
    wait_for,
    write_jsonl,
    write_study,
)

from l2tlab.artifacts.job import KINDS
from l2tlab.cluster.attempts import Retries, record_failure
from l2tlab.errors import Hopeless, UserError
from l2tlab.study.graph import plan_at


def undisturbed_weights(study):
    Path("results").rename("disturbed")
    return as_bytes(final_weights(STORE.folder(run_stages(study).runs[0].model)))


def test_snakemake_killed_in_generate_completes_when_run_again():
    study = write_study(arms={"a": {"mix": {"l2t": 1}}}, corpus={"grammar": {"documents": 1500}})
    plan = plan_at(study)
    (stream,) = jobs_of(plan, "stream")
    tokens = STORE.folder(stream.id) / "tokens.bin"
    command = [*SNAKEMAKE, "--configfile", study]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True) as first:
        wait_for(lambda: tokens.exists() and tokens.stat().st_size)
        os.killpg(first.pid, signal.SIGKILL)
    assert plan.to_run(STORE) == [stream.id, plan.runs[0].model]
    # Forcing a finished job must neither redo it nor hide the work that is left.
    snakemake("--forcerun", "shard", "tokenizer", "--omit-from", "track")
    assert not plan.to_run(STORE) and Path("results/test/report.html").exists()
    assert as_bytes(final_weights(STORE.folder(plan.runs[0].model))) == undisturbed_weights(study)


@pytest.mark.parametrize(("rule", "kilobytes"), [("generate", 16), ("pretrain", 48)])
def test_a_full_disk_finishes_nothing(rule, kilobytes):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("a small disk needs a mount namespace")
    study = write_study()
    plan = run_stages(study, until=rule)
    id = plan.to_run(STORE)[0]
    folder = shlex.quote(str(STORE.folder(id)))
    on_a_small_disk = f"""
        mv {folder} before && mkdir {folder}
        mount -t tmpfs -o size={kilobytes}k small {folder} && cp before/* {folder}
        {shlex.join(L2TLAB)} stage {folder}
        cp -a {folder} after && umount {folder} && rmdir {folder} && mv after {folder}
    """
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", on_a_small_disk]
    error = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "the disk is full" in error and "Traceback" not in error
    assert not STORE.is_finished(id) and len(list(STORE.folder(id).iterdir())) > 1
    snakemake("--omit-from", "track")
    assert as_bytes(final_weights(STORE.folder(plan.runs[0].model))) == undisturbed_weights(study)


def test_a_run_that_diverges_stops_and_the_grid_goes_on(l2tlab):
    arms = {"raw": RAW, "wild": RAW | {"train": {"learning_rate": 1e12}}}
    run_stages(write_study(arms=arms, baseline="raw", evaluate=PAIRS), until="pretrain")
    output = snakemake("--retries", "2", check=False)
    assert "Error: pretrain wild seed0: the loss or its gradient is not finite" in output
    assert output.count("Error in rule pretrain") == 1 and "Traceback" not in output
    assert set(results()["arm"]) == {"raw"}
    page = Path("results/test/report.html").read_text()
    assert "1 of 2 runs lack results" in page and "not finite" in page
    assert "pretrain wild seed0 failed: the loss" in l2tlab("status", "results/test")


def test_a_study_leaves_the_jobs_of_a_running_one_alone():
    first = run_stages(write_study("first.yaml", study="first"), until="pretrain")
    write_study(resources={"fsdp": True})
    with STORE.lock("studies/first"):
        assert "the study 'first' is running, and has yet to finish 1" in snakemake(check=False)
    assert not STORE.job(first.runs[0].model).resources["fsdp"]


def test_only_failures_without_progress_use_up_the_retries():
    id, retries = "pretrain/run", Retries(STORE, allowed=2)
    for attempt in range(1, 10):
        (STORE.folder(id) / "resume" / f"step{attempt:08}").mkdir(parents=True)
        assert retries.refusal(id, attempt) is None
    record_failure(STORE.folder(id), MemoryError("no room"))
    assert retries.refusal(id, 10) is None and retries.refusal(id, 11) is None
    assert retries.refusal(id, 12) == "no progress in 3 jobs in a row: MemoryError: no room"
    record_failure(STORE.folder(id), Hopeless("diverged"))
    assert Retries(STORE, allowed=2).refusal(id, 1) == "diverged"


def test_a_job_refuses_code_or_files_that_changed_after_it_was_planned(monkeypatch):
    Path("own.py").write_text("def own(chunk, rng):\n    return chunk.text.upper()\n")
    texts = [{"text": f"Document number {n} has a few words."} for n in range(99)]
    study = write_study(
        corpus={"files": write_jsonl("corpus.jsonl", texts)},
        objectives={"own": {"file": "own.py"}},
        arms={"a": {"mix": {"own": 1}}},
    )

    def refused(until, message, change):
        id = run_stages(study, until).to_run(STORE)[0]
        change()
        with pytest.raises(UserError, match=message):
            run_here(STORE.folder(id))

    refused("shard", "corpus.jsonl has changed", lambda: write_jsonl("corpus.jsonl", texts[1:]))
    source = "def own(chunk, rng):\n    return chunk.text.lower()\n"
    refused("generate", "the code of 'own' has changed", lambda: Path("own.py").write_text(source))
    newer = KINDS["run"]._replace(version=99)
    refused("pretrain", "code here is version 99", lambda: monkeypatch.setitem(KINDS, "run", newer))


def test_a_job_that_cannot_see_its_gpu_fails_at_once(l2tlab, monkeypatch):
    import torch

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    folder = STORE.folder(run_stages(write_study(arms={"a": MIXED}), "pretrain").runs[0].model)
    assert "was to use a GPU" in l2tlab("stage", folder, "--device", "cuda", fails=True)
    assert not (folder / "metrics.jsonl").exists()
