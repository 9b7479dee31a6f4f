"""The character-level tasks."""

from random import Random

import regex

from l2tlab.objectives.exercise import Chunk, Exercise, pick
from l2tlab.values import Rate


def char_count(chunk: Chunk, rng: Random, *, spaces: bool = False) -> Exercise:
    count = len(chunk.text) if spaces else sum(map(len, chunk.words))
    instruction = "char_count.spaces" if spaces else "char_count"
    return Exercise(chunk.text, str(count), instruction, needs_instruction=True)


def masked_char(
    chunk: Chunk, rng: Random, *, rate: Rate = (0.15, 0.15), digits: bool = False
) -> Exercise:
    mask = rng.choice(chunk.masks())
    characters = _graphemes(chunk.text)
    for index in pick(_corruptible(characters, digits), rate, rng):
        characters[index] = mask
    return Exercise("".join(characters), chunk.text)


def space(chunk: Chunk, rng: Random) -> Exercise:
    return Exercise(chunk.text.replace(" ", ""), chunk.text)


def typo(chunk: Chunk, rng: Random, *, rate: Rate = (0.03, 0.08), digits: bool = False) -> Exercise:
    characters = _graphemes(chunk.text)
    for index in pick(_corruptible(characters, digits), rate, rng):
        original = characters[index]
        letter = rng.choice(chunk.language.alphabet.replace(original.lower(), ""))
        characters[index] = letter.upper() if original.isupper() else letter
    return Exercise("".join(characters), chunk.text)


def _graphemes(text: str) -> list[str]:
    """Characters as a reader sees them, so that a letter and its accent go together."""
    return list(text) if text.isascii() else regex.findall(r"\X", text)


def _corruptible(characters: list[str], digits: bool) -> list[int]:
    return [
        index
        for index, character in enumerate(characters)
        if character[0].isalpha() or (digits and character[0].isdigit())
    ]
