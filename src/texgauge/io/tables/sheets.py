"""Read a table that a person or a spreadsheet has saved."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from texgauge.core.types import PathName
from texgauge.io.tables.rows import unescape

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
