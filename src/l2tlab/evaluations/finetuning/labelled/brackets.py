"""Answers as text in brackets: `(PER: Ada Obi) (LOC: Lagos)`, or `(Ada Obi; moved to; Lagos)`."""

import re
from collections.abc import Iterable

NOTHING = "none"
# Characters are escaped as in URLs. A backslash would be shorter, but T5's vocabulary has none.
_TO_ESCAPE = re.compile(r"[();]|%(?=2[589]|3B)")
_ESCAPED = re.compile(r"%(2[589]|3B)")
_BRACKET = re.compile(r"\(([^()]*)\)")


def escape(text: str) -> str:
    return _TO_ESCAPE.sub(lambda match: f"%{ord(match[0]):X}", " ".join(text.split()))


def unescape(text: str) -> str:
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), " ".join(text.split()))


def join(contents: Iterable[str]) -> str:
    return " ".join(f"({content})" for content in contents) or NOTHING


def split(text: str) -> tuple[list[str], bool]:
    """Return what the brackets hold, and whether the text holds nothing else."""
    if text.strip().casefold() == NOTHING:
        return [], True
    contents = _BRACKET.findall(text)
    return contents, bool(contents) and not _BRACKET.sub("", text).strip()
