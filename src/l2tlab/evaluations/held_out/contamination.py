"""The search for held-out documents that recur in the training documents."""

import regex

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.contamination import Search
from l2tlab.data.shards import held_out_texts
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
