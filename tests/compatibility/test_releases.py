"""What a released l2tlab stored opens in this one, and is not made again.

`make_release_archive.py` makes the archives, and says what their studies hold.
"""

import tarfile
from pathlib import Path

import pandas as pd
import pytest
from helpers import STORE, needs, results, run_stages

from l2tlab import load
from l2tlab.study.graph import plan_at

ARCHIVES = Path(__file__).parent / "releases"
pytestmark = pytest.mark.parametrize("release", ["0c36c89"])


def open_study(release, name, monkeypatch):
    with tarfile.open(ARCHIVES / f"{release}.tar.xz") as archive:
        archive.extractall(filter="data")
    monkeypatch.chdir(name)
    return Path("study.yaml")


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
