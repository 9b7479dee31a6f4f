"""A machine whose NVIDIA driver does not suit torch, with a stand-in for nvidia-smi."""

import os
from pathlib import Path

import pytest
import torch
from helpers import ROOT, STORE, snakemake, write_study

from l2tlab.core import driver
from l2tlab.core.errors import UserError
from l2tlab.models.devices import choose_device
from l2tlab.study.graph import plan_at

pytestmark = pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")


@pytest.fixture
def nvidia_smi(monkeypatch):
    def install(cuda):
        banner = f"| NVIDIA-SMI 550.54   Driver Version: 550.54   CUDA Version: {cuda} |"
        script = f'#!/bin/sh\nif [ "$1" ]; then echo GPU-1; else echo "{banner}"; fi\n'
        Path("nvidia-smi").write_text(script)
        Path("nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", f"{Path.cwd()}:{os.environ['PATH']}")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return install


@pytest.mark.parametrize(
    ("runs", "built_for", "advice"),
    [
        ("12.4", "13.0", "torch==2.13.0 --index-url https://download.pytorch.org/whl/cu126`."),
        ("11.8", "13.0", "built for CUDA 13.0. Have the driver updated."),
        ("13.0", None, "For the GPU, run `pip install --force-reinstall torch==2.13.0`."),
        ("12.4", "12.6", None),
        ("13.1", "13.0", None),
    ],
)
def test_the_advice_fits_the_driver(nvidia_smi, monkeypatch, runs, built_for, advice):
    nvidia_smi(runs)
    monkeypatch.setattr(driver, "torch_build", lambda: ("2.13.0", built_for))
    assert driver.driver_problem().endswith(advice) if advice else not driver.driver_problem()


def test_a_gpu_that_is_counted_but_cannot_start_is_explained(nvidia_smi, monkeypatch):
    nvidia_smi("12.4")
    monkeypatch.setattr(driver, "torch_build", lambda: ("2.13.0", "13.0"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(UserError, match=r"driver runs CUDA up to 12\.4.*cu126"):
        choose_device("cuda")


def test_auto_goes_on_with_the_cpu_and_the_gpu_profile_refuses(nvidia_smi):
    nvidia_smi("12.4")
    study = write_study(resources={"gpus": 1})
    assert "pip install" in snakemake("--profile", ROOT / "local-gpu", check=False)
    assert "Note: jobs run on the CPU, since" in snakemake("--until", "pretrain")
    assert STORE.summary(plan_at(study).runs[0].model)["device"] == "CPU"


def test_cudnn_attention_is_off_unless_a_run_turns_it_on(monkeypatch):
    for name, answer in {"is_available": True, "device_count": 1, "set_device": None}.items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    torch.backends.cuda.enable_cudnn_sdp(True)
    choose_device("auto")
    assert not torch.backends.cuda.cudnn_sdp_enabled()
