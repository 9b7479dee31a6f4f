"""Sets up a pre-training run: its model, the loader that feeds it, and what is saved of it."""

import logging
import threading
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForTokenClassification, PreTrainedModel

from l2tlab.core.attempts import model_folder
from l2tlab.core.errors import UserError, as_permanent
from l2tlab.core.job import Summary
from l2tlab.core.plugins.planning import load_planned, unlisted_files
from l2tlab.core.plugins.user_code import start_watching
from l2tlab.core.store import Store
from l2tlab.models import attention, loading
from l2tlab.models.batches import MicroBatch
from l2tlab.models.devices import choose_precision
from l2tlab.models.families import as_hybrid, family_of, family_to_build, load_model, saved_family
from l2tlab.models.schema import Ability, measured_size, saved_ability
from l2tlab.training import speed
from l2tlab.training.checkpoints import is_intact, save_model
from l2tlab.training.loader import Corruption, Loader
from l2tlab.training.losses.terms import added_losses
from l2tlab.training.optimizers import hidden_matrices
from l2tlab.training.parallel import ProcessGroup
from l2tlab.training.schema import OPTIMIZERS
from l2tlab.training.stages import OWN_MODEL, OWN_OPTIMIZER, PretrainingJob, chosen_settings
from l2tlab.training.trainer import Trainer, TrainingRun
from l2tlab.training.weights import first_weights

log = logging.getLogger(__name__)

_PASS_TOKENS = {"cpu": 1024, "mps": 4096, "cuda": 16384}  # on a CPU, a small pass stays in cache
_ENTROPY_TOKENS = 2_000_000  # the entropy of a corruption's labels is taken over the first so many


class Pretraining:
    def __init__(self, job: PretrainingJob, store: Store, group: ProcessGroup) -> None:
        loading.quieten()
        self.store, self.group, self.folder = store, group, store.folder(job.id)
        self.tokenizer_folder = store.folder(job.tokenizer) / "tokenizer"
        self.tuned, settings = chosen_settings(job, store), job.settings
        self.job = job = job.with_choice(self.tuned)
        if job.functions:
            start_watching()
        with as_permanent():
            self.corruption = Corruption(job, self.tokenizer_folder) if settings.encoder else None
            self.model = self._initial_model()
            if mntp := Corruption(job, self.tokenizer_folder) if settings.mntp else None:
                as_hybrid(self.model, mntp.lexicon.mask, settings.seed_of_weights)
            self.model.to(group.device)
            self.family = family_of(self.model.config)
            self._check_model()
            self.loader = Loader(job, store, self.family, self.corruption or mntp)
            self.own_optimizer = None
            if planned := job.functions.get(OWN_OPTIMIZER):
                self.own_optimizer = load_planned(OPTIMIZERS, planned.description.function, planned)
            self.added_losses = None
            if settings.losses or settings.cross_entropy != 1:
                tokenizer = self.family.tokenizer(self.tokenizer_folder)
                self.added_losses = added_losses(job, store, self.model, tokenizer, self.loader)
        of_train = {key: value for key, value in self.tuned.items() if "." not in key}
        self.train = self.loader.train.model_copy(update=of_train)
        self.steps_for_compiling = self.train.steps_for_compiling
        self.token_operations = speed.operations_per_token(self.model, self.train.sequence_length)
        if own := job.functions.get(OWN_MODEL):
            self.token_operations = measured_size(own).operations
        self.precision = choose_precision(self.train.precision, group.device)
        self.rows_per_pass = job.resources.micro_batch or self._fitting_rows()

    def run(self, stop: threading.Event) -> Summary:
        self._choose_attention()
        is_one_stack = self.family.reader(self.model) is self.model
        training = TrainingRun(
            label=self.job.label,
            model=self.model,
            optimisation=self.train,
            seed=self.loader.seed,
            names=self.loader.names,
            steps=self.train.steps,
            schedule_steps=self.train.schedule_steps,
            step_tokens=self.train.step_tokens,
            micro_batches=self._micro_batches,
            checkpoint_steps=self.train.checkpoint_steps,
            at_checkpoint=self._save,
            token_operations=self.token_operations if is_one_stack else 0,
            is_compiled=self.is_compiled(),
            is_graphed=self._suits_graphs(),
            added_losses=self.added_losses,
            own_optimizer=self.own_optimizer,
            keeps_state=self.job.keeps_state,
        )
        return self._summary(Trainer(training, self.job, self.store, self.group).run(stop))

    def _micro_batches(self, step: int) -> list[MicroBatch]:
        group = self.group
        passes = self.loader.micro_batches(step, self.rows_per_pass, group.rank, group.size)
        if self._marks_documents:
            for inputs in (one.inputs for one in passes):
                inputs[attention.DOCUMENT_EDGES] = attention.document_edges(inputs["position_ids"])
        return passes

    def _choose_attention(self) -> None:
        device, is_within = self.group.device, self.train.attention == "within"
        has_kernel = (
            is_within
            and self.precision == "bf16"
            and not self.job.teachers
            and not getattr(self.model.config, "attention_dropout", 0)
            and attention.can_attend_within_documents(device)
        )
        needs_masks = is_within and not has_kernel
        self._marks_documents = attention.use_fast_attention(self.model, needs_masks) and has_kernel
        if isinstance(inner := getattr(self.model, "module", None), PreTrainedModel):
            attention.use_fast_attention(inner)  # a user's function has built it
        if device.type == "cuda":  # cuDNN suits rows of one shape, and adds in no fixed order
            is_allowed = self.family.continues_text and not self.job.resources.deterministic
            torch.backends.cuda.enable_cudnn_sdp(is_allowed)

    def _suits_graphs(self) -> bool:
        """Only packed rows have few shapes, and a user's code may do anything between kernels."""
        job, group = self.job, self.group
        if group.device.type != "cuda" or group.size > 1 or not self.family.continues_text:
            return False
        if job.functions or self.added_losses or job.resources.activation_checkpointing:
            return False
        # A graph holds memory of its own, beside that of the updates that are launched as usual.
        tokens = min(self.rows_per_pass, self.train.batch_size) * self.train.sequence_length
        is_small = self.token_operations < speed.MOST_OPERATIONS_IN_GRAPH
        return job.resources.cuda_graphs and is_small and 2 * tokens <= self._tokens_in_memory()

    def _initial_model(self) -> Any:
        """A new model or an earlier one, with the head that the run's objectives need."""
        settings, corruption = self.job.settings, self.corruption
        vocabulary = self.store.summary(self.job.tokenizer)
        if settings.model:
            extended = family_to_build(settings.model).vocabulary(self.tokenizer_folder, vocabulary)
            model = first_weights(self.job, extended, settings.seed_of_weights)
            if corruption is None:
                return model
            has_head = corruption.name == "mlm"
        else:
            source = loading.final_model(self.job.start, self.store)
            if corruption is None:
                return _load_writer(source, self.tokenizer_folder, vocabulary["start_id"])
            learnt = getattr(self.store.finished_job(self.job.start).settings, "encoder", None)
            is_masked = saved_ability(source / "config.json") is Ability.FILLS_MASKS
            has_head = learnt == settings.encoder or (is_masked and corruption.name == "mlm")
            model = saved_family(source).load(source) if has_head else loading.load_backbone(source)
        if not family_of(model.config).fills_masks:
            kind = model.config.model_type
            raise UserError(f"`{corruption.name}` needs an encoder, and '{kind}' is none")
        if len(corruption.lexicon.pieces) > loading.embedded_tokens(model):
            raise UserError("the model that this arm starts from has no mask token")
        return model if has_head else _with_new_head(model, corruption, settings.seed_of_weights)

    def _check_model(self) -> None:
        train, limit = self.job.settings.train, loading.context_length(self.model)
        if self.corruption:
            limit -= len(self.corruption.opening + self.corruption.closing)
        if train.sequence_length > limit:
            raise UserError(f"train.sequence_length is above the model's {limit} positions")
        window = getattr(self.model.config, "sliding_window", None) or limit
        if self.job.settings.mntp and window < train.sequence_length:
            raise UserError("the mask of `mntp` would replace this model's `sliding_window`")
        self.family.check_attention(self.model, train.attention == "within", train.sequence_length)
        is_own = OWN_MODEL in self.job.functions
        if is_own and train.optimizer == "muon" and not hidden_matrices(self.model):
            raise UserError(
                "Muon updates the `nn.Linear` layers within an `nn.ModuleList`, and this model has "
                "none. Set `train.optimizer: adamw`."
            )

    def _fitting_rows(self) -> int:
        tokens = _PASS_TOKENS[self.group.device.type]
        if self.group.device.type == "cuda" and not self.job.resources.activation_checkpointing:
            tokens = min(tokens, self._tokens_in_memory())
        return max(1, tokens // self.train.sequence_length)

    def _tokens_in_memory(self) -> int:
        """It counts the whole GPU, so that a run has the same passes alone and beside others."""
        group = self.group
        memory = float(torch.cuda.get_device_properties(group.device).total_memory)
        memory = group.total(torch.tensor([memory])).item() / group.size  # alike in all
        slices = group.size if self.job.resources.fsdp else 1
        return speed.tokens_per_pass(self.model, memory, slices, self.precision)

    def is_compiled(self) -> bool:
        resources, device = self.job.resources, self.group.device
        if resources.compile != "auto":
            return bool(resources.compile)
        work = self.token_operations * self.steps_for_compiling * self.train.step_tokens
        # Only packed rows keep one shape. Each other shape would be compiled anew.
        return self.family.continues_text and speed.is_worth_compiling(work, device, resources)

    def _save(self, step: int) -> dict[str, float]:
        save_model(model_folder(self.folder, step), self.model, self._save_beside_model, self.group)
        return {}

    def _save_beside_model(self, folder: Path) -> None:
        self.family.save_tokenizer(self.tokenizer_folder, folder)
        if self.corruption:
            self.corruption.save_classes(folder)

    def _summary(self, summary: Summary) -> Summary:
        train, loader = self.train, self.loader
        rows, earlier = loader.rows_before(train.steps), loader.read_earlier
        for name, stream in loader.streams.items():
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
        if self.job.functions:
            summary |= unlisted_files(self.job.functions)
        if self.corruption and self.group.is_main:
            steps = min(train.steps, max(1, _ENTROPY_TOKENS // train.step_tokens))
            sample = (stored for step in range(steps) for stored in loader.stored(step))
            summary |= self.corruption.label_statistics(sample)
        return summary

    def _is_kept(self, step: int) -> bool:
        """A model that was deleted to free the disk costs a point of the curve, and not the run."""
        folder = model_folder(self.folder, step)
        if not (is_kept := is_intact(folder)):
            log.warning("%s is damaged or gone, so the learning curve lacks that point", folder)
        return is_kept


def _load_writer(source: Path, tokenizer_folder: Path, start_id: int) -> Any:
    model, tokenizer = load_model(source), loading.load_tokenizer(tokenizer_folder)
    # Any token may come up in the corpus, but no special one except that which starts a text.
    special = {id for id, token in tokenizer.added_tokens_decoder.items() if token.special}
    ordinary = set(tokenizer.get_vocab().values()) - special
    loading.check_tokens(model, tokenizer, [start_id, *ordinary])
    return model


def _with_new_head(encoder: Any, corruption: Corruption, seed: int) -> Any:
    """Whatever its head, a new encoder starts as the masked model of the same seed does."""
    torch.manual_seed(seed)
    if corruption.name == "mlm":
        model = family_of(encoder.config).auto_class.from_config(encoder.config)
    else:
        encoder.config.id2label = dict(enumerate(corruption.classes.names))
        encoder.config.label2id = None
        model = AutoModelForTokenClassification.from_config(encoder.config)
    model.base_model.load_state_dict(encoder.base_model.state_dict(), strict=False)
    return model
