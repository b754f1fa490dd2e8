"""The values of a mask file: zero outside, and a label or a height inside."""

from functools import cached_property

import numpy as np

from texgauge.core.regions import is_color
from texgauge.core.types import Array
from texgauge.io.files import ImageFile
from texgauge.io.model import Picture

_ROUNDING = 1e-3


class MaskFile(ImageFile):
    """An image file that is read as a mask."""

    #: Whether the page read last is stored as a JPEG.
    lossy = False

    def values(self, page: int) -> tuple[Array, Array | None]:
        """A page's values, gray or color, and its opacity from 0 to 1 if it has alpha."""
        picture = self.read(page)
        self.lossy = picture.lossy
        values = picture.pixels if picture.codes is None else picture.codes
        if picture.codes is None and picture.first_color is not None:
            values = self._without_background(picture)
        if values.dtype.kind == "f":
            values = _whole(np.nan_to_num(values))
        if picture.excluded is not None:
            values = _cleared(values, picture.excluded)
        if picture.alpha is None:
            return values, None
        return values, picture.alpha / np.float32(picture.alpha.max() or 1)

    def _without_background(self, picture: Picture) -> Array:
        """In a palette black is outside. If no page uses black, index 0 is, unless it is alone."""
        if self.pages == 1:
            first_is_outside = _survey(picture) == (False, True)
        else:
            first_is_outside = self._stack_survey == (False, True)
        pixels = picture.pixels
        return (
            _cleared(pixels, is_color(pixels, picture.first_color)) if first_is_outside else pixels
        )

    @cached_property
    def _stack_survey(self) -> tuple[bool, bool]:
        others = False
        for page in range(self.pages):
            black, more = _survey(self.read(page))
            others |= more
            if black:
                return True, others
        return False, others


def _survey(picture: Picture) -> tuple[bool, bool]:
    """Whether any of a page is black or clear, and whether any has another color than index 0."""
    outside = is_color(picture.pixels, 0).any() or (
        picture.alpha is not None and not picture.alpha.all()
    )
    return bool(outside), not is_color(picture.pixels, picture.first_color).all()


def _cleared(values: Array, outside: Array) -> Array:
    values = values.copy()
    values[outside] = 0
    return values


def _whole(values: Array) -> Array:
    """Labels that a file's scale factor has moved off their whole numbers, put back."""
    rounded = np.rint(values)
    close = np.abs(values - rounded).max() <= max(_ROUNDING, 2e-5 * np.abs(rounded).max())
    return rounded if close and rounded.any() else values
