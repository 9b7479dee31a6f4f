"""This is the one training loop, which pre-training and fine-tuning share."""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field
from random import Random
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from l2tlab.core.errors import Interrupted, NotFinite, as_permanent
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.core.training_log import LOG_EVERY, append_metrics, roll_back_metrics
from l2tlab.models.batches import IGNORE, MicroBatch
from l2tlab.models.devices import choose_precision, computing_in, device_name
from l2tlab.training import checkpoints
from l2tlab.training.cross_entropy import CrossEntropy
from l2tlab.training.losses.terms import AddedLosses
from l2tlab.training.optimizers import learning_rate, new_optimizer
from l2tlab.training.parallel import ProcessGroup, accumulating, distribute, whole
from l2tlab.training.schema import Optimisation
from l2tlab.training.speed import LayerCompiler, peak_operations

log = logging.getLogger(__name__)

ReadStep = Callable[[int], list[MicroBatch]]  # gives this process's share of a step, counted from 0


@dataclass(frozen=True)
class TrainingRun:
    """This is all that the loop needs to know about a pre-training or fine-tuning run."""

    model: Any
    optimisation: Optimisation
    seed: int
    names: list[str]  # the objectives or fine-tuning tasks, whose losses are logged apart
    steps: int
    schedule_steps: int  # the steps over which the learning rate falls to zero
    step_tokens: int
    micro_batches: ReadStep
    checkpoint_steps: list[int]
    at_checkpoint: Callable[[int], dict[str, float]]  # gives further metrics to log
    token_operations: float = 0  # operations per token, for the MFU; 0 if unknown
    is_compiled: bool = False
    added_losses: AddedLosses | None = None
    keeps_state: bool = False  # whether other runs go on from its last state


def read_ahead(micro_batches: ReadStep, steps: range) -> Iterator[list[MicroBatch]]:
    """Read each step while the one before it is computed, so that a GPU never waits for a disk."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(micro_batches, steps[0])
        for step in steps[1:]:
            ready, coming = coming.result(), reader.submit(micro_batches, step)
            yield ready
        yield coming.result()


@dataclass
class Progress:
    """This is all that a resumed run needs beyond its weights and its optimizer state."""

    step: int = 0
    seconds: float = 0.0
    device_seconds: float = 0.0
    tokens: dict[str, int] = field(default_factory=dict)
    supervised: dict[str, int] = field(default_factory=dict)
    precisions: list[str] = field(default_factory=list)


class Trainer:
    """Trains one model in one process of its process group, resuming from a saved state if any."""

    def __init__(self, training: TrainingRun, job: Job, store: Store, group: ProcessGroup) -> None:
        self.training, self.job, self.group = training, job, group
        self.folder = store.folder(job.id)
        self.precision = choose_precision(training.optimisation.precision, group.device)
        self.loss = CrossEntropy(training.model.eval(), training.is_compiled)
        self.parameters = sum(p.numel() for p in training.model.parameters() if p.requires_grad)
        if training.added_losses:
            training.added_losses.attach(training.model)
        self.model = training.model.train()
        self._terms: dict[str, float] = {}  # the mean of each added loss in the last step
        if job.resources["activation_checkpointing"]:
            self.model.activation_checkpointing_enable({"use_reentrant": False})
        self.compiler = LayerCompiler(self.model) if training.is_compiled else None
        self.distributed = distribute(self.model, group, job.resources["fsdp"])
        self.optimizer = new_optimizer(self.model, training.optimisation, group.device)
        self.progress = Progress()

    def run(self, stop: threading.Event) -> Summary:
        """Train to the end. If `stop` is set first, save and raise `Interrupted`."""
        self._resume()
        training, progress, group = self.training, self.progress, self.group
        saved = logged = time.monotonic()
        logged_step = progress.step
        read = map if group.device.type == "cpu" else read_ahead
        batches = read(training.micro_batches, range(progress.step, training.steps))
        with self._progress_bar() as bar:
            while progress.step < training.steps:
                started = time.monotonic()
                losses, gradient_norm = self._step(next(batches))
                progress.step += 1
                progress.seconds += time.monotonic() - started
                progress.device_seconds += (time.monotonic() - started) * group.size
                bar.update(training.step_tokens)

                at_checkpoint = progress.step in training.checkpoint_steps
                if progress.step % LOG_EVERY == 0 or at_checkpoint:
                    tokens = (progress.step - logged_step) * training.step_tokens
                    speed = tokens / (time.monotonic() - logged)
                    extra_metrics = training.at_checkpoint(progress.step) if at_checkpoint else {}
                    self._log(losses, gradient_norm, speed, extra_metrics)
                    loss = losses[0].sum() / max(1, losses[1].sum())
                    bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
                    logged, logged_step = time.monotonic(), progress.step

                # Signals and clocks differ between processes, which must act as one.
                due = time.monotonic() - saved > 60 * self.job.resources["save_minutes"]
                stopping, due = group.total(torch.tensor([stop.is_set(), due]).float()).tolist()
                if (stopping or due) and progress.step < training.steps:
                    self._save_state()
                    saved = time.monotonic()
                    if stopping:
                        group.wait()
                        raise Interrupted(f"saved and stopped at step {progress.step}")
        if training.keeps_state:
            self._save_state()
        return self._summary()

    def _save_state(self) -> None:
        state = asdict(self.progress)
        checkpoints.save_state(self.folder, self.model, self.optimizer, state, self.group)

    def _step(self, micro_batches: list[MicroBatch]) -> tuple[np.ndarray, float]:
        """Update once, and give each stream's loss and supervised tokens, and the gradient norm."""
        step, group, training = self.progress.step, self.group, self.training
        # Dropout, where a model has it, must not depend on where the run was resumed.
        seed = Random(f"{training.seed} {step} {group.rank}").getrandbits(63)
        # Seeding every kind of device takes as long as a fifth of a tiny model's step.
        (torch.default_generator if group.device.type == "cpu" else torch).manual_seed(seed)
        streams = np.concatenate([one.streams for one in micro_batches])

        def by_stream(per_row: list[np.ndarray]) -> torch.Tensor:
            sums = np.bincount(streams, np.concatenate(per_row), len(training.names))
            return group.total(torch.from_numpy(sums))

        supervised_by_row = [(one.targets != IGNORE).sum(axis=1) for one in micro_batches]
        supervised = by_stream(supervised_by_row).numpy()
        # Gradients are averaged over processes, so the group's size turns that into a sum.
        scale = group.size / max(1, supervised.sum())
        row_losses, terms = self._backward(micro_batches, scale)
        losses = by_stream(row_losses)
        self._terms = self._means(terms, max(1, supervised.sum()))
        clip = training.optimisation.clip or math.inf
        gradient_norm = float(whole(torch.nn.utils.clip_grad_norm_(self.model.parameters(), clip)))
        if not math.isfinite(float(losses.sum()) + gradient_norm):
            raise NotFinite(
                f"the loss or its gradient is not finite at step {step + 1} of {training.steps}. "
                "Lower the learning_rate, or lengthen the warmup."
            )
        for parameters in self.optimizer.param_groups:
            parameters["lr"] = learning_rate(training.optimisation, step, training.schedule_steps)
        self.optimizer.step()
        self.optimizer.zero_grad()
        tokens = by_stream([one.tokens for one in micro_batches])
        for name, seen, taught in zip(training.names, tokens, supervised, strict=True):
            self.progress.tokens[name] = self.progress.tokens.get(name, 0) + int(seen)
            self.progress.supervised[name] = self.progress.supervised.get(name, 0) + int(taught)
        return np.stack([losses.numpy(), supervised]), gradient_norm

    def _backward(
        self, micro_batches: list[MicroBatch], scale: float
    ) -> tuple[list[np.ndarray], list[torch.Tensor]]:
        """Accumulate the gradient, and give each row's cross-entropy and the added losses' sums."""
        device, added, row_losses, terms = self.group.device, self.training.added_losses, [], []
        for one in micro_batches:
            with accumulating(self.distributed, more=one is not micro_batches[-1]):
                with computing_in(self.precision, device):
                    if added:
                        with as_permanent():
                            step = self.progress.step
                            total, by_row, sums = added(self.loss, self.distributed, one, step)
                        terms.append(sums)
                    else:
                        total, by_row = self.loss(self.distributed, one, device)
                (total * scale).backward()
            row_losses.append(by_row)
        return [losses.cpu().numpy() for losses in row_losses], terms

    def _means(self, sums: list[torch.Tensor], supervised: float) -> dict[str, float]:
        if not (added := self.training.added_losses):
            return {}
        means, totals = {}, self.group.total(torch.stack(sums).sum(dim=0)).tolist()
        for term, total in zip(added.terms, totals, strict=True):
            if not math.isfinite(total):
                problem = f"is not finite at step {self.progress.step + 1}"
                raise NotFinite(str(term.function.error(problem)))
            means[f"term_{term.function.name}"] = total / supervised
        return means

    def _resume(self) -> None:
        found = 0
        if self.group.is_main:
            found = checkpoints.latest_state(self.folder)
            roll_back_metrics(self.folder, found)
        if step := int(self.group.total(torch.tensor([found]))):
            log.info("resuming at step %d of %d", step, self.training.steps)
            saved = checkpoints.load_state(self.folder, step, self.model, self.optimizer)
            self.progress = Progress(**saved)
        self.progress.precisions = sorted({*self.progress.precisions, self.precision})

    def _progress_bar(self) -> "tqdm[Any]":
        return tqdm(
            desc=self.job.local["label"],
            total=self.training.steps * self.training.step_tokens,
            initial=self.progress.step * self.training.step_tokens,
            unit="tok",
            unit_scale=True,
            dynamic_ncols=True,
            mininterval=0.5 if sys.stderr.isatty() else 30,
            maxinterval=60,
            disable=not self.group.is_main,
        )

    def _log(
        self,
        losses: np.ndarray,
        gradient_norm: float,
        speed: float,
        extra_metrics: dict[str, float],
    ) -> None:
        if not self.group.is_main:
            return
        (sums, counts), training, step = losses, self.training, self.progress.step
        each = zip(training.names, sums, counts, strict=True)
        record = {
            "step": step,
            "tokens": step * training.step_tokens,
            "loss": sums.sum() / max(1, counts.sum()),
            **{f"loss_{name}": total / count for name, total, count in each if count},
            **self._terms,
            "learning_rate": self.optimizer.param_groups[0]["lr"],
            "gradient_norm": gradient_norm,
            "tokens_per_second": round(speed, 1),
            "time": round(time.time(), 3),
            **extra_metrics,
        }
        if (peak := peak_operations(self.group.device)) and training.token_operations:
            record["mfu"] = round(speed * training.token_operations / (peak * self.group.size), 4)
        append_metrics(self.folder, record)

    def _summary(self) -> Summary:
        training, progress = self.training, self.progress
        return {
            "steps": training.steps,
            "tokens": training.steps * training.step_tokens,
            "parameters": self.parameters,
            "seconds": round(progress.seconds, 2),
            "device_seconds": round(progress.device_seconds, 2),
            "device": device_name(self.group.device),
            "compiled": bool(self.compiler and self.compiler.graphs),
            "processes": self.group.size,
            "precision": "+".join(progress.precisions),
            "streams": {
                name: {"tokens": progress.tokens[name], "supervised": progress.supervised[name]}
                for name in training.names
            },
        }
