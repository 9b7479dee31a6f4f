"""What the two learners share. A learner encodes items for a model, and reads back its answers."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from l2tlab.evaluations.finetuning.labelled.items import Fact
from l2tlab.evaluations.finetuning.labelled.tasks import STRUCTURE_TASKS, StructureTask


@dataclass(frozen=True)
class Part:
    """One of the structure tasks that a model is fine-tuned on, under the study's name for it."""

    name: str
    task: str
    classes: list[str]  # those in its training set, if the structure task has classes

    @property
    def structure(self) -> StructureTask:
        return STRUCTURE_TASKS[self.task]


@dataclass(frozen=True)
class Encoded:
    """One item as a model's token ids. `part` is an index into the learner's parts."""

    part: int
    inputs: dict[str, list[int]]
    targets: list[int]
    slots: Sequence[int] = ()  # the position of the token at which a head labels each word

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
    """Counts of what a set loses to the tokenizer and the length limit."""

    inputs_cut: int = 0
    targets_cut: int = 0
    inputs_with_unknown: int = 0
    targets_changed: int = 0  # those that differ after a round trip through the tokenizer
    characters: str = ""  # the commonest characters that the tokenizer does not know
    ceiling: float | None = None  # the score of the gold answers, once cut and tokenised


def unknown_characters(tokenizer: Any, texts: list[str]) -> str:
    def is_unknown(character: str) -> bool:
        ids = tokenizer.encode(character, add_special_tokens=False)
        return not character.isspace() and (not ids or tokenizer.unk_token_id in ids)

    if type(tokenizer.backend_tokenizer.model).__name__ == "WordLevel":
        return ""  # it knows whole words, and no character on its own
    commonest_first = (character for character, _ in Counter("".join(texts)).most_common())
    return "".join(filter(is_unknown, commonest_first))[:20]
