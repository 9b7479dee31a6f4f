"""Tables with one word in a row, as in Kaggle's entity sets and simpletransformers' examples."""

import itertools
from collections.abc import Iterator, Sequence

from l2tlab.core.cells import stripped
from l2tlab.core.errors import UserError
from l2tlab.core.records import Record, column_value

WORD = ("word", "form")  # this and the next two list the usual names of a column
_DOCUMENT = ("document", "document_id", "docid", "doc_id", "doc")
_SENTENCE = [
    *("sentence_id", "sentence #", "sentence#", "sent_id", "sentence_idx", "sentence_no"),
    *("sentence id", "sentence_number", "sentence_num", "sentence", "sent"),
]


def has_word_rows(records: list[Record], names: Sequence[str]) -> bool:
    """Return whether each row holds one value, such as one tag, where a sentence has several."""

    def is_single(record: Record) -> bool:
        value = column_value(record, names)
        if isinstance(value, str):
            return len(value.split()) < 2 and not (value.startswith("[") and value.endswith("]"))
        return not isinstance(value, list)

    if len(records) < 2 or not records[0][1].keys() & set(names):
        return False
    return all(map(is_single, records))


def as_sentences(records: list[Record], names: Sequence[Sequence[str]]) -> Iterator[Record]:
    """Merge each sentence's rows into one, with a list for each group of column `names`."""
    where, first = records[0]
    columns = [next((name for name in own if name in first), own[0]) for own in names]
    number = next((name for name in _SENTENCE if name in first and name not in columns), None)
    if number is None:
        raise UserError(
            f"{where}: each row holds one word, and no column says to which sentence it belongs. "
            "Add a column `sentence_id`. If empty lines part the sentences, and tabs or spaces the "
            "columns, delete the header and set `format: columns`."
        )

    def with_sentence() -> Iterator[tuple[tuple[str, str], Record]]:
        sentence = document = ""
        for record in records:
            # An empty cell continues the sentence above.
            sentence = stripped(column_value(record, [number])) or sentence
            given = (record[1].get(name) for name in _DOCUMENT)
            document = next((str(cell) for cell in given if stripped(cell)), document)
            yield (document, sentence.removesuffix(".0")), record

    seen = set()
    for (document, sentence), group in itertools.groupby(with_sentence(), key=lambda row: row[0]):
        rows = [record for _, record in group]
        if (document, sentence) in seen:
            raise UserError(
                f"{rows[0][0]}: sentence '{sentence[:40]}' comes again after another. Keep its "
                "words together or, if the numbers start again in each document, add a column "
                "`document`."
            )
        seen.add((document, sentence))
        lists = {name: [_cell(record, name) for record in rows] for name in columns}
        yield rows[0][0], {"document": document, **lists}


def _cell(record: Record, name: str) -> str:
    if not (text := stripped(column_value(record, [name]))):
        raise UserError(f"{record[0]}: '{name}' is empty")
    return text
