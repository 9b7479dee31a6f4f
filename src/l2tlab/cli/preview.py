"""`l2tlab preview`: what an objective or a transform makes of some text."""

import itertools
import json
import sys
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from l2tlab.core.errors import UserError, unknown
from l2tlab.core.fresh_process import call_in_fresh_process
from l2tlab.core.records import find_files
from l2tlab.data.schema import Corpus
from l2tlab.data.sources import read_documents
from l2tlab.data.transforms.applying import TRANSFORMS, Transform, transformed
from l2tlab.objectives.documents import in_blocks, text_id
from l2tlab.objectives.encoder import ENCODER_OBJECTIVES, UNSCORED, EncoderObjective, Lexicon
from l2tlab.objectives.examples import Example, ExampleMaker, maker_without_tokenizer
from l2tlab.objectives.language import Language, load_language
from l2tlab.objectives.registry import encoder_objective, language_notes, objective_names, tasks_of
from l2tlab.study.load import load_study
from l2tlab.study.schema import Setup

_SHOWN = 3
_SEQUENCE_LENGTH = 2048


def show_examples(
    objective: str,
    files: list[str],
    seed: int,
    limit: int | None,
    language: str | None,
    study: Path | None,
    jsonl: bool,
) -> None:
    objective = objective.lower()
    file = load_study(study).file if study else Setup()
    setup = Setup.model_construct(**{key: getattr(file, key) for key in Setup.model_fields})
    arguments = (objective, files, seed, limit, language, setup, jsonl)
    objectives, transforms = (
        objective_names(setup.objectives),
        [*setup.transforms, *TRANSFORMS.names()],
    )
    if objective not in [*objectives, *transforms]:
        raise UserError(unknown("objective", objective, [*objectives, *transforms]))
    show = _show if objective in objectives else _show_transform
    tasks = tasks_of(objective, setup.objectives) if show is _show else []
    if any(task.source for task in tasks) or any("file" in t for t in setup.transforms.values()):
        call_in_fresh_process(show, *arguments)  # as in a real run, so that the examples match
    else:
        show(*arguments)


def _transforms(names: list[str], setup: Setup, language: Language) -> list[Transform]:
    functions = (TRANSFORMS.load(name, setup.transforms.get(name, {})) for name in names)
    return [Transform(function, language) for function in functions]


def _documents(paths: list[Path], corpus: Corpus) -> Iterator[str]:
    texts = (t for p in paths for t in read_documents(p, corpus.text_column, corpus.text_split))
    return filter(None, texts)


class _ShownTransform(Transform):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.changes: list[str] = []

    def edit(self, text: str, rng: Random) -> str:
        if (new := super().edit(text, rng)) != text:
            self.changes += [f"- {text}", *[f"+ {new}"] * bool(new)]
        return new


def _show_transform(
    name: str,
    files: list[str],
    seed: int,
    limit: int | None,
    language: str | None,
    setup: Setup,
    jsonl: bool,
) -> None:
    """Show each text that a transform edits after a minus sign, and its new form after a plus."""
    corpus = setup.corpus or Corpus(files=files)
    known = load_language(language or corpus.language)
    known.require_segmenter()
    transform = _ShownTransform(TRANSFORMS.load(name, setup.transforms.get(name, {})), known)
    left = _SHOWN if limit is None and not jsonl else limit
    for text in _documents(find_files(files), corpus):
        if left == 0:
            break
        transform.changes.clear()
        id, new = text_id(text), transformed(text_id(text), text, [transform], seed)
        if jsonl:
            print(json.dumps({"document": id, "source": text, "text": new or None}))
        elif transform.changes:
            print(f"--- {name}, document {id[:8]}", *transform.changes, "", sep="\n")
        if left and (jsonl or transform.changes):
            left -= 1
    counts = transform.counts
    print(
        f"Of the {counts['read']:,} {transform.unit}(s) read, {counts['changed']:,} were changed "
        f"and {counts['dropped']:,} dropped.",
        file=sys.stderr,
    )


def _show(
    objective: str,
    files: list[str],
    seed: int,
    limit: int | None,
    language: str | None,
    setup: Setup,
    jsonl: bool,
) -> None:
    corpus = setup.corpus or Corpus(files=files)
    known = load_language(language or corpus.language)
    known.require_segmenter()
    tasks = tasks_of(objective, setup.objectives, known)
    length = setup.train.sequence_length if setup.train else _SEQUENCE_LENGTH
    maker = maker_without_tokenizer(tasks, setup.examples, known, seed, length)
    for note in language_notes(objective, setup.objectives, known):
        print(note, file=sys.stderr)
    paths, transforms = find_files(files), _transforms(corpus.transforms, setup, known)
    texts = (transformed(text_id(t), t, transforms, seed) for t in _documents(paths, corpus))
    examples = (e for block in in_blocks(filter(None, texts)) for e in maker.examples(block))
    if objective in ENCODER_OBJECTIVES:
        corruption = encoder_objective(objective, setup.objectives)
        examples = (_corrupted(e, objective, corruption, maker) for e in examples)
    for example in itertools.islice(examples, _SHOWN if limit is None and not jsonl else limit):
        if jsonl:
            print(json.dumps({part.name: getattr(example, part.name) for part in fields(Example)}))
        else:
            print(f"--- {example.objective}, document {example.document[:8]}\n{example.text}\n")
    if limit != 0 and not maker.counts["documents"]:
        raise UserError(f"{', '.join(map(str, paths[:3]))} hold(s) no text")
    for key, count in sorted(maker.counts.items()):
        what, _, reason = key.partition("_skipped/")
        if reason:
            print(f"Skipped {count} {what[:-1]}(s): {reason}", file=sys.stderr)


def _corrupted(
    raw: Example, name: str, objective: EncoderObjective, maker: ExampleMaker
) -> Example:
    """Corrupt a document's first words, which stand in for tokens, and label the scored ones."""
    words = maker.language.words(raw.text)[: maker.sequence_length // 16]
    lexicon, rng = Lexicon.of_words([*words, "a", "b"]), np.random.default_rng(abs(maker.seed))
    classes = objective.classes(lexicon, maker.language)
    ids, labels = objective.corrupt(lexicon.encode(words), lexicon, classes, rng)
    shown = " ".join(lexicon.pieces[id] for id in ids)
    target = " ".join("_" if label == UNSCORED else classes.names[label] for label in labels)
    texts = {"source": " ".join(words), "input": shown, "target": target}
    return replace(raw, objective=name, text=f"{shown}\n\n{target}", **texts)
