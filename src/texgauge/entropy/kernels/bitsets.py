"""Count matching pairs for sample entropy with bit sets.

For a block of 512 templates, a table gives the set that is within the tolerance of any value, for
each coordinate. The AND of a template's sets is its matches. Templates are sorted into strips by
one coordinate, and within strips by another, so that only a few short runs can match a block.

8-bit levels index the tables directly. For 16-bit levels, and for the ranks that replace other
data, a bitmap with running counts gives the rank within the block.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import (
    BITS,
    LANES,
    any_set,
    bit_count,
    bit_counts,
    gap,
    load,
    new_rows,
    store,
    total,
    zeros,
)
from texgauge.core.types import Array


@kernel
def rank_pixels(values: Array, order: Array, tolerance: Any) -> tuple[Array, Array]:
    """Each pixel's place in `order`, and the places ``[from, to)`` within its tolerance."""
    ranks, reach = np.empty(len(order), np.uint32), np.empty((len(order), 2), np.uint32)
    low = high = 0
    for place, pixel in enumerate(order):
        while gap(values[order[low]], values[pixel]) > tolerance:
            low += 1
        while high < len(order) and gap(values[order[high]], values[pixel]) <= tolerance:
            high += 1
        ranks[pixel], reach[pixel, 0], reach[pixel, 1] = place, low, high
    return ranks, reach


@kernel
def _sort_by(starts: Array, keys: Array, offset: int, top: int) -> None:
    """A stable radix sort of templates, in place, by ``keys[start + offset]``."""
    for bit in range(0, 32, 8):
        if top >> bit:
            unsorted, free = starts.copy(), np.zeros(257, np.uint32)
            digits = np.empty(len(starts), np.uint8)
            for i, start in enumerate(unsorted):
                digits[i] = keys[np.uint64(start + offset)] >> bit
                free[digits[i] + 1] += 1
            for lower in range(256):
                free[lower + 1] += free[lower]
            for i, digit in enumerate(digits):
                starts[free[digit]] = unsorted[i]
                free[digit] += 1


@kernel
def arrange(starts: Array, keys: Array, second: int, strip: int, top: int) -> Array:
    """Sort `starts` in place; returns a lowest and a highest template of each strip."""
    _sort_by(starts, keys, 0, top)
    ends = np.empty(((len(starts) + strip - 1) // strip, 2), np.uint32)
    for number in range(len(ends)):
        part = starts[number * strip : (number + 1) * strip]
        ends[number] = part[0], part[-1]
        _sort_by(part, keys, second, top)
    return ends


@kernel
def _first_from(starts: Array, keys: Array, offset: int, low: int, high: int, key: int) -> int:
    while low < high:
        middle = (low + high) // 2
        if keys[starts[middle] + offset] < key:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _runs(
    starts: Array,
    keys: Array,
    ends: Array,
    second: int,
    strip: int,
    block: tuple[int, int],
    limits: tuple[Any, Any, Any],
) -> Array:
    """Rows of (first, stop, weight): the block itself, and earlier templates that may match it.

    `limits` are the lowest first key, and the span of second keys, that the block can match. Pairs
    inside the block are met from both sides, so the others weigh twice as much.
    """
    own = block[0] // strip
    runs, used = np.empty((own + 2, 3), np.int64), 1
    runs[0] = block[0], block[1], 1
    for number in range(own, -1, -1):
        if keys[ends[number, 1]] < limits[0]:
            break
        first, stop = number * strip, min((number + 1) * strip, block[0])
        first = _first_from(starts, keys, second, first, stop, limits[1])
        runs[used] = first, _first_from(starts, keys, second, first, stop, limits[2]), 2
        used += 1
    return runs[:used]


@inline
def running_xor(sets: Array, depth: int, rows: int) -> None:
    for c in range(depth):
        running = zeros()
        for row in range(c * rows, (c + 1) * rows):
            running = running ^ load(sets, row)
            store(sets, row, running)


@inline
def toggle(sets: Array, row: int, member: int) -> None:
    sets[np.uint64(row * LANES + (member >> 5))] ^= 1 << (member & 31)


@inline
def _level_set(sets: Array, levels: Array, start: int, offsets: Array, c: int) -> Any:
    return load(sets, 257 * c + levels[np.uint64(start + offsets[np.uint64(c)])])


@kernel
def match_levels(
    levels: Array,
    tolerance: int,
    starts: Array,
    ends: Array,
    offsets: Array,
    inner: int,
    strip: int,
    part: int,
    parts: int,
    counts: Array,
) -> None:
    """Add to `counts` the pairs that match in the first `inner` coordinates, and in all of them.

    Only every `parts`-th block is done, from `part` on.
    """
    depth, second = len(offsets), offsets[inner - 1]
    sets = new_rows(257 * depth)
    for first in range(part * BITS, len(starts), parts * BITS):
        stop = min(first + BITS, len(starts))
        sets[:] = 0
        for c in range(depth):
            for i in range(first, stop):
                level: Any = np.int64(levels[np.uint64(starts[np.uint64(i)] + offsets[c])])
                toggle(sets, 257 * c + max(level - tolerance, 0), i - first)
                toggle(sets, 257 * c + min(level + tolerance + 1, 256), i - first)
        running_xor(sets, depth, 257)
        limits = (
            levels[ends[first // strip, 0]] - tolerance,
            levels[starts[first] + second] - tolerance,
            levels[starts[stop - 1] + second] + tolerance + 1,
        )
        small = large = first - stop  # every template matches itself
        for run in _runs(starts, levels, ends, second, strip, (first, stop), limits):
            some, every = zeros(), zeros()
            for start in starts[run[0] : run[1]]:
                found = _level_set(sets, levels, start, offsets, 0)
                if inner == 4 and depth == 9:  # m = 2, with loops that unroll
                    for c in range(1, 4):
                        found = found & _level_set(sets, levels, start, offsets, c)
                    some = some + bit_counts(found)
                    for c in range(4, 9):
                        found = found & _level_set(sets, levels, start, offsets, c)
                else:
                    for c in range(1, inner):
                        found = found & _level_set(sets, levels, start, offsets, c)
                        if c & 7 == 7 and not any_set(found):
                            break
                    if not any_set(found):
                        continue
                    some = some + bit_counts(found)
                    for c in range(inner, depth):
                        found = found & _level_set(sets, levels, start, offsets, c)
                every = every + bit_counts(found)
            small, large = small + run[2] * total(some), large + run[2] * total(every)
        counts[0] += small // 2
        counts[1] += large // 2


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
def below(marks: Array, c: int, rank: Any) -> Any:
    """The table row for the block's templates whose coordinate c ranks below `rank`."""
    word = marks[np.uint64(c), rank >> np.uint32(5)]
    lower = (np.uint64(1) << np.uint64(rank & np.uint32(31))) - np.uint64(1)
    return np.int64(word >> np.uint64(32)) + bit_count(word & lower)


@inline
def _reach(ranks: Array, reach: Array | None, near: tuple[int, int], pixel: Any) -> tuple[Any, Any]:
    """The ranks ``[from, to)`` within a pixel's tolerance."""
    at = np.uint64(pixel)
    if reach is None:
        level: Any = np.int64(ranks[at])
        return np.uint32(max(level - near[0], 0)), np.uint32(min(level + near[0], near[1]) + 1)
    return reach[at, 0], reach[at, 1]


@inline
def _rank_set(sets: Array, marks: Array, c: int, span: tuple[Any, Any]) -> Any:
    return load(sets, below(marks, c, span[0])) ^ load(sets, below(marks, c, span[1]))


@kernel
def match_ranks(
    ranks: Array,
    reach: Array | None,
    near: tuple[int, int],
    starts: Array,
    ends: Array,
    offsets: Array,
    inner: int,
    strip: int,
    part: int,
    parts: int,
    counts: Array,
) -> None:
    """As `match_levels`, on the result of `rank_pixels`, or on 16-bit levels without `reach`.

    `near` is the tolerance for levels, and the highest rank or level.
    """
    depth, second = len(offsets), offsets[inner - 1]
    sets = new_rows((BITS + 1) * depth)
    # Each word marks 32 ranks in its lower half, and holds the marks before it in its upper half.
    marks = np.empty((depth, (near[1] + 1) // 32 + 1), np.uint64)
    for first in range(part * BITS, len(starts), parts * BITS):
        stop = min(first + BITS, len(starts))
        sets[:] = 0
        for c in range(depth):
            words = marks[c]
            words[:] = 0
            for start in starts[first:stop]:
                rank = ranks[start + offsets[c]]
                words[rank >> 5] |= np.uint64(1 << (rank & 31))
        number_rows(marks, depth)
        for c in range(depth):
            for i in range(first, stop):
                toggle(sets, below(marks, c, ranks[starts[i] + offsets[c]]) + 1, i - first)
        running_xor(sets, depth, BITS + 1)
        limits = (
            np.int64(_reach(ranks, reach, near, ends[first // strip, 0])[0]),
            np.int64(_reach(ranks, reach, near, starts[first] + second)[0]),
            np.int64(_reach(ranks, reach, near, starts[stop - 1] + second)[1]),
        )
        small = large = first - stop
        for run in _runs(starts, ranks, ends, second, strip, (first, stop), limits):
            some, every = zeros(), zeros()
            for start in starts[run[0] : run[1]]:
                span = _reach(ranks, reach, near, start + offsets[0])
                found = _rank_set(sets, marks, 0, span)
                for c in range(1, inner):
                    span = _reach(ranks, reach, near, start + offsets[np.uint64(c)])
                    found = found & _rank_set(sets, marks, c, span)
                    if c & 7 == 7 and not any_set(found):
                        break
                if any_set(found):
                    some = some + bit_counts(found)
                    for c in range(inner, depth):
                        span = _reach(ranks, reach, near, start + offsets[np.uint64(c)])
                        found = found & _rank_set(sets, marks, c, span)
                    every = every + bit_counts(found)
            small, large = small + run[2] * total(some), large + run[2] * total(every)
        counts[0] += small // 2
        counts[1] += large // 2
