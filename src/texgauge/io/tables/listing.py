"""Tables in which a person lists image files, and says something about each."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from texgauge.core.types import PathName
from texgauge.io.readers.formats import stem
from texgauge.io.tables.sheets import read_sheet

FILE_SYNONYMS = dict.fromkeys(
    ("filename", "file_name", "file_path", "files", "image", "image_name", "image_path", "path"),
    "file",
)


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

    A file may be named by any end of its path that is unambiguous, with or without its ending.
    """
    by_stem = defaultdict(list)
    for file in files:
        by_stem[folded(stem(path_parts(file)[-1]))].append(file)
    for line, cells in read_sheet(path, ("file", "group"), {**FILE_SYNONYMS, **synonyms}, encoding):
        where, found = f"{path}, line {line}: {cells['file']}", _matches(cells["file"], by_stem)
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


def _matches(name: str, by_stem: dict[str, list[str]]) -> list[str]:
    """The files that share the longest end with `name`: a folder at least, if both have one."""
    *folders, base = (folded(part) for part in path_parts(name) or [""])
    scores = {}
    for file in by_stem.get(stem(base), []):
        *own, own_base = (folded(part) for part in path_parts(file))
        shared = len(os.path.commonprefix([folders[::-1], own[::-1]]))
        if base in (own_base, stem(own_base)) and (shared or not (folders and own)):
            scores[file] = shared, file.endswith(name)
    best = max(scores.values(), default=None)
    return [file for file, score in scores.items() if score == best]
