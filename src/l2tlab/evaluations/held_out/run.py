"""The stage that scores each checkpoint of a model on the held-out documents."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from l2tlab.core.checksums import check_intact
from l2tlab.core.item_results import ITEMS_FILE, ItemResult, saved_items, write_item_results
from l2tlab.core.job import Job, Summary, fingerprint
from l2tlab.core.pieces import Pieces, results_of_pieces
from l2tlab.core.store import Store
from l2tlab.data.shards import HELD_OUT, held_out_texts
from l2tlab.evaluations.held_out.spec import HeldOutSettings
from l2tlab.models.families import load_scorer, saved_family
from l2tlab.models.loading import final_model, for_each_checkpoint

_MOST_LOST = 0.001  # a share of the characters; composing a few accents changes no comparison


def evaluate_held_out(job: Job[HeldOutSettings], store: Store) -> Summary:
    checkpoints = results_of_pieces(job, store)
    write_item_results(store.folder(job.id), _documents(checkpoints))
    if not checkpoints:
        return {"unknown_tokens": 0, "scores": []}
    return checkpoints[0]["text"] | {"scores": [one["score"] for one in checkpoints]}


def _documents(checkpoints: Iterable[dict[str, Any]]) -> Iterator[ItemResult]:
    for one in checkpoints:
        for item, bits in enumerate(one["bits"]):
            yield {"tokens": one["score"]["tokens"], "item": item, "bits": bits}


def scored_documents(job: Job[HeldOutSettings], store: Store) -> Iterator[ItemResult]:
    """Yield the loss of each document at each checkpoint, with its text."""
    shards = check_intact(store, job.input("shards"), HELD_OUT).parent
    texts = held_out_texts(shards, job.settings.max_bytes)
    # An earlier release kept only the total, so its models are scored again.
    if (store.folder(job.id) / ITEMS_FILE).exists():
        rows = saved_items(job, store)
    else:
        rows = _documents(piece() for piece in score_checkpoints(job, store))
    for row in rows:
        text = texts[row["item"]]
        size = len(text.encode())
        yield row | {"bytes": size, "bits_per_byte": row["bits"] / size, "text": text}


def score_checkpoints(job: Job[HeldOutSettings], store: Store) -> Pieces:
    if not saved_family(final_model(job.input("model"), store)).continues_text:
        return []  # it has no probability for plain text
    texts = held_out_texts(store.input_folder(job, "shards"), job.settings.max_bytes)
    about: Summary = {"bytes": sum(len(text.encode()) for text in texts)}
    windows: list[list[list[int]]] = []  # those of each document

    def score(tokens: int, folder: Path) -> dict[str, Any]:
        scorer = load_scorer(folder, job.resources["device"])
        if not windows:
            encoded, tokenizer = scorer.encode(texts), scorer.tokenizer
            windows.extend(scorer.windows(encoded, job.settings.sequence_length))
            about["unknown_tokens"] = sum(ids.count(tokenizer.unk_token_id) for ids in encoded)
            is_checked = job.settings.round_trip
            about["tested_on"] = _lossy_reading(texts, encoded, tokenizer) if is_checked else ""
        logps = scorer.log_probabilities([window for own in windows for window in own])
        in_order = iter(logps)
        row = {"tokens": tokens, "subset": "overall", "level": "overall", "metric": "bits_per_byte"}
        return {
            "text": about,
            "score": row | {"value": _bits(logps) / about["bytes"], "items": len(texts)},
            "bits": [_bits(islice(in_order, len(own))) for own in windows],
        }

    return for_each_checkpoint(job.input("model"), store, "all", score)


def _bits(logps: Iterable[float]) -> float:
    return -math.fsum(logps) / math.log(2)


def _lossy_reading(texts: list[str], encoded: list[list[int]], tokenizer: Any) -> str:
    """Hash the easier text that a lossy tokenizer reads, or give "" if it loses next to nothing."""
    read = [tokenizer.decode(ids, clean_up_tokenization_spaces=False) for ids in encoded]
    lost = sum((Counter(a) - Counter(b)).total() for a, b in zip(texts, read, strict=True))
    return fingerprint(read) if lost > _MOST_LOST * sum(map(len, texts)) else ""
