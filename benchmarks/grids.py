"""Many small runs: a study beside a script that loops, and seeds stacked into one model."""

import copy
import json
import os
import sys
from pathlib import Path

import torch
import transformers
import yaml
from common import GPU, STORE, data_folder, invented_text, prepared
from studies import processor_seconds, with_all_cores
from trainers import QUIET, Stopwatch

from l2tlab.evaluations.minimal_pairs.pairs import read_pairs
from l2tlab.models.attention import use_fast_attention
from l2tlab.models.devices import choose_device, choose_precision
from l2tlab.models.families import new_model
from l2tlab.study.graph import plan_at
from l2tlab.training.parallel import ProcessGroup
from l2tlab.training.pretraining import Pretraining

# Both sides train with AdamW, since torch's Muon computes in bf16, which is slow on most CPUs.
ADAMW = {"optimizer": "adamw", "learning_rate": 3e-3, "packing": "run_on", "decay": "linear"}
RAW = {"raw": {"mix": {"raw": 1}}}


def _fresh_environment(side):
    """With all cores, and with no compiled code from before."""
    return with_all_cores() | {"TORCHINDUCTOR_CACHE_DIR": str(Path(f"compiled-{side}").absolute())}


def _wall_seconds(study):
    """From the command to the report."""
    Path("study.yaml").write_text(yaml.safe_dump({"study": "bench", **study}, sort_keys=False))
    return processor_seconds(["l2tlab", "run", "study.yaml"], env=_fresh_environment("ours"))[1]


def eight_seeds(seeds=8, tokens=500_000):
    data, shape = data_folder(), {"tokens": tokens, "batch_size": 12, "sequence_length": 128}
    text, pairs = data / "corpus", data / "blimp/data"
    ours = _wall_seconds(
        {
            "corpus": {"files": f"{text}/*.jsonl.gz", "max_bytes": "5MB", "held_out": 0},
            "tokenizer": {"train": {"vocab_size": 4096}},
            "train": ADAMW | shape,
            "resources": {"gpus": 0},
            "seeds": list(range(seeds)),
            "arms": RAW,
            "evaluate": {"blimp": {"files": f"{pairs}/*"}},
        }
    )
    plan = plan_at(Path("results/bench"))
    task = shape | {"seeds": seeds, "model": plan.jobs[plan.runs[0].model].settings.model}
    sentences = [
        one for pair in read_pairs(sorted(pairs.glob("*"))) for one in (pair.good, pair.bad)
    ]
    task |= {"text": sorted(map(str, text.glob("*.jsonl.gz"))), "sentences": sentences}
    Path("task.json").write_text(json.dumps(task))
    paths = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    variables = _fresh_environment("theirs") | {"PYTHONPATH": paths}
    output, theirs, _ = processor_seconds(["looping_script", "task.json"], env=variables)
    parts, cores = json.loads(output.splitlines()[-1]), len(os.sched_getaffinity(0))
    yield f"{seeds} seeds of `tiny`, from text to BLiMP", "seconds", ours, theirs - parts["trials"]
    print("The script:", parts, file=sys.stderr)
    for name, rule in (("training", "pretrain"), ("scoring", "evaluate")):
        jobs = (STORE.manifest(id) for id, job in plan.jobs.items() if job.rule == rule)
        busy = sum(job["finished"] - job["started"] for job in jobs) / cores
        yield f"Of that, {name}", "seconds", busy, parts[name]


def gpu_grid():
    """The peer counts as its best setting's steps alone, without starting, compiling or scoring."""
    seeds, tokens = (32, 20_000_000) if GPU == "cuda" else (2, 8192 * 4)
    train = {"tokens": tokens, "batch_size": 32, "sequence_length": 256, "max_passes": 1e4}
    study = invented_text("tiny", 4096) | {"train": ADAMW | train, "resources": {"device": GPU}}
    arms = RAW | {"l2t": {"mix": {"raw": 0.5, "l2t": 0.5}}}
    questions = {"baseline": "raw", "evaluate": {"grammar": {"dataset": "grammar", "limit": 100}}}
    ours = _wall_seconds(study | questions | {"arms": arms, "seeds": list(range(seeds))})
    plan, device = plan_at(Path("results/bench")), choose_device(GPU)
    job = plan.jobs[plan.runs[0].model]
    model = new_model(job.settings.model, STORE.summary(job.tokenizer), 0)
    steps = min(300, job.settings.train.steps)
    rows = [{"input_ids": row, "labels": row} for row in torch.randint(4096, (32 * steps, 256))]

    def step_seconds(**settings):
        arguments = transformers.TrainingArguments(
            per_device_train_batch_size=32,
            num_train_epochs=1,
            bf16=choose_precision("auto", device) == "bf16",
            use_cpu=GPU == "cpu",
            logging_nan_inf_filter=False,
            **QUIET | settings,
        )
        clock = Stopwatch(device)
        transformers.Trainer(
            copy.deepcopy(model), arguments, train_dataset=rows, callbacks=[clock]
        ).train()
        return clock.seconds_per_step

    modes = ["default", "reduce-overhead"] if GPU == "cuda" else []
    best = min([step_seconds(), *(step_seconds(torch_compile_mode=mode) for mode in modes)])
    theirs = len(plan.runs) * job.settings.train.steps * best
    yield f"{len(plan.runs)} runs of `tiny`, to the verdict", "seconds", ours, theirs


def stacked_seeds(device_name, seeds=8, steps=10):
    """One vmapped model for all seeds, beside l2tlab's own step for each of them in turn."""
    device = choose_device(device_name)
    rows, length = (32, 256) if device.type == "cuda" else (12, 128)
    train = ADAMW | {"batch_size": rows, "sequence_length": length, "max_passes": 1e4}
    train["tokens"] = (2 + steps) * rows * length
    for label, config in [
        ("`tiny`", {}),
        ("a width of 32", {"hidden_size": 32, "intermediate_size": 64}),
    ]:
        study = invented_text("tiny", 400 if config else 4096, **config)
        job = prepared("run", **study, train=train, arms=RAW)
        alone = Stopwatch(device).time_our(Pretraining(job, STORE, ProcessGroup(device)))
        clock, first = _stacked(job, seeds, device, 2 + steps)
        is_independent = torch.equal(first, _stacked(job, 2, device, 2 + steps)[1])
        bits = "the same bits" if is_independent else "other bits"
        speeds = (
            rows * length * seeds / clock.seconds_per_step,
            rows * length / alone.seconds_per_step,
        )
        yield f"{seeds} seeds stacked, {label} ({bits} as with 2)", "tokens/s", *speeds


def _stacked(job, seeds, device, steps):
    """The clock of the steps, and the weights with which the first seed ends."""
    vocabulary, train = STORE.summary(job.tokenizer), job.settings.train
    models = [new_model(job.settings.model, vocabulary, seed).to(device) for seed in range(seeds)]
    use_fast_attention(models[0], needs_masks=False)
    weights, _ = torch.func.stack_module_state(models)
    optimizer = torch.optim.AdamW(weights.values(), fused=True)
    shape, clock = (train.batch_size, train.sequence_length), Stopwatch(device)

    def loss(weights, ids):
        output = torch.func.functional_call(models[0], weights, ids, {"use_cache": False})
        return torch.nn.functional.cross_entropy(
            output.logits.flatten(0, 1), ids.roll(-1).flatten()
        )

    generators = [torch.Generator().manual_seed(seed) for seed in range(seeds)]
    for _ in range(steps):
        ids = torch.stack([torch.randint(400, shape, generator=one) for one in generators])
        with torch.autocast(
            device.type, torch.bfloat16, choose_precision("auto", device) == "bf16"
        ):
            torch.func.vmap(loss)(weights, ids.to(device)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        clock.on_step_end()
    return clock, torch.cat([one[0].flatten() for one in weights.values()])
