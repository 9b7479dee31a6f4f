"""The stage that compares the embeddings of the two forms of each meaning."""

import torch

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.pseudo.language import PseudoLanguage
from l2tlab.data.pseudo_schema import Pseudo
from l2tlab.models.loading import final_model, load_backbone, load_tokenizer, quieten


@torch.no_grad()
def evaluate_synonyms(job: Job[Pseudo], store: Store) -> Summary:
    """Give the mean cosine between A and B forms. A form's embedding is the mean of its tokens'."""
    quieten()
    source = final_model(job.input("model"), store)
    embeddings = load_backbone(source).get_input_embeddings().weight
    tokenizer, forms = load_tokenizer(source), PseudoLanguage(job.settings).forms
    ids = (tokenizer(side, add_special_tokens=False)["input_ids"] for side in forms)
    a, b = (torch.stack([embeddings[form].mean(dim=0) for form in side]) for side in ids)
    cosines = torch.nn.functional.normalize(a) @ torch.nn.functional.normalize(b).T
    is_synonym = torch.eye(len(a), dtype=torch.bool)
    known = {"tokens": 0, "level": "detail", "metric": "cosine"}
    scores = [
        known | {"subset": name, "value": float(pairs.mean()), "items": len(pairs)}
        for name, pairs in (("synonyms", cosines[is_synonym]), ("others", cosines[~is_synonym]))
    ]
    return {"scores": scores}
