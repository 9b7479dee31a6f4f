"""SemEval-2010 Task 8: a numbered sentence with <e1> and <e2>, its label, and a comment."""

import re
from collections.abc import Iterator
from pathlib import Path

from l2tlab.core.errors import UserError
from l2tlab.core.records import read_lines
from l2tlab.evaluations.finetuning.labelled.items import Item, Sentence, Span
from l2tlab.evaluations.finetuning.labelled.settings import Reading

_NUMBERED = re.compile(r'\d+\s+"(.*)"')
_MARKERS = ("<e1>", "</e1>", "<e2>", "</e2>")


def read_semeval(path: Path, task: str, reading: Reading) -> Iterator[Sentence]:
    lines = (
        (f"{path}, line {number}", line.strip())
        for number, line in enumerate(read_lines(path), start=1)
        if line.strip() and not line.lower().startswith("comment")
    )
    for where, line in lines:
        if not (numbered := _NUMBERED.fullmatch(line)):
            raise UserError(f"{where}: expected a number, a tab and a sentence in double quotes")
        _, label = next(lines, ("", ""))
        if len(label.split()) != 1:
            raise UserError(f"{where}: the line after this sentence must hold its label alone")
        item = marked_item(numbered[1], label, where)
        yield Sentence(item.words, [item])


def marked_item(text: str, label: str, where: str) -> Item:
    words: list[str] = []
    places: dict[str, list[int]] = {marker: [] for marker in _MARKERS}
    for piece in re.split(f"({'|'.join(_MARKERS)})", text, flags=re.IGNORECASE):
        if piece.lower() in places:
            places[piece.lower()].append(len(words))
        else:
            words += piece.split()
    bounds = [found[0] if len(found) == 1 else None for found in places.values()]
    spans = [
        Span(name, start, end)
        for name, start, end in zip(("E1", "E2"), bounds[::2], bounds[1::2], strict=True)
        if start is not None and end is not None and start < end
    ]
    if len(spans) != 2:
        raise UserError(f"{where}: expected one <e1>...</e1> and one <e2>...</e2>, around words")
    return Item(words, [(label,)], spans)
