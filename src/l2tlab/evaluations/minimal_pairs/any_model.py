"""What `l2tlab score` does: it scores any model on pairs, outside a study."""

import json
import sys
from pathlib import Path

from l2tlab.core.checksums import check_intact
from l2tlab.core.completion import complete
from l2tlab.core.errors import UserError
from l2tlab.core.files import files_under
from l2tlab.core.records import find_files
from l2tlab.core.store import Store
from l2tlab.core.terminal import print_table
from l2tlab.data.schema import Sharding
from l2tlab.data.sources import read_documents
from l2tlab.evaluations.minimal_pairs.contexts import draw_contexts, neutral_sentences
from l2tlab.evaluations.minimal_pairs.pair_files import ORDER
from l2tlab.evaluations.minimal_pairs.pairs import (
    METRICS,
    Pair,
    note_unspaced_text,
    read_pairs,
    subset_scores,
)
from l2tlab.evaluations.minimal_pairs.schema import sets_of_pairs
from l2tlab.objectives.language import load_language
from l2tlab.statistics.questions import CONTEXT


def read_named_pairs(
    names: list[str], limit: int | None, columns: dict[str, str], pll: str
) -> list[Pair]:
    """Read files of pairs, or a set such as `blimp`, which is downloaded if need be."""
    repairs: dict[str, str] = {}
    pairs = read_pairs([path for name in names for path in _files(name)], limit, columns, repairs)
    note_unspaced_text(pairs, pll, repairs)
    if all(map(_is_a_set, names)):
        repairs.pop(ORDER, None)
    for repair in repairs.values():
        print(f"Note: {repair}.", file=sys.stderr)
    return pairs


def contexts_for(pairs: list[Pair], convention: str, texts: list[str], language: str) -> list[str]:
    if texts and convention != CONTEXT:
        raise UserError("--context goes with --convention context")
    return draw_contexts(pairs, _sentences(texts, language)) if convention == CONTEXT else []


def show_scores(
    model: str, pairs: list[Pair], convention: str, pll: str, contexts: list[str], jsonl: bool
) -> None:
    from l2tlab.evaluations.minimal_pairs.run import PairScorer  # slow, as it loads torch

    logps, convention = PairScorer(pairs, convention, pll, contexts)(model)
    if jsonl:
        for n, (pair, (good, bad)) in enumerate(zip(pairs, logps, strict=True)):
            scores = {"good": pair.good, "bad": pair.bad, "logp_good": good, "logp_bad": bad}
            print(json.dumps(scores | ({"context": contexts[n]} if contexts else {})))
        return
    rows = []
    for both in zip(*(subset_scores(pairs, logps, metric) for metric in METRICS), strict=True):
        labels = [both[0][key] for key in ("subset", "level", "items")]
        rows.append([*labels, *(f"{row['value']:.1%}" for row in both)])
    overall, *subsets = rows
    print_table(["subset", "level", "pairs", *METRICS], [*subsets, overall])
    ties = sum(good == bad for good, bad in logps)
    print(f"Convention: {convention}. Ties, each worth half: {ties}.")


def _sentences(patterns: list[str], language: str) -> list[str]:
    known = load_language(language)
    known.require_segmenter()
    as_books = Sharding(text_split="book")
    texts = (text for path in find_files(patterns) for text in read_documents(path, as_books))
    sentences = neutral_sentences(texts, known)
    if patterns and not sentences:
        raise UserError(f"{', '.join(patterns)} hold(s) no text")
    return sentences


def _is_a_set(name: str) -> bool:
    return name.lower() in sets_of_pairs() and not Path(name).exists()


def _files(name: str) -> list[Path]:
    if not _is_a_set(name):
        return find_files([name])
    job, store = sets_of_pairs()[name.lower()].download(name.lower()), Store()
    store.write_job(job)
    complete(job, store)
    return files_under(check_intact(store, job.id, "files"))
