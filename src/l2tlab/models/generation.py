"""Prompts a causal or encoder-decoder model, and decodes its answers."""

from pathlib import Path

import torch
from transformers import Cache, GenerationConfig

from l2tlab.models.batches import Ids, with_mask
from l2tlab.models.devices import tensors
from l2tlab.models.families import load_model, writing_family
from l2tlab.models.inference import by_length, inferring
from l2tlab.models.loading import context_length, load_tokenizer, start_token


class TextGenerator:
    def __init__(self, source: Path, device: torch.device) -> None:
        self.model = load_model(source).to(device).eval()
        self.family = writing_family(self.model.config)
        self.family.check_attention(self.model)
        self.tokenizer = load_tokenizer(source)
        self.config, self.start = self.model.config, start_token(self.tokenizer)
        self.continues_text = self.family.continues_text
        self.end = self.start if self.continues_text else self.config.eos_token_id

    def encode(self, texts: list[str]) -> list[list[int]]:
        return list(self.tokenizer(texts, add_special_tokens=False)["input_ids"])

    def decode(self, ids: Ids) -> str:
        # An unknown token stays visible, and keeps the place of its word.
        return str(self.tokenizer.decode(ids, clean_up_tokenization_spaces=False)).strip()

    def prompt(self, ids: Ids) -> list[int]:
        return self.family.prompt(ids, self.start)

    def write(self, prompts: list[list[int]], longest: int, beams: int = 1) -> list[list[int]]:
        """Answer each prompt in at most `longest` tokens. A finished answer ends in `self.end`."""
        decoder_start = None if self.continues_text else self.config.decoder_start_token_id
        # A hub model's own settings, such as a ban on repeats, would change the answers.
        self.model.generation_config = GenerationConfig(
            eos_token_id=self.end, pad_token_id=self.end, decoder_start_token_id=decoder_start
        )
        answers: dict[int, list[int]] = {}
        with inferring(self.model):
            for batch in by_length([*map(len, prompts)], self.model.device, beams):
                written = self._write_batch([prompts[n] for n in batch], longest, beams).tolist()
                for position, ids in zip(batch, written, strict=True):
                    answers[position] = ids[: ids.index(self.end) + 1] if self.end in ids else ids
        return [answers[position] for position in range(len(prompts))]

    def _write_batch(self, prompts: list[list[int]], longest: int, beams: int) -> torch.Tensor:
        inputs = tensors(with_mask(prompts, left=self.continues_text), self.model.device)
        given = inputs["input_ids"].shape[1] if self.continues_text else 1
        most = min(longest, context_length(self.model) - given)
        if beams == 1:
            return self._greedy(most, **inputs)
        options = {"max_new_tokens": most, "num_beams": beams, "use_cache": True}
        return self.model.generate(**inputs, **options)[:, given:]

    def _greedy(
        self, most: int, input_ids: torch.Tensor, attention_mask: torch.Tensor
    ) -> torch.Tensor:
        """Decode greedily as `generate` does, but drop each finished row from the batch."""
        written = input_ids.new_full((len(input_ids), most), self.end)
        rows, mask = torch.arange(len(written), device=written.device), attention_mask
        caches: dict[str, Cache] = {}  # a model takes its cache back by the name that it gave it
        last = input_ids
        if not self.continues_text:
            encoded = self.model.get_encoder()(input_ids, attention_mask=mask).last_hidden_state
            last = torch.full_like(input_ids[:, :1], self.config.decoder_start_token_id)
        for step in range(most):
            if self.continues_text:
                positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -last.shape[1] :]
                inputs = {"input_ids": last, "position_ids": positions, "logits_to_keep": 1}
            else:
                inputs = {"decoder_input_ids": last, "encoder_outputs": (encoded,)}
            output = self.model(**inputs, attention_mask=mask, use_cache=True, **caches)
            caches = {name: part for name, part in output.items() if isinstance(part, Cache)}
            chosen = output.logits[:, -1:].argmax(dim=-1)
            # A model without a cache reads all its text again.
            last = chosen if caches else torch.cat([last, chosen], dim=1)
            written[rows, step] = chosen[:, 0]
            unfinished = (chosen[:, 0] != self.end).nonzero()[:, 0]
            if not len(unfinished):
                break
            if len(unfinished) < len(rows):
                for cache in caches.values():
                    cache.reorder_cache(unfinished)
                rows, mask, last = rows[unfinished], mask[unfinished], last[unfinished]
                encoded = None if self.continues_text else encoded[unfinished]
            if self.continues_text:
                mask = torch.cat([mask, torch.ones_like(last[:, :1])], dim=1)
        return written

    def text_of(self, answer: list[int]) -> str:
        return self.decode([id for id in answer if id != self.end])
