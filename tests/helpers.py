"""Small studies, and the ways in which tests run them."""

import contextlib
import copy
import csv
import functools
import gzip
import json
import os
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import forking
import pandas as pd
import psutil
import pytest
import yaml
from safetensors.numpy import load_file

from l2tlab.core.registry import kind_packages
from l2tlab.core.store import Store
from l2tlab.data.grammar import minimal_pairs
from l2tlab.objectives.examples import ExampleSettings, maker_without_tokenizer
from l2tlab.objectives.language import load_language
from l2tlab.objectives.registry import tasks_of
from l2tlab.study.graph import plan_at
from l2tlab.study.grids import merge
from l2tlab.tracking import connect, database
from l2tlab.workflow.requests import Placement
from l2tlab.workflow.stage import run_stage

ROOT = Path(__file__).parents[1]
SNAKEMAKE = [sys.executable, "-m", "snakemake", "--snakefile", str(ROOT / "Snakefile")]
L2TLAB = [sys.executable, "-m", "l2tlab"]
STORE = Store()
HAS_MLFLOW = find_spec("mlflow") is not None  # the GPU checks run without it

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
# The keys that CHANGELOG.md gives for keeping what the release da1ac76 stored.
EARLIER_DEFAULTS = {
    "corpus": {"deduplicate": True, "utterances": False, "first_rows": True},
    "train": {"packing": "run_on", "count_padding": True, "drop_short_text": True},
    "scenario": "halves",
    "data_seed": 0,
    "statistics": {"seen_items": "keep"},
}
RAW, MIXED = {"mix": {"raw": 1}}, {"mix": {"raw": 0.5, "l2t": 0.5}}
ENCODER = {"preset": "encoder-tiny"}
PAIRS = {"grammar": {"dataset": "grammar", "limit": 5}}
MLM = {"mix": {"mlm": 1}}
T5_SHAPE = {"d_model": 32, "d_ff": 64, "d_kv": 16, "num_heads": 2, "num_layers": 1}
T5 = {"architecture": "t5", "config": T5_SHAPE | {"num_decoder_layers": 1, "dropout_rate": 0.0}}
PSEUDO = {"synsets": 40, "sequences": 1500, "length": 63, "task_length": 12, "set_size": 4}
TWO_ARMS = {"arms": {"raw": RAW, "l2t": MIXED}, "baseline": "raw", "evaluate": PAIRS}
REPORT = Path("results/test")

FUNCTION_DATASETS = ("syntaxgym", "natural_stories")
KIND_OF_KEY = {
    "published": "minimal_pairs",
    "babylm": "choices",
    "benchmarks": "benchmarks",
    "finetune": "finetuning",
    "linear_probes": "finetuning.linear_probe",
    "restoration": "restoration",
    "task_learning": "task_learning",
    "word_learning": "word_learning",
    "transform_held_out": "held_out",
}


def needs(*kinds):
    """Skip the test if one of these kinds of evaluation has been removed from the source."""
    for kind in kinds:
        if f"l2tlab.evaluations.{kind}" not in kind_packages():
            pytest.skip(f"needs the evaluation kind '{kind}'")


def needs_kinds_of(study):
    """Skip the test unless all that a study uses is there. Takes its keys, or its file."""
    keys = yaml.safe_load(study.read_text()) if isinstance(study, Path) else study
    needs(*(kind for key, kind in KIND_OF_KEY.items() if key in keys))
    for entry in (keys.get("evaluate") or {}).values():
        is_function = isinstance(entry, dict) and (
            entry.keys() & {"file", "function"} or entry.get("dataset") in FUNCTION_DATASETS
        )
        is_choice = isinstance(entry, dict) and "choices" in entry
        needs("functions" if is_function else "choices" if is_choice else "minimal_pairs")
    if any("probe" in tuning for tuning in (keys.get("finetune") or {}).values()):
        needs("finetuning.probe")


def write_study(path="study.yaml", **changes):
    """The small study with some settings changed. `arms` is replaced whole."""
    needs_kinds_of(changes)
    study = merge(copy.deepcopy(SMALL_STUDY), changes)
    study["arms"] = changes.get("arms", study["arms"])
    models = [merge(study, arm or {})["model"] or {} for arm in study["arms"].values()]
    if "tokenizer" not in changes and models and all(one.get("pretrained") for one in models):
        del study["tokenizer"]  # each model brings its own
    Path(path).write_text(yaml.safe_dump(study, sort_keys=False))
    return Path(path)


def notes_of(plan):
    """Its notes, but for the one that every study of these tests is too short to learn."""
    return [note for note in plan.notes if not note.startswith("Training is too short")]


def write_jsonl(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return str(path)


def few_pairs(per_paradigm=5):
    """The pairs of `PAIRS` as a file. For `PAIRS` itself, each job reads all 2,000 of the set."""
    return {"grammar": {"files": write_jsonl("grammar.jsonl", minimal_pairs(per_paradigm))}}


def write_file(name, text):
    Path(name).write_text(text, encoding="utf-8")
    return Path(name)


def fill_with_zeros(path):
    path.write_bytes(bytes(path.stat().st_size))


LAYOUTS = ["jsonl", "parquet", "csv", "tsv", "quoted tsv", "unquoted tsv", "excel csv"]
AWKWARD_WORDS = [
    "dog",
    "Émile",
    "NA",
    "it's",
    '"',
    '"so"',
    ",",
    ";",
    "1.0",
    "=x",
    "犬",
    "a\\b",
    "[",
    "]",
]


def save_rows(rows, layout):
    frame, path = pd.DataFrame(rows), Path("set." + layout.split()[-1])
    if layout == "jsonl":
        write_file(path, "".join(json.dumps(row) + "\n" for row in rows))
    elif layout == "parquet":
        frame.to_parquet(path)
    elif layout == "unquoted tsv":
        write_file(
            path, "\n".join("\t".join(map(str, r)) for r in [rows[0], *map(dict.values, rows)])
        )
    else:
        options = {
            "csv": {},
            "tsv": {"sep": "\t", "index": False},
            "quoted tsv": {"sep": "\t", "quoting": csv.QUOTE_ALL},
            "excel csv": {"sep": ";", "encoding": "utf-8-sig", "lineterminator": "\r\n"},
        }
        frame.to_csv(path, **options[layout])
    return path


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


def trained(**changes):
    """The first run of a study."""
    plan = run_stages(write_study(**changes))
    return plan.jobs[plan.runs[0].model]


def run_here(folder, threads=1):
    run_stage(folder, Placement(), threads)


def forked(command):
    """A command of `python -m`, to be run with the heavy libraries imported. See forking.py."""
    return [forking.python(), *command[1:]]


def start(*arguments):
    """A command of l2tlab, running in a process of its own that takes any signal."""
    return forking.process("l2tlab", *arguments)


def kill_all_started_here():
    """Kill this test's commands as a power cut would. Forked ones share no process group."""
    here, doomed = str(Path.cwd()), []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if process.cwd() == here:
                process.suspend()  # or one could react to the end of another
                doomed.append(process)
    for process in doomed:
        with contextlib.suppress(psutil.Error):
            process.kill()


@functools.cache
def empty_mlflow_database():
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ):
        store = Store(Path(folder, "_store"))
        with connect(store):
            return database(store).read_bytes()


def skip_mlflow_migrations():
    """Put an empty database in place, since MLflow takes seconds to make one."""
    if HAS_MLFLOW and "MLFLOW_TRACKING_URI" not in os.environ and not database(STORE).exists():
        database(STORE).parent.mkdir(exist_ok=True)
        database(STORE).write_bytes(empty_mlflow_database())


def snakemake(*options, study="study.yaml", check=True):
    if check or STORE.root.exists():  # a study that is refused must leave no results/
        skip_mlflow_migrations()
    command = [*forked(SNAKEMAKE), *options, "--configfile", study]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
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


def read_texts(data, name):
    (path,) = (data / "corpus/other_languages").glob(f"{name}.jsonl*")
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line)["text"].strip() for line in file]


def examples_in(task, texts, code, length=2048, **examples):
    language = load_language(code)
    tasks = tasks_of(task, {}, language)
    maker = maker_without_tokenizer(tasks, ExampleSettings(**examples), language, 0, length)
    return list(maker.examples(texts))


@functools.cache
def from_hub(name, weights=True):
    from huggingface_hub import snapshot_download

    patterns = ["*.json", "*.txt", "*.model"]
    if weights:
        patterns.append("model.safetensors")
    try:
        snapshot_download(name, allow_patterns=patterns)
    except OSError as error:
        pytest.skip(f"cannot download {name}: {error}")
    return name


def no_environment_report():
    """lm-eval ends each run by listing the installed packages, which takes seconds."""
    return mock.patch("lm_eval.evaluator.add_env_info")


def harness_scores(model, file):
    """lm-eval's own BLiMP task, pointed at a local file."""
    import lm_eval

    template = Path(lm_eval.__file__).parent / "tasks/blimp/_template_yaml"
    task = yaml.safe_load(template.read_text()) | {"task": "pairs", "dataset_path": "json"}
    task["dataset_kwargs"] = {"data_files": file, "cache_dir": "cache"}
    with no_environment_report():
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


def call_function(function):
    """A trial that calls a user's function with its settings alone."""
    with function.running():
        return function.function(**dict(function.settings))
