"""Read a table for `groups`: one of entropies, or one of features from any program.

Of CellProfiler's and pyradiomics' columns, those that say which file, object, size and pixel
spacing a row has get the names that they have in our tables.
"""

import math
import os
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.text import first_few
from texgauge.core.types import Array, PathName, Row
from texgauge.feature_table.catalog import feature_named
from texgauge.groups.design import DESIGN_COLUMNS
from texgauge.io.tables import FILE_SYNONYMS, column_name, is_blank, sheet_rows

_ENTROPY_NUMBERS = (
    *("scale", "value", "dequantized", "windows", "levels_used", "levels", "tolerance", "share"),
    *("range_low", "range_high", "gray_step", "row_spacing", "col_spacing"),
    *("gray_steps", "source_levels", "bulk_share", "strays", "stray_shift", "largest_square"),
    *("patches", "undefined_patches", "patch", "erode", "delay", "bins", "r"),
    *("shuffled", "shuffled_dequantized", "slice_spacing", "templates", "slice", "first_page"),
    *("outlier_share", "inlier_low", "inlier_high", "enlargement", "spacing"),
)
_PLACE = ("mask", "series", "time", "slice", "page", "first_page", "region_class", "channel")
#: For each of our columns, the patterns of the names that hold it, from the best.
_ROLES = {
    "file": ("file", "|".join(FILE_SYNONYMS), "(image_)?filename_.+", "image_?(number|id)|id"),
    "folder": ("(image_)?pathname_.+",),
    "region": ("region", "objectnumber|label"),
    "pixels": (
        "pixels",
        "diagnostics_mask_interpolated_voxelnum",
        "diagnostics_mask_original_voxelnum",
        "(shape|(.+_)?areashape)_(area|volume)|area|original_shape(2d)?_(voxelvolume|pixelsurface)",
    ),
    "row_spacing": (
        "row_spacing",
        "diagnostics_image_interpolated_spacing",
        "diagnostics_image_original_spacing",
    ),
    **{name: (name,) for name in ("col_spacing", "slice_spacing", "enlargement")},
    **{name: (name,) for name in (*_PLACE, "manifest_channel", "status", "settings")},
    **{name: (name, f"(image_)?metadata_{name}") for name in DESIGN_COLUMNS},
}
_MEASURED_ROLES = ("pixels", "row_spacing", "col_spacing", "slice_spacing", "enlargement")
#: The numbers of another program that are no features: bookkeeping, and positions.
_NO_FEATURE = re.compile(
    r"(^|_)(metadata|diagnostics|executiontime|moduleerror|location|parent|center|centroid|bbox)_"
    r"|boundingboxm|object_?number|^(group|outlier_share|unnamed)|^(index|version|pixels|)$"
    r"|^(frame|series|channel|width|height|scaling|imageset)_"
)
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")


class Table(NamedTuple):
    rows: list[Row]
    #: The titles of the features, or `None` for an entropy table.
    features: list[str] | None = None
    #: A row of features for each row's cell ``index``. Its shares of outliers follow them.
    values: Array = np.empty((0, 0))
    #: The column of `values` that holds each channel's share of outliers.
    outliers: Mapping[str, int] = MappingProxyType({})


class _SparseRow(dict[str, Any]):
    """A row that stores only the cells in which it differs from another. Most are settings.

    Read its cells by name; iterating over it gives only the stored ones.
    """

    __slots__ = ("common",)
    common: Row

    def __missing__(self, name: str) -> Any:
        return self.common[name]

    def __contains__(self, name: object) -> bool:
        return name in self.common or dict.__contains__(self, name)

    def get(self, name: str, default: Any = None) -> Any:
        return dict.get(self, name, self.common.get(name, default))


def read_table(
    table: PathName | Iterable[Row],
    columns: Sequence[str],
    covariates: Collection[str],
    encoding: str | None,
) -> Table:
    """Read the features that `columns` choose, and the cells that say what each row is of."""
    lines: Iterable[tuple[str, Sequence[Any]]]
    if isinstance(table, str | os.PathLike):
        titles, numbered = sheet_rows(table, _is_header, "file, subject or group", encoding)
        given, lines = None, ((f"{table}, line {line}", cells) for line, cells in numbered)
    else:
        given = [dict(row) for row in table]
        titles = list(dict.fromkeys(name for row in given for name in row))
        lines = ((f"row {n}", [*map(row.get, titles)]) for n, row in enumerate(given, 1))
    names = [column_name(title) for title in titles]
    if given != [] and not {"measure", "value"} <= set(names):
        read = _features(titles, lines, columns, covariates)
    elif columns:
        raise ValueError(
            "columns chooses among features, and this is a table of entropies; leave it out"
        )
    else:
        read = Table(_entropies(names, lines) if given is None else given)
    if not read.rows:
        raise ValueError("the table has no rows; check that its run found images")
    return read


def as_number(cell: Any) -> float | None:
    """Return a cell's number, NaN if it is empty or a spreadsheet's error, and `None` for text."""
    try:
        return float(cell)
    except (TypeError, ValueError):
        text = "" if cell is None else str(cell)
    if is_blank(text) or text.startswith("#"):
        return math.nan
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return None


def _is_header(titles: Sequence[str]) -> bool:
    names = [column_name(title) for title in titles if title]
    return len(names) > 1 and not _roles(names).keys().isdisjoint({"file", *DESIGN_COLUMNS})


def _roles(names: Sequence[str]) -> dict[str, int]:
    roles: dict[str, int] = {}
    for role, patterns in _ROLES.items():
        for pattern in map(re.compile, patterns):
            if fitting := [at for at, name in enumerate(names) if pattern.fullmatch(name)]:
                roles.setdefault(role, fitting[0])
    return roles


def _entropies(names: Sequence[str], lines: Iterable[tuple[str, Sequence[str]]]) -> list[Row]:
    @lru_cache(maxsize=4096)  # Rows then share the cells that recur.
    def parsed(name: str, cell: str) -> Any:
        if name not in _ENTROPY_NUMBERS:
            return cell or None
        if (number := as_number(cell)) is None:
            raise ValueError(
                f"{name} is {cell!r}, not a number; correct it, or leave the cell empty"
            )
        return number if math.isfinite(number) else None

    rows: list[Row] = []
    first_of_measure: dict[str, tuple[Sequence[str], Row]] = {}
    measure_at = names.index("measure")
    for where, cells in lines:
        try:
            if cells[measure_at] not in first_of_measure:
                whole = dict(zip(names, map(parsed, names, cells), strict=True))
                first_of_measure[cells[measure_at]] = cells, whole
            first_cells, first = first_of_measure[cells[measure_at]]
            differing = zip(names, cells, first_cells, strict=True)
            row = _SparseRow({name: parsed(name, a) for name, a, b in differing if a != b})
        except ValueError as error:
            raise ValueError(f"{where}: {error}") from None
        row.common = first
        if row.get("file") and row["measure"]:
            rows.append(row)
    return rows


def _features(
    titles: Sequence[str],
    lines: Iterable[tuple[str, Sequence[Any]]],
    columns: Sequence[str],
    covariates: Collection[str],
) -> Table:
    names = [column_name(title) for title in titles]
    roles = _roles(names)
    kept = {name: at for at, name in enumerate(names) if name in covariates} | roles
    measured = {roles["pixels"]} if "pixels" in roles else set()
    chosen = _choose(titles, columns, set(kept.values()) - measured, "settings" in roles)
    shares = {
        title.removeprefix("outlier_share")[1:]: at
        for at, title in enumerate(titles)
        if title.startswith("outlier_share")
    }
    numbers = _Numbers(titles, [*chosen, *shares.values()])
    rows = []
    for index, (where, cells) in enumerate(lines):
        rows.append(_row({role: cells[at] for role, at in kept.items()}, where) | {"index": index})
        numbers.add(where, cells)
    values, is_text = numbers.finish()
    features = [titles[at] for at, text in zip(chosen, is_text, strict=False) if not text]
    if rows and not features:
        raise ValueError("the table has no column of numbers to compare; name one with columns")
    outliers = {channel: len(features) + n for n, channel in enumerate(shares)}
    is_text[len(chosen) :] = False
    return Table(rows, features, values[:, ~is_text], outliers)


def _choose(
    titles: Sequence[str], columns: Sequence[str], taken: Collection[int], is_ours: bool
) -> list[int]:
    """Return the columns that the patterns match, or the usual ones, less those after a ``!``."""

    def is_usual(title: str) -> bool:
        if known := feature_named(title):
            return not known[0].is_position
        return not (is_ours or _NO_FEATURE.search(column_name(title)))

    def matches(pattern: str) -> set[int]:
        wanted = pattern.casefold()
        found = {at for at, title in enumerate(titles) if title.casefold() == wanted}
        found = found or {at for at, t in enumerate(titles) if fnmatchcase(t.casefold(), wanted)}
        if not found:
            usual = [title for title in titles if is_usual(title)]
            raise ValueError(
                f"no column is like {pattern!r}; the table has {first_few(usual or titles, 5)}, "
                "and a * stands for any text"
            )
        return found

    wanted = [matches(pattern) for pattern in columns if not pattern.startswith("!")]
    dropped = [matches(pattern[1:]) for pattern in columns if pattern.startswith("!")]
    chosen = set[int]().union(*wanted) or {at for at, title in enumerate(titles) if is_usual(title)}
    return sorted(chosen.difference(taken, *dropped))


def _row(cells: Row, where: str) -> Row:
    row: Row = {name: None if x is None or x != x or x == "" else x for name, x in cells.items()}
    if isinstance(spacing := row.get("row_spacing"), str) and spacing.startswith("("):
        sides = spacing.strip("()").split(", ")  # This is pyradiomics' x, y and z.
        row |= zip(("col_spacing", "row_spacing", "slice_spacing"), sides, strict=False)
    for role in row.keys() & _MEASURED_ROLES:
        number = as_number(row[role])
        row[role] = number if number and number > 0 else None
    if "file" in row and row["file"] is None:
        raise ValueError(f"{where} names no file; fill it in, or drop the row")
    file = row.get("file", row.get("subject") or where)
    row["file"] = f"{row['folder']}/{file}" if row.get("folder") else str(file)
    return row


class _Numbers:
    """Gathers the numbers of some columns row by row, so that a large table is not held as text."""

    def __init__(self, titles: Sequence[str], columns: Sequence[int]) -> None:
        self._titles, self._columns = titles, columns
        self._rows: list[Array] = []
        self._text_counts = np.zeros(len(columns), int)
        self._first_text: dict[int, str] = {}
        #: Whether a comma was seen that can only be a decimal one, and a cell where it is open.
        self._has_decimal_comma, self._open_comma = False, ""

    def add(self, where: str, cells: Sequence[Any]) -> None:
        own = [math.nan if cells[at] == "" else cells[at] for at in self._columns]
        try:
            self._rows.append(np.array(own, float))
        except (TypeError, ValueError):
            self._rows.append(np.array([self._read(where, *cell) for cell in enumerate(own)]))

    def finish(self) -> tuple[Array, Array]:
        """Return the numbers, and which columns are text. Raise for a word among numbers."""
        values = np.reshape(self._rows, (len(self._rows), len(self._columns)))
        values[np.isinf(values)] = np.nan
        is_text = self._text_counts > np.isfinite(values).sum(axis=0)
        for column, cell in self._first_text.items():
            if not is_text[column]:
                raise ValueError(f"{cell}, not a number; correct it, or leave the cell empty")
        if self._open_comma and not self._has_decimal_comma:
            raise ValueError(
                f"{self._open_comma}, whose comma may mark thousands or decimals; save the table "
                "with plain numbers"
            )
        return values, is_text

    def _read(self, where: str, column: int, cell: Any) -> float:
        number = as_number(cell)
        has_comma = isinstance(cell, str) and "," in cell
        if number is not None and not has_comma:
            return number
        place = f"{where}: {self._titles[self._columns[column]]} is {cell!r}"
        if number is None:
            self._text_counts[column] += 1
            self._first_text.setdefault(column, place)
            return math.nan
        if _THOUSANDS.fullmatch(cell):
            self._open_comma = self._open_comma or place
        else:
            self._has_decimal_comma = True
        return number
