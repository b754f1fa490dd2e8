"""Tables of bit sets: which of a block of 512 templates match a value in one coordinate.

For data of any depth, pixels are replaced by their ranks. A table has a row for each rank within
the block, which holds the templates below it, so that the matches are the XOR of two rows.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import BITS, LANES, gap, load, new_rows, store, zeros
from texgauge.core.types import Array
from texgauge.entropy.kernels.ranks import number_rows, row_below


def ranks_and_reach(values: Array, tolerance: float) -> tuple[Array, Array]:
    """Return each value's rank, and the ranks ``[from, to)`` that are within its tolerance."""
    order = np.argsort(values, kind="stable" if values.itemsize <= 2 else None)  # by radix
    return _rank_pixels(values, order, values.dtype.type(tolerance))


@kernel
def _rank_pixels(values: Array, order: Array, tolerance: Any) -> tuple[Array, Array]:
    ranks, reach = np.empty(len(order), np.uint32), np.empty((len(order), 2), np.uint32)
    low = high = 0
    for place, pixel in enumerate(order):
        while gap(values[order[low]], values[pixel]) > tolerance:
            low += 1
        while high < len(order) and gap(values[order[high]], values[pixel]) <= tolerance:
            high += 1
        ranks[pixel], reach[pixel, 0], reach[pixel, 1] = place, low, high
    return ranks, reach


@inline
def new_rank_tables(depth: int, top: int) -> tuple[Array, Array]:
    """Allocate the sets and the marks of `fill_rank_tables`, for ranks up to `top`."""
    # Each word marks 32 ranks in its lower half, and holds the marks before it in its upper half.
    return new_rows((BITS + 1) * depth), np.empty((depth, (top + 1) // 32 + 1), np.uint64)


@kernel
def fill_rank_tables(
    sets: Array, marks: Array, ranks: Array, starts: Array, offsets: Array
) -> None:
    """Fill a table for each coordinate of the block of templates at `starts`."""
    depth = len(offsets)
    sets[:] = 0
    for c in range(depth):
        words = marks[c]
        words[:] = 0
        for start in starts:
            rank = ranks[start + offsets[c]]
            words[rank >> 5] |= np.uint64(1 << (rank & 31))
    number_rows(marks, depth)
    for c in range(depth):
        for i in range(len(starts)):
            toggle(sets, row_below(marks, c, ranks[starts[i] + offsets[c]]) + 1, i)
    running_xor(sets, depth, BITS + 1)


@inline
def rank_set(sets: Array, marks: Array, c: int, span: tuple[Any, Any]) -> Any:
    """Return the block's templates whose coordinate c has a rank within `span`."""
    return load(sets, row_below(marks, c, span[0])) ^ load(sets, row_below(marks, c, span[1]))


@inline
def running_xor(sets: Array, depth: int, rows: int) -> None:
    """Turn the rows at which each template enters and leaves a table into its sets."""
    for c in range(depth):
        running = zeros()
        for row in range(c * rows, (c + 1) * rows):
            running = running ^ load(sets, row)
            store(sets, row, running)


@inline
def toggle(sets: Array, row: int, member: int) -> None:
    sets[np.uint64(row * LANES + (member >> 5))] ^= 1 << (member & 31)
