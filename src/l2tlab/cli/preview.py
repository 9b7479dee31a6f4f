"""`l2tlab preview`: the examples that an objective makes of some text."""

import itertools
import json
import sys
from dataclasses import fields, replace
from pathlib import Path

import numpy as np

from l2tlab.core.errors import UserError
from l2tlab.core.fresh_process import call_in_fresh_process
from l2tlab.core.records import find_files
from l2tlab.data.schema import Corpus
from l2tlab.data.sources import read_documents
from l2tlab.objectives.documents import in_blocks
from l2tlab.objectives.encoder import ENCODER_OBJECTIVES, UNSCORED, EncoderObjective, Lexicon
from l2tlab.objectives.examples import Example, ExampleMaker, maker_without_tokenizer
from l2tlab.objectives.language import load_language
from l2tlab.objectives.registry import encoder_objective, language_notes, tasks_of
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
    if any(task.source for task in tasks_of(objective, setup.objectives)):
        call_in_fresh_process(_show, *arguments)  # as in a real run, so that the examples match
    else:
        _show(*arguments)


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
    paths = find_files(files)
    texts = (t for p in paths for t in read_documents(p, corpus.text_column, corpus.text_split))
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
