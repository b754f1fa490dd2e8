"""Read the tables of texgauge 0.2.0, so that their runs can go on in a journal.

Those tables were their own record. Each row held the hash of its settings (``settings_id``), that
of the size and time of its files (``stamp``), and how many rows and pages belonged together.
"""

import os
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from texgauge.batch.resume import digest, refusal
from texgauge.core.types import PathName, Row
from texgauge.io.discovery import Entry
from texgauge.io.files import stamp
from texgauge.io.tables import Columns, read_written_table

OTHER_SETTINGS = "it was made with other settings, or by a version that gave other values"

_BOOKKEEPING: Columns = {"pages": int, "page_rows": int, "stamp": str, "settings_id": str}

#: Of the other formats, TIFF among them, some files now give other pixels, pages or pixel sizes.
_READ_AS_BEFORE = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm", ".npy")

#: The rows of details by their file, page and stamp.
Details = dict[tuple[object, ...], list[Row]]


class ReleasedPage(NamedTuple):
    number: int
    pages: int
    stamp: str
    rows: list[Row]
    details: list[Row] | None


def released_stamp(entry: Entry) -> str:
    """Return the cell ``stamp`` that 0.2.0 would now write for an input."""
    return digest([stamp(entry.path), entry.mask, entry.mask and stamp(entry.mask)])


def is_read_as_before(path: str) -> bool:
    """Return whether a file is sure to give what it gave in 0.2.0."""
    if not path.lower().endswith((".tif", ".tiff")):
        return path.lower().endswith(_READ_AS_BEFORE)
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            is_jeol = tiff.pages.first.resolution == (93, 93)
            return not (is_jeol or tiff.is_sem or tiff.is_ome or tiff.is_imagej)
    except Exception:  # Reading it again will name the cause.
        return False


def read_pages(
    table: PathName, columns: Columns, settings_id: str, details: Details | None
) -> Iterator[ReleasedPage]:
    """Yield the pages that have all their rows. Raise for a table of another kind or settings."""

    def page_of(row: Row) -> tuple[object, ...]:
        return row["file"], row["page"], row.get("first_page"), row.get("mask"), row["stamp"]

    try:
        rows = read_written_table(table, {**columns, **_BOOKKEEPING}, ["file", *_BOOKKEEPING])
        for _, group in groupby(rows, page_of):
            page = list(group)
            first = page[0]
            if first["settings_id"] != settings_id:
                raise refusal(table, OTHER_SETTINGS)
            if len(page) == first["page_rows"]:
                number = first["first_page" if first["page"] is None else "page"]
                kept = [{name: row[name] for name in columns} for row in page]
                listed = None if details is None else details.get(_place(first), [])
                yield ReleasedPage(number, first["pages"], first["stamp"] or "", kept, listed)
    except LookupError:
        reason = "it has no journal beside it, and is no table of this command from 0.2.0"
        raise refusal(table, reason) from None


def read_details(table: PathName | None, columns: Columns, run_id: str) -> Details | None:
    """Return the rows of a table of defects, or `None` if there is none of this run."""
    if table is None or not os.path.exists(table):
        return None
    details: Details = {}
    required = {"stamp": str, "run_id": str}
    try:
        for row in read_written_table(table, {**columns, **required}, required):
            if row["run_id"] != run_id:
                return None
            details.setdefault(_place(row), []).append({name: row[name] for name in columns})
    except LookupError:
        return None
    return details


def is_page_of(report: PathName, run_id: str) -> bool:
    """Return whether 0.2.0 wrote this page for the run."""
    mark = f"\n<!-- run {run_id} -->\n".encode()
    return os.path.isfile(report) and Path(report).read_bytes().endswith(mark)


def _place(row: Row) -> tuple[object, ...]:
    return row["file"], row["page"], row["stamp"]
