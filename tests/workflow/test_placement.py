"""What jobs ask for. test_sharing.py deals out GPUs, and test_slurm.py has a real Slurm."""

from pathlib import Path

import pytest
from helpers import ROOT, jobs_of, needs_kinds_of, write_study

from l2tlab.core.errors import UserError
from l2tlab.study.graph import plan_at
from l2tlab.workflow.requests import Placement, on_this_machine, slurm_request
from l2tlab.workflow.site import Site, load_site


def test_requests_grow_with_the_job_and_stay_within_the_site():
    needs_kinds_of(ROOT / "config/paper/main.yaml")
    site = Site(account="lab", cpu_partition="cpu", gpu_partition="gpu", gpu_model="h100")
    small, large = plan_at(write_study()), plan_at(ROOT / "config/paper/main.yaml")
    tiny, run = (slurm_request(jobs_of(plan, "run")[0], site, 1) for plan in (small, large))
    assert (run["gpu"], run["gpu_model"], run["slurm_partition"]) == (4, "h100", "gpu")
    assert tiny["runtime"] < 30 and run["runtime"] == 1440
    assert tiny["mem_mb"] < 5000 and run["mem_mb"] > 40_000
    stream = slurm_request(jobs_of(large, "stream")[0], site, 1)
    assert (stream["slurm_partition"], stream["slurm_account"]) == ("cpu", "lab")
    assert "gpu" not in stream
    # A run that met its time limit asks for no more memory; one that failed does.
    (job,) = jobs_of(small, "run")
    assert slurm_request(job, site, 5)["mem_mb"] == tiny["mem_mb"]
    assert slurm_request(job, site, 2, failures=1)["mem_mb"] == 2 * tiny["mem_mb"]


def test_a_site_adds_options_and_a_study_sets_memory():
    site = Site(gpu_constraint="a|b", sbatch_options=["--exclude=n[1-2]"])
    (job,) = jobs_of(plan_at(write_study(resources={"gpus": 1, "memory": "64GB"})), "run")
    request = slurm_request(job, site, 1)
    assert (request["constraint"], request["mem_mb"]) == ("a|b", 64_000)
    assert request["slurm_extra"] == "--signal=TERM@300 '--exclude=n[1-2]'"


def test_with_no_profile_a_visible_gpu_must_be_used():
    (job,) = jobs_of(plan_at(write_study(resources={"gpus": 4})), "run")
    assert on_this_machine(job, visible=2) == Placement("cuda", gpus=2, processes=2)
    assert on_this_machine(job, visible=0) == Placement("auto")


@pytest.mark.parametrize(
    ("text", "message"),
    [("acount: lab", "Did you mean 'account'"), ("account: a; b", "line 1: account: String")],
)
def test_a_mistake_in_the_site_file_is_named(text, message):
    Path("site.yaml").write_text(text)
    with pytest.raises(UserError, match=message):
        load_site()


@pytest.mark.parametrize("option", ["--mem=4G", "--gres=gpu:1", "--account=lab", "--time=10"])
def test_an_option_that_the_plugin_would_refuse_is_refused_at_once(option):
    Path("site.yaml").write_text(f"qos: normal\nsbatch_options: [--nice=7, '{option}']\n")
    with pytest.raises(UserError, match=r"site.yaml, line 2: sbatch_options: Snakemake sets"):
        load_site()
