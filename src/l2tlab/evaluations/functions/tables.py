"""Reads the numbers in the tables that built-in evaluations take."""

import contextlib
import math
import unicodedata
from collections.abc import Sequence

from l2tlab.core.cells import stripped
from l2tlab.core.errors import UserError
from l2tlab.core.records import Record, column_value


def number_in(record: Record, names: Sequence[str]) -> float:
    """Give the number in the first of `names` that a row has."""
    cell = column_value(record, names)
    with contextlib.suppress(TypeError, ValueError):
        if math.isfinite(number := float(cell)):
            return number
    hint = " Write decimals with a point." * ("," in str(cell))
    raise UserError(
        f"{record[0]}: expected a number as the {names[0]}, not '{stripped(cell)}'.{hint}"
    )


def words_in(record: Record, names: Sequence[str]) -> str:
    """Give the text in the first of `names` that a row has, which may not be empty."""
    if not (text := " ".join(stripped(column_value(record, names)).split())):
        raise UserError(f"{record[0]}: the {names[0]} is empty")
    return unicodedata.normalize("NFC", text)  # macOS may save an accent apart from its letter
