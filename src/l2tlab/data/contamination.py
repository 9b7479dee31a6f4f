"""Finds contamination: the test items of an evaluation that occur in the training documents."""

import functools
import pkgutil
from collections.abc import Callable
from typing import NamedTuple

import ahocorasick

from l2tlab.core.checksums import check_intact
from l2tlab.core.job import Job, Summary
from l2tlab.core.pieces import Pieces, results_of_pieces
from l2tlab.core.store import Store, read_versioned, write_versioned
from l2tlab.data.shards import read_shard, training_shards
from l2tlab.data.stages import SEEN
from l2tlab.data.words import plain_words

_FOUND = "found.json"


def _comparable(text: str) -> str:
    """Normalise a text, with a space on each side so that only whole words can match."""
    return f" {' '.join(plain_words(text))} "


class Search(NamedTuple):
    """What an evaluation looks for, and what it reports of the passages that were found."""

    passages: list[str]
    summarise: Callable[[set[str]], Summary]
    plain: Callable[[str], str] = _comparable  # normalises both the passages and the documents


def _search_of(job: Job, store: Store) -> Search:
    found: Search = pkgutil.resolve_name(job.local["search"])(job, store)
    return found


def search(job: Job, store: Store) -> Summary:
    found = {plain for own in results_of_pieces(job, store) for plain in own}
    passages, summarise, plain = _search_of(job, store)
    seen = {passage for passage in passages if plain(passage) in found}
    write_versioned(store.folder(job.id) / _FOUND, {"passages": sorted(seen)})
    return summarise(seen)


def seen_passages(job: Job, store: Store) -> set[str]:
    """Give the passages that any of a job's searches found in a training text."""
    files = (check_intact(store, id, _FOUND) for id in job.inputs.get(SEEN, []))
    return {passage for file in files for passage in read_versioned(file)["passages"]}


def search_each_shard(job: Job, store: Store) -> Pieces:
    """One automaton holds all passages, so the time follows the size of the corpus alone."""
    passages, _, plain = _search_of(job, store)
    automaton = ahocorasick.Automaton()
    for comparable in map(plain, passages):
        automaton.add_word(comparable, comparable)
    automaton.make_automaton()

    def found_in(id: str, name: str) -> list[str]:
        shard = check_intact(store, id, name)
        texts = (plain(text) for _, text in read_shard(shard)) if len(automaton) else ()
        return sorted({match for text in texts for _, match in automaton.iter(text)})

    return [
        functools.partial(found_in, id, name)
        for id in job.inputs["shards"]
        for name in _shard_names(id, store)
    ]


def _shard_names(id: str, store: Store) -> list[str]:
    """Ask the manifest too, so that a shard which is gone is missed."""
    recorded = (name for name in store.manifest(id).get("sha256", {}) if name.startswith("shard"))
    return sorted({*recorded, *(path.name for path in training_shards(store.folder(id)))})
