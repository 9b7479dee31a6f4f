"""An update as a CUDA graph, with a stand-in for CUDA. tests/test_gpu.py has the real one.

`pytest -s tests/training/test_graphs.py` prints the counts of docs/measurements.md.
"""

import shutil
import threading

import cuda_stand_in
import numpy as np
import pytest
import torch
from helpers import (
    ENCODER,
    MIXED,
    MLM,
    RAW,
    STORE,
    as_bytes,
    final_weights,
    run_here,
    run_stages,
    trained,
    write_study,
)

from l2tlab.core.attempts import read_metrics, saved_steps
from l2tlab.core.errors import Interrupted, NotFinite
from l2tlab.training import pretraining
from l2tlab.training.parallel import ProcessGroup
from l2tlab.training.trainer import Trainer

LONGER = {"tokens": 256 * 25, "clip": 0.5}
STUDIES = {
    "adamw": {},
    "muon": {"train": {"optimizer": "muon"}},
    "answers": {"train": {"loss": "answer"}, "resources": {"micro_batch": 2}},
    "dropout": {"model": {"config": {"attention_dropout": 0.3}}},
    "hybrid": {"arms": {"a": {"mix": {"raw": 1, "mntp": 1}}}},
}


def outcome(train=(), **keys):
    shutil.rmtree("results", ignore_errors=True)
    run = trained(**{"arms": {"a": MIXED}} | keys, train=LONGER | dict(train))
    folder = STORE.folder(run.id)
    logged = [[record["loss"], record["gradient_norm"]] for record in read_metrics(folder)]
    return final_weights(folder), logged, STORE.summary(run.id).get("replayed_steps")


@pytest.mark.parametrize("study", STUDIES)
def test_replayed_updates_learn_what_launched_ones_do(study, monkeypatch):
    weights, logged, _ = outcome(**STUDIES[study])
    cuda_stand_in.use_graphs(monkeypatch)
    found, found_logged, replayed = outcome(**STUDIES[study])
    assert replayed >= 15
    np.testing.assert_allclose(found_logged, logged, rtol=1e-3)
    for name, expected in weights.items():
        np.testing.assert_allclose(found[name], expected, atol=2e-3)


def test_a_graphed_run_resumes_to_the_same_bits(monkeypatch):
    cuda_stand_in.use_graphs(monkeypatch)
    keys = {"train": LONGER | {"optimizer": "muon"}, "resources": {"deterministic": True}}
    expected, _, replayed = outcome(**keys)
    shutil.rmtree("results")
    plan = run_stages(write_study(arms={"a": MIXED}, **keys), until="pretrain")
    folder, run = STORE.folder(plan.runs[0].model), Trainer.run

    def stopped_at_13(trainer, stop):
        stop.is_set = lambda: trainer.progress.step == 13
        return run(trainer, stop)

    monkeypatch.setattr(Trainer, "run", stopped_at_13)
    with pytest.raises(Interrupted):
        run_here(folder)
    run_here(folder)
    assert 0 < STORE.summary(plan.runs[0].model)["replayed_steps"] < replayed
    assert as_bytes(final_weights(folder)) == as_bytes(expected)
    assert not torch.are_deterministic_algorithms_enabled()


def test_a_model_that_waits_for_the_gpu_is_not_recorded(monkeypatch):
    keys = {"train": {"attention": "within"}}  # in float32, transformers then reads the positions
    _, logged, _ = outcome(**keys)
    cuda_stand_in.use_graphs(monkeypatch)
    _, found, replayed = outcome(**keys)
    assert replayed == 0
    np.testing.assert_allclose(found, logged, rtol=1e-3)


def test_a_graph_that_computes_otherwise_is_dropped(monkeypatch):
    loss = Trainer._loss

    def growing(trainer, batch):  # a graph would keep the factor with which it was recorded
        total, *others = loss(trainer, batch)
        return total * (1 + trainer.progress.step), *others

    monkeypatch.setattr(Trainer, "_loss", growing)
    _, logged, _ = outcome()
    cuda_stand_in.use_graphs(monkeypatch)
    _, found, replayed = outcome()
    assert replayed == 0
    np.testing.assert_allclose(found, logged, rtol=1e-3)


def test_a_loss_that_is_read_late_still_names_its_step_and_is_never_saved(monkeypatch):
    loss = Trainer._loss

    def spoilt(trainer, batch):
        total, *others = loss(trainer, batch)
        return total * (torch.nan if trainer.progress.step == 12 else 1), *others

    monkeypatch.setattr(Trainer, "_loss", spoilt)
    for minutes, saved in [(30, set()), (1e-9, {11, 12})]:
        with pytest.raises(NotFinite, match="at step 13 of 25"):
            outcome(resources={"save_minutes": minutes})
        (folder,) = (STORE.root / "pretrain").iterdir()
        assert saved_steps(folder) == saved


def pretraining_of(**keys):
    plan = run_stages(write_study(**keys), until="pretrain")
    job = plan.jobs[plan.runs[0].model]
    return pretraining.Pretraining(job, STORE, ProcessGroup(torch.device("cpu")))


@pytest.mark.parametrize(
    ("keys", "room", "suits"),
    [
        ({}, 512, True),
        ({}, 511, False),
        ({"resources": {"cuda_graphs": False}}, 512, False),
        ({"resources": {"activation_checkpointing": True}}, 512, False),
        ({"model": ENCODER, "arms": {"a": MLM}}, 512, False),
        ({"arms": {"a": RAW | {"losses": {"z_loss": 0.1}}}}, 512, False),
    ],
)
def test_graphs_are_for_packed_rows_that_fit_twice(keys, room, suits):
    setup = pretraining_of(**keys)
    assert not setup._suits_graphs()
    setup.group, setup._tokens_in_memory = ProcessGroup(torch.device("cuda")), lambda: room
    assert setup._suits_graphs() == suits


@pytest.mark.parametrize("preset", ["tiny", "small"])
@pytest.mark.parametrize("is_graphed", [False, True])
def test_a_step_never_waits_for_the_device(preset, is_graphed, monkeypatch):
    monkeypatch.setattr("l2tlab.models.attention._LONGEST_IN_BLOCKS", 0)  # one kernel, as on a GPU
    if is_graphed:
        cuda_stand_in.use_graphs(monkeypatch)

    def count(trainer, stop):
        passes = trainer.training.micro_batches(0)
        for _ in range(2):
            trainer.step(passes)
        with cuda_stand_in.Operations() as operations:
            trainer.step(passes)
        print(f"\n{preset}, graph: {is_graphed}, operations: {len(operations.launches)}")
        assert not operations.waits
        for name in ("cpu", "numpy", "tolist"):  # which only on a GPU make the host wait
            monkeypatch.setattr(torch.Tensor, name, None)
        monkeypatch.setattr(trainer, "_by_stream", lambda _, per_row: per_row.sum(keepdims=True))
        trainer.step(passes)
        assert len(operations.launches) < 10 if is_graphed else len(operations.launches) > 100
        raise Interrupted

    monkeypatch.setattr(Trainer, "run", count)
    model = {"preset": preset, "config": {"hidden_size": 48}}
    with pytest.raises(Interrupted):
        pretraining_of(model=model, train={"optimizer": "muon"}).run(threading.Event())
