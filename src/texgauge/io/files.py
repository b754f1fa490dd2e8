"""Open image files, decode their planes one at a time, and tell when a file has changed."""

import hashlib
import importlib
import math
import os
import stat
import threading
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from itertools import accumulate, filterfalse
from pathlib import Path
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np

from texgauge.core.errors import UnreadableError
from texgauge.core.gray import equal_channels
from texgauge.core.text import needs_extra
from texgauge.core.types import Box, PathName
from texgauge.core.validation import as_int, as_numbers, check_pages
from texgauge.io.model import Level, Picture, Series, join_rgb_channels
from texgauge.io.readers.formats import EXTRAS, reader_name, source_files, why_unreadable

Value = TypeVar("Value")
File = TypeVar("File", bound="ImageFile")

#: An image of up to this many pixels is read whole, unless it has a pyramid.
_MAX_UNTILED = 1 << 24


class Located(NamedTuple):
    """A page, as a plane of one of the file's series."""

    series: Series
    series_number: int
    number: int


class ImageFile:
    """An open image file. Its pages are the planes of all its `series`, one after another."""

    def __init__(self, path: PathName) -> None:
        self.path = Path(path)
        self._cache: dict[Hashable, object] = {}
        with ExitStack() as resources, self._naming_errors():
            stored = _open(self.path, resources)
            check_pages(sum(map(len, stored)))
            self.series = [join_rgb_channels(series) for series in stored if len(series)]
            if not self.series:
                raise ValueError("it holds no image")
            *self._starts, self.pages = accumulate(map(len, self.series), initial=0)
            self._resources, self.is_open = resources.pop_all(), True

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return ``compute()``, which is kept while the file is open and so serves every page."""
        if key not in self._cache:
            self._cache[key] = compute()
        return cast(Value, self._cache[key])

    def locate(self, page: int) -> Located:
        at = bisect_right(self._starts, page) - 1
        return Located(self.series[at], at, page - self._starts[at])

    def page_of(self, series_number: int, number: int) -> int:
        return self._starts[series_number] + number

    def checked(self, page: int | None) -> int:
        """Return a caller's page number, if it is valid. A file of one page needs none."""
        if page is None and self.pages > 1:
            raise ValueError(
                f"{self.path} is a stack of {self.pages} pages; "
                f"choose one with page=, from 0 to {self.pages - 1}"
            )
        page = 0 if page is None else as_int(page, "page", 0)
        if page >= self.pages:
            raise ValueError(f"page={page} is past the end: {self.path} has {self.pages} page(s)")
        return page

    def read(self, page: int | None = None) -> Picture:
        """Decode a page."""
        series, _, number = self.locate(self.checked(page))
        with self._naming_errors():
            picture = series.read(number)
            pixels = as_numbers(picture.pixels)
            if pixels.ndim == 3 and not picture.ambiguous_alpha and equal_channels(pixels):
                pixels = pixels[..., 0]
            return replace(picture, pixels=np.ascontiguousarray(pixels))

    def levels(self, page: int) -> list[Level]:
        """Return a page's levels if it is a slide: a pyramid, or a large image in tiles."""
        series, _, number = self.locate(page)

        def read(level: Level, box: Box) -> Picture:
            with self._naming_errors():
                picture = level.read(box)
                return replace(picture, pixels=np.ascontiguousarray(as_numbers(picture.pixels)))

        with self._naming_errors():
            levels = series.levels(number)
        if len(levels) == 1 and math.prod(levels[0].shape) <= _MAX_UNTILED:
            return []
        return [Level(level.shape, partial(read, level)) for level in levels]

    def close(self) -> None:
        self._resources.close()
        self._cache.clear()
        self.is_open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    @contextmanager
    def _naming_errors(self) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, PermissionError, IsADirectoryError):
            raise
        except Exception as error:  # Decoders raise all kinds of error on damaged files.
            cause = " ".join(str(error).split()) or type(error).__name__
            raise UnreadableError(f"cannot read {self.path}: {cause}") from error


def _open(path: Path, resources: ExitStack) -> list[Series]:
    if not (os.stat(path).st_size or path.is_dir()):
        raise ValueError("the file is empty")
    name = reader_name(path)
    if name is None:
        raise ValueError(why_unreadable(path))
    try:
        reader = importlib.import_module(f"texgauge.io.readers.{name}")
    except ModuleNotFoundError as error:
        if name not in EXTRAS:
            raise
        formats, extra = EXTRAS[name]
        raise ValueError(needs_extra(f"{error.name} is missing; {formats} need", extra)) from None
    series: list[Series] = reader.open_series(path, resources)
    return series


def stamp(path: PathName) -> tuple[int, int] | None:
    """Return the size and the time of an image's files, summed, or `None` if one is missing."""
    try:
        states = [os.stat(file) for file in source_files(os.fspath(path))]
    except OSError:
        return None
    # A folder's own time changes whenever anything is written into it, such as a table.
    states = [state for state in states if not stat.S_ISDIR(state.st_mode)]
    return sum(state.st_size for state in states), sum(state.st_mtime_ns for state in states)


def content_hash(path: PathName) -> str:
    """Return the SHA-256 of an image's files, or an empty string if one cannot be read."""
    hashed = hashlib.sha256()
    try:
        for name in filterfalse(os.path.isdir, source_files(os.fspath(path))):
            with open(name, "rb") as file:
                hashlib.file_digest(file, lambda: hashed)
    except OSError:
        return ""
    return hashed.hexdigest()


class _OpenFiles(threading.local):
    """The image and the mask that this thread opened last, each with its path and stamp."""

    def __init__(self) -> None:
        self.by_kind: dict[type[ImageFile], tuple[object, ImageFile]] = {}


_open_files = _OpenFiles()


def open_cached(path: PathName, kind: type[File], state: object = None) -> File:
    """Open a file, or return the one of this `kind` that is still open and has not changed.

    A stack stays open from one page to the next, since opening it for each would be quadratic. A
    caller who knows the file's `stamp` may pass it as `state`.
    """
    key = os.fspath(path), state or stamp(path)
    known, file = _open_files.by_kind.get(kind, (None, None))
    if known != key or file is None or not file.is_open:
        close_files(kind)
        _open_files.by_kind[kind] = key, (file := kind(path))
    return cast(File, file)


def close_files(kind: type[ImageFile] | None = None) -> None:
    """Close what `open_cached` opened on this thread: the file of one `kind`, or all."""
    for slot in [kind] if kind else list(_open_files.by_kind):
        if cached := _open_files.by_kind.pop(slot, None):
            cached[1].close()
