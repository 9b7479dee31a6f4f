"""Project Gutenberg wraps each book in a header and a licence, which are no part of its text."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from l2tlab.core.records import read_lines

_MARK = re.compile(r"\s*\*\*\*\s*(START|END) OF TH(?:E|IS) PROJECT GUTENBERG", re.IGNORECASE)
_NAME = re.compile("gutenberg", re.IGNORECASE)
# A header is shorter than this, and a licence names the project more often. Any longer stretch is
# some other text, as in a corpus that was joined from several files, and stays.
_MOST_LINES = 100


def _mark(line: str) -> str:
    match = _MARK.match(line)
    return match[1].upper() if match else ""


def is_from_gutenberg(path: Path) -> bool:
    return "START" in map(_mark, read_lines(path))


def without_gutenberg_licence(lines: Iterator[str]) -> Iterator[str]:
    """Drop the header before each book's START line, and the licence after its END line."""
    held: list[str] = []
    follows_a_book = False
    for line in lines:
        if _mark(line) == "START":
            yield from itertools.takewhile(lambda line: _mark(line) != "END", lines)
            yield "\n"
            held, follows_a_book = [], True
        elif follows_a_book and _NAME.search(line):
            held = []
        elif follows_a_book or held or _NAME.search(line):
            held.append(line)
        else:
            yield line
        if len(held) > _MOST_LINES:
            yield from held
            held, follows_a_book = [], False
    if not follows_a_book:
        yield from held
