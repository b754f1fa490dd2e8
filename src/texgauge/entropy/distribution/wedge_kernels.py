"""Count the distances between templates 512 pairs at a time, with tables of bit sets.

Every pair at a distance k > 0 has one first coordinate c, its *lead*, where y_c − x_c = k, for one
order of the two. Each other coordinate then satisfies |y' − x'| ≤ y_c − x_c, strictly if it comes
before c; that is, y_c − y' ≥ x_c − x' and y_c + y' ≥ x_c + x'. Each of these compares a number of y
with a number of x, so the y that satisfy it are a row in a table of bit sets. For K coordinates,
the *wedge* of x is the AND of 2(K − 1) rows.

`add_distances` is for 8-bit levels. Templates are grouped by their lead, each group filling whole
32-bit lanes, so that the bits of a lane all have the same k and are counted at once.

`add_binned` is for data of any depth, and counts straight into bins. A wedge's conditions only
compare, so a block's table needs a row for each of its 512 ranks, not for each value. A map, made
of runs, turns a rank among all templates into that row. Write the lead as a whole number of bin
widths and a remainder, with x moved up by an offset. The bin is then the difference of the whole
parts, plus one if y's remainder is the larger. So lanes hold one whole part each, and one more
table for each offset splits their counts in two.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import (
    BITS,
    LANES,
    bit_counts,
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
from texgauge.entropy.kernels.ranks import count_below, number_rows, radix_sort, row_below

#: Floats become whole numbers below 2⁶⁰. A distance is then off by less than this from what the
#: float formula makes of it: some ten roundings of up to 2⁷ each.
_ROUNDING = 2048


@kernel
def add_distances(planes: Array, lead: int, part: int, parts: int, counts: Array) -> None:
    """Add the pairs whose distance k > 0 is first reached in coordinate `lead` to ``counts[k]``.

    Only every `parts`-th block of 512 templates is done, from `part` on.
    """
    rows, groups, tables = _table_rows(planes, lead)
    width = rows.shape[1]
    lanes = np.zeros((len(rows) // 32 + 256 + LANES, 3), np.int64)  # level, first, stop
    used = 0
    for level in range(256):
        for first in range(groups[level], groups[level + 1], 32):
            lanes[used, 0], lanes[used, 1] = level, first
            lanes[used, 2] = min(first + 32, groups[level + 1])
            used += 1
    sets, sums = new_rows(tables[-1]), new_rows(np.intp(256))  # type: ignore[arg-type]
    for block in range(part * LANES, used, parts * LANES):
        fill_outside = min(LANES, used - block)
        sets[:] = 0
        for lane in range(fill_outside):
            first, stop = lanes[block + lane, 1], lanes[block + lane, 2]
            for i in range(first, stop):
                for table in range(width):
                    row = rows[np.uint64(i), table] - (table < 2 * lead)
                    sets[np.uint64(row * LANES + lane)] |= 1 << (i - first)
        for table in range(width):
            above = zeros()
            for row in range(tables[table + 1] - 1, tables[table] - 1, -1):
                above = above | load(sets, row)
                store(sets, row, above)
        for level in range(lanes[block + fill_outside - 1, 0]):
            members = zeros()
            for j in range(np.uint64(groups[level]), np.uint64(groups[level + 1])):
                wedge = load(sets, rows[j, 0]) & load(sets, rows[j, 1])
                if width == 6:  # m = 2, written out
                    wedge = wedge & load(sets, rows[j, 2]) & load(sets, rows[j, 3])
                    wedge = wedge & load(sets, rows[j, 4]) & load(sets, rows[j, 5])
                else:
                    for t in range(np.uint64(2), np.uint64(width), np.uint64(2)):
                        wedge = (
                            wedge & load(sets, rows[j, t]) & load(sets, rows[j, t + np.uint64(1)])
                        )
                members = members + bit_counts(wedge)
            store(sums, level, members)
        for lane in range(fill_outside):
            lane_level = lanes[block + lane, 0]
            for level in range(lane_level):
                counts[np.uint64(lane_level - level)] += sums[np.uint64(level * LANES + lane)]


@kernel
def _table_rows(planes: Array, lead: int) -> tuple[Array, Array, Array]:
    """Return each template's row in every table, in the order of coordinate `lead`.

    Also return where each level's group starts, and where each table's rows start.
    """
    depth, count = planes.shape
    groups = np.zeros(257, np.int64)
    for i in range(count):
        groups[planes[lead, i] + 1] += 1
    for level in range(256):
        groups[level + 1] += groups[level]
    places, free = np.empty(count, np.uint32), groups.copy()
    for i in range(count):
        places[i] = free[planes[lead, i]]
        free[planes[lead, i]] += 1
    rows = np.empty((count, 2 * depth - 2), np.uint16)
    tables = np.zeros(2 * depth - 1, np.int64)
    numbers = np.empty(count, np.int16)
    for table in range(2 * depth - 2):
        other, sign = table // 2 + (table // 2 >= lead), 2 * (table % 2) - 1
        low, high = np.int16(511), np.int16(-256)
        for i in range(count):
            numbers[i] = planes[lead, i] + sign * planes[other, i]
            low, high = min(low, numbers[i]), max(high, numbers[i])
        tables[table + 1] = tables[table] + high - low + 2
        # A strict comparison reads one row further on; `add_distances` undoes that to fill tables.
        base = tables[table] - low + (other < lead)
        for i in range(count):
            rows[places[i], table] = numbers[i] + base
    return rows, groups, tables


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
    """Add the pairs whose distance d is first reached in coordinate `lead` to their bins.

    The bin is ``counts[s, ceil((d − offsets[s]) / width)]``, or the last column; column 0 is left
    wrong. `planes` are whole numbers. If they stand for `floats`, a pair on the edge of a bin goes
    where ``ceil(d·scale − ½)`` puts it. Only every `parts`-th block is done, from `part` on.
    """
    (depth, count), splits, last = planes.shape, len(offsets), counts.shape[1] - 1
    order, tables = radix_sort(planes[lead].copy()), 2 * depth - 2
    keys = np.empty_like(planes)
    for c in range(depth):
        for i in range(count):
            keys[c, i] = planes[c, order[i]]
    ranks = np.empty((tables + splits, count), np.uint32)
    bounds = np.empty_like(ranks)
    _rank_for_tables(keys, lead, ranks, bounds)
    # Split the lead into whole bin widths and a remainder. `lower` and `upper` are its whole
    # parts once it is moved up by the first and by the last offset.
    wholes, rests = np.empty(count, np.int64), np.empty(count, np.int64)
    lower, upper = np.empty(count, np.int64), np.empty(count, np.int64)
    group_codes = np.empty(count, np.int64)
    for i in range(count):
        wholes[i] = keys[lead, i] // width
        rests[i] = keys[lead, i] - wholes[i] * width
        lower[i] = wholes[i] + (rests[i] + offsets[0] >= width)
        upper[i] = wholes[i] + (rests[i] + offsets[-1] >= width)
        group_codes[i] = lower[i] + upper[i]
    circle = _rank_remainders(rests, width, offsets, tables, ranks, bounds)
    if floats.size:
        _correct_edge_pairs(
            keys, floats, order, lead, circle, bounds[-1], (part, parts), width, scale, counts
        )
    lanes, groups = _run_starts(wholes, np.intp(32)), _run_starts(group_codes, np.intp(31))  # type: ignore[arg-type]
    sets, sums = new_rows((BITS + 1) * (tables + 1)), new_rows(np.intp(3))  # type: ignore[arg-type]
    by_rank = np.empty(count + count // 128 + 3 * LANES, np.uint16)
    singles, rows = np.zeros(64 * LANES, np.uint32), np.empty(bounds.shape, np.uint16)
    for bit in range(32):  # a block with any one bit set is a vector read from these
        singles[LANES + 2 * LANES * bit] = 1 << bit
    levels = np.empty(LANES, np.int64)
    for block in range(part * LANES, len(lanes) - 1, parts * LANES):
        block_lanes = lanes[block : block + LANES + 1]
        filled = len(block_lanes) - 1
        for lane in range(filled):
            levels[lane] = wholes[block_lanes[lane]]
        end = count_below(lower, levels[filled - 1] + 1)
        for column in range(len(bounds)):
            if column <= tables:  # the offsets share a table
                _fill_table(sets, column, ranks[column], block_lanes, singles, by_rank)
            _look_up(by_rank, bounds[column, :end], rows[column])
        for group in range(count_below(groups, end)):
            first = groups[group]
            members = past_first = past_second = zeros()
            for j in range(np.uint64(first), np.uint64(groups[group + 1])):
                wedge = _table_set(sets, rows, j, 0) & _table_set(sets, rows, j, 1)
                if tables == 6:  # m = 2, with a loop that unrolls
                    for t in range(2, 6):
                        wedge = wedge & _table_set(sets, rows, j, t)
                else:
                    for t in range(2, tables):
                        wedge = wedge & _table_set(sets, rows, j, t)
                members = members + byte_counts(wedge)
                past_first = past_first + byte_counts(wedge & _table_set(sets, rows, j, tables))
                if splits > 1:
                    past_second = past_second + byte_counts(
                        wedge & _table_set(sets, rows, j, tables + 1)
                    )
            store(sums, 0, byte_sums(members))
            store(sums, 1, byte_sums(past_first))
            store(sums, 2, byte_sums(past_second))
            for s in range(splits):
                x = upper[first] if s else lower[first]
                for lane in range(filled):
                    apart, further = (
                        levels[np.uint64(lane)] - x,
                        sums[np.uint64(LANES * (s + 1) + lane)],
                    )
                    if apart >= 0:
                        counts[s, np.uint64(min(apart, last))] += sums[np.uint64(lane)] - further
                        counts[s, np.uint64(min(apart + 1, last))] += further


@kernel
def _rank_for_tables(keys: Array, lead: int, ranks: Array, bounds: Array) -> None:
    """Fill in, for each table, every template's rank as y, and its bound as x.

    A template y meets a table's condition for x if its rank is below the bound of x.
    """
    depth, count = keys.shape
    numbers = np.empty(count, np.int64)
    for table in range(2 * depth - 2):
        other, sign = table // 2 + (table // 2 >= lead), 2 * (table % 2) - 1
        for i in range(count):
            numbers[i] = sign * keys[other, i] - keys[lead, i]
        order = radix_sort(numbers)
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
    """Fill in ranks and bounds for the condition that y's remainder is the larger.

    Return the remainders, negated and sorted, and the templates that they belong to.
    """
    negated = np.empty(len(rests), np.int64)
    for i in range(len(rests)):
        negated[i] = -rests[i]
    order = radix_sort(negated)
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
def _run_starts(codes: Array, longest: int) -> Array:
    """Return where runs of equal codes start, cut to a length. The last entry is the end."""
    starts, used = np.zeros(len(codes) + 1, np.int64), 1
    for i in range(1, len(codes)):
        if codes[i] != codes[i - 1] or i - starts[used - 1] == longest:
            starts[used] = i
            used += 1
    starts[used] = len(codes)
    return starts[: used + 1]


@kernel
def _fill_table(
    sets: Array, table: int, ranks: Array, lanes: Array, singles: Array, rows: Array
) -> None:
    """Fill a table of the block whose lanes start at `lanes`. Row r holds its r lowest `ranks`.

    `rows` becomes the row for each rank among all templates.
    """
    size, marks = lanes[-1] - lanes[0], np.zeros((1, len(ranks) // 32 + 1), np.uint64)
    places, ordered = np.empty(BITS, np.uint32), np.full(BITS + 1, len(ranks), np.uint32)
    for rank in ranks[lanes[0] : lanes[-1]]:
        marks[0, rank >> 5] |= np.uint64(1 << (rank & 31))
    number_rows(marks, 1)
    for lane in range(len(lanes) - 1):
        for bit, rank in enumerate(ranks[lanes[lane] : lanes[lane + 1]]):
            row = np.uint64(row_below(marks, 0, rank))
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
def _table_set(sets: Array, rows: Array, j: Any, column: int) -> Any:
    return load(sets, rows[np.uint64(column), j])


@kernel
def _correct_edge_pairs(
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
        for direction in (1, -1):
            place = np.int64(bounds[x]) - (direction < 0)
            while seen < count:
                place += count * ((place < 0) - (place >= count))
                off = (negated[place] + keys[lead, x] + width // 2 + _ROUNDING) & (width - 1)
                if off > 2 * _ROUNDING:
                    break
                y, place, seen = templates[place], place + direction, seen + 1
                distance, float_distance = keys[lead, y] - keys[lead, x], 0.0
                for c in range(depth):
                    if distance <= 0 or abs(keys[c, y] - keys[c, x]) + (c < lead) > distance:
                        break
                    float_distance = max(
                        float_distance, abs(floats[c, order[y]] - floats[c, order[x]])
                    )
                else:
                    counts[0, min((distance + width // 2 - 1) // width, last)] -= 1
                    counts[0, min(int(np.ceil(float_distance * scale - 0.5)), last)] += 1
