"""Applies a corpus's transforms to its documents, and counts what each changes and drops."""

import functools
import inspect
import itertools
import re
import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from random import Random
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from l2tlab.core.errors import Skip, as_permanent
from l2tlab.core.job import Summary, fingerprint
from l2tlab.core.plugins.fresh_process import call_in_fresh_process
from l2tlab.core.plugins.functions import FunctionKind, NamedFunction
from l2tlab.core.plugins.planning import changed_since_planning, load_planned, unlisted_files
from l2tlab.core.plugins.user_code import start_watching
from l2tlab.core.store import Store
from l2tlab.core.values import Count
from l2tlab.data.sources import unwrapped
from l2tlab.data.stages import TransformJob
from l2tlab.objectives.behaviour import sample_texts
from l2tlab.objectives.documents import Document
from l2tlab.objectives.language import Language, load_language

SENTENCE, DOCUMENT = "sentence", "document"


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"this is no regular expression: {error}") from None
    if "\b" in text:
        raise ValueError("within double quotes, YAML reads \\b as a backspace. Use single quotes.")
    return text


def shuffle_words(
    sentence: str,
    rng: Random,
    language: Language,
    *,
    window: Annotated[Count, Field(ge=2)] | None = None,
    fixed: bool = False,
) -> str:
    """Shuffle the words within each sentence.

    `window`: Shuffles each run of this many words on its own, in place of the whole sentence.
    Example: `3`

    `fixed`: Moves the words in the same way in all sentences, or runs, of one length. The result is
    then a language with a strange order, and not one without any.
    Example: `true`
    """
    words = language.words(sentence)
    size = window or max(1, len(words))
    runs = (words[first : first + size] for first in range(0, len(words), size))
    shuffled = []
    for run in runs:
        places = _fixed_order(len(run)) if fixed else rng.sample(range(len(run)), len(run))
        shuffled += [run[place] for place in places]
    return language.with_words(sentence, shuffled)


@functools.cache
def _fixed_order(length: int) -> list[int]:
    """One permutation for each length, which moves something wherever that is possible."""
    rng, order = Random(length), list(range(length))
    while length > 1 and order == sorted(order):
        rng.shuffle(order)
    return order


def reverse_words(sentence: str, rng: Random, language: Language) -> str:
    """Write each sentence from its last word to its first."""
    return language.with_words(sentence, language.words(sentence)[::-1])


def drop_sentences(
    sentence: str,
    rng: Random,
    *,
    pattern: Annotated[str, Field(min_length=1), AfterValidator(_pattern)],
    ignore_case: bool = True,
) -> str | None:
    """Drop each sentence in which a regular expression matches. A line break counts as a space.

    `pattern`: The regular expression, in Python's syntax. Single quotes keep YAML from changing its
    backslashes.
    Example: `'(was|were) [a-z]+ed by'`

    `ignore_case`: Matches capitals and small letters alike.
    Example: `false`
    """
    flags = re.IGNORECASE if ignore_case else re.NOFLAG
    return None if re.search(pattern, " ".join(sentence.split()), flags) else sentence


def unwrap_lines(text: str, rng: Random) -> str:
    """Join the lines of each paragraph, and keep an empty line between paragraphs."""
    groups = itertools.groupby(text.splitlines(keepends=True), key=str.isspace)
    return "\n\n".join(unwrapped("".join(lines)) for is_blank, lines in groups if not is_blank)


_ALL: list[Callable[..., Any]] = [shuffle_words, reverse_words, drop_sentences, unwrap_lines]
BUILT_IN = {function.__name__: function for function in _ALL}
TRANSFORMS = FunctionKind(
    "transform", "transforms", "l2tlab.transforms", BUILT_IN, trial=f"{__name__}:behaviour_of"
)


class Transform:
    """It is called on each sentence if its first argument is named `sentence`."""

    def __init__(self, function: NamedFunction, language: Language) -> None:
        self.function, self.language = function, language
        parameters = inspect.signature(function.function).parameters.values()
        names = [one.name for one in parameters if one.kind is not one.KEYWORD_ONLY]
        self.unit = SENTENCE if names[:1] == [SENTENCE] else DOCUMENT
        self._further = [language] if names[2:3] == ["language"] else []
        self.counts = Counter(read=0, changed=0, dropped=0, words_before=0, words_after=0)

    def __call__(self, text: str, rng: Random) -> str:
        """The new text is empty if the document is dropped."""
        new = self._by_sentence(text, rng) if self.unit == SENTENCE else self.edit(text, rng)
        before, after = (len(self.language.words(one)) for one in (text, new))
        self.counts.update(words_before=before, words_after=after)
        return new

    def _by_sentence(self, text: str, rng: Random) -> str:
        parts, gap, previous_end = [], "", 0
        for start, end in Document(text, self.language).sentences:
            # Of the gaps around a dropped sentence the widest stays, so that paragraphs survive.
            gap = max(gap, text[previous_end:start], key=lambda one: (one.count("\n"), len(one)))
            previous_end = end
            if sentence := self.edit(text[start:end], rng):
                parts += [gap, sentence]
                gap = ""
        return "".join(parts).strip()

    def edit(self, text: str, rng: Random) -> str:
        """Call the function on one sentence or document, and count the outcome."""
        function = self.function
        try:
            with function.running():
                result = function.function(text, rng, *self._further, **dict(function.settings))
        except Skip:
            result = None
        if not isinstance(result, str | None):
            raise function.error(
                f"must return the new text, or None to drop the {self.unit}, and not a value of "
                f"the type {type(result).__name__}"
            )
        new = (result or "").strip()
        self.counts.update(read=1, dropped=int(not new), changed=int(new not in ("", text)))
        return new


def transformed(id: str, text: str, transforms: Sequence[Transform], seed: int) -> str:
    """Pass a document through the transforms in order. Its random choices are its own."""
    for place, transform in enumerate(transforms):
        text = text and transform(text, Random(f"{seed} {id} {place}"))
    return text


def behaviour_of(function: NamedFunction, language: str) -> str:
    """Hash what a transform makes of a fixed text, which is its trial."""
    known = load_language(language)
    transform, texts = Transform(function, known), sample_texts(known)
    # The sample is also given with hard line breaks, which real corpora have and it lacks.
    texts = [*texts, *(textwrap.fill(text, 60, replace_whitespace=False) for text in texts)]
    first, second = ([transformed("", text, [transform], 0) for text in texts] for _ in range(2))
    if first != second:
        raise function.error(
            "gives another text each time. Draw every random choice from its `rng` argument, and "
            "keep nothing from one call to the next."
        )
    sentences = []
    if transform.unit == SENTENCE:
        sentences = [Document(text, known).sentences for text in texts]
    return fingerprint([first, sentences, "" if known.code == "en" else known.digest])


def transform_shard(job: TransformJob, store: Store) -> Summary:
    if any(planned.source for planned in job.settings.transforms):
        return call_in_fresh_process(_transform, job, store)
    return _transform(job, store)


def _transform(job: TransformJob, store: Store) -> Summary:
    from l2tlab.data.shards import held_out_texts, read_shard, write_shard  # slow to import

    start_watching()
    language, transforms = load_language(job.language, job.settings.utterances), []
    for name, planned in zip(job.names, job.settings.transforms, strict=True):
        function = load_planned(TRANSFORMS, name, job.functions[name])
        if not planned.source and behaviour_of(function, job.language) != planned.behaviour:
            raise changed_since_planning(name)
        transforms.append(Transform(function, language))
    source = store.folder(job.shards) / job.file_read
    originals = read_shard(source)
    if limit := job.settings.held_out_bytes:
        originals = itertools.islice(originals, len(held_out_texts(source.parent, limit)))
    totals = Counter(training_documents=0, training_bytes=0)

    def documents() -> Iterator[tuple[str, str]]:
        for id, text in originals:
            if new := transformed(id, text, transforms, job.settings.seed):
                totals.update(training_documents=1, training_bytes=len(new.encode()))
                yield id, new

    with as_permanent():
        write_shard(store.folder(job.id) / job.file_read, documents())
    counts = [{"unit": transform.unit, **transform.counts} for transform in transforms]
    return {**totals, "transforms": counts} | unlisted_files(job.functions)
