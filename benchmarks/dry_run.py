"""Time `snakemake -n` on a grid of more than 10,000 jobs: python benchmarks/dry_run.py"""

import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from l2tlab.project import WORKFLOW

STUDY = """
study: large
corpus: {dataset: {name: HuggingFaceTB/smollm-corpus}, max_bytes: 100GB, shards: 20}
train: {tokens: 1B, checkpoints: 10, packing: run_on}
scenario: halves
seeds: [0, 1, 2, 3, 4, 5, 6, 7, 8, 9]
baseline: raw
arms:
  raw: {mix: {raw: 1}}
grids:
  grid:
    vary:
      task: all
      task_share: [0.25, 0.5, 0.75]
      train.learning_rate: [1e-4, 3e-4, 1e-3, 3e-3]
      model.preset: [small, 100m]
evaluate:
  blimp: {dataset: blimp}
"""

with tempfile.TemporaryDirectory() as folder:
    Path(folder, "study.yaml").write_text(STUDY)
    command = [sys.executable, "-m", "snakemake", "-n", "--snakefile", WORKFLOW / "Snakefile"]
    command += ["--configfile", "study.yaml"]
    started = time.monotonic()
    output = subprocess.check_output(command, cwd=folder, stderr=subprocess.STDOUT, text=True)
    seconds = time.monotonic() - started
jobs = next(line.split()[1] for line in output.splitlines() if line.startswith("total"))
megabytes = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024
print(f"{jobs} jobs: {seconds:.1f} s, {megabytes:.0f} MB")
