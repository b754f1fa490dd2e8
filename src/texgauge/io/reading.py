"""Read one image or volume of a file, as a caller chooses it."""

import os

from texgauge.core.errors import SettingError, UnreadableError
from texgauge.core.text import first_few
from texgauge.core.types import Array, PathName
from texgauge.io.channels import (
    EACH,
    View,
    as_channel,
    chosen_pages,
)
from texgauge.io.color import as_srgb
from texgauge.io.images import ImageFile
from texgauge.io.source import Page
from texgauge.io.stacks import only_stack, stacked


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


def read_image(
    path: PathName, *, page: int | None = None, channel: str | int | None = None
) -> Array:
    """Read a file as ``(rows, cols)`` gray or ``(rows, cols, 3)`` color, upright, at full depth.

    The file's first bytes choose the reader. Equal color channels give a gray image. What is
    fully transparent, or declared as padding, no data or an information bar, is masked.

    `page` counts all the file's planes from 0, and is needed if there are several to choose from.
    `channel` is a name or a number, as for ``--channel``, and gives a gray image; ``"each"`` gives
    ``(channels, rows, cols)``. An unreadable file raises `OSError` or `ValueError`.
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


def read_volume(
    path: PathName,
    *,
    channel: str | int | None = None,
    series: str | int | None = None,
    time: int | None = None,
) -> Array:
    """Read a file, or a folder of DICOM slices, as gray ``(slices, rows, cols)``, at full depth.

    `channel` is as for `read_image`; ``"each"`` gives ``(channels, slices, rows, cols)``. `series`
    and `time` choose among several, by the cells that an entropy table has for them. A volume that
    lacks a slice, or that cannot be read, raises `OSError` or `ValueError`.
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


def read_color(path: PathName, *, page: int | None = None) -> Array:
    """Read a file as `read_image` does, and convert it to sRGB if it declares another space.

    A converted image is floats, which leave 0..1 for colors outside the sRGB gamut. A file
    that declares none is taken to be sRGB.
    """
    picture = Page.of(os.fspath(path), page).picture
    try:
        return as_srgb(picture)
    except ValueError as error:
        raise UnreadableError(f"cannot read the colors of {path}: {error}") from error
