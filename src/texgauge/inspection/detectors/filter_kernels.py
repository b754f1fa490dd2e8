"""The compiled filters of `filters`, and their largest response in each cell of a pyramid level.

A response is a difference in CIELAB divided by the lightness around it, so that shading and
exposure hardly change it. Pixels outside the region are NaN, as is each response that touches one.

A tile is copied, with a margin, into flat planes, where a neighbor is a fixed step away. Indices
are unsigned, since a test for negative ones would keep the loops from vectorizing. For the same
reason responses are first gathered by column, in *lanes*.
"""

from typing import Any

import numpy as np

from texgauge.core import parallel
from texgauge.core.jit import kernel
from texgauge.core.types import Array

#: The kind of defect that each filter finds. The five for lines come at 0°, 45°, 90° and 135°.
FILTERS = (
    *("dark spot", "light spot", "rough patch", "smooth patch", "colored spot", "mottled patch"),
    *("dark mark", "light mark", "dark line", "light line", "edge") * 4,
)
#: The radius of the longest filter, in pixels.
RADIUS = 6

#: This many filters have no direction, and this many have each of the four.
_SPOTS, _LINES = 6, 5
#: The planes of a tile of this size stay in the cache.
_ROWS, _COLS = 64, 256
_WIDTH = _COLS + 2 * RADIUS
#: The index of a tile's first pixel. One spare row keeps every step within the plane.
_START = (RADIUS + 1) * _WIDTH + RADIUS
_F = np.float32

# These three were chosen with the filters' constants in `parameters`, but are compiled in.
#: This is added to L, so that noise in black does not count as contrast.
_FLARE = _F(5)
#: This is a difference in L that 8 bits cannot hold.
_FAINT = _F(0.1)
#: A highlight this light has lost its texture in the camera.
_CLIPPED = _F(95)


def max_responses(planes: Array, cell: int) -> tuple[Array, Array]:
    """Filter ``(3, rows, cols)`` float32 CIELAB; `cell` is a power of 2 up to 256.

    Returns each filter's largest response in every square of `cell` pixels, and its mean magnitude
    over the image. The former is ``(filters, rows / cell, cols / cell)``: at least 0, or −1 where
    the filter has no response.
    """
    rows, cols = planes.shape[1:]
    maxima = np.empty((len(FILTERS), -(-rows // cell), -(-cols // cell)), _F)

    def filter_strip(strip: tuple[int, int]) -> Array:
        top, bottom = strip
        work = np.empty((8, (bottom - top + 2 * RADIUS + 2) * _WIDTH), _F)
        lanes, sums = np.empty(3 * _SPOTS * _COLS, _F), np.zeros((2, len(FILTERS)))
        _filter_strip(planes, top, bottom, cell, work, lanes, maxima, sums)
        return sums

    sums = parallel.map_blocks(filter_strip, parallel.spans(rows, max(_ROWS, cell)))
    total, count = np.sum(sums, axis=0)
    return maxima, total / np.maximum(count, 1)


@kernel
def _filter_strip(
    planes: Array,
    top: int,
    bottom: int,
    cell: int,
    work: Array,
    lanes: Array,
    maxima: Array,
    sums: Array,
) -> None:
    """Fill a strip of `maxima`, and add each filter's magnitudes and their count to `sums`."""
    rows = bottom - top
    light, a, b, around = work[0], work[1], work[2], work[3]
    rough, mottle, short, long = work[4], work[5], work[6], work[7]
    for left in range(0, planes.shape[2], _COLS):
        cols = min(_COLS, planes.shape[2] - left)
        _copy_tile(planes, top, bottom, left, work)
        # Numba would compile a kernel again for each constant that it is called with.
        _mean_of_three(light, np.int64(1), short)
        _mean_of_three(short, np.int64(_WIDTH), around)
        _grain(light, light, rough, short)
        _grain(a, b, mottle, short)
        # Pass 0 is for the spots and patches, and each of the others for lines in one direction.
        for direction in range(5):
            first = _SPOTS + (direction - 1) * _LINES if direction else 0
            count = _LINES if direction else _SPOTS
            along = (0, 1, _WIDTH - 1, _WIDTH, _WIDTH + 1)[direction]
            across = (0, _WIDTH, _WIDTH + 1, 1, _WIDTH - 1)[direction]
            if direction:
                _mean_of_three(light, along, short)
                _mean_of_three(short, 3 * along, long)
            for lane in range(len(lanes)):
                lanes[lane] = -1 if lane < _SPOTS * _COLS else 0
            for row in range(rows):
                start = _START + row * _WIDTH
                if direction:
                    _lines(short, long, around, start, across, cols, lanes)
                else:
                    _spots(light, around, start, cols, lanes)
                    _patches(a, b, rough, mottle, around, start, cols, lanes)
                if (row + 1) % cell == 0 or row + 1 == rows:
                    _pool(lanes, cols, cell, maxima[first : first + count], top + row, left)
            for number in range(count):
                for kind in range(2):
                    total = _F(0)
                    for col in range(cols):
                        total += _at(lanes, ((kind + 1) * _SPOTS + number) * _COLS + col)
                    sums[kind, first + number] += total


@kernel
def _copy_tile(planes: Array, top: int, bottom: int, left: int, work: Array) -> None:
    """Copy a tile and its margin into the first three planes of `work`, with NaN all around."""
    low, high = max(left - RADIUS, 0), min(left + _COLS + RADIUS, planes.shape[2])
    for channel in range(3):
        for at in range(work.shape[1]):
            work[channel, at] = np.nan
        for row in range(max(top - RADIUS, 0), min(bottom + RADIUS, planes.shape[1])):
            start = _START + (row - top) * _WIDTH + low - left
            for col in range(high - low):
                work[channel, np.uint64(start + col)] = planes[channel, row, np.uint64(low + col)]


@kernel
def _mean_of_three(plane: Array, step: int | np.int64, out: Array) -> None:
    """Write the mean of each value and the two that are `step` away from it."""
    for at in range(step):
        out[at] = out[np.uint64(len(plane) - step + at)] = np.nan
    for at in range(step, len(plane) - step):
        total = _at(plane, at - step) + _at(plane, at) + _at(plane, at + step)
        out[np.uint64(at)] = total * _F(1 / 3)


@kernel
def _grain(plane1: Array, plane2: Array, out: Array, work: Array) -> None:
    """Write the magnitude of the Laplacian, averaged over two planes and over 9 × 9 pixels."""
    for at in range(_WIDTH):
        out[at] = out[np.uint64(len(out) - _WIDTH + at)] = np.nan
    for at in range(_WIDTH, len(out) - _WIDTH):
        both = abs(_laplacian(plane1, at)) + abs(_laplacian(plane2, at))
        out[np.uint64(at)] = both * _F(0.5)
    for step in (1, 3):
        _mean_of_three(out, step, work)
        _mean_of_three(work, step * _WIDTH, out)


@kernel
def _spots(light: Array, around: Array, start: int, cols: int, lanes: Array) -> None:
    """Filter a row for spots, which differ from all of the eight pixels that are two steps away."""
    for col in range(cols):
        at = start + col
        p, q, r, s, t, u, v, w = _ring(light, at)
        # `min` and `max` may drop a NaN, which the product with 0 brings back.
        center = _at(light, at) + _F(0) * (((p + q) + (r + s)) + ((t + u) + (v + w)))
        weight = _weight(around, at)
        _record(lanes, col, (min(p, q, r, s, t, u, v, w) - center) * weight)
        _record(lanes, col + _COLS, (center - max(p, q, r, s, t, u, v, w)) * weight)


@kernel
def _patches(
    a: Array,
    b: Array,
    rough: Array,
    mottle: Array,
    around: Array,
    start: int,
    cols: int,
    lanes: Array,
) -> None:
    """Filter a row for rough and smooth patches, colored spots and mottled patches."""
    for col in range(cols):
        at = start + col
        weight, textured = _weight(around, at), _F(1) if _at(around, at) < _CLIPPED else _F(0)
        red, yellow = _less_ring_mean(a, at), _less_ring_mean(b, at)
        _record(lanes, col + 2 * _COLS, _at(rough, at) * weight)
        _record(lanes, col + 3 * _COLS, textured / ((_at(rough, at) + _FAINT) * weight))
        _record(lanes, col + 4 * _COLS, np.sqrt(red * red + yellow * yellow) * weight)
        _record(lanes, col + 5 * _COLS, _at(mottle, at) * weight)


@kernel
def _lines(
    short: Array, long: Array, around: Array, start: int, across: int, cols: int, lanes: Array
) -> None:
    """Filter a row for marks, lines and edges, from the means along 3 and along 9 pixels.

    A mark or a line differs from both of its sides, and at an edge the sides differ.
    """
    for col in range(cols):
        at = start + col
        weight = _weight(around, at)
        bend = _at(short, at - across) + _at(short, at + across) - _F(2) * _at(short, at)
        side1, side2 = _at(long, at - 2 * across), _at(long, at + 2 * across)
        center = _at(long, at) + _F(0) * (side1 + side2)
        edge = abs(_at(long, at - across) - _at(long, at + across))
        _record(lanes, col, bend * weight)
        _record(lanes, col + _COLS, -bend * weight)
        _record(lanes, col + 2 * _COLS, (min(side1, side2) - center) * weight)
        _record(lanes, col + 3 * _COLS, (center - max(side1, side2)) * weight)
        _record(lanes, col + 4 * _COLS, edge * weight)


@kernel
def _pool(lanes: Array, cols: int, cell: int, maxima: Array, row: int, left: int) -> None:
    """Move the largest responses of the cells that end in `row` from the lanes to `maxima`."""
    cell_row, first_cell = np.uint64(row // cell), left // cell
    for number in range(len(maxima)):
        for col in range(-(-cols // cell)):
            largest = _F(-1)
            for lane in range(cell):
                largest = max(largest, _at(lanes, number * _COLS + col * cell + lane))
            maxima[number, cell_row, np.uint64(first_cell + col)] = largest
        for col in range(cols):
            lanes[np.uint64(number * _COLS + col)] = -1


# The helpers below are compiled once each and then inlined by LLVM, which is quicker than having
# Numba inline them at every call.


@kernel
def _record(lanes: Array, lane: int, response: float) -> None:
    """Take a response into its three lanes: the maximum, the sum of magnitudes, and the count."""
    maximum = np.uint64(lane)
    total = np.uint64(lane + _SPOTS * _COLS)
    count = np.uint64(lane + 2 * _SPOTS * _COLS)
    known = response == response
    lanes[total] += abs(response) if known else _F(0)
    lanes[count] += _F(1) if known else _F(0)
    value = _F(0) if response < 0 else response
    lanes[maximum] = value if value > lanes[maximum] else lanes[maximum]


@kernel
def _at(plane: Array, at: int | np.int64) -> Any:
    return plane[np.uint64(at)]


@kernel
def _weight(around: Array, at: int) -> Any:
    level = _at(around, at)
    return _F(1) / ((_F(0) if level < 0 else level) + _FLARE)


@kernel
def _laplacian(plane: Array, at: int) -> Any:
    sides = _at(plane, at - 1) + _at(plane, at + 1)
    return sides + (_at(plane, at - _WIDTH) + _at(plane, at + _WIDTH)) - _F(4) * _at(plane, at)


@kernel
def _ring(plane: Array, at: int) -> Any:
    above, below = at - 2 * _WIDTH, at + 2 * _WIDTH
    return (
        _at(plane, above - 2), _at(plane, above), _at(plane, above + 2),
        _at(plane, at - 2), _at(plane, at + 2),
        _at(plane, below - 2), _at(plane, below), _at(plane, below + 2),
    )  # fmt: skip


@kernel
def _less_ring_mean(plane: Array, at: int) -> Any:
    p, q, r, s, t, u, v, w = _ring(plane, at)
    return _at(plane, at) - (((p + q) + (r + s)) + ((t + u) + (v + w))) * _F(1 / 8)
