"""`l2tlab compare`: the statistics of a study, for any table of results."""

import math
import re
import sys
import unicodedata
import warnings
from collections.abc import Collection
from pathlib import Path
from typing import Any

import pandas as pd

from l2tlab.core.cells import from_text, stripped
from l2tlab.core.errors import UserError
from l2tlab.core.records import column_value, read_records
from l2tlab.report.results import as_csv
from l2tlab.statistics.any_table import compare_table
from l2tlab.statistics.questions import OVERALL
from l2tlab.statistics.scores import OPTIONAL, REQUIRED

_NAMES = ("arm", "evaluation", "subset", "metric", "level", "design", "control", "tested_on")
_WHOLE = ("tokens", "finetune_seed", "train_size")


def show_comparisons(
    path: Path, baseline: str, lower: Collection[str], higher: Collection[str], **options: Any
) -> None:
    results = read_results(path)
    directions = dict.fromkeys(lower, False) | dict.fromkeys(higher, True)
    try:
        with warnings.catch_warnings(record=True, action="always", category=UserWarning) as doubts:
            table = compare_table(results, baseline, directions=directions, **options)
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    for doubt in doubts:
        print(f"Note: {doubt.message}", file=sys.stderr)
    print(as_csv(table), end="")


def read_results(path: Path) -> pd.DataFrame:
    spellings: dict[tuple[str, str], str] = {("subset", OVERALL): OVERALL}
    rows: dict[str, dict[str, Any]] = {}
    for record in read_records(path, REQUIRED):
        where, values = record
        row: dict[str, Any] = {}
        for column in [*REQUIRED, *(name for name in [*OPTIONAL, "control"] if name in values)]:
            cell = stripped(column_value(record, [column]))
            if not cell and column in REQUIRED and column != "seed":
                raise UserError(f"{where}: the {column} is empty. Fill it in, or delete the row.")
            if column in _NAMES:  # another case, or another code for an accent, is the same name
                name = from_text(cell)
                plain = unicodedata.normalize("NFKC", name).casefold()
                row[column] = spellings.setdefault((column, plain), name)
            else:
                row[column] = _number(cell, column, where) if cell else math.nan
        rows[where] = row
    if not rows:
        raise UserError(f"{path} holds no results")
    return pd.DataFrame.from_dict(rows, orient="index")


def _number(cell: str, column: str, where: str) -> Any:
    if re.fullmatch(r"[+-]?[1-9]\d{0,2}(,\d{3})+", cell):
        raise UserError(
            f"{where}: the comma in the {column} '{cell}' could mark decimals or thousands. "
            "Write decimals with a point, and thousands with no mark."
        )
    try:
        number = float(cell.removesuffix("%").replace(",", ".").replace("−", "-"))
    except ValueError:
        if column == "seed":
            return cell  # any label will do, as long as the arms share it
        number = math.nan
    if not math.isfinite(number) or (column in _WHOLE and number % 1):
        kind = "whole" if column in _WHOLE else "finite"
        raise UserError(f"{where}: the {column} '{cell[:40]}' is no {kind} number")
    return number / 100 if cell.endswith("%") else number
