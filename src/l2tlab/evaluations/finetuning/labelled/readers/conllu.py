"""CoNLL-U, and Universal Propositions, which adds a roleset and a column for each predicate."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from l2tlab.core.errors import UserError
from l2tlab.evaluations.finetuning.labelled.items import Item, Sentence, Span
from l2tlab.evaluations.finetuning.labelled.readers.blocks import Block, read_blocks
from l2tlab.evaluations.finetuning.labelled.readers.conll2012 import PREDICATE, VERB_LABELS
from l2tlab.evaluations.finetuning.labelled.settings import Reading
from l2tlab.evaluations.finetuning.labelled.tags import one_span_each, with_prefixes

_WIDTH = 10
_COLUMNS: dict[int | str | None, int] = {None: 4, "upos": 4, "xpos": 5, "deprel": 8}
_NOT_A_WORD = re.compile(r"\d+[-.]\d+")  # a multiword token, or an empty node


def read_conllu(path: Path, task: str, reading: Reading) -> Iterator[Sentence]:
    column = _COLUMNS.get(reading.column, reading.column)
    if not isinstance(column, int):
        raise UserError(f"{path}: `column` must be upos, xpos or a number, not '{column}'")
    scheme = {}
    if task not in ("sbd", "srl", "pos") and column not in _COLUMNS.values():
        words_rows = (r for b in read_blocks(path) for r in b.rows if r.fields[0].isdecimal())
        scheme = with_prefixes(tag for row in words_rows for tag in row.fields[column - 1 : column])
    for block in read_blocks(path):
        rows = [row for row in block.rows if not _NOT_A_WORD.fullmatch(row.fields[0])]
        if not rows:
            raise block.rows[0].error("this sentence has no word, only ranges or empty nodes")
        block = replace(block, rows=rows)
        block.check_width(max(_WIDTH, column, len(rows[0].fields)))
        block.check_numbers(0, first=1)
        words = block.column(1)
        if task in ("sbd", "srl"):
            yield Sentence(words, _frames(block) if task == "srl" else [], block.document)
        else:
            yield Sentence(words, [block.item(task, 1, column - 1, scheme)], block.document)


def _frames(block: Block) -> list[Item]:
    first = block.rows[0]
    if any(comment.endswith("= no-up") for comment in block.comments):
        return []  # Universal Propositions has not annotated this sentence
    if len(first.fields) == _WIDTH:
        raise first.error("this is plain CoNLL-U, with no columns for semantic roles")
    predicates = [n for n, roleset in enumerate(block.column(_WIDTH)) if roleset != "_"]
    columns = [block.column(n) for n in range(_WIDTH + 1, len(first.fields))]
    if not predicates and all(cell == "_" for column in columns for cell in column):
        return []
    if len(predicates) != len(columns):
        raise first.error(f"{len(predicates)} predicate(s), but {len(columns)} column(s) of roles")
    return [
        Item(
            block.column(1),
            [span for span in one_span_each(roles) if span.label not in ("_", *VERB_LABELS)],
            [Span(PREDICATE, predicate, predicate + 1)],
        )
        for predicate, roles in zip(predicates, columns, strict=True)
    ]
