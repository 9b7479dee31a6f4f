"""Gives an encoder its pre-training head, and corrupts its batches as they are loaded."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from transformers import AutoModelForTokenClassification

from l2tlab.core.errors import PermanentError
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store, write_versioned
from l2tlab.data.rows import PADDING
from l2tlab.models.abilities import Ability, saved_ability
from l2tlab.models.batches import IGNORE, MicroBatch, padded, with_mask
from l2tlab.models.encoder_tokenizer import encoder_tokenizer, frame, vocabulary_of
from l2tlab.models.families import family_of, new_model, saved_family
from l2tlab.models.loading import final_model, load_backbone
from l2tlab.objectives.behaviour import describe_encoder
from l2tlab.objectives.encoder import UNSCORED, Lexicon
from l2tlab.objectives.language import is_language_file, load_language
from l2tlab.objectives.registry import encoder_objective
from l2tlab.training.loader import Loader
from l2tlab.training.stages import RunSettings

CLASSES_FILE = "classes.json"
_ENTROPY_TOKENS = 2_000_000
_Chosen = list[tuple[int, tuple[str, int]]]  # each row's place in the batch, its stream and number


def lexicon_of(tokenizer: Any) -> Lexicon:
    backend, ids = tokenizer.backend_tokenizer, range(vocabulary_of(tokenizer)["size"])
    middle = getattr(backend.model, "continuing_subword_prefix", None) or ""
    spelt = [backend.id_to_token(id) for id in ids]

    def bare(token: str) -> str:
        return token.removeprefix(middle or ("Ġ" if token.startswith("Ġ") else "▁")) or token

    decoded = backend.decode_batch([[id] for id in ids], skip_special_tokens=False)
    texts = [text.strip().removeprefix(middle) for text in decoded]
    special = {*tokenizer.all_special_ids, *(id for id in ids if spelt[id] is None)}
    pieces = [bare(token or "") for token in spelt]
    return Lexicon(pieces, texts, frozenset(special), tokenizer.mask_token_id)


def _same_objective(one: dict[str, Any], other: dict[str, Any]) -> bool:
    """Compare two descriptions, allowing for a release that named a user's language by its path."""
    by_path = any(is_language_file(side.get("language", "")) for side in (one, other))
    ignored = {"language": None} if by_path else {}
    return one | ignored == other | ignored


class EncoderBatches:
    def __init__(self, job: Job[RunSettings], store: Store, loader: Loader) -> None:
        self.job, self.store, self.loader = job, store, loader
        self.planned = planned = job.settings.encoder or {}
        self.name, language = planned["objective"], job.local.get("language", planned["language"])
        options = {self.name: planned["settings"]}
        if not _same_objective(describe_encoder(self.name, options, language), planned):
            raise PermanentError(
                f"the code of '{self.name}' has changed since this job was planned. "
                "Start the study again, so that it is planned anew."
            )
        self.objective = encoder_objective(self.name, options)
        self.tokenizer = encoder_tokenizer(store.input_folder(job, "tokenizer") / "tokenizer")
        self.lexicon = lexicon_of(self.tokenizer)
        self.classes = self.objective.classes(self.lexicon, load_language(language))
        self.opening, self.closing = frame(self.tokenizer)

    def initial_model(self) -> Any:
        """Whatever its head, the encoder starts as the masked model of the same seed does."""
        job, seed = self.job, self.job.settings.seed_of_weights
        if job.settings.model:
            first = new_model(job.settings.model, vocabulary_of(self.tokenizer), seed)
            has_head = self.name == "mlm"
        else:
            start = job.input("start")
            source = final_model(start, self.store)
            learnt = getattr(self.store.finished_job(start).settings, "encoder", None) or {}
            is_masked = saved_ability(source / "config.json") is Ability.FILLS_MASKS
            has_head = _same_objective(learnt, self.planned) or (is_masked and self.name == "mlm")
            first = saved_family(source).load(source) if has_head else load_backbone(source)
        family = family_of(first.config)
        if not family.fills_masks:
            raise PermanentError(
                f"`{self.name}` needs an encoder, and '{first.config.model_type}' is none"
            )
        if len(self.lexicon.pieces) > first.get_input_embeddings().num_embeddings:
            raise PermanentError("the model that this arm starts from has no mask token")
        if has_head:
            return first
        torch.manual_seed(seed)
        if self.name == "mlm":
            model = family.auto_class.from_config(first.config)
        else:
            first.config.id2label = dict(enumerate(self.classes.names))
            first.config.label2id = None
            model = AutoModelForTokenClassification.from_config(first.config)
        model.base_model.load_state_dict(first.base_model.state_dict(), strict=False)
        return model

    def save_beside_model(self, folder: Path) -> None:
        self.tokenizer.save_pretrained(folder)
        table = self.classes.of_token
        record = {"objective": self.name, "classes": self.classes.names}
        record["class_of_token"] = None if table is None else table.tolist()
        write_versioned(folder / CLASSES_FILE, record)

    def rows(self, step: int, rank: int = 0, processes: int = 1) -> list[tuple[np.ndarray, ...]]:
        """Give the clean tokens, shown tokens and labels of each of a process's rows in a step."""
        return self._corrupted(step, self._chosen(step, rank, processes))

    def _chosen(self, step: int, rank: int, processes: int) -> _Chosen:
        return list(enumerate(self.loader.rows(step)))[rank::processes]

    def _corrupted(self, step: int, chosen: _Chosen) -> list[tuple[np.ndarray, ...]]:
        rows: list[tuple[np.ndarray, ...]] = []
        for place, (name, number) in chosen:
            stored, flags = self.loader.streams[name][number]
            text = stored[flags & PADDING == 0].tolist()
            opening = [] if text[: len(self.opening)] == self.opening else self.opening
            ids = np.array([*opening, *text, *self.closing])
            rng = np.random.default_rng([self.loader.seed, step, place])
            rows.append((ids, *self.objective.corrupt(ids, self.lexicon, self.classes, rng)))
        return rows

    def micro_batches(self, step: int, rank: int, processes: int, count: int) -> list[MicroBatch]:
        chosen = self._chosen(step, rank, processes)
        rows, micro_batches = self._corrupted(step, chosen), []
        streams = np.array([self.loader.names.index(name) for _, (name, _) in chosen])
        for numbers in np.array_split(np.arange(len(rows)), count):
            clean, shown, labels = zip(*(rows[number] for number in numbers), strict=True)
            # As in a causal run, the count leaves out padding and the special tokens round a row.
            tokens = np.minimum([len(ids) for ids in clean], self.loader.train.sequence_length)
            targets = padded(labels, IGNORE)
            micro_batches.append(MicroBatch(with_mask(shown), targets, streams[numbers], tokens))
        return micro_batches

    def summary(self) -> Summary:
        """Give the number of classes, and their entropy over the run's first two million tokens."""
        train, table = self.loader.train, self.classes.of_token
        counts = np.zeros(len(self.classes.names))
        for step in range(min(train.steps, max(1, _ENTROPY_TOKENS // train.step_tokens))):
            for ids, _, labels in self.rows(step):
                if table is not None:
                    labels = table[ids[self.lexicon.is_ordinary[ids]]]
                np.add.at(counts, labels[labels != UNSCORED], 1)
        shares = counts[counts > 0] / counts.sum()
        return {"classes": len(counts), "label_entropy": float(-shares @ np.log2(shares))}
