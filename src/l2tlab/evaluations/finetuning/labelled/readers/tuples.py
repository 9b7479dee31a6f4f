"""Open information extraction: CaRB's and OIE2016's tuples, and OIE2016's tags."""

import ast
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from l2tlab.core.errors import UserError
from l2tlab.core.records import read_lines
from l2tlab.evaluations.finetuning.labelled.items import Fact, Item, Sentence
from l2tlab.evaluations.finetuning.labelled.readers.blocks import read_blocks
from l2tlab.evaluations.finetuning.labelled.settings import Reading

_WITH_INDICES = re.compile(r"""\(u?(['"].*['"]), \[[\d, ]*\]\)""")
_SUFFIX_TAG = re.compile(r"(P|A\d)-[BI]|O")
_CONTEXT = "C: "  # CaRB's scorer leaves such an argument out


def triple(predicate: str, arguments: list[str]) -> Fact:
    """Make a (subject, predicate, object), whose object joins all arguments after the first."""
    slots = [" ".join(arguments[:1]), predicate, " ".join(arguments[1:])]
    return tuple(" ".join(slot.split()) for slot in slots)


def _by_sentence(tuples: Iterable[tuple[str, Fact]]) -> Iterator[Sentence]:
    grouped: dict[tuple[str, ...], list[Fact]] = {}
    for text, fact in tuples:
        grouped.setdefault(tuple(text.split()), []).append(fact)
    for key, facts in grouped.items():
        words = list(key)
        # Facts are put in text order, by where the predicate's first word stands.
        place = {word: n for n, word in reversed(list(enumerate(words)))}
        facts.sort(key=lambda fact: place.get(fact[1].partition(" ")[0], -1))
        yield Sentence(words, [Item(words, facts)])


def read_tuples(path: Path, task: str, reading: Reading) -> Iterator[Sentence]:
    def tuples() -> Iterator[tuple[str, Fact]]:
        for number, line in enumerate(read_lines(path), start=1):
            where, fields = f"{path}, line {number}", line.rstrip().split("\t")
            if not line.strip():
                continue
            if len(fields) < 3 or not fields[0].strip():
                raise UserError(
                    f"{where}: expected a sentence, a predicate and arguments, with tabs between"
                )
            predicate, *arguments = (_slot(field.strip(), where) for field in fields[1:])
            yield fields[0], triple(predicate, [a for a in arguments if _CONTEXT not in a])

    return _by_sentence(tuples())


def _slot(field: str, where: str) -> str:
    """Return the text of a field, which OIE2016 writes as `('the text', [3, 4])`."""
    if not field.startswith(("('", '("', "(u'")):
        return field
    try:
        return str(ast.literal_eval(match[1] if (match := _WITH_INDICES.fullmatch(field)) else ""))
    except (SyntaxError, ValueError):
        raise UserError(f"{where}: expected ('text', [word numbers]), not {field[:60]}") from None


def read_tuple_tags(path: Path, task: str, reading: Reading) -> Iterator[Sentence]:
    def tuples() -> Iterator[tuple[str, Fact]]:
        width = 0
        for block in read_blocks(path):
            width = width or max(3, len(block.rows[0].fields))
            rows = [row for row in block.rows if row.fields[0].lower() != "word_id"]
            block = replace(block, rows=rows)
            block.check_width(width)
            block.check_numbers(0, first=0)
            slots: dict[str, str] = {}
            for row in rows:
                if not (tag := _SUFFIX_TAG.fullmatch(row.fields[-1].upper())):
                    raise row.error(f"'{row.fields[-1][:40]}' is not a tag such as O, P-B or A0-I")
                if tag[1]:
                    slots[tag[1]] = f"{slots.get(tag[1], '')} {row.fields[1]}"
            if rows:
                fact = triple(slots.pop("P", ""), [slots[name] for name in sorted(slots)])
                yield " ".join(block.column(1)), fact

    return _by_sentence(tuples())
