"""Tables in which a person lists image files, and says something about each."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from texgauge.core.types import PathName
from texgauge.io.readers.formats import stem
from texgauge.io.tables.sheets import read_sheet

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
