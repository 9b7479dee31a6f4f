"""These discourse-level tasks ask for a missing part of a passage."""

from random import Random

from l2tlab.core.errors import Skip
from l2tlab.objectives.exercise import LABEL_SERIES, LABEL_STYLES, Chunk, Exercise


def fill_middle(chunk: Chunk, rng: Random) -> Exercise:
    if len(chunk.document.sentences) < 3:
        raise Skip("fewer than 3 sentences")
    third = len(chunk.words) // 3
    if third < chunk.min_words:
        raise Skip("too few words for three parts")
    start, middle, end = _parts(chunk, [third, 2 * third])
    if rng.random() < 0.5:
        return Exercise(f"{start}\n{end}", middle)
    phrases = chunk.language.phrases
    names = zip(phrases["first_part"], phrases["last_part"], strict=True)
    style, first, last = rng.choice(
        [(style, s[0], s[2]) for s in LABEL_SERIES for style in (*LABEL_STYLES, "[{}]")]
        + [(style, *pair) for pair in names for style in ("[{}]", "{}:")]
    )
    join = chunk.language.join
    shown = f"{join(style.format(first), start)}\n{join(style.format(last), end)}"
    return Exercise(shown, middle, labelled=True)


def half(chunk: Chunk, rng: Random) -> Exercise:
    first, second = _parts(chunk, [len(chunk.words) // 2])
    return Exercise(first, second)


def one(chunk: Chunk, rng: Random) -> Exercise:
    return Exercise(chunk.words[0], chunk.text)


def _parts(chunk: Chunk, cuts: list[int]) -> list[str]:
    """Cut the text before the words at the given positions."""
    starts = [0, *(chunk.word_spans[cut][0] for cut in cuts)]
    ends = [*starts[1:], len(chunk.text)]
    return [chunk.text[start:end].rstrip() for start, end in zip(starts, ends, strict=True)]
