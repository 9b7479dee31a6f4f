"""A masked model's pseudo-log-likelihood (Salazar et al. 2020; Kauf and Ivanova 2023)."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch

from l2tlab.errors import UserError
from l2tlab.training import models
from l2tlab.training.course import Ids, with_mask
from l2tlab.training.devices import choose_device, tensors
from l2tlab.training.inference import by_length, inferring


class MaskedModel:
    def __init__(self, source: str | Path, device: str = "auto") -> None:
        models.quieten()
        self.model = models.load_masked_model(source).to(choose_device(device)).eval()
        self.tokenizer = models.load_tokenizer(source)
        self.context = models.context_length(self.model)

    def at_masks(
        self, rows: Sequence[Ids], places: Ids
    ) -> Iterator[tuple[list[int], torch.Tensor]]:
        """In batches: the numbers of some rows, and the log-probabilities at one place of each."""
        device, head = self.model.device, self.model.get_output_embeddings()
        with inferring(self.model):
            for batch in by_length([*map(len, rows)], device):
                wanted = list(range(len(batch))), [places[n] for n in batch]
                inputs = tensors(with_mask([rows[n] for n in batch]), device)

                def narrowed(layer: Any, given: Any, wanted: Any = wanted) -> torch.Tensor:
                    return given[0][wanted][:, None]

                with head.register_forward_pre_hook(narrowed):
                    logits = self.model(**inputs).logits
                # Some models use the layer's weights without calling it.
                logits = logits[:, 0] if logits.shape[1] == 1 else logits[wanted]
                if not logits.isfinite().all():
                    raise UserError("the model's output is not finite, so it cannot be scored")
                yield batch, logits.log_softmax(dim=-1)

    def score_sentences(self, sentences: list[str], variant: str) -> list[float]:
        """`within_word` also masks the later tokens of the scored token's word."""
        scores = dict.fromkeys(sentences, 0.0)
        distinct = sorted(scores, key=len)
        for first in range(0, len(distinct), 512):
            copies = [
                c for text in distinct[first : first + 512] for c in self._copies(text, variant)
            ]
            texts, rows, places, tokens = zip(*copies, strict=True)
            for batch, logs in self.at_masks(rows, places):
                found = logs[list(range(len(batch))), [tokens[n] for n in batch]].tolist()
                for n, log_probability in zip(batch, found, strict=True):
                    scores[texts[n]] += log_probability
        # Sentences that differ only in what the tokenizer drops, such as case, must tie exactly.
        by_tokens: dict[tuple[int, ...], float] = {}
        encoded = self.tokenizer(sentences)["input_ids"]
        pairs = zip(sentences, encoded, strict=True)
        return [by_tokens.setdefault(tuple(ids), scores[text]) for text, ids in pairs]

    def _copies(self, text: str, variant: str) -> Iterator[tuple[str, list[int], int, int]]:
        encoded = self.tokenizer(text)
        ids, words = encoded["input_ids"], encoded.word_ids()
        if len(ids) > self.context or set(words) <= {None}:
            raise UserError(
                f"the sentence '{text[:50]}' has {len(ids)} tokens with its special ones, and the "
                f"model takes some text, up to {self.context} in all"
            )
        for place, word in enumerate(words):
            if word is not None:
                end = place + (words[place:].count(word) if variant == "within_word" else 1)
                masks = [self.tokenizer.mask_token_id] * (end - place)
                yield text, [*ids[:place], *masks, *ids[end:]], place, ids[place]
