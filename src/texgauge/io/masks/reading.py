"""Read the values of a mask file: zero outside, and a label or an intensity inside."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from texgauge.core.regions import ValueRange, is_color, mask_intensity, round_labels, value_range
from texgauge.core.types import Array
from texgauge.io.files import ImageFile
from texgauge.io.masks.volumes import MaskVolume
from texgauge.io.model import SLICE, TIME, UNNAMED, Picture, Place, Series
from texgauge.io.readers.formats import reader_name


class MaskFile(ImageFile):
    """An image file that is read as a mask."""

    #: Whether the page read last is stored as a JPEG.
    lossy = False
    #: Whether any page that was read has a pixel that is zero, black or transparent.
    _has_outside = False

    def values(self, page: int) -> tuple[Array, Array | None]:
        """Return a page's values, gray or color, and its opacity from 0 to 1 if it has alpha."""
        picture = self.read(page)
        self.lossy = picture.lossy
        values = picture.pixels if picture.codes is None else picture.codes
        if picture.codes is None and picture.first_color is not None:
            values = self._without_background(picture)
        values = round_labels(values)
        if picture.excluded is not None:
            values = _cleared(values, picture.excluded)
        alpha = picture.alpha
        opacity = None if alpha is None else alpha / np.float32(alpha.max() or 1)
        self._has_outside = self._has_outside or not with_intensity(values, opacity)[0].all()
        return values, opacity

    @cached_property
    def range_without_zero(self) -> ValueRange | None:
        """The range of the values of all its pages, or None if any pixel is outside."""
        ranges: list[ValueRange] = []
        for page in range(self.pages):
            if self._has_outside:
                return None
            ranges.append(value_range(self.values(page)[0]))
        bounds: Array = np.array(ranges)
        return None if self._has_outside else (bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0))

    @cached_property
    def plane_numbers(self) -> list[dict[Place, int]]:
        """For each of its series, the number of the plane at each place."""
        return [
            {series.place(number): number for number in range(len(series))}
            for series in self.series
        ]

    def read_volume(self, place: Place) -> MaskVolume:
        """Read the slices at one time and channel of a mask that has a position."""
        planes = self.plane_numbers[0].items()
        slices = {at.slice or 0: n for at, n in planes if at._replace(slice=None) == place}
        numbers = [slices[depth] for depth in sorted(slices)]
        return MaskVolume(self.series[0], numbers, (self.values(n)[0] for n in numbers))

    def unstack_colors(self, image: Series) -> None:
        """Read a TIFF's color planes as pages, if the image is a stack of as many.

        tifffile and scikit-image tag an array of three or four slices as RGB in separate planes.
        """
        lengths = {image.length(axis) for axis in (SLICE, TIME, UNNAMED)} & {3, 4}
        if self.pages > 1 or not lengths or reader_name(self.path) != "tiff":
            return
        import tifffile

        with self._naming_errors(), tifffile.TiffFile(self.path) as file:
            stored = file.series[0]
            if stored.axes != "SYX" or stored.shape[0] not in lengths:
                return
            planes = stored.asarray(maxworkers=1)
        self.series = [Series(lambda number: Picture(planes[number]), [(UNNAMED, len(planes))])]
        self.pages = len(planes)

    def _without_background(self, picture: Picture) -> Array:
        """Return a palette image's colors, with its background set to zero."""
        pixels = picture.pixels
        if self.pages == 1:
            is_background = _index_0_is_background([picture])
        else:
            is_background = self._stack_has_background_0
        return _cleared(pixels, is_color(pixels, picture.first_color)) if is_background else pixels

    @cached_property
    def _stack_has_background_0(self) -> bool:
        return _index_0_is_background(map(self.read, range(self.pages)))


def _index_0_is_background(pictures: Iterable[Picture]) -> bool:
    """Return whether a palette's first color is outside the mask.

    Black and transparent pixels are outside. If no page has any, the first color is, unless it is
    the only one in use.
    """
    has_other_colors = False
    for picture in pictures:
        transparent = picture.alpha is not None and not picture.alpha.all()
        if transparent or is_color(picture.pixels, 0).any():
            return False
        has_other_colors |= not is_color(picture.pixels, picture.first_color).all()
    return has_other_colors


def _cleared(values: Array, outside: Array) -> Array:
    values = values.copy()
    values[outside] = 0
    return values


def with_intensity(values: Array, opacity: Array | None) -> tuple[Array, Array]:
    """Return a plane's intensity, scaled by its opacity, and its values."""
    return mask_intensity(values) if opacity is None else mask_intensity(values) * opacity, values
