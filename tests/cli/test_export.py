import shutil
import tarfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import MIXED, RAW, STORE, needs, run_stages, write_file, write_jsonl, write_study
from hub import COMMIT

from l2tlab.models.families import load_model
from l2tlab.report.writing import write_report

OBJECTIVE = """
from pathlib import Path
from helping import turned

ENDING = Path("lists/ending.txt").read_text()


def backwards(chunk, rng):
    return turned(chunk.text) + ENDING
"""
TEXTS = [
    f"The boy {n} sees a girl. She has {n} dogs, and they all wait for him at home."
    for n in range(200)
]


def test_an_exported_study_gives_the_same_results_in_an_empty_folder(l2tlab, tmp_path, monkeypatch):
    needs("held_out")
    for folder in ("project/code", "project/lists", "corpora", "empty"):
        Path(folder).mkdir(parents=True)
    write_jsonl("corpora/a.jsonl", ({"text": text} for text in TEXTS))
    write_jsonl("pairs.jsonl", [{"good": "A boy waits.", "bad": "A boy wait."}])
    monkeypatch.chdir("project")
    write_file("code/objective.py", OBJECTIVE)
    write_file("code/helping.py", "def turned(text):\n    return text[::-1]\n")
    write_file("code/edit.py", "def louder(text, rng):\n    return text.upper()\n")
    write_file("lists/ending.txt", " The end.")
    write_file("code/private.txt", "not read by the study")
    study = write_study(
        "mine.yaml",
        corpus={"files": f"{tmp_path}/corpora/*.jsonl", "held_out": 0.05},
        objectives={"backwards": {"file": "code/objective.py"}},
        examples={"min_words": 5},
        transforms={"louder": {"file": "code/edit.py"}},
        arms={"raw": RAW, "own": {"mix": {"backwards": 1}, "corpus": {"transforms": "louder"}}},
        baseline="raw",
        train={"clip": None},
        evaluate={"own": {"files": "../pairs.jsonl"}},
    )
    study.write_text(f"# My comment.\n{study.read_text()}".replace(": null", ": ~"))
    monkeypatch.setenv("HOME", str(tmp_path))
    assert "Run it first" in l2tlab("export", study, fails=True)
    run_stages(study)
    output = l2tlab("export", study, "--models", "-o", "../out.tar.gz")
    assert "with 6 file(s) of your own" in output and "Note" not in output
    expected = Path("results/test/results.csv").read_bytes()

    monkeypatch.chdir(tmp_path)
    with tarfile.open("out.tar.gz") as archive:
        archive.extractall("empty", filter="data")
    for original in ("project", "corpora"):
        shutil.rmtree(original)
    Path("pairs.jsonl").unlink()
    monkeypatch.chdir("empty/test")
    assert (
        not list(Path().rglob("private.txt")) and "# My comment." in Path("study.yaml").read_text()
    )
    assert "\ntorch==" in Path("requirements.txt").read_text()
    assert "pytest" not in Path("requirements.txt").read_text()
    write_report(run_stages(Path("study.yaml")), STORE)
    assert Path("results/test/results.csv").read_bytes() == expected
    assert Path("exported/results.csv").read_bytes() == expected
    assert "after results" not in Path("results/test/methods.md").read_text()
    assert Path("outside/home/pairs.jsonl").exists()
    assert "louder" not in Path("exported/models/raw/seed0/README.md").read_text()
    card = Path("exported/models/own/seed0/README.md").read_text()
    assert (
        card.startswith("---\nlibrary_name: transformers") and "trains on `backwards` alone" in card
    )
    assert "| held\\_out | bits\\_per\\_byte |" in card
    assert load_model("exported/models/own/seed0").config.hidden_size == 32


@pytest.mark.parametrize("source", ["files", "hub"])
def test_an_archive_names_the_data_that_it_does_not_hold(l2tlab, hub, source):
    Path("hub/lab/web").mkdir(parents=True)
    pd.DataFrame({"text": TEXTS}).to_parquet(file := "hub/lab/web/train.parquet")
    corpus = {"files": file} if source == "files" else {"dataset": {"name": "lab/web"}}
    run_stages(study := write_study(corpus=corpus, arms={"a": MIXED}, examples={"min_words": 5}))
    l2tlab("export", study, "--no-data")
    with tarfile.open("test.tar.gz") as archive:
        archive.extractall(filter="data")
    assert not list(Path("test").rglob("*.parquet")) and not Path("test/exported/models").exists()
    if source == "files":
        assert (
            f"| {file} | {STORE.digests([Path(file)])[file]} |"
            in Path("test/README.md").read_text()
        )
    else:
        (pin,) = Path("test/results/_store/revisions/dataset").iterdir()
        assert pin.read_text().strip() == COMMIT


def test_a_hidden_file_is_not_published(l2tlab):
    write_file(".env", "TOKEN=secret")
    write_file("edit.py", "open('.env').close()\ndef louder(text, rng):\n    return text.upper()\n")
    keys = {"transforms": {"louder": {"file": "edit.py"}}, "corpus": {"transforms": "louder"}}
    run_stages(study := write_study(**keys))
    assert ".env, and a hidden file or folder may hold secrets" in l2tlab(
        "export", study, fails=True
    )


def test_nothing_hidden_is_packed_and_an_archive_can_go_into_a_folder(l2tlab):
    Path(".private").mkdir(), Path("out").mkdir()
    write_file(".private/token.txt", "Nina")
    Path("link.txt").symlink_to(".private/token.txt")
    arms = {"a": RAW | {"corpus": {"transforms": "hide"}}}
    for name in (".private/token.txt", "link.txt"):
        write_file("hide.py", f"open('{name}').read()\ndef hide(text, rng):\n    return text\n")
        run_stages(study := write_study(transforms={"hide": {"file": "hide.py"}}, arms=arms))
        assert f"reads {name}, and a hidden file or folder" in l2tlab("export", study, fails=True)
    run_stages(study := write_study())
    assert "Wrote out/test.tar.gz (" in l2tlab("export", study, "-o", "out")
    assert [path.name for path in Path("out").iterdir()] == ["test.tar.gz"]
