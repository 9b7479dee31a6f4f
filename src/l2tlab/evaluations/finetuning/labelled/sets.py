"""Turns the files of a labelled set into the items of one structure task."""

import itertools
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.evaluations.finetuning.labelled.formats import read_sentences
from l2tlab.evaluations.finetuning.labelled.items import Fact, Item, Sentence, Span, write_items
from l2tlab.evaluations.finetuning.labelled.settings import Reading
from l2tlab.evaluations.finetuning.labelled.stages import SetSettings
from l2tlab.evaluations.finetuning.labelled.tags import OUTSIDE
from l2tlab.evaluations.finetuning.labelled.tasks import BOUNDARY, SPAN_TASKS, STRUCTURE_TASKS
from l2tlab.objectives.punctuation import without_punctuation

MAX_SENTENCES = 2_000_000
_PASSAGE_SENTENCES = (2, 5)
_UNIVERSAL_TAGS = {
    *("adj", "adp", "adv", "aux", "cconj", "det", "intj", "noun", "num", "part", "pron", "propn"),
    *("punct", "sconj", "sym", "verb", "x"),
}


def read_set(paths: Sequence[Path], task: str, reading: Reading) -> tuple[list[Item], Summary]:
    """Return the items, and counts of what was read and what was left out."""
    counts: Counter[str] = Counter(sentences=0, other_documents=0, without_items=0)
    items: list[Item] = []
    for path in paths:
        found = read_sentences(path, task, reading)
        sentences = list(itertools.islice(found, MAX_SENTENCES + 1 - counts["sentences"]))
        counts["sentences"] += len(sentences)
        if counts["sentences"] > MAX_SENTENCES:
            raise UserError(f"{path}: a set has at most {MAX_SENTENCES:,} sentences")
        if not sentences:
            raise UserError(f"{path} holds no sentences")
        kept = _in_documents(sentences, reading, path)
        counts["other_documents"] += len(sentences) - len(kept)
        if task == "sbd":
            passages = list(_passages(kept))
            counts["without_items"] += len(kept) - sum(len(p.gold) + 1 for p in passages)
            items += passages
        else:
            counts["without_items"] += sum(not sentence.items for sentence in kept)
            items += [item for sentence in kept for item in sentence.items]
    labelled = _relabelled(items, task, reading.labels, paths[0])
    if not any(item.gold for item in labelled):
        raise UserError(f"{paths[0]} holds no {task} labels, or the settings leave none")
    # The sample is the start of one shuffle, so that a higher limit only adds to it.
    order = Random(0).sample(range(len(labelled)), len(labelled))
    chosen = [labelled[n] for n in sorted(order[: reading.limit])]
    if task not in SPAN_TASKS and "-1" not in reading.labels:
        counts.update(_check_minus_one(labelled, task, paths[0]))
    counts.update(label_left_out=len(items) - len(labelled), past_limit=len(labelled) - len(chosen))
    return chosen, {**counts, "items": len(chosen), "facts": sum(len(i.gold) for i in chosen)}


def _in_documents(sentences: list[Sentence], reading: Reading, path: Path) -> list[Sentence]:
    names = {sentence.document for sentence in sentences}

    def containing(parts: list[str]) -> set[str]:
        found = {part: {n for n in names if part.casefold() in n.casefold()} for part in parts}
        for part in (part for part in parts if not found[part]):
            raise UserError(f"{path}: no document's name contains '{part}'. One is '{min(names)}'.")
        return set().union(*found.values())

    kept = (containing(reading.documents) or names) - containing(reading.without_documents)
    return [sentence for sentence in sentences if sentence.document in kept]


def _passages(sentences: list[Sentence]) -> Iterator[Item]:
    """Join neighbouring sentences of a document, stripped as the `punctuation` objective does."""
    fewest, most = _PASSAGE_SENTENCES
    for _, document in itertools.groupby(sentences, key=lambda sentence: sentence.document):
        stripped = [w for s in document if (w := without_punctuation(" ".join(s.words)).split())]
        rng, start = Random(str(stripped[:1])), 0
        while (left := len(stripped) - start) >= fewest:
            sizes = [size for size in range(fewest, min(most, left) + 1) if left - size != 1]
            taken = stripped[start : start + rng.choice(sizes)]
            ends = itertools.accumulate(map(len, taken[:-1]))
            words = [word for sentence in taken for word in sentence]
            yield Item(words, [Span(BOUNDARY, end - 1, end) for end in ends])
            start += len(taken)


def labels_of(items: Sequence[Item], task: str) -> Counter[str]:
    has_labels = STRUCTURE_TASKS[task].has_labels
    return Counter(fact[0] for item in items for fact in item.gold if has_labels)


def renamed(facts: Sequence[Fact], task: str, labels: Mapping[str, str | None]) -> list[Fact]:
    """Map the labels of facts, and drop a fact whose label becomes null or, for a span, O."""
    if not labels:
        return list(facts)
    dropped = (None, OUTSIDE, OUTSIDE.lower()) if task in SPAN_TASKS else (None,)
    every = ((labels.get(label, labels.get(label.lower(), label)), *rest) for label, *rest in facts)
    return [fact for fact in every if fact[0] not in dropped]


def check_map(labels: Mapping[str, object], known: Sequence[str], where: str) -> None:
    """Refuse a map that fits no known label. It need not fit them all: sets may share one map."""
    if labels and not set(map(str.lower, labels)) & {label.lower() for label in known}:
        raise UserError(f"{where}: {unknown('label', next(iter(labels)), known)}")


def _relabelled(
    items: list[Item], task: str, labels: Mapping[str, str | None], path: Path
) -> list[Item]:
    if not STRUCTURE_TASKS[task].has_labels:
        return items
    found = [label for label, _ in labels_of(items, task).most_common()]
    check_map(labels, found, f"{path}: `labels`")
    # Labels that differ in case alone are one, spelt as it is most often.
    names = {label.lower(): label for label in reversed(found)} | dict(labels)
    if task == "pos":
        _check_cases(found, labels, path)
    mapped = [replace(item, gold=renamed(item.gold, task, names)) for item in items]
    return [item for item in mapped if item.gold or task in SPAN_TASKS]


def _check_cases(tags: list[str], labels: Mapping[str, str | None], path: Path) -> None:
    """Refuse tags that differ only in case, as `Ng` and `ng` do, since scores ignore case."""
    for lower, group in itertools.groupby(sorted(tags, key=str.lower), key=str.lower):
        alike = list(group)
        names = {fact[0] for fact in renamed([(tag,) for tag in alike], "pos", labels)}
        # One key stands for every spelling, though its author may have meant only one of them.
        is_merged = len(names) == 1 < len(alike) and labels.keys() & {*alike, lower} == {lower}
        is_unsure = is_merged and str(labels[lower]).lower() != lower
        is_alike = len({name.lower() for name in names}) < len(names)
        if (is_alike or is_unsure) and lower not in _UNIVERSAL_TAGS:
            other = next(tag for tag in alike if tag != lower)
            raise UserError(
                f"{path}: the tags {' and '.join(alike)} differ only in case. If they are one tag, "
                f"write `labels: {{{lower}: {alike[0]}}}`. If not, rename one in every set of the "
                f"task, as in `labels: {{{other}: {other}2, {lower}: {lower}}}`."
            )


def _check_minus_one(items: list[Item], task: str, path: Path) -> dict[str, int]:
    """Count or refuse the label -1. It marks unlabelled rows in GLUE, but may be a sentiment."""
    labels = labels_of(items, task)
    if "-1" not in labels or "-2" in labels or labels.keys() == {"-1", "1"}:
        return {}
    if task == "pair" or len(labels) == 1:
        raise UserError(
            f"{path}: {labels['-1']:,} item(s) have the label -1, which often marks a row with no "
            "label. To leave them out, write `labels: {-1: null}`. If it is a class, write "
            "`labels: {-1: -1}`."
        )
    return {"labelled_minus_one": labels["-1"]}


def make_set(job: Job, store: Store) -> Summary:
    """Run the stage that writes `items.jsonl`, which is all that fine-tuning and testing read."""
    items, counts = set_of(job, store)
    write_items(store.folder(job.id), items)
    return counts


def set_of(job: Job[SetSettings], store: Store) -> tuple[list[Item], Summary]:
    paths = store.source_files(job, "source")
    if job.settings.member:
        with zipfile.ZipFile(paths[0]) as archive:
            paths = [Path(archive.extract(job.settings.member, store.folder(job.id)))]
    return read_set(paths, job.settings.task, Reading(**job.settings.reading))


def check_files(job: Job[SetSettings]) -> None:
    read_set(job.paths, job.settings.task, Reading(**job.settings.reading))
