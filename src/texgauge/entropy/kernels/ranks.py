"""Sorting, searching and ranking inside kernels.

`radix_sort` is several times quicker than Numba's own sort. `number_rows` and `row_below` give the
rank of a template within a block of 512, from a bitmap with running counts.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import BITS, bit_count
from texgauge.core.types import Array

#: Runs of up to this many keys are sorted by insertion.
_MAX_INSERTION = 24


@kernel
def radix_sort(keys: Array) -> Array:
    """Sort ``int64`` keys in place, and return where each came from.

    Two counting passes order the leading bits. What they leave tied is done again, or by insertion.
    """
    order = np.arange(len(keys), dtype=np.uint32)
    spare_keys, spare_order = np.empty_like(keys), np.empty_like(order)
    # The runs that are still to sort are a stack of (first, stop). They do not overlap.
    stack, waiting = np.empty((len(keys) // _MAX_INSERTION + 1, 2), np.int64), 1
    stack[0, 0], stack[0, 1] = 0, len(keys)
    while waiting:
        waiting -= 1
        first, stop = stack[waiting, 0], stack[waiting, 1]
        run, run_order = keys[first:stop], order[first:stop]
        low = high = run[0]
        for key in run:
            low, high = min(low, key), max(high, key)
        needed = _bit_length(high - low)
        bits = min((needed + 1) // 2, _bit_length(len(run)) // 2 + 3, 11)
        shift = max(needed - 2 * bits, 0)
        _counting_pass(run, run_order, spare_keys, spare_order, low, shift, bits)
        _counting_pass(spare_keys[: len(run)], spare_order, run, run_order, low, shift + bits, bits)
        start = 0
        for i in range(1, len(run) + 1 if shift else 0):
            if i == len(run) or (run[i] - low) >> shift != (run[start] - low) >> shift:
                if i - start > _MAX_INSERTION:
                    stack[waiting, 0], stack[waiting, 1] = first + start, first + i
                    waiting += 1
                elif i - start > 1:
                    _insertion_sort(run, run_order, start, i)
                start = i
    return order


@inline
def _bit_length(number: int) -> int:
    bits = 0
    while number >> bits:
        bits += 1
    return bits


@kernel
def _counting_pass(
    keys: Array, order: Array, to_keys: Array, to_order: Array, low: int, shift: int, bits: int
) -> None:
    """Copy the keys and their order, sorted stably by `bits` bits from `shift` up."""
    free, mask = np.zeros((1 << bits) + 1, np.uint32), (1 << bits) - 1
    for key in keys:
        free[np.uint64(((key - low) >> shift & mask) + 1)] += 1
    for digit in range(mask):
        free[digit + 1] += free[digit]
    for i in range(np.uint64(len(keys))):
        digit = np.uint64((keys[i] - low) >> shift & mask)  # type: ignore[assignment]
        place = free[digit]
        to_keys[place], to_order[place], free[digit] = keys[i], order[i], place + 1


@inline
def _insertion_sort(keys: Array, order: Array, first: int, stop: int) -> None:
    for i in range(first + 1, stop):
        key, origin, j = keys[i], order[i], i
        while j > first and keys[j - 1] > key:
            keys[j], order[j] = keys[j - 1], order[j - 1]
            j -= 1
        keys[j], order[j] = key, origin


@kernel
def count_below(ordered: Array, value: int) -> int:
    """Return how many sorted ``int64`` are below `value`. `np.searchsorted` is slow to compile."""
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        if ordered[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def number_rows(marks: Array, tables: int) -> None:
    """Give each word of marks, in its upper half, the row that the marks before it lead to."""
    for c in range(np.uint64(tables)):
        before = (BITS + 1) * np.int64(c)
        for w in range(np.uint64(marks.shape[1])):
            marked = bit_count(marks[c, w])
            marks[c, w] |= np.uint64(before << 32)
            before += marked


@inline
def row_below(marks: Array, c: int, rank: Any) -> Any:
    """Return the table row for the block's templates whose coordinate c ranks below `rank`."""
    word = marks[np.uint64(c), rank >> np.uint32(5)]
    lower = (np.uint64(1) << np.uint64(rank & np.uint32(31))) - np.uint64(1)
    return np.int64(word >> np.uint64(32)) + bit_count(word & lower)
