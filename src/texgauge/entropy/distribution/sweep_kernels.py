"""Count distances in time linear in the number of templates, for up to four 8-bit coordinates.

A pair is farther apart than k if some coordinate is. Sort such pairs by the last coordinate c where
that happens; for one order of the pair, y_c > x_c + k, while the later coordinates are within k.
`add_beyond` counts these for every k. With the threshold t = x_c + k fixed, it sweeps the second
coordinate and keeps a summed-area table of the other two, which fits in the processor's cache.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import LANES, last, load, new_rows, prefetch, running_sum, store, zeros
from texgauge.core.types import Array

#: Each row of the table starts with a vector of zeros.
_WIDTH = 256 + LANES


@inline
def _update_table(cells: Array, table: Array, low: int, top: int) -> None:
    """Bring the summed-area table up to date from row `low` on."""
    for row in range(low, top + 1):
        carried = zeros()
        for part in range(top // LANES + 1):
            carried = running_sum(load(cells, row * LANES + part)) + carried
            above = row * (LANES + 1) + part + 1
            store(table, above + LANES + 1, load(table, above) + carried)
            carried = last(carried)


@kernel
def box_edges(top: int) -> Array:
    """Return, for each radius and level, the table offsets of a box's two rows and two columns."""
    edges = np.empty((top + 1, top + 1, 4), np.uint32)
    for k in range(top + 1):
        for level in range(top + 1):
            low, high = max(level - k, 0), min(level + k, top) + 1
            edges[k, level, 0], edges[k, level, 1] = low * _WIDTH, high * _WIDTH
            edges[k, level, 2], edges[k, level, 3] = low + LANES - 1, high + LANES - 1
    return edges


@kernel
def add_beyond(
    keys: Array,
    weights: Array,
    starts: Array,
    edges: Array,
    t: int,
    second_levels: int,
    counts: Array,
) -> None:
    """Add to ``counts[k]`` the pairs with x_0 + k = t < y_0 whose other coordinates are within k.

    `keys` are the distinct templates, sorted, a byte per coordinate, and `weights` says how often
    each occurs. Those that begin with (x_0, x_1) start at ``starts[256·x_0 + x_1]``, and x_1 is
    below `second_levels`.
    """
    top = len(edges) - 1
    cells, table = new_rows(256 * LANES), new_rows(257 * (LANES + 1))
    empty = True
    for u in range(second_levels - 1, -1, -1):
        stale: Any = top + 1
        for lead in range(t + 1, top + 1):
            for i in range(starts[256 * lead + u], starts[256 * lead + u + 1]):
                cells[np.uint16(keys[i])] += weights[i]
                stale = min(stale, np.int64(np.uint8(keys[i] >> 8)))
                empty = False
        if empty:
            continue
        _update_table(
            cells, table, stale, top
        )  # it now holds the templates with y_0 > t and y_1 ≥ u
        for k in range(t + 1):
            row = 256 * (t - k)
            # Add y_1 ≥ x_1 − k, which at u = 0 serves every x_1 ≤ k; take off y_1 > x_1 + k.
            for sign in (1, -1):
                if sign > 0:
                    low, high = min(u + k if u else 0, 256), min(u + k + 1, 256)
                else:
                    low, high = max(u - k - 1, 0), max(u - k, 0)
                radius, first, pairs = np.uint64(k), starts[row + low], 0
                soon = starts[min(max(row + low - 2 * (256 - sign), 0), 65536)] - first
                for j in range(np.uint64(first), np.uint64(starts[row + high])):
                    # Asking for a later k's templates also keeps the compiler from using vector
                    # gathers here, which are slower.
                    prefetch(keys, np.int64(j) + soon)
                    prefetch(weights, np.int64(j) + soon)
                    a, b = np.uint8(keys[j] >> 8), np.uint8(keys[j])
                    upper, lower = edges[radius, a, 0], edges[radius, a, 1]
                    left, right = edges[radius, b, 2], edges[radius, b, 3]
                    box = table[lower + right] - table[lower + left]
                    box -= table[upper + right] - table[upper + left]
                    pairs += np.int64(box) * weights[j]
                counts[k] += sign * pairs


@kernel
def add_differences(histogram: Array, first: int, stop: int, counts: Array) -> None:
    """For templates of one pixel, add the pairs of each of these levels with every higher one."""
    for level in range(first, stop):
        if histogram[level]:
            weight, higher = histogram[level], histogram[level:]
            for k in range(1, len(higher)):
                counts[np.uint64(k)] += weight * higher[np.uint64(k)]
