"""What a reader finds in a file, and the items that a task makes of it."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from l2tlab.core.files import write_text

ITEMS_FILE = "items.jsonl"

# One thing to be found: a span, (label,), (label, text) or (subject, predicate, object).
Fact = tuple[Any, ...]


class Span(NamedTuple):
    label: str
    start: int
    end: int  # the first word after it


@dataclass(frozen=True)
class Item:
    """One input to a model, with its gold answer."""

    words: list[str]
    gold: list[Fact]
    marked: list[Span] = field(default_factory=list)  # a predicate, or a relation's two entities
    second: str = ""  # of a sentence pair


@dataclass(frozen=True)
class Sentence:
    words: list[str]
    items: list[Item]  # none for a sentence with no predicate or relation, or with no label
    document: str = ""


def write_items(folder: Path, items: Iterable[Item]) -> None:
    lines = (json.dumps(vars(item), ensure_ascii=False) + "\n" for item in items)
    write_text(folder / ITEMS_FILE, "".join(lines))


def read_items(folder: Path) -> list[Item]:
    with (folder / ITEMS_FILE).open(encoding="utf-8") as file:
        return [
            Item(r["words"], [*map(tuple, r["gold"])], [Span(*s) for s in r["marked"]], r["second"])
            for r in map(json.loads, file)
        ]
