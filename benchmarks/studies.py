"""Whole studies side by side: the recipe, shared budgets, and the demo against its first form."""

import io
import os
import re
import resource
import statistics
import subprocess
import sys
import tarfile
import time
from pathlib import Path

from common import STORE, planned

from l2tlab.project import DEMO, WORKFLOW
from l2tlab.study.graph import plan_at
from l2tlab.training.stages import PretrainingJob

FIRST_RELEASE = "0c36c89"
BOOKS = {"corpus": {"name": "childrens_books"}, "tokenizer": {"train": {"vocab_size": 4096}}}
# That of the first release's config/small.yaml, at a rate between 3e-3 and 6e-3, which tied.
OLD_RECIPE = {"tokens": "4M", "sequence_length": 256, "batch_size": 16, "learning_rate": 4e-3}
OLD_RECIPE |= {"packing": "run_on"}
NEW_TOKENS = "1.45M"
SEEDS = [0, 1, 2]


def with_all_cores():
    """The environment without the limits that hold a benchmark's own process to one core."""
    return {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}


def processor_seconds(command, **options):
    """Run a command, and give its output, its time by the wall, and that of all its processes."""

    def used():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before, started = used(), time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", *command], capture_output=True, text=True, **options
    )
    assert not done.returncode, done.stderr
    return done.stdout, time.monotonic() - started, used() - before


def recipe():
    """Both recipes run in today's loop, so the ratio owes nothing to that."""
    trains = {"old": OLD_RECIPE, "new": {"tokens": NEW_TOKENS}}
    arms = {name: {"mix": {"raw": 1}, "train": train} for name, train in trains.items()}
    spent, losses = ({name: [] for name in arms} for _ in range(2))
    for seed in SEEDS:  # by turns, so that a machine's changing load falls on both
        plan, seconds = planned(**BOOKS, arms=arms, seeds=[seed], resources={"gpus": 0})
        for run in plan.runs:
            (score,) = STORE.summary(run.score("held_out"))["scores"]
            spent[run.arm].append(seconds[run.model])
            losses[run.arm].append(score["value"])
    print("Held-out bits per byte, by seed:", losses, "Seconds:", spent, file=sys.stderr)
    for name, unit, found in (("loss", "bits per byte", losses), ("training", "seconds", spent)):
        yield f"The recipe's {name}", unit, *(statistics.mean(found[arm]) for arm in ("new", "old"))


def budgets(unit=20 * 2048):
    def updates_and_models(**study):
        plan, _ = planned(**BOOKS, resources={"gpus": 0}, until="evaluate", **study)
        steps = {job.id: job.settings.train.steps for job in PretrainingJob.among(plan.jobs)}
        taken = (id for job in PretrainingJob.among(plan.jobs) for id in job.shared_work)
        files = (next(STORE.folder(run.model).glob("*/*/*.safetensors")) for run in plan.all_runs)
        return sum(steps.values()) - sum(map(steps.get, taken)), [f.read_bytes() for f in files]

    def arm(**budget):
        train = {"batch_size": 24, "warmup_tokens": unit // 10, "cooldown": 0.2, **budget}
        return {"arms": {"raw": {"mix": {"raw": 1}, "train": train}}}

    lengths = [unit, 2 * unit, 4 * unit]
    shared, models = updates_and_models(**arm(budgets=lengths))
    for id in (id for id in STORE.ids() if id.startswith("pretrain/")):
        STORE.delete(id)
    alone = [updates_and_models(**arm(tokens=tokens)) for tokens in lengths]
    assert models == [model for _, (model,) in alone]
    yield "Budgets of 1, 2 and 4, equal to the bit", "updates", shared, sum(n for n, _ in alone)


def demo():
    """The first release cannot read today's demo, so both run the demo of that release."""
    archive = subprocess.check_output(["git", "-C", WORKFLOW, "archive", FIRST_RELEASE])
    old = Path("old").absolute()
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(old, filter="data")
    subprocess.run([sys.executable, "-m", "compileall", "-q", old, WORKFLOW / "src"], check=True)
    variables = with_all_cores()
    _, *before = processor_seconds(
        ["snakemake"], cwd=old, env=variables | {"PYTHONPATH": f"{old}/src"}
    )
    for name, study in (("The first demo", old / "config/demo.yaml"), ("Today's demo", DEMO)):
        folder = Path(study.parents[1].name + "-project")
        folder.mkdir()
        options = {"cwd": folder, "env": variables}
        command = ["snakemake", "--snakefile", WORKFLOW / "Snakefile", "--configfile", study]
        _, wall, used = processor_seconds(command, **options)
        if study != DEMO:
            yield f"{name}, by the wall", "seconds", wall, before[0]
            yield f"{name}, all processes", "seconds", used, before[1]
        yield f"{name}: training and scoring, of all", "seconds", _at_work(folder), used
        Path(folder, "results").rename(folder / "finished")
        planned_text, *_ = processor_seconds(["l2tlab", "plan", study], **options)
        hours = float(re.search(r"about ([\d.e-]+) CPU-hours", planned_text)[1])
        yield f"{name}: `plan`'s estimate, of all", "seconds", 3600 * hours, used


def _at_work(project):
    """The processor time within the jobs that train or score a model, without their imports."""
    plan, store = plan_at(project / "results/demo"), type(STORE)(project / STORE.root)
    models = (id for id, job in plan.jobs.items() if job.resources.parameters)
    return sum(store.manifest(id)["processor_seconds"] for id in models if store.is_finished(id))
