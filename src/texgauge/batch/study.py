"""A study: one job over many files, as a table with rows for every page."""

import hashlib
import json
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from texgauge import __version__
from texgauge.batch import engine
from texgauge.batch.ledger import Key, Ledger
from texgauge.core.types import PathName, Row
from texgauge.io.finding import Entry
from texgauge.io.images import ImageFile
from texgauge.io.picture import Picture
from texgauge.io.recent import RecentFile, stamp
from texgauge.io.tables.rows import Columns

#: These let a table alone say what is finished: the pages of the file, the rows of the page, the
#: size and time of what was read, and a digest of the settings.
_BOOKKEEPING = {"version": str, "pages": int, "page_rows": int, "stamp": str, "settings_id": str}

_recent = RecentFile()


class Job(Protocol):
    """What to do with each page. It is pickled and sent to the workers."""

    @property
    def columns(self) -> Columns:
        """The columns after ``file`` and ``page``."""

    @property
    def settings(self) -> Mapping[str, Any]:
        """All that decides the rows; a table made with other settings is not resumed."""

    def companions(self, entry: Entry) -> Iterable[PathName]:
        """Other files that the rows depend on, such as a mask."""

    def rows(self, entry: Entry, picture: Picture, page: int, pages: int) -> list[Row]:
        """At least one row. `ValueError` and `OSError` become the rows of `failed`."""

    def failed(self, message: str) -> list[Row]:
        """The rows of a page that could not be read."""


def all_columns(job: Job) -> Columns:
    """The columns of the job's table."""
    return {"file": str, "page": int, **job.columns, **_BOOKKEEPING}


def tabulate(
    job: Job,
    entries: Sequence[Entry],
    output: PathName | None = None,
    *,
    resume: bool = False,
    overwrite: bool = False,
    executor: Any = None,
    threads: int | None = None,
    on_progress: engine.OnProgress | None = None,
) -> Generator[Row, None, None]:
    """Yield every row of the study.

    Without `output`, rows come in the order of `entries`. With it they come, and are written, as
    they finish, those kept by `resume` first; the file is put in order at the end.
    """
    if resume and output is None:
        raise ValueError("resume needs the table to complete; name it with -o")
    task = _Task(job, _digest([__version__, job.settings]))
    totals: dict[int, int] = {}
    kept: set[Key] = set()
    with ExitStack() as stack:
        stack.callback(_recent.close)
        if output is not None:
            ledger = Ledger(output, all_columns(job), resume=resume, overwrite=overwrite)
            stack.enter_context(ledger)
            _recover(ledger, task, entries)
            for key, rows in ledger.start():
                kept.add(key)
                totals[key[0]] = rows[0]["pages"]
                yield from rows

        def later_pages(item: _Page, rows: list[Row]) -> list[_Page]:
            if item.number in totals:
                return []
            totals[item.number] = pages = rows[0]["pages"]
            return [item._replace(page=page, pages=pages) for page in range(1, pages)]

        items = [
            _Page(number, page, totals.get(number, 1), entry)
            for number, entry in enumerate(entries)
            for page in range(totals.get(number, 1))
            if (number, page) not in kept
        ]
        results = engine.run(
            task,
            items,
            executor,
            threads=threads,
            crashed=task.crashed,
            more=later_pages,
            on_progress=on_progress,
        )
        finished = ((item[:2], rows) for item, rows in stack.enter_context(closing(results)))
        if output is None:
            yield from _in_order(finished)
            return
        for key, rows in finished:
            ledger.append(key, rows)
            yield from rows
        ledger.finish()


def collect(
    job: Job, entries: Sequence[Entry], output: PathName | None, **options: Any
) -> list[Row]:
    """All rows of `tabulate`, in the order of `entries`."""
    order = {entry.shown: number for number, entry in enumerate(entries)}
    rows = tabulate(job, entries, output, **options)
    return sorted(rows, key=lambda row: (order[row["file"]], row["page"]))


class _Page(NamedTuple):
    number: int
    page: int
    pages: int
    entry: Entry


@dataclass(frozen=True)
class _Task:
    job: Job
    settings_id: str

    def __call__(self, item: _Page) -> list[Row]:
        before = self.stamp(item.entry)
        try:
            file: ImageFile = _recent.open(item.entry.path)
            item = item._replace(pages=file.pages)
            picture = file.read(item.page)
            if item.page == file.pages - 1:
                _recent.close()
            rows = self.job.rows(item.entry, picture, item.page, file.pages)
        except (OSError, ValueError, MemoryError) as error:
            cause = "not enough memory" if isinstance(error, MemoryError) else str(error)
            return self._failed(item, cause.replace(item.entry.path, item.entry.name))
        return self._complete(item, rows, before)

    def crashed(self, item: _Page) -> list[Row]:
        return self._failed(item, "the worker crashed on this file, or ran out of memory")

    def stamp(self, entry: Entry) -> str:
        return _digest([stamp(path) for path in (entry.path, *self.job.companions(entry))])

    def _failed(self, item: _Page, message: str) -> list[Row]:
        # No stamp, so that resuming tries again: the cause may have passed.
        return self._complete(item, self.job.failed(message), None)

    def _complete(self, item: _Page, rows: list[Row], stamp: str | None) -> list[Row]:
        blank = dict.fromkeys(all_columns(self.job))
        shared = {
            "file": item.entry.shown,
            "page": item.page,
            "version": __version__,
            "pages": item.pages,
            "page_rows": len(rows),
            "stamp": stamp,
            "settings_id": self.settings_id,
        }
        return [blank | row | shared for row in rows]


def _recover(ledger: Ledger, task: _Task, entries: Sequence[Entry]) -> None:
    numbers = {entry.shown: number for number, entry in enumerate(entries)}
    known: list[bool] = []

    def refusal(reason: str) -> ValueError:
        remedy = "repeat the first command, choose another name, or pass --overwrite"
        return ValueError(f"cannot resume {ledger.path}: {reason}; {remedy}")

    def place(row: Row) -> Key | None:
        if row["settings_id"] != task.settings_id:
            raise refusal("it was made with other settings, or by another version")
        number = numbers.get(row["file"])
        known.append(number is not None)
        if number is None:
            if os.path.exists(row["file"]):
                raise refusal(f"it holds {row['file']}, which is not among these inputs")
            return None  # the file is gone, as its rows would be from a fresh run
        return (number, row["page"]) if row["stamp"] == task.stamp(entries[number]) else None

    ledger.recover(place)
    if known and not any(known):
        raise refusal("none of its files is among these inputs")


def _in_order(finished: Iterable[tuple[Key, list[Row]]]) -> Generator[Row, None, None]:
    early: dict[Key, list[Row]] = {}
    number = page = 0
    try:
        for key, rows in finished:
            early[key] = rows
            while due := early.pop((number, page), None):
                number, page = (number, page + 1) if page + 1 < due[0]["pages"] else (number + 1, 0)
                yield from due
    except KeyboardInterrupt:  # finished rows are kept, also behind a slow file
        for key in sorted(early):
            yield from early[key]
        raise


def _digest(value: Any) -> str:
    # The letter keeps a spreadsheet from reading some digests as numbers.
    text = json.dumps(value, sort_keys=True, default=str)
    return "h" + hashlib.sha256(text.encode()).hexdigest()[:12]
