"""Small jobs are forked from one process that has imported the libraries."""

import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import forking
import psutil
import pytest
import yaml
from helpers import (
    MIXED,
    RAW,
    REPORT,
    SNAKEMAKE,
    STORE,
    as_bytes,
    environment,
    few_pairs,
    final_weights,
    jobs_of,
    needs,
    results,
    run_here,
    run_stages,
    save_rows,
    skip_mlflow_migrations,
    snakemake,
    wait_for,
    write_file,
    write_jsonl,
    write_study,
)

from l2tlab.core import forks
from l2tlab.core.attempts import read_metrics, saved_step
from l2tlab.core.errors import UserError
from l2tlab.data.grammar import minimal_pairs
from l2tlab.objectives import behaviour
from l2tlab.project import PACKAGE
from l2tlab.study.graph import plan_at
from l2tlab.workflow import warm
from l2tlab.workflow.warm import warm_processes

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="jobs are forked on Linux alone")
ONE_CORE = ["--device", "cpu", "--processes", "1", "--gpus", "0", "--threads", "1"]


def test_torch_is_imported_once_and_the_results_are_those_of_a_fresh_process():
    """With plain interpreters, as users run it."""
    needs("held_out")
    write_study(arms={"raw": RAW, "l2t": MIXED}, corpus={"held_out": 0.05})
    skip_mlflow_migrations()
    command = [*SNAKEMAKE, "--configfile", "study.yaml"]
    done = subprocess.run(
        command, env=environment(PYTHONPROFILEIMPORTTIME="1"), capture_output=True, text=True
    )
    imported = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    assert not done.returncode and imported.count("torch") == imported.count("transformers") == 1
    run = plan_at(REPORT).runs[1]
    ids = [run.model, run.score("held_out")]

    def outcome():
        return as_bytes(final_weights(STORE.folder(run.model))), STORE.summary(ids[1])

    forked = outcome()
    for id in ids:
        job = STORE.job(id)
        shutil.rmtree(STORE.folder(id))
        STORE.write_job(job)
    STORE.write_job(replace(job, bundled=[run.model]))  # so that one import of torch does for both
    subprocess.run([sys.executable, "-m", "l2tlab", "stage", STORE.folder(job.id)], check=True)
    assert outcome() == forked


def test_a_job_that_crashes_costs_no_other(quick_trials):
    needs("held_out")
    crash = (
        "import os\ndef crash(batch):\n    if batch.step == 5:\n        os.kill(os.getpid(), 9)\n"
    )
    Path("ideas.py").write_text(crash + "    return 0 * batch.logits.sum(-1)\n")
    arms = {"crashing": RAW | {"losses": {"crash": 1}}, "raw": RAW}
    losses = {"crash": {"file": "ideas.py", "trial": False}}
    write_study(arms=arms, losses=losses, corpus={"held_out": 0.05})
    assert "pretrain crashing seed0: it was killed" in snakemake("--cores", "1", check=False)
    assert set(results()["arm"]) == {"raw"}


def test_a_finished_run_is_scored_before_the_next_one_trains():
    needs("held_out", "finetuning")
    sets = {
        "train": {"name": "grammar", "limit": 4},
        "test": {"g": {"name": "grammar", "limit": 4}},
    }
    tasks = {"pos": {"task": "pos", "mode": "discriminative", **sets}}
    run_stages(write_study(seeds=[0, 1, 2], corpus={"held_out": 0.05}, finetune=tasks), "pretrain")
    snakemake("--cores", "1", "--omit-from", "report", "track")
    spans = sorted(
        (
            STORE.manifest(run.model)["started"],
            max(STORE.manifest(id)["finished"] for id in run.ids),
        )
        for run in plan_at(REPORT).runs
    )
    times = [time for span in spans for time in span]
    assert times == sorted(times)


@pytest.fixture
def long_run(monkeypatch):
    """The folder of a run that is ready to start, and a warm process to start it in."""
    monkeypatch.setattr(sys, "executable", forking.python())
    plan = run_stages(write_study(train={"tokens": "10M", "max_passes": 1e4}), "pretrain")
    with warm_processes(has_models=True):
        yield STORE.folder(plan.runs[0].model)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT, signal.SIGKILL])
def test_a_signal_to_the_command_reaches_its_job(long_run, number):
    command = subprocess.Popen([SNAKEMAKE[0], "-m", "l2tlab", "stage", long_run, *ONE_CORE])
    wait_for(lambda: read_metrics(long_run))
    assert "libtorch" not in Path(f"/proc/{command.pid}/maps").read_text()
    command.send_signal(number)
    assert command.wait() != 0
    wait_for(lambda: not STORE.is_being_written(f"pretrain/{long_run.name}"), seconds=20)
    assert bool(saved_step(long_run)) == (number != signal.SIGKILL)


@pytest.mark.parametrize("has_started", [False, True])
def test_a_job_on_a_gpu_is_forked_unless_an_import_has_started_cuda(has_started, monkeypatch):
    folder = STORE.folder(run_stages(write_study(), "pretrain").runs[0].model)
    monkeypatch.setattr(warm, "has_started_cuda", lambda: has_started)
    command = ["l2tlab", "stage", str(folder), *ONE_CORE]
    assert warm._takes("models", command)
    assert warm._takes("models", [*command, "--gpus", "1", "--device", "cuda"]) != has_started


@pytest.mark.parametrize("option", [["--threads", "2"], ["--processes", "2"]])
def test_a_job_that_needs_more_than_a_core_is_not_forked(long_run, option):
    with pytest.raises(ConnectionError):
        forks.Forked(
            os.environ[forks.SERVERS].split(os.pathsep)[-1],
            ["l2tlab", "stage", str(long_run), *ONE_CORE, *option],
        )


def test_a_command_runs_although_its_server_has_gone():
    with warm_processes(has_models=False):
        address = Path(os.environ[forks.SERVERS].split(os.pathsep)[-1])
    assert not address.parent.exists()
    variables = environment(**{forks.SERVERS: str(address)})
    assert subprocess.check_output([sys.executable, "-m", "l2tlab", "--version"], env=variables)


def test_a_command_that_has_ended_before_its_client_leaves_no_traceback():
    """The watcher then kills a process that is gone. Here it is made to lose that race."""
    code = """
import os, socket, time
from l2tlab.core import forks
server, client = socket.socketpair()
wait = os.waitpid
def slowly(*given):
    ended = wait(*given)
    client.shutdown(socket.SHUT_WR)
    time.sleep(0.3)
    return ended
os.waitpid = slowly
forks._watch(server, lambda: 0)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 1 and not done.stderr


def test_the_server_imports_what_a_job_imports_in_its_methods(monkeypatch):
    monkeypatch.delitem(sys.modules, "ahocorasick", raising=False)
    needs("held_out")
    search, *_ = plan_at(write_study(corpus={"held_out": 0.05})).searches
    STORE.write_job(search)
    assert "ahocorasick" not in sys.modules
    assert warm._takes("text", ["l2tlab", "stage", str(STORE.folder(search.id)), *ONE_CORE])
    assert "ahocorasick" in sys.modules


def stage_of(job):
    return ["l2tlab", "stage", str(STORE.folder(job.id)), *ONE_CORE]


@pytest.fixture
def behaviours(monkeypatch):
    """The cache of a process that has planned nothing."""
    monkeypatch.setattr(behaviour, "_behaviours", {})
    return behaviour._behaviours


def test_the_server_tries_an_objective_for_its_forks_until_the_language_changes(behaviours):
    english = yaml.safe_load((PACKAGE / "objectives/languages/en.yaml").read_text("utf-8"))
    write_file("own.yaml", yaml.safe_dump(english))
    study = write_study(corpus={"language": "own.yaml"}, arms={"last": {"mix": {"last": 1}}})
    (job,) = jobs_of(run_stages(study, "generate"), "stream")
    behaviours.clear()
    assert warm._takes("text", stage_of(job))
    assert list(behaviours.values()) == [job.settings.tasks["last"]["behaviour"]]
    write_file("own.yaml", yaml.safe_dump(english | {"stop_words": ["a"]}))
    with pytest.raises(UserError, match="has changed"):
        run_here(STORE.folder(job.id))


def test_the_server_runs_no_objective_of_a_user(monkeypatch):
    write_file("ideas.py", "def own(chunk, rng):\n    return chunk.text.upper()\n")
    study = write_study(objectives={"own": {"file": "ideas.py"}}, arms={"a": {"mix": {"own": 1}}})
    (job,), tried = jobs_of(run_stages(study, "generate"), "stream"), []
    monkeypatch.setattr(behaviour, "plan_objective", tried.append)
    assert warm._takes("text", stage_of(job)) and not tried


def test_the_server_reads_pairs_for_its_forks_until_their_file_changes():
    study = write_study(evaluate=few_pairs())
    from l2tlab.evaluations.minimal_pairs.pairs import _read_once

    job, *_ = jobs_of(run_stages(study, "pretrain"), "pairs")
    _read_once.cache_clear()
    assert warm._takes("models", stage_of(job))
    assert len(job.read(STORE)) > 1 and _read_once.cache_info()[:2] == (1, 1)  # hits and misses
    write_jsonl("grammar.jsonl", [{"good": "Dogs run.", "bad": "Dogs runs."}])
    assert [pair.good for pair in job.read(STORE)] == ["Dogs run."]


@pytest.mark.parametrize("layout", ["jsonl", "parquet"])
def test_no_job_leaves_a_pool_of_threads_in_a_server(layout):
    pairs = {"grammar": {"files": str(save_rows(list(minimal_pairs(2)), layout))}}
    plan = run_stages(write_study(arms={"l2t": MIXED}, evaluate=pairs))
    earlier = set(psutil.Process().children())
    with warm_processes(has_models=True):
        for job in plan.jobs.values():
            subprocess.run([sys.executable, "-m", *stage_of(job)], check=True)
        one, other = set(psutil.Process().children()) - earlier
        for server in (one, other):
            names = [Path(f"/proc/{t.id}/comm").read_text() for t in server.threads()]
            # pyarrow's allocator has one from its import on, and starts it again in each fork.
            assert len([name for name in names if "jemalloc" not in name]) == 1


@pytest.mark.parametrize(
    ("code", "spared"),
    [
        ("import l2tlab.__main__", {"typing", "pathlib", "l2tlab.project"}),
        ("import l2tlab.cli.run, l2tlab.core.registry as r; r.evaluation_kinds()", {"pandas"}),
        ("import l2tlab.report.writing", {"scipy.stats"}),
    ],
)
def test_a_process_does_not_import_what_it_seldom_needs(code, spared):
    listing = f"import sys; old = {{*sys.modules}}; {code}; print(*sys.modules.keys() - old)"
    imported = subprocess.check_output([sys.executable, "-c", listing], text=True).split()
    assert "l2tlab" in imported and not spared & set(imported)
