"""These tasks count, hide or corrupt characters."""

import itertools
from operator import itemgetter
from random import Random

from l2tlab.core.values import Rate
from l2tlab.objectives.exercise import Chunk, Exercise, pick
from l2tlab.objectives.segmenters import graphemes


def char_count(chunk: Chunk, rng: Random, *, spaces: bool = False) -> Exercise:
    """Count the characters of the text.

    `spaces`: If this is true, spaces and line breaks count as characters too.
    Example: `true`
    """
    parts = [chunk.text] if spaces else chunk.text.split()
    count = sum(map(len, parts if chunk.language.code_points else map(graphemes, parts)))
    instruction = "char_count.spaces" if spaces else "char_count"
    return Exercise(chunk.text, str(count), instruction, needs_instruction=True)


def masked_char(
    chunk: Chunk, rng: Random, *, rate: Rate = (0.15, 0.15), digits: bool = False
) -> Exercise:
    """Restore the letters that have been masked.

    `rate`: This is the share of the letters to mask, or a range from which it is drawn for each
    chunk.
    Example: `0.3`

    `digits`: If this is true, digits may be masked too, though no reader could restore them.
    Example: `true`
    """
    mask = rng.choice(chunk.masks())
    characters = graphemes(chunk.text)
    for index in pick(_corruptible(characters, digits), rate, rng):
        characters[index] = mask
    return Exercise("".join(characters), chunk.text)


def space(chunk: Chunk, rng: Random) -> Exercise:
    return Exercise(chunk.text.replace(" ", ""), chunk.text)


def typo(chunk: Chunk, rng: Random, *, rate: Rate = (0.03, 0.08), digits: bool = False) -> Exercise:
    """Correct the letters that have been replaced by others.

    `rate`: This is the share of the letters to replace, or a range from which it is drawn for each
    chunk.
    Example: `[0.01, 0.08]`

    `digits`: If this is true, digits may be replaced too, though no reader could restore them.
    Example: `true`
    """
    language, characters = chunk.language, graphemes(chunk.text)
    # ß has no capital of one letter.
    with_capital = language.alphabet.replace("ß", "")
    for index in pick(_corruptible(characters, digits), rate, rng):
        original = characters[index]
        letters = with_capital if original.isupper() else language.alphabet
        letter = rng.choice(letters.replace(language.plain(original), ""))
        characters[index] = language.capitalise(letter) if original.isupper() else letter
    return Exercise("".join(characters), chunk.text)


def _corruptible(characters: list[str], digits: bool) -> list[int]:
    is_wanted = _is_letter_or_digit if digits else str.isalpha
    wanted = map(is_wanted, map(itemgetter(0), characters))
    return list(itertools.compress(itertools.count(), wanted))


def _is_letter_or_digit(character: str) -> bool:
    return character.isalpha() or character.isdigit()
