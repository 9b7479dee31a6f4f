"""The jobs of the shipped studies keep their ids. A new id orphans what users have stored.

If that is meant, run this test with `L2TLAB_RECORD=1`, in one process.
"""

import hashlib
import shutil
from collections import defaultdict
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from babylm_stand_in import write_evaluation_data
from golden import RECORDING
from helpers import ROOT, needs, needs_kinds_of

from l2tlab.study.graph import plan_at

CONFIG, RECORD = ROOT / "config", Path(__file__).parent / "recorded/job_ids.yaml"
STUDIES = sorted(path.relative_to(CONFIG).as_posix() for path in CONFIG.rglob("*.yaml"))
HEADER = "# For each study and kind of job: how many there are, and a digest of their sorted ids.\n"


@pytest.fixture(autouse=True)
def one_version_of_the_harness(monkeypatch):
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda n: "0.4.13" if n == "lm_eval" else version(n))


def local_copy(study):
    """With its code, and with stand-ins for WordNet and BabyLM's tasks, whose files count."""
    for path in [study, *study.parent.glob("*.py")]:
        shutil.copy(path, ".")
    keys = yaml.safe_load(study.read_text())
    if "babylm" in keys:
        write_evaluation_data(keys["babylm"])
    if probes := [one["probe"] for one in keys.get("finetune", {}).values() if "probe" in one]:
        Path("wordnet").mkdir()
        for name in ("data.noun", "data.verb", "data.adj"):
            Path("wordnet", name).write_text(name)
        for probe in probes:
            probe["wordnet"] = "wordnet"
        Path(study.name).write_text(yaml.safe_dump(keys, sort_keys=False))
    return Path(study.name)


def summarised(ids):
    digest = hashlib.sha256("\n".join(sorted(ids)).encode()).hexdigest()
    return f"{len(ids)} {digest[:12]}"


@pytest.mark.parametrize("name", STUDIES)
def test_a_shipped_study_keeps_its_job_ids(name, quick_trials):
    records = yaml.safe_load(RECORD.read_text())
    needs_kinds_of(CONFIG / name)
    # No key of a study asks for these.
    needs(*{"restoration", "synonyms", "task_learning"} & records.get(name, {}).keys())
    corpus = yaml.safe_load((CONFIG / name).read_text()).get("corpus")
    if corpus and corpus.get("held_out") != 0:
        needs("held_out")

    by_kind = defaultdict(list)
    for id, job in plan_at(local_copy(CONFIG / name)).jobs.items():
        by_kind[job.kind].append(id)
    found = {kind: summarised(ids) for kind, ids in by_kind.items()}
    if RECORDING:
        records = {key: records[key] for key in STUDIES if key in records} | {name: found}
        RECORD.write_text(HEADER + yaml.safe_dump(records))
    assert found == records[name]
