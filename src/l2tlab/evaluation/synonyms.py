"""The `evaluate` stage for the pseudo-language: has the model found its synonyms?"""

from typing import Any

import torch

from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store
from l2tlab.corpus.pseudo.language import PseudoLanguage
from l2tlab.study.pseudo_schema import Pseudo
from l2tlab.training import models


@torch.no_grad()
def evaluate_synonyms(job: Job, store: Store) -> dict[str, Any]:
    """The mean cosine of A and B forms. A form of several tokens has their mean embedding."""
    models.quieten()
    source = models.final_model(job.inputs["model"][0], store)
    embeddings = models.load_backbone(source).get_input_embeddings().weight
    tokenizer, forms = models.load_tokenizer(source), PseudoLanguage(Pseudo(**job.settings)).forms
    ids = (tokenizer(side, add_special_tokens=False)["input_ids"] for side in forms)
    a, b = (torch.stack([embeddings[form].mean(dim=0) for form in side]) for side in ids)
    cosines = torch.nn.functional.normalize(a) @ torch.nn.functional.normalize(b).T
    is_synonym = torch.eye(len(a), dtype=torch.bool)
    known = {"tokens": 0, "level": "detail", "metric": "cosine"}
    return {
        "scores": [
            known | {"subset": name, "value": float(pairs.mean()), "items": len(pairs)}
            for name, pairs in (("synonyms", cosines[is_synonym]), ("others", cosines[~is_synonym]))
        ]
    }
