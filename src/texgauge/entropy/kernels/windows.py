"""Kernels for maps: statistics of each window, and the pairs within each window's own limits.

Windows of floats share no bins and no tolerance, so no histogram can be updated from one to the
next. But they share their pairs: the windows that hold a pair form a rectangle. So `count_tile`
goes through the pairs of a tile of windows in the order of their distances. Each pair adds 1 to its
rectangle, and a window's count is read off when its limit is reached.

Positive floats sort as their bits do. A pair is stored in a *cell* for the leading bits of its
distance, as one word of the remaining 44 bits and its rectangle, so nothing is rounded.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import LANES, gap, larger, read, total, write, zeros
from texgauge.core.types import Array
from texgauge.entropy.kernels.pixels import find_grid, float_range
from texgauge.entropy.kernels.ranks import count_below, radix_sort

#: The windows along a side of a tile. A rectangle of them is four numbers of 5 bits.
TILE = 32

#: The bits of a word that hold the rest of a distance, and those that hold the rectangle.
_REST, _RECTANGLE = 44, 20
#: The pairs of one cell are ordered by this many more bits.
_FINE = 10
_STRIDE = TILE + LANES
#: The most pairs that are held in memory at once.
_HELD = 1 << 23
#: With no more pairs than this between the limits, one visit to the pairs is enough.
_KEPT = 1 << 19


@kernel
def stats_row(values: Array, inside: Array, width: int, step: int) -> Array:
    """Return rows of each window's minimum, maximum, mean and deviation; NaN if it is empty."""
    columns = np.zeros((values.shape[1], 5))  # count, low, high, mean, summed squared deviations
    for col, column in enumerate(columns):
        column[1], column[2] = np.inf, -np.inf
        for row in range(len(values)):
            if inside[row, col]:
                value = np.float64(values[row, col])
                column[0], column[1], column[2] = (
                    column[0] + 1,
                    min(column[1], value),
                    max(column[2], value),
                )
                column[3] += value
        column[3] /= max(column[0], 1)
        for row in range(len(values)):
            column[4] += inside[row, col] * (values[row, col] - column[3]) ** 2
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
    """Return whether each window's floats are whole or lie on an even grid."""
    out, window = (
        np.zeros((values.shape[1] - width) // step + 1, np.bool_),
        np.empty(len(values) * width + 1),
    )
    for place in range(len(out)):
        used = np.uint64(0)
        for row in range(len(values)):
            for col in range(np.uint64(place * step), np.uint64(place * step + width)):
                window[used] = values[row, col]
                used += np.uint64(inside[row, col])
        if used:
            low, high, whole = float_range(window[: np.int64(used)])
            out[place] = low < high and (
                whole or find_grid(window[: np.int64(used)], low, high)[0] > 0
            )
    return out


@kernel
def stray_row(values: Array, inside: Array, width: int, step: int, min_pixels: int) -> Array:
    """Return whether each window along a band may have stray pixels.

    That takes a gap, among its outermost values, of over a quarter of the range within them.
    """
    n_ends = max(len(values) * width // 1000, 1) + 1
    # Each column's lowest values, and its highest ones negated, in order.
    ends, counts = (
        np.full((values.shape[1], 2, n_ends), np.inf),
        np.zeros(values.shape[1], np.int64),
    )
    for row in range(len(values)):
        for col in range(values.shape[1]):
            if inside[row, col]:
                counts[col] += 1
                _insert(ends[col, 0], np.float64(values[row, col]))
                _insert(ends[col, 1], -np.float64(values[row, col]))
    out, window_ends = (
        np.zeros((values.shape[1] - width) // step + 1, np.bool_),
        np.empty((2, n_ends)),
    )
    for place in range(len(out)):
        window_ends[:], count = np.inf, 0
        for col in range(place * step, place * step + width):
            count += counts[col]
            for side in range(2):
                for rank in range(n_ends):
                    if ends[col, side, rank] >= window_ends[side, -1]:
                        break
                    _insert(window_ends[side], ends[col, side, rank])
        bulk = -window_ends[1, -1] - window_ends[0, -1]
        for rank in range(1, n_ends if count >= min_pixels else 0):
            jump = max(
                window_ends[0, rank] - window_ends[0, rank - 1],
                window_ends[1, rank] - window_ends[1, rank - 1],
            )
            out[place] |= 4 * jump > bulk
    return out


@kernel
def _insert(ordered: Array, value: float) -> None:
    """Insert a value among the lowest that were seen so far, which drops the highest of them."""
    at = len(ordered) - 1
    if value < ordered[at]:
        while at and ordered[at - 1] > value:
            ordered[at] = ordered[at - 1]
            at -= 1
        ordered[at] = value


@kernel
def count_tile(
    tile: tuple[Array, Array, Array, int],
    layout: tuple[tuple[int, int], tuple[int, int], tuple[int, int], tuple[int, int]],
    limits: Array,
) -> Array:
    """Count the pairs at a distance of at most ``limits[row, col, k]`` in window (row, col).

    `tile` holds the flat pixels with two vectors to spare; an array that is infinite where no
    template starts, or else empty; the offsets of the coordinates; and the length of a row.
    `layout` holds the positions in the tile and in a window, the step, and the number of windows.
    Limits that are not above 0 are passed over.
    """
    counts, keys = np.zeros(limits.size, np.int64), limits.ravel().view(np.int64).copy()
    order = radix_sort(keys)
    next_limit = count_below(keys, np.intp(1))  # type: ignore[arg-type]
    if next_limit == len(keys):
        return counts.reshape(limits.shape)
    low, high = keys[next_limit] >> _REST, (keys[-1] >> _REST) + 1
    sizes, corners = np.zeros(high - low, np.uint32), np.zeros((TILE + 1) * _STRIDE, np.uint32)
    kept, kept_cells = np.empty(_KEPT, np.uint64), np.empty(_KEPT, np.uint32)
    _visit_pairs(tile, layout, (low, high), sizes, kept, kept_cells, corners)
    first = 0
    while first < len(sizes):
        # Take as many cells as can be held, and at least one.
        places = np.empty(len(sizes) - first, np.uint32)
        cells = held = 0
        while cells < len(places) and (not cells or held + sizes[first + cells] < _HELD):
            places[cells] = held
            held += sizes[first + cells]
            cells += 1
        words = np.empty(held + 1, np.uint64)
        if cells == len(sizes) and held <= _KEPT:
            for i in range(held):
                words[places[kept_cells[i]]] = kept[i]
                places[kept_cells[i]] += 1
        else:
            leading = low + first, low + first + cells
            _visit_pairs(tile, layout, leading, places, words, kept_cells[:0], corners)
        for cell in range(cells):
            until = count_below(keys, (low + first + cell + 1) << _REST)
            cell_words = words[places[cell] - sizes[first + cell] : places[cell]]
            _sweep_cell(
                cell_words,
                keys[next_limit:until],
                order[next_limit:until],
                limits.shape,
                corners,
                counts,
            )
            next_limit = until
        first += cells
    return counts.reshape(limits.shape)


@kernel
def _visit_pairs(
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
    gaps, buffer = np.zeros(len(values)), np.zeros(stride + LANES)
    bits, across = buffer.view(np.int64), np.empty(grid[1], np.int64)
    kept = 0
    for dy in range(size[0]):
        for dx in range(1 - size[1] if dy else 1, size[1]):
            first, stop, shift = max(-dx, 0), grid[1] - max(dx, 0), dy * stride + dx
            for x in range(first, stop):
                across[x] = _windows_holding(
                    min(x, x + dx), max(x, x + dx), size[1], step[1], windows[1]
                )
            for i in range(0, len(values) - 2 * LANES - shift, LANES):
                write(gaps, i, gap(read(values, i), read(values, i + shift)))
            for y in range(grid[0] - dy):
                down, start = _windows_holding(y, y + dy, size[0], step[0], windows[0]), y * stride
                if down < 0:
                    continue
                for x in range(first, stop, LANES):
                    distance = read(gaps, start + x)
                    for c in range(1, len(offsets)):
                        distance = larger(distance, read(gaps, start + x + offsets[c]))
                    if absent.size:
                        either = larger(read(absent, start + x), read(absent, start + x + shift))
                        distance = larger(distance, either)
                    write(buffer, x, distance)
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
                        _add_rectangle(corners, rectangle)


@kernel
def _sweep_cell(
    words: Array,
    keys: Array,
    limit_numbers: Array,
    shape: tuple[int, ...],
    corners: Array,
    counts: Array,
) -> None:
    """Go through the pairs of one cell in order, and read off the counts at its sorted limits."""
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
        for key, number in zip(keys, limit_numbers):  # noqa: B905
            limit = np.uint64(key << _RECTANGLE | (1 << _RECTANGLE) - 1)
            near = starts[limit >> fine]
            for i in range(done, near):
                _add_rectangle(corners, words[i])
            done, (row, col) = near, divmod(np.int64(number // np.uint32(shape[2])), shape[1])
            count = _count_at(corners, ones, row, col)
            for i in range(near, starts[(limit >> fine) + np.uint64(1)]):
                code = np.int64(words[i])
                holds = ((code & 31) <= col) & (col <= (code >> 5 & 31))
                holds &= ((code >> 10 & 31) <= row) & (row <= (code >> 15 & 31))
                count += holds & (words[i] <= limit)
            counts[number] = count
    for word in words[done:]:
        _add_rectangle(corners, word)


@inline
def _add_rectangle(corners: Array, word: Any) -> None:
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
    """Return the count of one window: the sum of `corners` up to its row and column."""
    near = far = zeros()
    for line in range(row + 1):
        near, far = (
            near + read(corners, line * _STRIDE),
            far + read(corners, line * _STRIDE + LANES),
        )
    first = TILE - 1 - col
    return total((near & read(ones, first)) + (far & read(ones, first + LANES))) & 0xFFFFFFFF


@inline
def _windows_holding(first: int, last: int, size: int, step: int, windows: int) -> int:
    """Return the first and the last window that hold two positions, in 10 bits; −1 if none does."""
    low, high = max(last - size + step, 0) // step, min(first // step, windows - 1)
    return low | high << 5 if low <= high else -1
