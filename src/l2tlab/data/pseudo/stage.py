"""Write the pseudo-language's corpus, or a labelled set for its classification task."""

import json
from collections.abc import Iterator
from typing import Any

from xopen import xopen

from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.data.pseudo.language import PseudoLanguage, matches
from l2tlab.data.stages import PseudoSettings

_AT_ONCE = 5000


def documents(language: PseudoLanguage) -> Iterator[dict[str, Any]]:
    """Yield the corpus, whose synsets are the same with the `property` and without it."""
    settings, coins = language.settings, language.rng("coins")
    for domain in (0, 1):
        for first in range(0, settings.sequences, _AT_ONCE):
            count = min(_AT_ONCE, settings.sequences - first)
            for sequence in language.sequences(domain, count, settings.length, f"corpus {first}"):
                spelling = coins.randint(2, size=len(sequence)) if settings.property else domain
                yield {"text": language.spell(sequence, spelling)}


def labelled(
    language: PseudoLanguage, cells: dict[str, float], items: int, split: str
) -> Iterator[dict[str, Any]]:
    """Yield labelled items. Taken alone, a domain's A and B cells hold the same sequences."""
    taken, shares, length = [0, 0], 0.0, language.settings.task_length
    for cell, share in cells.items():
        vocabulary, domain = "ab".index(cell[0]), int(cell[-1]) - 1
        count = round(items * (shares + share)) - round(items * shares)
        drawn = language.sequences(domain, taken[domain] + count, length, split)
        own, taken[domain], shares = drawn[taken[domain] :], len(drawn), shares + share
        for sequence, label in zip(own, matches(own, language.patterns), strict=True):
            yield {"text": language.spell(sequence, vocabulary), "label": int(label)}


def write_pseudo(job: Job[PseudoSettings], store: Store) -> Summary:
    language, task = PseudoLanguage(job.settings.pseudo), job.settings.task
    path = store.folder(job.id) / "files" / "pseudo.jsonl.zst"
    path.parent.mkdir()
    count = positive = 0
    with xopen(path, "wt", threads=0) as file:
        for row in labelled(language, **dict(task)) if task else documents(language):
            file.write(json.dumps(row) + "\n")
            count, positive = count + 1, positive + row.get("label", 0)
    return {"documents": count} | ({"positive_rate": positive / count} if task else {})
