"""A fine-tuned classifier, asked about texts that may hold its mask token."""

from collections.abc import Iterable

import numpy as np

from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store
from l2tlab.finetuning.training import load_finetuned
from l2tlab.structure.items import Item
from l2tlab.training import models


class Classifier:
    def __init__(self, job: Job, store: Store) -> None:
        id = job.inputs["model"][0]
        self._learner, _ = load_finetuned(id, store, job.resources["device"])
        self.tokenizer = models.load_tokenizer(models.final_model(id, store), reads_specials=True)
        self._learner.tokenizer = self.tokenizer

    def __call__(self, texts: Iterable[tuple[str, str]]) -> np.ndarray:
        items = [Item(text.split(), [], second=" ".join(second.split())) for text, second in texts]
        return np.asarray(self._learner.probabilities(items))

    def can_read(self, *texts: str) -> bool:
        """Whether they are whole within its length, and spell no special token."""
        has_special = any(s in text for s in self.tokenizer.all_special_tokens for text in texts)
        length = len(self.tokenizer(*filter(None, texts))["input_ids"])
        return not has_special and length <= self._learner.longest
