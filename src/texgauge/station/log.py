"""The audit log: an SQLite file whose verdicts, overrules and events can only be added to.

It also holds every reference that was used, and pictures within a budget.
"""

import json
import sqlite3
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self

import filelock

from texgauge.batch.journal import sqlite_address
from texgauge.core.types import Row

APPLICATION_ID, VERSION = int.from_bytes(b"TxGs"), 1
#: The pictures of this many of a product's latest good parts are kept.
GOOD_PICTURES = 20

_TRIGGERS = "".join(
    f"CREATE TRIGGER no_{change}_of_{table} BEFORE {change} ON {table} "
    "BEGIN SELECT RAISE(ABORT, 'the log only grows'); END;"
    for table in ("verdicts", "overrules", "events", "reference_files")
    for change in ("update", "delete")
)
_SCHEMA = f"""
BEGIN;
CREATE TABLE verdicts (
    id INTEGER PRIMARY KEY, checked_at TEXT NOT NULL, product TEXT NOT NULL, part TEXT,
    verdict TEXT NOT NULL, reason TEXT, message TEXT, score REAL, threshold REAL,
    defects TEXT NOT NULL, tolerances TEXT NOT NULL, image_sha256 TEXT, reference_sha256 TEXT,
    source TEXT NOT NULL, version TEXT NOT NULL
);
CREATE INDEX verdicts_by_product ON verdicts (product);
CREATE INDEX verdicts_by_part ON verdicts (part);
CREATE INDEX verdicts_by_time ON verdicts (checked_at);
CREATE INDEX rejects ON verdicts (product) WHERE verdict != 'pass';
CREATE TABLE overrules (
    id INTEGER PRIMARY KEY, verdict_id INTEGER NOT NULL REFERENCES verdicts, at TEXT NOT NULL,
    verdict TEXT NOT NULL, who TEXT NOT NULL, why TEXT NOT NULL
);
CREATE INDEX overrules_by_verdict ON overrules (verdict_id);
CREATE TABLE events (
    id INTEGER PRIMARY KEY, at TEXT NOT NULL, product TEXT NOT NULL, kind TEXT NOT NULL,
    message TEXT NOT NULL, who TEXT, reference_sha256 TEXT
);
CREATE INDEX events_by_product ON events (product);
CREATE TABLE reference_files (sha256 TEXT PRIMARY KEY, data BLOB NOT NULL);
CREATE TABLE pictures (
    verdict_id INTEGER PRIMARY KEY REFERENCES verdicts, product TEXT NOT NULL, kind TEXT NOT NULL,
    size INTEGER NOT NULL, mask BLOB NOT NULL, image BLOB NOT NULL
);
CREATE INDEX pictures_by_kind ON pictures (kind, product, verdict_id, size);
CREATE TABLE watched (path TEXT PRIMARY KEY, stamp TEXT NOT NULL, sha256 TEXT) WITHOUT ROWID;
CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
{_TRIGGERS}
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {VERSION};
COMMIT;
"""
#: A verdict with its latest overrule.
_VERDICTS = """
SELECT v.*, o.verdict AS overruled_to, o.who AS overruled_by, o.at AS overruled_at,
    o.why AS overruled_why,
    EXISTS (SELECT 1 FROM pictures WHERE verdict_id = v.id) AS has_picture
FROM verdicts AS v
LEFT JOIN overrules AS o ON o.id = (SELECT max(id) FROM overrules WHERE verdict_id = v.id)
"""


def now() -> str:
    return timestamp(datetime.now(UTC))


def timestamp(moment: datetime) -> str:
    """Return the form of all times in the log, in which text sorts as time does."""
    moment = moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)
    return moment.isoformat(timespec="milliseconds")


def stored_reference(path: Path, sha256: str) -> bytes:
    """Read a reference's file from a log that another process has open."""
    with closing(sqlite3.connect(f"{sqlite_address(path)}?mode=ro", uri=True)) as database:
        query = "SELECT data FROM reference_files WHERE sha256 = ?"
        return bytes(database.execute(query, [sha256]).fetchone()[0])


class Log:
    """A context in which one station has the log. Any thread may use it."""

    def __init__(self, path: Path, picture_bytes: int) -> None:
        self.path, self._budget = path.resolve(), picture_bytes
        #: Whoever holds this is the only one to write.
        self.writing, self._reading = threading.RLock(), threading.Lock()
        #: Why the last write failed, until one succeeds.
        self.trouble: str | None = None
        self._largest = 1 << 16

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock = self.path.with_name(f".{self.path.name}.lock")
                stack.enter_context(filelock.FileLock(lock, 0, thread_local=False))
                self._writer = stack.enter_context(closing(self._connect()))
                self._prepare()
                self._reader = stack.enter_context(closing(self._connect()))
            except filelock.Timeout:
                raise ValueError(
                    f"another station has {self.path}; give each its own log"
                ) from None
            except sqlite3.Error as error:
                raise ValueError(f"cannot use {self.path} as a station's log: {error}") from None
            self._resources = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        with self.writing, self._reading:
            self._resources.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Enclose writes, which are on the disk when this ends, or else raise `OSError`."""
        with self.writing:
            try:
                with self._writer:
                    self._writer.execute("BEGIN IMMEDIATE")
                    yield
            except sqlite3.Error as error:
                self.trouble = f"the log cannot be written: {error}"
                raise OSError(self.trouble) from error
            self.trouble = None

    def add(self, table: str, row: Mapping[str, Any], replacing: bool = False) -> int:
        """Add a row within a `transaction`, and return its number."""
        cells = [json.dumps(x) if isinstance(x, list | dict) else x for x in row.values()]
        query = f"INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})"
        return (
            self._writer.execute(f"INSERT {'OR REPLACE' * replacing} {query}", cells).lastrowid or 0
        )

    def add_event(self, product: str, kind: str, message: str, **cells: str | None) -> None:
        self.add(
            "events", {"at": now(), "product": product, "kind": kind, "message": message} | cells
        )

    def add_reference(self, sha256: str, data: bytes) -> None:
        self._writer.execute("INSERT OR IGNORE INTO reference_files VALUES (?, ?)", [sha256, data])

    def add_picture(self, verdict: Row, image: bytes, mask: bytes) -> None:
        """Keep a part's file, and drop the oldest others that no longer fit."""
        product, kind = verdict["product"], "good" if verdict["verdict"] == "pass" else "reject"
        if (size := len(image) + len(mask)) > self._budget:
            return
        self._largest = max(self._largest, size)
        query = "SELECT verdict_id, size FROM pictures WHERE kind = ? AND product = ? ORDER BY 1"
        good = self._writer.execute(query, ["good", product]).fetchall()
        used = (self.fact("picture_bytes", True) or 0) + size
        if kind == "good" and len(good) >= GOOD_PICTURES:
            used -= self._drop_picture(good[0])
        query = (
            "SELECT verdict_id, size FROM pictures WHERE kind != 'overruled' ORDER BY verdict_id"
        )
        while used > self._budget and (
            oldest := self._writer.execute(f"{query} LIMIT 1").fetchone()
        ):
            used -= self._drop_picture(oldest)
        cells = {"verdict_id": verdict["id"], "product": product, "kind": kind, "size": size}
        self.add("pictures", cells | {"mask": mask, "image": image})
        self.set_fact("picture_bytes", used)

    def overrule(self, verdict_id: int, verdict: str, who: str, why: str) -> None:
        """Record an operator's decision. The part's picture then leaves the budget, and stays."""
        cells = {"verdict_id": verdict_id, "at": now(), "verdict": verdict, "who": who, "why": why}
        with self.transaction():
            self.add("overrules", cells)
            query = (
                "UPDATE pictures SET kind = ?1 WHERE verdict_id = ?2 AND kind != ?1 RETURNING size"
            )
            for (size,) in self._writer.execute(query, ["overruled", verdict_id]).fetchall():
                self.set_fact("picture_bytes", self.fact("picture_bytes", True) - size)

    def probe(self) -> None:
        """Write about as much as a verdict with its picture takes, and give the space back."""
        self.set_fact("probe", "0" * self._largest)
        self._writer.execute("DELETE FROM facts WHERE name = 'probe'")

    def set_fact(self, name: str, value: Any) -> None:
        self.add("facts", {"name": name, "value": json.dumps(value)}, replacing=True)

    def fact(self, name: str, in_transaction: bool = False) -> Any:
        query = "SELECT value FROM facts WHERE name = ?"
        rows = (
            self._writer.execute(query, [name]).fetchall()
            if in_transaction
            else self.rows(query, name)
        )
        return json.loads(rows[0]["value"]) if rows else None

    def rows(self, query: str, *values: Any) -> list[Row]:
        """Return committed rows. Reading never waits for the disk to take a write."""
        with self._reading:
            return [dict(row) for row in self._reader.execute(query, values)]

    def verdicts(self, condition: str, *values: Any) -> list[Row]:
        rows = self.rows(f"{_VERDICTS} WHERE {condition}", *values)
        for row in rows:
            row |= {name: json.loads(row[name]) for name in ("defects", "tolerances")}
            row["has_picture"] = bool(row["has_picture"])
        return rows

    def search(self, conditions: Mapping[str, Any], limit: int) -> list[Row]:
        """Return the latest verdicts that meet each condition whose value is not `None`."""
        given = {text: value for text, value in conditions.items() if value is not None}
        wanted = (
            f"SELECT id FROM verdicts WHERE {' AND '.join(given) or 1} ORDER BY id DESC LIMIT ?"
        )
        return self.verdicts(f"v.id IN ({wanted}) ORDER BY v.id DESC", *given.values(), limit)

    def batches(self, table: str) -> Iterator[Sequence[Row]]:
        """Yield a whole table in parts, so that neither memory nor a lock is held for long."""
        last, rest = 0, "id > ? ORDER BY 1 LIMIT 500"
        while rows := (
            self.verdicts(f"v.{rest}", last)
            if table == "verdicts"
            else self.rows(f"SELECT * FROM {table} WHERE {rest}", last)
        ):
            last = rows[-1]["id"]
            yield rows

    def _drop_picture(self, row: sqlite3.Row) -> int:
        self._writer.execute("DELETE FROM pictures WHERE verdict_id = ?", [row["verdict_id"]])
        return int(row["size"])

    def _connect(self) -> sqlite3.Connection:
        database = sqlite3.connect(self.path, 2, isolation_level=None, check_same_thread=False)
        database.row_factory = sqlite3.Row
        return database

    def _prepare(self) -> None:
        query = "SELECT * FROM pragma_application_id, pragma_user_version, pragma_schema_version"
        kind, version, changes = self._writer.execute(query).fetchone()
        if changes and kind != APPLICATION_ID:
            raise sqlite3.DatabaseError("it is another database; choose another name")
        if version > VERSION:
            raise sqlite3.DatabaseError(f"it is of the newer format {version}; upgrade texgauge")
        self._writer.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;")
        if not changes:
            self._writer.executescript(_SCHEMA)
