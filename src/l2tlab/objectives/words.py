"""These tasks count, hide, replace or move words."""

import unicodedata
from collections import Counter
from random import Random

from l2tlab.core.errors import Skip
from l2tlab.core.values import Rate
from l2tlab.objectives.exercise import LABEL_SERIES, LABEL_STYLES, Chunk, Exercise, pick
from l2tlab.objectives.language import Language

_OPTION_LABELS = [
    *((series, style) for series in LABEL_SERIES for style in LABEL_STYLES),
    *((series, "[{}]") for series in LABEL_SERIES[1:3]),
]


def last(chunk: Chunk, rng: Random) -> Exercise:
    if len(chunk.sentences) < 2:
        raise Skip("fewer than 2 sentences")
    language, final = chunk.language, chunk.sentences[-1]
    ending = _ending(final, language)
    foreign = (_ending(sentence, language) for sentence in chunk.foreign_sentences(rng))
    distractor = next((other for other in foreign if not _alike(other, ending, language)), None)
    if distractor is None:
        raise Skip("no other document offers a different ending")

    earlier = chunk.text[: -len(final)]
    label = rng.choice(language.phrases["question"]) if rng.random() < 0.5 else ""
    stem = final[: -len(ending)] + rng.choice(chunk.masks()) + rng.choice(["", "?"])
    question = f"{earlier.rstrip()}\n\n{language.join(label, stem)}" if label else earlier + stem
    heading = rng.choice([[], [rng.choice(language.phrases["options"])]])
    right = rng.randrange(2)
    options = [distractor, ending] if right else [ending, distractor]
    labelled = rng.random() < 0.5
    if labelled:
        series, style = rng.choice(_OPTION_LABELS)
        options = [language.join(style.format(series[n]), text) for n, text in enumerate(options)]
    shown = question + "\n\n" + "\n".join(heading + options)
    return Exercise(shown, options[right], labelled=labelled)


def masked_word(
    chunk: Chunk, rng: Random, *, rate: Rate = (0.15, 0.15), digits: bool = False
) -> Exercise:
    """Restore the words that have been masked.

    `rate`: This is the share of the words to mask, or a range from which it is drawn for each
    chunk.
    Example: `0.3`

    `digits`: If this is true, words that contain digits may be masked too.
    Example: `true`
    """
    masks = chunk.masks()
    hidden = pick(_corruptible(chunk, digits), rate, rng)
    return Exercise(chunk.with_words({index: rng.choice(masks) for index in hidden}), chunk.text)


def random(
    chunk: Chunk, rng: Random, *, rate: Rate = (0.05, 0.10), digits: bool = False
) -> Exercise:
    """Correct the words that have been replaced by random ones.

    `rate`: This is the share of the words to replace, or a range from which it is drawn for each
    chunk.
    Example: `0.15`

    `digits`: If this is true, words that contain digits may be replaced too.
    Example: `true`
    """
    language, block = chunk.language, chunk.block
    if len(block.words) < 2:
        raise Skip("the corpus offers too few words")
    replacements = {}
    for index in pick(_corruptible(chunk, digits), rate, rng):
        original = chunk.words[index]
        is_capital = original[0].isupper()
        # In German, a noun in lower case or a verb with a capital would give itself away.
        as_written = language.capital_nouns and len(block.words_by_capital[is_capital]) > 1
        drawn, spare = rng.sample(
            block.words_by_capital[is_capital] if as_written else block.words, 2
        )
        word = spare if _alike(drawn, original, language) else drawn
        replacements[index] = language.capitalise(word) if is_capital and not as_written else word
    return Exercise(chunk.with_words(replacements), chunk.text)


def shuffle(
    chunk: Chunk, rng: Random, *, rate: Rate = (0.05, 0.10), digits: bool = False
) -> Exercise:
    """Put the words that have been swapped back in their places.

    `rate`: This is the number of swaps for each word, or a range from which it is drawn for each
    chunk. Each swap moves two words.
    Example: `[0.1, 0.2]`

    `digits`: If this is true, words that contain digits may be moved too.
    Example: `true`
    """
    # As published, the rate counts swaps, so twice that share of the words moves.
    waiting = _corruptible(chunk, digits)
    swaps = max(1, round(rng.uniform(*rate) * len(waiting)))
    rng.shuffle(waiting)
    moved: dict[int, str] = {}
    while waiting and len(moved) < 2 * swaps:
        first = waiting.pop()
        second = next((i for i in reversed(waiting) if chunk.words[i] != chunk.words[first]), None)
        if second is None:
            break
        waiting.remove(second)
        moved |= {first: chunk.words[second], second: chunk.words[first]}
    return Exercise(chunk.with_words(moved), chunk.text)


def token_type(chunk: Chunk, rng: Random) -> Exercise:
    category = rng.choice(["content", "stop", "number", "punctuation"])
    count = count_token_type(chunk.text, category, chunk.language)
    return Exercise(chunk.text, str(count), f"token_type.{category}", needs_instruction=True)


def count_token_type(text: str, category: str, language: Language) -> int:
    marks = "".join(char for char in set(text) if unicodedata.category(char).startswith("P"))
    if category == "punctuation":
        return sum(map(language.characters(text).count, marks))
    no_marks = str.maketrans("", "", marks)

    def classify(word: str) -> str:
        if language.is_stop_word(word.strip(marks)):  # inner marks stay, for "don't"
            return "stop"
        if word.translate(no_marks).isdecimal():
            return "number"
        return "content" if any(map(str.isalnum, word)) else "no word"

    return sum(n for word, n in Counter(language.words(text)).items() if classify(word) == category)


def _corruptible(chunk: Chunk, digits: bool) -> list[int]:
    return [
        index
        for index, word in enumerate(chunk.words)
        if digits or word.isalpha() or not any(map(str.isdigit, word))
    ]


def _ending(sentence: str, language: Language) -> str:
    """Give a sentence's last line from its last stop word on, or else its last word."""
    line = sentence.splitlines()[-1]
    spans = list(language.word_spans(line))
    if language.segmenter:
        # Inflections are words to a segmenter, and most Japanese sentences end in the same few.
        while len(spans) > 1 and language.is_stop_word(_bare(line[slice(*spans[-1])])):
            spans.pop()
    starts = (start for start, end in reversed(spans) if language.is_stop_word(line[start:end]))
    return line[next(starts, spans[-1][0]) :]


def _bare(word: str) -> str:
    return "".join(char for char in word if not unicodedata.category(char).startswith("P"))


def _alike(one: str, other: str, language: Language) -> bool:
    """Tell whether two texts have the same letters and digits, whatever their case."""
    first, second = (language.lower("".join(filter(str.isalnum, text))) for text in (one, other))
    return first.casefold() == second.casefold()
