"""``texgauge demo``: the main jobs on built-in images, as one page."""

from collections.abc import Callable
from pathlib import Path

from texgauge import glossary
from texgauge.core.types import PathName, Row
from texgauge.demo import tour
from texgauge.io.output import check_page, write_text
from texgauge.report.page import render


@glossary.documented()
def run_demo(
    output: PathName | None = None,
    *,
    overwrite: bool = False,
    on_start: Callable[[], None] | None = None,
    on_table: Callable[[str, list[Row]], None] | None = None,
) -> Path:
    """Try the main jobs on built-in photographs and fractals, and write a page of the results.

    This is what ``texgauge demo`` does. It needs no files and no network.

    Parameters
    ----------
    output : path
        The HTML page, or a folder for ``demo.html``. By default it is a new name in this folder.
    on_start : callable
        Called once the output is known to be free, before the work starts.
    on_table : callable
        Called with the title and the rows of each section, as soon as it is made.

    Returns
    -------
    pathlib.Path
        The page that was written.

    Raises
    ------
    ValueError
        If `output` is a file whose name does not end in ``.html``.
    FileExistsError
        If the page exists.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.run_demo().name  # doctest: +SKIP
    'texgauge-demo.html'
    """
    page = _page_path(output, overwrite)
    check_page(page, overwrite=overwrite)
    if on_start:
        on_start()
    sections = []
    for section in tour():
        sections.append(section)
        if on_table:
            on_table(section.title, section.rows)
    write_text(page, render("demo.html", sections=sections), overwrite=overwrite)
    return page


def _page_path(output: PathName | None, overwrite: bool) -> Path:
    if output is not None:
        path = Path(output)
        return path / "demo.html" if path.is_dir() or not path.suffix else path
    path, number = Path("texgauge-demo.html"), 1
    while path.exists() and not overwrite:
        number += 1
        path = Path(f"texgauge-demo-{number}.html")
    return path
