"""Turn files, folders and globs into a list of images."""

import glob
import importlib.util
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from texgauge.core.text import as_read_back
from texgauge.core.types import PathName
from texgauge.io.readers.formats import SUFFIXES, dicom_files, foreign_format, is_dicom, reader_name

_CLUTTER = ("thumbs.db", "dicomdir")
_DIGITS = re.compile(r"([0-9]+)")


class Entry(NamedTuple):
    """One file to work on."""

    #: As the user would write it; tables show this.
    name: str
    #: Absolute, so that it means the same to a worker in another folder.
    path: str
    #: Below the folder or the fixed part of the glob that it came from.
    relative: str
    #: The absolute path of its mask, or why it has none although masks were asked for.
    mask: str | None = None
    mask_problem: str | None = None
    #: The file, folder or glob that it was found by.
    source: str | None = None

    @property
    def shown(self) -> str:
        """The name as it reads back from a table, also if it is not valid Unicode."""
        return as_read_back(self.name)


class Found(NamedTuple):
    entries: list[Entry]
    passed_over: int
    #: Other files that the run reads, and so must not replace.
    others: tuple[PathName | None, ...] = ()

    def files(self) -> Iterator[PathName | None]:
        """Every input."""
        yield from self.others
        for entry in self.entries:
            yield from (entry.path, entry.mask)


def natural(name: str) -> list[str | int]:
    """A key that sorts ``2.png`` before ``10.png``, ignoring case."""
    parts: list[Any] = _DIGITS.split(name.casefold())
    parts[1::2] = map(int, parts[1::2])
    return parts


def find_images(
    paths: PathName | Iterable[PathName], *, exclude: Iterable[PathName | None] = ()
) -> Found:
    """List the images, each once: arguments in their order, and their contents in natural order.

    In folders and globs, hidden files and files that are no images are passed over, and anything
    in `exclude` is left out. A file named explicitly is always listed, even if it is missing.
    """
    given = [os.fspath(p) for p in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    visited = {os.path.realpath(path) for path in exclude if path is not None}
    excluded = {os.path.abspath(path) for path in exclude if path is not None}
    entries: dict[str, Entry] = {}
    here, passed_over = os.getcwd(), 0
    for argument in given:
        root, names = _expand(argument, visited)
        above = len(os.path.join(os.path.abspath(root), ""))
        for name in names:
            path = os.path.normpath(os.path.join(here, name))
            if name != argument and path in excluded:
                continue
            if name == argument or is_image(name):
                entry = Entry(
                    os.path.normpath(name), path, path[above:], source=os.path.normpath(argument)
                )
                entries.setdefault(path, entry)
            else:
                passed_over += 1
    if not entries:
        raise ValueError(f"found no images in {', '.join(given) or 'an empty list of paths'}")
    return Found(list(entries.values()), passed_over)


def slices_joined(entries: Iterable[Entry], exclude: Iterable[PathName | None] = ()) -> list[Entry]:
    """With one entry for each folder of DICOM slices, in place of its files."""
    entries, folders = list(entries), dict[str, list[str]]()
    for entry in entries:
        if is_dicom(Path(entry.path)):
            folders.setdefault(os.path.dirname(entry.path), []).append(entry.path)
    folders = {folder: paths for folder, paths in folders.items() if len(paths) > 1}
    if not (folders and importlib.util.find_spec("pydicom")):
        return entries
    from texgauge.io.readers.dicom.folders import holds_slices

    joined, excluded = dict[str, str](), {os.path.abspath(path) for path in exclude if path}
    for folder, paths in folders.items():
        if holds_slices(paths):
            if holds_slices({*map(str, dicom_files(Path(folder)))} - {*paths} - excluded):
                raise ValueError(f"only some slices of {folder} are named; name the whole folder")
            joined |= dict.fromkeys(paths, folder)
    found: dict[str, Entry] = {}
    for entry in entries:
        if folder := joined.get(entry.path, ""):
            relative = os.path.dirname(entry.relative) or os.path.basename(folder)
            name = os.path.dirname(entry.name) or os.curdir
            entry = entry._replace(name=name, path=folder, relative=relative)
        found.setdefault(entry.path, entry)
    return list(found.values())


def images_below(folder: str, exclude: Iterable[PathName | None] = ()) -> Iterator[str]:
    """The images in a folder, as `find_images` finds them; there may be none."""
    skipped = {os.path.realpath(path) for path in exclude if path is not None}
    return (name for name in _walk(folder, skipped) if name != folder and is_image(name))


def _expand(argument: str, visited: set[str]) -> tuple[str, Iterable[str]]:
    if os.path.isdir(argument):
        return argument, _walk(argument, visited)
    if not os.path.lexists(argument) and (matches := glob.glob(argument, recursive=True)):
        root = argument
        while glob.has_magic(root):
            root = os.path.dirname(root)
        matches.sort(key=lambda match: ([natural(part) for part in Path(match).parts], match))
        return root, (name for match in matches for name in _contents(match, visited))
    return os.path.dirname(argument), [argument]


def _contents(path: str, visited: set[str]) -> Iterable[str]:
    if not os.path.isdir(path):
        return [path]
    return () if os.path.realpath(path) in visited else _walk(path, visited)


def _walk(folder: str, visited: set[str]) -> Iterator[str]:
    visited.add(os.path.realpath(folder))  # links may form a loop
    try:
        items = sorted(os.scandir(folder), key=lambda item: (natural(item.name), item.name))
    except OSError:
        yield folder  # its row will name the cause
        return
    for item in items:
        if item.is_file(follow_symlinks=False) or not os.path.isdir(item.path):
            yield item.path
        elif not item.name.startswith("."):
            yield from _contents(item.path, visited)


def is_image(path: str) -> bool:
    """By its name, or else by its first bytes. A hidden file is none."""
    name = os.path.basename(path).lower()
    if name.startswith(".") or name in _CLUTTER:
        return False
    if name.endswith(SUFFIXES) or os.path.isdir(path):
        return True
    try:
        return os.path.isfile(path) and bool(reader_name(Path(path)) or foreign_format(Path(path)))
    except OSError:
        return True  # its row will name the cause
