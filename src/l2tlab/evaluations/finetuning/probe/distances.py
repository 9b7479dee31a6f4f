"""The probe's stage: how far apart the masked model and the classifier find each pair."""

import re
from collections.abc import Sequence
from dataclasses import astuple

import numpy as np
import torch

from l2tlab.core.errors import PermanentError, UserError
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.evaluations.finetuning.probe import table
from l2tlab.evaluations.finetuning.probe.classifier import Classifier
from l2tlab.evaluations.finetuning.probe.schema import DISTANCES_FILE, ProbeSettings
from l2tlab.evaluations.finetuning.probe.table import PAIRS_FILE, PROBES, Replacement
from l2tlab.models.families import load_scorer, saved_family
from l2tlab.models.loading import final_model
from l2tlab.models.masked_scoring import MaskedScorer
from l2tlab.statistics.correlations import correlations

_PHRASES = {"noun": "{text} {mask}", "verb": "{mask} {text}", "adjective": "{mask} is {text}"}
_AT_ONCE = 256  # bounds memory, since each pair's distributions span the whole vocabulary


def prompt(probe: str, pair: Replacement, words: str, task_template: str, mask: str) -> str:
    """Return what the masked model is asked, with `words` in the original's place."""
    texts = pair.texts(words)
    sentence = texts[pair.side - 1]
    parts = {"text": sentence, "mask": mask}
    if probe == "with":
        parts["text"] = sentence.rstrip(" .!?")
        template, parts["second"] = "{text} with {mask}{second}", sentence[len(parts["text"]) :]
    elif probe == "means":
        template = 'This sentence : "{text}" means {mask}'
    elif probe == "task":
        template, parts["text"], parts["second"] = task_template, *texts
    else:
        template, parts["text"] = _PHRASES[pair.category], words
    filled = re.sub(r"\{(text|second|mask)\}", lambda match: parts[match[1]], template)
    return " ".join(filled.split())


def total_variation(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(one - other).sum(axis=1) / 2


def evaluate_probe(job: Job[ProbeSettings], store: Store) -> Summary:
    settings, source = job.settings, final_model(job.input("start"), store)
    paths = job.paths or [store.input_folder(job, "pairs") / PAIRS_FILE]
    given, classifier = table.read_table(paths, settings.is_pair), Classifier(job, store)
    if not saved_family(source).fills_masks:
        raise PermanentError("the probe needs a model with a head that fills in a mask")
    masked = load_scorer(source, job.resources["device"])
    masked.tokenizer = classifier.tokenizer
    pairs = [p for p in given if all(classifier.can_read(*p.texts(w)) for w in p.wordings)]
    rows, found = [], {}
    for probe, level in PROBES.items():
        own = [pair for pair in pairs if pair.level == level]
        apart: list[list[float]] = []
        for first in range(0, len(own), _AT_ONCE):
            apart += _distances(probe, own[first : first + _AT_ONCE], masked, classifier, settings)
        before, after = np.array(apart).reshape(-1, 2).T
        found[probe] = correlations(before, after, [f"{p.text}\n{p.second}" for p in own])
        rows += [[probe, *d, *astuple(pair)] for pair, d in zip(own, apart, strict=True)]
    path = store.folder(job.id) / DISTANCES_FILE
    table.write_table(path, rows, before=["probe", "masked", "classifier"])
    scores = [
        {"tokens": 0, "subset": f"probe {probe}", "level": "probe", "metric": metric}
        | {"value": own[metric], "items": own["pairs"]}
        for probe, own in found.items()
        for metric in ("pearson", "spearman")
        if metric in own
    ]
    return {"unreadable": len(given) - len(pairs), "probes": found, "scores": scores}


def _distances(
    probe: str,
    pairs: list[Replacement],
    masked: MaskedScorer,
    classifier: Classifier,
    settings: ProbeSettings,
) -> list[list[float]]:
    """Return each pair's distance for the masked model, and its distance for the classifier."""
    mask = masked.tokenizer.mask_token
    prompts = [prompt(probe, p, w, settings.template, mask) for p in pairs for w in p.wordings]
    contexts = _at_mask(masked, prompts, settings.words if probe == "task" else [])
    classes = classifier(pair.texts(words) for pair in pairs for words in pair.wordings)
    distances = [total_variation(both[::2], both[1::2]) for both in (contexts, classes)]
    return np.stack(distances, axis=1).tolist()


def _at_mask(masked: MaskedScorer, prompts: list[str], words: Sequence[str]) -> np.ndarray:
    """Return the distribution at each prompt's mask, over `words` or else the whole vocabulary."""
    tokenizer, ids = masked.tokenizer, []
    for word in words:
        pieces = tokenizer.encode(f" {word}", add_special_tokens=False)
        if len(pieces) != 1 or pieces[0] == tokenizer.unk_token_id:
            raise UserError(f"probe.words: '{word}' is not one token of this model")
        ids += pieces
    rows = tokenizer(prompts)["input_ids"]
    found: dict[int, torch.Tensor] = {}
    if max(map(len, rows)) > masked.context:
        raise UserError("a text and its template are longer than the model. Lower `max_length`.")
    for batch, logs in masked.at_masks(rows, [row.index(tokenizer.mask_token_id) for row in rows]):
        probabilities = (logs[:, ids] if ids else logs).cpu().double().softmax(-1)
        found.update(zip(batch, probabilities, strict=True))
    return torch.stack([found[n] for n in range(len(rows))]).numpy()
