"""Punctuation restoration (Min, Lee, Lee and Lee 2025)."""

from random import Random

from l2tlab.objectives.exercise import Chunk, Exercise

MARKS = ".,\"'“”‘’"


def without_punctuation(text: str, marks: str = MARKS, lower_case: bool = True) -> str:
    """Marks are deleted and not turned into spaces, so `Okoye's` becomes `okoyes`."""
    stripped = text.translate(dict.fromkeys(map(ord, "".join(marks.split()))))
    return " ".join((stripped.lower() if lower_case else stripped).split())


def punctuation(
    chunk: Chunk, rng: Random, *, marks: str = MARKS, lower_case: bool = True
) -> Exercise:
    # On one line, as the input is: no reader could tell where the line breaks were.
    return Exercise(without_punctuation(chunk.text, marks, lower_case), " ".join(chunk.words))
