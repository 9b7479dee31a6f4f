"""Finds contamination: the test items of an evaluation that occur in the training documents."""

import pkgutil
from collections.abc import Callable

import ahocorasick

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.shards import texts_read_by
from l2tlab.data.words import plain_words


def _comparable(text: str) -> str:
    """Normalise a text, with a space on each side so that only whole words can match."""
    return f" {' '.join(plain_words(text))} "


def search(job: Job, store: Store) -> Summary:
    """Run the function that an evaluation has named to count its own items in the corpus."""
    return dict(pkgutil.resolve_name(job.local["search"])(job, store))


def found_in_corpus(
    passages: list[str], job: Job, store: Store, plain: Callable[[str], str] = _comparable
) -> set[str]:
    """Give the passages that occur in the training documents, once `plain` has normalised both."""
    if not passages:
        return set()
    automaton = ahocorasick.Automaton()
    for comparable in map(plain, passages):
        automaton.add_word(comparable, comparable)
    automaton.make_automaton()
    found: set[str] = set()
    for text in texts_read_by(job, store):
        found.update(match for _, match in automaton.iter(plain(text)))
    return {passage for passage in passages if plain(passage) in found}
