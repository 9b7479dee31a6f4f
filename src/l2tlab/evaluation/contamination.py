"""Which test sentences and held-out passages occur in the training documents."""

from typing import Any

import ahocorasick
import regex

from l2tlab.artifacts.job import Job
from l2tlab.artifacts.store import Store
from l2tlab.corpus.shards import held_out_texts, training_texts
from l2tlab.structure.pairs import pairs_of

_PASSAGE_WORDS = 30
# Scripts without spaces between words. Their characters are compared one by one.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_HAS_UNSPACED = regex.compile(_UNSPACED)
_WORD = regex.compile(r"\w+|[.!?]")
_WORD_OR_CHARACTER = regex.compile(rf"(?V1){_UNSPACED}\p{{M}}*|[\w--{_UNSPACED}]+|[.!?]")
_UNIT = regex.compile(rf"(?V1){_UNSPACED}\p{{M}}*|[\S--{_UNSPACED}]+")
_SAME_MARKS = str.maketrans("。！？", ".!?")


def _comparable(text: str) -> str:
    """Words and sentence-final marks, without case or spacing. A match starts at a word."""
    # Turkish has a dotted and a dotless i, whose capitals casefold takes for others.
    text = text.casefold().replace("i\u0307", "i").replace("ı", "i")
    if not text.isascii() and _HAS_UNSPACED.search(text):
        words = _WORD_OR_CHARACTER.findall(text.translate(_SAME_MARKS))
    else:
        words = _WORD.findall(text)
    return f" {' '.join(words)} "


def find_contamination(job: Job, store: Store) -> dict[str, Any]:
    if "held_out" in job.inputs:
        texts = held_out_texts(store.input_folder(job, "held_out"), job.settings["max_bytes"])
        passages = list(map(_middle, texts))
        found = _search(passages, job, store)
        return {"items": len(passages), "found": sum(passage in found for passage in passages)}
    pairs = pairs_of(job, store)
    found = _search([text for pair in pairs for text in (pair.good, pair.bad)], job, store)
    seen = [pair.good for pair in pairs if pair.good in found]
    bad = sum(pair.bad in found for pair in pairs)
    return {"items": len(pairs), "found": len(seen), "bad_found": bad, "examples": seen[:5]}


def _middle(text: str) -> str:
    words, length = text.split(), _PASSAGE_WORDS
    if len(_HAS_UNSPACED.findall(text)) > len(words):
        words, length = _UNIT.findall(text), 2 * _PASSAGE_WORDS  # about two characters to a word
    return " ".join(words[max(0, len(words) - length) // 2 :][:length])


def _search(passages: list[str], job: Job, store: Store) -> set[str]:
    """Those of the passages that the training documents hold."""
    automaton = ahocorasick.Automaton()
    for comparable in map(_comparable, passages):
        automaton.add_word(comparable, comparable)
    automaton.make_automaton()
    found: set[str] = set()
    for text in training_texts(store.input_folder(job, "shards")):
        found.update(match for _, match in automaton.iter(_comparable(text)))
    return {passage for passage in passages if _comparable(passage) in found}
