"""Supplies the loop with a pre-training run's model, micro-batches and checkpoints."""

import logging
import math
import threading
from pathlib import Path
from typing import Any

import numpy as np
import torch

from l2tlab.core.attempts import model_folder
from l2tlab.core.errors import UserError, as_permanent
from l2tlab.core.job import Job, Summary
from l2tlab.core.planned_functions import unlisted_files
from l2tlab.core.store import Store
from l2tlab.models.attention import align_heads
from l2tlab.models.batches import MicroBatch
from l2tlab.models.devices import choose_precision
from l2tlab.models.families import family_of, load_model, new_model, writing_family
from l2tlab.models.loading import check_tokens, context_length, final_model, load_tokenizer, quieten
from l2tlab.training import speed
from l2tlab.training.checkpoints import is_intact, save_model
from l2tlab.training.encoders import EncoderBatches
from l2tlab.training.loader import Loader
from l2tlab.training.loop import Trainer, TrainingRun
from l2tlab.training.losses.loading import added_losses
from l2tlab.training.losses.terms import AddedLosses
from l2tlab.training.parallel import ProcessGroup
from l2tlab.training.stages import TRUNK, RunSettings, chosen_settings

log = logging.getLogger(__name__)

# These are the default tokens in a micro-batch. On a CPU, small ones stay in the cache.
_MICRO_TOKENS = {"cpu": 1024, "mps": 4096, "cuda": 16384}


class Pretraining:
    def __init__(self, job: Job[RunSettings], store: Store, group: ProcessGroup) -> None:
        quieten()
        self.job, self.store, self.group, self.folder = job, store, group, store.folder(job.id)
        self.loader = Loader(job, store)
        self.tuned = chosen_settings(job, store)
        self.train = train = self.loader.train.model_copy(update=self.tuned)
        self.tokenizer = store.input_folder(job, "tokenizer") / "tokenizer"
        self.vocabulary = store.summary(job.input("tokenizer"))
        with as_permanent():
            self.encoder = EncoderBatches(job, store, self.loader) if job.settings.encoder else None
            self.model = self._initial_model().to(group.device)
            self.family = family_of(self.model.config)
            self.family.check_attention(self.model, within=train.attention == "within")
            framing = len(self.encoder.opening + self.encoder.closing) if self.encoder else 0
            if train.sequence_length > (limit := context_length(self.model) - framing):
                raise UserError(f"train.sequence_length is above the model's {limit} positions")
            self.added_losses = self._added_losses()

        default_rows = max(1, self._micro_tokens() // train.sequence_length)
        self.micro_rows: int = job.resources["micro_batch"] or default_rows

    def micro_batch_count(self, step: int) -> int:
        # FSDP needs as many micro-batches on every process, so the fewest rows set the count.
        each = self.loader.row_count(step) / self.group.size
        return min(math.floor(each), math.ceil(math.ceil(each) / self.micro_rows))

    def _initial_model(self) -> Any:
        if self.encoder:
            return self.encoder.initial_model()
        if self.job.settings.model:
            return new_model(
                self.job.settings.model, self.vocabulary, self.job.settings.seed_of_weights
            )
        model = load_model(final_model(self.job.input("start"), self.store))
        tokenizer = load_tokenizer(self.tokenizer)
        # Any token may come up in the corpus, but no special one except that which starts a text.
        special = {id for id, token in tokenizer.added_tokens_decoder.items() if token.special}
        ids = set(tokenizer.get_vocab().values()) - special
        check_tokens(model, tokenizer, [self.vocabulary["start_id"], *ids])
        return model

    def _added_losses(self) -> AddedLosses | None:
        if not self.job.settings.losses and self.job.settings.cross_entropy == 1:
            return None
        tokenizer = self.encoder.tokenizer if self.encoder else load_tokenizer(self.tokenizer)
        return added_losses(self.job, self.store, self.model, tokenizer, self.loader)

    def _micro_tokens(self) -> int:
        group, resources = self.group, self.job.resources
        most = _MICRO_TOKENS[group.device.type]
        if group.device.type != "cuda" or resources["activation_checkpointing"]:
            return most
        own = float(torch.cuda.get_device_properties(group.device).total_memory)
        memory = group.total(torch.tensor([own])).item() / group.size  # alike in every process
        precision = choose_precision(self.train.precision, group.device)
        slices = group.size if resources["fsdp"] else 1
        return min(most, speed.tokens_per_pass(self.model, memory, slices, precision))

    def _compiled_steps(self) -> int:
        return self.train.steps_for_compiling

    def is_compiled(self) -> bool:
        if (chosen := self.job.resources.get("compile", "auto")) != "auto":
            return bool(chosen)
        operations = speed.operations_per_token(self.model, self.train.sequence_length)
        work = operations * self._compiled_steps() * self.train.step_tokens
        # Only packed rows keep one shape. Each other shape would be compiled anew.
        return self.family.continues_text and speed.is_worth_compiling(work, self.group.device)

    def run(self, stop: threading.Event) -> Summary:
        train, device = self.train, self.group.device
        operations = speed.operations_per_token(self.model, train.sequence_length)
        if device.type == "cuda":
            align_heads(self.model)
            torch.backends.cuda.enable_cudnn_sdp(self.family.continues_text)  # rows of one shape
        training = TrainingRun(
            model=self.model,
            optimisation=train,
            seed=self.loader.seed,
            names=self.loader.names,
            steps=train.steps,
            schedule_steps=train.schedule_steps,
            step_tokens=train.step_tokens,
            micro_batches=self._micro_batches,
            checkpoint_steps=train.checkpoint_steps,
            at_checkpoint=self._save,
            # The count is known only for a model that is one stack of layers.
            token_operations=operations if self.family.reader(self.model) is self.model else 0,
            is_compiled=self.is_compiled(),
            added_losses=self.added_losses,
            keeps_state=self.job.stage is TRUNK,
        )
        return self._summary(Trainer(training, self.job, self.store, self.group).run(stop))

    def _micro_batches(self, step: int) -> list[MicroBatch]:
        if self.encoder:
            rank, size = self.group.rank, self.group.size
            return self.encoder.micro_batches(step, rank, size, self.micro_batch_count(step))
        return self._packed(step) if self.family.continues_text else self._unpacked(step)

    def _packed(self, step: int) -> list[MicroBatch]:
        batch = self.loader.batch(step, self.group.rank, self.group.size)
        arrays = {"input_ids": batch.ids, "position_ids": batch.positions}
        return [
            MicroBatch(
                {key: array[rows] for key, array in arrays.items() if array is not None},
                *(array[rows] for array in (batch.targets, batch.streams, batch.tokens)),
            )
            for rows in np.array_split(np.arange(len(batch.ids)), self.micro_batch_count(step))
        ]

    def _unpacked(self, step: int) -> list[MicroBatch]:
        """Give each example a row of its own, in a micro-batch with others of about its length."""
        examples = self.loader.examples(step, self.group.rank, self.group.size)
        examples.sort(key=lambda example: len(example.source) + len(example.answer))
        config, micro_batches = self.model.config, []
        family, start = writing_family(config), self.vocabulary["start_id"]
        for numbers in np.array_split(np.arange(len(examples)), self.micro_batch_count(step)):
            some = [examples[number] for number in numbers]
            sources = [family.prompt(example.source, start) for example in some]
            answers = [[*e.answer, *[config.eos_token_id] * e.is_whole] for e in some]
            micro_batches.append(family.answer_batch(sources, answers, [e.stream for e in some]))
        return micro_batches

    def _save(self, step: int) -> dict[str, float]:
        save_model(model_folder(self.folder, step), self.model, self._save_beside_model, self.group)
        return {}

    def _save_beside_model(self, folder: Path) -> None:
        if self.encoder:
            self.encoder.save_beside_model(folder)
        else:
            self.family.save_tokenizer(self.tokenizer, folder)

    def _summary(self, summary: Summary) -> Summary:
        train, earlier = self.train, self.loader.read_earlier
        rows = self.loader.rows_before(train.steps)
        for name, stream in self.loader.streams.items():
            summary["streams"][name] |= {
                "rows": rows[name],
                "new_rows": min(rows[name], max(0, len(stream) - earlier[name])),
                "passes": (earlier[name] + rows[name]) / len(stream),
            }
        summary["checkpoints"] = [
            {"tokens": step * train.step_tokens, "folder": str(model_folder(Path(), step))}
            for step in train.checkpoint_steps
            if step == train.steps or (self.group.is_main and self._is_kept(step))
        ]
        if self.tuned:
            summary["tuned"] = self.tuned
        if self.job.settings.losses:
            summary |= unlisted_files(self.job.local)
        return summary | (self.encoder.summary() if self.encoder and self.group.is_main else {})

    def _is_kept(self, step: int) -> bool:
        """A model that was deleted to free the disk costs a point of the curve, and not the run."""
        folder = model_folder(self.folder, step)
        if not (is_kept := is_intact(folder)):
            log.warning("%s is damaged or gone, so the learning curve lacks that point", folder)
        return is_kept
