"""Finds words in scripts that have no spaces. Each library is imported at its first use."""

import functools
import itertools
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import regex

WORD = re.compile(r"\S+")
_MAY_JOIN = re.compile("[^\x00-\x0c\x0e-\u02ff\u2010-\u2027]")  # Latin and its marks never do
Span = tuple[int, int]

_OPENING = r"[\p{Ps}\p{Pi}]"
# A character of a script that puts no spaces between words.
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
TRAILING = r"[\p{Pe}\p{Pf}\p{Po}\p{Pd}\p{Pc}]"
# A segmenter sees one sentence at a time, so a chunk has the words that its document has there.
# The limit is for text with no punctuation, on which the libraries are slow or crash.
_STRETCH = regex.compile(
    rf"(?s)(?=.)(?:[^。！？\n]{{0,1000}}(?=[。！？\n]|$)|.{{1,1000}}(?=\s)|\X{{1,1000}})"
    rf"(?:(?={TRAILING})\X)*\n*"
)
# As between spaces, a word keeps its punctuation, and `3.5` and `Ogród` stay whole.
_NO_BOUNDARY = regex.compile(
    rf"(?={TRAILING})|(?<={_OPENING}|^\p{{P}}+)"
    r"|(?<=[\p{Latin}\d]\p{M}*[-–.,:'’]?)(?=[\p{Latin}\d])"
)


def graphemes(text: str) -> list[str]:
    """Split text into characters as a reader sees them, so a letter and its accent go together."""
    may_join = not text.isascii() and _MAY_JOIN.search(text)
    return regex.findall(r"\X", text) if may_join else list(text)


@dataclass(frozen=True)
class Segmenter:
    extra: str
    modules: tuple[str, ...]
    words: Callable[[str], list[str]]
    sentences: Callable[[str], list[str]] | None = None  # where sentencex cannot find them

    def word_spans(self, text: str, start: int = 0) -> Iterator[Span]:
        """Yield the spans of the words, which cover all but the white space."""
        for stretch in _STRETCH.finditer(text, start):
            offset = stretch.start()
            for begin, end in _spans(stretch[0], self.words):
                yield offset + begin, offset + end


@functools.lru_cache(maxsize=8192)  # a sentence is met again in every chunk that is tried
def _spans(stretch: str, words: Callable[[str], list[str]]) -> list[Span]:
    return [
        (run.start() + begin, run.start() + end)
        for run in WORD.finditer(stretch)
        for begin, end in itertools.pairwise(_boundaries(run[0], words))
    ]


def _boundaries(run: str, words: Callable[[str], list[str]]) -> list[int]:
    found = set(itertools.accumulate(map(len, words(run))))
    between_graphemes = itertools.accumulate(map(len, graphemes(run)[:-1]))
    inner = [n for n in between_graphemes if n in found and not _NO_BOUNDARY.match(run, n)]
    return [0, *inner, len(run)]


@functools.cache
def _tagger() -> Any:
    import fugashi
    import unidic_lite

    # The dictionary is named, since fugashi would prefer a full UniDic, which has other words.
    folder = Path(unidic_lite.DICDIR)
    return fugashi.GenericTagger(f'-r "{folder / "mecabrc"}" -d "{folder}"')


def _japanese_words(text: str) -> list[str]:
    return [word.surface for word in _tagger()(text)]


def _chinese_words(text: str) -> list[str]:
    import rjieba

    return list(rjieba.cut(text))


@functools.cache
def _pythainlp() -> Any:
    # Without this, the import makes a data folder in the home folder, which nothing here needs.
    if "PYTHAINLP_READ_MODE" not in os.environ:  # the older name, which may not be set with it
        os.environ.setdefault("PYTHAINLP_READ_ONLY", "1")
    import pythainlp.tokenize

    return pythainlp.tokenize


def _thai_words(text: str) -> list[str]:
    return list(_pythainlp().word_tokenize(text, engine="newmm"))


@functools.lru_cache(maxsize=64)  # a behaviour hash asks for the same texts hundreds of times
def _thai_sentences(text: str) -> list[str]:
    """Thai ends a sentence with a space, and a model tells which spaces those are."""
    lines = filter(str.strip, text.splitlines())
    return [part for line in lines for part in _pythainlp().sent_tokenize(line, engine="crfcut")]


SEGMENTERS = {
    "fugashi": Segmenter("ja", ("fugashi", "unidic_lite"), _japanese_words),
    "rjieba": Segmenter("zh", ("rjieba",), _chinese_words),
    "pythainlp": Segmenter("th", ("pythainlp", "pycrfsuite"), _thai_words, _thai_sentences),
}
