"""One step up a pyramid of 2 × 2 means. An odd last row or column is dropped."""

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.types import Array


@kernel
def halved(planes: Array) -> Array:
    """The means of ``(channels, rows, cols)`` floats, in their type."""
    result = np.empty((len(planes), planes.shape[1] // 2, planes.shape[2] // 2), planes.dtype)
    quarter = planes.dtype.type(0.25)
    for channel in range(len(planes)):
        for row in range(result.shape[1]):
            above, below = planes[channel, 2 * row], planes[channel, 2 * row + 1]
            for col in range(result.shape[2]):
                # Summed along the diagonals, so that a turn or a mirror changes no bit.
                falling = above[2 * col] + below[2 * col + 1]
                rising = above[2 * col + 1] + below[2 * col]
                result[channel, row, col] = (falling + rising) * quarter
    return result


def halved_region(inside: Array) -> Array:
    """Where all four pixels are inside."""
    rows = inside[:-1:2] & inside[1::2]
    return np.asarray(rows[:, :-1:2] & rows[:, 1::2])
