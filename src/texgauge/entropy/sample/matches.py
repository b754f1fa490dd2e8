"""Count the pairs of templates that match within a tolerance, with bit sets.

For a block of 512 templates, a table gives the set that is within the tolerance of any value, for
each coordinate. The AND of a template's sets is its matches. Templates are sorted into strips by
one coordinate, and within strips by another, so that only a few short runs can match a block.

8-bit levels index the tables directly. For 16-bit levels, and for the ranks that replace other
data, a bitmap with running counts gives the rank within the block.
"""

import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.parallel import available, map_blocks, sum_blocks
from texgauge.core.simd import (
    BITS,
    any_set,
    bit_counts,
    load,
    new_rows,
    total,
    zeros,
)
from texgauge.core.types import Array
from texgauge.entropy.kernels.bit_sets import (
    fill_rank_tables,
    new_rank_tables,
    rank_set,
    ranks_and_reach,
    running_xor,
    toggle,
)
from texgauge.entropy.templates import Templates


class _Strips(NamedTuple):
    """Templates in the order that `_sort_into_strips` gives them."""

    #: The flat index of each template's first coordinate.
    starts: Array
    #: The starts of a lowest and a highest template of each strip.
    ends: Array
    #: How far each coordinate lies from a start. The first `inner` are the template of size m.
    offsets: Array
    inner: int


def count_matches(templates: Templates, tolerance: float) -> Array:
    """Return how many pairs match in their inner coordinates, and how many in all of them."""
    keys, reach, top = templates.values, None, templates.image.top
    if keys.itemsize > 2:
        (keys, reach), top = ranks_and_reach(keys, tolerance), len(keys)
    starts, offsets, inner = templates.starts(), templates.offsets, templates.inner
    ends = _sort_into_strips(starts, keys, offsets[inner - 1], _strip_length(len(starts)), top)
    return _count(keys, reach, tolerance, top, _Strips(starts, ends, offsets, inner))


def count_among(inner: int, tolerance: float, top: int, planes: Array) -> Array:
    """Return `count_matches` for templates given as planes, whose highest level is `top`."""
    (depth, count), reaches = planes.shape, None
    if planes.itemsize > 2:  # only values of one coordinate are compared, so each has its own ranks
        ranks, reaches = zip(
            *map_blocks(partial(ranks_and_reach, tolerance=tolerance), [*planes]), strict=True
        )
        planes, top = np.array(ranks), count
    order = np.arange(count, dtype=np.uint32)
    ends = _sort_into_strips(order, planes.ravel(), (inner - 1) * count, _strip_length(count), top)
    # Laid out one after another in that order, they are read in runs and not from all over.
    keys = _interleaved(planes, order)
    reach = None
    if reaches:
        packed = np.array([coordinate.view(np.uint64).ravel() for coordinate in reaches])
        reach = _interleaved(packed, order).view(np.uint32).reshape(-1, 2)
    starts, places = np.arange(0, count * depth, depth, dtype=np.uint32), np.empty_like(order)
    places[order] = starts
    return _count(
        keys, reach, tolerance, top, _Strips(starts, places[ends], np.arange(depth), inner)
    )


def _strip_length(count: int) -> int:
    """Return how many of `count` templates go into a strip: a whole number of blocks."""
    return BITS * max(math.isqrt(-(-count // BITS) // 2), 1)


def _count(keys: Array, reach: Array | None, tolerance: float, top: int, strips: _Strips) -> Array:
    """Share the blocks among the threads. `keys` are levels, or ranks with their `reach`."""
    lookup: tuple[Any, ...] = (keys, int(tolerance))
    if keys.itemsize > 1:
        lookup = (keys, reach, (int(tolerance) if reach is None else 0, top))
    count, depth = len(strips.starts), len(strips.offsets)
    blocks = -(-count // BITS)
    # If everything matches, each row that is read takes a cycle, or eight if ranks lead to it.
    cycles = blocks * (count + 4000) * depth * (1 if keys.itemsize == 1 else 8)
    parts = min(max(cycles // 10**9 + 1, available() * (1 if cycles < 1e8 else 4)), blocks)
    work = partial(_add_matches, (*lookup, *strips, _strip_length(count)), parts)
    return sum_blocks(work, parts, 2, small=cycles < 3e6)


def _add_matches(arguments: tuple[Any, ...], parts: int, part: int, totals: Array) -> None:
    ranked = arguments[0].itemsize > 1
    match: Any = _match_ranks if ranked else _match_levels
    match(*arguments, part, parts, totals)


@kernel
def _match_levels(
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
    depth, last_inner = len(offsets), offsets[inner - 1]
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
            levels[starts[first] + last_inner] - tolerance,
            levels[starts[stop - 1] + last_inner] + tolerance + 1,
        )
        small = large = first - stop  # every template matches itself
        for run in _candidate_runs(starts, levels, ends, last_inner, strip, (first, stop), limits):
            inner_matches, full_matches = zeros(), zeros()
            for start in starts[run[0] : run[1]]:
                matching = _level_set(sets, levels, start, offsets, 0)
                if inner == 4 and depth == 9:  # m = 2, with loops that unroll
                    for c in range(1, 4):
                        matching = matching & _level_set(sets, levels, start, offsets, c)
                    inner_matches = inner_matches + bit_counts(matching)
                    for c in range(4, 9):
                        matching = matching & _level_set(sets, levels, start, offsets, c)
                else:
                    for c in range(1, inner):
                        matching = matching & _level_set(sets, levels, start, offsets, c)
                        if c & 7 == 7 and not any_set(matching):
                            break
                    if not any_set(matching):
                        continue
                    inner_matches = inner_matches + bit_counts(matching)
                    for c in range(inner, depth):
                        matching = matching & _level_set(sets, levels, start, offsets, c)
                full_matches = full_matches + bit_counts(matching)
            small, large = (
                small + run[2] * total(inner_matches),
                large + run[2] * total(full_matches),
            )
        counts[0] += small // 2
        counts[1] += large // 2


@kernel
def _match_ranks(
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
    """Do as `_match_levels`, on `ranks_and_reach`, or on 16-bit levels without `reach`.

    `near` holds the tolerance for levels, and the highest rank or level.
    """
    depth, last_inner = len(offsets), offsets[inner - 1]
    sets, marks = new_rank_tables(depth, near[1])
    for first in range(part * BITS, len(starts), parts * BITS):
        stop = min(first + BITS, len(starts))
        fill_rank_tables(sets, marks, ranks, starts[first:stop], offsets)
        limits = (
            np.int64(_reach(ranks, reach, near, ends[first // strip, 0])[0]),
            np.int64(_reach(ranks, reach, near, starts[first] + last_inner)[0]),
            np.int64(_reach(ranks, reach, near, starts[stop - 1] + last_inner)[1]),
        )
        small = large = first - stop
        for run in _candidate_runs(starts, ranks, ends, last_inner, strip, (first, stop), limits):
            inner_matches, full_matches = zeros(), zeros()
            for start in starts[run[0] : run[1]]:
                span = _reach(ranks, reach, near, start + offsets[0])
                matching = rank_set(sets, marks, 0, span)
                for c in range(1, inner):
                    span = _reach(ranks, reach, near, start + offsets[np.uint64(c)])
                    matching = matching & rank_set(sets, marks, c, span)
                    if c & 7 == 7 and not any_set(matching):
                        break
                if any_set(matching):
                    inner_matches = inner_matches + bit_counts(matching)
                    for c in range(inner, depth):
                        span = _reach(ranks, reach, near, start + offsets[np.uint64(c)])
                        matching = matching & rank_set(sets, marks, c, span)
                    full_matches = full_matches + bit_counts(matching)
            small, large = (
                small + run[2] * total(inner_matches),
                large + run[2] * total(full_matches),
            )
        counts[0] += small // 2
        counts[1] += large // 2


@kernel
def _interleaved(planes: Array, order: Array) -> Array:
    """Return ``planes[:, order].T`` as a flat array."""
    out = np.empty((len(order), len(planes)), planes.dtype)
    for c, plane in enumerate(planes):
        for i, number in enumerate(order):
            out[i, c] = plane[number]
    return out.ravel()


@kernel
def _sort_into_strips(starts: Array, keys: Array, last_inner: int, strip: int, top: int) -> Array:
    """Sort `starts` in place, and return a lowest and a highest template of each strip.

    The strips follow the first coordinate, and each is sorted by the one at offset `last_inner`.
    """
    _sort_by(starts, keys, np.intp(0), top)  # type: ignore[arg-type]
    ends = np.empty(((len(starts) + strip - 1) // strip, 2), np.uint32)
    for number in range(len(ends)):
        part = starts[number * strip : (number + 1) * strip]
        ends[number, 0], ends[number, 1] = part[0], part[-1]
        _sort_by(part, keys, last_inner, top)
    return ends


@kernel
def _sort_by(starts: Array, keys: Array, offset: int, top: int) -> None:
    """Sort templates in place by ``keys[start + offset]``, with a stable radix sort."""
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
def _candidate_runs(
    starts: Array,
    keys: Array,
    ends: Array,
    last_inner: int,
    strip: int,
    block: tuple[int, int],
    limits: tuple[Any, Any, Any],
) -> Array:
    """Return rows of (first, stop, weight) for the block, and for earlier runs that may match it.

    `limits` are the lowest first key, and the span of second keys, that the block can match. Pairs
    inside the block are met from both sides, so the others weigh twice as much.
    """
    block_strip = block[0] // strip
    runs, used = np.empty((block_strip + 2, 3), np.int64), 1
    runs[0, 0], runs[0, 1], runs[0, 2] = block[0], block[1], 1
    for number in range(block_strip, -1, -1):
        if keys[ends[number, 1]] < limits[0]:
            break
        first, stop = number * strip, min((number + 1) * strip, block[0])
        first = _first_from(starts, keys, last_inner, first, stop, limits[1])
        stop = _first_from(starts, keys, last_inner, first, stop, limits[2])
        runs[used, 0], runs[used, 1], runs[used, 2] = first, stop, 2
        used += 1
    return runs[:used]


@kernel
def _first_from(starts: Array, keys: Array, offset: int, low: int, high: int, key: int) -> int:
    """Return the first place from `low` to `high` whose key is at least `key`, by bisection."""
    while low < high:
        middle = (low + high) // 2
        if keys[starts[middle] + offset] < key:
            low = middle + 1
        else:
            high = middle
    return low


@inline
def _level_set(sets: Array, levels: Array, start: int, offsets: Array, c: int) -> Any:
    """Return the block's templates that match the one at `start` in coordinate c."""
    return load(sets, 257 * c + levels[np.uint64(start + offsets[np.uint64(c)])])


@inline
def _reach(ranks: Array, reach: Array | None, near: tuple[int, int], pixel: Any) -> tuple[Any, Any]:
    """Return the ranks ``[from, to)`` within a pixel's tolerance."""
    at = np.uint64(pixel)
    if reach is None:
        level: Any = np.int64(ranks[at])
        return np.uint32(max(level - near[0], 0)), np.uint32(min(level + near[0], near[1]) + 1)
    return reach[at, 0], reach[at, 1]
