"""Objectives for encoders (Yamaguchi et al. 2021, 2023). They corrupt raw text as it is loaded."""

import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from numpy.random import Generator
from pydantic import Field, model_validator

from l2tlab.core.values import AnyCase, Count, Fraction, Settings
from l2tlab.objectives.language import Language

UNSCORED = -100
_Rate = Annotated[Fraction, Field(gt=0)]
_Rule = Annotated[Literal["rotate", "copy"], AnyCase]


@dataclass(frozen=True)
class Lexicon:
    """What an objective knows of the tokenizer. Lists are by id."""

    pieces: list[str]  # as the vocabulary spells them, without the mark of a word's start or middle
    texts: list[str]  # as they are decoded
    special: frozenset[int]
    mask: int

    @cached_property
    def is_ordinary(self) -> np.ndarray:
        return ~np.isin(np.arange(len(self.pieces)), list(self.special))

    @cached_property
    def ordinary(self) -> np.ndarray:
        return np.flatnonzero(self.is_ordinary)

    @classmethod
    def of_words(cls, words: list[str]) -> Self:
        """Stands in for a tokenizer in previews and probes."""
        pieces = ["<mask>", *sorted(set(words) - {"<mask>"})]
        return cls(pieces, pieces, frozenset([0]), 0)

    def encode(self, pieces: list[str]) -> np.ndarray:
        ids = {piece: id for id, piece in enumerate(self.pieces)}
        return np.array([ids[piece] for piece in pieces])


@dataclass(frozen=True)
class Classes:
    names: list[str]
    of_token: np.ndarray | None = None  # where a label depends on the hidden token alone


class EncoderObjective(Settings):
    rate: _Rate = 0.15

    def classes(self, lexicon: Lexicon, language: Language) -> Classes:
        raise NotImplementedError

    def corrupt(
        self, ids: np.ndarray, lexicon: Lexicon, classes: Classes, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """What the model is shown, and each position's label."""
        raise NotImplementedError

    def _select(self, allowed: np.ndarray, rng: Generator) -> np.ndarray:
        return np.flatnonzero(allowed & (rng.random(len(allowed)) < self.rate))


class _Masking(EncoderObjective):
    """Mask some tokens, and ask for the class of each."""

    def class_of(self, piece: str, text: str, language: Language) -> str:
        raise NotImplementedError

    def fixed_names(self, language: Language) -> list[str]:
        return []

    def classes(self, lexicon: Lexicon, language: Language) -> Classes:
        each = [
            self.class_of(*t, language) for t in zip(lexicon.pieces, lexicon.texts, strict=True)
        ]
        numbers = {
            name: n for n, name in enumerate(self.fixed_names(language) or sorted(set(each)))
        }
        return Classes(list(numbers), np.array([numbers[name] for name in each]))

    def corrupt(
        self, ids: np.ndarray, lexicon: Lexicon, classes: Classes, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        assert classes.of_token is not None
        hidden = self._select(lexicon.is_ordinary[ids], rng)
        shown, labels = ids.copy(), np.full_like(ids, UNSCORED)
        shown[hidden], labels[hidden] = lexicon.mask, classes.of_token[ids[hidden]]
        return shown, labels


class Mlm(_Masking):
    masked: Fraction = 0.8  # of the selected tokens
    replaced: Fraction = 0.1

    @model_validator(mode="after")
    def _shares(self) -> Self:
        if self.masked + self.replaced > 1:
            raise ValueError("`masked` and `replaced` add up to more than 1")
        return self

    def classes(self, lexicon: Lexicon, language: Language) -> Classes:
        return Classes(lexicon.pieces, np.arange(len(lexicon.pieces)))

    def corrupt(
        self, ids: np.ndarray, lexicon: Lexicon, classes: Classes, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        shown, labels = super().corrupt(ids, lexicon, classes, rng)
        hidden = np.flatnonzero(labels != UNSCORED)
        draws, others = rng.random(len(hidden)), rng.choice(lexicon.ordinary, len(hidden))
        ways = [draws < self.masked, draws < self.masked + self.replaced]
        shown[hidden] = np.select(ways, [shown[hidden], others], ids[hidden])
        return shown, labels


def _kind(text: str) -> str | None:
    if text.isdecimal():
        return "number"
    # U+FFFD, which is a symbol to Unicode, stands for a part of some character's bytes.
    is_marks = all(unicodedata.category(c)[0] in "PS" and c != "\ufffd" for c in text)
    return "punctuation" if text and is_marks else None


class MaskedType(_Masking):
    def fixed_names(self, language: Language) -> list[str]:
        return ["content", "number", "punctuation", "stop"]

    def class_of(self, piece: str, text: str, language: Language) -> str:
        return _kind(text) or ("stop" if language.is_stop_word(text) else "content")


class FirstChar(_Masking):
    place: ClassVar[int] = 0

    def fixed_names(self, language: Language) -> list[str]:
        return [*language.alphabet, "number", "punctuation", "other"]

    def class_of(self, piece: str, text: str, language: Language) -> str:
        letter = text[self.place].lower() if text else "none"
        return _kind(text) or (letter if letter in list(language.alphabet) else "other")


class LastChar(FirstChar):
    place = -1


class FirstChars(_Masking):
    n: Count = 3

    def class_of(self, piece: str, text: str, language: Language) -> str:
        return piece[: self.n]


class LastChars(FirstChars):
    def class_of(self, piece: str, text: str, language: Language) -> str:
        return piece[-self.n :]


class _Detection(EncoderObjective):
    """Change some tokens, and ask of every token what has happened to it."""

    changes: ClassVar[tuple[str, ...]]

    def classes(self, lexicon: Lexicon, language: Language) -> Classes:
        return Classes(["intact", *self.changes])

    def corrupt(
        self, ids: np.ndarray, lexicon: Lexicon, classes: Classes, rng: Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        shown, free = ids.copy(), lexicon.is_ordinary[ids]
        labels = np.where(free, 0, UNSCORED)
        for label, change in enumerate(self.changes, start=1):
            places = self._select(free, rng)
            shown[places] = getattr(self, f"_{change}")(ids, places, lexicon, rng)
            # A token that meets its own kind is as it was, and no reader could tell otherwise.
            labels[places[shown[places] != ids[places]]] = label
            free[places] = False
        return shown, labels

    def _replaced(
        self, ids: np.ndarray, places: np.ndarray, lexicon: Lexicon, rng: Generator
    ) -> np.ndarray:
        """Any ordinary token but the original."""
        ranks, count = np.searchsorted(lexicon.ordinary, ids[places]), len(lexicon.ordinary)
        return lexicon.ordinary[(ranks + rng.integers(1, count, len(places))) % count]


class RandomToken(_Detection):
    changes = ("replaced",)


class ShuffledToken(_Detection):
    changes: ClassVar[tuple[str, ...]] = ("moved",)
    rule: _Rule = "rotate"  # `copy`, the authors' rule, duplicates some tokens and loses others

    def _moved(
        self, ids: np.ndarray, places: np.ndarray, lexicon: Lexicon, rng: Generator
    ) -> np.ndarray:
        if self.rule == "copy":
            return rng.permutation(ids[lexicon.is_ordinary[ids]])[: len(places)]
        cycle, moved = rng.permutation(places), ids.copy()
        moved[cycle] = ids[np.roll(cycle, 1)]
        return moved[places]


class ShuffledOrRandom(ShuffledToken):
    changes = ("moved", "replaced")
    rate: _Rate = 0.10


ENCODER_OBJECTIVES: dict[str, type[EncoderObjective]] = {
    "mlm": Mlm,
    "shuffled_token": ShuffledToken,
    "random_token": RandomToken,
    "shuffled_or_random": ShuffledOrRandom,
    "masked_type": MaskedType,
    "first_char": FirstChar,
    "last_char": LastChar,
    "first_chars": FirstChars,
    "last_chars": LastChars,
}
