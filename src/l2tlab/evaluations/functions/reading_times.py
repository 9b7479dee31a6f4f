"""How much a model's surprisal adds to a regression that predicts reading times."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from pydantic import Field

import l2tlab
from l2tlab.core.errors import UserError, require_extra
from l2tlab.core.item_results import ItemResult
from l2tlab.core.records import read_records
from l2tlab.core.values import Whole
from l2tlab.evaluations.functions.tables import number_in, words_in

_STORY, _PLACE, _TIME = (
    ["story", "item"],
    ["position", "zone"],
    ["reading_time", "meanitemrt", "rt"],
)
_ENDS_A_SENTENCE = re.compile(r"[.!?]['\"’”)]*$")
_FEWEST_WORDS = 30


class Word(NamedTuple):
    text: str
    time: float


def check_installed() -> None:
    require_extra("reading", "wordfreq")


def reading_times(
    model: Any,
    tokenizer: Any,
    files: list[Path],
    *,
    spillover: Annotated[Whole, Field(le=5)] = 2,
    language: str = "en",
) -> Iterator[ItemResult]:
    """Measure how much a model's word surprisals help to predict people's reading times.

    Each story is predicted by regressions on the others, with and without surprisal.

    `files`: These are tables of your own, with a row for each word and the columns `story`,
    `position`, `word` and `reading_time`. For the Natural Stories, write `dataset: natural_stories`
    in their place.
    Example: `times.csv`

    `spillover`: A word also slows the reading of those after it, so the regressions include this
    many preceding words, at most 5.
    Example: `1`

    `language`: This is the language of the stories, in which the words' frequencies are looked up.
    Example: `de`
    """
    stories = read(files)
    texts = [[word.text for word in words] for words in stories.values()]
    rows, without, added = [], [], []
    for (story, words), bits in zip(
        stories.items(), l2tlab.word_surprisals(model, tokenizer, texts), strict=True
    ):
        lexical = [(len(word.text), _frequency(word.text, language)) for word in words]
        in_sentence = 0
        for place, word in enumerate(words):
            is_last = bool(_ENDS_A_SENTENCE.search(word.text))
            # Readers pause at the edges of sentences, for reasons that surprisal cannot explain.
            if in_sentence and not is_last and place >= spillover:
                recent = slice(place - spillover, place + 1)
                without.append([1, place, in_sentence, *np.ravel(lexical[recent])])
                added.append(bits[recent])
                own = {"item": f"{story}:{place + 1}", "story": story, "word": word.text}
                rows.append(own | {"reading_time": word.time, "surprisal": bits[place]})
            in_sentence = 0 if is_last else in_sentence + 1
    times, folds = (np.array([row[key] for row in rows]) for key in ("reading_time", "story"))
    base, full = (
        held_out_likelihood(x, times, folds)
        for x in (np.array(without), np.hstack([without, added]))
    )
    for row, gain in zip(rows, full - base, strict=True):
        yield row | {"metric": "likelihood_gain", "value": 1000 * gain}


def _frequency(word: str, language: str) -> float:
    from wordfreq import zipf_frequency

    return float(zipf_frequency(word, language))


def held_out_likelihood(predictors: np.ndarray, times: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Give each time's log-likelihood under a linear regression on all the other folds."""
    found = np.empty(len(times))
    for fold in np.unique(folds):
        is_own = folds == fold
        errors = times - predictors @ np.linalg.lstsq(predictors[~is_own], times[~is_own])[0]
        variance = np.mean(errors[~is_own] ** 2)
        found[is_own] = -0.5 * (np.log(2 * np.pi * variance) + errors[is_own] ** 2 / variance)
    return found


def read(files: list[Path]) -> dict[str, list[Word]]:
    stories: dict[str, dict[float, Word]] = {}
    for record in (one for path in files for one in read_records(path, ["word"])):
        story, place = words_in(record, _STORY), number_in(record, _PLACE)
        if place in stories.setdefault(story, {}):
            raise UserError(
                f"{record[0]}: this story has a word at position {place:g} already. Give one row "
                "for each word, with its mean time over the readers."
            )
        stories[story][place] = Word(words_in(record, ["word"]), number_in(record, _TIME))
    for story, words in stories.items():
        if max(words) - min(words) != len(words) - 1:
            raise UserError(f"{files[0]}: the story '{story}' lacks the word at some position")
    sizes = sorted(map(len, stories.values()))
    if sum(sizes[:-1]) < _FEWEST_WORDS:
        raise UserError(
            f"{files[0]}: each story is predicted from the others, so there must be two or more, "
            f"with {_FEWEST_WORDS} words or more beside the longest"
        )
    return {
        story: [word for _, word in sorted(stories[story].items())] for story in sorted(stories)
    }
