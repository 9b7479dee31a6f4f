"""The studies of `config/known/`: at toy size, at the published scale, and the first in full."""

import hashlib
import subprocess
from pathlib import Path

import pytest
import yaml
from helpers import L2TLAB, STORE, T5, forked, needs_kinds_of, run_stages
from xopen import xopen

import l2tlab as interface
from l2tlab.cli.project import known_studies
from l2tlab.report.predictions import check_predictions
from l2tlab.report.writing import findings_of, write_report
from l2tlab.study.graph import plan_at
from l2tlab.study.grids import merge

STUDIES = known_studies()
each_study = pytest.mark.parametrize("path", STUDIES, ids=lambda path: path.stem)
DOWNLOADED = ["childrens_books", "speech_and_wikipedia", "zorro", "blimp/data"]
DOWNLOADED += ["structure/ud_ewt", "structure/ud_pud", "structure/uner"]


@pytest.fixture(scope="session")
def pinned_files(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirror")
    for path in (path for name in DOWNLOADED for path in (data / name).rglob("*.*")):
        with xopen(path, "rb", threads=0) as file:
            content = file.read()
        (folder / hashlib.sha256(content).hexdigest()).write_bytes(content)
    return folder


@pytest.fixture
def mirror(pinned_files, monkeypatch):
    monkeypatch.setenv("L2TLAB_MIRROR", str(pinned_files))


def at_toy_size(path):
    """The same data, arms, tests and predictions, with little of everything."""
    needs_kinds_of(path)
    study = yaml.safe_load(path.read_text())
    toy = {"seeds": [0, 1], "train": {"tokens": 3072}, "resources": {"gpus": 0}}
    toy["controls"] = dict.fromkeys(study.get("controls", {}), 2)
    text = {"max_bytes": "150kB", "held_out_bytes": "8kB"}
    toy["corpora"] = dict.fromkeys(study.get("corpora", {}), text)
    if "pseudo" in study["corpus"]:
        toy["corpus"] = {"pseudo": {"sequences": 100}}
    else:
        toy |= {"corpus": text | {"held_out": 0.1}, "tokenizer": {"train": {"vocab_size": 500}}}
    if study["model"].get("pretrained"):
        toy |= {"model": T5, "restoration": {"examples": 2}}
    if "word_learning" in study:
        toy["train"] = {"tokens": 20_000, "checkpoints": 6}
    toy["task_learning"] = {"examples": 2}
    for arm in study["arms"].values():
        if "tokens" in arm.get("train", {}):
            arm["train"]["tokens"] = toy["train"]["tokens"]
    for entry in study.get("evaluate", {}).values():
        entry["limit"] = 2
    for tuning in study.get("finetune", {}).values():
        for labelled in (tuning["train"], *tuning["test"].values()):
            labelled["limit"] = 24
        tuning |= {
            key: value for key, value in (("updates", 2), ("sizes", [8, 24])) if key in tuning
        }
    Path(path.name).write_text(yaml.safe_dump(merge(study, toy), sort_keys=False))
    return Path(path.name)


@each_study
def test_at_toy_size_every_prediction_is_tested(path, mirror):
    plan = run_stages(at_toy_size(path))
    write_report(plan, STORE)
    checked = check_predictions(plan, findings_of(plan, STORE).comparisons)
    assert checked and all(one.row.seeds == 2 and one.prediction.published for one in checked)
    assert (plan.folder / "tables/predictions.md").exists()


@each_study
def test_the_published_scale_makes_the_same_predictions(path):
    needs_kinds_of(path)
    small, large = plan_at(path), plan_at(path.parent / "published" / path.name)
    assert small.is_auto and large.is_auto
    assert small.statistics["predictions"] == large.statistics["predictions"]
    starting_points = {arm.get("start_from") for arm in small.arms.values()}
    assert small.arms.keys() - starting_points == large.arms.keys()
    for name, arm in large.arms.items():
        assert arm["train"]["tokens"] > 20 * small.arms[name]["train"]["tokens"]


def test_a_project_starts_from_a_known_study(l2tlab, monkeypatch):
    assert "Did you mean 'word-frequency'?" in l2tlab(
        "init", "a", "--from", "word-freq", fails=True
    )
    assert not Path("a").exists()
    l2tlab("init", "a", "--from", "Impossible-Languages")
    monkeypatch.chdir("a")
    assert Path("study.yaml").read_text() == STUDIES[0].read_text()
    assert "pretrain english seed0" in l2tlab("plan", "study.yaml", "--all")
    assert "pretrain english seed0" in l2tlab("plan", "published.yaml", "--all")


def test_known_runs_a_study_and_prints_it_beside_the_published_result(l2tlab, mirror, monkeypatch):
    toy = at_toy_size(STUDIES[0])
    keys = yaml.safe_load(toy.read_text()) | {"controls": {}}
    toy.write_text(yaml.safe_dump(keys, sort_keys=False))
    monkeypatch.setattr("l2tlab.cli.project.KNOWN", Path.cwd())
    before = l2tlab("known", "--no-run")
    assert "unfinished: 4 are not tested yet" in before and not Path("results").exists()

    run = subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda command, **_: run(forked(command)))
    after = l2tlab("known", "impossible-languages", "--markdown", "--cores", "2")
    monkeypatch.setattr(subprocess, "run", run)
    row = interface.load(toy).comparisons.query("family == 'verdict'").iloc[0]
    ours = f"{row.arm_mean:.3f} against {row.baseline_mean:.3f}"
    assert f"| local-3 | held\\_out | higher | perplexity 85 against 55 | {ours} |" in after
    assert "unfinished" not in after
    assert "unknown study 'nine'" in l2tlab("known", "nine", fails=True)


def test_the_terms_of_a_non_commercial_corpus_are_printed_when_it_is_fetched(l2tlab, mirror):
    study, terms = at_toy_size(STUDIES[2]), "speech_sample may not be used commercially"

    def dry_run():
        done = subprocess.run(forked([*L2TLAB, "run", study, "-n"]), capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    assert terms in dry_run()
    fetched = l2tlab("fetch", study)
    assert f"{terms}. Its licence is: CC BY-NC-SA 3.0" in fetched
    assert fetched.count("commercially") == 1
    assert terms not in dry_run()


@pytest.mark.long
def test_impossible_languages_come_out_as_the_manual_says(mirror):
    done = subprocess.run(
        [*L2TLAB, "known", "impossible-languages"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "The controls behaved." in done.stdout
    plan = plan_at(STUDIES[0])
    checked = check_predictions(plan, findings_of(plan, STORE).comparisons)
    assert [one.outcome for one in checked[:3]] == ["agrees"] * 3
    assert abs(checked[3].row.difference) < 0.01  # a fixed shuffle is as hard as a random one
