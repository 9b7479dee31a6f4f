import gc
import multiprocessing
import os
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from l2tlab import cli

gc.set_threshold(100_000)  # as the command line does
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# Before torch is imported: results are compared bit for bit, and tests run side by side.
os.environ |= {"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "MLFLOW_DISABLE_TELEMETRY": "true"}
for name in ("MLFLOW_TRACKING_URI", "L2TLAB_MIRROR", "L2TLAB_SITE", "L2TLAB_PYTHON"):
    os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def data():
    """A folder with corpus/*.jsonl.gz and blimp/data/. See docs/development.md."""
    folder = Path(os.environ.get("L2TLAB_TEST_DATA", "unset"))
    if not (folder / "blimp").is_dir():
        pytest.skip("L2TLAB_TEST_DATA does not name a folder of real data")
    return folder


@pytest.fixture
def l2tlab(monkeypatch, capsys):
    """Run a command in this process. Gives its output, or with `fails`, its error message."""

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["l2tlab", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            cli.main()
        assert bool(ended.value.code) == fails, ended.value.code
        return str(ended.value.code) if fails else capsys.readouterr().out

    return run


@pytest.fixture(scope="session")
def processes():
    """Starts real processes that have imported torch already."""
    context = multiprocessing.get_context("forkserver")
    modules = [
        "l2tlab.training.pretraining",
        *(f"transformers.models.{m}.modeling_{m}" for m in ("qwen2", "bert")),
    ]
    context.set_forkserver_preload([*modules, "l2tlab.cluster.stage", "mlflow"])
    return context
