"""Compares a test set with its training set, for shared items, labels and the trivial score."""

import itertools
import re
from collections.abc import Mapping

from l2tlab.core.errors import UserError
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.evaluations.finetuning.labelled.baselines import trivial_rule
from l2tlab.evaluations.finetuning.labelled.items import Item, read_items
from l2tlab.evaluations.finetuning.labelled.sets import check_map, labels_of, renamed
from l2tlab.evaluations.finetuning.labelled.stages import OverlapSettings
from l2tlab.evaluations.finetuning.labelled.tasks import STRUCTURE_TASKS

_NO_LETTER = re.compile(r"[\W_]+")


def sentences_of(item: Item, task: str, apart: bool = False) -> list[str]:
    """Return an item's sentences as letters and digits, since corpora tokenise them differently.

    The two sentences of a pair are one text, unless they are to be taken `apart`.
    """
    words = [*item.words, item.second]
    ends = [end for _, _, end in item.gold] if task == "sbd" else []
    ends += [len(item.words)] if apart and item.second else []
    texts = ("".join(words[a:b]).casefold() for a, b in itertools.pairwise([0, *ends, None]))
    return [letters(text) or text for text in texts]


def letters(text: str) -> str:
    return _NO_LETTER.sub("", text.casefold())


def is_mostly_in(seen: set[str], texts: list[str]) -> bool:
    """Return whether most of an item was seen. Sets may split one text into different passages."""
    return 2 * sum(len(text) for text in texts if text in seen) > sum(map(len, texts))


def compare_labels(
    task: str, train: list[Item], other: list[Item], mapping: Mapping[str, str | None], which: str
) -> Summary:
    wanted, learnt = labels_of(other, task), list(labels_of(train, task))
    check_map(mapping, learnt, f"`predictions` of {which}")
    given = {fact[0].lower(): fact[0] for fact in renamed([(x,) for x in learnt], task, mapping)}
    unseen = {label: n for label, n in wanted.most_common() if label.lower() not in given}
    if 2 * sum(unseen.values()) > wanted.total():
        own, models = (", ".join(list(labels)[:6]) for labels in (unseen, given.values()))
        raise UserError(
            f"most labels of {which} are not in its training set: it has {own}, where a model "
            f"would answer {models}. Map the set's own with `labels`, or the model's with "
            "`predictions`."
        )
    absent = given.keys() - {label.lower() for label in wanted}
    return {
        "unseen_labels": list(unseen),
        "unseen_facts": sum(unseen.values()),
        "absent_labels": sorted(given[label] for label in absent),
    }


def compare_sets(job: Job[OverlapSettings], store: Store) -> Summary:
    name, mapping = job.settings.task, job.settings.predictions
    train, test = (read_items(store.input_folder(job, role)) for role in ("train", "test"))
    summary = {"items": len(test)} | compare_labels(name, train, test, mapping, "this set")
    for role in ("train", "dev", "others"):
        items = (item for id in job.inputs.get(role, []) for item in read_items(store.folder(id)))
        seen = {text for item in items for text in sentences_of(item, name)}
        summary[f"in_{role}"] = sum(is_mostly_in(seen, sentences_of(item, name)) for item in test)
    task, rule = STRUCTURE_TASKS[name], trivial_rule(name, train)
    trivial = [renamed(list(rule(item)), name, mapping) for item in test]
    return summary | {"trivial": task.score(test, trivial, generated=False)[task.metric]}
