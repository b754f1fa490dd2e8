"""The distance histogram of 8-bit templates, 512 pairs at a time and without a count per pair.

Every pair at a distance k > 0 has one first coordinate c where y_c − x_c = k, for one order of the
two. Each other coordinate then satisfies |y' − x'| ≤ y_c − x_c, strictly if it comes before c; that
is, y_c − y' ≥ x_c − x' and y_c + y' ≥ x_c + x'. Each of these compares a number of y with a number
of x, so the y that satisfy it are a row in a table of bit sets, and the wedge of x is the AND of
2(K − 1) rows. Templates are grouped by their coordinate c, each group filling whole 32-bit lanes,
so that the bits of a lane all have the same k and are counted at once.
"""

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.simd import LANES, bit_counts, load, new_rows, store, zeros
from texgauge.core.types import Array


@kernel
def _arrange(planes: Array, lead: int) -> tuple[Array, Array, Array]:
    """Each template's row in every table, in the order of coordinate `lead`.

    Also returns where each level's group starts, and where each table's rows start.
    """
    depth, count = planes.shape
    groups = np.zeros(257, np.int64)
    for level in planes[lead]:
        groups[level + 1] += 1
    groups = np.cumsum(groups)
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
def add_distances(planes: Array, lead: int, part: int, parts: int, counts: Array) -> None:
    """Add the pairs whose distance k > 0 is first reached in coordinate `lead` to ``counts[k]``.

    Only every `parts`-th block of 512 templates is done, from `part` on.
    """
    rows, groups, tables = _arrange(planes, lead)
    width = rows.shape[1]
    lanes = np.zeros((len(rows) // 32 + 256 + LANES, 3), np.int64)  # level, first, stop
    used = 0
    for level in range(256):
        for first in range(groups[level], groups[level + 1], 32):
            lanes[used] = level, first, min(first + 32, groups[level + 1])
            used += 1
    sets, sums = new_rows(tables[-1]), new_rows(256)
    for block in range(part * LANES, used, parts * LANES):
        filled = min(LANES, used - block)
        sets[:] = 0
        for lane in range(filled):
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
        for level in range(lanes[block + filled - 1, 0]):
            found = zeros()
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
                found = found + bit_counts(wedge)
            store(sums, level, found)
        for lane in range(filled):
            own = lanes[block + lane, 0]
            for level in range(own):
                counts[np.uint64(own - level)] += sums[np.uint64(level * LANES + lane)]
