"""What a released l2tlab stored opens in this one, and is not made again.

`make_release_archive.py` makes the archives, and says what their studies hold.
"""

import io
import json
import os
import random
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import (
    EARLIER_DEFAULTS,
    STORE,
    needs,
    results,
    run_stages,
    skip_mlflow_migrations,
    start,
    write_file,
)

from l2tlab import load
from l2tlab.core.attempts import saved_step
from l2tlab.core.job import flatten
from l2tlab.migrations import renamed_in, upgrade_store
from l2tlab.report.formats import as_csv
from l2tlab.statistics.comparisons import compare
from l2tlab.study.graph import plan_at
from l2tlab.study.plan import read_plan
from l2tlab.study.questions import questions_of
from l2tlab.tracking import connect

ARCHIVES = Path(__file__).parent / "releases"
FIRST, SECOND = "0c36c89", "da1ac76"
RECIPE = {"optimizer": "adamw", "decay": "cosine", "betas": [0.9, 0.999], "weight_decay": 0.1}
STUDIES = ["scores", "training", "encoders", "tuning"]
MODELS = ("run", "trunk", "trial", "weights", "finetune")


@pytest.fixture
def unpack(monkeypatch):
    def unpack(release, name):
        needs("minimal_pairs", "held_out", "finetuning")
        if (release, name) == (SECOND, "everything"):
            needs("benchmarks", "functions", "restoration", "synonyms")
            needs("finetuning.probe", "finetuning.linear_probe")
        with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
            archive.extractall(
                members=[m for m in archive if m.name.startswith(name)], filter="data"
            )
        monkeypatch.chdir(name)

    return unpack


def with_changelogs_keys(name="study"):
    """A copy of a study with those of CHANGELOG.md's keys that it does not state."""
    keys = yaml.safe_load(Path(f"{name}.yaml").read_text())
    keys = EARLIER_DEFAULTS | keys
    keys["train"] = EARLIER_DEFAULTS["train"] | RECIPE | keys["train"]
    for corpus in [keys["corpus"], *keys.get("corpora", {}).values()]:
        corpus |= EARLIER_DEFAULTS["corpus"] | corpus
    if str(keys["corpus"].get("files")).endswith(".jsonl"):
        keys["corpus"].pop("text_split", None)  # it had no effect on rows, and is now refused
    for arm in keys["arms"].values():
        if arm.get("train", {}).get("optimizer") == "muon":
            arm["train"] |= {"momentum": 0.95, "adamw_factor": 1}
    return write_file(f"upgraded-{name}.yaml", yaml.safe_dump(keys, sort_keys=False))


def to_run(study, *kinds):
    plan = plan_at(study)
    ids = (id for id in plan.to_run(STORE) if not kinds or plan.jobs[id].kind in kinds)
    return sorted(plan.role_of[id].partition(",")[0] for id in ids)


def contents(root="results"):
    """All files and links but the locks and caches, whose presence means nothing."""
    paths = (
        p for p in Path(root).rglob("*") if not {"locks", "remembered", "digests.json"} & {*p.parts}
    )
    return {
        path: path.readlink() if path.is_symlink() else path.read_bytes()
        for path in paths
        if (path.is_symlink() or path.is_file()) and not path.name.startswith(".partial")
    }


def weights():
    return sorted(path.read_bytes() for path in STORE.root.rglob("*.safetensors"))


def test_changed_defaults_are_named_with_their_old_values(unpack, l2tlab):
    unpack(FIRST, "reported")
    note = l2tlab("plan", "study.yaml").splitlines()[0]
    assert note.startswith("Note: 4 finished runs of raw, l2t will be trained again")
    for key, old in flatten(EARLIER_DEFAULTS).items():
        has_no_effect = key in ("scenario", "corpus.first_rows", "statistics.seen_items")
        assert (f"{key} was {str(old).lower()} and" in note) != has_no_effect
    assert "trained again" not in l2tlab("plan", with_changelogs_keys())


def test_a_study_of_the_first_release_keeps_its_models_and_its_results(unpack, l2tlab):
    unpack(FIRST, "reported")
    study, models, artifacts = with_changelogs_keys(), weights(), len(STORE.ids())
    before = {name: results(name=name) for name in ("results", "comparisons")}

    l2tlab("gc", "--delete")  # which reads the release's plan
    assert len(STORE.ids()) == artifacts
    stored = {path: path.read_bytes() for path in STORE.root.glob("*/*/manifest.json")}
    assert "No damage" in l2tlab("verify")
    plan = plan_at(study)
    due = [plan.jobs[id] for id in plan.to_run(STORE)]
    # The held-out examples of tasks are generated, but no model trains on them.
    assert {job.rule for job in due if job.kind != "task_examples"} == {"evaluate"}
    for opened in (plan.folder, study):  # the plan as it was stored, and as it is now
        assert "have not been counted yet" in Path(l2tlab("report", opened).strip()).read_text()
    documents = (
        load(plan.folder).items("held_out").groupby(["arm", "seed"])[["bits", "bytes"]].sum()
    )
    losses = (
        before["results"].query("evaluation == 'held_out' and final").set_index(["arm", "seed"])
    )
    assert dict(documents.bits / documents.bytes) == pytest.approx(dict(losses.value), abs=1e-4)
    run_stages(study)
    assert {path: path.read_bytes() for path in stored} == stored and weights() == models
    assert "results existed" not in Path(l2tlab("report", study).strip()).read_text()
    before["results"]["artifact"] = before["results"].artifact.map(renamed_in(STORE))
    for name, table in before.items():
        assert set(table.evaluation) == {"grammar", "held_out", "pos"}
        now = results(name=name)
        if name == "comparisons":  # that release spent all of the error rate on one look
            now = compare(load(study).results, replace(questions_of(plan), looks={}))
            now = pd.read_csv(io.StringIO(as_csv(now)))
        now = now[now.evaluation.isin(table.evaluation)].reset_index(drop=True)
        pd.testing.assert_frame_equal(now.iloc[:, : len(table.columns)], table)
    assert "Wrote test.tar.gz" in l2tlab("export", study)


def test_every_kind_of_job_of_the_second_release_opens_and_no_model_is_trained_again(
    unpack, l2tlab
):
    unpack(SECOND, "everything")
    before, models = {name: results(name) for name in STUDIES}, weights()
    links = {
        path: path.resolve().stat().st_ino
        for path in Path("results").rglob("*")
        if path.is_symlink()
    }
    assert "No damage was found in 168" in l2tlab("verify")
    assert {path: path.resolve().stat().st_ino for path in links} == links
    keys = ["arm", "seed", "tokens", "evaluation", "subset", "metric", "value"]
    for name in STUDIES:
        opened = load(f"results/{name}")
        now = pd.read_csv(io.StringIO(as_csv(opened.results)))
        pd.testing.assert_frame_equal(now[keys], before[name][keys])
        assert opened.model(now.arm[0], 0 if name == "scores" else None).num_parameters()
        l2tlab("report", f"results/{name}")
        assert not Path(f"results/{name}/earlier").exists()
    for evaluation in ("starred", "odd_word", "entailment", "held_out"):
        arms = before["scores"].query("evaluation == @evaluation").arm
        assert set(load("results/scores").items(evaluation).arm) == set(arms)

    stored = read_plan(Path("results/training/plan.json"))
    continued = stored.trained[stored.runs_by_arm["continued"][0].model]
    assert [(one.run.id, one.same_text) for one in continued.earlier] == [(continued.start, True)]

    for name in STUDIES:
        plan = plan_at(study := with_changelogs_keys(name))
        kinds = {plan.jobs[id].kind for id in plan.to_run(STORE)}
        assert {kind for kind in kinds if not kind.endswith("_search")} <= {
            *(
                "rare_tokens",
                "passages",
                "benchmark",
                "mean",
                "pairs",
                "preference",
                "floors",
                "flips",
                "task_examples",
                "task_learning",
            )
        }
        run_stages(study)
        assert "Wrote" in l2tlab("export", study)
        assert "results existed" not in Path(f"results/{name}/report.html").read_text()
    assert weights() == models


def test_the_first_release_trains_again_only_what_a_correction_changes(unpack):
    unpack(FIRST, "corrected")
    assert to_run(with_changelogs_keys(), *MODELS) == [
        "finetune raw seed0 on long",
        "finetune raw seed0 on suffix",
        "pretrain answers seed0",
        "pretrain quoted_tasks seed0",
    ]


def test_the_second_release_trains_again_only_what_a_correction_changes(unpack):
    unpack(SECOND, "corrected")
    changed = ["licensed", "muon_experts", "other_order", "reads_subfolder"]
    assert to_run(with_changelogs_keys(), *MODELS) == [f"pretrain {arm} seed0" for arm in changed]
    assert not to_run(with_changelogs_keys("lowest_seed_first"), *MODELS)
    assert "pretrain tasks seed0" in to_run(with_changelogs_keys("lowest_seed_last"), *MODELS)
    stored = load(plan_at(Path("study.yaml")).folder)
    assert all(stored.model(arm).num_parameters() for arm in changed)


def test_a_run_that_a_release_had_begun_goes_on_from_its_saved_state(unpack):
    unpack(SECOND, "corrected")
    plan = plan_at(study := with_changelogs_keys("stopped"))
    assert saved_step(STORE.folder(plan.runs[0].model)) == 5
    run_stages(study)
    assert "resuming at step 5 of 10" in STORE.log_file(plan.runs[0].model).read_text()


def test_code_that_was_edited_before_the_upgrade_does_not_keep_its_runs(unpack):
    unpack(SECOND, "everything")
    Path("banned.txt").write_text("nothing\n")
    assert to_run(with_changelogs_keys("training"), *MODELS) == ["pretrain transform seed0"]


@pytest.mark.parametrize("fault", ["moved", "broken"])
def test_no_model_is_given_up_on_a_doubt_unless_that_is_asked_for(
    fault, unpack, l2tlab, monkeypatch
):
    unpack(SECOND, "everything")
    before, study = contents(), with_changelogs_keys("training")
    Path("ideas.py").rename("moved.py")
    if fault == "broken":
        write_file("ideas.py", "def (")
    refusal = l2tlab("gc", fails=True)
    assert "pretrain/no_vowels" in refusal and "ideas.py" in refusal and contents() == before
    if fault == "broken":
        monkeypatch.setenv("L2TLAB_UPGRADE_ANYWAY", "1")
        assert load("results/training").model("objective").num_parameters()
    Path("moved.py").replace("ideas.py")
    lost = ["pretrain loss seed0", "pretrain objective seed0"] if fault == "broken" else []
    assert to_run(study, *MODELS) == lost


def test_models_are_kept_whose_text_was_deleted_and_whose_declaration_is_damaged(unpack, l2tlab):
    unpack(SECOND, "corrected")
    for rule in ("shard", "generate"):
        shutil.rmtree(STORE.root / rule)
    (declared := Path("results/lowest_seed_first/declared.json")).write_text('{"format": 1, "de')
    assert "No damage" in l2tlab("verify")
    declared.unlink()
    assert not to_run(with_changelogs_keys("lowest_seed_first"), *MODELS)


def test_an_exported_study_of_a_release_plans_with_its_declaration_alone(unpack):
    unpack(SECOND, "corrected")
    declared = (path := Path("results/lowest_seed_first/declared.json")).read_text()
    shutil.rmtree("results")
    path.parent.mkdir(parents=True)
    path.write_text(declared)
    assert to_run(Path("lowest_seed_first.yaml"), "run")


@pytest.mark.parametrize("release", [FIRST, SECOND])
def test_ids_are_the_same_whatever_the_store_holds(release, unpack):
    unpack(release, "corrected")
    beside_the_store = plan_at(study := with_changelogs_keys()).roles
    shutil.rmtree("results")
    assert plan_at(study).roles == beside_the_store


@pytest.mark.parametrize("release", [FIRST, SECOND])
def test_an_upgrade_that_is_killed_again_and_again_ends_as_one_that_is_not(
    release, unpack, monkeypatch
):
    unpack(release, "corrected")
    shutil.copytree("results", "../before", symlinks=True)
    upgrade_store(STORE)
    undisturbed, rng, kills = contents(), random.Random(0), 0
    shutil.rmtree("results")
    Path("../before").rename("results")

    def failing(move):
        def counted(*arguments):
            nonlocal moves_left
            if (moves_left := moves_left - 1) < 0:
                raise KeyboardInterrupt
            return move(*arguments)

        return counted

    for name in ("rename", "replace"):
        monkeypatch.setattr(os, name, failing(getattr(os, name)))
    while not (STORE.root / "format.json").exists():
        moves_left = rng.randrange(10 + 2 * kills)
        try:
            upgrade_store(STORE)
        except KeyboardInterrupt:
            kills += 1
    assert kills > 8 and contents() == undisturbed


def test_processes_that_start_together_upgrade_once(unpack, capfd):
    unpack(SECOND, "corrected")
    processes = [start("verify") for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    printed = capfd.readouterr()
    assert printed.err.count("Upgrading") == 1 and printed.out.count("No damage") == 3


def test_a_store_is_not_upgraded_under_a_study_that_is_running(unpack, l2tlab):
    unpack(FIRST, "reported")
    before = contents()
    with STORE.lock("studies/test"):
        assert "still running studies/test" in l2tlab("status", "study.yaml", fails=True)
    assert contents() == before


def test_a_copy_of_a_studys_folder_opens_without_its_store_and_then_with_it(unpack):
    unpack(SECOND, "everything")
    before = results("tuning")
    STORE.root.rename("away")
    assert list(load("results/tuning").results.value) == pytest.approx(list(before.value))
    Path("away").rename(STORE.root)
    assert load("results/tuning").model("raw").num_parameters()


def test_mlflow_keeps_the_run_of_an_artifact_that_is_renamed(unpack, l2tlab):
    unpack(FIRST, "reported")
    old = next(id for id in STORE.ids() if id.startswith("pretrain/"))
    skip_mlflow_migrations()
    with connect(STORE) as client:
        experiment = client.create_experiment("test")
        run = client.create_run(experiment, tags={"l2tlab.artifact": old}).info.run_id
        client.log_param(run, "mix.raw", "as the release wrote it")
    l2tlab("sync", "results/test")
    with connect(STORE) as client:
        found = client.search_runs([experiment], "tags.stage = 'pretrain'")
        assert len(found) == 4
        assert client.get_run(run).data.tags["l2tlab.artifact"] == renamed_in(STORE)[old] != old


def test_a_store_from_a_newer_release_is_refused_by_name(l2tlab):
    STORE.root.mkdir(parents=True)
    write_file(STORE.root / "format.json", json.dumps({"format": 3, "l2tlab": "9.1"}))
    assert "results/_store was written by l2tlab 9.1, in format 3" in l2tlab("gc", fails=True)
