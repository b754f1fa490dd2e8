"""Bands along a region's rim, where a part's edges and shadows are normal, unlike in its middle."""

from functools import lru_cache

import numpy as np

from texgauge.core.types import Array

#: Where the bands end, as shares of the region's width from its left and right edges, and of its
#: height from the top and bottom.
_BANDS = (0.05, 0.1, 0.2)
_WIDTHS = 2 * np.diff([0, *_BANDS, 0.5])
ZONES = len(_WIDTHS) ** 2

#: Each zone gets false alarms in proportion to its area: about three deviations out, a normal tail
#: falls by a factor of e in a third of a deviation.
HANDICAP = -np.log(np.outer(_WIDTHS, _WIDTHS)).ravel() / 3


def zones(inside: Array) -> Array:
    """The zone of each cell. The result may be shared, and must not be changed."""
    return _of_rectangle(inside.shape) if inside.all() else _of_region(inside)


@lru_cache(maxsize=32)
def _of_rectangle(shape: tuple[int, ...]) -> Array:
    return _of_region(np.ones(shape, bool))


def _of_region(inside: Array) -> Array:
    return np.ascontiguousarray(_bands(inside.T).T * len(_WIDTHS) + _bands(inside), np.uint8)


def _bands(inside: Array) -> Array:
    """The band of each cell, by its distance along its row to the end of the region."""
    width = inside.shape[1]
    place = np.arange(width)
    left, right = (
        place - np.maximum.accumulate(np.where(side, -1, place), axis=1)
        for side in (inside, inside[:, ::-1])
    )
    return np.asarray(np.searchsorted(_BANDS, (np.minimum(left, right[:, ::-1]) - 0.5) / width))
