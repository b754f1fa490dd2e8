"""Read the values of a mask file: zero outside, and a label or an intensity inside."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np

from texgauge.core.regions import is_color
from texgauge.core.types import Array
from texgauge.io.files import ImageFile
from texgauge.io.model import Picture

#: Floats this close to whole numbers are taken for labels.
_LABEL_ATOL = 1e-3


class MaskFile(ImageFile):
    """An image file that is read as a mask."""

    #: Whether the page read last is stored as a JPEG.
    lossy = False

    def values(self, page: int) -> tuple[Array, Array | None]:
        """Return a page's values, gray or color, and its opacity from 0 to 1 if it has alpha."""
        picture = self.read(page)
        self.lossy = picture.lossy
        values = picture.pixels if picture.codes is None else picture.codes
        if picture.codes is None and picture.first_color is not None:
            values = self._without_background(picture)
        if values.dtype.kind == "f":
            values = _round_labels(np.nan_to_num(values))
        if picture.excluded is not None:
            values = _cleared(values, picture.excluded)
        if picture.alpha is None:
            return values, None
        return values, picture.alpha / np.float32(picture.alpha.max() or 1)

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


def _round_labels(values: Array) -> Array:
    """Round labels that a file's scale factor has moved slightly off their whole numbers."""
    rounded = np.rint(values)
    close = np.abs(values - rounded).max() <= max(_LABEL_ATOL, 2e-5 * np.abs(rounded).max())
    return rounded if close and rounded.any() else values
