"""Encoders, such as BERT, read a whole row and label its tokens or fill in its masks."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from transformers import AutoModelForMaskedLM, AutoModelForTokenClassification, PreTrainedModel
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from l2tlab.models.encoder_tokenizer import encoder_tokenizer
from l2tlab.models.family import Family
from l2tlab.models.loading import load_weights
from l2tlab.models.masked_scoring import MaskedScorer, labels_tokens


class Masked(Family):
    auto_class = AutoModelForMaskedLM
    scorer = MaskedScorer
    fills_masks = True

    @staticmethod
    def fits(config: Any) -> bool:
        is_decoder = getattr(config, "is_decoder", False)
        return config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not is_decoder

    def special_ids(self, vocabulary: Mapping[str, int]) -> dict[str, int | None]:
        return super().special_ids(vocabulary) | {"pad_token_id": vocabulary.get("pad_id")}

    def load(self, source: str | Path) -> PreTrainedModel:
        kind = AutoModelForTokenClassification if labels_tokens(self.config) else self.auto_class
        return load_weights(kind, source)

    def save_tokenizer(self, source: Path, folder: Path) -> None:
        encoder_tokenizer(source).save_pretrained(folder)
