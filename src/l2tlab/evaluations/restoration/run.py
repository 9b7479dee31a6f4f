"""The stage that has a model restore the punctuation of held-out excerpts."""

import difflib
import itertools
import json
from collections.abc import Iterable
from typing import Any

import regex
from xopen import xopen

from l2tlab.core.errors import UserError
from l2tlab.core.job import Job, Summary, fingerprint
from l2tlab.core.store import Store
from l2tlab.data.shards import held_out_texts
from l2tlab.data.tokenizer import load_vocabulary
from l2tlab.evaluations.restoration.spec import RestorationSettings
from l2tlab.models.devices import choose_device
from l2tlab.models.generation import TextGenerator
from l2tlab.models.loading import final_model, quieten
from l2tlab.objectives.documents import in_blocks
from l2tlab.objectives.examples import Example, ExampleMaker
from l2tlab.objectives.language import Language, load_language
from l2tlab.objectives.punctuation import without_punctuation
from l2tlab.objectives.registry import tasks_of
from l2tlab.statistics.metrics import Scores, from_counts

# A segmenter would cut a wrong output elsewhere than its target, so characters stand for words.
_CHARACTER_WITH_MARKS = regex.compile(r"\X[\p{P}\s]*")


def restoration_scores(
    outputs: Iterable[tuple[str, str]], language: Language | None = None, **stripping: Any
) -> Scores:
    """Score (target, output) pairs by word. An edit is any change from the unpunctuated word."""

    def split(text: str) -> list[str]:
        if not language or not language.segmenter:
            return text.split()
        units = _CHARACTER_WITH_MARKS.findall(text.strip())
        return units if language.space_is_a_mark else ["".join(unit.split()) for unit in units]

    def stripped(words: list[str]) -> list[str]:
        return [without_punctuation(word, language=language, **stripping) for word in words]

    needed = attempts = hits = 0
    for wanted, given in ((split(target), split(output)) for target, output in outputs):
        source = stripped(wanted)
        needed += sum(map(str.__ne__, wanted, source))
        matcher = difflib.SequenceMatcher(None, source, stripped(given), autojunk=False)
        for kind, start, end, first, last in matcher.get_opcodes():
            if kind != "equal":  # each word that is changed, added or lost is a wrong attempt
                attempts += max(end - start, last - first)
                continue
            each = zip(source[start:end], wanted[start:end], given[first:last], strict=True)
            edits = [word == right for plain, right, word in each if word != plain]
            attempts, hits = attempts + len(edits), hits + sum(edits)
    return from_counts(hits, attempts, needed)


def evaluate_restoration(job: Job[RestorationSettings], store: Store) -> Summary:
    quieten()
    settings, model = job.settings, job.input("model")
    generator = TextGenerator(final_model(model, store), choose_device(job.resources["device"]))
    language = load_language(job.local["language"])
    examples = _examples(job, store, generator, language)
    # A causal model has learnt to answer after the empty line and the prefix.
    shown = [
        e.text.removesuffix(e.target).rstrip(" ") if generator.continues_text else e.input
        for e in examples
    ]
    prompts = [generator.prompt(ids) for ids in generator.encode(shown)]
    longest = min(settings.sequence_length, 2 * max(map(len, prompts)))
    answers = generator.write(prompts, longest, settings.test.beams)
    targets = [example.target for example in examples]
    outputs = list(zip(targets, map(generator.text_of, answers), strict=True))
    path = store.folder(job.id) / "predictions.jsonl.gz"
    with xopen(path, "wt", threads=0, encoding="utf-8") as file:
        for example, (target, output) in zip(examples, outputs, strict=True):
            row = {"input": example.input, "target": target, "output": output}
            file.write(json.dumps(row, ensure_ascii=False) + "\n")

    best = zip(targets, map(generator.decode, generator.encode(targets)), strict=True)
    stripping = settings.stripping
    tokens = store.summary(model)["checkpoints"][-1]["tokens"]
    known = {"tokens": tokens, "subset": "overall", "items": len(examples)}
    return {
        "unfinished": sum(ids[-1] != generator.end for ids in answers),
        "tested_on": fingerprint(targets) if "tokenizers" in job.inputs else "",
        "ceiling": restoration_scores(best, language, **stripping)["f1"],
        "scores": [
            known | {"level": "overall" if m == "f1" else "detail", "metric": m, "value": value}
            for m, value in restoration_scores(outputs, language, **stripping).items()
        ],
    }


def _examples(
    job: Job[RestorationSettings], store: Store, generator: TextGenerator, language: Language
) -> list[Example]:
    """Make examples as in training, and take one from each held-out document in turn."""
    settings = job.settings
    # Where the arms' tokenizers differ, an excerpt must fit them all, so that all get the same.
    tokenizers = job.inputs.get("tokenizers", [])
    encoders = [load_vocabulary(store.folder(id)).encoder for id in tokenizers]

    def count_tokens(text: str) -> int:
        counts = [len(encode(text).ids) for encode in encoders]
        return 1 + max(counts or map(len, generator.encode([text])))

    maker = ExampleMaker(
        tasks_of("punctuation", {"punctuation": settings.stripping}),
        settings.examples,
        language,
        seed=0,
        sequence_length=settings.sequence_length,
        count_tokens=count_tokens,
    )
    texts = held_out_texts(store.input_folder(job, "shards"), settings.max_bytes)
    made = (example for block in in_blocks(texts) for example in maker.examples(block))
    by_document = [list(group) for _, group in itertools.groupby(made, key=lambda e: e.document)]
    in_turn = [e for turn in itertools.zip_longest(*by_document) for e in turn if e]
    if not in_turn:
        raise UserError("the held-out documents give no example. Raise corpus.held_out.")
    return in_turn[: settings.test.examples]
