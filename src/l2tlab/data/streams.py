"""Generates a stream: the rows of one objective, from one part of one shard."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np

from l2tlab.core.files import write_json
from l2tlab.core.job import Summary
from l2tlab.core.plugins.fresh_process import call_in_fresh_process
from l2tlab.core.plugins.planning import UNLISTED, changed_since_planning, unlisted_files
from l2tlab.core.plugins.user_code import start_watching
from l2tlab.core.store import Store
from l2tlab.data.encoding import Encoded
from l2tlab.data.order import OrderedRows, in_order
from l2tlab.data.rows import (
    ANSWER,
    KEYS,
    LEAD_IN,
    START,
    Tokens,
    cut_into_rows,
    pack_whole,
    write_rows,
)
from l2tlab.data.schema import shard_name
from l2tlab.data.shards import read_shard, side_of, training_texts, up_to
from l2tlab.data.stages import SAMPLES_FILE, CountJob, StreamJob
from l2tlab.data.tokenizer import DIGEST, Vocabulary, load_vocabulary
from l2tlab.objectives.documents import in_blocks, scrambled
from l2tlab.objectives.examples import Example, ExampleMaker, ExampleSettings, TokenExample
from l2tlab.objectives.language import load_language
from l2tlab.objectives.registry import chunked_tasks_of

_SAMPLE_CHARACTERS = 1200
_vocabulary = functools.lru_cache(maxsize=1)(load_vocabulary)
_COUNTED_BYTES = 200_000_000  # a larger corpus is counted on a random sample of this size


class _EncodedBlock(NamedTuple):
    documents: list[list[Tokens]]  # the examples of each
    counts: Counter[str]
    samples: dict[str, dict[str, str]]  # the texts of each task's first example
    unlisted: dict[str, str]  # the files that a user's task read, and that no fingerprint holds


def generate(job: StreamJob, store: Store) -> Summary:
    check_tasks(job)
    return call_in_fresh_process(_generate, job, store) if job.functions else _generate(job, store)


def check_tasks(job: StreamJob) -> None:
    if planned := job.settings.tasks:
        now = job.behaviour()
        if changed := [name for name, task in now.items() if task != planned.get(name)]:
            raise changed_since_planning(changed[0])


def _generate(job: StreamJob, store: Store) -> Summary:
    tokenizer_folder = store.folder(job.tokenizer).resolve()
    vocabulary = _vocabulary(tokenizer_folder)
    counts: Counter[str] = Counter()
    samples: dict[str, dict[str, str]] = {}
    unlisted: dict[str, str] = {}

    def documents(texts: Iterator[str]) -> Iterator[list[Tokens]]:
        blocks = in_blocks(texts)
        workers = job.resources.threads or 1
        with joblib.Parallel(workers, return_as="generator", batch_size=1) as parallel:
            # Only a few blocks are handed out at once, so results cannot pile up in memory.
            while some := list(itertools.islice(blocks, 8 * workers)):
                work = (joblib.delayed(encode_block)(job, tokenizer_folder, b) for b in some)
                for block in parallel(work):
                    unlisted.update(block.unlisted)
                    counts.update(block.counts)
                    for task, sample in block.samples.items():
                        samples.setdefault(task, sample)
                    yield from block.documents

    folder = store.folder(job.id)
    are_whole, shape = bool(job.settings.tasks), (job.settings.sequence_length, vocabulary.start_id)
    if job.order:
        key_of, numbered = (
            np.load(store.folder(job.order) / KEYS),
            _numbered(job, store, vocabulary),
        )
        keys, texts = in_order(((key_of[n], text) for n, text in numbered), folder)
        keyed = zip(keys, documents(texts), strict=True)
        ordered = OrderedRows(((key, one) for key, examples in keyed for one in examples), *shape)
        summary = write_rows(folder, ordered.rows(are_whole), vocabulary.size)
        np.save(folder / KEYS, np.reshape(ordered.keys, (-1, 2)))
    else:
        examples = itertools.chain.from_iterable(documents(source_texts(job, store, vocabulary)))
        rows = (pack_whole if are_whole else cut_into_rows)(examples, *shape)
        summary = write_rows(folder, rows, vocabulary.size)
    write_json(folder / SAMPLES_FILE, samples)
    if digest := store.summary(job.tokenizer).get(DIGEST):
        summary[DIGEST] = digest
    if unlisted:
        summary[UNLISTED] = unlisted
    return summary | {"counts": dict(sorted(counts.items()))}


def source_texts(job: StreamJob, store: Store, vocabulary: Vocabulary) -> Iterator[str]:
    """Yield a stream's documents, which depend on the scenario and never on the objective."""
    return (text for _, text in _numbered(job, store, vocabulary))


def _numbered(job: StreamJob, store: Store, vocabulary: Vocabulary) -> Iterator[tuple[int, str]]:
    """Yield each of them with its number in the shard."""
    low, high = job.settings.part
    documents = read_shard(store.folder(job.shards) / shard_name(job.settings.shard))
    texts = ((n, text) for n, (id, text) in enumerate(documents) if low <= side_of(id) < high)
    if (limit := job.settings.source_tokens) is None:
        yield from texts
        return
    for number, text in texts:
        encoding = vocabulary.tokenizer.encode(text, add_special_tokens=False)
        if len(encoding) + 1 > limit:
            if limit > 0 and (beginning := text[: encoding.offsets[limit - 1][0]].strip()):
                yield number, beginning
            return
        limit -= len(encoding) + 1
        yield number, text


def encode_block(job: StreamJob, tokenizer_folder: Path, texts: list[str]) -> _EncodedBlock:
    vocabulary, settings = _vocabulary(tokenizer_folder), job.settings
    if job.functions:
        start_watching()

    # The maker measures each example to see that it fits. The cache saves encoding it again.
    encode = functools.lru_cache(maxsize=1024)(vocabulary.encoder)

    language = load_language(job.language, settings.utterances)
    if settings.scrambled:
        texts = [scrambled(text, language) for text in texts]
    tasks = chunked_tasks_of(settings.objective, job.objectives, language)
    maker = ExampleMaker(
        tasks if settings.tasks else [],
        settings.examples or ExampleSettings(),
        language,
        settings.seed or 0,
        settings.sequence_length,
        count_tokens=lambda text: len(encode(text).ids) + 1,
        pieces=vocabulary,
        cuts_alike=settings.packing == "whole",
        keeps_short=settings.keeps_short,
    )
    samples = {}

    def encoded(example: Example) -> Tokens:
        if isinstance(example, TokenExample):
            tokens = _from_pieces(example, vocabulary)
        else:
            tokens = _with_flags(example, encode(example.text), vocabulary)
        maker.counts[f"tokens/{example.objective}"] += len(tokens.ids)
        unknown = vocabulary.unknown_id is not None and tokens.ids == vocabulary.unknown_id
        maker.counts["unknown_tokens"] += int(np.count_nonzero(unknown))
        if example.objective not in samples:
            texts_of = {key: text for key, text in vars(example).items() if isinstance(text, str)}
            samples[example.objective] = {k: t[:_SAMPLE_CHARACTERS] for k, t in texts_of.items()}
        return tokens

    documents = [list(map(encoded, examples)) for examples in maker.by_document(texts)]
    read = unlisted_files(job.functions) if job.functions else {}
    return _EncodedBlock(documents, maker.counts, samples, read.get(UNLISTED, {}))


def _with_flags(example: Example, encoded: Encoded, vocabulary: Vocabulary) -> Tokens:
    ids = np.empty(1 + len(encoded.ids), np.uint32)
    ids[0], ids[1:] = vocabulary.start_id, encoded.ids
    flags = np.full(len(ids), ANSWER, np.uint8)
    if answer_start := len(example.text) - len(example.target):
        places = len(example.input), answer_start
        begun, before = vocabulary.encoder.boundaries(example.text, encoded, *places)
        of_input = min(before, begun)
        flags[: 1 + of_input] = 0
        flags[1 + of_input : 1 + before] = LEAD_IN
    flags[0] |= START
    return Tokens(ids, flags)


def _from_pieces(example: TokenExample, vocabulary: Vocabulary) -> Tokens:
    source, target = example.tokens
    ids = [vocabulary.start_id, *map(vocabulary.tokenizer.token_to_id, source + target)]
    flags = [START, *[0] * len(source), *[ANSWER] * len(target)]
    return Tokens(np.array(ids, np.uint32), np.array(flags, np.uint8))


def count_tokens(job: CountJob, store: Store) -> Summary:
    """Count a corpus's words and tokens, for a budget that is given in words or in epochs."""
    encode = load_vocabulary(store.folder(job.tokenizer)).encoder
    language = load_language(job.language)
    size = words = tokens = 0
    for text in up_to(_COUNTED_BYTES, training_texts(store.folder(job.shards))):
        size += len(text.encode())
        words += len(language.words(text))
        tokens += 1 + len(encode(text).ids)  # the start token opens each document
    scale = store.summary(job.shards)["training_bytes"] / size
    return {"words": round(words * scale), "tokens": round(tokens * scale)}
