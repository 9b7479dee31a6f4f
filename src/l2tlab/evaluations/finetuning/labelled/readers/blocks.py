"""Files with a word on each line, and an empty line after each sentence."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from l2tlab.core.errors import UserError
from l2tlab.core.records import read_lines

MAX_WORDS = 10_000

# `#` is also a word, and opens hashtags.
_COMMENT = re.compile(r"# ?[\w.:-]+ =( |$)|# ?(newdoc|newpar)\b|#(begin|end) document")
_NEW_DOCUMENT = re.compile(r"# ?newdoc\b(?: id =)?(.*)|#begin document(.*)|-DOCSTART-(?:\s|$)")


@dataclass(frozen=True)
class Row:
    where: str
    fields: list[str]

    def error(self, problem: str) -> UserError:
        return UserError(f"{self.where}: {problem}")


@dataclass(frozen=True)
class Block:
    rows: list[Row]
    comments: list[str]
    document: str

    def column(self, index: int) -> list[str]:
        return [row.fields[index] for row in self.rows]


def read_blocks(path: Path, hash_is_comment: bool = True) -> Iterator[Block]:
    document = ""
    lines = enumerate((line.rstrip(" \t\n") for line in read_lines(path)), start=1)
    for _, group in itertools.groupby(lines, key=lambda line: bool(line[1].strip())):
        rows, comments = [], []
        for number, line in group:
            if start := _NEW_DOCUMENT.match(line):
                document = (start[1] or start[2] or f"line {number}").strip()
            elif _COMMENT.match(line) or (hash_is_comment and line.startswith("#")):
                comments.append(line)
            elif line.strip():
                fields = line.split("\t") if "\t" in line else filter(None, line.split(" "))
                rows.append(Row(f"{path}, line {number}", [f.strip(" ") for f in fields]))
                if len(rows) > MAX_WORDS:
                    raise rows[0].error(
                        f"this sentence has more than the limit of {MAX_WORDS:,} words. "
                        "An empty line must follow each sentence."
                    )
        if rows:
            yield Block(rows, comments, document)


def check_width(rows: list[Row], width: int) -> None:
    for row in rows:
        if len(row.fields) != width or not all(row.fields):
            found = sum(map(bool, row.fields))
            raise row.error(f"expected {width} columns, and found {found}")


def check_numbers(rows: list[Row], column: int, first: int) -> None:
    """Word numbers show a lost line, and a lost empty line between two sentences."""
    for number, row in enumerate(rows, start=first):
        if row.fields[column] != str(number):
            raise row.error(f"expected word number {number}, not '{row.fields[column][:20]}'")
