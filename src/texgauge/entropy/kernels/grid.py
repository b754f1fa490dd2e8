"""Facts about pixel values: their histogram, their common divisor, and whether they form a grid."""

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.types import Array


@kernel
def add_histogram(levels: Array, counts: Array) -> None:
    for level in levels:
        counts[level] += 1


@kernel
def divisor(levels: Array) -> int:
    """The greatest common divisor of unsigned integers; 0 if all are 0."""
    common = np.uint64(0)
    for level in levels:
        other = np.uint64(level)
        while other:
            common, other = other, common % other
        if common == 1:
            break
    return common  # type: ignore[return-value]


@kernel
def steps(values: Array, low: float, high: float, noise: float, most: int) -> int:
    """The fewest equal steps from `low` to `high` that come within `noise` of every value, or 0.

    Values that differ by more than float64 rounding must lie on different steps: otherwise one
    huge pixel would make all the others look like a single level.
    """
    span = high - low
    witness = low  # the value that ruled out the last candidate usually rules out the next
    for count in range(1, most + 1):
        scale = count / span
        place = (witness - low) * scale
        if abs(place - np.rint(place)) > noise * scale:
            continue
        for witness in values:
            place = (witness - low) * scale
            if abs(place - np.rint(place)) > noise * scale:
                break
        else:
            seen = np.full(count + 1, np.nan)
            for value in values:
                level = np.uint64(np.rint((value - low) * scale))
                if abs(seen[level] - value) > 4e-15 * max(-low, high):
                    return 0
                seen[level] = value
            return count
    return 0


@kernel
def used_and_ends(histogram: Array, few: int) -> tuple[int, Array]:
    """The number of levels in use, and the `few` lowest and highest values, outermost first."""
    ends = np.empty((2, few), np.int64)
    for side in range(2):
        level, found = side * (len(histogram) - 1), 0
        while found < few:
            ends[side, found : found + histogram[level]] = level
            found, level = found + histogram[level], level + 1 - 2 * side
    return np.count_nonzero(histogram), ends  # type: ignore[return-value]


@kernel
def largest_square(inside: Array) -> int:
    """The side of the largest square that lies wholly in a region."""
    sides, best = np.zeros(inside.shape[1] + 1, np.int32), 0  # of those that end at each column
    for line in inside:
        diagonal = 0
        for col, counts in enumerate(line):
            side = min(diagonal, sides[col], sides[col + 1]) + 1 if counts else 0
            diagonal, sides[col + 1], best = sides[col + 1], side, max(best, side)
    return best
