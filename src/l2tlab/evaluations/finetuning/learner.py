"""What the generative and the discriminative learner have in common."""

import bisect
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Protocol

import regex

from l2tlab.evaluations.finetuning.labelled.items import Fact, Item
from l2tlab.models.batches import MicroBatch
from l2tlab.objectives.segmenters import UNSPACED


@dataclass(frozen=True)
class Part:
    """One of the tasks that a model is fine-tuned on."""

    name: str
    task: str
    classes: list[str]  # of its training set, where it has classes


@dataclass(frozen=True)
class Encoded:
    part: int
    inputs: dict[str, list[int]]
    targets: list[int]
    slots: Sequence[int] = ()  # the token that stands for each word

    @property
    def size(self) -> int:
        return len(self.inputs["input_ids"]) + (0 if self.slots else len(self.targets))


@dataclass(frozen=True)
class Answer:
    facts: list[Fact]
    output: str
    is_whole: bool = True  # False if some of the output could not be parsed


@dataclass
class Lost:
    """What the tokenizer and the length limit cost a set."""

    inputs_cut: int = 0
    targets_cut: int = 0
    inputs_with_unknown: int = 0
    targets_changed: int = 0  # by a round trip through the tokenizer
    characters: str = ""  # the commonest that the tokenizer does not know
    ceiling: float | None = None  # the score of the gold answers, once cut and tokenised


class Learner(Protocol):
    model: Any
    tokenizer: Any

    def encode(self, part: int, items: list[Item]) -> tuple[list[Encoded], Lost]: ...

    def collate(self, rows: list[Encoded]) -> MicroBatch: ...

    def answer(
        self, part: int, items: list[Item], rows: list[Encoded], beams: int = 1
    ) -> list[Answer]: ...

    def save(self, folder: Path) -> None: ...


def shortened_pair(item: Item, fits: Callable[[Item], bool]) -> Item:
    """With words taken off the end of its longer sentence, so that neither is lost whole."""
    if not item.second or fits(item):
        return item
    # A script without spaces has no words to take off.
    first, second = (
        regex.findall(rf"(?V1)\s*(?:{UNSPACED}\p{{M}}*|[\S--{UNSPACED}]+)", text)
        for text in (" ".join(item.words), item.second)
    )

    def cut(words: int) -> Item:
        return replace(item, words="".join(first[:words]).split(), second="".join(second[:words]))

    lengths = range(1, max(len(first), len(second)))
    return cut(max(1, bisect.bisect_left(lengths, True, key=lambda words: not fits(cut(words)))))


def unknown_characters(tokenizer: Any, texts: list[str]) -> str:
    def is_unknown(character: str) -> bool:
        ids = tokenizer.encode(character, add_special_tokens=False)
        return not character.isspace() and (not ids or tokenizer.unk_token_id in ids)

    if type(tokenizer.backend_tokenizer.model).__name__ == "WordLevel":
        return ""  # it knows whole words, and no character on its own
    counts = Counter("".join(texts))
    return "".join(
        [character for character, _ in counts.most_common() if is_unknown(character)][:20]
    )
