"""Interpret the TIFFs of Zeiss's electron microscopes: the pixel size, and what is drawn on them.

Their header does not say where the information bar is, so it is found in the pixels.
"""

from typing import Any

import numpy as np

from texgauge.core.types import Array

#: The plain "Pixel Size" is that of a picture this wide, however many pixels were stored.
_SCREEN_WIDTH = 1024
#: The bar lies within this lowest share of the rows, and its background fills the lowest 5 %.
_BAR_SEARCHED, _BAR_LOWEST = 0.25, 0.05
#: The share of the rows that is allowed for the bar's frame, above and below its background.
_FRAME = 1 / 64
#: One value fills at least these shares of a plain row of the bar, and of a row with text.
_PLAIN_ROW, _TEXT_ROW = 0.8, 0.4


def pixel_size(header: dict[str, Any], width: int) -> tuple[float | None, str | None]:
    """Return the size of a stored pixel and its unit, from tifffile's ``sem_metadata``."""
    factors = {
        "ap_image_pixel_size": 1,
        "ap_width": 1 / width,
        "ap_pixel_size": _SCREEN_WIDTH / width,
    }
    for name, factor in factors.items():
        match header.get(name):
            case (_, int(size) | float(size), str(unit)):
                return size * factor, unit
    return None, None


def annotation_codes(colormap: Array | None) -> Array | None:
    """Return which entries of a gray palette are set aside for drawing, or None for any other."""
    if colormap is None:
        return None
    reserved = (colormap >> 8 != np.arange(colormap.shape[1])).any(axis=0)
    return np.asarray(reserved) if reserved.mean() < 0.25 else None


def drawn_area(stored: Array, colormap: Array | None) -> Array | None:
    """Return where the bar and the annotations are in ``(rows, cols, n)`` stored values."""
    plane, codes = stored[..., 0], annotation_codes(colormap)
    drawn = np.zeros(plane.shape, bool) if codes is None else codes[plane]
    drawn[_top_of_bar(plane) :] = True
    return drawn if drawn.any() else None


def _top_of_bar(plane: Array) -> int:
    """Return the first row of the bar, or the number of rows if there is none.

    The bar has a background of one value, which begins at a straight edge and reaches the bottom.
    """
    rows = len(plane)
    frame, first = max(round(rows * _FRAME), 1), int(rows * (1 - _BAR_SEARCHED))
    values, counts = np.unique(plane[int(rows * (1 - _BAR_LOWEST)) :], return_counts=True)
    searched = plane[first : rows - frame]
    background = (searched == values[counts.argmax()]).mean(axis=1)
    is_line = (searched == np.median(searched, axis=1, keepdims=True)).mean(axis=1) > _PLAIN_ROW
    in_bar = is_line | (background > _TEXT_ROW)
    for row in range(1, len(searched)):
        is_edge = background[row] > _PLAIN_ROW and background[row - 1] < _TEXT_ROW
        if is_edge and in_bar[row:].all():
            return first + row - frame
    return rows
