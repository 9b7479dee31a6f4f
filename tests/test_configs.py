"""The studies and environments that come with l2tlab."""

import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
import yaml
from helpers import ROOT, SNAKEMAKE, STORE, environment, needs_kinds_of

from l2tlab.core.job import flatten
from l2tlab.project import KNOWN
from l2tlab.study.graph import plan_at, plan_to_the_cap
from l2tlab.study.load import load_study
from l2tlab.workflow.requests import groups

PAPER = ROOT / "config" / "paper"
PUBLISHED = [PAPER / twin.name for twin in sorted(PAPER.glob("laptop/*.yaml"))]


# A plain interpreter that has imported Snakemake, and forks for each study that it is sent.
DRY_RUNS = """
import os, runpy, sys
def refuse(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), event
sys.addaudithook(refuse)
import helpers, smart_open, snakemake.cli
snakemake.cli.get_argument_parser()
helpers.plan_at(helpers.write_study(arms={"a": helpers.MIXED}))
while line := sys.stdin.readline():
    if not os.fork():
        folder, study = line.rstrip("\\n").split("\\t")
        os.chdir(folder)
        os.dup2(os.open("output", os.O_WRONLY | os.O_CREAT), 1)
        os.dup2(1, 2)
        sys.argv += ["--configfile", study]
        try:
            runpy.run_module("snakemake", run_name="__main__")
        finally:
            print("imported:", {"torch", "transformers", "datasets", "mlflow"} & sys.modules.keys())
        sys.exit()
    print(os.wait()[1], flush=True)
"""


@pytest.fixture(scope="module")
def dry_run(tmp_path_factory):
    with subprocess.Popen(
        [sys.executable, "-c", DRY_RUNS, *SNAKEMAKE[3:], "-n", "-q", "rules"],
        cwd=tmp_path_factory.mktemp("dry-runs"),
        env=environment(PYTHONPATH=os.pathsep.join(sys.path)),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as server:

        def run(study):
            print(Path.cwd(), study, sep="\t", file=server.stdin, flush=True)
            return int(server.stdout.readline()), Path("output").read_text()

        yield run


@pytest.mark.parametrize(
    "study", sorted([*PAPER.rglob("*.yaml"), *KNOWN.rglob("*.yaml"), *PAPER.parent.glob("*.yaml")])
)
def test_a_study_dry_runs_offline_and_imports_nothing_heavy(study, dry_run):
    needs_kinds_of(study)
    status, output = dry_run(study)
    assert status == 0, output
    assert "imported: set()" in output
    plan = plan_at(study)
    if plan.is_auto:  # a dry run shows every wave that may come
        plan = plan_to_the_cap(load_study(study), plan, STORE)
    count = len(plan.jobs) - sum(len(group) - 1 for group in groups(plan, set(plan.jobs)))
    assert f"total {count + 3}" in " ".join(output.split())


@pytest.mark.parametrize("study", PUBLISHED)
def test_a_laptop_twin_differs_in_scale_alone(study):
    needs_kinds_of(study)
    scale = ("corpus.max_bytes", "corpus.shards", "corpus.held_out", "tokenizer.", "model.preset")
    scale += ("train.tokens", "train.schedule_tokens", "train.sequence_length", "train.batch_size")
    scale += ("train.learning_rate", "train.checkpoints", "train.precision", "resources.")
    scale += ("model.pretrained", "examples.chunk_tokens")

    def method(path):
        arms = (flatten(arm.model_dump()) for arm in load_study(path).arms.values())
        return [{k: v for k, v in arm.items() if not k.startswith(scale)} for arm in arms]

    assert method(study) == method(PAPER / "laptop" / study.name)


@pytest.mark.parametrize("name", ["encoder.yaml", "distributional.yaml"])
def test_an_encoder_twin_trains_as_its_published_study_does(name):
    def methods(path):
        needs_kinds_of(path)
        arms = load_study(path).arms.items()
        kept = {"mix": True, "weights": True, "objectives": True, "start_from": True}
        kept["train"] = {"warmup", "decay", "weight_decay", "betas", "epsilon", "clip"}
        return {name: arm.model_dump(include=kept) for name, arm in arms}

    published, twin = methods(PAPER / name), methods(PAPER.parent / name)
    assert len(twin.keys() - published.keys()) <= 1  # an untrained control
    assert all(twin[arm] == published[arm] for arm in twin.keys() & published.keys())


def test_the_main_table_has_a_baseline_for_each_size_and_scenario():
    needs_kinds_of(PAPER / "main.yaml")
    study = load_study(PAPER / "main.yaml")
    conditions = [f"{size}-{side}" for size in ("500m", "1b") for side in ("disjoint", "shared")]
    assert study.baselines == {f"l2t-{name}": f"raw-{name}" for name in conditions}
    assert {arm.train.steps for arm in study.arms.values()} == {200_000}


def test_the_conda_environment_has_the_pinned_versions():
    pins = set((ROOT / "envs" / "constraints.txt").read_text().lower().replace("_", "-").split())
    conda = yaml.safe_load((ROOT / "envs" / "l2tlab.yaml").read_text())["dependencies"][-1]["pip"]
    assert {pin.replace("[zstd]", "") for pin in conda} <= pins
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    outside_jobs = {"pulp", "snakemake", "snakemake-executor-plugin-slurm"}
    outside_jobs.add("snakemake-executor-plugin-slurm-jobstep")
    names = {requirement.partition(">")[0] for requirement in needed} - outside_jobs
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"][
        "optional-dependencies"
    ]
    names |= {name.partition(">")[0] for extra in extras.keys() - {"dev"} for name in extras[extra]}
    assert names == {pin.partition("=")[0] for pin in conda}
