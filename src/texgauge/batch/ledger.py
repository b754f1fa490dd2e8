"""A table on disk that grows page by page, survives any interruption, and can be resumed."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, suppress
from itertools import groupby, pairwise
from pathlib import Path
from typing import Self

import filelock

from texgauge.batch.resuming import check_one_policy, keeps_earlier
from texgauge.core.types import PathName, Row
from texgauge.io.output import atomic, check_free
from texgauge.io.tables import Columns, table_format

#: A file's place among the inputs, and a page of it.
Key = tuple[int, int]

_SYNC_SECONDS = 5.0


class Ledger:
    """Rows are appended as they finish, and put in order when the run is complete."""

    def __init__(self, path: PathName, columns: Columns, *, resume: bool, overwrite: bool) -> None:
        self.path = Path(path)
        self._format = table_format(path, columns)
        self._places: dict[Key, tuple[int, int]] = {}
        check_one_policy(resume, overwrite)
        check_free(path, overwrite=True)
        target = self.path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as resources:
            lock = filelock.FileLock(target.with_name(f".{target.name}.lock"), thread_local=False)
            try:
                Path(lock.lock_file).touch()
                before = os.stat(lock.lock_file)
                resources.enter_context(lock.acquire(blocking=False))
                # A run that ended just now removed its file, and a lock on that guards nothing.
                if not os.path.samestat(before, os.stat(lock.lock_file)):
                    raise FileNotFoundError
            except (filelock.Timeout, FileNotFoundError):
                raise ValueError(f"another run is writing {path}; wait for it to end") from None
            resources.callback(_remove, lock.lock_file)
            exists = os.path.lexists(path)
            self._resume = keeps_earlier(path, exists, resume=resume, overwrite=overwrite)
            self._resources = resources.pop_all()

    def recover(self, place: Callable[[Row], Key | None]) -> None:
        """Find the whole pages of an earlier run that `place` still wants. Changes nothing."""
        if not (self._resume and self.path.exists()):
            return
        alike = ("file", "page", "first_page", "stamp")
        pages = groupby(self._earlier(), lambda found: [found[0].get(name) for name in alike])
        for _, group in pages:
            rows, starts, stops = zip(*group, strict=True)
            key = place(rows[0])
            if key is not None and len(rows) == rows[0]["page_rows"]:
                self._places[key] = (starts[0], stops[-1])

    def start(self) -> None:
        """Drop all but the recovered pages."""
        self._rewrite(self._places)
        self._file = self._resources.enter_context(self.path.open("ab", buffering=0))
        self._synced = time.monotonic()

    def kept(self) -> Iterator[tuple[Key, list[Row]]]:
        """The recovered pages, after `start`."""
        with self.path.open("rb") as file:
            file.seek(len(self._format.header))
            rows = map(self._format.decode, self._format.records(file))
            for key in list(self._places):
                first = next(rows)
                yield key, [first, *(next(rows) for _ in range(first["page_rows"] - 1))]

    def append(self, key: Key | None, rows: list[Row]) -> None:
        """Without a `key` the page takes no memory, and the table cannot be put in order."""
        data, start = self._format.encode(rows), self._file.tell()
        if key is not None:
            self._places[key] = (start, start + len(data))
        while data:
            data = data[self._file.write(data) :]
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def finish(self) -> None:
        """Put the rows in the order of the inputs."""
        os.fsync(self._file.fileno())
        self._file.close()
        if any(before > after for before, after in pairwise(self._places)):
            self._rewrite(sorted(self._places))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    def _earlier(self) -> Iterator[tuple[Row, int, int]]:
        header = self._format.header
        foreign = ValueError(
            f"cannot resume {self.path}: another command or version wrote it, or it was edited; "
            "choose another name, or pass --overwrite"
        )
        with self.path.open("rb") as file:
            begins = file.read(len(header) or 9)
            if not (header or b'{"file": ').startswith(begins):
                raise foreign
            start = file.seek(len(header))
            for record in self._format.records(file):
                try:
                    row = self._format.decode(record)
                except ValueError:
                    raise foreign from None
                yield row, start, start + len(record)
                start += len(record)

    def _rewrite(self, keys: Iterable[Key]) -> None:
        places = {}
        with atomic(self.path, overwrite=True) as draft, ExitStack() as files:
            new = files.enter_context(draft.open("wb"))
            new.write(self._format.header)
            if self._places:
                old = files.enter_context(self.path.open("rb"))
                for key in keys:
                    start, stop = self._places[key]
                    old.seek(start)
                    places[key] = (new.tell(), new.tell() + stop - start)
                    new.write(old.read(stop - start))
        self._places = places


def _remove(path: str) -> None:
    with suppress(OSError):  # Windows refuses, and removes it on release
        os.unlink(path)
