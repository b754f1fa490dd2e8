"""Tables and messages, for a terminal or a pipe."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from texgauge.core.text import printable

if TYPE_CHECKING:
    from texgauge.core.types import Row
    from texgauge.io.discovery import Found
    from texgauge.io.tables import Columns


def say(message: str) -> None:
    """Tell the user something, on standard error."""
    print(message, file=sys.stderr)


def say_passed_over(found: "Found") -> None:
    if found.passed_over:
        say(f"Passed over {found.passed_over:,} file(s) that are hidden or not images.")


def print_table(rows: "Sequence[Row]", names: Iterable[str] | None = None) -> None:
    """Print a finished table: aligned on a terminal, as CSV in a pipe."""
    from texgauge.io.tables import columns_of

    with table_printer(columns_of(rows), names) as show:
        for row in rows:
            show(row)


@contextmanager
def table_printer(
    columns: "Columns", names: Iterable[str] | None = None
) -> "Iterator[Callable[[Row], None]]":
    """Yield ``show(row)``. A pipe gets CSV at once; a terminal gets `names`, aligned, at the end.

    Enter this before the progress bar, so that the bar is gone when the table is drawn.
    """
    from texgauge.io.tables import Csv

    if sys.stdout.isatty():
        shown = list(names or columns)
        rows: list[Row] = []
        try:
            yield lambda row: rows.append({name: row.get(name) for name in shown})
        finally:
            print_aligned(rows)
        return
    form = Csv(columns)
    header = [form.header]

    def show(row: "Row") -> None:
        sys.stdout.flush()
        sys.stdout.buffer.write((header.pop() if header else b"") + form.encode([row]))
        sys.stdout.buffer.flush()

    yield show


def print_aligned(rows: "Sequence[Row]") -> None:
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
