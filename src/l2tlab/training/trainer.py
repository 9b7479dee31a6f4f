"""The one training loop, which pre-training and fine-tuning share."""

import logging
import math
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from l2tlab.core.attempts import LOG_EVERY, Metrics, append_metrics
from l2tlab.core.errors import Interrupted, NotFinite, as_permanent
from l2tlab.core.gpus import jobs_on_this_gpu
from l2tlab.core.job import Job, Summary
from l2tlab.core.plugins.functions import NamedFunction
from l2tlab.core.store import Store
from l2tlab.models.batches import IGNORE, MicroBatch
from l2tlab.models.devices import choose_precision, deterministic_kernels, device_name
from l2tlab.training.checkpoints import Progress, resume, save_state
from l2tlab.training.cross_entropy import CrossEntropy
from l2tlab.training.graphs import GraphedUpdate
from l2tlab.training.losses.terms import AddedLosses
from l2tlab.training.optimizers import OwnOptimizer, learning_rate, new_optimizer
from l2tlab.training.parallel import ProcessGroup, accumulating, distribute, gathered
from l2tlab.training.schema import Optimisation
from l2tlab.training.speed import LayerCompiler, peak_operations, read_ahead

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class TrainingRun:
    """All that the loop needs to know about a pre-training or fine-tuning run."""

    label: str  # names its progress bar
    model: Any
    optimisation: Optimisation
    seed: int
    names: list[str]  # the objectives or fine-tuning tasks, whose losses are logged apart
    steps: int
    schedule_steps: int  # the steps over which the learning rate falls to zero
    step_tokens: int
    micro_batches: Callable[[int], list[MicroBatch]]  # this process's share of a step, from step 0
    checkpoint_steps: list[int]
    at_checkpoint: Callable[[int], dict[str, float]]  # gives further metrics to log
    token_operations: float = 0  # operations per token, for the MFU; 0 if unknown
    is_compiled: bool = False
    is_graphed: bool = False  # whether to try CUDA graphs, which need steps of a few shapes
    added_losses: AddedLosses | None = None
    own_optimizer: NamedFunction | None = None
    keeps_state: bool = False  # whether other runs go on from its last state


class StepResult(NamedTuple):
    """What an update leaves. Its `outcome` stays on the device until it is logged or saved."""

    step: int  # counted from 1
    outcome: torch.Tensor  # each row's cross-entropy, each added loss's sum, the gradient's norm
    streams: np.ndarray  # that of each row
    supervised: np.ndarray  # each stream's count of positions that carry loss, over all processes
    rate: float


class Trainer:
    """Trains one model in one process of its process group, resuming from a saved state if any."""

    def __init__(self, training: TrainingRun, job: Job, store: Store, group: ProcessGroup) -> None:
        self.training, self.job, self.store, self.group = training, job, store, group
        self.folder = store.folder(job.id)
        self.precision = choose_precision(training.optimisation.precision, group.device)
        self.cross_entropy = CrossEntropy(training.model.eval(), training.is_compiled)
        self.parameters = sum(p.numel() for p in training.model.parameters() if p.requires_grad)
        if training.added_losses:
            training.added_losses.attach(training.model)
        self.model = training.model.train()
        if job.resources.activation_checkpointing:
            self.model.gradient_checkpointing_enable({"use_reentrant": False})
        self.compiler = LayerCompiler(self.model) if training.is_compiled else None
        own, rate = None, training.optimisation.learning_rate
        if training.own_optimizer:  # it may freeze parameters, which must be known to `distribute`
            with as_permanent():
                own = OwnOptimizer(training.own_optimizer, self.model, rate, training.seed)
        is_bf16 = self.precision == "bf16" and not training.added_losses
        self.distributed = distribute(self.model, group, job.resources.fsdp, is_bf16)
        self.optimizer = own or new_optimizer(
            self.model, training.optimisation, self.precision, training.is_graphed
        )
        self.graphed = (
            GraphedUpdate(self._replayable, self.optimizer) if training.is_graphed else None
        )
        self.progress = Progress()
        self._unread: list[StepResult] = []

    def run(self, stop: threading.Event) -> Summary:
        """Train to the end. If `stop` is set first, save and raise `Interrupted`."""
        training, group = self.training, self.group
        self.progress = progress = resume(self.folder, self.model, self.optimizer, group)
        if progress.step:
            log.info("resuming at step %d of %d", progress.step, training.steps)
        progress.precisions = sorted({*progress.precisions, self.precision})
        saved = logged = time.monotonic()
        logged_step = progress.step
        read = map if group.device.type == "cpu" else read_ahead
        batches = read(training.micro_batches, range(progress.step, training.steps))
        with self._progress_bar() as bar, deterministic_kernels(self.job.resources.deterministic):
            while progress.step < training.steps:
                self.step(next(batches))
                bar.update(training.step_tokens)
                # Signals and clocks differ between processes, which must act as one.
                due = time.monotonic() - saved > 60 * self.job.resources.save_minutes
                stopping, due = group.total(torch.tensor([stop.is_set(), due]).float()).tolist()
                saves = (stopping or due) and progress.step < training.steps
                at_checkpoint = progress.step in training.checkpoint_steps
                logs = progress.step % LOG_EVERY == 0 or at_checkpoint
                if not (logs or saves or progress.step == training.steps):
                    continue

                metrics, seconds = self._read_results(), time.monotonic() - logged
                progress.seconds += seconds
                sharing = jobs_on_this_gpu(self.store) if self.job.resources.gpus else 1
                progress.device_seconds += seconds * group.size / sharing
                if logs:
                    speed = (progress.step - logged_step) * training.step_tokens / seconds
                    extra_metrics = training.at_checkpoint(progress.step) if at_checkpoint else {}
                    if group.is_main:
                        self._log(metrics, speed, extra_metrics)
                    bar.set_postfix_str(f"loss {metrics['loss']:.3f}", refresh=False)
                if saves:
                    save_state(self.folder, self.model, self.optimizer, progress, group)
                    saved = time.monotonic()
                    if stopping:
                        group.wait()
                        raise Interrupted(f"saved and stopped at step {progress.step}")
                logged, logged_step = time.monotonic(), progress.step
        if training.keeps_state:
            save_state(self.folder, self.model, self.optimizer, progress, group)
        return self._summary()

    def step(self, micro_batches: list[MicroBatch]) -> StepResult:
        """Start one update from this process's share of a batch. Every process must call this."""
        training, progress, group = self.training, self.progress, self.group
        # Dropout, where a model has it, must not depend on where the run was resumed.
        seed = Random(f"{training.seed} {progress.step} {group.rank}").getrandbits(63)
        # Seeding every kind of device takes as long as a fifth of a tiny model's step.
        torch.default_generator.manual_seed(seed)
        if group.device.type != "cpu":
            torch.get_device_module(group.device).manual_seed(seed)
        streams = np.concatenate([batch.streams for batch in micro_batches])
        scored = [(batch.targets != IGNORE).sum(axis=1) for batch in micro_batches]
        supervised = self._by_stream(streams, np.concatenate(scored))
        # The loss is a mean over the supervised positions of all passes and processes. Gradients
        # are averaged over processes, so the group's size turns that into a sum.
        scale = group.size / max(1, supervised.sum())
        rate = learning_rate(training.optimisation, progress.step, training.schedule_steps)
        if self.graphed:
            outcome = self.graphed(micro_batches, np.array([scale, rate], np.float32))
        else:
            outcome = self._gradients(micro_batches, scale)
        result = StepResult(progress.step + 1, outcome, streams, supervised, rate)
        self._unread.append(result)
        if self.job.functions:  # a user's code must not be blamed for numbers that are not finite
            self._metrics(result, outcome.cpu())
        if not self.graphed:
            self._update(rate)

        progress.step += 1
        tokens = self._by_stream(streams, np.concatenate([one.tokens for one in micro_batches]))
        for name, seen, taught in zip(training.names, tokens, supervised, strict=True):
            progress.tokens[name] = progress.tokens.get(name, 0) + int(seen)
            progress.supervised[name] = progress.supervised.get(name, 0) + int(taught)
        return result

    def _by_stream(self, streams: np.ndarray, per_row: np.ndarray) -> np.ndarray:
        sums = np.bincount(streams, per_row, len(self.training.names))
        return self.group.total(torch.from_numpy(sums)).numpy()

    def _gradients(self, micro_batches: list[MicroBatch], scale: Any) -> torch.Tensor:
        """Leave the clipped gradient in the parameters, and give the step's `outcome`."""
        row_losses, term_sums = [], []
        for batch in micro_batches:
            with accumulating(self.distributed, more=batch is not micro_batches[-1]):
                total, by_row, by_term = self._loss(batch)
                (total * scale).backward()
            row_losses.append(by_row)
            term_sums.append(by_term)
        clip = self.training.optimisation.clip or math.inf
        norm = gathered(torch.nn.utils.clip_grad_norm_(self.model.parameters(), clip))
        return torch.cat([*row_losses, torch.stack(term_sums).sum(dim=0), norm[None]])

    def _update(self, rate: Any) -> None:
        if isinstance(self.optimizer, OwnOptimizer):
            self.optimizer.update(rate, self.progress.step)
            return
        for parameters in self.optimizer.param_groups:
            parameters["lr"] = rate
        self.optimizer.step()
        self.optimizer.zero_grad()

    def _replayable(self, micro_batches: list[MicroBatch], numbers: torch.Tensor) -> torch.Tensor:
        """A whole update, which takes all that differs between steps from tensors."""
        scale, rate = numbers
        outcome = self._gradients(micro_batches, scale)
        self._update(rate)
        return outcome

    def _loss(self, batch: MicroBatch) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """The summed loss of one pass, each row's cross-entropy, and each added loss's sum."""
        # Whatever the precision, the weights and the optimizer's state stay in float32.
        with torch.autocast(self.group.device.type, torch.bfloat16, self.precision == "bf16"):
            if added := self.training.added_losses:
                with as_permanent():
                    return added(self.cross_entropy, self.distributed, batch, self.progress.step)
            total, by_row = self.cross_entropy(self.distributed, batch, self.group.device)
            return total, by_row, by_row[:0]

    def _read_results(self) -> Metrics:
        """Wait for the device, check each update since the last call, and describe the newest."""
        results, self._unread = self._unread, []
        outcomes = torch.cat([one.outcome for one in results]).cpu()
        each = outcomes.split([len(one.outcome) for one in results])
        return list(map(self._metrics, results, each))[-1]

    def _metrics(self, result: StepResult, outcome: torch.Tensor) -> Metrics:
        training, rows, count = self.training, len(result.streams), max(1, result.supervised.sum())
        losses, norm = self._by_stream(result.streams, outcome[:rows].numpy()), float(outcome[-1])
        each = zip(training.names, losses, result.supervised, strict=True)
        metrics = {"loss": float(losses.sum() / count)}
        metrics |= {f"loss_{name}": total / scored for name, total, scored in each if scored}
        if added := training.added_losses:
            totals = self.group.total(outcome[rows:-1].clone()).tolist()
            for term, total in zip(added.terms, totals, strict=True):
                if not math.isfinite(total):
                    problem = f"is not finite at step {result.step}"
                    raise NotFinite(str(term.function.error(problem)))
                metrics[f"term_{term.function.name}"] = total / count
        if not math.isfinite(metrics["loss"] + norm):
            raise NotFinite(
                f"the loss or its gradient is not finite at step {result.step} of "
                f"{training.steps}. Lower the learning_rate, or lengthen the warmup."
            )
        return metrics | {"learning_rate": result.rate, "gradient_norm": norm}

    def _progress_bar(self) -> "tqdm[Any]":
        return tqdm(
            desc=self.training.label,
            total=self.training.steps * self.training.step_tokens,
            initial=self.progress.step * self.training.step_tokens,
            unit="tok",
            unit_scale=True,
            dynamic_ncols=True,
            mininterval=0.5 if sys.stderr.isatty() else 30,
            maxinterval=60,
            disable=not self.group.is_main,
        )

    def _log(self, metrics: Metrics, speed: float, extra_metrics: dict[str, float]) -> None:
        training, step = self.training, self.progress.step
        record = {
            "step": step,
            "tokens": step * training.step_tokens,
            **metrics,
            "tokens_per_second": round(speed, 1),
            "time": round(time.time(), 3),
            **extra_metrics,
        }
        if (peak := peak_operations(self.group.device)) and training.token_operations:
            record["mfu"] = round(speed * training.token_operations / (peak * self.group.size), 4)
        append_metrics(self.folder, record)

    def _summary(self) -> Summary:
        training, progress = self.training, self.progress
        of_graphs = {"replayed_steps": self.graphed.replays} if self.graphed else {}
        return of_graphs | {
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
