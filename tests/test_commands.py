"""Starting a project, previews, and objectives of one's own."""

import json
import subprocess
from pathlib import Path

import pytest
from helpers import L2TLAB, MIXED, environment, jobs_of, write_study

from l2tlab.study.graph import plan_at

TEXT = "The cat sat on the mat and it did not move.\nThen the dog came in and the cat ran off. " * 3


@pytest.fixture(autouse=True)
def text_file(in_empty_folder):
    Path("text.txt").write_text(TEXT)


def test_a_new_project_previews_and_dry_runs(l2tlab, monkeypatch):
    l2tlab("init", "my project")
    assert "exists already" in l2tlab("init", "my project", fails=True)
    monkeypatch.chdir("my project")
    assert "--- backwards" in l2tlab("preview", "backwards", "../text.txt", "--study", "study.yaml")
    run = subprocess.run([*L2TLAB, "run", "study.yaml", "-n"], capture_output=True, text=True)
    assert run.returncode == 0 and "pretrain backwards+raw" in run.stdout + run.stderr


def test_preview_prints_examples_as_json(l2tlab):
    (example,) = map(json.loads, l2tlab("preview", "Space", "text.txt", "--jsonl").splitlines())
    assert list(example) == ["objective", "document", "source", "input", "target", "text"]
    assert (example["input"], example["target"]) == (TEXT.replace(" ", ""), TEXT.strip())
    seeded = [l2tlab("preview", "typo", "text.txt", "--seed", seed) for seed in (1, 1, 2)]
    assert seeded[0] == seeded[1] != seeded[2]
    assert "Did you mean 'shuffle'?" in l2tlab("preview", "shufle", "text.txt", fails=True)


def test_an_own_objective_joins_the_mixture_and_grids():
    Path("own.py").write_text("def Own(chunk, rng, *, rate=0.5):\n    return chunk.text * 2\n")
    objectives = {"Own": {"file": "own.py", "rate": "3e-1"}, "l2t": {"tasks": ["own", "typo"]}}
    grids = {"g": {"vary": {"task": ["own", "l2t"]}, "arm": MIXED}}
    streams = jobs_of(plan_at(write_study(objectives=objectives, grids=grids)), "stream")
    tasks = {job.settings["objective"]: job.settings.get("tasks") for job in streams}
    assert tasks["own"]["own"]["settings"] == {"rate": 0.3}
    assert tasks["l2t"].keys() == {"own", "typo", "l2t"}


def test_an_entry_point_is_an_objective(tmp_path):
    Path("plugin.py").write_text("def loud(chunk, rng):\n    return chunk.text.upper()\n")
    Path("plugin-1.dist-info").mkdir()
    Path("plugin-1.dist-info/METADATA").write_text("Name: plugin\nVersion: 1\n")
    Path("plugin-1.dist-info/entry_points.txt").write_text("[l2tlab.objectives]\nloud=plugin:loud")
    command = [*L2TLAB, "preview", "loud", "text.txt"]
    assert "THE CAT" in subprocess.check_output(
        command, env=environment(PYTHONPATH=tmp_path), text=True
    )


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return chunk.txet", "own.py, line 3: AttributeError"),
        ("return (", "own.py, line 3: SyntaxError"),
        ("return 3", "must return a string, or an Exercise"),
        ("return chunk.text + str(random.random())", "gives different examples each time"),
    ],
)
def test_a_faulty_objective_is_explained_at_planning(l2tlab, body, message):
    Path("own.py").write_text(f"import random\ndef own(chunk, rng):\n    {body}\n")
    study = write_study(objectives={"own": {"file": "own.py"}}, arms={"a": {"mix": {"own": 1}}})
    assert message in l2tlab("plan", study, fails=True)
