"""CoNLL-2012 (OntoNotes), and the PropBank release's layout, which lacks four of its columns."""

import re
from collections.abc import Iterator
from pathlib import Path

from l2tlab.evaluations.finetuning.labelled.items import Item, Sentence, Span
from l2tlab.evaluations.finetuning.labelled.readers.blocks import Block, read_blocks
from l2tlab.evaluations.finetuning.labelled.settings import Reading

PREDICATE = "V"
VERB_LABELS = (PREDICATE, "C-V")  # given to the model, and so not scored
_WORD, _POS, _PROPBANK_ROLES, _ENTITIES = 3, 4, 8, 10  # columns, counted from 0
_CELL = re.compile(r"((?:\([^()*\s]+)*)\*?(\)*)")


def read_conll2012(path: Path, task: str, reading: Reading) -> Iterator[Sentence]:
    for block in read_blocks(path):
        first = block.rows[0]
        width = max(_PROPBANK_ROLES, len(first.fields))
        block.check_width(width)
        block.check_numbers(2, first=0)
        words, document = block.column(_WORD), first.fields[0]
        if words[0] == "[WORD]":
            raise first.error("this is a skeleton file, whose words have yet to be filled in")
        is_propbank = width == _PROPBANK_ROLES or "*" in first.fields[_PROPBANK_ROLES]
        if task == "srl":
            start, end = (_PROPBANK_ROLES, width) if is_propbank else (_ENTITIES + 1, width - 1)
            yield Sentence(words, [_frame(block, column) for column in range(start, end)], document)
        elif task == "pos":
            yield Sentence(words, [block.item(task, _WORD, _POS, {})], document)
        elif task == "ner":
            if is_propbank or width <= _ENTITIES:
                raise first.error("this file has no column of named entities")
            yield Sentence(words, [Item(words, list(_spans(block, _ENTITIES)))], document)
        else:
            yield Sentence(words, [], document)


def _frame(block: Block, column: int) -> Item:
    spans = _spans(block, column)
    verbs = [span for span in spans if span.label == PREDICATE]
    if not verbs:
        raise block.rows[0].error(f"column {column + 1} of this sentence has no (V*)")
    roles = [span for span in spans if span.label not in VERB_LABELS]
    return Item(block.column(_WORD), list(roles), verbs[:1])


def _spans(block: Block, column: int) -> list[Span]:
    """Read spans from cells like `(ARG0*` and `*)`. A nested span is kept only if it is a verb."""
    spans: list[Span] = []
    opened: list[tuple[str, int]] = []
    for position, row in enumerate(block.rows):
        cell = _CELL.fullmatch(row.fields[column])
        if cell:
            opened += [(label, position) for label in cell[1].split("(")[1:]]
        if not cell or len(cell[2]) > len(opened):
            raise row.error(f"'{row.fields[column][:40]}' does not fit the brackets of its column")
        for _ in cell[2]:
            label, start = opened.pop()
            spans += [Span(label, start, position + 1)] * (not opened or label == PREDICATE)
    if opened:
        raise block.rows[opened[0][1]].error(f"the bracket ({opened[0][0]} is never closed")
    return spans
