"""From what a caller names or holds (paths, a manifest, an array) to pages and their masks."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeGuard

from numpy.typing import ArrayLike

from texgauge.core.arrays import as_array
from texgauge.core.errors import BadMaskError, SettingError
from texgauge.core.masks import as_mask
from texgauge.core.text import first_few
from texgauge.core.types import Array, PathName
from texgauge.io.channels import EACH, View, as_channel, chosen_pages, views
from texgauge.io.finding import Entry, Found, find_images, slices_joined
from texgauge.io.images import ImageFile
from texgauge.io.masks.finding import MaskFolder
from texgauge.io.masks.regions import Regions, close_masks, read_regions
from texgauge.io.picture import Picture
from texgauge.io.stacks import stacked
from texgauge.io.tables.manifest import read_manifest

#: An array, or the path of a file that holds one.
Source: TypeAlias = ArrayLike | PathName
Paths: TypeAlias = PathName | Iterable[PathName]


def is_path(value: Any) -> TypeGuard[PathName]:
    return isinstance(value, str | os.PathLike)


def check_masks(mask: object, masks: PathName | None) -> None:
    """Refuse both at once, and a name of nothing."""
    if mask is not None and masks:
        raise ValueError("mask is one file for all images and masks a folder; choose one")
    _check_exists(mask=mask, masks=masks)


def _check_exists(**options: object) -> None:
    for name, path in options.items():
        if is_path(path) and path and not os.path.exists(path):
            raise ValueError(f"{name}={path} does not exist; check the name")


def find_inputs(
    paths: Paths | None,
    *,
    mask: PathName | None = None,
    masks: PathName | None = None,
    manifest: PathName | None = None,
    encoding: str | None = None,
    exclude: PathName | None = None,
    volume: bool = False,
) -> Found:
    """The images of a run, each with its mask. A mask is no image, nor is what is in `exclude`.

    With `volume`, a folder of DICOM slices is one image.
    """
    check_masks(mask or None, masks)
    _check_exists(manifest=manifest)
    if manifest:
        if paths or mask or masks:
            raise ValueError("a manifest names the images and their masks; leave out the others")
        return Found(read_manifest(manifest, encoding), 0, (manifest,))
    if paths is None:
        raise ValueError("name the images, or give a manifest")
    entries, passed_over, _ = find_images(paths, exclude=[mask, masks, exclude])
    if volume:
        entries = slices_joined(entries, [mask])
    if mask:
        entries = [entry._replace(mask=os.path.abspath(mask)) for entry in entries]
    elif masks:
        folder = MaskFolder(masks)
        entries = [with_mask(entry, folder) for entry in entries]
    else:
        return Found(entries, passed_over)
    own = {os.path.realpath(e.path): e.mask and os.path.realpath(e.mask) for e in entries}
    serving, kept = set(own.values()), []
    for entry in entries:
        path = os.path.realpath(entry.path)
        if masks and own.get(own[path] or "") == path:
            problem = f"it and {entry.mask} could each be the other's mask; name only the images"
            kept.append(entry._replace(mask=None, mask_problem=problem))
        elif path not in serving or len(entries) == 1:
            kept.append(entry)
    return Found(kept, passed_over)


def with_mask(entry: Entry, folder: MaskFolder) -> Entry:
    """The entry with its mask, or with the reason why it has none."""
    try:
        return entry._replace(mask=str(folder.find(entry.relative, entry.path)))
    except (OSError, BadMaskError) as error:
        return entry._replace(mask_problem=str(error))


@dataclass(frozen=True)
class Page:
    """A decoded page of a file, or an array. The file need not be open any more."""

    picture: Picture
    file: ImageFile | None = None
    number: int = 0

    @classmethod
    def of(cls, source: Source, page: int | None = None, *, as_shown: bool = False) -> "Page":
        if not is_path(source):
            if page:
                raise ValueError(f"page={page} chooses from a file, not an array; leave it out")
            return cls(Picture(as_array(source)))
        with ImageFile(source, as_shown=as_shown) as file:
            return cls(file.read(page), file, page or 0)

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


def mask_of(entry: Entry) -> str | None:
    """An entry's mask file; `BadMaskError` if it should have one and has none."""
    if entry.mask_problem:
        raise BadMaskError(entry.mask_problem)
    return entry.mask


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
