"""Column CoNLL, as in CoNLL-2000 and CoNLL-2003."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from l2tlab.core.errors import UserError
from l2tlab.evaluations.finetuning.labelled.items import Sentence
from l2tlab.evaluations.finetuning.labelled.readers.blocks import Block, read_blocks
from l2tlab.evaluations.finetuning.labelled.settings import Reading
from l2tlab.evaluations.finetuning.labelled.tags import in_any_scheme, is_span_tag, with_prefixes


def read_columns(path: Path, task: str, reading: Reading) -> Iterator[Sentence]:
    blocks = list(read_blocks(path, hash_is_comment=False))
    widths = Counter(len(row.fields) for block in blocks for row in block.rows)
    if not widths:
        return
    width = widths.most_common(1)[0][0]
    blocks = [block for block in (_without_comments(b, width) for b in blocks) if block.rows]
    for block in blocks:
        block.check_width(width)

    def mostly(column: int, test: Callable[[str], bool]) -> bool:
        passed = sum(test(cell) for block in blocks for cell in block.column(column))
        return 2 * passed > widths[width]

    def chosen(key: str) -> int | None:
        number = getattr(reading, key)
        if number is not None and number not in range(1, width + 1):
            raise UserError(f"{path}: `{key}` must be a number from 1 to {width}, not '{number}'")
        return None if number is None else number - 1

    word = chosen("text_column")
    if word is None:
        word = int(width > 2 and mostly(0, str.isdecimal))  # the first may number the words
    if task == "sbd":
        yield from (Sentence(block.column(word), [], block.document) for block in blocks)
        return
    tag = chosen("column")
    if tag is None:
        others = list(range(word + 1, width))
        spans = [n for n in others if mostly(n, is_span_tag)]
        if task != "pos" or len(others) > 1:
            spans = spans or [n for n in others if mostly(n, in_any_scheme)]
        fitting = [n for n in others if (n in spans) == (task != "pos")]
        if task != "pos" and len(others) == 1:
            fitting = others
        if len(fitting) != 1:
            first = blocks[0].rows[0]
            raise first.error(
                f"{len(fitting) or 'none'} of the {width} column(s) could hold {task} tags, as in "
                f"'{' '.join(first.fields)[:80]}'. Give the right one's number as `column`."
            )
        tag = fitting[0]
    scheme = with_prefixes(cell for block in blocks for cell in block.column(tag))
    for block in blocks:
        yield Sentence(block.column(word), [block.item(task, word, tag, scheme)], block.document)


def _without_comments(block: Block, width: int) -> Block:
    """Drop the lines before a sentence that start with `# `, unless they have a word's columns."""
    rows = block.rows
    while rows and rows[0].fields[0].split(" ")[0] == "#" and len(rows[0].fields) != width:
        rows = rows[1:]
    return replace(block, rows=rows)
