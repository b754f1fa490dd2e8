"""Count the pairs of templates that are similar in the sense of Espinosa entropy."""

from functools import partial
from typing import Any

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.simd import gap
from texgauge.core.types import Array
from texgauge.entropy.estimators import PairCounter
from texgauge.entropy.kernels.pairs import LINE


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
