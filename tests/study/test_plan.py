"""`l2tlab plan`."""

import itertools
import re

import pytest
import yaml
from helpers import MIXED, PAIRS, RAW, STORE, run_stages, write_file, write_jsonl, write_study

from l2tlab.cli.plan import choose_runs
from l2tlab.study import cost, speeds
from l2tlab.study.graph import plan_at

ARMS = {"raw": RAW, "typo": {"mix": {"raw": 1, "typo": 1}}}


def why(output):
    table = output.partition("why")[2].partition("\n\n")[0]
    return dict(re.split(r"\s{2,}", line.strip()) for line in table.splitlines()[2:])


def test_plan_names_the_cause_of_each_job(l2tlab):
    texts = [{"text": f"Document number {n} is here. It has a few words."} for n in range(200)]
    base = {"arms": ARMS, "corpus": {"files": write_jsonl("corpus.jsonl", texts)}}
    run_stages(write_study(**base))
    assert "0 job(s) to run, 7 reused" in l2tlab("plan", "study.yaml")

    def causes(**edit):
        return why(l2tlab("plan", write_study(**base | edit)))

    runs = ["pretrain raw seed0", "pretrain typo seed0"]
    assert causes(train={"learning_rate": 0.001}) == dict.fromkeys(
        runs, "train.learning_rate: 0.005 -> 0.001"
    )
    assert causes(objectives={"typo": {"rate": 0.2}}) == dict.fromkeys(
        ["generate typo for typo seed0, shard 0", runs[1]],
        "objectives.typo.rate: default -> [0.2, 0.2]",
    )
    assert set(causes(seeds=[0, 5]).values()) == {"new seed 5"}
    assert set(causes(arms=ARMS | {"l2t": MIXED}).values()) == {"new arm l2t"}
    assert causes(evaluate=PAIRS)["evaluate raw seed0 on grammar"] == "new evaluation grammar"
    write_jsonl("corpus.jsonl", texts[1:])
    assert set(causes().values()) == {"the content of corpus.jsonl is new"}


def test_gpu_hours_follow_from_the_speed(l2tlab):
    train = {"tokens": "10B", "sequence_length": 2048, "batch_size": 256}
    study = write_study(
        corpus={"dataset": {"name": "some/corpus"}, "max_bytes": "100GB"},
        model={"preset": "500m", "config": {"hidden_size": 1024, "intermediate_size": 4864}},
        tokenizer={"pretrained": "some/tokenizer"},
        train=train,
        resources={"gpus": 4, "tflops": 100},
    )
    hours = 6 * 445_919_808 * 10e9 / 100e12 / 3600
    assert f"about {hours:.1f} GPU-hours" in l2tlab("plan", study)


def test_runs_that_share_a_gpu_take_less_of_it(l2tlab, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    train = {"tokens": "3.6B", "precision": "auto", "max_passes": 1e9}

    def planned(**resources):
        study = write_study(train=train, seeds=list(range(8)), resources={"gpus": 1, **resources})
        return l2tlab("plan", study)

    assert "about 8 GPU-hours" in (alone := planned(runs_per_gpu=1)) and "share a" not in alone
    assert "about 2 GPU-hours" in (shared := planned()) and "Up to 4 runs share a GPU" in shared
    write_file("site.yaml", "cpus_per_gpu: 32")
    assert "about 1 GPU-hours" in planned()


@pytest.mark.parametrize("has_bf16", [False, True])
def test_a_cpu_is_timed_in_the_precision_that_a_run_will_use(has_bf16, monkeypatch):
    flags = "flags: avx2 avx512_bf16" if has_bf16 else "flags: avx2 f16c"
    monkeypatch.setattr(speeds, "_CPU_INFO", write_file("cpuinfo", flags))
    monkeypatch.setattr(
        speeds, "_measured_rate", lambda _, code: 4e11 if "bfloat16" in code else 1e11
    )

    def hours(precision):
        plan = plan_at(write_study(train={"precision": precision}))
        return cost.device_hours(plan, STORE)[0][plan.runs[0].model]

    assert hours("fp32") / 4 < hours("bf16") < hours("fp32")
    assert hours("auto") == hours("bf16" if has_bf16 else "fp32")


def test_once_runs_were_timed_on_a_cpu_no_other_job_is_guessed_at_the_speed_of_a_gpu():
    arms = {"timed": RAW, "other": RAW | {"train": {"batch_size": 8}}}

    def hours_of_other(resources):
        plan = plan_at(write_study(arms=arms, resources=resources))
        shape = speeds.shape_of(plan.jobs[plan.runs[0].model], plan.jobs)
        speeds.save_timing(STORE, shape, speeds.Timing(1e-4, "CPU"))
        hours, timed_on = cost.device_hours(plan, STORE)
        assert timed_on == {"CPU"}
        return [hours[id] for id in plan.runs[1].ids]

    on_cpu = hours_of_other({"device": "cpu", "gpus": 0})
    assert sum(on_cpu) > 0 and hours_of_other({"device": "auto", "gpus": 1}) == on_cpu


def test_the_rate_in_bf16_is_really_measured():
    (job,) = plan_at(write_study(train={"precision": "bf16"})).trained.values()
    rates = speeds.measured_rates(STORE, [job])
    assert 1e7 < rates.bf16 != rates.fp32


@pytest.fixture
def grid():
    arms = {"raw": RAW, **{name: {"mix": {name: 1}} for name in ("one", "half")}}
    return {"arms": arms, "baseline": "raw", "seeds": [0, 1, 2]}


def chosen(plan, budget):
    hours = {id: float(job.kind == "run") for id, job in plan.jobs.items()}
    return {(run.arm, run.seed) for run in choose_runs(plan, STORE, hours, budget)}


@pytest.mark.parametrize(("budget", "runs"), [(3, 0), (4, 4), (5, 4), (6, 6), (8, 8), (9, 9)])
def test_a_budget_keeps_comparisons_paired(grid, budget, runs):
    found = chosen(plan_at(write_study(**grid)), budget)
    assert len(found) == runs
    assert all(("raw", seed) in found for _, seed in found)


def test_a_budget_counts_finished_runs_as_free_and_shared_ones_once(grid):
    run_stages(write_study(**grid, only={"raw": [0, 2]}))
    grid["arms"]["twin"] = grid["arms"]["one"]
    expected = set(itertools.product(["raw", "one", "twin"], [0, 2]))
    assert chosen(plan_at(write_study(**grid)), 2) == expected


def test_the_choice_for_a_budget_can_be_pasted_into_the_study(grid, l2tlab):
    study = write_study(**grid, resources={"tflops": 1e-6})
    total = float(re.search(r"about ([\d.]+) CPU-hours", l2tlab("plan", study))[1])
    advice = l2tlab("plan", study, "--budget", total * 0.7).partition("add to the study:")[2]
    assert len(plan_at(write_study(**grid, **yaml.safe_load(advice))).runs) == 6


def test_a_pretrained_model_is_sized_by_its_weights():
    (run,) = run_stages(write_study()).runs
    (folder,) = (STORE.folder(run.model) / "checkpoints").iterdir()
    plan = plan_at(write_study(arms={"a": RAW | {"model": {"pretrained": str(folder)}}}))
    guess = plan.jobs[plan.runs[0].model].resources.parameters
    assert guess == pytest.approx(STORE.summary(run.model)["parameters"], rel=0.05)


def test_a_budget_buys_all_the_arms_of_a_contrast_or_none():
    grids = {"g": {"vary": {"task_share": [0.2, 0.8], "train.loss": ["example", "answer"]}}}
    contrasts = {"both": {"grid": "g", "interaction": ["task_share", "train.loss"]}}
    keys = {"grids": grids, "statistics": {"contrasts": contrasts}, "corpus": {"held_out": 0.1}}
    plan = plan_at(write_study(arms={}, seeds=[0, 1, 2], **keys))
    hours = {id: float(id in plan.trained) for id in plan.jobs}
    assert not choose_runs(plan, STORE, hours, 7)
    runs = choose_runs(plan, STORE, hours, 11)
    assert len(runs) == 8 and len({run.seed for run in runs}) == 2
