"""Tables for the terminal, in which users' text is never markup."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def table_lines(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    columns = (Column(header, overflow="fold") for header in headers)
    table = Table(*columns, box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    # Output to a file or a pipe is never wrapped, so that paths stay whole.
    console = Console() if Console().is_terminal else Console(width=10_000)
    with console.capture() as captured:
        console.print(table)
    return [line.rstrip() for line in captured.get().splitlines()]


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(*table_lines(headers, rows), "", sep="\n")
