"""The stage that scores each checkpoint of a model on the held-out documents."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from l2tlab.core.checksums import check_intact
from l2tlab.core.item_results import ITEMS_FILE, ItemResult, saved_items, write_item_results
from l2tlab.core.job import Job, Summary, fingerprint
from l2tlab.core.store import Store
from l2tlab.data.shards import HELD_OUT, held_out_texts
from l2tlab.evaluations.held_out.spec import HeldOutSettings
from l2tlab.models.families import load_scorer, saved_family
from l2tlab.models.loading import checkpoints_of, final_model

_MOST_LOST = 0.001  # a share of the characters; composing a few accents changes no comparison


def evaluate_held_out(job: Job[HeldOutSettings], store: Store) -> Summary:
    summary, documents = _score(job, store)
    write_item_results(store.folder(job.id), documents)
    return summary


def scored_documents(job: Job[HeldOutSettings], store: Store) -> Iterator[ItemResult]:
    """Yield the loss of each document at each checkpoint, with its text."""
    shards = check_intact(store, job.input("shards"), HELD_OUT).parent
    texts = held_out_texts(shards, job.settings.max_bytes)
    # An earlier release kept only the total, so its models are scored again.
    is_kept = (store.folder(job.id) / ITEMS_FILE).exists()
    for row in saved_items(job, store) if is_kept else _score(job, store)[1]:
        text = texts[row["item"]]
        size = len(text.encode())
        yield row | {"bytes": size, "bits_per_byte": row["bits"] / size, "text": text}


def _score(job: Job[HeldOutSettings], store: Store) -> tuple[Summary, list[ItemResult]]:
    if not saved_family(final_model(job.input("model"), store)).continues_text:
        return {"unknown_tokens": 0, "scores": []}, []  # it has no probability for plain text
    texts = held_out_texts(store.input_folder(job, "shards"), job.settings.max_bytes)
    size = sum(len(text.encode()) for text in texts)
    windows: list[list[list[int]]] = []  # those of each document
    scores, documents, unknown, tested_on = [], [], 0, ""
    for tokens, folder in checkpoints_of(job.input("model"), store):
        scorer = load_scorer(folder, job.resources["device"])
        if not windows:
            encoded = scorer.encode(texts)
            windows = scorer.windows(encoded, job.settings.sequence_length)
            unknown = sum(ids.count(scorer.tokenizer.unk_token_id) for ids in encoded)
            if job.settings.round_trip:
                tested_on = _lossy_reading(texts, encoded, scorer.tokenizer)
        logps = scorer.log_probabilities([window for own in windows for window in own])
        in_order = iter(logps)
        for item, own in enumerate(windows):
            documents.append(
                {"tokens": tokens, "item": item, "bits": _bits(islice(in_order, len(own)))}
            )
        score = {"subset": "overall", "level": "overall", "metric": "bits_per_byte"}
        scores.append(
            {"tokens": tokens, **score, "value": _bits(logps) / size, "items": len(texts)}
        )
    summary = {"bytes": size, "unknown_tokens": unknown, "tested_on": tested_on, "scores": scores}
    return summary, documents


def _bits(logps: Iterable[float]) -> float:
    return -math.fsum(logps) / math.log(2)


def _lossy_reading(texts: list[str], encoded: list[list[int]], tokenizer: Any) -> str:
    """Hash the easier text that a lossy tokenizer reads, or give "" if it loses next to nothing."""
    read = [tokenizer.decode(ids, clean_up_tokenization_spaces=False) for ids in encoded]
    lost = sum((Counter(a) - Counter(b)).total() for a, b in zip(texts, read, strict=True))
    return fingerprint(read) if lost > _MOST_LOST * sum(map(len, texts)) else ""
