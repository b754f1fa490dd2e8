"""What the pixels of each window along a band are like."""

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.types import Array
from texgauge.entropy.kernels.grid import extent, find_grid


@kernel
def facts_row(values: Array, inside: Array, width: int, step: int) -> Array:
    """Rows of the lowest and highest value, the mean and the deviation; NaN for an empty window."""
    columns = np.zeros((values.shape[1], 5))  # count, low, high, mean, summed squared deviations
    for col, own in enumerate(columns):
        own[1], own[2] = np.inf, -np.inf
        for row in range(len(values)):
            if inside[row, col]:
                value = np.float64(values[row, col])
                own[0], own[1], own[2] = own[0] + 1, min(own[1], value), max(own[2], value)
                own[3] += value
        own[3] /= max(own[0], 1)
        for row in range(len(values)):
            own[4] += inside[row, col] * (values[row, col] - own[3]) ** 2
    out = np.full((4, (values.shape[1] - width) // step + 1), np.nan)
    for place in range(out.shape[1]):
        count = total = squares = 0.0
        low, high, cols = np.inf, -np.inf, range(place * step, place * step + width)
        for col in cols:
            count, total = count + columns[col, 0], total + columns[col, 0] * columns[col, 3]
            low, high = min(low, columns[col, 1]), max(high, columns[col, 2])
        if count:
            for col in cols:
                squares += (
                    columns[col, 4] + columns[col, 0] * (columns[col, 3] - total / count) ** 2
                )
            out[0, place], out[1, place], out[2, place] = low, high, total / count
            out[3, place] = np.sqrt(squares / count) * (high > low)
    return out


@kernel
def grid_row(values: Array, inside: Array, width: int, step: int) -> Array:
    """Whether each window's floats, though not the image's, are whole or lie on an even grid."""
    out, own = (
        np.zeros((values.shape[1] - width) // step + 1, np.bool_),
        np.empty(len(values) * width + 1),
    )
    for place in range(len(out)):
        used = np.uint64(0)
        for row in range(len(values)):
            for col in range(np.uint64(place * step), np.uint64(place * step + width)):
                own[used] = values[row, col]
                used += np.uint64(inside[row, col])
        if used:
            low, high, whole = extent(own[: np.int64(used)])
            out[place] = low < high and (
                whole or find_grid(own[: np.int64(used)], low, high)[0] > 0
            )
    return out


@kernel
def stray_row(values: Array, inside: Array, width: int, step: int, fewest: int) -> Array:
    """Whether each window along a band may have stray pixels.

    That takes a gap, among its outermost values, of over a quarter of the range within them.
    """
    few = max(len(values) * width // 1000, 1) + 1
    # Each column's lowest values, and its highest ones negated, in order.
    ends, counts = np.full((values.shape[1], 2, few), np.inf), np.zeros(values.shape[1], np.int64)
    for row in range(len(values)):
        for col in range(values.shape[1]):
            if inside[row, col]:
                counts[col] += 1
                _insert(ends[col, 0], np.float64(values[row, col]))
                _insert(ends[col, 1], -np.float64(values[row, col]))
    out, own = np.zeros((values.shape[1] - width) // step + 1, np.bool_), np.empty((2, few))
    for place in range(len(out)):
        own[:], count = np.inf, 0
        for col in range(place * step, place * step + width):
            count += counts[col]
            for side in range(2):
                for rank in range(few):
                    if ends[col, side, rank] >= own[side, -1]:
                        break
                    _insert(own[side], ends[col, side, rank])
        bulk = -own[1, -1] - own[0, -1]
        for rank in range(1, few if count >= fewest else 0):
            jump = max(own[0, rank] - own[0, rank - 1], own[1, rank] - own[1, rank - 1])
            out[place] |= 4 * jump > bulk
    return out


@inline
def _insert(ordered: Array, value: float) -> None:
    at = len(ordered) - 1
    if value < ordered[at]:
        while at and ordered[at - 1] > value:
            ordered[at] = ordered[at - 1]
            at -= 1
        ordered[at] = value
