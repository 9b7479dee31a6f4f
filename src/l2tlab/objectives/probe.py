"""An objective's behaviour, as a hash of what it makes of a fixed text.

A refactor leaves the hash alone and so keeps finished work. A changed rule, rate or wording
changes it, and so reruns the streams of that objective and what was trained on them.
"""

import hashlib
import json
from dataclasses import astuple
from pathlib import Path
from typing import Any

import numpy as np

from l2tlab.errors import UserError
from l2tlab.objectives.encoder import Lexicon
from l2tlab.objectives.examples import ExampleMaker, ExampleSettings
from l2tlab.objectives.language import Language, load_language
from l2tlab.objectives.registry import Options, Task, encoder_objective, tasks_of

# Enough draws to reach every wording and layout, with rows that do and do not force small chunks.
_TRIALS = [(seed, length) for seed in range(12) for length in (2048, 128)]
_PROBE = Path(__file__).parent / "probe.txt"
_behaviours: dict[object, str] = {}


def describe(
    objective: str, options: Options, settings: ExampleSettings, language: str
) -> dict[str, Any]:
    """All that a stream's fingerprint needs to know about its objective."""
    tasks = tasks_of(objective, options)
    description: dict[str, Any] = {}
    for task in tasks:
        description[task.name] = {
            "behaviour": _behaviour([task], settings, load_language(language)),
            **({"settings": task.settings.changed()} if task.settings.changed() else {}),
            **({} if task.is_built_in else {"source": task.source_hash()}),
        }
    if len(tasks) > 1:
        draw = _behaviour(tasks, settings, load_language(language))
        description[objective] = {"behaviour": draw}
    return description


def describe_encoder(name: str, options: Options, language: str) -> dict[str, Any]:
    """All that a run's fingerprint needs to know about its encoder objective."""
    objective, words = encoder_objective(name, options), _PROBE.read_text("utf-8").split()
    lexicon, known = Lexicon.of_words(words), load_language(language)
    classes, ids = objective.classes(lexicon, known), lexicon.encode(words)
    shown, labels = objective.corrupt(ids, lexicon, classes, np.random.default_rng(0))
    made = [classes.names, shown.tolist(), labels.tolist()]
    made += [sorted(known.stop_words)] * (name == "masked_type")
    behaviour = hashlib.sha256(json.dumps(made).encode()).hexdigest()[:12]
    settings = objective.changed()
    return {"objective": name, "settings": settings, "language": language, "behaviour": behaviour}


def _behaviour(tasks: list[Task], settings: ExampleSettings, language: Language) -> str:
    key = (settings, language.code, *((t.function, t.settings.model_dump_json()) for t in tasks))
    if key not in _behaviours:
        behaviour = _probe(tasks, settings, language)
        own = [task.name for task in tasks if not task.is_built_in]
        if own and behaviour != _probe(tasks, settings, language):
            raise UserError(
                f"objective '{own[0]}' gives different examples each time. "
                "Draw every random choice from its `rng` argument."
            )
        _behaviours[key] = behaviour
    return _behaviours[key]


def _probe(tasks: list[Task], settings: ExampleSettings, language: Language) -> str:
    texts = _PROBE.read_text("utf-8").strip().split("\n=====\n")
    digest = hashlib.sha256()
    if any(task.name in ("last", "token_type") for task in tasks):
        digest.update(json.dumps(sorted(language.stop_words)).encode())  # no probe has them all
    for seed, length in _TRIALS if len(tasks) == 1 else _TRIALS[:4]:
        for example in ExampleMaker(tasks, settings, language, seed, length).examples(texts):
            digest.update(json.dumps(astuple(example)).encode())
    return digest.hexdigest()[:12]
