"""Downsample by 2 × 2 means, for image pyramids. An odd last row or column is dropped."""

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.types import Array


def downsample(planes: Array) -> Array:
    """Return the 2 × 2 block means of ``(channels, rows, cols)`` floats, in the same type."""
    channels, rows, cols = planes.shape
    result = np.empty((channels, rows // 2, cols // 2), planes.dtype)
    _block_means(planes, result)
    return result


@kernel
def _block_means(planes: Array, result: Array) -> None:
    quarter = planes.dtype.type(0.25)
    for channel in range(planes.shape[0]):
        for row in range(result.shape[1]):
            above, below = planes[channel, 2 * row], planes[channel, 2 * row + 1]
            for col in range(result.shape[2]):
                # Summing along the diagonals gives the same bits after a rotation or a flip.
                falling = above[2 * col] + below[2 * col + 1]
                rising = above[2 * col + 1] + below[2 * col]
                result[channel, row, col] = (falling + rising) * quarter


def halved_region(inside: Array) -> Array:
    """Downsample a mask: a block is inside if all its four pixels are."""
    rows = inside[:-1:2] & inside[1::2]
    return np.asarray(rows[:, :-1:2] & rows[:, 1::2])
