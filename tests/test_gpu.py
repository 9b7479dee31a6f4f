"""Every check that needs CUDA: `make test-gpu`. Each compares the GPU with the CPU, or with itself.

With `L2TLAB_TEST_DEVICE=cpu`, the CPU stands in for the GPU, which tries only the tests themselves.
"""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import (
    ENCODER,
    L2TLAB,
    MIXED,
    MLM,
    PAIRS,
    STORE,
    T5,
    TWO_ARMS,
    as_bytes,
    final_weights,
    run_stages,
    wait_for,
    write_study,
)

from l2tlab.core.attempts import read_metrics, saved_step
from l2tlab.core.errors import UserError
from l2tlab.models.attention import can_attend_within_documents
from l2tlab.models.devices import choose_device
from l2tlab.models.families import load_scorer
from l2tlab.models.loading import final_model
from l2tlab.study.graph import plan_at
from l2tlab.workflow import warm
from l2tlab.workflow.requests import Placement
from l2tlab.workflow.stage import run_stage

DEVICE = os.environ.get("L2TLAB_TEST_DEVICE", "cuda")
pytestmark = pytest.mark.gpu
# Heads of 42 numbers that share their keys, as in `500m`, which need padding for the fused kernels.
HEADS = {"config": {"hidden_size": 168, "num_attention_heads": 4, "num_key_value_heads": 2}}
FAMILIES = {
    "causal": {"model": HEADS, "arms": {"a": MIXED}},
    "within": {"model": HEADS, "arms": {"a": MIXED}, "train": {"attention": "within"}},
    "muon": {"arms": {"a": MIXED}, "train": {"optimizer": "muon"}},
    "encoder_decoder": {"model": T5, "arms": {"a": MIXED}},
    "masked": {
        "model": ENCODER
        | {"config": {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0}},
        "arms": {"a": MLM},
    },
}


@pytest.fixture(scope="module", autouse=True)
def working_device():
    try:
        choose_device(DEVICE)
    except UserError as error:
        pytest.exit(str(error), returncode=1)


def run_on(device, processes=1, **keys):
    """Run a study from nothing, and give its plan and its first run's losses."""
    shutil.rmtree("results", ignore_errors=True)
    plan = run_stages(write_study(**keys), until="pretrain")
    for id in plan.to_run(STORE):
        count = processes if plan.jobs[id].is_parallel else 1
        run_stage(STORE.folder(id), Placement(device, processes=count), threads=count)
    model = plan.runs[0].model
    assert (STORE.summary(model)["device"] == "CPU") == (device == "cpu")
    return plan, [record["loss"] for record in read_metrics(STORE.folder(model))]


@pytest.mark.parametrize("family", FAMILIES)
def test_training_in_float32_follows_the_cpu(family):
    _, expected = run_on("cpu", **FAMILIES[family])
    assert run_on(DEVICE, **FAMILIES[family])[1] == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize("is_checkpointed", [False, True])
def test_a_compiled_run_in_bf16_follows_the_cpu(is_checkpointed):
    torch._dynamo.reset()
    _, expected = run_on("cpu", **FAMILIES["causal"])
    resources = {"compile": True, "activation_checkpointing": is_checkpointed}
    keys = FAMILIES["causal"] | {"resources": resources, "train": {"precision": "bf16"}}
    plan, losses = run_on(DEVICE, **keys)
    assert losses == pytest.approx(expected, rel=0.03)
    assert STORE.summary(plan.runs[0].model)["compiled"]


@pytest.mark.parametrize("fsdp", [False, True])
def test_two_gpus_learn_what_one_does(fsdp):
    if DEVICE == "cuda" and torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    keys = FAMILIES["causal"] | {"resources": {"fsdp": fsdp}}
    alone = final_weights(STORE.folder(run_on(DEVICE, **keys)[0].runs[0].model))
    together = final_weights(STORE.folder(run_on(DEVICE, 2, **keys)[0].runs[0].model))
    for name, weights in alone.items():
        np.testing.assert_allclose(together[name], weights, atol=2e-3)
    keys["train"] = {"precision": "bf16", "optimizer": "muon"}
    assert run_on(DEVICE, 2, **keys)[1] == pytest.approx(run_on(DEVICE, **keys)[1], rel=0.01)


def test_scores_equal_those_of_the_cpu():
    plan, _ = run_on("cpu", **FAMILIES["causal"])
    model, rng = final_model(plan.runs[0].model, STORE), np.random.default_rng(0)
    sequences = [rng.integers(1, 300, size).tolist() for size in [*range(1, 60), 150, 150]]
    expected = load_scorer(model, "cpu").log_probabilities(sequences)
    assert load_scorer(model, DEVICE).log_probabilities(sequences) == pytest.approx(
        expected, abs=2e-3
    )


@pytest.mark.parametrize("mode", ["generative", "discriminative"])
def test_fine_tuning_and_scoring_run_without_cudnn_attention(mode):
    tagged = {"name": "grammar", "limit": 32}
    tuning = {"task": "pos", "mode": mode, "epochs": 1, "train": tagged, "test": {"a": tagged}}
    plan, _ = run_on(DEVICE, evaluate=PAIRS, finetune={"pos": tuning}, **FAMILIES["causal"])
    assert not plan.to_run(STORE)
    assert DEVICE == "cpu" or not torch.backends.cuda.cudnn_sdp_enabled()


def test_the_doctor_kills_and_resumes_a_run(l2tlab):
    study = write_study(resources={"device": DEVICE, "gpus": 1}, train={"precision": "auto"})
    assert "a new job went on from it" in l2tlab("doctor", study)


def bits_of(plan):
    return [as_bytes(final_weights(STORE.folder(run.model))) for run in plan.runs]


@pytest.mark.parametrize("family", ["causal", "muon", "within"])
@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_graph_is_replayed_and_learns_what_launched_kernels_do(family, is_compiled, monkeypatch):
    if DEVICE == "cpu":
        pytest.skip("tests/training/test_graphs.py has a stand-in for graphs")
    torch._dynamo.reset()
    train = FAMILIES[family].get("train", {}) | {"tokens": 256 * 40, "precision": "bf16"}
    keys = FAMILIES[family] | {"train": train}
    _, expected = run_on(DEVICE, **keys, resources={"cuda_graphs": False})
    plan, losses = run_on(DEVICE, **keys, resources={"compile": is_compiled})
    assert STORE.summary(plan.runs[0].model)["replayed_steps"] >= 25
    assert losses == pytest.approx(expected, rel=0.02)


def test_attention_within_documents_has_its_kernel_and_follows_the_cpu():
    assert can_attend_within_documents(torch.device(DEVICE)) == (DEVICE == "cuda")
    _, expected = run_on("cpu", **FAMILIES["within"])
    keys = FAMILIES["within"] | {"train": {"attention": "within", "precision": "bf16"}}
    assert run_on(DEVICE, **keys)[1] == pytest.approx(expected, rel=0.01)


def test_a_whole_study_shares_the_gpu_and_has_the_bits_of_runs_alone_even_after_a_kill():
    resources = {"device": DEVICE, "gpus": 1, "deterministic": True, "save_minutes": 1e-3}
    train = {"tokens": 256 * 300, "max_passes": 100, "optimizer": "muon", "precision": "auto"}
    keys = TWO_ARMS | {"seeds": [0, 1], "train": train}
    command = [*L2TLAB, "run", "study.yaml", "--retries", "1"]
    plan = plan_at(write_study(**keys, resources=resources | {"runs_per_gpu": 1}))
    subprocess.run(command, check=True)
    alone, killed = bits_of(plan), plan.runs[0].model
    shutil.rmtree("results")
    write_study(**keys, resources=resources)
    with subprocess.Popen(command) as study:
        wait_for(lambda: saved_step(STORE.folder(killed)), seconds=300)
        os.kill(int(re.findall(r"process (\d+)", STORE.log_file(killed).read_text())[0]), 9)
    assert not study.returncode and "resuming at step" in STORE.log_file(killed).read_text()
    assert bits_of(plan) == alone
    spent = [STORE.summary(run.model) for run in plan.runs]
    assert any(one["device_seconds"] < one["seconds"] for one in spent) == (DEVICE == "cuda")
    assert bool(list(STORE.root.glob("speeds/memory-*"))) == (DEVICE == "cuda")


def test_the_warm_process_does_not_start_cuda():
    code = """
import importlib, sys
from l2tlab.workflow import warm
for name in warm._FOR_MODELS:
    importlib.import_module(name)
assert not warm.has_started_cuda()
assert sys.modules["torch"].ones(1, device=sys.argv[1]).is_cuda == warm.has_started_cuda()
"""
    variables = os.environ | warm._WITHOUT_CUDA
    subprocess.run([sys.executable, "-c", code, DEVICE], env=variables, check=True)
