"""A fine-tuned classifier, asked about texts that may hold its mask token."""

from collections.abc import Iterable
from typing import cast

import numpy as np

from l2tlab.core.job import Job
from l2tlab.core.store import Store
from l2tlab.evaluations.finetuning.discriminative import Discriminative
from l2tlab.evaluations.finetuning.labelled.items import Item
from l2tlab.evaluations.finetuning.training import load_finetuned
from l2tlab.models.loading import final_model, load_tokenizer


class Classifier:
    def __init__(self, job: Job, store: Store) -> None:
        id = job.input("model")
        self._learner = cast(Discriminative, load_finetuned(id, store, job.resources["device"]))
        self.tokenizer = load_tokenizer(final_model(id, store), reads_specials=True)
        self._learner.tokenizer = self.tokenizer

    def __call__(self, texts: Iterable[tuple[str, str]]) -> np.ndarray:
        items = [Item(text.split(), [], second=" ".join(second.split())) for text, second in texts]
        return self._learner.probabilities(items)

    def can_read(self, *texts: str) -> bool:
        """Return whether the texts fit within the length limit, and spell no special token."""
        has_special = any(s in text for s in self.tokenizer.all_special_tokens for text in texts)
        length = len(self.tokenizer(*filter(None, texts))["input_ids"])
        return not has_special and length <= self._learner.longest
