"""The index file: a journal of signatures that stays, and that several runs may share.

Its facts name the descriptor, hold its signature of a test image, and record the channel and the
spacing. The data of a record is one signature, as little-endian 64-bit floats.
"""

import os
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

import numpy as np

from texgauge.batch.journal import Journal, Record
from texgauge.batch.migration import is_read_as_before
from texgauge.core.types import Array, PathName
from texgauge.io.output import atomic


def pack_signature(signature: Array) -> bytes:
    return signature.astype("<f8").tobytes()


class IndexFile(Journal):
    """An index, which is made if there is none. No other file is ever replaced."""

    APPLICATION_ID = int.from_bytes(b"TxGi")
    VERSION = 3
    KIND = "index"
    COMMIT_SECONDS = 1.0

    path: Path

    def __init__(self, path: PathName) -> None:
        super().__init__(path)
        if self.path.is_dir():
            raise ValueError(f"{path} is a folder; name a file for the index")
        #: Whether changes would be lost, because the file is read-only and is used as a copy.
        self.is_read_only = False
        #: The format that the file had when it was opened.
        self.stored_version = self.VERSION

    def _connect(self, mode: str = "rw", timeout: float = 60) -> sqlite3.Connection:
        if not os.path.lexists(self.path):
            with suppress(FileExistsError), atomic(self.path) as draft:
                self._database = sqlite3.connect(draft, isolation_level=None)
                with closing(self._database), self.transaction():
                    self._create_tables()
        return super()._connect(mode, timeout)

    def _prepare(self) -> None:
        version = self._format_version()
        if version is None:
            raise self._foreign()
        sizes = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        if self._database.execute(sizes).fetchone()[0] > self.path.stat().st_size:
            raise sqlite3.DatabaseError("it is cut short")  # SQLite would read zeros instead.
        target = self.path.resolve()
        # SQLite needs the folder too, for the file that lets it undo a transaction.
        self.is_read_only = not (os.access(target, os.W_OK) and os.access(target.parent, os.W_OK))
        self.stored_version = version
        if self.is_read_only:
            with closing(self._database) as stored:
                self._database = sqlite3.connect("", isolation_level=None)
                stored.backup(self._database)
        if version < self.VERSION:
            with self.transaction():
                if self._format_version() == version:  # Another run may have been quicker.
                    self._migrate(version)

    def _migrate(self, version: int) -> None:
        """Formats 1 and 2 had a row in the table ``files`` for all signatures of a file.

        Those of files that may now be read differently are dropped, and so are described again.
        Under format 1 that is all of them.
        """
        database = self._database
        name, probe = database.execute("SELECT * FROM descriptor").fetchone() or ("", b"")
        if not (isinstance(probe, bytes) and probe) or len(probe) % 8:
            raise sqlite3.DatabaseError("it names no descriptor")
        self._create_tables()
        self.set_facts(descriptor=name, probe=np.frombuffer(probe, "<f8").tolist())
        rows = database.execute("SELECT * FROM files WHERE format = 2") if version == 2 else ()
        for key, size, modified, signatures, checksum, _ in rows:
            if not (isinstance(key, bytes) and isinstance(signatures, bytes)):
                raise sqlite3.DatabaseError("a row is malformed")
            file = os.path.normpath(os.path.join(self._folder, os.fsdecode(key)))
            if zlib.crc32(signatures) == checksum and is_read_as_before(file):
                pages = len(signatures) // len(probe)
                for page in range(pages):
                    data = signatures[page * len(probe) : (page + 1) * len(probe)]
                    self.add(Record(file, "", page, pages, f"{size}:{modified}", data))
        database.execute("DROP TABLE files")
        database.execute("DROP TABLE descriptor")
        self.commit()
