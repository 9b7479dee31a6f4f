"""What a released l2tlab stored opens in this one, and is not made again.

`make_release_archive.py` makes the archives, and says what their studies hold.
"""

import io
import tarfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
import yaml
from helpers import EARLIER_DEFAULTS, STORE, needs, results, run_stages, write_file

from l2tlab import load
from l2tlab.core.job import flatten
from l2tlab.report.results import as_csv
from l2tlab.statistics.comparisons import compare
from l2tlab.study.graph import plan_at
from l2tlab.study.grids import merge
from l2tlab.study.questions import questions_of

ARCHIVES = Path(__file__).parent / "releases"
pytestmark = pytest.mark.parametrize("release", ["0c36c89"])


def open_study(release, name, monkeypatch):
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
        archive.extractall(filter="data")
    monkeypatch.chdir(name)
    keys = yaml.safe_load(Path("study.yaml").read_text())
    keys["corpus"].pop("text_split", None)  # it had no effect on rows, and is now refused
    return write_file(
        "upgraded.yaml", yaml.safe_dump(merge(keys, EARLIER_DEFAULTS), sort_keys=False)
    )


def test_changed_defaults_are_named_with_their_old_values(release, l2tlab, monkeypatch):
    needs("minimal_pairs", "held_out", "finetuning")
    upgraded = open_study(release, "reported", monkeypatch)
    note = l2tlab("plan", "study.yaml").splitlines()[0]
    assert note.startswith("Note: 4 finished runs of raw, l2t will be trained again")
    for key, old in flatten(EARLIER_DEFAULTS).items():
        has_no_effect = key in ("scenario", "corpus.first_rows", "statistics.seen_items")
        assert (f"{key} was {str(old).lower()} and" in note) != has_no_effect
    assert "trained again" not in l2tlab("plan", upgraded)


def test_a_study_that_a_release_ran_keeps_its_models_and_its_results(release, l2tlab, monkeypatch):
    needs("minimal_pairs", "held_out", "finetuning")
    study = open_study(release, "reported", monkeypatch)
    before = {name: results(name=name) for name in ("results", "comparisons")}
    stored = {path: path.read_bytes() for path in STORE.root.glob("*/*/manifest.json")}

    l2tlab("gc", "--delete")  # which reads the release's plan
    assert set(STORE.root.glob("*/*/manifest.json")) == stored.keys()
    assert "No damage" in l2tlab("verify")
    plan = plan_at(study)
    assert {plan.jobs[id].rule for id in plan.to_run(STORE)} == {"evaluate"}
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
    assert {path: path.read_bytes() for path in stored} == stored
    assert "results existed" not in Path(l2tlab("report", study).strip()).read_text()
    for name, table in before.items():
        assert set(table.evaluation) == {"grammar", "held_out", "pos"}
        now = results(name=name)
        if name == "comparisons":  # that release spent all of the error rate on one look
            now = compare(load(study).results, replace(questions_of(plan), looks={}))
            now = pd.read_csv(io.StringIO(as_csv(now)))
        now = now[now.evaluation.isin(table.evaluation)].reset_index(drop=True)
        pd.testing.assert_frame_equal(now.iloc[:, : len(table.columns)], table)


def test_an_upgrade_trains_again_only_what_a_correction_changes(release, monkeypatch):
    needs("finetuning")
    plan = plan_at(open_study(release, "corrected", monkeypatch))
    trained = [id for id in plan.to_run(STORE) if plan.jobs[id].kind in ("run", "finetune")]
    assert sorted(plan.role_of[id].partition(",")[0] for id in trained) == [
        "finetune raw seed0 on long",
        "finetune raw seed0 on suffix",
        "pretrain answers seed0",
        "pretrain quoted_tasks seed0",
    ]
