"""No faster way to train may change a result."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    ENCODER,
    L2TLAB,
    MIXED,
    MLM,
    STORE,
    as_bytes,
    final_weights,
    run_stages,
    wait_for,
    write_study,
)

from l2tlab.core.attempts import read_metrics, saved_step
from l2tlab.core.job import JobResources
from l2tlab.models.batches import IGNORE
from l2tlab.models.families import new_model
from l2tlab.models.schema import Model, model_config
from l2tlab.study.graph import plan_at
from l2tlab.training import speed
from l2tlab.training.cross_entropy import CrossEntropy, _errors
from l2tlab.workflow.requests import Placement
from l2tlab.workflow.stage import run_stage


def test_a_pass_shrinks_to_fit_a_smaller_gpu():
    with torch.device("meta"):
        model = new_model(model_config(Model(preset="1b")), {"size": 32768, "start_id": 0}, 0)
    fitting = speed.tokens_per_pass(model, 40e9, 1, "bf16")
    assert fitting >= 2048 and 16e9 + fitting * 47e9 / 16384 < 40e9  # 47 GB, as counted
    assert speed.tokens_per_pass(model, 40e9, 4, "bf16") > fitting


def test_a_long_run_goes_uncompiled_where_compiling_fails(monkeypatch):
    monkeypatch.setattr("torch._inductor.config.cpp.cxx", ("no-such-compiler",))
    monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", "cache")
    assert not speed.is_worth_compiling(1e20, torch.device("cpu"), JobResources())


def test_a_study_repays_compiling_only_where_no_bits_are_promised(monkeypatch):
    monkeypatch.setattr(speed, "can_compile", lambda device: True)

    def compiles(device, seeds, **resources):
        keys = {"train": {"tokens": "20M", "max_passes": 1e6}, "seeds": list(range(seeds))}
        plan = plan_at(write_study(resources={"gpus": 1, **resources}, **keys))
        asked = plan.jobs[plan.runs[0].model].resources
        return speed.is_worth_compiling(1e12, torch.device(device), asked)

    assert compiles("cuda", 64) and not compiles("cuda", 2)
    assert not compiles("cpu", 64) and not compiles("cuda", 64, deterministic=True)


def test_reading_ahead_keeps_the_steps_in_order():
    assert list(speed.read_ahead(lambda step: [step], range(3, 6))) == [[3], [4], [5]]


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="compiles with g++")
def test_a_compiled_run_learns_the_same(tmp_path, monkeypatch):
    weights = []
    for compile in (False, True):
        (tmp_path / str(compile)).mkdir()
        monkeypatch.chdir(tmp_path / str(compile))
        id = (
            run_stages(write_study(arms={"a": MIXED}, resources={"compile": compile})).runs[0].model
        )
        assert STORE.summary(id)["compiled"] == compile
        weights.append(final_weights(STORE.folder(id)))
    for name, plain in weights[0].items():
        np.testing.assert_allclose(weights[1][name], plain, atol=2e-3)


@pytest.mark.long
@pytest.mark.skipif(sys.platform != "linux", reason="compiles with g++")
def test_a_compiled_run_has_the_same_bits_after_a_kill(monkeypatch):
    """The killed run compiles afresh, and its sequel loads the compiled code."""
    keys = {"arms": {"a": MIXED}, "train": {"tokens": 256 * 200, "max_passes": 100}}
    study, weights = write_study(resources={"compile": True, "save_minutes": 1e-3}, **keys), []
    for is_killed in (False, True):
        shutil.rmtree("results", ignore_errors=True)
        monkeypatch.setenv("TORCHINDUCTOR_CACHE_DIR", str(Path(f"cache-{is_killed}").absolute()))
        folder = STORE.folder(run_stages(study, until="pretrain").runs[0].model)
        if is_killed:
            with subprocess.Popen([*L2TLAB, "stage", folder]) as run:
                wait_for(lambda: saved_step(folder) > 20, seconds=300)  # noqa: B023
                run.kill()
        subprocess.run([*L2TLAB, "stage", folder], check=True)
        weights.append(as_bytes(final_weights(folder)))
    assert weights[0] == weights[1]


@pytest.mark.parametrize("rows", [0, 3])
def test_the_loss_is_exact_for_no_token_and_for_one_whose_probability_underflows(rows):
    logits, targets = torch.tensor([[0.0, 200], [1, 2], [0, 95]])[:rows], torch.zeros(rows).long()
    losses, *_ = _errors(logits.clone(), targets)
    expected = torch.nn.functional.cross_entropy(logits, targets, reduction="none")
    assert losses.tolist() == pytest.approx(expected.tolist())


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_all_layers_are_compiled_as_one_graph(is_checkpointed):
    torch._dynamo.reset()
    arguments, gradients = model_config(Model(preset="tiny")), []
    for is_compiled in (False, True):
        model = new_model(arguments, {"size": 50, "start_id": 0}, 0).train()
        if is_checkpointed:
            model.gradient_checkpointing_enable({"use_reentrant": False})
        compiler = speed.LayerCompiler(model, "aot_eager") if is_compiled else None
        model(torch.arange(16)[None], use_cache=False).logits.square().sum().backward()
        gradients.append([parameter.grad for parameter in model.parameters()])
    assert compiler.graphs == 1
    torch.testing.assert_close(*gradients)


@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize("on_device", [False, True])
def test_the_fused_loss_has_the_gradients_of_torchs_own(has_bias, on_device):
    torch.manual_seed(0)
    loss = CrossEntropy.__new__(CrossEntropy)
    loss.head, loss._errors = torch.nn.Linear(16, 3000, bias=has_bias), _errors
    hidden = (5 * torch.randn(3, 200, 16)).requires_grad_()  # in three chunks
    targets = torch.randint(3000, (3, 200)).masked_fill(torch.rand(3, 200) < 0.1, IGNORE)
    inputs = [hidden, *loss.head.parameters()]
    each = torch.nn.functional.cross_entropy(loss.head(hidden).mT, targets, reduction="none")
    total, by_row = loss.of_output(hidden, targets if on_device else targets.numpy())
    torch.testing.assert_close(by_row, each.sum(dim=1))
    found, expected = (torch.autograd.grad(one / 7, inputs) for one in (total, each.sum()))
    torch.testing.assert_close(found, expected)


@pytest.mark.parametrize(
    "keys", [{}, {"model": ENCODER, "arms": {"a": MLM}}], ids=["qwen2", "bert"]
)
def test_fsdp_in_bf16_learns_what_one_process_does(keys):
    keys, losses = keys | {"train": {"precision": "bf16"}, "resources": {"fsdp": True}}, []
    for processes in (1, 2):
        shutil.rmtree("results", ignore_errors=True)
        folder = STORE.folder(run_stages(write_study(**keys), until="pretrain").runs[0].model)
        run_stage(folder, Placement(processes=processes), processes)
        losses.append(read_metrics(folder)[-1]["loss"])
    assert losses[0] != losses[1] == pytest.approx(losses[0], rel=0.02)
