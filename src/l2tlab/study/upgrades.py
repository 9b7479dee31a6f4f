"""Which jobs a correction renames, so that an upgrade reruns what it changes and nothing else.

Raising a stage's version renames all its jobs. Most corrections change the result of only a few,
and those get a further setting instead. Where only an artifact can tell whether it is one of them,
its job keeps its `EarlierSettings` if that artifact stands. Both names then mean the same result.
"""

import functools
import importlib.util
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from l2tlab.core.cells import quotes_are_text
from l2tlab.core.job import Inputs, Job
from l2tlab.core.records import format_of, read_lines, read_records, text_field
from l2tlab.core.store import Store
from l2tlab.core.values import Settings
from l2tlab.data.gutenberg import is_from_gutenberg
from l2tlab.data.schema import Corpus
from l2tlab.models.abilities import has_own_decoder
from l2tlab.models.schema import Model
from l2tlab.objectives.dialogue import QUOTATION_MARK
from l2tlab.objectives.language import load_language
from l2tlab.study.plan import EarlierSettings
from l2tlab.training.stages import STREAM_ROLE, RunSettings, streams_of


def renamed_from(settings: Settings, store: Store) -> EarlierSettings:
    """Keep a job's old name if the store has its folder or log. The results must be the same."""
    return EarlierSettings(
        settings, lambda j: store.folder(j.id).exists() or store.log_file(j.id).exists()
    )


def earlier_shards(job: Job, settings: Settings, is_split: bool, store: Store) -> EarlierSettings:
    """The first release named shards by a `text_split` even where that key is now refused."""
    for split in () if is_split else ("book", "paragraph", "line"):
        stated = settings.model_copy(update={"text_split": split})
        if store.folder(replace(job, stored_settings=stated.changed()).id).exists():
            return renamed_from(stated, store)
    return renamed_from(settings, store)


def format_as_read(path: Path, digest: str, store: Store) -> str:
    is_literal = format_of(path) == "table" and store.remembered(
        ["quotes are text", digest], lambda: quotes_are_text(read_lines(path))
    )
    return "table without quoting" if is_literal else format_of(path)


def has_gutenberg_books(corpus: Corpus, files: dict[str, str], store: Store) -> bool:
    """Look into local files. Those that are yet to be downloaded are judged by their address."""
    if corpus.urls:
        is_named = any("gutenberg" in item.url.lower() for item in corpus.urls)
        return is_named or corpus.text_split == "book"
    texts = [path for path in map(Path, files) if format_of(path) == "text"]
    question = ["has Gutenberg books", sorted(files[str(path)] for path in texts)]
    return bool(texts and store.remembered(question, lambda: any(map(is_from_gutenberg, texts))))


def sentence_rules(corpus: Corpus, shards: Job, store: Store) -> int:
    """The version of the sentence rules. Version 2 changes only text that has quotations."""

    def texts(path: Path) -> Iterator[str]:
        if format_of(path) in ("text", "chat"):
            return read_lines(path)
        return (text_field(row, column) for row in read_records(path, column))

    def has_quotations() -> bool:
        return any(QUOTATION_MARK.search(text) for path in shards.paths for text in texts(path))

    column = [corpus.text_column]
    if corpus.is_generated or load_language(corpus.language).segmenter:
        return 1
    if shards.files and not store.remembered(["has quotations", shards.id], has_quotations):
        return 1
    return 2


def corrected_run(
    settings: RunSettings, language: str, streams: Collection[str], store: Store
) -> tuple[RunSettings, EarlierSettings]:
    """A run's settings, and those that an earlier release gave it."""
    if settings.encoder:
        former = settings.model_copy(update={"encoder": settings.encoder | {"language": language}})
        return settings, renamed_from(former, store)
    if list(streams) == [f"{STREAM_ROLE}raw"]:
        train = settings.train.with_defaults("loss")  # on raw text, every token counts as answer
        return settings.model_copy(update={"train": train}), renamed_from(settings, store)
    # A model with a decoder of its own has always ended its answers with a stop token.
    corrected = settings.model_copy(update={"stop_token": settings.train.loss == "answer"})
    return corrected, EarlierSettings(settings, lambda job: has_own_decoder(job.id, store))


def reorders(order_seed: int, inputs: Inputs, earlier: list[dict[str, Any]]) -> bool:
    """Whether a run reads on in a stream that an earlier run read in another order."""
    return any(
        run.settings.seed_of_order != order_seed and inputs.get(STREAM_ROLE + name) == shards
        for run in map(Job.from_record, earlier)
        for name, shards in streams_of(run).items()
    )


def may_have_experts(model: Model) -> bool:
    return _names_experts(model.architecture) if model.architecture else bool(model.pretrained)


@functools.cache
def _names_experts(architecture: str) -> bool:
    """Read an architecture's source, since importing it would load torch."""
    library = importlib.util.find_spec("transformers")
    assert library and library.origin
    folder = Path(library.origin).with_name("models") / architecture.replace("-", "_")
    sources = [path.read_text("utf-8") for path in folder.glob("configuration_*.py")]
    return not sources or any("expert" in source for source in sources)
