"""The training loop."""

import logging
import math
import sys
import threading
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
import torch
from torch.nn.functional import cross_entropy
from tqdm import tqdm

from l2tlab.artifacts.job import Job
from l2tlab.artifacts.metrics import append_metrics, roll_back_metrics
from l2tlab.artifacts.store import Store
from l2tlab.cluster.attempts import Hopeless, Interrupted
from l2tlab.errors import UserError
from l2tlab.streams.batches import IGNORE, Batch, Loader
from l2tlab.study.schema import Train
from l2tlab.training import checkpoints
from l2tlab.training.devices import Team, choose_precision, computing_in, device_name
from l2tlab.training.models import check_attention, context_length, load_model, new_model, quieten
from l2tlab.training.parallel import accumulating, distribute, whole

log = logging.getLogger(__name__)

_LOG_EVERY = 10
# Tokens in a micro-batch, unless the study says. On a CPU, small ones stay in the cache.
_MICRO_TOKENS = {"cpu": 512, "mps": 4096, "cuda": 16384}


@dataclass
class Progress:
    """All that a resumed run needs beyond its weights and optimiser."""

    step: int = 0
    seconds: float = 0.0
    device_seconds: float = 0.0
    tokens: dict[str, int] = field(default_factory=dict)
    supervised: dict[str, int] = field(default_factory=dict)
    precisions: list[str] = field(default_factory=list)


def learning_rate(train: Train, step: int) -> float:
    """Linear warm-up, then a cosine to zero. Steps count from 0, and none has a rate of 0."""
    total = math.ceil((train.schedule_tokens or train.tokens) / train.step_tokens)
    warmup = round(train.warmup * total)
    if step < warmup:
        return train.learning_rate * (step + 1) / warmup
    return train.learning_rate * (1 + math.cos(math.pi * (step - warmup) / (total - warmup))) / 2


class Trainer:
    def __init__(self, job: Job, store: Store, team: Team) -> None:
        quieten()
        self.job, self.team, self.folder = job, team, store.folder(job.id)
        self.tokenizer = store.input_folder(job, "tokenizer") / "tokenizer"
        self.loader = Loader(job, store)
        self.train = self.loader.train
        self.precision = choose_precision(self.train.precision, team.device)
        default_rows = max(1, _MICRO_TOKENS[team.device.type] // self.train.sequence_length)
        self.micro_batch = job.resources["micro_batch"] or default_rows

        try:
            self.model = _initial_model(job, store).to(team.device)
            if self.train.sequence_length > (limit := context_length(self.model)):
                raise UserError(f"train.sequence_length is above the model's {limit} positions")
            check_attention(self.model, within=self.train.attention == "within")
        except UserError as error:
            raise Hopeless(str(error)) from error
        self.parameters = self.model.num_parameters()
        self.model.train()
        if job.resources["activation_checkpointing"]:
            self.model.activation_checkpointing_enable({"use_reentrant": False})
        self.distributed = distribute(self.model, team, job.resources["fsdp"])
        self.optimizer = _optimizer(self.model, self.train, team.device)
        self.progress = Progress()

    def run(self, stop: threading.Event) -> dict[str, Any]:
        """Train to the end. If `stop` is set first, save and raise `Interrupted`."""
        self._resume()
        train, progress, team = self.train, self.progress, self.team
        saved = logged = time.monotonic()
        logged_step = progress.step
        with self._progress_bar() as bar:
            while progress.step < train.steps:
                started = time.monotonic()
                losses, gradient_norm = self._step()
                progress.step += 1
                progress.seconds += time.monotonic() - started
                progress.device_seconds += (time.monotonic() - started) * team.size
                bar.update(train.step_tokens)

                at_checkpoint = progress.step in train.checkpoint_steps
                if progress.step % _LOG_EVERY == 0 or at_checkpoint:
                    tokens = (progress.step - logged_step) * train.step_tokens
                    self._log(losses, gradient_norm, tokens / (time.monotonic() - logged))
                    loss = losses[0].sum() / max(1, losses[1].sum())
                    bar.set_postfix_str(f"loss {loss:.3f}", refresh=False)
                    logged, logged_step = time.monotonic(), progress.step
                if at_checkpoint:
                    folder = checkpoints.model_folder(self.folder, progress.step)
                    checkpoints.save_model(folder, self.model, self.tokenizer, team)

                # Signals and clocks differ between processes, which must act as one.
                due = time.monotonic() - saved > 60 * self.job.resources["save_minutes"]
                stopping, due = team.total(torch.tensor([stop.is_set(), due]).float()).tolist()
                if (stopping or due) and progress.step < train.steps:
                    state = asdict(progress)
                    checkpoints.save_state(self.folder, self.model, self.optimizer, state, team)
                    saved = time.monotonic()
                    if stopping:
                        team.wait()
                        raise Interrupted(f"saved and stopped at step {progress.step}")
        return self._summary()

    def _step(self) -> tuple[np.ndarray, float]:
        """One update. Gives each stream's summed loss and supervised tokens, and the norm."""
        step, team, names = self.progress.step, self.team, self.loader.names
        # Dropout, where a model has it, must not depend on where the run was resumed.
        torch.manual_seed(Random(f"{self.loader.seed} {step} {team.rank}").getrandbits(63))
        batch = self.loader.batch(step, team.rank, team.size)

        def by_stream(per_row: np.ndarray) -> torch.Tensor:
            return team.total(torch.from_numpy(np.bincount(batch.streams, per_row, len(names))))

        supervised = by_stream((batch.targets != IGNORE).sum(axis=1)).numpy()
        # Gradients are averaged over processes, so the team's size turns that into a sum.
        losses = by_stream(self._backward(batch, scale=team.size / max(1, supervised.sum())))
        clip = self.train.clip or math.inf
        gradient_norm = float(whole(torch.nn.utils.clip_grad_norm_(self.model.parameters(), clip)))
        if not math.isfinite(float(losses.sum()) + gradient_norm):
            raise Hopeless(
                f"the loss or its gradient is not finite at step {step + 1} of {self.train.steps}. "
                "Lower train.learning_rate, or lengthen train.warmup."
            )
        for group in self.optimizer.param_groups:
            group["lr"] = learning_rate(self.train, step)
        self.optimizer.step()
        self.optimizer.zero_grad()
        for name, seen, taught in zip(names, by_stream(batch.tokens), supervised, strict=True):
            self.progress.tokens[name] = self.progress.tokens.get(name, 0) + int(seen)
            self.progress.supervised[name] = self.progress.supervised.get(name, 0) + int(taught)
        return np.stack([losses.numpy(), supervised]), gradient_norm

    def _backward(self, batch: Batch, scale: float) -> np.ndarray:
        """Accumulate the gradient of the summed loss, and give the loss of each row."""
        # FSDP needs as many passes on every process. The one with the fewest rows sets the count.
        fewest = self.train.batch_size // self.team.size
        most = math.ceil(self.train.batch_size / self.team.size)
        passes = min(fewest, math.ceil(most / self.micro_batch))
        row_losses = []
        for number, rows in enumerate(np.array_split(np.arange(len(batch.ids)), passes), start=1):
            arrays = {"input_ids": batch.ids, "position_ids": batch.positions}
            inputs = {key: self._tensor(a[rows]) for key, a in arrays.items() if a is not None}
            targets = self._tensor(batch.targets[rows])
            with accumulating(self.distributed, more=number < passes):
                with computing_in(self.precision, self.team.device):
                    logits = self.distributed(**inputs, use_cache=False).logits
                loss = cross_entropy(
                    logits.flatten(0, 1).float(), targets.flatten(), reduction="none"
                )
                (loss.sum() * scale).backward()
            row_losses.append(loss.detach().view_as(targets).sum(dim=1))
        return torch.cat(row_losses).cpu().numpy()

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self.team.device)

    def _resume(self) -> None:
        found = 0
        if self.team.leads:
            found = checkpoints.latest_state(self.folder)
            roll_back_metrics(self.folder, found)
        if step := int(self.team.total(torch.tensor([found]))):
            log.info("resuming at step %d of %d", step, self.train.steps)
            saved = checkpoints.load_state(self.folder, step, self.model, self.optimizer)
            self.progress = Progress(**saved)
        self.progress.precisions = sorted({*self.progress.precisions, self.precision})

    def _progress_bar(self) -> "tqdm[Any]":
        return tqdm(
            desc=self.job.local["label"],
            total=self.train.steps * self.train.step_tokens,
            initial=self.progress.step * self.train.step_tokens,
            unit="tok",
            unit_scale=True,
            dynamic_ncols=True,
            mininterval=0.5 if sys.stderr.isatty() else 30,
            maxinterval=60,
            disable=not self.team.leads,
        )

    def _log(self, losses: np.ndarray, gradient_norm: float, speed: float) -> None:
        if not self.team.leads:
            return
        sums, counts = losses
        each = zip(self.loader.names, sums, counts, strict=True)
        record = {
            "step": self.progress.step,
            "tokens": self.progress.step * self.train.step_tokens,
            "loss": sums.sum() / max(1, counts.sum()),
            **{f"loss_{name}": total / count for name, total, count in each if count},
            "learning_rate": learning_rate(self.train, self.progress.step - 1),
            "gradient_norm": gradient_norm,
            "tokens_per_second": round(speed, 1),
            "time": round(time.time(), 3),
        }
        append_metrics(self.folder, record)

    def _summary(self) -> dict[str, Any]:
        train, progress, earlier = self.train, self.progress, self.loader.read_earlier
        rows = self.loader.schedule.rows_before(train.steps * train.batch_size)
        return {
            "steps": train.steps,
            "tokens": train.steps * train.step_tokens,
            "parameters": self.parameters,
            "seconds": round(progress.seconds, 2),
            "device_seconds": round(progress.device_seconds, 2),
            "device": device_name(self.team.device),
            "processes": self.team.size,
            "precision": "+".join(progress.precisions),
            "streams": {
                name: {
                    "tokens": progress.tokens[name],
                    "supervised": progress.supervised[name],
                    "rows": rows[name],
                    "new_rows": min(rows[name], max(0, len(stream) - earlier[name])),
                    "passes": (earlier[name] + rows[name]) / len(stream),
                }
                for name, stream in self.loader.streams.items()
            },
            "checkpoints": [
                {
                    "tokens": step * train.step_tokens,
                    "folder": str(checkpoints.model_folder(Path(), step)),
                }
                for step in train.checkpoint_steps
                if step == train.steps or (self.team.leads and self._is_kept(step))
            ],
        }

    def _is_kept(self, step: int) -> bool:
        """A model that was deleted to free the disk costs a point of the curve, and not the run."""
        folder = checkpoints.model_folder(self.folder, step)
        if not (is_intact := checkpoints.is_intact(folder)):
            log.warning("%s is damaged or gone, so the learning curve lacks that point", folder)
        return is_intact


def _initial_model(job: Job, store: Store) -> Any:
    if "start" in job.inputs:
        final = store.summary(job.inputs["start"][0])["checkpoints"][-1]["folder"]
        return load_model(store.input_folder(job, "start") / final)
    vocabulary = store.summary(job.inputs["tokenizer"][0])
    return new_model(job.settings["model"], vocabulary, job.settings["seed"])


def _optimizer(model: torch.nn.Module, train: Train, device: torch.device) -> torch.optim.AdamW:
    """Biases and normalisation gains are not decayed."""
    groups: list[dict[str, Any]] = [
        {"params": [p for p in model.parameters() if p.ndim > 1]},
        {"params": [p for p in model.parameters() if p.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(
        groups,
        betas=train.betas,
        eps=train.epsilon,
        weight_decay=train.weight_decay,
        fused=device.type != "mps",
    )
