"""The index file: an SQLite database of signatures, which changes only by whole transactions.

Its header holds `APPLICATION_ID` and `VERSION`. A signature is little-endian 64-bit floats, with
their CRC-32. Paths are relative to the index's folder, so the two can be moved together.

Format 1 described files as a plain viewer shows them. Its rows keep that number until their files
have been looked at again; the column is added by the first write.
"""

import os
import sqlite3
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from texgauge.core.types import Array, PathName
from texgauge.io.output import atomic

VERSION = 2
APPLICATION_ID = int.from_bytes(b"TxGi")

_MAGIC = b"SQLite format 3\0"
_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
CREATE TABLE descriptor (name TEXT NOT NULL, probe BLOB NOT NULL);
CREATE TABLE files (
    path BLOB PRIMARY KEY, size INTEGER NOT NULL, modified INTEGER NOT NULL,
    signatures BLOB NOT NULL, checksum INTEGER NOT NULL, format INTEGER NOT NULL DEFAULT 1
);
"""
_REMEDY = "delete it to index afresh, or choose another name"


class Record(NamedTuple):
    """What is known of one file."""

    #: Its size and its time in nanoseconds, from before it was read.
    stamp: tuple[int, int]
    #: A row for each page.
    signatures: Array
    format: int = VERSION


class Store:
    """An index file, made if there is none. No other file is ever replaced.

    `probe` is the descriptor's signature of a fixed image. It tells apart descriptors of one
    `name`, such as a function before and after an edit.
    """

    def __init__(self, path: PathName, name: str, probe: Array) -> None:
        self.path, self._length = Path(path), len(probe)
        self._folder = os.path.dirname(os.path.abspath(path))
        self._relative = cache(self._relative_folder)
        if self.path.is_dir():
            raise ValueError(f"{path} is a folder; name a file for the index")
        if not os.path.lexists(path):
            with suppress(FileExistsError), atomic(path) as draft, self._open(draft, "rwc") as new:
                new.executescript(_SCHEMA)
                new.execute("INSERT INTO descriptor VALUES (?, ?)", (name, _packed(probe)))
        self._check_header()
        self._check_descriptor(name, probe)
        target = self.path.resolve()
        #: A transaction needs the folder too, for its journal.
        self.writable = os.access(target, os.W_OK) and os.access(target.parent, os.W_OK)

    def read(self) -> dict[str, Record]:
        """Every file's record, by absolute path. One that fails its checksum is left out."""
        records = {}
        absolute = cache(
            lambda folder: os.path.join(os.path.normpath(Path(self._folder, folder)), "")
        )
        with self._open(self.path) as database:
            (length,) = database.execute(
                "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            ).fetchone()
            if self.path.stat().st_size < length:  # SQLite would fill the last page with zeros
                raise sqlite3.DatabaseError("it is cut short")
            for key, size, modified, packed, checksum, *format in database.execute(
                "SELECT * FROM files"
            ):
                if not (isinstance(key, bytes) and isinstance(packed, bytes)):
                    raise sqlite3.DatabaseError("a row is malformed")
                if zlib.crc32(packed) == checksum:
                    folder, _, name = os.fsdecode(key).rpartition("/")
                    path = absolute(folder) + name
                    signatures = np.frombuffer(packed, "<f8").reshape(-1, self._length)
                    records[path] = Record((size, modified), signatures, *format or [1])
        return records

    def write(self, records: dict[str, Record], remove: Iterable[str] = ()) -> None:
        """Add or replace `records` and drop the files in `remove`: all of it, or none."""
        rows = [
            (self._key(path), *stamp, packed, zlib.crc32(packed), format)
            for path, (stamp, signatures, format) in records.items()
            for packed in [_packed(signatures)]
        ]
        with self._open(self.path) as database:
            database.execute("BEGIN IMMEDIATE")
            if database.execute("PRAGMA user_version").fetchone() == (1,):
                database.execute("ALTER TABLE files ADD COLUMN format INTEGER NOT NULL DEFAULT 1")
                database.execute(f"PRAGMA user_version = {VERSION}")
            gone = [(self._key(path),) for path in remove]
            database.executemany("DELETE FROM files WHERE path = ?", gone)
            database.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?, ?, ?)", rows)

    def _key(self, path: str) -> bytes:
        folder, name = os.path.split(path)
        return os.fsencode(f"{self._relative(folder)}/{name}")

    def _relative_folder(self, folder: str) -> str:
        same_drive = Path(folder).drive == Path(self._folder).drive
        return Path(os.path.relpath(folder, self._folder) if same_drive else folder).as_posix()

    def _check_header(self) -> None:
        if not 1 <= (version := _version(self.path)) <= VERSION:
            raise ValueError(
                f"{self.path} is an index of format version {version}, and this texgauge reads "
                f"up to {VERSION}; upgrade texgauge, or choose another name"
            )

    def _check_descriptor(self, name: str, probe: Array) -> None:
        with self._open(self.path) as database:
            built_by, packed = database.execute("SELECT * FROM descriptor").fetchone() or ("", b"")
            if not (isinstance(packed, bytes) and packed) or len(packed) % 8:
                raise sqlite3.DatabaseError("it names no descriptor")
        if built_by != name:
            raise ValueError(
                f"{self.path} was built by {built_by}, not {name}; use that descriptor, or "
                "another index"
            )
        saved = np.frombuffer(packed, "<f8")
        # Wide enough for another processor's rounding, also in a 32-bit network.
        rounding = 1e-5 * np.abs(probe).max()
        if saved.shape != probe.shape or not np.allclose(saved, probe, rtol=1e-4, atol=rounding):
            raise ValueError(f"{name} has changed since it built {self.path}; {_REMEDY}")

    @contextmanager
    def _open(self, path: Path, mode: str = "rw") -> Iterator[sqlite3.Connection]:
        """One transaction, which waits for those of other runs."""
        address = f"{address_of(path.absolute())}?mode={mode}"
        try:
            with closing(sqlite3.connect(address, timeout=60, uri=True)) as database, database:
                yield database
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR)
            if isinstance(error, sqlite3.OperationalError) and code != sqlite3.SQLITE_ERROR:
                raise OSError(f"cannot use the index {self.path}: {error}") from error
            raise ValueError(f"the index {self.path} is damaged ({error}); {_REMEDY}") from error


def address_of(path: PurePath) -> str:
    """SQLite refuses a host in an address, so the server of a network share is part of the path."""
    address = path.as_uri()
    return address if address.startswith("file:///") else address.replace("file://", "file:////", 1)


def discard(path: Path) -> None:
    """Delete an index if there is one; any other file is refused."""
    if os.path.lexists(path):
        _version(path)
        path.unlink()


def _version(path: Path) -> int:
    """Read without SQLite, which may write to a database that it opens."""
    with path.open("rb") as file:
        magic, version, application = struct.unpack(">16s44xI4xI", file.read(72).ljust(72))
    if (magic, application) != (_MAGIC, APPLICATION_ID):
        raise ValueError(f"{path} is not a texgauge index; choose another name for it")
    return int(version)


def _packed(numbers: Array) -> bytes:
    return numbers.astype("<f8").tobytes()
