"""A study: one job over many files, as a table with rows for every page."""

import hashlib
import json
import os
from abc import abstractmethod
from collections import defaultdict, deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from texgauge import __version__
from texgauge.batch import resuming
from texgauge.batch.ledger import Key, Ledger
from texgauge.batch.pages import Finished, PageWork, each_page, stamps_of
from texgauge.core.types import PathName, Row
from texgauge.io.discovery import Entry, Found
from texgauge.io.output import check_apart
from texgauge.io.tables import Columns, table_format

#: These let a table alone say what is finished: how many pages of the file get rows, the rows of
#: the page, the size and time of what was read, and a digest of the settings.
_BOOKKEEPING = {"version": str, "pages": int, "page_rows": int, "stamp": str, "settings_id": str}


class Job(PageWork[list[Row]]):
    """Work whose answer for a page is at least one row."""

    @property
    @abstractmethod
    def columns(self) -> Columns:
        """The columns after ``file`` and ``page``."""

    @property
    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """All that decides the rows; a table made with other settings is not resumed."""

    def mask_cell(self, entry: Entry) -> str | None:
        """The column ``mask``, which tells apart the rows of an image that has several masks."""
        return None

    def page_of(self, row: Row) -> int:
        """The page that a row is the answer for, also if its cell is empty."""
        return int(row["page"])


@dataclass(frozen=True)
class Study:
    """A job, its inputs and its table. Making one refuses what would destroy anything."""

    job: Job
    inputs: Found
    output: PathName | None = None
    resume: bool = False
    overwrite: bool = False
    drop_missing: bool = False

    def __post_init__(self) -> None:
        if self.resume and self.output is None:
            raise ValueError("resume needs the table to complete; name it with -o")
        resuming.check_dropping(self.resume, self.drop_missing)
        if self.output is not None:
            table_format(self.output, self.columns)
        self.check_output(self.output)

    def check_output(self, path: PathName | None) -> None:
        """Refuse to write over an input, or over anything on the strength of a mistyped name."""
        if path is None:
            return
        check_apart([path], self.inputs.files())
        entries = self.inputs.entries
        absent = [entry.name for entry in entries if not os.path.exists(entry.path)]
        replacing = self.overwrite and os.path.exists(path)
        if absent and not self.resume and (replacing or len(absent) == len(entries)):
            raise ValueError(
                f"{absent[0]} does not exist, so {path} was not written; check the name"
            )

    @cached_property
    def columns(self) -> Columns:
        return {"file": str, "page": int, **self.job.columns, **_BOOKKEEPING}

    @cached_property
    def settings_id(self) -> str:
        return digest([__version__, self.job.settings])

    def rows(self, **running: Any) -> Generator[tuple[Key, list[Row]], None, None]:
        """Yield the rows of every page; `running` goes to `engine.run`.

        Without `output`, they come in the order of the inputs. With it they come, and are written,
        as they finish, those kept by `resume` first; the file is put in order at the end.
        """
        waiting = dict(enumerate(self.inputs.entries))
        if self.output is None:
            with closing(each_page(self.job, waiting, **running)) as finished:
                yield from map(self._completed, _in_order(finished))
            return
        with ExitStack() as stack:
            ledger = Ledger(self.output, self.columns, resume=self.resume, overwrite=self.overwrite)
            stack.enter_context(ledger)
            self._recover(ledger)
            kept: dict[int, set[int]] = defaultdict(set)
            ledger.start()
            for (number, page), rows in ledger.kept():
                kept[number].add(page)
                if len(kept[number]) == rows[0]["pages"]:
                    del waiting[number], kept[number]
                yield (number, page), rows
            done = {number: frozenset(pages) for number, pages in kept.items()}
            for each in stack.enter_context(closing(each_page(self.job, waiting, done, **running))):
                ledger.append(*(result := self._completed(each)))
                yield result
            ledger.finish()

    def _completed(self, finished: Finished) -> tuple[Key, list[Row]]:
        rows = self.rows_of(self.inputs.entries[finished.number], finished)
        return (finished.number, finished.page), rows

    def rows_of(self, entry: Entry, finished: Finished) -> list[Row]:
        """A page's answer with every column."""
        blank = dict.fromkeys(self.columns) | {"page": finished.page}
        shared = {
            "file": entry.shown,
            "version": __version__,
            "pages": finished.pages,
            "page_rows": len(finished.answer),
            "stamp": finished.stamps and digest(finished.stamps),
            "settings_id": self.settings_id,
        }
        return [blank | row | shared for row in finished.answer]

    def check_settings(self, row: Row) -> None:
        """Refuse to resume a table that holds this row."""
        if row["settings_id"] != self.settings_id:
            reason = "it was made with other settings, or by another version"
            raise resuming.refusal(str(self.output), reason)

    def _recover(self, ledger: Ledger) -> None:
        entries = self.inputs.entries
        numbers: dict[str, list[int]] = defaultdict(list)
        for number, entry in enumerate(entries):
            numbers[entry.shown].append(number)
        missing: set[str] = set()

        def place(row: Row) -> Key | None:
            self.check_settings(row)
            if row["stamp"] is None:  # it failed, and is tried again
                return None
            name, own = row["file"], numbers.get(row["file"], [])
            if len(own) > 1:
                own = [n for n in own if self.job.mask_cell(entries[n]) == row.get("mask")]
            if not own and os.path.exists(name):
                raise resuming.refusal(
                    ledger.path, f"it holds {name}, which is not among these inputs"
                )
            entry = entries[own[0]] if own else None
            if entry is None or not os.path.exists(entry.path):
                missing.add(name)
            elif entry.mask_problem or (entry.mask and not os.path.exists(entry.mask)):
                missing.add(f"the mask of {name}")
            elif row["stamp"] == digest(stamps_of(entry)):
                return own[0], self.job.page_of(row)
            return None

        ledger.recover(place)
        resuming.check_present(ledger.path, missing, self.drop_missing)


def _in_order(finished: Iterable[Finished]) -> Generator[Finished, None, None]:
    early: dict[int, dict[int, Finished]] = defaultdict(dict)
    orders: dict[int, deque[int]] = {}
    number = 0
    try:
        for each in finished:
            early[each.number][each.page] = each
            orders.setdefault(each.number, deque([each.page, *each.later]))
            while number in orders and orders[number][0] in early[number]:
                due = early[number].pop(orders[number].popleft())
                if not orders[number]:
                    del orders[number], early[number]
                    number += 1
                yield due
    except (KeyboardInterrupt, Exception):  # finished rows are kept, also behind a slow file
        yield from (early[n][page] for n in sorted(early) for page in sorted(early[n]))
        raise


def digest(value: Any) -> str:
    # The letter keeps a spreadsheet from reading some digests as numbers.
    text = json.dumps(value, sort_keys=True, default=str)
    return "h" + hashlib.sha256(text.encode()).hexdigest()[:12]
