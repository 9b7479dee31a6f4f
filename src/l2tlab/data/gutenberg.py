"""Project Gutenberg wraps each book in a header and a licence, which are no part of its text."""

import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from l2tlab.core.records import read_lines

_MARK = re.compile(r"\s*\*\*\*\s*(START|END) OF TH(?:E|IS) PROJECT GUTENBERG", re.IGNORECASE)
_LONGEST_LICENCE = 1000  # lines; more than that outside the marks is some other text, and stays


def _mark(line: str) -> str:
    match = _MARK.match(line)
    return match[1].upper() if match else ""


def is_from_gutenberg(path: Path) -> bool:
    return "START" in map(_mark, itertools.islice(read_lines(path), _LONGEST_LICENCE))


def without_gutenberg_licence(lines: Iterator[str]) -> Iterator[str]:
    """Keep what lies between the START and END lines of each book. Other text passes unchanged."""
    has_ended = False
    while True:
        outside = []
        for line in itertools.islice(lines, _LONGEST_LICENCE):
            if _mark(line) == "START":
                break
            outside.append(line)
        else:
            if not has_ended or len(outside) == _LONGEST_LICENCE:
                yield from itertools.chain(outside, lines)
            return
        yield from itertools.takewhile(lambda line: _mark(line) != "END", lines)
        yield "\n"
        has_ended = True
