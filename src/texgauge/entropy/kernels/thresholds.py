"""For a tile of windows, count the pairs in each that lie within each of its own limits.

Windows of floats share no bins and no tolerance, so no histogram can be updated from one to the
next. But they share their pairs: the windows that hold a pair form a rectangle. So the tile's pairs
go by in the order of their distances, each adding 1 to its rectangle, and a window's count is read
off when its limit goes by.

Positive floats sort as their bits do. A pair is stored under the leading bits of its distance, as
one word of the remaining 44 and its rectangle, so nothing is rounded.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import LANES, gap, larger, read, total, write, zeros
from texgauge.core.types import Array
from texgauge.entropy.kernels.sorting import sort

#: Windows along a side of a tile: a rectangle is four numbers of 5 bits.
TILE = 32

_REST, _RECTANGLE = 44, 20
_FINE = 10  # more bits by which the pairs under one leading number are ordered
_STRIDE = TILE + LANES
_HELD = 1 << 23  # pairs at once
_KEPT = 1 << 19  # with no more than these between the limits, one visit to the pairs is enough


@inline
def _add(corners: Array, word: Any) -> None:
    """Add 1 to a rectangle, in a table whose sums up to a place are the counts."""
    code = np.int64(word)
    left, right = code & 31, (code >> 5 & 31) + 1
    top, bottom = (code >> 10 & 31) * _STRIDE, ((code >> 15 & 31) + 1) * _STRIDE
    corners[np.uint64(top + left)] += 1
    corners[np.uint64(top + right)] -= 1
    corners[np.uint64(bottom + left)] -= 1
    corners[np.uint64(bottom + right)] += 1


@inline
def _count_at(corners: Array, ones: Array, row: Any, col: Any) -> Any:
    near = far = zeros()
    for line in range(row + 1):
        near, far = (
            near + read(corners, line * _STRIDE),
            far + read(corners, line * _STRIDE + LANES),
        )
    first = TILE - 1 - col
    return total((near & read(ones, first)) + (far & read(ones, first + LANES))) & 0xFFFFFFFF


@inline
def _holding(first: int, last: int, size: int, step: int, windows: int) -> int:
    """The first and the last window that hold two positions, in 10 bits; −1 if none does."""
    low, high = max(last - size + step, 0) // step, min(first // step, windows - 1)
    return low | high << 5 if low <= high else -1


@kernel
def _visit(
    tile: tuple[Array, Array, Array, int],
    layout: tuple[tuple[int, int], tuple[int, int], tuple[int, int], tuple[int, int]],
    leading: tuple[int, int],
    places: Array,
    words: Array,
    cells: Array,
    corners: Array,
) -> None:
    """Go through the pairs whose leading bits are in a range, and count them in `places`.

    Without `cells`, store each in `words` at its place, as a counting sort does. With them, keep as
    many as fit in `words` and `cells` as they come, and add the pairs below the range to `corners`.
    """
    (values, absent, offsets, stride), (grid, size, step, windows) = tile, layout
    gaps, found = np.zeros(len(values)), np.zeros(stride + LANES)
    bits, across = found.view(np.int64), np.empty(grid[1], np.int64)
    kept = 0
    for dy in range(size[0]):
        for dx in range(1 - size[1] if dy else 1, size[1]):
            first, stop, shift = max(-dx, 0), grid[1] - max(dx, 0), dy * stride + dx
            for x in range(first, stop):
                across[x] = _holding(min(x, x + dx), max(x, x + dx), size[1], step[1], windows[1])
            for i in range(0, len(values) - 2 * LANES - shift, LANES):
                write(gaps, i, gap(read(values, i), read(values, i + shift)))
            for y in range(grid[0] - dy):
                down, start = _holding(y, y + dy, size[0], step[0], windows[0]), y * stride
                if down < 0:
                    continue
                for x in range(first, stop, LANES):
                    distance = read(gaps, start + x)
                    for c in range(1, len(offsets)):
                        distance = larger(distance, read(gaps, start + x + offsets[c]))
                    if absent.size:
                        either = larger(read(absent, start + x), read(absent, start + x + shift))
                        distance = larger(distance, either)
                    write(found, x, distance)
                for at in range(np.uint64(first), np.uint64(stop)):
                    number = bits[at] >> _REST
                    if number >= leading[1] or across[at] < 0:
                        continue
                    rectangle = down << 10 | across[at]
                    if number >= leading[0]:
                        cell = np.uint64(number - leading[0])
                        if not cells.size:
                            words[places[cell]] = bits[at] << _RECTANGLE | rectangle
                        elif kept < len(cells):
                            words[kept], cells[kept] = bits[at] << _RECTANGLE | rectangle, cell
                            kept += 1
                        places[cell] += 1
                    elif cells.size:
                        _add(corners, rectangle)


@kernel
def count_within(
    tile: tuple[Array, Array, Array, int],
    layout: tuple[tuple[int, int], tuple[int, int], tuple[int, int], tuple[int, int]],
    limits: Array,
) -> Array:
    """The pairs at a distance of at most ``limits[row, col, k]`` in window (row, col).

    `tile` is the flat pixels with two vectors to spare, infinity where no template starts (or an
    empty array), the offsets of the coordinates, and the length of a row. `layout` is the positions
    in the tile and in a window, the step, and the number of windows. Limits that are not above 0
    are passed over.
    """
    counts, keys = np.zeros(limits.size, np.int64), limits.ravel().view(np.int64).copy()
    order = sort(keys)
    asked = np.searchsorted(keys, 0, "right")
    if asked == len(keys):
        return counts.reshape(limits.shape)
    low, high = keys[asked] >> _REST, (keys[-1] >> _REST) + 1
    sizes, corners = np.zeros(high - low, np.uint32), np.zeros((TILE + 1) * _STRIDE, np.uint32)
    kept, kept_cells = np.empty(_KEPT, np.uint64), np.empty(_KEPT, np.uint32)
    _visit(tile, layout, (low, high), sizes, kept, kept_cells, corners)
    first = 0
    while first < len(sizes):
        starts = np.cumsum(sizes[first:])
        cells = max(int(np.searchsorted(starts, _HELD)), 1)
        words = np.empty(starts[cells - 1] + 1, np.uint64)
        places = (starts - sizes[first:])[:cells].astype(np.uint32)
        if first == 0 and starts[-1] <= _KEPT:
            for i in range(starts[-1]):
                words[places[kept_cells[i]]] = kept[i]
                places[kept_cells[i]] += 1
        else:
            leading = low + first, low + first + cells
            _visit(tile, layout, leading, places, words, kept_cells[:0], corners)
        for cell in range(cells):
            until = np.searchsorted(keys, (low + first + cell + 1) << _REST)
            own = words[places[cell] - sizes[first + cell] : places[cell]]
            _sweep(own, keys[asked:until], order[asked:until], limits.shape, corners, counts)
            asked = until
        first += cells
    return counts.reshape(limits.shape)


@kernel
def _sweep(
    words: Array, keys: Array, whose: Array, shape: tuple[int, ...], corners: Array, counts: Array
) -> None:
    """Let the pairs and the sorted limits with the same leading bits go by."""
    done, fine = np.uint32(0), np.uint64(64 - _FINE)
    if len(keys):
        starts, ordered = np.zeros((1 << _FINE) + 2, np.uint32), np.empty_like(words)
        for word in words:
            starts[(word >> fine) + np.uint64(2)] += 1
        for digit in range(1 << _FINE):
            starts[digit + 2] += starts[digit + 1]
        for word in words:
            ordered[starts[(word >> fine) + np.uint64(1)]] = word
            starts[(word >> fine) + np.uint64(1)] += 1
        words, ones = ordered, np.zeros(2 * TILE, np.uint32)
        ones[:TILE] = 0xFFFFFFFF
        for key, number in zip(keys, whose):  # noqa: B905
            limit = np.uint64(key << _RECTANGLE | (1 << _RECTANGLE) - 1)
            near = starts[limit >> fine]
            for i in range(done, near):
                _add(corners, words[i])
            done, (row, col) = near, divmod(np.int64(number // np.uint32(shape[2])), shape[1])
            count = _count_at(corners, ones, row, col)
            for i in range(near, starts[(limit >> fine) + np.uint64(1)]):
                code = np.int64(words[i])
                holds = ((code & 31) <= col) & (col <= (code >> 5 & 31))
                holds &= ((code >> 10 & 31) <= row) & (row <= (code >> 15 & 31))
                count += holds & (words[i] <= limit)
            counts[number] = count
    for word in words[done:]:
        _add(corners, word)


@kernel
def bin_limits(scales: Array, bins: int) -> Array:
    """For each scale, the largest floats d for which ``ceil(d·scale − ½)`` is 0, 1, … bins − 2."""
    limits = np.zeros((len(scales), bins - 1))
    bits = limits.view(np.int64)
    for i, scale in enumerate(scales):
        for b in range(bins - 1 if scale > 0 else 0):
            limits[i, b] = (b + 0.5) / scale
            bits[i, b] += 2
            while limits[i, b] * scale > b + 0.5:
                bits[i, b] -= 1
    return limits
