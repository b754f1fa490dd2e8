"""What a caller names or holds, a file or an array, as decoded pages with their masks.

Read one image or volume of a file, as a caller chooses it.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeGuard

from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.errors import SettingError, UnreadableError
from texgauge.core.regions import as_mask
from texgauge.core.text import first_few
from texgauge.core.types import Array, PathName
from texgauge.core.validation import as_array
from texgauge.io.channels import (
    EACH,
    View,
    as_channel,
    chosen_pages,
    views,
)
from texgauge.io.color import as_srgb
from texgauge.io.files import ImageFile
from texgauge.io.masks.regions import Regions, close_masks, read_regions
from texgauge.io.model import Picture
from texgauge.io.stacks import only_stack, stacked

#: An array, or the path of a file that holds one.
Source: TypeAlias = ArrayLike | PathName
Paths: TypeAlias = PathName | Iterable[PathName]


def is_path(value: Any) -> TypeGuard[PathName]:
    return isinstance(value, str | os.PathLike)


@dataclass(frozen=True)
class Page:
    """A decoded page of a file, or an array. The file need not be open any more."""

    picture: Picture
    file: ImageFile | None = None
    number: int = 0

    @classmethod
    def of(cls, source: Source, page: int | None = None) -> Page:
        if not is_path(source):
            if page:
                raise ValueError(f"page={page} chooses from a file, not an array; leave it out")
            return cls(Picture(as_array(source)))
        with ImageFile(source) as file:
            return cls(file.read(page), file, page or 0)

    @property
    def sizes(self) -> list[float | None]:
        """Millimeters between slices, rows and columns, as far as the file tells."""
        between = self.file and self.file.locate(self.number).series.slice_spacing
        return [between or None, *(self.picture.spacing or (None, None))]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.picture.pixels.shape[:2]

    def views(self, channel: str | None) -> Iterator[View]:
        assert self.file is not None
        return views(self.file, self.number, self.picture, channel)

    def regions(self, mask: PathName | None, **options: bool) -> Regions:
        """What a mask file marks on this page; the `options` are those of `read_regions`."""
        if mask is None:
            return Regions()
        return read_regions(mask, self.shape, self.file, self.number, **options)

    def inside(self, mask: Source | None, *, invert: bool = False, **options: bool) -> Array | None:
        """Where a mask, which is a file or an array, is inside."""
        if not (mask is None or is_path(mask)):
            return as_mask(mask, self.shape) ^ invert
        try:
            return self.regions(mask, invert=invert, **options).inside
        finally:
            if self.file is None or not self.file.is_open or self.number == self.file.pages - 1:
                close_masks()


def pages_of(source: Source) -> Iterator[Page]:
    """Every page of a file, or the one array."""
    if not is_path(source):
        yield Page.of(source)
        return
    with ImageFile(source) as file:
        for number in range(file.pages):
            yield Page(file.read(number), file, number)


def read_views(
    path: PathName, page: int | None, channel: str | int | None
) -> list[tuple[Page, View]]:
    """The chosen channels of a file at one time and slice; `page` says which, if it has several."""
    channel = as_channel(channel)
    with ImageFile(path) as file:
        try:
            numbers = _at_one_place(file, chosen_pages(file, channel), page, channel)
            pages = (Page(file.read(number), file, number) for number in numbers)
            return [(each, view) for each in pages for view in each.views(channel)]
        except SettingError as error:
            raise SettingError(f"{path}: {error}") from None


def _at_one_place(
    file: ImageFile, numbers: list[int], page: int | None, channel: str | None
) -> list[int]:
    def place(number: int) -> object:
        series, at, plane = file.locate(number)
        spot = series.place(plane)
        stacked = sum(length > 1 for _, length in series.axes) == 1
        return at, spot._replace(channel=None, unnamed=None if stacked else spot.unnamed)

    if page is None and len(numbers) == 1:
        return numbers
    if channel == EACH and page is None and len(set(map(place, numbers))) == 1:
        return numbers
    listed = first_few(numbers, 5)
    if page is None and len(numbers) < file.pages:
        raise SettingError(f"channel {channel} has several pages; choose one with page=: {listed}")
    page = file.checked(page)
    if page not in numbers:
        raise SettingError(f"page {page} is not of channel {channel}, whose pages are {listed}")
    return [n for n in numbers if place(n) == place(page)] if channel == EACH else [page]


@glossary.documented()
def read_image(
    path: PathName, *, page: int | None = None, channel: str | int | None = None
) -> Array:
    """Read the stored values of an image file, upright and at full depth.

    The file's first bytes choose the reader. What is fully transparent, or declared as padding, no
    data or an information bar, is masked.

    Parameters
    ----------
    path : path
        Of the file.

    Returns
    -------
    numpy.ndarray
        ``(rows, cols)`` gray, also for equal colors and for one `channel`; ``(rows, cols, 3)``
        color; or ``(channels, rows, cols)`` for ``"each"``.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is damaged or of an unknown format, or the choice among its planes is wrong or
        missing.

    See Also
    --------
    read_color : For color work.
    read_volume : For all slices at once.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage import data, io
    >>> io.imsave("cat.png", data.chelsea())
    >>> tg.read_image("cat.png").shape, tg.read_image("cat.png", channel="red").shape
    ((300, 451, 3), (300, 451))
    """
    if channel is None:
        try:
            return Page.of(os.fspath(path), page).picture.image
        except SettingError as error:
            raise SettingError(f"{path}: {error}") from None
    images = [view.image for _, view in read_views(path, page, channel)]
    if channel != EACH:
        return images[0]
    return stacked(images)


@glossary.documented()
def read_volume(
    path: PathName,
    *,
    channel: str | int | None = None,
    series: str | int | None = None,
    time: int | None = None,
) -> Array:
    """Read the slices of a file, or a folder of DICOM slices, as one volume at full depth.

    Parameters
    ----------
    path : path
        Of the file or the folder.
    series : str or int
        Which of several series, by the cell that an entropy table has for it.
    time : int
        Which of several times, from 0.

    Returns
    -------
    numpy.ndarray
        Gray ``(slices, rows, cols)``, or ``(channels, slices, rows, cols)`` for ``"each"``.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is damaged or of an unknown format, lacks a slice, or the choice among its planes is
        wrong or missing.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> np.save("stack.npy", np.zeros((5, 20, 30), np.uint16))
    >>> tg.read_volume("stack.npy").shape
    (5, 20, 30)
    """
    channel = as_channel(channel)
    with ImageFile(path) as file:
        try:
            stacks = only_stack(file, channel, True, None, series=series, time=time)
            for stack in stacks:
                stack.check()
            images = [view.image for stack in stacks for view in stack.views()]
        except (SettingError, UnreadableError) as error:
            raise type(error)(
                f"{path}: {error}" if str(path) not in str(error) else error
            ) from None
    return stacked(images) if channel == EACH else images[0]


@glossary.documented()
def read_color(path: PathName, *, page: int | None = None) -> Array:
    """Read a file as sRGB, from the color space that it declares.

    The conversion is relative colorimetric. A file that declares no space is taken to be sRGB.

    Parameters
    ----------
    path : path
        Of the file.

    Returns
    -------
    numpy.ndarray
        As from `read_image`. A converted image is floats, which leave 0..1 outside the sRGB gamut.

    Raises
    ------
    OSError
        If the file cannot be opened.
    ValueError
        If it is damaged or of an unknown format, or the choice among its planes is wrong or
        missing.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage import data, io
    >>> io.imsave("cat.png", data.chelsea())
    >>> tg.to_lab(tg.read_color("cat.png")).shape
    (300, 451, 3)
    """
    picture = Page.of(os.fspath(path), page).picture
    try:
        return as_srgb(picture)
    except ValueError as error:
        raise UnreadableError(f"cannot read the colors of {path}: {error}") from error
