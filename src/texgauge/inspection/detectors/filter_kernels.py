"""The fixed filters, and their strongest response in each cell of one pyramid level.

A response is a difference in CIELAB divided by the lightness around it, so that shading and
exposure hardly change it. Pixels outside the region are NaN, as is each response that touches one.

A tile is copied, with a margin, into flat planes, where a neighbor is a fixed step away. Indices
are unsigned, since a test for negative ones would keep the loops from vectorizing.
"""

from typing import Any

import numpy as np

from texgauge.core import parallel
from texgauge.core.jit import inline, kernel
from texgauge.core.types import Array

#: What each filter finds. The five for lines come at 0°, 45°, 90° and 135°.
FILTERS = (
    *("dark spot", "light spot", "rough patch", "smooth patch", "colored spot", "mottled patch"),
    *("dark mark", "light mark", "dark line", "light line", "edge") * 4,
)
MARGIN = 6  # the reach of the longest filter

_COUNT, _SPOTS, _LINES = len(FILTERS), 6, 5
_ROWS, _COLS = 64, 256  # of a tile, whose planes stay in cache
_WIDTH = _COLS + 2 * MARGIN
_START = (MARGIN + 1) * _WIDTH + MARGIN  # a row more, so that no step leaves the plane
_FLARE = np.float32(5)  # added to L, so that noise in black is not contrast
_FAINT = np.float32(0.1)  # a difference in L that 8 bits cannot hold
_CLIPPED = np.float32(95)  # a highlight this light has lost its texture in the camera
_F = np.float32


def strongest(planes: Array, cell: int) -> tuple[Array, Array]:
    """Filter ``(3, rows, cols)`` float32 CIELAB; `cell` is a power of 2 up to 256.

    Returns each filter's largest response, at least 0, in every square of `cell` pixels, as
    ``(filters, rows / cell, cols / cell)`` with −1 where it has none; and its mean magnitude.
    """
    rows, cols = planes.shape[1:]
    tops = np.empty((_COUNT, -(-rows // cell), -(-cols // cell)), np.float32)
    strips = parallel.spans(rows, max(_ROWS, cell))
    sums = parallel.map_blocks(lambda strip: _filter_strip(planes, *strip, cell, tops), strips)
    total, count = np.sum(sums, axis=0)
    return tops, total / np.maximum(count, 1)


@kernel
def _filter_strip(planes: Array, top: int, bottom: int, cell: int, tops: Array) -> Array:
    """Fill the strip's part of `tops`; return each filter's sum of magnitudes, and their count."""
    sums = np.zeros((2, _COUNT))
    rows = bottom - top
    work = np.empty((8, (rows + 2 * MARGIN + 2) * _WIDTH), np.float32)
    light, a, b, around, rough, mottle, short, long = (
        work[0], work[1], work[2], work[3], work[4], work[5], work[6], work[7]
    )  # fmt: skip
    lanes = np.empty(_SPOTS * 3 * _COLS, np.float32)
    for left in range(0, planes.shape[2], _COLS):
        cols = min(_COLS, planes.shape[2] - left)
        _copy_tile(planes, top, bottom, left, work)
        _three(light, 1, short)
        _three(short, _WIDTH, around)
        _grain(light, light, rough, short)
        _grain(a, b, mottle, short)
        for turn in range(5):  # the spots and patches, then the lines in each direction
            first, count = (_SPOTS + (turn - 1) * _LINES, _LINES) if turn else (0, _SPOTS)
            along = (0, 1, _WIDTH - 1, _WIDTH, _WIDTH + 1)[turn]
            across = (0, _WIDTH, _WIDTH + 1, 1, _WIDTH - 1)[turn]
            if turn:
                _three(light, along, short)
                _three(short, 3 * along, long)
            lanes[:] = 0
            lanes[: _SPOTS * _COLS] = -1
            for row in range(rows):
                start = _START + row * _WIDTH
                if turn:
                    _lines(short, long, around, start, across, cols, lanes)
                else:
                    _spots(light, around, start, cols, lanes)
                    _patches(a, b, rough, mottle, around, start, cols, lanes)
                if (row + 1) % cell == 0 or row + 1 == rows:
                    _pool(lanes, cols, cell, tops[first : first + count, (top + row) // cell], left)
            for number in range(count):
                for kind in range(2):
                    at = ((kind + 1) * _SPOTS + number) * _COLS
                    sums[kind, first + number] += lanes[at : at + cols].sum()
    return sums


@kernel
def _copy_tile(planes: Array, top: int, bottom: int, left: int, work: Array) -> None:
    low, high = max(left - MARGIN, 0), min(left + _COLS + MARGIN, planes.shape[2])
    for channel in range(3):
        work[channel] = np.nan
        for row in range(max(top - MARGIN, 0), min(bottom + MARGIN, planes.shape[1])):
            start = _START + (row - top) * _WIDTH + low - left
            for col in range(high - low):
                work[channel, np.uint64(start + col)] = planes[channel, row, np.uint64(low + col)]


@kernel
def _three(plane: Array, step: int, means: Array) -> None:
    """Means of three values that are `step` apart."""
    means[:step] = means[len(plane) - step :] = np.nan
    for at in range(step, len(plane) - step):
        total = _at(plane, at - step) + _at(plane, at) + _at(plane, at + step)
        means[np.uint64(at)] = total * _F(1 / 3)


@kernel
def _grain(first: Array, second: Array, means: Array, spare: Array) -> None:
    """The magnitude of the Laplacian, averaged over two planes and over 9 × 9 pixels."""
    means[:_WIDTH] = means[len(means) - _WIDTH :] = np.nan
    for at in range(_WIDTH, len(means) - _WIDTH):
        both = abs(_laplacian(first, at)) + abs(_laplacian(second, at))
        means[np.uint64(at)] = both * _F(0.5)
    for step in (1, 3):
        _three(means, step, spare)
        _three(spare, step * _WIDTH, means)


@kernel
def _spots(light: Array, around: Array, start: int, cols: int, lanes: Array) -> None:
    """A spot differs from all of the eight pixels that are two steps away."""
    for col in range(cols):
        at = start + col
        p, q, r, s, t, u, v, w = _ring(light, at)
        # `min` and `max` may drop a NaN, which the product with 0 brings back.
        center = _at(light, at) + _F(0) * (((p + q) + (r + s)) + ((t + u) + (v + w)))
        weight = _weight(around, at)
        _keep(lanes, 0, col, (min(p, q, r, s, t, u, v, w) - center) * weight)
        _keep(lanes, 1, col, (center - max(p, q, r, s, t, u, v, w)) * weight)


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
    for col in range(cols):
        at = start + col
        weight, textured = _weight(around, at), _F(1) if _at(around, at) < _CLIPPED else _F(0)
        red, yellow = _off_ring(a, at), _off_ring(b, at)
        _keep(lanes, 2, col, _at(rough, at) * weight)
        _keep(lanes, 3, col, textured / ((_at(rough, at) + _FAINT) * weight))
        _keep(lanes, 4, col, np.sqrt(red * red + yellow * yellow) * weight)
        _keep(lanes, 5, col, _at(mottle, at) * weight)


@kernel
def _lines(
    short: Array, long: Array, around: Array, start: int, across: int, cols: int, lanes: Array
) -> None:
    """From means along 3 and along 9 pixels. A line differs from both sides, and an edge not."""
    for col in range(cols):
        at = start + col
        weight = _weight(around, at)
        bend = _at(short, at - across) + _at(short, at + across) - _F(2) * _at(short, at)
        one, other = _at(long, at - 2 * across), _at(long, at + 2 * across)
        center = _at(long, at) + _F(0) * (one + other)
        _keep(lanes, 0, col, bend * weight)
        _keep(lanes, 1, col, -bend * weight)
        _keep(lanes, 2, col, (min(one, other) - center) * weight)
        _keep(lanes, 3, col, (center - max(one, other)) * weight)
        _keep(lanes, 4, col, abs(_at(long, at - across) - _at(long, at + across)) * weight)


@kernel
def _pool(lanes: Array, cols: int, cell: int, tops: Array, left: int) -> None:
    """Move the largest responses of a finished row of cells from the lanes to `tops`."""
    for number in range(len(tops)):
        for col in range(-(-cols // cell)):
            top = _F(-1)
            for lane in range(cell):
                top = max(top, _at(lanes, number * _COLS + col * cell + lane))
            tops[number, np.uint64(left // cell + col)] = top
    lanes[: _SPOTS * _COLS] = -1


@inline
def _keep(lanes: Array, number: int, col: int, response: float) -> None:
    """A column has three lanes for each filter: its largest response, their sum, their count."""
    best = np.uint64(number * _COLS + col)
    total = np.uint64((_SPOTS + number) * _COLS + col)
    count = np.uint64((2 * _SPOTS + number) * _COLS + col)
    known = response == response
    lanes[total] += abs(response) if known else _F(0)
    lanes[count] += _F(1) if known else _F(0)
    value = _F(0) if response < 0 else response
    lanes[best] = value if value > lanes[best] else lanes[best]


@inline
def _at(plane: Array, at: int) -> Any:
    return plane[np.uint64(at)]


@inline
def _weight(around: Array, at: int) -> Any:
    level = _at(around, at)
    return _F(1) / ((_F(0) if level < 0 else level) + _FLARE)


@inline
def _laplacian(plane: Array, at: int) -> Any:
    sides = _at(plane, at - 1) + _at(plane, at + 1)
    return sides + (_at(plane, at - _WIDTH) + _at(plane, at + _WIDTH)) - _F(4) * _at(plane, at)


@inline
def _ring(plane: Array, at: int) -> Any:
    above, below = at - 2 * _WIDTH, at + 2 * _WIDTH
    return (
        _at(plane, above - 2), _at(plane, above), _at(plane, above + 2),
        _at(plane, at - 2), _at(plane, at + 2),
        _at(plane, below - 2), _at(plane, below), _at(plane, below + 2),
    )  # fmt: skip


@inline
def _off_ring(plane: Array, at: int) -> Any:
    p, q, r, s, t, u, v, w = _ring(plane, at)
    return _at(plane, at) - (((p + q) + (r + s)) + ((t + u) + (v + w))) * _F(1 / 8)
