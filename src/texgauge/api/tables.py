"""A study with its page."""

import os
from collections.abc import Callable, Generator, Mapping
from contextlib import closing, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self

from texgauge.batch.ledger import Key
from texgauge.batch.study import Study, digest
from texgauge.core.parallel import as_executor, splitting
from texgauge.core.types import PathName, Row
from texgauge.io.discovery import Entry
from texgauge.io.output import check_page, write_text

#: The options that say how work runs, and never change its result.
RUNNING = ("executor", "threads", "on_progress")


class Beside(Protocol):
    """Further outputs, which are written from the first row of each page."""

    def __enter__(self) -> Self: ...
    def __exit__(self, *error: object) -> None: ...
    def recover(self) -> None: ...
    def add(self, key: Key, entry: Entry, row: Row) -> None: ...
    def finish(self) -> None: ...


@dataclass(frozen=True)
class TableRun:
    """Making one checks its outputs; `rows` or `collect` does the work."""

    study: Study
    report: PathName | None
    #: Draws the page from the rows, in order, each with the file that it is of.
    draw: Callable[[list[tuple[Entry, Row]]], str]
    beside: Beside | None = None

    def __post_init__(self) -> None:
        check_page(self.report, overwrite=self._may_replace_page())
        self.study.check_output(self.report)

    def rows(
        self, executor: Any = None, split: bool = False, **running: Any
    ) -> Generator[Row, None, None]:
        """Yield the rows as `Study.rows` does, then write the page.

        With `split`, the workers share each image instead of the files.
        """
        with closing(self._pages(executor, split, running)) as pages:
            for _, rows in pages:
                yield from rows

    def collect(self, executor: Any = None, split: bool = False, **running: Any) -> list[Row]:
        """All rows, in the order of the inputs."""
        pages = dict(self._pages(executor, split, running))
        return [row for key in sorted(pages) for row in pages[key]]

    def _pages(
        self, executor: Any, split: bool, running: dict[str, Any]
    ) -> Generator[tuple[Key, list[Row]], None, None]:
        kept = {}
        if executor is not None:
            as_executor(executor)  # one that cannot serve is refused before the table is touched
        finished = self.study.rows(executor=None if split else executor, **running)
        with (
            splitting(executor if split else None),
            self.beside or nullcontext(),
            closing(finished),
        ):
            if self.beside:
                self.beside.recover()
            for key, rows in finished:
                if self.beside:
                    self.beside.add(key, self.study.inputs.entries[key[0]], rows[0])
                if self.report:
                    kept[key] = rows
                yield key, rows
            if self.beside:
                self.beside.finish()
        if self.report:
            entries = self.study.inputs.entries
            page = self.draw([(entries[key[0]], row) for key in sorted(kept) for row in kept[key]])
            write_text(self.report, page + self._mark(), overwrite=self._may_replace_page())

    def _mark(self) -> str:
        """Ends the page, so that a resumed run knows its own."""
        table = self.study.output and os.path.realpath(self.study.output)
        return f"\n<!-- run {digest([self.study.settings_id, table])} -->\n"

    def _may_replace_page(self) -> bool:
        if self.study.resume and self.report and os.path.isfile(self.report):
            return Path(self.report).read_bytes().endswith(self._mark().encode())
        return self.study.overwrite


def but(arguments: Mapping[str, Any], *names: str) -> dict[str, Any]:
    """A public function's ``locals()`` without these, to hand them on without listing them."""
    return {name: value for name, value in arguments.items() if name not in names}
