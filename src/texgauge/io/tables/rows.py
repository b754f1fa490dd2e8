"""Rows as CSV or JSON Lines, and back."""

import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from texgauge.core.types import PathName, Row
from texgauge.io.output import atomic

#: Column names, in order, with the type of their cells.
Columns = Mapping[str, type]

_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


class Csv:
    """UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns
        self.header = self._lines([list(columns)])

    def encode(self, rows: Iterable[Row]) -> bytes:
        cells = ([_plain(row.get(name)) for name in self.columns] for row in rows)
        return self._lines(
            [f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in row]
            for row in cells
        )

    def decode(self, record: bytes) -> Row:
        (cells,) = csv.reader(io.StringIO(record.decode(), newline=""))
        return {
            name: _typed(unescape(cell), kind)
            for (name, kind), cell in zip(self.columns.items(), cells, strict=True)
        }

    def records(self, file: BinaryIO) -> Iterator[bytes]:
        """The complete records; a quoted cell may hold a line break."""
        record = b""
        for line in file:
            record += line
            if record.endswith(b"\n") and not record.count(b'"') % 2:
                yield record
                record = b""

    @staticmethod
    def _lines(rows: Iterable[Sequence[Any]]) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        return text.getvalue().encode(errors="backslashreplace")


class JsonLines:
    """One JSON object per line; a missing value is ``null``."""

    header = b""

    def __init__(self, columns: Columns) -> None:
        self.columns = columns

    def encode(self, rows: Iterable[Row]) -> bytes:
        objects = ({name: _plain(row.get(name)) for name in self.columns} for row in rows)
        text = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in objects)
        return text.encode(errors="backslashreplace")

    def decode(self, record: bytes) -> Row:
        row = json.loads(record)
        if not isinstance(row, dict) or list(row) != list(self.columns):
            raise ValueError("the columns differ")
        return row

    def records(self, file: BinaryIO) -> Iterator[bytes]:
        """The complete lines."""
        return (line for line in file if line.endswith(b"\n"))


def table_format(path: PathName, columns: Columns) -> Csv | JsonLines:
    """The format that a file's ending asks for."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".jsonl"):
        raise ValueError(f"cannot write a table to {path}; end the name in .csv or .jsonl")
    return Csv(columns) if suffix == ".csv" else JsonLines(columns)


def columns_of(rows: Iterable[Row]) -> Columns:
    """Every key of `rows`, in order of appearance."""
    return {name: type(cell) for row in rows for name, cell in row.items()}


def write_table(path: PathName, rows: Sequence[Row], *, overwrite: bool = False) -> None:
    """Write a finished table atomically."""
    form = table_format(path, columns_of(rows))
    with atomic(path, overwrite=overwrite) as draft:
        draft.write_bytes(form.header + form.encode(rows))


def unescape(cell: str) -> str:
    """A CSV cell without the apostrophe that protected it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.generic):
        cell = cell.item()
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell


def _typed(cell: str, kind: type) -> Any:
    if not cell:
        return None
    return cell == "True" if kind is bool else kind(cell)
