"""What the benchmarks share: the real data, a scratch project, and a clock."""

import contextlib
import os
import sys
import tempfile
import time
from pathlib import Path

import yaml

from l2tlab.core.store import Store
from l2tlab.study.graph import plan_at
from l2tlab.workflow.requests import Placement
from l2tlab.workflow.stage import run_stage

STORE = Store()
GPU = os.environ.get("L2TLAB_TEST_DEVICE", "cuda")  # with `cpu`, its benchmarks run at toy size


def data_folder():
    folder = Path(os.environ.get("L2TLAB_TEST_DATA", "unset")).absolute()
    if not (folder / "corpus").is_dir():
        sys.exit("Set L2TLAB_TEST_DATA to a folder of real data: see docs/development.md.")
    return folder


def invented_text(preset, vocabulary, **config):
    """The keys of a study that needs no data. Its few words fill only part of the vocabulary."""
    return {
        "corpus": {"grammar": {"documents": 1500}},
        "tokenizer": {"train": {"vocab_size": min(600, vocabulary)}},
        "model": {"preset": preset, "config": {"vocab_size": vocabulary, **config}},
    }


@contextlib.contextmanager
def scratch_project():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def _plan_of(study):
    Path("study.yaml").write_text(yaml.safe_dump({"study": "bench", **study}, sort_keys=False))
    return plan_at(Path("study.yaml"))


def planned(until=None, **study):
    """Run a study's jobs, except those of the rule `until`. Gives its plan, and each one's time."""
    plan, seconds = _plan_of(study), {}
    for id in plan.to_run(STORE):
        if plan.jobs[id].rule != until:
            STORE.write_job(plan.jobs[id])
            seconds[id], _ = timed(run_stage, STORE.folder(id), Placement(), 1)
    return plan, seconds


def prepared(kind, **study):
    """The study's first job of a kind, with its inputs made."""
    plan = _plan_of(study)
    job = next(job for job in plan.jobs.values() if job.kind == kind)
    STORE.write_job(job)
    needed = plan.missing(STORE, job.input_ids)
    for id in filter(needed.__contains__, plan.jobs):
        STORE.write_job(plan.jobs[id])
        run_stage(STORE.folder(id), Placement(), 1)
    return job


def timed(function, *arguments, clock=time.process_time, **options):
    """By default in processor time, which other work on the machine hardly changes."""
    started = clock()
    result = function(*arguments, **options)
    return clock() - started, result
