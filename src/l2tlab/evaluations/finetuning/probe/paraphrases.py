"""The stage that paraphrases the words and phrases that matter most to a classifier."""

import functools
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import astuple, replace
from importlib.resources.abc import Traversable
from pathlib import Path
from random import Random

import numpy as np

from l2tlab.core.errors import UserError
from l2tlab.core.files import files_under
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.evaluations.finetuning.labelled.items import read_items
from l2tlab.evaluations.finetuning.probe.classifier import Classifier
from l2tlab.evaluations.finetuning.probe.constituents import Constituent, Parser, Trees, letters
from l2tlab.evaluations.finetuning.probe.rewriters import Paraphraser, Synonyms
from l2tlab.evaluations.finetuning.probe.schema import ParaphraseSettings
from l2tlab.evaluations.finetuning.probe.table import PAIRS_FILE, Replacement, write_table
from l2tlab.models.devices import choose_device
from l2tlab.models.loading import final_model

_PRONOUNS = {"he", "him", "she", "her", "it", "someone", "somebody"}
_WORDS_PER_TEXT = 4
_SHORT_WORDS = 4  # the most that a short phrase has
_MARGIN = 0.05  # a span is decisive if masking it brings the prediction this close to chance
_WITHIN_WORD = re.compile(r"(?<=\w)['’]?\w|(?<=\w['’])\w")


def is_replaceable(text: str, span: Constituent) -> bool:
    """Refuse the whole text, and a part of a word: a tree has `did` and `n't` for `didn't`."""
    cuts_a_word = any(_WITHIN_WORD.match(text, place) for place in (span.start, span.end))
    return not cuts_a_word and letters(text[span.start : span.end]) != letters(text)


def choose_spans(
    text: str, spans: list[Constituent], whole: np.ndarray, masked: np.ndarray
) -> Iterator[tuple[str, int]]:
    """Yield the level and index of each span to paraphrase, by what masking it does to a class."""
    predicted, words = whole.argmax(), [text[span.start : span.end] for span in spans]
    left = masked[:, predicted]
    order = np.argsort(left, kind="stable")
    by_importance = [n for n in order if words[n].lower() not in _PRONOUNS]
    yield from (("word", n) for n in [n for n in by_importance if spans[n].tag][:_WORDS_PER_TEXT])
    if short := [n for n in by_importance if len(words[n].split()) <= _SHORT_WORDS]:
        near_chance = left < 1 / len(whole) + _MARGIN
        decisive = [n for n in short if masked[n].argmax() != predicted or near_chance[n]]
        yield "short", min(decisive, key=lambda n: len(words[n].split()), default=short[0])
    if phrases := [n for n, span in enumerate(spans) if not span.tag]:
        yield "long", max(phrases, key=lambda n: len(words[n].split()))


def _wordnet(job: Job[ParaphraseSettings], store: Store) -> Traversable:
    if "wordnet" not in job.inputs:
        return Path(job.local["wordnet"])
    return zipfile.Path(store.input_folder(job, "wordnet") / "files/wordnet.zip", "wordnet/")


def make_pairs(job: Job[ParaphraseSettings], store: Store) -> Summary:
    settings, classifier = job.settings, Classifier(job, store)
    synonyms, parse = Synonyms(_wordnet(job, store)), _parser(job, store)
    folders = [final_model(id, store) for id in job.inputs["paraphraser"]]
    steps = list(zip(folders, settings.prompts, strict=True))
    rewrite = functools.cache(Paraphraser(steps, choose_device(job.resources["device"])).rewrite)

    items = (item for id in job.inputs["sets"] for item in read_items(store.folder(id)))
    examples = sorted({(" ".join(item.words), item.second) for item in items})
    examples = Random(0).sample(examples, len(examples))[: settings.limit]
    counts = Counter(examples=len(examples), unreadable=0, without_phrases=0, unchanged=0)
    mask, pairs = classifier.tokenizer.mask_token, []
    for texts in examples:
        if not classifier.can_read(*texts):
            counts["unreadable"] += 1
            continue
        for side, text in enumerate(filter(None, texts), start=1):
            spans = [span for span in parse(text) if is_replaceable(text, span)]
            if not spans:
                counts["without_phrases"] += 1
                continue
            options = [
                Replacement("", s.category, text[s.start : s.end], "", *texts, side, s.start)
                for s in spans
            ]
            found = classifier([texts, *(option.texts(mask) for option in options)])
            for level, n in choose_spans(text, spans, found[0], found[1:]):
                span, original = spans[n], options[n].original
                if level == "word":
                    rng = Random(f"{text} {span.start}")
                    other = synonyms.draw(original, span.category, span.tag, rng)
                else:
                    other = rewrite("" if span.leads else text[: span.start], original)
                counts["unchanged"] += not other
                pairs += [replace(options[n], level=level, paraphrase=other)] if other else []
    if not pairs:
        raise UserError(
            f"no pair could be made of {len(examples)} item(s). {counts['without_phrases']} texts "
            f"have no tree or no phrase, and {counts['unreadable']} items are past `max_length`."
        )
    write_table(store.folder(job.id) / PAIRS_FILE, map(astuple, pairs))
    return {**counts, "pairs": len(pairs)}


def _parser(job: Job[ParaphraseSettings], store: Store) -> Callable[[str], list[Constituent]]:
    if job.settings.parser:
        return Parser(job.settings.parser)
    downloads = (store.folder(id) / "files" for id in job.inputs.get("trees", []))
    return Trees([*map(Path, job.local["trees"]), *(p for d in downloads for p in files_under(d))])
