"""Documents with their sentences, and the blocks from which tasks borrow foreign material."""

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from random import Random

import sentencex

from l2tlab.objectives.language import Language

WORD = re.compile(r"\S+")
Span = tuple[int, int]

_BLOCK_DOCUMENTS = 128
_BLOCK_CHARACTERS = 1_000_000
_DRAWS = 30


def text_id(text: str) -> str:
    """A document's identity, which decides its shard, its side and its random choices."""
    return hashlib.blake2b(text.encode(), digest_size=16).hexdigest()


def one_line(text: str) -> str:
    return " ".join(text.split())


@dataclass(frozen=True)
class Document:
    text: str
    language: Language

    @cached_property
    def id(self) -> str:
        return text_id(self.text)

    @cached_property
    def folded(self) -> str:
        return one_line(self.text).casefold()

    @cached_property
    def sentences(self) -> list[Span]:
        """Spans that cover every word, with nothing but white space between them."""
        cuts, position = [0], 0
        for sentence in map(str.strip, sentencex.segment(self.language.code, self.text)):
            start = self.text.find(sentence, position)
            if sentence and start >= 0:
                position = start + len(sentence)
                if self.text[position : position + 1].isspace():  # never cut a word in two
                    cuts.append(position)
        spans = []
        for start, end in itertools.pairwise([*cuts, len(self.text)]):
            piece = self.text[start:end]
            if piece.strip():
                spans.append((end - len(piece.lstrip()), start + len(piece.rstrip())))
        return spans


@dataclass(frozen=True)
class Block:
    """Neighbouring documents of one stream: the unit of work, whatever the number of workers."""

    documents: list[Document]

    @cached_property
    def words(self) -> list[str]:
        distinct = {word for document in self.documents for word in document.text.split()}
        return sorted({word.lower() for word in distinct if word.isalpha()})

    def foreign_sentences(self, own: Document, rng: Random, longest: int) -> Iterator[str]:
        """Some random sentences of other documents, each on one line and absent from `own`."""
        for _ in range(_DRAWS):
            other = rng.choice(self.documents)
            if other is not own and other.sentences:
                start, end = rng.choice(other.sentences)
                if end - start <= longest:
                    sentence = one_line(other.text[start:end])
                    if sentence.casefold() not in own.folded:
                        yield sentence


def in_blocks(texts: Iterable[str]) -> Iterator[list[str]]:
    """Group texts into blocks. None is left alone in its block, unless it is the only one."""
    full: list[str] = []
    block: list[str] = []
    size = 0
    for text in texts:
        block.append(text)
        size += len(text)
        if len(block) >= _BLOCK_DOCUMENTS or (size >= _BLOCK_CHARACTERS and len(block) > 1):
            if full:
                yield full
            full, block, size = block, [], 0
    if full or block:
        yield full + block
