"""What the tasks know about a language: one data file each, in `languages/`."""

import functools
from dataclasses import dataclass
from pathlib import Path

import yaml

from l2tlab.errors import UserError, unknown

_FOLDER = Path(__file__).parent / "languages"


@dataclass(frozen=True)
class Language:
    code: str
    alphabet: str
    stop_words: frozenset[str]
    phrases: dict[str, list[str]]
    instructions: dict[str, list[str]]

    def is_stop_word(self, word: str) -> bool:
        return word.lower().replace("’", "'") in self.stop_words


@functools.cache
def load_language(code: str) -> Language:
    known = [path.stem for path in _FOLDER.glob("*.yaml")]
    if code not in known:
        raise UserError(unknown("language", code, known))
    data = yaml.safe_load((_FOLDER / f"{code}.yaml").read_text(encoding="utf-8"))
    return Language(code, **data | {"stop_words": frozenset(data["stop_words"].split())})
