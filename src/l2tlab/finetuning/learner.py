"""What the generative and the discriminative learner have in common."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from l2tlab.structure.items import Fact, Item
from l2tlab.training.course import Pass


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

    def collate(self, rows: list[Encoded]) -> Pass: ...

    def answer(
        self, part: int, items: list[Item], rows: list[Encoded], beams: int = 1
    ) -> list[Answer]: ...

    def save(self, folder: Path) -> None: ...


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
