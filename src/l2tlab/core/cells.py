"""What the cells of a user's table mean: names, numbers, lists and gaps, read alike in all."""

import ast
import math
import re
import unicodedata
from collections.abc import Sequence
from typing import Any

from l2tlab.core.errors import UserError
from l2tlab.core.records import Record, column_value

# Spreadsheets, R, pandas and eye trackers write a missing number in these ways.
_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "."}
_DECIMAL_COMMA = re.compile(r"[+-]?\d*,\d+(e[+-]?\d+)?")
_MAY_BE_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}")
_HUNDREDS, _FEW_THOUSANDS = re.compile(r"[1-9]\d\d"), re.compile(r"[1-9]\d?\.\d{3}")

_FORMULA = re.compile(r"'*[=+@\t\r-]")

_STRING = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ITEM = re.compile(rf"(?:np\.\w+\()?({_STRING}|-?\d++(?:\.0*+)?)\)?")
_FLAT_LIST = re.compile(rf"\[\s*+(?:(?:{_ITEM.pattern})[,\s]*+)++\]")
_OPENS_A_LIST = re.compile(r"""\[\s*(?:\[|\(|\]$|(?:'[^']*'|"[^"]*")(?:,\s*|\s+)['"])""")


class Spellings:
    """Maps each name to its first spelling, whatever its case, spacing or coding of accents."""

    def __init__(self, *known: str) -> None:
        self._first = {self._plain(name): name for name in known}

    @staticmethod
    def _plain(name: str) -> str:
        return " ".join(unicodedata.normalize("NFKC", name).casefold().split())

    def __call__(self, name: str) -> str:
        return self._first.setdefault(self._plain(name), name)


def words_in(record: Record, names: Sequence[str]) -> str:
    """The text in the first of `names` that a row has, which may not be empty."""
    if not (text := " ".join(stripped(column_value(record, names)).split())):
        raise UserError(f"{record[0]}: the {names[0]} is empty. Fill it in, or delete the row.")
    return unicodedata.normalize("NFC", text)  # macOS may save an accent apart from its letter


def numbers_in(
    records: Sequence[Record], names: Sequence[str], may_be_empty: bool = False
) -> list[float]:
    """Read one file's column of numbers, with NaN for an empty cell.

    Whether `1,250` is a little or a lot follows from the column's other cells, if any shows it.
    """
    written = [stripped(column_value(record, names)) for record in records]
    written = [unicodedata.normalize("NFKC", cell) for cell in written]
    cells = [cell.lower().replace("−", "-").removesuffix("%").rstrip() for cell in written]
    has_commas = any(map(_shows_decimal_comma, cells))
    # Beside 324 and 980, and no other decimals, 1.250 is hardly one and a quarter.
    has_hundreds = any(map(_HUNDREDS.fullmatch, cells))
    has_points = any("." in cell and not _FEW_THOUSANDS.fullmatch(cell) for cell in cells)
    doubtful = {",": not has_commas, ".": has_commas or (has_hundreds and not has_points)}
    numbers = []
    for (where, _), text, cell in zip(records, written, cells, strict=True):
        if (doubt := _MAY_BE_THOUSANDS.fullmatch(cell)) and doubtful[doubt[1]]:
            raise UserError(
                f"{where}: the '{doubt[1]}' in the {names[0]} '{text}' could mark decimals or "
                "thousands. Write decimals with a point, and thousands with no mark."
            )
        if cell in _MISSING and not may_be_empty:
            raise UserError(f"{where}: the {names[0]} is empty. Fill it in, or delete the row.")
        number = _as_number(cell)
        if cell not in _MISSING and not math.isfinite(number):
            raise UserError(f"{where}: the {names[0]} '{text[:40]}' is no finite number")
        numbers.append(number / 100 if text.endswith("%") else number)
    return numbers


def whole_numbers_in(
    records: Sequence[Record], names: Sequence[str], may_be_empty: bool = False
) -> list[float]:
    numbers = numbers_in(records, names, may_be_empty)
    for (where, _), number in zip(records, numbers, strict=True):
        if number % 1 > 0:
            raise UserError(f"{where}: the {names[0]} '{number:g}' is no whole number")
    return numbers


def _shows_decimal_comma(cell: str) -> bool:
    return bool(_DECIMAL_COMMA.fullmatch(cell)) and not _MAY_BE_THOUSANDS.fullmatch(cell)


def _as_number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return math.nan


def stripped(cell: Any) -> str:
    """What a cell holds, which is "" for a missing or blank one, but not for the number 0."""
    return "" if cell is None else str(cell).strip()


def as_text(cell: Any) -> Any:
    """Escape a cell for a CSV file: a spreadsheet would run `=1+1`, but shows `'=1+1` as text."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    """Remove the escape that `as_text` adds."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def as_list(cell: Any, numbers: bool = True) -> Any:
    """Parse a list as pandas writes one, which may lack commas. Any other cell stays as it is."""
    if not isinstance(cell, str) or not (text := cell.strip()).startswith("[") or text[-1] != "]":
        return cell
    if _FLAT_LIST.fullmatch(text):
        items = [ast.literal_eval(item) for item in _ITEM.findall(text)]
        return items if numbers or all(isinstance(item, str) for item in items) else cell
    if not _OPENS_A_LIST.match(text) or (text[1:].lstrip()[0] in "[(]" and not numbers):
        return cell
    items = ast.literal_eval(text)
    return [list(item) if isinstance(item, tuple) else item for item in items]
