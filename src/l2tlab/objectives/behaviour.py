"""Describes an objective's behaviour by a hash of what it makes of a fixed text.

A refactor leaves the hash alone and so keeps finished work. A changed rule, rate or wording
changes it, and so reruns the streams of that objective and what was trained on them.
"""

import hashlib
import itertools
import json
from dataclasses import astuple
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from l2tlab.core.errors import UserError
from l2tlab.core.fresh_process import call_in_fresh_process
from l2tlab.core.user_code import places_searched, watch_files
from l2tlab.core.user_sources import files_of_function, imported_files, source_hash
from l2tlab.objectives.encoder import Lexicon
from l2tlab.objectives.examples import ExampleSettings, maker_without_tokenizer
from l2tlab.objectives.language import Language, load_language
from l2tlab.objectives.registry import Options, Task, chunked_tasks_of, encoder_objective

# These draws reach every wording and layout, with rows that do and do not force small chunks.
_TRIALS = [(seed, length) for seed in range(12) for length in (2048, 128)]
_SAMPLE = Path(__file__).parent / "sample.txt"
_behaviours: dict[object, str] = {}


class ObjectiveSetup(NamedTuple):
    """An objective, with the keys of the study that decide its examples."""

    objective: str
    options: Options
    settings: ExampleSettings
    language: str

    def tasks(self) -> list[Task]:
        return chunked_tasks_of(self.objective, self.options, load_language(self.language))


Description = dict[str, Any]  # each task's behaviour, settings and source, by its name
FileStates = dict[Path, object]  # a user's files, each with its size and times when it was read
_users_descriptions: dict[str, tuple[Description, FileStates]] = {}


def describe(
    objective: str, options: Options, settings: ExampleSettings, language: str
) -> Description:
    """Give all that a stream's fingerprint needs to know about its objective."""
    return describe_with_files(ObjectiveSetup(objective, options, settings, language))[0]


def has_users_code(description: Description) -> bool:
    return any("source" in task for task in description.values())


def describe_with_files(setup: ObjectiveSetup) -> tuple[Description, FileStates]:
    """A user's code runs in a fresh process, so that nothing which ran before it can count."""
    reads = [task.reads for task in setup.tasks() if task.source]
    if not reads:
        return _describe(setup), {}
    key = repr([Path.cwd(), setup, load_language(setup.language).digest, reads])
    found = _users_descriptions.get(key)
    if not found or any(_state(path) != state for path, state in found[1].items()):
        found = _users_descriptions[key] = call_in_fresh_process(_describe_users_code, setup)
    return found


def _state(path: Path) -> object:
    status = path.stat() if path.exists() else None
    return status and (status.st_size, status.st_mtime_ns, status.st_ctime_ns)


def _describe(setup: ObjectiveSetup) -> Description:
    tasks, settings, known = setup.tasks(), setup.settings, load_language(setup.language)
    description: Description = {}
    for task in tasks:
        description[task.name] = {"behaviour": _behaviour([task], settings, known)}
        if changed := task.changed_settings:
            description[task.name]["settings"] = changed
    if len(tasks) > 1:
        description[setup.objective] = {"behaviour": _behaviour(tasks, settings, known)}
    return description


def _describe_users_code(setup: ObjectiveSetup) -> tuple[Description, FileStates]:
    watch_files()
    description = _describe(setup)
    own = {task.name: (task.source, task.reads) for task in setup.tasks() if task.source}
    code = {name: imported_files(source) for name, (source, _) in own.items()}
    files = set().union(*code.values())
    for (name, (source, _)), path in itertools.product(own.items(), sorted(files)):
        other = source.with_name(path.name)
        is_neighbour = any(path.parent == one.parent for one, _ in own.values())
        if path in code[name] and is_neighbour and other != path and other.is_file():
            raise UserError(f"the objective '{name}' would import {path} for {other}. Rename one.")
    imported = files.copy()
    for name, (source, reads) in own.items():
        used = files_of_function(reads)
        used = used._replace(modules=sorted(set(used.modules) - imported))
        description[name]["source"] = source_hash(source, used)
        files |= {*used.modules, *used.data, *used.listed}
    return description, {path: _state(path) for path in files | places_searched()}


def describe_encoder(name: str, options: Options, language: str) -> dict[str, Any]:
    """Give all that a run's fingerprint needs to know about its encoder objective."""
    objective, known = encoder_objective(name, options), load_language(language)
    words = _SAMPLE.read_text("utf-8").split()
    words += [word for text in known.sample for word in known.words(text)]
    lexicon = Lexicon.of_words(words)
    classes, ids = objective.classes(lexicon, known), lexicon.encode(words)
    shown, labels = objective.corrupt(ids, lexicon, classes, np.random.default_rng(0))
    made = [classes.names, shown.tolist(), labels.tolist()]
    made += [sorted(known.stop_words)] * (name == "masked_type")
    behaviour = hashlib.sha256(json.dumps(made).encode()).hexdigest()[:12]
    settings = objective.changed()
    return {"objective": name, "settings": settings, "language": known.code, "behaviour": behaviour}


def _behaviour(tasks: list[Task], settings: ExampleSettings, language: Language) -> str:
    of_tasks = [(task.source or task.function, task.name, repr(task.settings)) for task in tasks]
    key = (settings, language.code, language.digest, *of_tasks)
    if key not in _behaviours:
        behaviour = _hash_of_examples(tasks, settings, language)
        own = [task.name for task in tasks if task.source]
        if own and behaviour != _hash_of_examples(tasks, settings, language):
            raise UserError(
                f"objective '{own[0]}' gives different examples each time. "
                "Draw every random choice from its `rng` argument."
            )
        _behaviours[key] = behaviour
    return _behaviours[key]


def sample_texts(language: Language) -> list[str]:
    if language.segmenter and len(language.sample) > 1:
        return language.sample  # English says little of a segmenter, and takes it seconds
    return _SAMPLE.read_text("utf-8").strip().split("\n=====\n") + language.sample


def _hash_of_examples(tasks: list[Task], settings: ExampleSettings, language: Language) -> str:
    texts, digest = sample_texts(language), hashlib.sha256()
    # The English sample exercises all of English's language file, but not all of another's.
    if language.digest != load_language("en").digest:
        digest.update(language.digest.encode())
    if any(task.name in ("last", "token_type") for task in tasks):
        digest.update(json.dumps(sorted(language.stop_words)).encode())  # no sample has them all
    for seed, length in _TRIALS if len(tasks) == 1 else _TRIALS[:4]:
        maker = maker_without_tokenizer(tasks, settings, language, seed, length)
        for example in maker.examples(texts):
            digest.update(json.dumps(astuple(example)).encode())
    return digest.hexdigest()[:12]
