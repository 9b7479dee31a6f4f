"""Files with a word on each line, and an empty line after each sentence."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from l2tlab.core.errors import UserError
from l2tlab.core.records import read_lines
from l2tlab.evaluations.finetuning.labelled.items import Item
from l2tlab.evaluations.finetuning.labelled.tags import tagged_item

MAX_WORDS = 10_000

# Only these lines are sure to be comments, since `#` is also a word, and opens hashtags.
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
    """The lines of one sentence."""

    rows: list[Row]
    comments: list[str]
    document: str

    def column(self, index: int) -> list[str]:
        return [row.fields[index] for row in self.rows]

    def item(self, task: str, word: int, tag: int, scheme: Mapping[str, str]) -> Item:
        """Make an item of the words in one column and the tags in another."""
        places = [row.where for row in self.rows]
        return tagged_item(task, self.column(word), self.column(tag), places, scheme)

    def check_width(self, width: int) -> None:
        for row in self.rows:
            if len(row.fields) != width or not all(row.fields):
                raise row.error(f"expected {width} columns, and found {sum(map(bool, row.fields))}")

    def check_numbers(self, column: int, first: int) -> None:
        """Check the word numbers, which reveal a lost line or two sentences run together."""
        for number, row in enumerate(self.rows, start=first):
            if row.fields[column] != str(number):
                raise row.error(f"expected word number {number}, not '{row.fields[column][:20]}'")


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
