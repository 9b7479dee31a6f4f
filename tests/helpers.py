"""Small studies, and the ways in which tests run them."""

import copy
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest
import yaml
from safetensors.numpy import load_file

from l2tlab.artifacts.store import Store
from l2tlab.cluster.requests import Placement
from l2tlab.cluster.stage import run_stage
from l2tlab.study.graph import plan_at
from l2tlab.study.grids import merge

ROOT = Path(__file__).parents[1]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", str(ROOT / "Snakefile")]
L2TLAB = [sys.executable, "-m", "l2tlab"]
STORE = Store()

SMALL_STUDY = {
    "study": "test",
    "corpus": {"grammar": {"documents": 120}, "held_out": 0},
    "tokenizer": {"train": {"vocab_size": 400}},
    "model": {"preset": "tiny", "config": {"hidden_size": 32, "intermediate_size": 64}},
    "train": {
        "tokens": 2560,
        "sequence_length": 64,
        "batch_size": 4,
        "learning_rate": 0.005,
        "precision": "fp32",
    },
    "resources": {"gpus": 0},
    "arms": {"raw": {"mix": {"raw": 1}}},
}
RAW, MIXED = {"mix": {"raw": 1}}, {"mix": {"raw": 0.5, "l2t": 0.5}}
ENCODER = {"preset": "encoder-tiny"}
PAIRS = {"grammar": {"dataset": "grammar", "limit": 5}}


def write_study(path="study.yaml", **changes):
    """The small study with some settings changed. `arms` is replaced whole."""
    study = merge(copy.deepcopy(SMALL_STUDY), changes)
    study["arms"] = changes.get("arms", study["arms"])
    Path(path).write_text(yaml.safe_dump(study, sort_keys=False))
    return Path(path)


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def run_stages(study, until=None):
    """Run a study's jobs in this process. Those of the rule `until` and after are only written."""
    plan = plan_at(study)
    plan.save()
    rules = ["download", "shard", "tokenizer", "generate", "pretrain", "finetune", "evaluate", None]
    for id in plan.to_run(STORE):
        STORE.write_job(plan.jobs[id])
        if rules.index(plan.jobs[id].rule) < rules.index(until):
            run_here(STORE.folder(id))
    return plan


def run_here(folder, threads=1):
    run_stage(folder, Placement(), threads)


def snakemake(*options, study="study.yaml", check=True):
    done = subprocess.run(
        [*SNAKEMAKE, *options, "--configfile", study], capture_output=True, text=True, timeout=600
    )
    output = done.stdout + done.stderr
    assert (done.returncode == 0) == check, output
    return output


def jobs_of(plan, kind):
    return [job for job in plan.jobs.values() if job.kind == kind]


def final_weights(run_folder):
    return load_file(max((run_folder / "checkpoints").glob("step*")) / "model.safetensors")


def as_bytes(weights):
    return {name: array.tobytes() for name, array in weights.items()}


def results(study="test", name="results"):
    return pd.read_csv(f"results/{study}/{name}.csv")


def wait_for(condition, seconds=120, pause=0.005):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return found


def environment(**variables):
    return os.environ | variables


def from_hub(name, weights=True):
    from huggingface_hub import snapshot_download

    try:
        snapshot_download(
            name, allow_patterns=["*.json", "*.txt", "*.model", *["model.safetensors"] * weights]
        )
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    return name


def harness_scores(model, file):
    """lm-eval's own BLiMP task, pointed at a local file."""
    import lm_eval

    template = Path(lm_eval.__file__).parent / "tasks/blimp/_template_yaml"
    task = yaml.safe_load(template.read_text()) | {"task": "pairs", "dataset_path": "json"}
    task["dataset_kwargs"] = {"data_files": file, "cache_dir": "cache"}
    run = lm_eval.simple_evaluate(
        "hf",
        {"pretrained": str(model), "dtype": "float32"},
        tasks=[task],
        task_manager=lm_eval.tasks.TaskManager(include_defaults=False),
        device="cpu",
        batch_size=8,
    )
    samples = sorted(run["samples"]["pairs"], key=lambda sample: sample["doc_id"])
    return [float(logp) for sample in samples for logp, _ in sample["filtered_resps"]]
