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
