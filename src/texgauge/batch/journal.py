"""The journal: an SQLite file that keeps finished work, so that no interruption loses it.

Every command keeps its work in one, beside its output. A search index is a journal that stays.
The table ``results`` holds the work, and ``facts`` holds what is known of the run, as JSON.
"""

import json
import os
import sqlite3
import time
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path, PurePath
from typing import Any, ClassVar, NamedTuple, Self

from texgauge.core.types import PathName

_SCHEMA = (
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL)",
    """CREATE TABLE results (
        id INTEGER PRIMARY KEY, file BLOB NOT NULL, variant TEXT NOT NULL, page INTEGER NOT NULL,
        pages INTEGER NOT NULL, stamp TEXT NOT NULL, data BLOB NOT NULL, content TEXT NOT NULL,
        checksum INTEGER NOT NULL, UNIQUE (file, variant, stamp, content, page)
    )""",
    "CREATE INDEX hashed_results ON results (file) WHERE content != ''",
)
_SELECT = "SELECT file, variant, page, pages, stamp, data, content, id, checksum FROM results"


class Record(NamedTuple):
    """One finished result."""

    #: The absolute path of the input, or an empty string for work that is not on one file.
    file: str
    #: What else tells this result from others, such as one of an image's several masks.
    variant: str
    page: int
    #: The number of the file's pages that get a result.
    pages: int
    #: The state of the input before it was read. It is empty if the work should be tried again.
    stamp: str
    data: bytes
    #: A hash of the input's bytes, which only a watch needs.
    content: str = ""
    #: Records are numbered in the order in which they were added.
    id: int | None = None


def journal_path(output: PathName) -> Path:
    """Return the hidden file that holds the journal of an output."""
    target = Path(output).resolve()
    return target.with_name(f".{target.name}.journal")


def last_fact(path: Path, name: str) -> Any:
    """Return a fact of a closed journal, without locking or changing it.

    The result is `None` while a run has the journal open, and after one was killed.
    """
    if os.path.exists(f"{path}-wal"):
        return None
    with closing(sqlite3.connect(f"{sqlite_address(path)}?immutable=1", uri=True)) as database:
        try:
            return _read_fact(database, name)
        except sqlite3.DatabaseError:
            return None


def _read_fact(database: sqlite3.Connection, name: str) -> Any:
    rows = database.execute("SELECT value FROM facts WHERE name = ?", [name]).fetchall()
    return json.loads(rows[0][0]) if rows else None


class Journal:
    """A context in which one run has the journal at `path` to itself.

    Without a `path`, the journal is a temporary file. `subject` names it in messages.
    """

    APPLICATION_ID: ClassVar = int.from_bytes(b"TxGj")
    VERSION: ClassVar = 1
    KIND: ClassVar = "journal"
    #: Results are committed this often, which is the most work that killing the process can cost.
    COMMIT_SECONDS: ClassVar = 0.05

    def __init__(self, path: PathName | None, subject: PathName | None = None) -> None:
        self.path = None if path is None else Path(path)
        self.subject = os.fspath(subject or path or "a temporary journal")
        self._folder = os.path.dirname(os.path.abspath(path or "journal"))
        self._relative_folder = cache(self._find_relative_folder)
        self._absolute_folder = cache(self._find_absolute_folder)
        self._pending: list[Record] = []
        self._committed_at = 0.0

    def __enter__(self) -> Self:
        with self._naming_errors():
            self._database = self._connect()
            try:
                self._prepare()
            except BaseException:
                self._database.close()
                raise
        return self

    def __exit__(self, kind: type[BaseException] | None, *error: object) -> None:
        try:
            with suppress(*([OSError] if kind else [])):  # The first error is the one to report.
                self.commit()
        finally:
            self._database.close()

    def fact(self, name: str) -> Any:
        """Return what `set_facts` stored under this name, or `None`."""
        with self._naming_errors():
            return _read_fact(self._database, name)

    def set_facts(self, **facts: Any) -> None:
        with self.transaction() as database:
            rows = [(name, json.dumps(v)) for name, v in facts.items() if v != self.fact(name)]
            database.executemany("INSERT OR REPLACE INTO facts VALUES (?, ?)", rows)

    def add(self, record: Record) -> None:
        """Keep a result, from the next `commit` on."""
        self._pending.append(record)

    def commit_if_due(self) -> None:
        if self._pending and time.monotonic() - self._committed_at > self.COMMIT_SECONDS:
            self.commit()

    def commit(self) -> None:
        if not self._pending:
            return
        rows = [
            (self.file_key(file), variant, page, pages, stamp, data, content, zlib.crc32(data))
            for file, variant, page, pages, stamp, data, content, _ in self._pending
        ]
        with self.transaction() as database:
            database.executemany(
                "INSERT OR REPLACE INTO results VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", rows
            )
        self._pending.clear()
        self._committed_at = time.monotonic()

    def records(self, ids: Iterable[int] | None = None) -> Iterator[Record]:
        """Yield the committed records with these `ids`, or else all, the oldest first."""
        if ids is None:
            return self._select("ORDER BY id")
        return (record for id in ids for record in self._select("WHERE id = ?", id))

    def find(self, file: str, variant: str, stamp: str) -> list[Record]:
        """Return the committed records of one state of one input."""
        condition = "WHERE file = ? AND variant = ? AND stamp = ?"
        return list(self._select(condition, self.file_key(file), variant, stamp))

    def latest_hashed(self, file: str) -> Record | None:
        """Return the newest of a file's records that have its `content`."""
        condition = "WHERE file = ? AND content != '' ORDER BY id DESC LIMIT 1"
        return next(iter(list(self._select(condition, self.file_key(file)))), None)

    @property
    def is_empty(self) -> bool:
        return not self._pending and not list(self._select("LIMIT 1"))

    def remove(self, ids: Iterable[int | None]) -> None:
        with self.transaction() as database:
            database.executemany("DELETE FROM results WHERE id = ?", ([id] for id in ids))

    def restamp(self, ids: Iterable[int | None], stamp: str) -> None:
        """Record that these results hold for another state of their input."""
        with self.transaction() as database:
            rows = ((stamp, id) for id in ids)
            database.executemany("UPDATE OR IGNORE results SET stamp = ? WHERE id = ?", rows)

    def clear(self, *, facts: bool = False) -> None:
        """Forget all results, and with `facts` those too. The file shrinks accordingly."""
        self._pending.clear()
        with self.transaction() as database:
            database.execute("DELETE FROM results")
            if facts:
                database.execute("DELETE FROM facts")

    def sync_every_commit(self) -> None:
        """Make commits survive a power cut too, at the cost of waiting for the disk each time."""
        self._database.execute("PRAGMA synchronous = FULL")

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Make the enclosed changes all together or not at all. Transactions may be nested."""
        if self._database.in_transaction:
            yield self._database
            return
        with self._naming_errors(), self._database:
            self._database.execute("BEGIN IMMEDIATE")
            yield self._database

    def file_key(self, file: str) -> bytes:
        """Return the path from the journal's folder, so that both can be moved together."""
        folder, name = os.path.split(file)
        return os.fsencode(f"{self._relative_folder(folder)}/{name}" if file else "")

    def _find_relative_folder(self, folder: str) -> str:
        same_drive = Path(folder).drive == Path(self._folder).drive
        return Path(os.path.relpath(folder, self._folder) if same_drive else folder).as_posix()

    def _find_absolute_folder(self, folder: str) -> str:
        return os.path.join(os.path.normpath(Path(self._folder, folder)), "")

    def _select(self, condition: str, *values: object) -> Iterator[Record]:
        """Yield the matching records. One that fails its checksum is left out, and so redone."""
        with self._naming_errors():
            for key, *cells, checksum in self._database.execute(f"{_SELECT} {condition}", values):
                if not (isinstance(key, bytes) and isinstance(cells[4], bytes)):
                    raise sqlite3.DatabaseError("a row is malformed")
                if zlib.crc32(cells[4]) == checksum:
                    folder, _, name = os.fsdecode(key).rpartition("/")
                    yield Record(self._absolute_folder(folder) + name if key else "", *cells)

    def _connect(self, mode: str = "rwc", timeout: float = 0) -> sqlite3.Connection:
        if self.path is not None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
        address = f"{sqlite_address(self.path.absolute())}?mode={mode}" if self.path else ""
        # A generator that holds a journal, such as a watch, may be closed from another thread.
        return sqlite3.connect(
            address, timeout, isolation_level=None, check_same_thread=False, uri=True
        )

    def _prepare(self) -> None:
        # An exclusive lock keeps other runs out until the connection closes. It also lets the
        # write-ahead log do without shared memory, which network drives lack.
        self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
        is_new = self._format_version() is None
        if is_new:
            self._database.execute("PRAGMA auto_vacuum = FULL")
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("PRAGMA synchronous = NORMAL")
        with self.transaction():
            if is_new:
                self._create_tables()

    def _format_version(self) -> int | None:
        """Return `None` for an empty file. Refuse a file of another kind, or a newer format."""
        application, version, tables = self._database.execute(
            "SELECT *, (SELECT count(*) FROM sqlite_master) "
            "FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if not (application or version or tables):
            return None
        if application != self.APPLICATION_ID:
            raise self._foreign()
        if not 1 <= version <= self.VERSION:
            raise ValueError(
                f"the {self.KIND} {self.path} is of format version {version}, and this texgauge "
                f"reads up to {self.VERSION}; upgrade texgauge, or choose another name"
            )
        return int(version)

    def _create_tables(self) -> None:
        for statement in _SCHEMA:
            self._database.execute(statement)
        self._database.execute(f"PRAGMA application_id = {self.APPLICATION_ID}")
        self._database.execute(f"PRAGMA user_version = {self.VERSION}")

    def _foreign(self) -> ValueError:
        return ValueError(f"{self.path} is not a texgauge {self.KIND}; choose another name for it")

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                message = f"another run is writing {self.subject}; wait for it to end"
                raise ValueError(message) from None
            if code == sqlite3.SQLITE_NOTADB:
                raise self._foreign() from None
            if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
                raise OSError(f"cannot use the {self.KIND} {self.path}: {error}") from error
            raise ValueError(
                f"the {self.KIND} {self.path} is damaged ({error}); delete it to start afresh, or "
                "choose another name"
            ) from error


def sqlite_address(path: PurePath) -> str:
    """Return a file's URI. SQLite refuses a host, so a network share's is part of the path."""
    address = path.as_uri()
    return address if address.startswith("file:///") else address.replace("file://", "file:////", 1)
