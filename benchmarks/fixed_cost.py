"""What a study costs when its jobs have next to nothing to do, beside one import of torch."""

import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from studies import processor_seconds, with_all_cores

from l2tlab.project import PACKAGE

TOY_STUDY = {
    "study": "toy",
    "corpus": {"grammar": {"documents": 120}, "held_out": 0.1},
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
    "arms": {"raw": {"mix": {"raw": 1}}, "l2t": {"mix": {"raw": 0.5, "l2t": 0.5}}},
    "baseline": "raw",
    "seeds": [0, 1, 2],
    "evaluate": {"grammar": {"dataset": "grammar", "limit": 5}},
}
# The peer imports the study's model, and so torch. It neither collects garbage nor takes the
# libraries apart at its end, which would make it two fifths slower.
PEER = """
import gc, os
gc.disable()
import transformers.models.qwen2.modeling_qwen2
os._exit(0)
"""
PARTS = {
    "Six toy runs and their scores": ["--until", "evaluate"],
    "The same, with the report and MLflow": [],
}


def fixed_cost(repeats=3):
    """Each figure is a median. The commands take turns, so that a changing load falls on all."""
    subprocess.run([sys.executable, "-m", "compileall", "-q", PACKAGE], check=True)
    variables = with_all_cores()
    imports, studies = [], {name: [] for name in PARTS}
    for _ in range(repeats):
        for name, options in PARTS.items():
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "peer.py").write_text(PEER)
                imports.append(processor_seconds(["peer"], cwd=folder, env=variables)[2])
                Path(folder, "study.yaml").write_text(yaml.safe_dump(TOY_STUDY, sort_keys=False))
                command = ["l2tlab", "run", "study.yaml", *options]
                studies[name].append(processor_seconds(command, cwd=folder, env=variables)[2])
    for name, seconds in studies.items():
        yield name, "seconds", statistics.median(seconds), statistics.median(imports)
