"""Outputs whose ending chooses a table, a page or a figure."""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from texgauge.core.types import PathName, Paths, is_path
from texgauge.io.discovery import Inputs
from texgauge.io.output import atomic, check_apart, check_free, write_text
from texgauge.io.tables import TABLE_ENDINGS, check_table, write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TABLES, _PAGES, FIGURES = TABLE_ENDINGS, (".html", ".htm"), (".png", ".svg", ".pdf")
_SOFTWARE = "texgauge figure"


def listed(output: Paths | None) -> list[Path]:
    """Return no, one or several names as a list."""
    return [Path(output)] if is_path(output) else [*map(Path, output or ())]  # type: ignore[arg-type]


def check(outputs: Sequence[Path], inputs: Iterable[PathName | None], overwrite: bool) -> None:
    """Refuse, before the work, an output that is of no known kind, taken, or also an input."""
    for path in outputs:
        if path.suffix.lower() not in (endings := (*_PAGES, *FIGURES, *_TABLES)):
            raise ValueError(f"cannot write {path}; end the name in one of {', '.join(endings)}")
        if has_table([path]):
            check_table(path)
    check_free(*outputs, overwrite=overwrite)
    check_apart(outputs, inputs)


def log_passed_over(inputs: Inputs) -> None:
    if count := inputs.passed_over:
        logging.getLogger(__name__).info(
            f"Passed over {count:,} file(s) that are hidden or not images."
        )


def has_table(outputs: Iterable[Path]) -> bool:
    """Return whether the table goes to a file, and so not to standard output."""
    return any(path.suffix.lower() in _TABLES for path in outputs)


def is_our_figure(path: Path) -> bool:
    """Return whether `write` drew this file, which is then no image of a folder that it is in."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return f"Software\0{_SOFTWARE}".encode() in file.read(256)


def write(
    outputs: Iterable[Path],
    rows: Sequence[Mapping[str, Any]],
    page: Callable[[], str],
    figure: "Callable[[], Figure]",
    overwrite: bool,
) -> None:
    """Write each output atomically; pages and figures are drawn only if they are asked for."""
    for path in sorted(outputs, key=lambda path: not has_table([path])):
        kind = path.suffix[1:].lower()
        if has_table([path]):
            write_table(path, rows, overwrite=overwrite)
        elif path.suffix.lower() in _PAGES:
            write_text(path, page(), overwrite=overwrite)
        else:
            from matplotlib import rc_context

            with atomic(path, overwrite=overwrite) as draft:
                marks = {"Software": _SOFTWARE} if kind == "png" else None
                # Text stays text, in fonts that journals accept and editors can change.
                with rc_context({"svg.fonttype": "none", "pdf.fonttype": 42}):
                    figure().savefig(draft, format=kind, metadata=marks)
