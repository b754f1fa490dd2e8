"""Open an image file, and decode its planes one at a time, at their full depth."""

import importlib
import os
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, Self, TypeVar, cast

import numpy as np

from texgauge.core.arrays import as_numbers
from texgauge.core.checks import as_int
from texgauge.core.errors import UnreadableError
from texgauge.core.gray import equal_channels
from texgauge.core.limits import check_pages
from texgauge.core.text import needs_extra
from texgauge.core.types import PathName
from texgauge.io.picture import Picture
from texgauge.io.readers.formats import EXTRAS, reader_name, refusal
from texgauge.io.series import Series, with_photographs

Value = TypeVar("Value")


class Located(NamedTuple):
    """A page, as a plane of one of the file's series."""

    series: Series
    series_number: int
    number: int


class ImageFile:
    """An open image file. Its pages are the planes of all its `series`, one after another.

    With `as_shown`, the file is a list of pictures as a plain viewer shows them, and all it says
    of their meaning is ignored. References of format 1 were learned on those.
    """

    def __init__(self, path: PathName, *, as_shown: bool = False) -> None:
        self.path, self.as_shown = Path(path), as_shown
        self._found: dict[Hashable, object] = {}
        with ExitStack() as resources, self._naming_errors():
            found = _open(self.path, resources)
            check_pages(sum(map(len, found)))
            found = [with_photographs(series) for series in found if len(series)]
            if not found:
                raise ValueError("it holds no image")
            self.series = [each.as_stored or each for each in found] if as_shown else found
            *self._starts, self.pages = accumulate(map(len, self.series), initial=0)
            self._resources, self.is_open = resources.pop_all(), True

    def once(self, key: Hashable, find: Callable[[], Value]) -> Value:
        """``find()``, kept while the file is open: for what every page would else work out anew."""
        if key not in self._found:
            self._found[key] = find()
        return cast(Value, self._found[key])

    def locate(self, page: int) -> Located:
        at = bisect_right(self._starts, page) - 1
        return Located(self.series[at], at, page - self._starts[at])

    def page_of(self, series_number: int, number: int) -> int:
        return self._starts[series_number] + number

    def checked(self, page: int | None) -> int:
        """A caller's page, counted from 0; a file of one page needs no number."""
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
            if self.as_shown:
                picture = picture.shown() if picture.shown else picture
                picture = replace(
                    picture, space=None, excluded=None, doubtful=False, codes=None, first_color=None
                )
            pixels = as_numbers(picture.pixels)
            if pixels.ndim == 3 and not picture.doubtful and equal_channels(pixels):
                pixels = pixels[..., 0]
            return replace(picture, pixels=np.ascontiguousarray(pixels))

    def close(self) -> None:
        self._resources.close()
        self._found.clear()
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
        except Exception as error:  # decoders raise all kinds on damaged files
            cause = " ".join(str(error).split()) or type(error).__name__
            raise UnreadableError(f"cannot read {self.path}: {cause}") from error


def _open(path: Path, resources: ExitStack) -> list[Series]:
    if not (os.stat(path).st_size or path.is_dir()):
        raise ValueError("the file is empty")
    name = reader_name(path)
    if name is None:
        raise ValueError(refusal(path))
    try:
        reader = importlib.import_module(f"texgauge.io.readers.{name}")
    except ModuleNotFoundError as error:
        if name not in EXTRAS:
            raise
        formats, extra = EXTRAS[name]
        raise ValueError(needs_extra(f"{error.name} is missing; {formats} need", extra)) from None
    series: list[Series] = reader.open_series(path, resources)
    return series
