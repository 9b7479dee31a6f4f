"""The search for held-out documents that recur in the training documents."""

from collections.abc import Iterator

import regex

from l2tlab.core.item_results import ItemResult
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.contamination import Search, seen_passages
from l2tlab.data.shards import held_out_texts
from l2tlab.data.stages import LEFT_OUT
from l2tlab.data.words import HAS_UNSPACED
from l2tlab.objectives.segmenters import UNSPACED

_PASSAGE_WORDS = 30
_UNIT = regex.compile(rf"(?V1){UNSPACED}\p{{M}}*|[\S--{UNSPACED}]+")


def _middle(text: str) -> str:
    """Cut the passage from the middle of a document that stands for it in the search."""
    words, length = text.split(), _PASSAGE_WORDS
    if len(HAS_UNSPACED.findall(text)) > len(words):
        words, length = _UNIT.findall(text), 2 * _PASSAGE_WORDS  # about two characters to a word
    return " ".join(words[max(0, len(words) - length) // 2 :][:length])


def search_passages(job: Job, store: Store) -> Search:
    texts = held_out_texts(store.input_folder(job, "held_out"), job.settings.max_bytes)
    passages = list(map(_middle, texts))

    def count(found: set[str]) -> Summary:
        return {"items": len(passages), "found": sum(passage in found for passage in passages)}

    return Search(passages, count)


def marked_documents(job: Job, store: Store) -> Iterator[ItemResult]:
    """Yield each document's loss, and whether the training text of any arm holds it."""
    from l2tlab.evaluations.held_out.run import scored_documents  # slow, as it loads torch

    seen = seen_passages(job, store)
    for row in scored_documents(store.finished_job(job.input("scores")), store):
        yield row | {"seen": _middle(row["text"]) in seen}


def without_seen(job: Job, store: Store) -> Summary:
    summary = store.summary(job.input("scores"))
    documents = list(marked_documents(job, store)) if seen_passages(job, store) else []
    for score in summary["scores"]:
        # If an arm has read them all, there is nothing better to score, and the report warns.
        if own := [d for d in documents if d["tokens"] == score["tokens"] and not d["seen"]]:
            summary[LEFT_OUT] = score["items"] - len(own)
            bits, size = (sum(one[key] for one in own) for key in ("bits", "bytes"))
            score |= {"value": bits / size, "items": len(own)}
    return summary
