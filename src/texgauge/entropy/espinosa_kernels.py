"""Count the pairs of templates that are similar in the sense of Espinosa entropy.

`close_counter` visits pairs, for estimates and for few templates. `count_similar` takes 512 pairs
at a time, with the bit sets of `kernels.bit_sets`.
"""

from functools import partial
from typing import Any

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.parallel import available, sum_blocks
from texgauge.core.simd import BITS, bit_counts, gap, load, new_rows, splat, store, total, zeros
from texgauge.core.types import Array
from texgauge.entropy.estimators import PairCounter, all_pairs
from texgauge.entropy.kernels.bit_sets import (
    fill_rank_tables,
    new_rank_tables,
    rank_set,
    ranks_and_reach,
)
from texgauge.entropy.kernels.pairs import LINE
from texgauge.entropy.templates import Templates


def count_similar(templates: Templates, tolerance: float, needed: int) -> int:
    """Return how many pairs have `needed` of their coordinates within `tolerance`."""
    count, misses = templates.count, templates.depth - needed
    is_sparse = len(templates.values) > count * count // 512  # Ranking would take longer.
    if count <= LINE or not needed or misses > 4 * templates.values.itemsize or is_sparse:
        return int(all_pairs(templates, close_counter(tolerance, needed))[0])
    tables = *ranks_and_reach(templates.values, tolerance), templates.starts(), templates.offsets
    blocks = -(-count // BITS)
    parts = min(max(blocks * count * templates.depth // 10**7, available()), blocks)
    work = partial(_add_similar, tables, misses, parts)
    return int(sum_blocks(work, parts, 1, small=count < 4 * LINE)[0])


def _add_similar(tables: Any, misses: int, parts: int, part: int, totals: Array) -> None:
    ranks, reach, starts, offsets = tables
    totals += _count_by_sets(ranks, reach, starts, offsets, misses, part, parts)


@kernel
def _count_by_sets(
    ranks: Array, reach: Array, starts: Array, offsets: Array, misses: int, part: int, parts: int
) -> int:
    """Count the pairs that differ in at most `misses` coordinates.

    Every `parts`-th block from `part` on meets its own templates and all earlier ones.
    """
    sets, marks = new_rank_tables(len(offsets), len(ranks))
    # Row k holds the block's templates that have missed in at most k coordinates so far.
    within, everyone, similar = new_rows(misses + 1), splat(np.uint32(0xFFFFFFFF)), 0
    for first in range(part * BITS, len(starts), parts * BITS):
        stop = min(first + BITS, len(starts))
        fill_rank_tables(sets, marks, ranks, starts[first:stop], offsets)
        twice = first - stop  # Every template matches itself.
        for low, high, weight in ((first, stop, 1), (0, first, 2)):
            found = zeros()
            for start in starts[low:high]:
                exact = last = everyone
                for k in range(1, misses):
                    store(within, k, everyone)
                for c in range(len(offsets)):
                    pixel = np.uint64(start + offsets[c])
                    close = rank_set(sets, marks, c, (reach[pixel, 0], reach[pixel, 1]))
                    before, exact = exact, exact & close
                    for k in range(1, misses):
                        row = load(within, k)
                        store(within, k, (row & close) | before)
                        before = row
                    last = (last & close) | before
                found = found + bit_counts(last if misses else exact)
            twice += weight * total(found)
        similar += twice // 2
    return similar


def close_counter(tolerance: float, needed: int) -> PairCounter:
    """Return a counter of the pairs that have `needed` of their coordinates within `tolerance`."""
    return PairCounter(partial(_add_close, tolerance, needed), (1,))


def _add_close(
    tolerance: float, needed: int, left: Array, right: Array, lines: Array, totals: Array
) -> None:
    votes = np.empty(LINE, np.uint8 if len(left) < 256 else np.uint16)
    totals += _count_close(
        left, right, lines, left.dtype.type(tolerance), votes.dtype.type(needed), votes
    )


@kernel
def _count_close(
    left: Array, right: Array, lines: Array, tolerance: Any, needed: Any, votes: Array
) -> int:
    """Return how many pairs have at least `needed` coordinates that differ by `tolerance` or less.

    `tolerance` has the type of the planes, and `needed` that of the buffer `votes`. Coordinates are
    compared two at a time.
    """
    similar, end = 0, len(left) - 1
    for line in lines:
        a, b, size = np.uint64(line[0]), np.uint64(line[1]), np.uint64(line[2])
        for i in range(size):
            votes[i] = 0
        for c in range(0, len(left), 2):
            d, counted = min(c + 1, end), c < end
            if line[3]:
                for i in range(size):
                    one = gap(left[c, a + i], right[c, b + i]) <= tolerance
                    two = gap(left[d, a + i], right[d, b + i]) <= tolerance
                    votes[i] += np.uint8(one) + np.uint8(two & counted)
            else:
                p, q = left[c, a], left[d, a]
                for i in range(size):
                    one = gap(p, right[c, b + i]) <= tolerance
                    two = gap(q, right[d, b + i]) <= tolerance
                    votes[i] += np.uint8(one) + np.uint8(two & counted)
        passed = np.uint16(0)
        for i in range(size):
            passed = np.uint16(passed + (votes[i] >= needed))
        similar += passed  # type: ignore[assignment]
    return similar
