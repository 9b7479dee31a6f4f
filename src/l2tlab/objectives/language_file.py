"""These are the keys of a language file, which docs/how-to/languages.md explains."""

import unicodedata
from pathlib import Path
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from l2tlab.core.errors import unknown
from l2tlab.core.values import AnyCase, OneOrMore, Settings
from l2tlab.core.yaml_source import read_source
from l2tlab.objectives.segmenters import SEGMENTERS

MARKS = ".,\"'“”‘’"


def _text(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(
            "YAML reads words such as no and on as true or false. Put quotes round it."
        )
    if isinstance(value, dict):
        raise ValueError("YAML reads a text with a colon as a key. Put quotes round it.")
    return unicodedata.normalize("NFC", value.strip()) if isinstance(value, str) else value


def _split(value: object) -> object:
    return value.replace(",", " ").split() if isinstance(value, str) else value


def _letters(value: object) -> object:
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return "".join(value)
    return value


def _alphabet(text: str) -> str:
    letters = "".join(dict.fromkeys("".join(text.replace(",", " ").split())))
    for letter in letters:
        if not letter.isalpha() or letter.isupper():
            raise ValueError(f"{letter!r} is no lower-case letter")
    if len(letters) < 3:
        raise ValueError("an alphabet has at least three letters")
    return letters


def _segmenter(name: str) -> str:
    if name not in SEGMENTERS:
        raise ValueError(unknown("segmenter", name, SEGMENTERS))
    return name


Text = Annotated[str, Field(min_length=1), BeforeValidator(_text)]
Texts = Annotated[list[Text], Field(min_length=1), OneOrMore]
Words = Annotated[list[Text], BeforeValidator(_split)]


class LanguageFile(Settings):
    code: Annotated[Text, AnyCase] | None = None
    iso3: Annotated[str, Field(pattern="^[a-z]{3}$"), AnyCase] | None = None
    fineweb2: Text | None = None
    alphabet: Annotated[Text, BeforeValidator(_letters), AfterValidator(_alphabet)]
    stop_words: Annotated[Words, Field(min_length=1)]
    segmenter: Annotated[Text, AnyCase, AfterValidator(_segmenter)] | None = None
    marks: Text = MARKS
    space_is_a_mark: bool = False
    abbreviations: Words = []
    ordinal_dot: bool = False
    dotless_i: bool = False
    capital_nouns: bool = False
    code_points: bool = False
    phrases: dict[str, Texts] = {}
    instructions: dict[str, Texts] = {}
    sample: Texts = []


def read_language_file(path: Path, english: LanguageFile | None) -> LanguageFile:
    """Read and check a file, which may translate only the phrases and instructions of `english`."""
    source = read_source(path)
    # A key whose lines are all commented out is the same as no key.
    data = {key: value for key, value in source.data.items() if value is not None}
    file = source.validate(LanguageFile, data)
    if english:
        for key in ("phrases", "instructions"):
            for name in getattr(file, key):
                if name not in getattr(english, key):
                    raise source.error([key, name], unknown("key", name, getattr(english, key)))
        phrases = english.phrases | file.phrases
        if len(phrases["first_part"]) != len(phrases["last_part"]):
            problem = "`first_part` and `last_part` go in pairs, so give as many of each"
            raise source.error(["phrases"], problem)
    return file
