"""What the commands share: options, workers, the progress bar and printing."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from texgauge.core.text import printable

if TYPE_CHECKING:
    from texgauge.core.types import PathName, Row
    from texgauge.io.finding import Found
    from texgauge.io.tables.rows import Columns

_RUNNING = "Running"

Paths = Annotated[list[str], typer.Argument(metavar="PATH...", help="Files, folders or globs.")]
Table = Annotated[
    Path | None, typer.Option("--output", "-o", help="Write the table to a .csv or .jsonl file.")
]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace outputs that exist.")]
Jobs = Annotated[
    int | None,
    typer.Option(
        min=1, help="Worker processes; by default one per core.", rich_help_panel=_RUNNING
    ),
]
Threads = Annotated[
    int | None, typer.Option(min=1, help="Threads for each image.", rich_help_panel=_RUNNING)
]
Resume = Annotated[
    bool, typer.Option("--resume", help="Complete an interrupted run.", rich_help_panel=_RUNNING)
]
DropMissing = Annotated[
    bool,
    typer.Option(
        "--drop-missing",
        help="With --resume: give up the results of files that are gone.",
        rich_help_panel=_RUNNING,
    ),
]
Encoding = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="Of a text table that comes out garbled, such as cp1251."),
]
Outputs = Annotated[
    list[Path] | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write a page (.html), a figure (.png, .svg, .pdf) or the table (.csv, .jsonl). "
        "May be repeated.",
    ),
]
RotationInvariant = Annotated[
    bool, typer.Option("--rotation-invariant", help="Ignore how a texture is turned.")
]
Weights = Annotated[
    str | None,
    typer.Option(metavar="NAME|DIR", help="The network's, by name at Hugging Face or in a folder."),
]
Scheduler = Annotated[
    str | None,
    typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler.", rich_help_panel=_RUNNING),
]


def new_app(**settings: Any) -> typer.Typer:
    """The ``app`` of one command's module."""
    return typer.Typer(add_completion=False, **settings)


def say(message: str) -> None:
    """Tell the user something, on standard error."""
    print(message, file=sys.stderr)


def rate(text: str) -> float:
    """The value of ``--false-reject``: 0.05, 0,05 or 5%."""
    number, percent, rest = text.strip().replace(",", ".").partition("%")
    try:
        share = float(number + rest) / (100 if percent else 1)
    except ValueError:
        share = 0
    if not 0 < share < 1:
        raise ValueError(f"--false-reject {text} is not a share; write 5 % as 0.05 or 5%")
    return share


def say_passed_over(found: "Found") -> None:
    if found.passed_over:
        say(f"Passed over {found.passed_over:,} file(s) that are hidden or not images.")


def allow_own_descriptors(names: Iterable[str]) -> None:
    """Let ``module:attribute`` name a file in the current folder."""
    if any(":" in name for name in names) and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # last, so that a file here cannot hide a library


@contextmanager
def workers(jobs: int | None, scheduler: str | None) -> Iterator[Any]:
    """The executor that ``--jobs`` or ``--scheduler`` asks for."""
    from texgauge.batch.workers import Workers
    from texgauge.core.executors import check_workers

    if scheduler is None:
        local = Workers(jobs)
        try:
            yield local
        finally:
            local.stop()  # nothing is pending, and an orderly exit takes a quarter of a second
        return
    if jobs is not None:
        raise ValueError("--jobs starts local workers and --scheduler uses a cluster; choose one")
    try:
        from distributed import Client
    except ModuleNotFoundError:
        raise ValueError(
            "--scheduler needs the dask extra: pip install 'texgauge[dask]', "
            "or pip install '.[dask]' in a clone"
        ) from None
    with Client(scheduler, timeout=10, set_as_default=False) as client:
        if not client.nthreads():
            say(f"Waiting for a worker to join {scheduler}.")
            client.wait_for_workers(1)
        check_workers(client)
        yield client


@contextmanager
def advising_resume(table: "PathName | None") -> Iterator[None]:
    """If the enclosed run is interrupted, the disk fills up or a bug strikes, say how to go on."""
    from texgauge.core.errors import is_bug

    try:
        yield
    except (KeyboardInterrupt, Exception) as error:
        stopped = isinstance(error, KeyboardInterrupt | OSError) or is_bug(error)
        if stopped and table and os.path.exists(table) and not isinstance(error, FileExistsError):
            say(f"Stopped. The finished rows are in {table}; pass --resume to complete it.")
        raise


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, int], None]]:
    """Yield ``update(done, total)``, which draws a bar with the time left on a terminal."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeRemainingColumn(),
        "left",
        console=console,
        transient=True,
        redirect_stdout=False,
        disable=not console.is_terminal,
    ) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


@contextmanager
def following_progress(label: str) -> Iterator[None]:
    """Draw a bar for the enclosed computation, from what it reports of itself."""
    from texgauge.core.progress import listening

    with progress_bar(label) as update, listening(lambda share: update(100 * share, 100)):
        yield


def print_table(rows: "Sequence[Row]", names: Iterable[str] | None = None) -> None:
    """Print a finished table: aligned on a terminal, as CSV in a pipe."""
    from texgauge.io.tables.rows import columns_of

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
    from texgauge.io.tables.rows import Csv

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
