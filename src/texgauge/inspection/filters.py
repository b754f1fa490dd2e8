"""The filters of the local test, and their strongest response in each cell of one pyramid level.

A response is a difference in CIELAB divided by the lightness around it, so that shading and
exposure hardly change it. Pixels outside the region are NaN, as is each response that touches one.
"""

from collections.abc import Iterator
from functools import reduce
from itertools import product

import numpy as np

from texgauge.core import threads
from texgauge.core.jit import kernel
from texgauge.core.types import Array

#: One step along a line at 0°, 45°, 90° and 135°, in rows and columns.
_DIRECTIONS = ((0, 1), (-1, 1), (1, 0), (1, 1))
_ALONG_A_LINE = ("dark mark", "light mark", "dark line", "light line", "edge")
#: What each filter finds, in the order of `_responses`.
FILTERS = (
    *("dark spot", "light spot"),
    *_ALONG_A_LINE * len(_DIRECTIONS),
    *("rough patch", "smooth patch", "colored spot", "mottled patch"),
)

_MARGIN = 6  # the reach of the longest filter
_TILE = (64, 256)  # its planes stay in cache
_FLARE = 5.0  # added to L, so that noise in black is not contrast
_FAINT = 0.1  # a difference in L that 8 bits cannot hold
_CLIPPED = 95.0  # a highlight this light has lost its texture in the camera


def strongest(planes: Array, cell: int) -> tuple[Array, Array]:
    """Filter ``(3, rows, cols)`` float32 CIELAB.

    Returns each filter's largest response, at least 0, in every square of `cell` pixels, as
    ``(filters, rows / cell, cols / cell)`` with −1 where it has none; and its mean magnitude.
    """
    rows, cols = planes.shape[1:]
    tops = np.empty((len(FILTERS), -(-rows // cell), -(-cols // cell)), np.float32)

    def filter_tile(tile: tuple[tuple[int, int], ...]) -> Array:
        (top, bottom), (left, right) = tile
        width = right - left + 2 * _MARGIN
        # A row more on each side, so that every shift of the flattened tile stays within it.
        padded = np.full((3, bottom - top + 2 * _MARGIN + 2, width), np.nan, np.float32)
        row, col = max(top - _MARGIN, 0), max(left - _MARGIN, 0)
        known = planes[:, row : bottom + _MARGIN, col : right + _MARGIN]
        place = padded[:, row - top + _MARGIN + 1 :, col - left + _MARGIN :]
        place[:, : known.shape[1], : known.shape[2]] = known
        cells = tops[:, top // cell : -(-bottom // cell), left // cell : -(-right // cell)]
        responses = _responses(padded.reshape(3, -1), width, (bottom - top) * width)
        found, sums = np.empty(cells.shape, np.float32), np.empty((len(FILTERS), 2))
        for number, (response, weight) in enumerate(responses):
            sums[number] = _pool(response, weight, width, cell, found[number])
        cells[...] = found
        return sums

    sides = (threads.spans(n, max(side, cell)) for n, side in zip((rows, cols), _TILE, strict=True))
    total, count = np.sum(threads.map_blocks(filter_tile, list(product(*sides))), axis=0).T
    return tops, total / np.maximum(count, 1)


def _responses(planes: Array, width: int, size: int) -> Iterator[tuple[Array, Array]]:
    """Each filter's response and its weight, over the middle `size` values of flattened planes."""

    def at(plane: Array, shift: int = 0, length: int = size) -> Array:
        start = (len(plane) - length) // 2 + shift
        return plane[start : start + length]

    def three(plane: Array, step: int) -> Array:
        """Sums of three values that are `step` apart."""
        step = abs(step)
        return np.asarray(plane[: -2 * step] + plane[step:-step] + plane[2 * step :])

    def square(plane: Array, step: int = 1) -> Array:
        return three(three(plane, step), step * width)

    def grain(plane: Array) -> Array:
        """The magnitude of the Laplacian."""
        length = len(plane) - 2 * width
        cross = three(plane, width) + at(three(plane, 1), 0, length)
        return np.asarray(np.abs(cross - 6 * at(plane, 0, length)))

    lightness, green_red, blue_yellow = planes
    around = at(square(lightness)) / 9
    level = np.maximum(around, 0) + _FLARE
    weight = 1 / level
    third, ninth = weight / 3, weight / 9
    steps = [down * width + right for down, right in _DIRECTIONS]
    ring = [2 * sign * step for step in steps for sign in (1, -1)]

    neighbors = [at(lightness, shift) for shift in ring]
    yield reduce(np.minimum, neighbors) - at(lightness), weight
    yield at(lightness) - reduce(np.maximum, neighbors), weight
    for along, across in zip(steps, steps[2:] + steps[:2], strict=True):
        short = three(lightness, along)
        long = three(short, 3 * along)
        bend = at(short, across) + at(short, -across) - 2 * at(short)
        yield bend, third
        yield -bend, third
        sides = at(long, 2 * across), at(long, -2 * across)
        yield np.minimum(*sides) - at(long), ninth  # a line differs from both sides; an edge not
        yield at(long) - np.maximum(*sides), ninth
        yield np.abs(at(long, across) - at(long, -across)), ninth
    rough = at(square(square(grain(lightness)), 3)) / 81
    yield rough, weight
    yield (around < _CLIPPED) / (rough + _FAINT), level
    a, b = (
        8 * at(plane) - reduce(np.add, (at(plane, shift) for shift in ring))
        for plane in (green_red, blue_yellow)
    )
    yield np.sqrt(a * a + b * b), weight / 8
    yield at(square(square(grain(green_red) + grain(blue_yellow)), 3)), weight / 81


@kernel
def _pool(
    response: Array, weight: Array, width: int, cell: int, tops: Array
) -> tuple[float, float]:
    """Fill `tops` from rows of `width` with a margin; return the sum and count of magnitudes."""
    rows, cols = len(response) // width, width - 2 * _MARGIN
    zero, one = np.float32(0), np.float32(1)
    best = np.empty(cols, np.float32)
    sums, counts = np.zeros(cols, np.float32), np.zeros(cols, np.float32)
    for first in range(0, rows, cell):
        best[:] = -1
        for row in range(first, min(first + cell, rows)):
            for col in range(cols):
                at = np.uint64(row * width + _MARGIN + col)  # unsigned, so that this vectorizes
                value = response[at] * weight[at]
                known = value == value
                sums[col] += abs(value) if known else zero
                counts[col] += one if known else zero
                value = zero if value < zero else value
                best[col] = value if value > best[col] else best[col]
        for col in range(tops.shape[1]):
            top = -one
            for k in range(np.uint64(col * cell), np.uint64(min(col * cell + cell, cols))):
                top = best[k] if best[k] > top else top
            tops[first // cell, col] = top
    return sums.astype(np.float64).sum(), counts.astype(np.float64).sum()
