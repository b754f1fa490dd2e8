"""The wedges of `wedges`, for data of any depth: the distances are counted straight into bins.

A wedge's conditions only compare, so a block's table needs a row for each of its 512 ranks, not for
each value. A map, made of runs, turns a rank among all templates into that row.

Write the lead coordinate as a whole number of bin widths and a remainder, with x moved up by an
offset. The bin is then the difference of the whole parts, plus one if y's remainder is the larger.
So lanes hold one whole part each, and one more table for each offset splits their counts in two.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import (
    BITS,
    LANES,
    byte_counts,
    byte_sums,
    load,
    new_rows,
    read,
    splat,
    store,
    write,
    zeros,
)
from texgauge.core.types import Array
from texgauge.entropy.kernels.bitsets import below, number_rows
from texgauge.entropy.kernels.sorting import sort

#: Floats become whole numbers below 2⁶⁰. A distance is then off by less than this from what the
#: float formula makes of it: some ten roundings of up to 2⁷ each.
_ROUNDING = 2048


@kernel
def _rank(keys: Array, lead: int, ranks: Array, bounds: Array) -> None:
    """Per table: each template's rank as y, and as x the rank below which y is in its wedge."""
    depth, count = keys.shape
    numbers = np.empty(count, np.int64)
    for table in range(2 * depth - 2):
        other, sign = table // 2 + (table // 2 >= lead), 2 * (table % 2) - 1
        for i in range(count):
            numbers[i] = sign * keys[other, i] - keys[lead, i]
        order = sort(numbers)
        bound, strict = 0 if other < lead else count, other < lead
        for step in range(count):  # ties are met from the end that the bound lies at
            place = np.uint64(step if strict else count - 1 - step)
            before = np.uint64(max(step - 1, 0) if strict else min(count - step, count - 1))
            bound = bound if numbers[place] == numbers[before] else np.int64(place) + 1 - strict
            ranks[table, order[place]], bounds[table, order[place]] = place, bound


@kernel
def _rank_remainders(
    rests: Array, width: int, offsets: Array, table: int, ranks: Array, bounds: Array
) -> tuple[Array, Array]:
    """As `_rank`, for y's remainder being the larger. Returns the remainders, negated and sorted,
    and their templates."""
    negated = -rests
    order = sort(negated)
    for s, offset in enumerate(offsets):
        bound, before = 0, -width
        for place, i in enumerate(order):
            moved = negated[place] - offset
            moved += width * (moved <= -width)
            bound, before = bound * (moved >= before), moved  # it wraps around once
            while bound < len(order) and negated[bound] < moved:
                bound += 1
            ranks[table + s, i], bounds[table + s, i] = place, bound
    return negated, order


@kernel
def _runs(codes: Array, longest: int) -> Array:
    """Where runs of equal codes start, cut to a length; the last entry is the end."""
    starts, used = np.zeros(len(codes) + 1, np.int64), 1
    for i in range(1, len(codes)):
        if codes[i] != codes[i - 1] or i - starts[used - 1] == longest:
            starts[used] = i
            used += 1
    starts[used] = len(codes)
    return starts[: used + 1]


@kernel
def _fill(sets: Array, table: int, ranks: Array, lanes: Array, singles: Array, rows: Array) -> None:
    """A table of the block whose lanes start at `lanes`, where row r holds its r lowest `ranks`.

    `rows` becomes the row for each rank among all templates.
    """
    size, marks = lanes[-1] - lanes[0], np.zeros((1, len(ranks) // 32 + 1), np.uint64)
    places, ordered = np.empty(BITS, np.uint32), np.full(BITS + 1, len(ranks), np.uint32)
    for rank in ranks[lanes[0] : lanes[-1]]:
        marks[0, rank >> 5] |= np.uint64(1 << (rank & 31))
    number_rows(marks, 1)
    for lane in range(len(lanes) - 1):
        for bit, rank in enumerate(ranks[lanes[lane] : lanes[lane + 1]]):
            row = np.uint64(below(marks, 0, rank))
            places[row], ordered[row] = 2 * LANES * bit + LANES - lane, rank
    first, running, at = (BITS + 1) * table, zeros(), 0
    # A run is written past its end and then over by the next, which spares most a guessed branch.
    usual = LANES * (1 + len(ranks) // (8 * BITS))
    for r in range(size + 1):
        stop, value = ordered[np.uint64(r)] + 1, splat(np.uint16(first + r))
        for start in range(at, max(stop, at + usual), LANES):
            write(rows, start, value)
        at = stop
    for r in range(size):
        running = running | read(singles, places[np.uint64(r)])
        store(sets, first + r + 1, running)


@kernel
def _look_up(by_rank: Array, bounds: Array, rows: Array) -> None:
    for j in range(len(bounds)):
        rows[j] = by_rank[bounds[j]]


@inline
def _set(sets: Array, rows: Array, j: Any, column: int) -> Any:
    return load(sets, rows[np.uint64(column), j])


@kernel
def add_binned(
    planes: Array,
    lead: int,
    part: int,
    parts: int,
    width: int,
    offsets: Array,
    floats: Array,
    scale: float,
    counts: Array,
) -> None:
    """Add the pairs whose distance d is first reached in coordinate `lead` to
    ``counts[s, ceil((d − offsets[s]) / width)]``, or to the last column; column 0 is left wrong.

    `planes` are whole numbers. If they stand for `floats`, a pair on the edge of a bin goes where
    ``ceil(d·scale − ½)`` puts it. Only every `parts`-th block is done, from `part` on.
    """
    (depth, count), splits, last = planes.shape, len(offsets), counts.shape[1] - 1
    order, tables = sort(planes[lead].copy()), 2 * depth - 2
    keys = np.empty_like(planes)
    for c in range(depth):
        for i in range(count):
            keys[c, i] = planes[c, order[i]]
    ranks = np.empty((tables + splits, count), np.uint32)
    bounds = np.empty_like(ranks)
    _rank(keys, lead, ranks, bounds)
    wholes = keys[lead] // width
    rests = keys[lead] - wholes * width
    circle = _rank_remainders(rests, width, offsets, tables, ranks, bounds)
    if floats.size:
        _mend(keys, floats, order, lead, circle, bounds[-1], (part, parts), width, scale, counts)
    lower, upper = wholes + (rests + offsets[0] >= width), wholes + (rests + offsets[-1] >= width)
    lanes, groups = _runs(wholes, 32), _runs(lower + upper, 31)
    sets, sums = new_rows((BITS + 1) * (tables + 1)), new_rows(3)
    by_rank = np.empty(count + count // 128 + 3 * LANES, np.uint16)
    singles, rows = np.zeros(64 * LANES, np.uint32), np.empty(bounds.shape, np.uint16)
    singles[LANES :: 2 * LANES] = 1 << np.arange(32)  # any one bit of a block is a vector of these
    for block in range(part * LANES, len(lanes) - 1, parts * LANES):
        own = lanes[block : block + LANES + 1]
        levels = wholes[own[:-1]]
        end = np.searchsorted(lower, levels[-1], "right")
        for column in range(len(bounds)):
            if column <= tables:  # the offsets share a table
                _fill(sets, column, ranks[column], own, singles, by_rank)
            _look_up(by_rank, bounds[column, :end], rows[column])
        for group in range(np.searchsorted(groups, end)):
            first = groups[group]
            found = one = two = zeros()
            for j in range(np.uint64(first), np.uint64(groups[group + 1])):
                wedge = _set(sets, rows, j, 0) & _set(sets, rows, j, 1)
                if tables == 6:  # m = 2, with a loop that unrolls
                    for t in range(2, 6):
                        wedge = wedge & _set(sets, rows, j, t)
                else:
                    for t in range(2, tables):
                        wedge = wedge & _set(sets, rows, j, t)
                found = found + byte_counts(wedge)
                one = one + byte_counts(wedge & _set(sets, rows, j, tables))
                if splits > 1:
                    two = two + byte_counts(wedge & _set(sets, rows, j, tables + 1))
            store(sums, 0, byte_sums(found))
            store(sums, 1, byte_sums(one))
            store(sums, 2, byte_sums(two))
            for s in range(splits):
                x = upper[first] if s else lower[first]
                for lane in range(len(levels)):
                    apart, further = (
                        levels[np.uint64(lane)] - x,
                        sums[np.uint64(LANES * (s + 1) + lane)],
                    )
                    if apart >= 0:
                        counts[s, np.uint64(min(apart, last))] += sums[np.uint64(lane)] - further
                        counts[s, np.uint64(min(apart + 1, last))] += further


@kernel
def _mend(
    keys: Array,
    floats: Array,
    order: Array,
    lead: int,
    circle: tuple[Array, Array],
    bounds: Array,
    share: tuple[int, int],
    width: int,
    scale: float,
    counts: Array,
) -> None:
    """Move the pairs that lie within rounding of an edge to the bin of the float formula.

    In the order of the remainders, the y of such pairs lie on both sides of x's bound.
    """
    (negated, templates), (depth, count), last = circle, keys.shape, counts.shape[1] - 1
    for x in range(share[0], count, share[1]):
        seen = 0
        for way in (1, -1):
            place = np.int64(bounds[x]) - (way < 0)
            while seen < count:
                place += count * ((place < 0) - (place >= count))
                off = (negated[place] + keys[lead, x] + width // 2 + _ROUNDING) & (width - 1)
                if off > 2 * _ROUNDING:
                    break
                y, place, seen = templates[place], place + way, seen + 1
                distance, exact = keys[lead, y] - keys[lead, x], 0.0
                for c in range(depth):
                    if distance <= 0 or abs(keys[c, y] - keys[c, x]) + (c < lead) > distance:
                        break
                    exact = max(exact, abs(floats[c, order[y]] - floats[c, order[x]]))
                else:
                    counts[0, min((distance + width // 2 - 1) // width, last)] -= 1
                    counts[0, min(int(np.ceil(exact * scale - 0.5)), last)] += 1
