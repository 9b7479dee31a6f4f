"""The stage that finds the pairs which an arm gained and lost, and the surprisal of their words."""

import csv
import gzip
import json
import math
from pathlib import Path
from typing import Any

import numpy as np
import regex

from l2tlab.core.cells import from_text
from l2tlab.core.files import write_text
from l2tlab.core.job import Job, Summary
from l2tlab.core.store import FORMAT, Store
from l2tlab.evaluations.minimal_pairs.derived import PAIRS_FILE
from l2tlab.evaluations.minimal_pairs.schema import FLIPS_FILE, SHOWN_PAIRS
from l2tlab.models.attention import for_scoring
from l2tlab.models.devices import choose_device
from l2tlab.models.families import load_model, saved_family
from l2tlab.models.loading import final_model, load_tokenizer, quieten
from l2tlab.models.scoring import running_text
from l2tlab.models.surprisal import word_surprisals
from l2tlab.objectives.segmenters import UNSPACED

_SIDES = ("baseline", "arm")
_WORD = regex.compile(rf"(?V1)\s*(?:{UNSPACED}\p{{M}}*|[\S--{UNSPACED}]+)")
_MOST_OF_A_PARADIGM = 10

Row = dict[str, str]


def find_flips(job: Job, store: Store) -> Summary:
    scored = {
        side: [_final_rows(id, store) for id in job.inputs[f"{side}_scores"]] for side in _SIDES
    }
    rows = scored["arm"][0]
    # How much likelier the good sentence is, in bits, by seed and pair.
    before, after = (np.array([list(map(_margin, own)) for own in scored[side]]) for side in _SIDES)
    right_before, right_after = (np.sign(margins).mean(axis=0) for margins in (before, after))
    flips = {
        "gained": (right_before < 0) & (right_after > 0),
        "lost": (right_before > 0) & (right_after < 0),
    }
    moved = np.abs(after.mean(axis=0) - before.mean(axis=0))
    by_paradigm: dict[str, list[int]] = {}
    for number, row in enumerate(rows):
        by_paradigm.setdefault(row["paradigm"], []).append(number)
    most = min(_MOST_OF_A_PARADIGM, SHOWN_PAIRS // (2 * len(by_paradigm)))
    paradigms, shown = [], {}
    for name, numbers in by_paradigm.items():
        paradigm: dict[str, Any] = {"name": name, "pairs": len(numbers)}
        for kind, is_flipped in flips.items():
            own = sorted((n for n in numbers if is_flipped[n]), key=lambda n: -moved[n])
            for n in own[:most]:
                margins = [round(float(side[:, n].mean()), 2) for side in (before, after)]
                shown[n] = {"margins": margins, "context": rows[n].get("context", "")}
            paradigm[kind] = {"count": len(own), "shown": [shown[n] for n in own[:most]]}
        paradigms.append(paradigm)
    sentences = [(n, key) for n in shown for key in ("good", "bad")]
    read = _words_and_surprisals([(rows[n], key) for n, key in sentences], job, store)
    for (n, key), sentence in zip(sentences, read, strict=True):
        shown[n][key] = sentence
    text = json.dumps({"format": FORMAT, "paradigms": paradigms}, ensure_ascii=False)
    write_text(store.folder(job.id) / FLIPS_FILE, text)
    return {"pairs": len(rows), **{kind: int(own.sum()) for kind, own in flips.items()}}


def _final_rows(id: str, store: Store) -> list[Row]:
    last = str(store.summary(id)["scores"][-1]["tokens"])
    with gzip.open(store.folder(id) / PAIRS_FILE, "rt", encoding="utf-8", newline="") as file:
        rows = (row for row in csv.DictReader(file) if row["tokens"] == last)
        return [{key: from_text(cell) for key, cell in row.items()} for row in rows]


def _margin(row: Row) -> float:
    return (float(row["logp_good"]) - float(row["logp_bad"])) / math.log(2)


def _words_and_surprisals(sentences: list[tuple[Row, str]], job: Job, store: Store) -> list[Any]:
    """Give each sentence as its words and each side's bits, which add up to its score."""
    quieten()
    models = {
        side: [final_model(id, store) for id in job.inputs[f"{side}_models"]] for side in _SIDES
    }
    tokenizers = {side: load_tokenizer(own[0]) for side, own in models.items()}
    # An encoder reads no word after another, and only a fast tokenizer says where its tokens lie.
    has_encoder = any(saved_family(own[0]).fills_masks for own in models.values())
    if not sentences or has_encoder or not all(one.is_fast for one in tokenizers.values()):
        return [[[row[key]]] for row, key in sentences]
    has_space = store.summary(job.inputs["arm_scores"][0])["convention"] == "harness"
    texts, skipped = [], []
    for row, key in sentences:
        context = row.get("context", "")
        text = running_text(context, row[key]) if context else " " * has_space + row[key]
        words = [context] * bool(context) + _WORD.findall(text[len(context) :])
        for tokenizer in tokenizers.values():
            words = _with_own_tokens(words, tokenizer)
        texts.append(words)
        skipped.append(int(bool(context) and words[0] == context))
    device, sides = choose_device(job.resources["device"]), []
    for side, folders in models.items():
        by_seed = [_surprisals(folder, tokenizers[side], texts, device) for folder in folders]
        sides.append(
            [np.mean(seeds, axis=0).round(1).tolist() for seeds in zip(*by_seed, strict=True)]
        )
    return [
        [[word.strip() for word in words[first:]], *(bits[first:] for bits in each)]
        for words, first, *each in zip(texts, skipped, *sides, strict=True)
    ]


def _with_own_tokens(words: list[str], tokenizer: Any) -> list[str]:
    """Join each word in which no token starts to the word before it."""
    encoding = tokenizer("".join(words), add_special_tokens=False, return_offsets_mapping=True)
    starts, ends = (
        [start for start, _ in encoding["offset_mapping"]],
        np.cumsum(list(map(len, words))),
    )
    owners = set(np.searchsorted(ends, starts, "right").tolist())
    first = min(owners)
    joined = ["".join(words[: first + 1])]
    for number, word in enumerate(words[first + 1 :], start=first + 1):
        joined[-1:] = [joined[-1], word] if number in owners else [joined[-1] + word]
    return joined


def _surprisals(
    folder: Path, tokenizer: Any, texts: list[list[str]], device: Any
) -> list[np.ndarray]:
    model = for_scoring(load_model(folder), device)
    return word_surprisals(model, tokenizer, texts, corrected=False, separator="")
