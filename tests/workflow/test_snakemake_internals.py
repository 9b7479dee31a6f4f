"""Fails when Snakemake changes something that workflow/snakemake_internals.py relies on."""

import inspect
from pathlib import Path

import pytest
import snakemake.jobs
from snakemake.api import SnakemakeApi
from snakemake.settings.types import ConfigSettings, OutputSettings, ResourceSettings

from l2tlab.workflow.snakemake_internals import Session

FAILS_AND_COUNTS = """
rule:
    output: "store/rule/never/done"
    shell: "printf x >> attempts; false"
"""


@pytest.fixture
def workflow():
    Path("Snakefile").write_text(FAILS_AND_COUNTS)
    Path("study.yaml").write_text("study: a")
    with SnakemakeApi(OutputSettings(printshellcmds=True)) as api:
        config = ConfigSettings(configfiles=[Path("study.yaml")])
        yield api.workflow(ResourceSettings(cores=1), config, snakefile=Path("Snakefile"))


def test_snakemake_still_tells_how_it_was_called(workflow):
    session = Session(workflow._workflow)
    told = {
        "is_main_process": True,
        "is_dry_run": False,
        "prints_commands": True,
        "is_module": False,
        "on_cluster": False,
        "uses_conda": False,
        "retries": None,
        "cores": 1,
    }
    assert {name: getattr(session, name) for name in told} == told
    assert [path.name for path in session.config_files] == ["study.yaml"]
    assert not session.has_resource("gpu_share")
    session.add_resource("gpu_share", 2)
    assert session.has_resource("gpu_share")


def test_snakemake_still_asks_each_failed_job_how_often_it_may_restart(workflow, monkeypatch):
    original = inspect.getattr_static(snakemake.jobs.Job, "restart_times")
    assert isinstance(original, property), "Job.restart_times has moved, so retries are not decided"
    monkeypatch.setattr(snakemake.jobs.Job, "restart_times", original)  # to have it put back
    asked = []

    def tries_again(id, attempt):
        asked.append((id, attempt))
        return attempt < 2

    Session(workflow._workflow).decide_retries(tries_again)
    with pytest.raises(snakemake.exceptions.WorkflowError):
        workflow.dag().execute_workflow()
    assert asked == [("rule/never", 1), ("rule/never", 2)], (
        "Snakemake now decides on retries in another way"
    )
    assert Path("attempts").read_text() == "xx"
