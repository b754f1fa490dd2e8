"""The ``-o`` of ``compare`` and ``search``: a file's ending chooses a table, a page or a figure."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from texgauge.cli import shared

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from texgauge.core.types import Row

_TABLES, _PAGES, _FIGURES = (".csv", ".jsonl"), (".html", ".htm"), (".png", ".svg", ".pdf")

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


def check(outputs: Sequence[Path], inputs: Iterable[Path | None], overwrite: bool) -> None:
    """Refuse, before the work, an output that is of no known kind, taken, or also an input."""
    from texgauge.io.output import check_free

    used = [path.resolve() for path in inputs if path is not None]
    for path in outputs:
        if path.suffix.lower() not in (endings := (*_PAGES, *_FIGURES, *_TABLES)):
            raise ValueError(f"cannot write {path}; end the name in one of {', '.join(endings)}")
        if path.resolve() in used:
            raise ValueError(f"{path} is named twice; give each output a name of its own")
        used.append(path.resolve())
    check_free(*outputs, overwrite=overwrite)


def has_table(outputs: Iterable[Path]) -> bool:
    """Whether the table goes to a file, and so not to standard output."""
    return any(path.suffix.lower() in _TABLES for path in outputs)


def write(
    outputs: Iterable[Path],
    rows: "Sequence[Row]",
    page: Callable[[], str],
    figure: "Callable[[], Figure]",
    overwrite: bool,
) -> None:
    """Write each output atomically; pages and figures are drawn only if they are asked for."""
    from texgauge.io.output import atomic, write_text
    from texgauge.io.tables.rows import write_table

    for path in sorted(outputs, key=lambda path: not has_table([path])):
        if has_table([path]):
            write_table(path, rows, overwrite=overwrite)
        elif path.suffix.lower() in _PAGES:
            write_text(path, page(), overwrite=overwrite)
        else:
            with atomic(path, overwrite=overwrite) as draft:
                figure().savefig(draft, format=path.suffix[1:].lower())
        shared.say(f"Wrote {path}.")
