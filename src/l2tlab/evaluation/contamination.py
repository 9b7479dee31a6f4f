"""Which test sentences occur in the training documents."""

from typing import Any

import ahocorasick
import regex

from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store
from l2tlab.corpus.shards import training_texts
from l2tlab.evaluation.pairs import pairs_of

_WORD = regex.compile(r"\w+|[.!?]")


def _comparable(text: str) -> str:
    """Words and sentence-final marks, without case or spacing. A match starts at a word."""
    return f" {' '.join(_WORD.findall(text.casefold()))} "


def find_contamination(job: Job, store: Store) -> dict[str, Any]:
    pairs = [(pair, _comparable(pair.good), _comparable(pair.bad)) for pair in pairs_of(job, store)]
    automaton = ahocorasick.Automaton()
    for _, *sentences in pairs:
        for sentence in sentences:
            automaton.add_word(sentence, sentence)
    automaton.make_automaton()
    found: set[str] = set()
    for text in training_texts(store.input_folder(job, "shards")):
        found.update(sentence for _, sentence in automaton.iter(_comparable(text)))
    seen = [pair.good for pair, good, _ in pairs if good in found]
    return {
        "pairs": len(pairs),
        "good_found": len(seen),
        "bad_found": sum(bad in found for _, _, bad in pairs),
        "examples": seen[:5],
    }
