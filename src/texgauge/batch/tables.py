"""Jobs whose results are the rows of a table.

The rows are kept in the journal, and the table is written from it. So the table is never the
record of the run, and saving, sorting or deleting it loses nothing.
"""

import json
import os
import warnings
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

from texgauge import __version__
from texgauge.batch import migration
from texgauge.batch.engine import Runner
from texgauge.batch.journal import Journal, Record, journal_path, last_fact
from texgauge.batch.options import RunOptions
from texgauge.batch.pages import (
    PageJob,
    PageResult,
    in_input_order,
    input_stamp,
    remaining_items,
    run_pages,
)
from texgauge.batch.resume import claim, digest, open_journal, owns, refusal, require_present
from texgauge.batch.table_file import ParquetTable, TableFile, TableWarning
from texgauge.core.types import PathName, Row
from texgauge.io.discovery import Entry, Inputs
from texgauge.io.files import stamp
from texgauge.io.output import check_apart, check_free, check_page, write_text
from texgauge.io.parquet import is_parquet
from texgauge.io.tables import Columns, check_table


class PageRows(NamedTuple):
    """What a page adds to the tables."""

    rows: list[Row]
    #: The rows of a second table, such as that of the defects; `None` if they are not known.
    details: list[Row] | None = None
    #: Anything else that the caller needs of fresh work. The journal does not keep it.
    attachment: Any = None


@dataclass(frozen=True, kw_only=True)
class TableJob(PageJob[PageRows]):
    #: The release in which the values of this job last changed. Older rows are not resumed.
    VALUES_SINCE: ClassVar[str]
    DETAIL_COLUMNS: ClassVar[Columns] = {}

    @property
    @abstractmethod
    def columns(self) -> Columns:
        """All columns of the table. `completed` fills ``file``, ``page`` and ``version``."""

    @property
    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """All that decides the rows. A table that was made with other settings is not resumed."""

    def with_columns(self, others: Iterable[str]) -> Columns:
        """Return the columns of a table whose rows have these too. Most jobs have no others."""
        return self.columns

    @cached_property
    def settings_id(self) -> str:
        return digest([self.VALUES_SINCE, self.settings])

    def variant(self, name: str, mask: str | None) -> str:
        """Return what tells an input from others, given its cells ``file`` and ``mask``."""
        return name

    def variant_of(self, entry: Entry) -> str:
        return self.variant(entry.table_name, None)

    def keeps_released_rows(self, entry: Entry) -> bool:
        """Return whether the rows that 0.2.0 wrote for an unchanged input still hold."""
        return True

    def completed(self, entry: Entry, result: PageResult[PageRows]) -> PageResult[PageRows]:
        """Return a fresh result with every column in each row."""
        rows, details, attachment = result.value
        place = {"file": entry.table_name, "page": result.page}
        blank = self._blank_row | place | {"version": __version__}
        rows = [blank | row for row in rows]
        details = details and [place | row for row in details]
        return replace(result, value=PageRows(rows, details, attachment))

    def encode(self, result: PageRows) -> bytes:
        rows = [
            {name: cell for name, cell in row.items() if cell is not None} for row in result.rows
        ]
        return _ENCODER.encode([rows, result.details]).encode()

    def decode(self, data: bytes) -> PageRows:
        rows, details = json.loads(data)
        return PageRows([self._blank_row | row for row in rows], details)

    @cached_property
    def _blank_row(self) -> Row:
        return dict.fromkeys(self.columns)


_ENCODER = json.JSONEncoder(separators=(",", ":"), default=lambda number: number.item())


@dataclass(frozen=True)
class TableOutputs:
    """The files that a run writes: its table, a table of details, and a page."""

    table: PathName | None = None
    details: PathName | None = None
    report: PathName | None = None

    def check(self, job: TableJob, inputs: Inputs, options: RunOptions) -> None:
        """Raise if an output cannot be written, or would replace an input."""
        options.require_one_policy()
        if options.resume and self.table is None:
            raise ValueError("resume needs the table to complete; name it with -o")
        for path in filter(None, (self.table, self.details)):
            check_table(path)
        paths = [path for path in (self.table, self.details, self.report) if path is not None]
        check_apart(paths, inputs.files())
        check_free(self.table, overwrite=True)
        check_free(self.details, overwrite=options.overwrite or options.resume)
        check_page(self.report, overwrite=options.overwrite or options.resume)
        if not paths or options.resume:
            return
        # A mistyped input must neither make a table of errors nor replace a good one.
        absent = [entry.name for entry in inputs.entries if not os.path.exists(entry.path)]
        replaced = [path for path in paths if options.overwrite and os.path.exists(path)]
        if absent and (replaced or len(absent) == len(inputs.entries)):
            raise ValueError(
                f"{absent[0]} does not exist, so {(replaced or paths)[0]} was not written; "
                "check the name"
            )

    def run_id(self, job: TableJob) -> str:
        """Return a hash that tells this run from one with other settings or another table."""
        return digest([job.settings_id, self.table and os.path.realpath(self.table)])


class TableJournal(Journal):
    """A journal of rows, which updates its tables after each commit.

    It lies beside the first table. Without any, it is a temporary file.
    """

    def __init__(self, job: TableJob, outputs: TableOutputs, options: RunOptions) -> None:
        first = outputs.table or outputs.details
        super().__init__(None if first is None else journal_path(first), first)
        self._job, self._outputs, self._options = job, outputs, options
        parts = {"rows": (outputs.table, job.columns)}
        parts["details"] = outputs.details, job.DETAIL_COLUMNS
        self._tables = {
            part: ParquetTable(path, columns, partial(self._rows, part), self)
            if is_parquet(path)
            else TableFile(path, columns, partial(self._rows, part))
            for part, (path, columns) in parts.items()
            if path is not None
        }
        #: The numbers of the records in the order of the tables, once they have been sorted.
        self._order: list[int] | None = None
        self._is_started = False
        #: The keys of the rows so far.
        self._keys = set(job.columns)

    @contextmanager
    def opened(self, entry_of: Callable[[Row], Entry | None]) -> Iterator[None]:
        """Open the journal, and raise if an output is not this run's to replace.

        No table is changed before `start`. `entry_of` finds the input of a row of 0.2.0.
        """
        with open_journal(self):
            with self.transaction():
                self._admit(entry_of)
            self._widen(self.fact("keys") or ())
            try:
                yield
            finally:
                with suppress(OSError, ValueError):  # The first error is the one to report.
                    self.commit(now=True)

    def start(self, stale: Iterable[int | None] = ()) -> None:
        """Drop the `stale` records, and write the tables from the others."""
        for table in self._tables.values():
            table.look_for_edits()  # Stale rows are ours, which cannot be told once they are gone.
        with self.transaction():
            self.remove(stale)
            self.set_facts(settings=self._job.settings_id, finished=False)
            claim(self, [table.path for table in self._tables.values()])
        self._is_started = True
        self.commit()

    def add_result(self, entry: Entry, result: PageResult[PageRows], content: str = "") -> None:
        self._widen(key for row in result.value.rows for key in row.keys() - self._keys)
        data, variant = self._job.encode(result.value), self._job.variant_of(entry)
        self.add(
            Record(entry.path, variant, result.page, result.pages, result.stamp, data, content)
        )
        for part, table in self._tables.items():
            table.add(getattr(result.value, part) or ())

    def commit(self, *, now: bool = False) -> None:
        """With `now`, a table that is only written from time to time is brought up to date too."""
        super().commit()
        for table in self._tables.values() if self._is_started else ():
            table.update(last_try=now and isinstance(table, ParquetTable))

    def finish(self, position: Callable[[Record], tuple[int, int]], rows: int) -> None:
        """Put the tables in the order of their records' `position`, and mark the run finished."""
        self.commit()
        keys = [(*position(record), record.id or 0) for record in self.records()]
        order = sorted(range(len(keys)), key=keys.__getitem__)
        self._order = [keys[index][-1] for index in order]
        for table in self._tables.values():
            if any(before > after for before, after in pairwise(order)):
                table.reorder(order)
            table.update(last_try=True)
        self.set_facts(finished=True, rows=rows)

    def _widen(self, keys: Iterable[str]) -> None:
        if new := set(keys) - self._keys:
            self._keys |= new
            self.set_facts(keys=sorted(self._keys))
            if "rows" in self._tables:
                self._tables["rows"].widen(self._job.with_columns(self._keys))

    def _rows(self, part: str) -> Iterator[list[Row]]:
        for record in self.records(self._order):
            yield getattr(self._job.decode(record.data), part) or []

    def _admit(self, entry_of: Callable[[Row], Entry | None]) -> None:
        table, details, report = self._outputs.table, self._outputs.details, self._outputs.report
        settings, options = self.fact("settings"), self._options
        has_table = table is not None and os.path.lexists(table)
        if has_table:
            options.keeps_earlier(self.subject)
        if not options.resume or (not has_table and settings != self._job.settings_id):
            self.clear(facts=True)
            self.set_facts(settings=self._job.settings_id)
            for file in self._tables.values() if options.overwrite else ():
                file.give_up_contents()
        elif table is not None and settings is None:
            self._import_released_table(table, entry_of)
        elif settings != self._job.settings_id:
            raise refusal(self.subject, migration.OTHER_SETTINGS)
        if not options.resume:
            return
        if details is not None and os.path.lexists(details) and not owns(self, details):
            raise refusal(details, "it is the table of another run")
        check_free(report, overwrite=report is not None and owns(self, report))

    def _import_released_table(
        self, table: PathName, entry_of: Callable[[Row], Entry | None]
    ) -> None:
        job, outputs = self._job, self._outputs
        run_id = outputs.run_id(job)
        self.clear(facts=True)
        details = migration.read_details(outputs.details, job.DETAIL_COLUMNS, run_id)
        for page in migration.read_pages(table, job.columns, job.settings_id, details):
            first = page.rows[0]
            entry = entry_of(first)
            state = page.stamp
            if (
                entry
                and state == migration.released_stamp(entry)
                and job.keeps_released_rows(entry)
            ):
                state = input_stamp(entry)
            data = job.encode(PageRows(page.rows, page.details))
            variant = job.variant(first["file"], first.get("mask"))
            self.add(
                Record(
                    os.path.abspath(first["file"]), variant, page.number, page.pages, state, data
                )
            )
            self.commit_if_due()
        self.commit()
        if outputs.details is not None and details is not None:
            claim(self, [outputs.details])
        if outputs.report is not None and migration.is_page_of(outputs.report, run_id):
            claim(self, [outputs.report], finished=True)


class Extras:
    """Further outputs of a table's run, such as a file for each page. By default there are none."""

    def start(self) -> None:
        """Prepare them, once the tables have been accepted."""

    def write(self, entry: Entry, result: PageResult[PageRows]) -> None:
        """Write those of a fresh result, before the journal keeps it."""

    def are_complete(self, entry: Entry, record: Record, rows: PageRows) -> bool:
        """Return whether a kept result has its own. If not, the page is worked on again."""
        return True


#: Draws a run's page from its rows, in order, each with its input. A row also has ``pages``,
#: the number of its file's pages.
DrawPage = Callable[[list[tuple[Entry, Row]]], str]


@dataclass(frozen=True)
class TableRun:
    """A job over a fixed list of inputs."""

    job: TableJob
    entries: Sequence[Entry]
    outputs: TableOutputs
    options: RunOptions
    draw_page: DrawPage | None = None
    extras: Extras = field(default_factory=Extras)

    def rows(
        self,
        runner: Runner,
        on_row: Callable[[Any], object] | None = None,
        on_page: Callable[[PageRows], object] | None = None,
    ) -> list[Any]:
        """Do the work, and return the rows in the order of the inputs or hand them to `on_row`."""
        kept: list[PageResult[PageRows]] = []
        with closing(self._results(runner, kept)) as results:
            for result in results:
                if on_row is None or self.outputs.report is not None:
                    kept.append(result)
                if on_page is not None:
                    on_page(result.value)
                if on_row is not None:
                    for row in result.value.rows:
                        on_row(row)
        kept.sort(key=lambda result: result.position)
        return [] if on_row else [row for result in kept for row in result.value.rows]

    def _page(self, results: list[PageResult[PageRows]]) -> str:
        assert self.draw_page is not None
        return self.draw_page(
            [
                (self.entries[result.number], row | {"pages": result.pages})
                for result in sorted(results, key=lambda result: result.position)
                for row in result.value.rows
            ]
        )

    def _results(
        self, runner: Runner, kept: list[PageResult[PageRows]]
    ) -> Generator[PageResult[PageRows], None, None]:
        """Yield all results, and then draw the page from those that the caller has `kept`."""
        report = self.outputs.report
        if self.outputs.table is None and self.outputs.details is None:
            self.extras.start()
            yield from self._fresh_results(runner, {})
            if report is not None:
                page = self._page(kept)
                write_text(report, page, overwrite=self.options.overwrite)
            return
        journal = TableJournal(self.job, self.outputs, self.options)
        with journal.opened(self._entry_of):
            yield from self._journaled_results(replace(runner, journal=journal), journal)
            if report is not None:
                page = self._page(kept)
                check_free(report, overwrite=self.options.overwrite or owns(journal, report))
                claim(journal, [report])
                write_text(report, page, overwrite=True)
                claim(journal, [report], finished=True)

    def _journaled_results(
        self, runner: Runner, journal: TableJournal
    ) -> Generator[PageResult[PageRows], None, None]:
        current, stale = self._sort_out(journal)
        journal.start(stale)
        self.extras.start()
        rows = 0
        for record in journal.records():
            value = self.job.decode(record.data)
            rows += len(value.rows)
            number = self._numbers[record.file, record.variant]
            yield PageResult(number, record.page, record.pages, value, record.stamp)
        with closing(self._fresh_results(runner, current)) as results:
            for result in results:
                journal.add_result(self.entries[result.number], result)
                rows += len(result.value.rows)
                yield result
        journal.finish(lambda r: (self._numbers[r.file, r.variant], r.page), rows)

    def _fresh_results(
        self, runner: Runner, current: Mapping[int, Sequence[Record]]
    ) -> Generator[PageResult[PageRows], None, None]:
        items = remaining_items(self.entries, current)
        with closing(run_pages(runner, self.job, items)) as results:
            # Without a table, the order in which the rows are handed on is all that they get.
            for result in results if self.outputs.table else in_input_order(results):
                entry = self.entries[result.number]
                result = self.job.completed(entry, result)
                self.extras.write(entry, result)
                if result.value.attachment is not None:
                    result = replace(result, value=result.value._replace(attachment=None))
                yield result

    @cached_property
    def _numbers(self) -> dict[tuple[str, str], int]:
        return {(e.path, self.job.variant_of(e)): number for number, e in enumerate(self.entries)}

    def _entry_of(self, row: Row) -> Entry | None:
        key = os.path.abspath(row["file"]), self.job.variant(row["file"], row.get("mask"))
        return self.entries[self._numbers[key]] if key in self._numbers else None

    def _sort_out(self, journal: Journal) -> tuple[dict[int, list[Record]], list[int | None]]:
        """Return the records that still hold, by input, and the numbers of the others.

        Raise if finished work would be lost because its input is missing or was not named.
        """
        current: dict[int, list[Record]] = defaultdict(list)
        stale, missing, others = [], set(), []
        for record in journal.records():
            number = self._numbers.get((record.file, record.variant))
            entry = None if number is None else self.entries[number]
            name = entry.table_name if entry else self.job.decode(record.data).rows[0]["file"]
            if not record.stamp:
                pass  # The page failed, and is tried again.
            elif stamp(record.file) is None:
                missing.add(name)
            elif number is None or entry is None:
                others.append(name)
            elif entry.mask_problem or (entry.mask and stamp(entry.mask) is None):
                missing.add(f"the mask of {name}")
            elif record.stamp == input_stamp(entry) and self._is_whole(entry, record):
                current[number].append(record._replace(data=b""))
                continue
            stale.append(record.id)
        if os.path.lexists(journal.subject):  # Whoever deletes a table gives up its rows.
            if others:
                raise refusal(
                    journal.subject, f"it holds {others[0]}, which is not among these inputs"
                )
            require_present(journal.subject, missing, self.options)
            if stale and journal.fact("is_watch") and not self.options.drop_missing:
                raise refusal(journal.subject, "it is a watch's record, and would lose verdicts")
        return current, stale

    def _is_whole(self, entry: Entry, record: Record) -> bool:
        rows = self.job.decode(record.data)
        lacks_details = self.outputs.details is not None and rows.details is None
        return not lacks_details and self.extras.are_complete(entry, record, rows)


def require_finished(table: PathName) -> None:
    """Raise if the table's run has not finished. A table without a journal counts as finished.

    Warn if it has fewer rows than its run wrote, as when an early view of it was saved late.
    """
    path = journal_path(table)
    if not (path.exists() and os.path.exists(table)):
        return
    if not last_fact(path, "finished"):
        raise ValueError(
            f"the run that writes {table} has not finished, so the table lacks rows; wait for it, "
            "or repeat its command with --resume"
        )
    if is_parquet(table):
        return
    with open(table, "rb") as file:
        present = sum(1 for _ in file) - os.fspath(table).lower().endswith(".csv")
    if present < (written := last_fact(path, "rows") or 0):
        warnings.warn(
            f"{table} has {present:,} of the {written:,} rows that its run wrote; unless you "
            "removed the others, repeat its command with --resume to get them back",
            TableWarning,
            stacklevel=3,
        )
