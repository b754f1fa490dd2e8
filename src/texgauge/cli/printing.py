"""Tables and messages, for a terminal or a pipe."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from texgauge.core.errors import FAILURES
from texgauge.core.text import printable

Row = Mapping[str, Any]


def say(message: str) -> None:
    """Tell the user something, on standard error."""
    print(message, file=sys.stderr)


class Failures:
    """The messages of the first few rows whose files could not be worked on."""

    def __init__(self) -> None:
        self.lines: dict[str, None] = {}

    def add(self, row: Row) -> None:
        if row["status"] in FAILURES and len(self.lines) < 5:
            named = row["file"] in row["message"]
            self.lines[row["message"] if named else f"{row['file']}: {row['message']}"] = None


def print_table(rows: Sequence[Row], names: Iterable[str] | None = None) -> None:
    """Print a finished table: aligned on a terminal, as CSV in a pipe."""
    from texgauge.io.tables import columns_of

    columns = columns_of(rows)
    with table_printer(names) as show:
        for row in rows:
            show({name: row.get(name) for name in columns})


@contextmanager
def table_printer(names: Iterable[str] | None = None) -> Iterator[Callable[[Row], None]]:
    """Yield ``show(row)``. A pipe gets CSV at once; a terminal gets `names`, aligned, at the end.

    Enter this before the progress bar, so that the bar is gone when the table is drawn.
    """
    from texgauge.io.tables import Csv, columns_of

    if sys.stdout.isatty():
        rows: list[Row] = []
        try:
            yield lambda row: rows.append({name: row.get(name) for name in names or row})
        finally:
            print_aligned(rows)
        return
    table: Csv | None = None

    def show(row: Row) -> None:
        nonlocal table
        sys.stdout.flush()
        if table is None:
            table = Csv(columns_of([row]))
            sys.stdout.buffer.write(table.header)
        sys.stdout.buffer.write(table.encode([row]))
        sys.stdout.buffer.flush()

    yield show


def print_aligned(rows: Sequence[Row]) -> None:
    """Print rows for people to read, leaving out the columns that are empty."""
    from rich import box
    from rich.console import Console
    from rich.table import Table as RichTable
    from rich.text import Text

    cells = [{name: _readable(cell) for name, cell in row.items()} for row in rows]
    names = list(dict.fromkeys(name for row in cells for name in row))
    names = [name for name in names if any(row.get(name) for row in cells)]
    if all(row.get("channel") == "gray" for row in cells):
        names = [name for name in names if name != "channel"]
    table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in names:
        numeric = any(isinstance(row.get(name), int | float) for row in rows)
        table.add_column(Text(name), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*(Text(row.get(name, "")) for name in names))
    if rows:
        Console(width=None if sys.stdout.isatty() else 120).print(table)


def _readable(cell: object) -> str:
    if cell is None or cell != cell:
        return ""
    if isinstance(cell, float):
        return f"{cell:.4f}" if 0.01 <= abs(cell) < 10 else f"{cell:.4g}"
    return printable(cell)
