"""Read an image file at its full bit depth."""

import importlib
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from texgauge.core.checks import as_int
from texgauge.core.gray import as_numbers, equal_channels
from texgauge.core.limits import check_pages
from texgauge.core.types import Array, PathName
from texgauge.io.picture import Pages, Picture
from texgauge.io.readers.formats import reader_name


class UnreadableError(ValueError):
    """A file cannot be read as an image. The message names the file and the cause."""


class ImageFile:
    """An open image file: `pages` comes from the header, and `read` decodes one page."""

    def __init__(self, path: PathName) -> None:
        self.path = Path(path)
        with ExitStack() as resources, self._naming_errors():
            self._source = _open(self.path, resources)
            self.pages = self._source.total
            check_pages(self.pages)
            if not self.pages:
                raise ValueError("it holds no image")
            self._resources = resources.pop_all()

    def read(self, page: int | None = None) -> Picture:
        """Decode a page, counted from 0; a file of one page needs no number."""
        if page is None and self.pages > 1:
            raise ValueError(
                f"{self.path} is a stack of {self.pages} pages; "
                f"choose one with page=, from 0 to {self.pages - 1}"
            )
        page = 0 if page is None else as_int(page, "page", 0)
        if page >= self.pages:
            raise ValueError(f"page={page} is past the end: {self.path} has {self.pages} page(s)")
        with self._naming_errors():
            picture = self._source.read(page)
            pixels = as_numbers(picture.pixels)
            if pixels.ndim == 3 and equal_channels(pixels):
                pixels = pixels[..., 0]
            return replace(picture, pixels=np.ascontiguousarray(pixels))

    def close(self) -> None:
        self._resources.close()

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


def open_image(path: PathName) -> ImageFile:
    """Open a file for its page count, or for pages with their color profile and metadata."""
    return ImageFile(path)


def read_image(path: PathName, *, page: int | None = None) -> Array:
    """Read a file as ``(rows, cols)`` gray or ``(rows, cols, 3)`` color, upright, at full depth.

    The file's first bytes choose the reader. Equal channels give a gray image, and fully
    transparent pixels a masked array. A stack needs `page`, counted from 0. An unreadable file
    raises `OSError` or `ValueError`.
    """
    with open_image(path) as file:
        return file.read(page).image


def _open(path: Path, resources: ExitStack) -> Pages:
    if not os.stat(path).st_size:
        raise ValueError("the file is empty")
    name = reader_name(path)
    if name is None:
        raise ValueError("it is not an image in a known format; save it as TIFF or PNG")
    try:
        reader = importlib.import_module(f"texgauge.io.readers.{name}")
    except ModuleNotFoundError as error:
        if error.name not in ("pydicom", "nibabel"):
            raise
        raise ValueError(
            "DICOM and NIfTI need the medical extra: pip install 'texgauge[medical]', "
            "or pip install '.[medical]' in a clone"
        ) from None
    pages: Pages = reader.open_pages(path, resources)
    return pages
