"""Each faster kernel for attention, against transformers' plain one."""

import shutil

import cuda_stand_in
import numpy as np
import pytest
import torch
from helpers import MIXED, STORE, trained

from l2tlab.core.attempts import read_metrics
from l2tlab.models import attention
from l2tlab.models.families import new_model
from l2tlab.models.schema import Model, model_config

# Heads of 42 numbers that share their keys, as in `500m`.
HEADS = {"hidden_size": 168, "num_attention_heads": 4, "num_key_value_heads": 2}
SHAPE = HEADS | {"num_hidden_layers": 2, "intermediate_size": 32, "initializer_range": 0.1}


def model_of(architecture="qwen2", **config):
    arguments = model_config(Model(architecture=architecture, config=SHAPE | config))
    return new_model(arguments, {"size": 50, "start_id": 0}, 0)


def logits_and_gradients(model, **inputs):
    logits = model(**inputs, use_cache=False).logits.float()
    return [logits, *torch.autograd.grad(logits.square().mean(), list(model.parameters()))]


@pytest.mark.parametrize("architecture", ["qwen2", "llama"])
@pytest.mark.parametrize("length", [2, 64, 150, 513])
def test_causal_rows_give_the_same_logits_and_gradients(architecture, length):
    fast, plain, ids = (
        model_of(architecture),
        model_of(architecture),
        torch.randint(50, (2, length)),
    )
    plain.set_attn_implementation("eager")
    assert attention.use_fast_attention(fast, needs_masks=False)
    found, expected = (logits_and_gradients(model, input_ids=ids) for model in (fast, plain))
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("mask", [None, torch.rand(9, 9).tril() > 0.3])
def test_the_padded_heads_of_a_gpu_change_nothing(mask):
    class OnGpu(torch.Tensor):
        device = torch.device("cuda")

    layer = model_of().model.layers[0].self_attn
    parts = [torch.randn(2, heads, 9, 42) for heads in (4, 2, 2)]
    mask = None if mask is None else (mask | torch.eye(9, dtype=torch.bool))[None, None]
    expected, _ = attention._SDPA(layer, *parts, mask, scaling=0.2)
    found, _ = attention._attention(
        layer, parts[0].as_subclass(OnGpu), *parts[1:], mask, scaling=0.2
    )
    torch.testing.assert_close(found.as_subclass(torch.Tensor), expected)


def test_a_model_with_a_window_keeps_its_own_attention():
    model = model_of(use_sliding_window=True, sliding_window=4, max_window_layers=0)
    assert not attention.use_fast_attention(model, needs_masks=False)


def test_the_kernel_for_documents_is_used_only_if_it_gives_the_masks_result(monkeypatch):
    def bidirectional(*given, scale, window_size):
        return cuda_stand_in.varlen_attn(*given, scale=scale, window_size=(-1, -1))

    assert not attention.can_attend_within_documents(torch.device("cpu"))
    for kernel, works in [(cuda_stand_in.varlen_attn, True), (bidirectional, False)]:
        monkeypatch.setattr(attention.varlen, "varlen_attn", kernel)
        assert attention.can_attend_within_documents(torch.device("cpu")) == works


def test_documents_that_are_marked_are_those_of_the_mask(monkeypatch):
    monkeypatch.setattr(attention.varlen, "varlen_attn", cuda_stand_in.varlen_attn)
    positions = np.array([[*range(7), *range(1), *range(12)], [*range(20)], [*range(20)]])
    inputs = {"input_ids": torch.randint(50, (3, 20)), "position_ids": torch.tensor(positions)}
    edges = attention.document_edges(positions)
    assert edges.tolist() == [0, 7, 8, 20, 40, 60, 60, 60, 60]
    fast, plain = model_of(), model_of()
    attention.use_fast_attention(fast, needs_masks=False)
    expected, across = (logits_and_gradients(model, **inputs) for model in (plain, fast))
    found = logits_and_gradients(fast, **inputs, cu_seq_lens_q=torch.from_numpy(edges))
    for one, right, wrong in zip(found, expected, across, strict=True):
        assert one.dist(right) < 0.2 * wrong.dist(right)


@pytest.mark.parametrize("mix", [MIXED, {"mix": {"l2t": 1, "mntp": 1}}])
def test_a_run_within_documents_learns_the_same_with_that_kernel(mix, monkeypatch):
    def losses():
        shutil.rmtree("results", ignore_errors=True)
        run = trained(arms={"a": mix}, train={"attention": "within", "precision": "bf16"})
        return [record["loss"] for record in read_metrics(STORE.folder(run.id))]

    def counted(*given, **options):
        calls.append(1)
        return cuda_stand_in.varlen_attn(*given, **options)

    expected, calls = losses(), []
    monkeypatch.setattr(attention.varlen, "varlen_attn", counted)
    assert losses() == pytest.approx(expected, rel=2e-3)
    assert len(calls) == 1 + 2 * 10 or mix != MIXED  # masked rows bring a mask of their own
