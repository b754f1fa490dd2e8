"""Tables: those that texgauge writes, as CSV, JSON Lines or Parquet, and those of other people.

People's tables may be workbooks, or text in any usual encoding and with any usual separator.
"""

import csv
import filecmp
import io
import json
import math
import os
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, get_args, get_type_hints

import numpy as np

from texgauge.core.types import PathName, Row
from texgauge.io.output import atomic, move_aside
from texgauge.io.parquet import is_parquet, read_parquet, write_parquet
from texgauge.io.readers.formats import stem

#: Column names, in order, with the type of their cells.
Columns = Mapping[str, type]

TABLE_ENDINGS = (".csv", ".jsonl", ".parquet")
_SAFE_TYPES = frozenset({type(None), bool, int})
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")
#: What spreadsheets and editors save in. Rarer encodings would win on a table of few words.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "koi8-r"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
FILE_SYNONYMS = dict.fromkeys(
    ("filename", "file_name", "file_path", "files", "image", "image_name", "image_path", "path"),
    "file",
)
#: A header is sought in this many lines.
_MAX_TITLE_LINES = 200
_ABSOLUTE = re.compile(r"[\\/~]|[A-Za-z]:")


class Csv:
    """UTF-8 CSV. Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def __init__(self, columns: Columns) -> None:
        self._names = list(columns)
        self.header = self._lines([self._names])

    def encode(self, rows: Iterable[Mapping[str, Any]]) -> bytes:
        # Most cells are empty or plain numbers, which are spared a call.
        return self._lines(
            [
                cell if type(cell) in _SAFE_TYPES else _csv_cell(cell)
                for cell in map(row.get, self._names)
            ]
            for row in rows
        )

    @staticmethod
    def _lines(rows: Iterable[Sequence[Any]]) -> bytes:
        text = io.StringIO()
        csv.writer(text).writerows(rows)
        return text.getvalue().encode(errors="backslashreplace")


class JsonLines:
    """One JSON object per line; a missing value is ``null``."""

    header = b""

    def __init__(self, columns: Columns) -> None:
        self._names = list(columns)

    def encode(self, rows: Iterable[Mapping[str, Any]]) -> bytes:
        objects = ({name: _plain(row.get(name)) for name in self._names} for row in rows)
        text = "".join(json.dumps(item, ensure_ascii=False) + "\n" for item in objects)
        return text.encode(errors="backslashreplace")


def table_format(path: PathName, columns: Columns) -> Csv | JsonLines:
    """Return the format of lines that a file's ending asks for."""
    return JsonLines(columns) if Path(path).suffix.lower() == ".jsonl" else Csv(columns)


def check_table(path: PathName) -> None:
    """Raise if a table cannot be written under this name."""
    if not is_parquet(path) and Path(path).suffix.lower() not in TABLE_ENDINGS:
        raise ValueError(
            f"cannot write a table to {path}; end the name in .csv, .jsonl or .parquet"
        )


def columns_of(rows: Iterable[Mapping[str, Any]]) -> Columns:
    """Return every key of `rows`, in order of appearance, with the type of its cells."""
    columns: dict[str, type] = {}
    for row in rows:
        for name, cell in row.items():
            if columns.get(name, type(None)) is type(None) or isinstance(cell, float):
                columns[name] = type(cell.item() if isinstance(cell, np.generic) else cell)
    return columns


def declared_columns(row_type: type) -> dict[str, type]:
    """Return the columns that a `TypedDict` declares. A closed set of strings counts as text."""

    def cell_type(hint: Any) -> type:
        options = get_args(hint)
        return next((kind for kind in (bool, int, float) if kind in (hint, *options)), str)

    return {name: cell_type(hint) for name, hint in get_type_hints(row_type).items()}


def write_table(
    path: PathName,
    rows: Sequence[Mapping[str, Any]],
    *,
    overwrite: bool = False,
    keep_other: bool = False,
) -> None:
    """Write a finished table, whole or not at all.

    With `keep_other` and without `overwrite`, a different one of that name is moved aside.
    """
    check_table(path)
    with atomic(path, overwrite=overwrite or keep_other) as draft:
        if is_parquet(path):
            write_parquet(draft, columns_of(rows), rows)
        else:
            table = table_format(path, columns_of(rows))
            draft.write_bytes(table.header + table.encode(rows))
        if not overwrite and os.path.exists(path) and not filecmp.cmp(path, draft, shallow=False):
            move_aside(path)


def read_written_table(path: PathName, columns: Columns, required: Iterable[str]) -> Iterator[Row]:
    """Yield the typed rows of a table that texgauge wrote, but for a last one that was cut short.

    Raise `LookupError` if it lacks a `required` column, or a cell is not of its column's type.
    """
    data = Path(path).read_bytes()
    try:
        text = io.StringIO(data[: data.rfind(b"\n") + 1].decode("utf-8-sig"), newline="")
        if Path(path).suffix.lower() == ".jsonl":
            rows = [json.loads(line) for line in text]
            names = rows[0] if rows else ()
        else:
            names, *lines = csv.reader(text)
            rows = [
                {name: unescape(cell) or None for name, cell in zip(names, cells, strict=True)}
                for cells in lines
                if len(cells) == len(names) or cells is not lines[-1]
            ]
        if absent := [name for name in required if name not in names]:
            raise KeyError(absent[0])
        for row in rows:
            yield {name: _typed(row.get(name), kind) for name, kind in columns.items()}
    except (ValueError, TypeError, csv.Error) as error:
        raise LookupError(str(error)) from error


def unescape(cell: str) -> str:
    """Return a CSV cell without the apostrophe that protected it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _csv_cell(cell: Any) -> Any:
    if type(cell) is float:
        return cell if math.isfinite(cell) else None
    if isinstance(cell, str):
        return f"'{cell}" if _FORMULA.match(cell) else cell
    return _plain(cell)


def _plain(cell: Any) -> Any:
    if isinstance(cell, np.generic):
        cell = cell.item()
    return None if isinstance(cell, float) and not math.isfinite(cell) else cell


def _typed(cell: Any, kind: type) -> Any:
    """Spreadsheets write ``TRUE`` for ``True``, and a whole number may end in ``.0``."""
    if cell is None or kind is str:
        return cell
    if kind is bool:
        return {"true": True, "false": False}[str(cell).lower()]
    return int(float(cell)) if kind is int and float(cell).is_integer() else float(cell)


def read_sheet(
    path: PathName,
    required: Sequence[str],
    synonyms: Mapping[str, str] | None = None,
    encoding: str | None = None,
) -> list[tuple[int, dict[str, str]]]:
    """Return the line number and the cells, as trimmed text, of each row under the header.

    The header is the first row that names all `required` columns, in any case and order. It may
    have titles above it. The file is a workbook, JSON Lines, Parquet, or text with any separator.
    """

    def names_of(titles: Sequence[str]) -> list[str]:
        """A synonym counts only if the name itself is absent."""
        names, meant = [column_name(title) for title in titles], synonyms or {}
        return [name if meant.get(name, name) in names else meant[name] for name in names]

    def is_header(titles: Sequence[str]) -> bool:
        return set(required) <= set(names_of(titles))

    titles, rows = sheet_rows(path, is_header, " and ".join(required), encoding, names_of)
    header = names_of(titles)
    return [(line, dict(zip(header, cells, strict=True))) for line, cells in rows]


def sheet_rows(
    path: PathName,
    is_header: Callable[[Sequence[str]], bool],
    needed: str,
    encoding: str | None,
    names_of: Callable[[list[str]], list[str]] = list,
) -> tuple[list[str], Iterator[tuple[int, list[str]]]]:
    """Return the titles in a table's header, and then its numbered rows as they are read."""

    def trimmed(grid: Iterable[list[str]]) -> Iterator[tuple[int, list[str]]]:
        try:
            for line, cells in enumerate(grid, 1):
                cells = [cell.strip(" \0\t\u00a0\u200b\ufeff") for cell in cells]
                yield line, [unescape(cell) if cell[:1] == "'" else cell for cell in cells]
        except (csv.Error, json.JSONDecodeError) as error:
            raise ValueError(f"cannot read the table {path}: {error}") from None

    def under(
        titles: list[str], lines: Iterable[tuple[int, list[str]]]
    ) -> Iterator[tuple[int, list[str]]]:
        for line, cells in lines:
            if any(cells[len(titles) :]):
                raise ValueError(
                    f"{path}, line {line}: it has more cells than the header has names; put quotes "
                    "around a cell that holds the separator"
                )
            if any(cells) and cells != titles:  # Joined tables repeat their header.
                yield line, cells[: len(titles)] + [""] * (len(titles) - len(cells))

    for lines in map(trimmed, _grids(Path(path), encoding)):
        for _, titles in islice(lines, _MAX_TITLE_LINES):
            if is_header(titles):
                if twice := [
                    n for n, count in Counter(names_of(titles)).items() if n and count > 1
                ]:
                    raise ValueError(f"{path} has two columns for {twice[0]!r}; rename one")
                return titles, under(titles, lines)
    raise ValueError(f"{path} has no header row that names {needed}; add one")


def column_name(title: str) -> str:
    """Return a column's title in one spelling."""
    return re.sub(r"[\W_]+", "_", title.casefold()).strip("_")


def _grids(path: Path, encoding: str | None) -> Iterator[Iterable[list[str]]]:
    """Yield each way to read the file: its sheets, or its text split at each separator."""
    if is_parquet(path):
        yield ([_text(cell) for cell in row] for row in read_parquet(path))
        return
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
    lines = _text_lines(path, encoding)
    if path.suffix.lower() == ".jsonl":
        yield _json_grid(lines)
        return
    for separator in ",;\t|":
        yield csv.reader(lines(), delimiter=separator, skipinitialspace=True)


def _json_grid(lines: Callable[[], Iterable[str]]) -> Iterator[list[str]]:
    def objects() -> Iterator[Any]:
        return map(json.loads, filter(str.strip, lines()))

    yield (names := list(dict.fromkeys(name for item in objects() for name in item)))
    for item in objects():
        yield [_text(item.get(name)) for name in names]


def _text_lines(path: Path, encoding: str | None) -> Callable[[], Iterator[str]]:
    """Return a function that yields a file's lines, so that it is never held as one text."""
    import chardet

    data = path.read_bytes()
    if encoding is None and (not data.isascii() or b"\0" in data):
        detected = chardet.detect(data, max_bytes=len(data) + 1, include_encodings=_ENCODINGS)
        encoding = detected["encoding"]

    def lines() -> Iterator[str]:
        try:
            yield from io.TextIOWrapper(io.BytesIO(data), encoding or "utf-8", newline="")
        except (LookupError, UnicodeError) as error:
            raise ValueError(
                f"cannot read the table {path} as text ({error}); name its encoding with --encoding"
            ) from None

    return lines


def _text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    return "" if cell is None else str(cell)


class Listed(NamedTuple):
    """One row of a table in which a person lists image files."""

    #: The table, the line and the name in it, to begin a message with.
    where: str
    cells: dict[str, str]
    #: The known file that it names, if any.
    file: str | None

    def filled(self, column: str) -> str:
        """Return the cell of a column, and raise if it is empty."""
        if is_blank(self.cells[column]):
            raise ValueError(f"{self.where} has no {column}; fill it in, or drop the row")
        return self.cells[column]


def read_listing(
    path: PathName, files: Iterable[str], synonyms: Mapping[str, str], encoding: str | None = None
) -> Iterator[Listed]:
    """Yield the rows of a table with the columns ``file`` and ``group``, matched to known `files`.

    A file may be named by its path from the table's folder, or by any end of its path that is
    unambiguous, with or without its ending.
    """
    rows = read_sheet(path, ("file", "group"), {**FILE_SYNONYMS, **synonyms}, encoding)
    matcher = _FileMatcher(list(files), [cells["file"] for _, cells in rows])
    for line, cells in rows:
        name = cells["file"]
        where, files = f"{path}, line {line}: {name}", matcher.matches(name, os.path.dirname(path))
        if len(files) > 1:
            raise ValueError(f"{where} could be {files[0]} or {files[1]}; give more of its path")
        yield Listed(where, cells, files[0] if files else None)


def is_blank(cell: str) -> bool:
    """Return whether a cell is empty, or one of the usual ways to say so."""
    return folded(cell) in ("", "na", "n/a", "#n/a", "nan", "null", "-", "?")


def path_parts(path: str) -> list[str]:
    """Return the names in a path, whichever slashes it has."""
    return [part for part in re.split(r"[\\/]", path) if part not in ("", ".")]


def folded(text: str) -> str:
    """Return one spelling for names that differ only in case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


class _SuffixIndex:
    """Maps the last parts of a path to its files. Most have one file, which needs no list."""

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
        """Return the folders above the longest end of `key` that has files, and those files."""
        for start in range(len(key)):
            if files := self.get(key[start:]):
                return "/".join(key[:start]), files
        return "", []


class _FileMatcher:
    """Finds the files that a name may mean, without looking at the others."""

    def __init__(self, files: list[str], listed: list[str]) -> None:
        self._files, self._listed = files, listed
        self._whole = self._index(lambda key: [0])

    @cached_property
    def _ends(self) -> _SuffixIndex:
        return self._index(lambda key: range(1, len(key)))

    @cached_property
    def _below_root(self) -> _SuffixIndex:
        """Files by their path within the study, if it moved since absolute paths were listed."""
        root = os.path.commonprefix(["/".join(_key(file)) for file in self._files]).count("/")
        index = self._index(lambda key: [root])
        splits = (index.longest(_key(name)) for name in self._listed if _ABSOLUTE.match(name))
        return index if len({above for above, files in splits if files}) == 1 else _SuffixIndex()

    def _index(self, starts: Callable[[Sequence[str]], Iterable[int]]) -> _SuffixIndex:
        index = _SuffixIndex()
        for file in self._files:
            *folders, name = _key(file)
            for key in {(*folders, name), (*folders, stem(name))}:
                for start in starts(key):
                    index.add(key[start:], file)
        return index

    def matches(self, name: str, folder: str) -> list[str]:
        key = _key(name)
        files = (
            self._whole.get(_key(os.path.normpath(os.path.join(folder, name))))
            or self._whole.get(key)
            or self._ends.get(key)
            or self._whole.longest(key)[1]
            or (self._below_root.longest(key)[1] if _ABSOLUTE.match(name) else [])
        )
        return [file for file in files if file.endswith(name)] or files


def _key(path: str) -> list[str]:
    return [folded(part) for part in path_parts(path) if part != ".."] or [""]
