"""Rows as CSV or JSON Lines, and back.

Read a table that a person or a spreadsheet has saved.

Tables in which a person lists image files, and says something about each.
"""

import csv
import io
import json
import math
import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from texgauge.core.types import PathName, Row
from texgauge.io.output import atomic
from texgauge.io.readers.formats import stem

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


#: What spreadsheets and editors save in. Rarer encodings would win on a table of few words.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "koi8-r"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)


def read_sheet(
    path: PathName,
    required: Sequence[str],
    synonyms: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> list[tuple[int, dict[str, str]]]:
    """The line number and the cells, as trimmed text, of each row under the header.

    The header is the first row that names all `required` columns, in any case and order. It may
    have titles above it. The file is a workbook, JSON Lines, or text with any usual separator.
    """
    for grid in _grids(Path(path), encoding):
        header: list[str] = []
        titles: list[str] = []
        rows = []
        for line, cells in enumerate(grid, 1):
            cells = [unescape(cell.strip(" \0\t\u00a0\u200b\ufeff")) for cell in cells]
            if not header:
                names = _names(cells, synonyms or {})
                if set(required) <= set(names):
                    header, titles = names, cells
                    if twice := [name for name in names if name and names.count(name) > 1]:
                        raise ValueError(f"{path} has two columns for {twice[0]!r}; rename one")
            elif any(cells) and cells != titles:  # tables that were joined repeat their header
                if any(cells[len(header) :]):
                    raise ValueError(f"{path}, line {line}: more cells than the header has names")
                rows.append((line, dict(zip(header, cells + [""] * len(header), strict=False))))
        if header:
            return rows
    raise ValueError(f"{path} has no header row that names {' and '.join(required)}; add one")


def _names(cells: list[str], synonyms: Mapping[str, str]) -> list[str]:
    """Column names in one spelling. A synonym counts only if the name itself is absent."""
    names = [re.sub(r"[\W_]+", "_", cell.casefold()).strip("_") for cell in cells]
    return [name if synonyms.get(name, name) in names else synonyms[name] for name in names]


def _grids(path: Path, encoding: str | None) -> Iterator[list[list[str]]]:
    """Each way to read the file: its sheets, or its text split at each separator."""
    if path.suffix.lower() in (".xlsx", ".xlsm", ".xls", ".ods"):
        from python_calamine import CalamineError, CalamineWorkbook

        try:
            book = CalamineWorkbook.from_filelike(io.BytesIO(path.read_bytes()))
        except CalamineError as error:
            raise ValueError(f"cannot read the workbook {path}: {error}") from None
        for name in book.sheet_names:
            cells = book.get_sheet_by_name(name, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            yield [[_text(cell) for cell in row] for row in cells]
        return
    text = _decoded(path, encoding)
    try:
        if path.suffix.lower() == ".jsonl":
            objects = [json.loads(line) for line in text.split("\n") if line.strip()]
            names = list(dict.fromkeys(name for item in objects for name in item))
            yield [names, *([_text(item.get(name)) for name in names] for item in objects)]
            return
        for separator in ",;\t|":
            lines = io.StringIO(text, newline="")
            yield list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
    except (csv.Error, json.JSONDecodeError) as error:
        raise ValueError(f"cannot read the table {path}: {error}") from None


def _decoded(path: Path, encoding: str | None) -> str:
    import chardet

    data = path.read_bytes()
    found = (
        encoding
        or chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)["encoding"]
    )
    try:
        return data.decode(found or "utf-8")
    except (LookupError, UnicodeError) as error:
        raise ValueError(
            f"cannot read the table {path} as text ({error}); name its encoding with --encoding"
        ) from None


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


FILE_SYNONYMS = dict.fromkeys(
    ("filename", "file_name", "file_path", "files", "image", "image_name", "image_path", "path"),
    "file",
)
_ABSOLUTE = re.compile(r"[\\/~]|[A-Za-z]:")


class Listed(NamedTuple):
    """One row of such a table."""

    #: The table, the line and the name in it, to begin a message with.
    where: str
    cells: dict[str, str]
    #: The known file that it names, if any.
    file: str | None

    def filled(self, column: str) -> str:
        """The cell of a column that must not be empty."""
        if is_blank(self.cells[column]):
            raise ValueError(f"{self.where} has no {column}; fill it in, or drop the row")
        return self.cells[column]


def read_listing(
    path: PathName, files: Iterable[str], synonyms: Mapping[str, str], encoding: str | None = None
) -> Iterator[Listed]:
    """The rows of a table with the columns ``file`` and ``group``, matched to known `files`.

    A file may be named by its path from the table's folder, or by any end of its path that is
    unambiguous, with or without its ending.
    """
    rows = read_sheet(path, ("file", "group"), {**FILE_SYNONYMS, **synonyms}, encoding)
    known = _Known(list(files), [cells["file"] for _, cells in rows])
    for line, cells in rows:
        name = cells["file"]
        where, found = f"{path}, line {line}: {name}", known.matches(name, os.path.dirname(path))
        if len(found) > 1:
            raise ValueError(f"{where} could be {found[0]} or {found[1]}; give more of its path")
        yield Listed(where, cells, found[0] if found else None)


def is_blank(cell: str) -> bool:
    """Whether a cell is empty, or one of the usual ways to say so."""
    return folded(cell) in ("", "na", "n/a", "#n/a", "nan", "null", "-", "?")


def path_parts(path: str) -> list[str]:
    """The names in a path, whichever slashes it has."""
    return [part for part in re.split(r"[\\/]", path) if part not in ("", ".")]


def folded(text: str) -> str:
    """One spelling for names that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class _Index:
    """Files by an end of their paths. Most ends have one, and then need no list."""

    def __init__(self) -> None:
        self._first: dict[str, str] = {}
        self._more: dict[str, list[str]] = defaultdict(list)

    def add(self, key: Sequence[str], file: str) -> None:
        if self._first.setdefault(text := "/".join(key), file) != file:
            self._more[text].append(file)

    def get(self, key: Sequence[str]) -> list[str]:
        text = "/".join(key)
        return [self._first[text], *self._more.get(text, ())] if text in self._first else []

    def longest(self, key: Sequence[str]) -> tuple[str, list[str]]:
        """The folders above the longest end of `key` that has files, and those files."""
        for start in range(len(key)):
            if found := self.get(key[start:]):
                return "/".join(key[:start]), found
        return "", []


class _Known:
    """Finds the files that a name may mean, without looking at the others."""

    def __init__(self, files: list[str], listed: list[str]) -> None:
        self._files, self._listed = files, listed
        self._whole = self._index(lambda key: [0])

    @cached_property
    def _ends(self) -> _Index:
        return self._index(lambda key: range(1, len(key)))

    @cached_property
    def _below_root(self) -> _Index:
        """Empty unless the study has moved as a whole since its absolute paths were listed."""
        root = os.path.commonprefix(["/".join(_key(file)) for file in self._files]).count("/")
        index = self._index(lambda key: [root])
        splits = (index.longest(_key(name)) for name in self._listed if _ABSOLUTE.match(name))
        return index if len({above for above, found in splits if found}) == 1 else _Index()

    def _index(self, starts: Callable[[Sequence[str]], Iterable[int]]) -> _Index:
        index = _Index()
        for file in self._files:
            *folders, name = _key(file)
            for key in {(*folders, name), (*folders, stem(name))}:
                for start in starts(key):
                    index.add(key[start:], file)
        return index

    def matches(self, name: str, folder: str) -> list[str]:
        key = _key(name)
        found = (
            self._whole.get(_key(os.path.normpath(os.path.join(folder, name))))
            or self._whole.get(key)
            or self._ends.get(key)
            or self._whole.longest(key)[1]
            or (self._below_root.longest(key)[1] if _ABSOLUTE.match(name) else [])
        )
        return [file for file in found if file.endswith(name)] or found


def _key(path: str) -> list[str]:
    return [folded(part) for part in path_parts(path) if part != ".."] or [""]
