"""Pre-training and fine-tuning, beside the trainers of transformers."""

import dataclasses
import itertools
import statistics
import threading
import time
from copy import deepcopy
from unittest import mock

import torch
import transformers
from common import STORE, invented_text, prepared, timed

from l2tlab.evaluations.finetuning.labelled.sets import read_items
from l2tlab.evaluations.finetuning.training import FinetuningRun
from l2tlab.models.devices import choose_device, choose_precision
from l2tlab.models.families import load_model, new_model
from l2tlab.training import speed
from l2tlab.training.loader import Loader
from l2tlab.training.parallel import ProcessGroup
from l2tlab.training.pretraining import Pretraining
from l2tlab.training.trainer import Trainer

WARM_STEPS = 2  # not timed, on either side
QUIET = {"report_to": [], "save_strategy": "no", "logging_strategy": "no", "disable_tqdm": True}


class Stopwatch(transformers.TrainerCallback):
    """Times whole steps, with the reading of their batches, on a GPU by the wall."""

    def __init__(self, device):
        self.on_gpu, self.times = device.type == "cuda", []
        self.on_step_end()

    def on_step_end(self, *arguments, **options):
        if self.on_gpu:
            torch.cuda.synchronize()
        self.times.append(time.monotonic() if self.on_gpu else time.process_time())

    @property
    def seconds_per_step(self):
        return statistics.median(b - a for a, b in itertools.pairwise(self.times[WARM_STEPS:]))

    def time_our(self, training):
        step = Trainer.step

        def timed_step(*arguments):
            result = step(*arguments)
            self.on_step_end()
            return result

        with mock.patch.object(Trainer, "step", timed_step):
            training.run(threading.Event())
        return self


def pretrain(preset, device_name, steps):
    device = torch.device(device_name)
    on_gpu, precision = device.type == "cuda", choose_precision("auto", device)
    length, batch, vocabulary = (2048, 32, 32768) if on_gpu else (256, 8, 4096)
    train = {"sequence_length": length, "batch_size": batch, "max_passes": 1000}
    train |= {"optimizer": "adamw", "learning_rate": 3e-4, "packing": "run_on"}  # as the peer has
    job = prepared(
        "run",
        **invented_text(preset, vocabulary),
        train=train | {"tokens": (WARM_STEPS + steps) * length * batch},
        arms={"raw": {"mix": {"raw": 1}}},
    )
    model = new_model(job.settings.model, STORE.summary(job.tokenizer), 0)
    loader, operations = Loader(job, STORE), speed.operations_per_token(model, length)
    rows = [torch.from_numpy(row) for n in range(WARM_STEPS + steps) for row in loader.batch(n).ids]
    # On a GPU, as the authors train: weights in bfloat16, small passes, activations recomputed.
    published = {"gradient_checkpointing": True, "gradient_accumulation_steps": batch // 8}
    arguments = transformers.TrainingArguments(
        per_device_train_batch_size=8,
        num_train_epochs=1,
        bf16=precision == "bf16",
        use_cpu=not on_gpu,
        **QUIET,
        **(published if on_gpu else {}),
    )
    examples = [{"input_ids": row, "labels": row} for row in rows]
    device = choose_device(device_name)  # which tunes the allocator, for both sides alike

    def theirs(compile):
        copy = deepcopy(model.bfloat16() if on_gpu else model)
        chosen, clock = dataclasses.replace(arguments, torch_compile=compile), Stopwatch(device)
        transformers.Trainer(copy, chosen, train_dataset=examples, callbacks=[clock]).train()
        return clock

    def ours(compile):
        resources = dataclasses.replace(job.resources, compile=compile)
        placed = dataclasses.replace(job, resources=resources)
        return Stopwatch(device).time_our(Pretraining(placed, STORE, ProcessGroup(device)))

    # The sides take turns on a CPU, so that a changing load on the host falls on both.
    turns = [(compile, side) for compile in (False, True) for side in (ours, theirs)]
    seconds = [
        [side(compile).seconds_per_step for compile, side in turns]
        for _ in range(1 if on_gpu else 5)
    ]
    medians = [length * batch / statistics.median(one) for one in zip(*seconds, strict=True)]
    speeds = {False: medians[:2], True: medians[2:]}
    for compile in (False, True):
        both = "both compiled" if compile else "both not compiled"
        name = f"Pre-training `{preset}`, {precision}, {both}"
        yield name, "tokens/s", *speeds[compile]
    best, peer = map(max, zip(*speeds.values(), strict=True))
    yield f"Pre-training `{preset}`, each at its best", "tokens/s", best, peer
    if on_gpu:  # the target is twice this peer's speed, and 45% of the peak below
        yield f"`{preset}` against the authors' settings", "tokens/s", best, speeds[False][1]
    rate = speed.peak_operations(device) or matrix_product_rate(precision)
    yield (
        f"`{preset}` against the rate of matrix products",
        "GFLOPS",
        best * operations / 1e9,
        rate / 1e9,
    )


def matrix_product_rate(precision, side=1024):
    """The operations a second of torch's own product of two large matrices, at its fastest."""
    matrix = torch.randn(side, side, dtype=torch.bfloat16 if precision == "bf16" else torch.float32)
    return 2 * side**3 / min(timed(torch.mm, matrix, matrix)[0] for _ in range(100))


def finetune(data, items=192, batch=16, longest=128):
    device = choose_device("cpu")  # which tunes the allocator, for both sides alike
    file = {"files": f"{data}/structure/wnut17/wnut17train.conll.gz"}
    sets = {"train": file | {"limit": items}, "test": {"test": file | {"limit": 96}}}
    tuning = {"epochs": 1, "batch_size": batch, "max_length": longest, "learning_rate": 2e-3}
    job = prepared(
        "finetune",
        arms={"t5": {"model": {"pretrained": "google-t5/t5-small"}}},
        finetune={"ner": {"task": "ner", **sets, **tuning}},
    )
    training = FinetuningRun(job, STORE, ProcessGroup(device))
    examples = [
        {"input_ids": row.inputs["input_ids"], "labels": row.targets} for row in training.rows
    ]
    arguments = transformers.Seq2SeqTrainingArguments(
        per_device_train_batch_size=batch,
        per_device_eval_batch_size=32,
        num_train_epochs=1,
        bf16=choose_precision("auto", device) == "bf16",
        use_cpu=True,
        predict_with_generate=True,
        generation_max_length=longest + 1,
        **QUIET,
    )

    model, tokenizer = load_model(training.source), training.learner.tokenizer
    padding = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    theirs, _ = timed(transformers.Seq2SeqTrainer(model, arguments, padding, examples).train)
    clock = Stopwatch(device).time_our(training)
    ours = clock.times[-1] - clock.times[0]  # like theirs, without saving the model
    yield "Fine-tuning t5-small", "items/s", items / ours, items / theirs

    # Both decode with the same weights, and so have as much to write.
    training.learner.model.eval()
    arguments = dataclasses.replace(arguments, bf16=False)  # as we decode
    read = read_items(STORE.folder(*job.train["ner"]))
    decoding, _ = timed(training.learner.answer, read, training.rows)
    inputs = [{"input_ids": example["input_ids"]} for example in examples]
    padding = transformers.DataCollatorWithPadding(tokenizer)
    peer = transformers.Seq2SeqTrainer(training.learner.model, arguments, padding)
    their_decoding, _ = timed(peer.predict, inputs)
    yield "Decoding t5-small", "items/s", items / decoding, items / their_decoding
    yield "Both", "items/s", items / (ours + decoding), items / (theirs + their_decoding)
