"""A table on disk that shows the rows of a journal, and that people may open and save meanwhile."""

import time
import warnings
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import accumulate, chain
from pathlib import Path

from texgauge.batch.journal import Journal
from texgauge.core.types import PathName, Row
from texgauge.io.files import content_hash
from texgauge.io.output import atomic, move_aside
from texgauge.io.parquet import write_parquet
from texgauge.io.tables import Columns, table_format

#: A table that another program holds is tried again after this many seconds.
_RETRY_SECONDS = 1.0


class TableWarning(UserWarning):
    """A table was changed or is held by another program. No row and no note was lost.

    Examples
    --------
    >>> import warnings
    >>> import texgauge as tg
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", tg.TableWarning)
    """


class TableFile:
    """Keeps the file at `path` equal to the rows that ``all_rows()`` yields, page by page.

    New rows are appended as long as the file is as it was left. Otherwise it is written anew, and
    if it holds a line that is not ours, that version is first moved to another name.
    """

    def __init__(
        self, path: PathName, columns: Columns, all_rows: Callable[[], Iterable[Iterable[Row]]]
    ) -> None:
        self.path = Path(path)
        self._columns, self._format = columns, table_format(path, columns)
        self._all_rows = all_rows
        self._pending: list[bytes] = []
        #: Where the header and the rows of each page end in the file.
        self._ends = array("q")
        #: The state in which the file is known to hold nothing of the user's.
        self._known_state: tuple[int, ...] | None = None
        self._needs_rewrite = True
        self._retry_at = 0.0

    def add(self, rows: Iterable[Row]) -> None:
        """Note rows for the next `update`, which must come after they are in the journal."""
        if not self._needs_rewrite:
            self._pending.append(self._format.encode(rows))
            self._ends.append(self._ends[-1] + len(self._pending[-1]))

    def invalidate(self) -> None:
        """Have the next `update` write the whole table."""
        self._needs_rewrite = True
        self._pending.clear()

    def widen(self, columns: Columns) -> None:
        """Take on more columns. The next `update` writes the whole table."""
        self._columns, self._format = columns, table_format(self.path, columns)
        self.invalidate()

    def give_up_contents(self) -> None:
        """Let the file be replaced as it now is, whoever wrote it."""
        self._known_state = self._state()

    def look_for_edits(self) -> bool:
        """Return whether the file holds anything but our lines. Missing ones are no edit."""
        if (state := self._state()) in (None, self._known_state):
            return False
        lines, unfinished = set(), b""
        with self.path.open("rb") as file:
            for line in file:
                if line.endswith(b"\n"):
                    lines.add(hash(line.rstrip(b"\r\n")))
                else:  # A kill or a full disk can cut the last line short.
                    unfinished = line
        for chunk in self._chunks():
            for line in chunk.split(b"\n"):
                lines.discard(hash(line.rstrip(b"\r")))
                if line.startswith(unfinished):
                    unfinished = b""
        if lines or unfinished or self._state() != state:
            return True
        self._known_state = state
        return False

    def update(self, *, last_try: bool = False) -> None:
        """Bring the file up to date. One that is held is left for later, or else raises."""
        if time.monotonic() < self._retry_at and not last_try:
            return
        try:
            if self._needs_rewrite or not self._append():
                self._rewrite(self._chunks())
        except PermissionError as error:
            self.invalidate()
            held = f"cannot write {self.path}, which another program may have open"
            if last_try:
                raise PermissionError(
                    f"{held} ({error.strerror}); no row is lost: close it, and run the same "
                    "command with --resume"
                ) from None
            if not self._retry_at:
                _warn(f"{held}; the rows are kept, and are written once it is closed")
            self._retry_at = time.monotonic() + _RETRY_SECONDS
        else:
            self._retry_at = 0.0

    def reorder(self, order: Sequence[int]) -> None:
        """Put the pages in another order, which ``all_rows()`` must from now on have too.

        If the file is as it was left, its bytes are copied, which is quicker than formatting rows.
        """
        state, ends = self._known_state, self._ends
        if self._needs_rewrite or self._pending or self._state() != state:
            self.invalidate()
            return

        def copied() -> Iterator[bytes]:
            yield self._format.header
            with self.path.open("rb") as file:
                for page in order:
                    file.seek(ends[page])
                    yield file.read(ends[page + 1] - ends[page])
            if self._state() != state:
                raise InterruptedError

        with suppress(OSError):  # The next `update` then writes it from the journal, or raises.
            self._rewrite(copied())

    def _append(self) -> bool:
        """Return whether the file was as we left it, and now has the pending rows too."""
        before, data = self._state(), b"".join(self._pending)
        self._pending.clear()
        if before is None or before != self._known_state:
            return False
        if not data:
            return True
        self._needs_rewrite = True  # This stays so if the writing fails halfway.
        with self.path.open("ab") as file:
            file.write(data)
        after = self._state()
        if after is None or after[:2] != (before[0], before[1] + len(data)):
            return False
        self._known_state, self._needs_rewrite = after, False
        return True

    def _rewrite(self, chunks: Iterable[bytes]) -> None:
        self.invalidate()
        with suppress(FileNotFoundError):
            self.path.open("r+b").close()  # A held file fails here, before the work of writing.
        with atomic(self.path, overwrite=True) as draft:
            with draft.open("wb") as file:
                self._ends = array("q", accumulate(map(file.write, chunks)))
            if self.look_for_edits():
                self._move_aside()
        state = self._state()
        if state is not None and state[1] == self._ends[-1]:
            self._known_state, self._needs_rewrite = state, False

    def _move_aside(self) -> None:
        kept = move_aside(self.path)
        _warn(
            f"{self.path} was not as this run would write it, and is written anew; the version "
            f"that was there, with any notes in it, is now {kept.name}"
        )

    def _chunks(self) -> Iterator[bytes]:
        yield self._format.header
        yield from map(self._format.encode, self._all_rows())

    def _state(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


class ParquetTable(TableFile):
    """A table that cannot be appended to. It is written whole, in a tenth of the time at most.

    It counts as the user's unless it has a hash that the journal knows.
    """

    def __init__(
        self,
        path: PathName,
        columns: Columns,
        all_rows: Callable[[], Iterable[Iterable[Row]]],
        journal: Journal,
    ) -> None:
        super().__init__(path, columns, all_rows)
        self._journal, self._fact, self._due_at = journal, f"hashes of {self.path.name}", 0.0

    def add(self, rows: Iterable[Row]) -> None:
        self.invalidate()

    def reorder(self, order: Sequence[int]) -> None:
        self.invalidate()

    def look_for_edits(self) -> bool:
        is_known = self._state() in (None, self._known_state)
        return not is_known and content_hash(self.path) not in (
            self._journal.fact(self._fact) or ()
        )

    def update(self, *, last_try: bool = False) -> None:
        if (start := time.monotonic()) >= self._due_at or last_try:
            super().update(last_try=last_try)
            self._due_at = start + 10 * (time.monotonic() - start)

    def _rewrite(self, chunks: Iterable[bytes]) -> None:
        with atomic(self.path, overwrite=True) as draft:
            write_parquet(draft, self._columns, chain.from_iterable(self._all_rows()))
            if self.look_for_edits():
                self._move_aside()
            # The old hash stays too, since the run may be killed before the file is replaced.
            self._journal.set_facts(**{self._fact: [*map(content_hash, (self.path, draft))]})
        self._known_state, self._needs_rewrite = self._state(), False


def _warn(message: str) -> None:
    warnings.warn(message, TableWarning, stacklevel=2)
