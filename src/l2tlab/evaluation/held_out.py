"""The `evaluate` stage for held-out text, in bits per byte so that tokenizers compare."""

import math
from typing import Any

from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store
from l2tlab.corpus.shards import held_out_texts
from l2tlab.evaluation.scoring import Scorer, checkpoints_of
from l2tlab.training.models import CAUSAL, family_of, final_model, load_config


def evaluate_held_out(job: Job, store: Store) -> dict[str, Any]:
    if family_of(load_config(final_model(job.inputs["model"][0], store))) != CAUSAL:
        return {"unknown_tokens": 0, "scores": []}  # no other family models plain text
    texts = held_out_texts(store.input_folder(job, "shards"), job.settings["max_bytes"])
    size = sum(len(text.encode()) for text in texts)
    windows: list[list[int]] = []
    scores, unknown = [], 0
    for tokens, folder in checkpoints_of(job, store):
        scorer = Scorer(folder, job.resources["device"])
        if not windows:
            # Every token is scored once, in windows that each begin with the start token.
            length = min(job.settings["sequence_length"], scorer.context) - 1
            encoded = scorer.encode(texts)
            windows = [ids[n : n + length] for ids in encoded for n in range(0, len(ids), length)]
            unknown = sum(ids.count(scorer.tokenizer.unk_token_id) for ids in encoded)
        bits = -math.fsum(scorer.log_probabilities(windows)) / math.log(2)
        score = {"subset": "overall", "level": "overall", "metric": "bits_per_byte"}
        scores.append({"tokens": tokens, **score, "value": bits / size, "items": len(texts)})
    return {"bytes": size, "unknown_tokens": unknown, "scores": scores}
