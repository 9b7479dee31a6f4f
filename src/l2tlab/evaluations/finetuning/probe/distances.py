"""The stage of the probe: how far apart the two models take each pair to be."""

import csv
import re
from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
import torch

from l2tlab.core.cells import as_text
from l2tlab.core.errors import UserError
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import Store
from l2tlab.evaluations.finetuning.probe.classifier import Classifier
from l2tlab.evaluations.finetuning.probe.schema import DISTANCES_FILE, ProbeSettings
from l2tlab.evaluations.finetuning.probe.table import PAIRS_FILE, PROBES, Replacement, read_table
from l2tlab.models.families import saved_family
from l2tlab.models.loading import final_model
from l2tlab.models.masked_scoring import MaskedScorer
from l2tlab.statistics.correlations import correlations

_PHRASES = {"noun": "{text} {mask}", "verb": "{mask} {text}", "adjective": "{mask} is {text}"}
_AT_ONCE = 256  # pairs, whose distributions are each as long as the vocabulary


def prompt(probe: str, pair: Replacement, words: str, task_template: str, mask: str) -> str:
    """What the masked model is asked, with `words` in the original's place."""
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
    return np.asarray(np.abs(one - other).sum(axis=1) / 2)


def evaluate_probe(job: Job[ProbeSettings], store: Store) -> Summary:
    settings, source = job.settings, final_model(job.input("start"), store)
    paths = job.paths or [store.input_folder(job, "pairs") / PAIRS_FILE]
    given, classifier = read_table(paths, settings.is_pair), Classifier(job, store)
    masked = MaskedScorer(saved_family(source), source, job.resources["device"])
    masked.tokenizer = classifier.tokenizer
    pairs = [p for p in given if all(classifier.can_read(*p.texts(w)) for w in _both(p))]
    rows, found = [], {}
    for probe, level in PROBES.items():
        own = [pair for pair in pairs if pair.level == level]
        apart = [
            distances
            for first in range(0, len(own), _AT_ONCE)
            for distances in _apart(
                probe, own[first : first + _AT_ONCE], masked, classifier, settings
            )
        ]
        before, after = np.array(apart).reshape(-1, 2).T
        found[probe] = correlations(before, after, [f"{p.text}\n{p.second}" for p in own])
        rows += [[probe, *d, *asdict(pair).values()] for pair, d in zip(own, apart, strict=True)]
    with (store.folder(job.id) / DISTANCES_FILE).open("w", encoding="utf-8", newline="") as file:
        table = csv.writer(file)
        table.writerow(["probe", "masked", "classifier", *asdict(given[0])])
        table.writerows(map(as_text, row) for row in rows)
    scores = [
        {"tokens": 0, "subset": f"probe {probe}", "level": "probe", "metric": metric}
        | {"value": own[metric], "items": own["pairs"]}
        for probe, own in found.items()
        for metric in ("pearson", "spearman")
        if metric in own
    ]
    return {"unreadable": len(given) - len(pairs), "probes": found, "scores": scores}


def _both(pair: Replacement) -> tuple[str, str]:
    return pair.original, pair.paraphrase


def _apart(
    probe: str,
    pairs: list[Replacement],
    masked: MaskedScorer,
    classifier: Classifier,
    settings: ProbeSettings,
) -> list[list[float]]:
    """Of each pair: the distance for the masked model, and for the classifier."""
    mask = masked.tokenizer.mask_token
    prompts = [prompt(probe, p, w, settings.template, mask) for p in pairs for w in _both(p)]
    contexts = _at_mask(masked, prompts, settings.words if probe == "task" else [])
    classes = classifier(pair.texts(words) for pair in pairs for words in _both(pair))
    return list(
        np.stack([total_variation(d[::2], d[1::2]) for d in (contexts, classes)], 1).tolist()
    )


def _at_mask(masked: MaskedScorer, prompts: list[str], words: Sequence[str]) -> np.ndarray:
    """The distribution over the whole vocabulary, or over some words."""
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
        found |= dict(
            zip(batch, (logs[:, ids] if ids else logs).cpu().double().softmax(-1), strict=True)
        )
    return torch.stack([found[n] for n in range(len(rows))]).numpy()
