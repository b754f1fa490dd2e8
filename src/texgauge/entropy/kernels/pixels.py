"""Kernels on pixel values: their histogram, their common divisor, and whether they form a grid."""

import math
from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import LANES, any_set, larger, load, running_sum, smaller, splat, store
from texgauge.core.types import Array

#: The most steps of a grid that is looked for in floats.
_MAX_STEPS = 65535
#: How many numbers of steps are ruled out at once.
_BLOCK = 512


@kernel
def add_histogram(levels: Array, counts: Array) -> None:
    for level in levels:
        counts[level] += 1


@kernel
def shannon(counts: Array) -> float:
    """Return the entropy of a histogram, in nats, by compensated summation."""
    total = entropy = lost = 0.0
    for count in counts:
        total += count
    for count in counts:
        if count > 0:
            term = -count / total * math.log(count / total) - lost
            lost, entropy = (entropy + term - entropy) - term, entropy + term
    return entropy


@kernel
def divisor(levels: Array) -> int:
    """Return the greatest common divisor of unsigned integers, or 0 if all are 0."""
    common = np.uint64(0)
    for level in levels:
        other = np.uint64(level)
        while other:
            common, other = other, common % other
        if common == 1:
            break
    return common  # type: ignore[return-value]


@kernel
def sum_and_squares(levels: Array) -> tuple[int, int]:
    """Return the sum of 8- or 16-bit levels, and that of their squares."""
    total = squares = np.uint64(0)
    for i in range(len(levels)):
        level = np.uint64(levels[i])
        total, squares = total + level, squares + level * level
    return total, squares  # type: ignore[return-value]


@kernel
def used_and_ends(levels: Array, top: int, n_ends: int) -> tuple[int, Array]:
    """Return how many 8- or 16-bit levels are in use, and the `n_ends` lowest and highest."""
    histogram, ends, used = np.zeros(top + 1, np.uint32), np.empty((2, n_ends), np.int64), 0
    for i in range(len(levels)):
        used += histogram[levels[i]] == 0
        histogram[levels[i]] += 1
    for side in range(2):
        level, taken = side * top, 0
        while taken < n_ends:
            for place in range(taken, min(taken + histogram[level], n_ends)):
                ends[side, place] = level
            taken, level = taken + histogram[level], level + 1 - 2 * side
    return used, ends


@kernel
def float_range(values: Array) -> tuple[float, float, bool]:
    """Return the lowest and the highest of some floats, and whether all are whole numbers."""
    lows = highs = splat(values[0])
    for i in range(len(values) // LANES):
        lows, highs = smaller(lows, load(values, i)), larger(highs, load(values, i))
    ends = np.empty(2 * LANES, values.dtype)
    store(ends, 0, lows)
    store(ends, 1, highs)
    low = high = values[0]
    for candidates in (ends, values[-LANES:]):
        for value in candidates:
            low, high = min(low, value), max(high, value)
    for value in values:
        if value != np.rint(value):
            break
    return low, high, value == np.rint(value)


@kernel
def find_grid(values: Array, low: float, high: float) -> tuple[int, float]:
    """Return the steps of an even grid that floats lie on, or 0, and the noise allowed for.

    The floats may have been rounded to float32 at some point, whatever their type is now.
    """
    for share in (2.0**-22, 2.0**-49):
        noise = share * max(-low, high)
        most = int(min(0.1 * (high - low) / noise, _MAX_STEPS))
        steps = _fewest_steps(values, low, high, noise, most)
        if steps or most == _MAX_STEPS:
            break
    return steps, noise


@kernel
def _fewest_steps(values: Array, low: float, high: float, noise: float, most: int) -> int:
    """Return the fewest equal steps from `low` to `high` within `noise` of every value, or 0.

    Values that differ by more than float64 rounding must lie on different steps: otherwise one huge
    pixel would make all the others look like a single level.
    """
    span = high - low
    # Four values, as 32-bit fractions of the span, rule out nearly all counts at little cost.
    fractions, used = np.zeros(4, np.uint32), 0
    for value in values[:: max(len(values) // 64, 1) | 1]:
        fraction = np.uint32(np.int64((value - low) / span * 2.0**32))
        is_new = fraction != 0
        for i in range(used):
            is_new &= fractions[i] != fraction
        if is_new:
            fractions[used] = fraction
            used += 1
            if used == len(fractions):
                break
    witness = low  # the value that ruled out the last candidate usually rules out the next
    for first in range(1, most + 1, _BLOCK):
        slack = (noise / span * 2.0**32 + 2) * (first + _BLOCK)
        if slack < 2.0**30 and not _may_fit(fractions, first, np.uint32(slack)):
            continue
        for count in range(first, min(first + _BLOCK, most + 1)):
            scale = count / span
            place = (witness - low) * scale
            if abs(place - np.rint(place)) > noise * scale:
                continue
            for witness in values:
                place = (witness - low) * scale
                if abs(place - np.rint(place)) > noise * scale:
                    break
            else:
                return count * _one_value_per_step(values, low, high, count)
    return 0


@inline
def _may_fit(fractions: Array, first: int, slack: Any) -> Any:
    """Return whether a count in the block from `first` brings all fractions near a step."""
    counts, reach = running_sum(splat(np.uint32(1))) + splat(np.uint32(first - 1)), splat(slack)
    p, q, r, s = splat(fractions[0]), splat(fractions[1]), splat(fractions[2]), splat(fractions[3])
    a, b, c, d = p * counts + reach, q * counts + reach, r * counts + reach, s * counts + reach
    stride, limit = splat(np.uint32(LANES)), reach + reach + splat(np.uint32(1))
    p, q, r, s, best = p * stride, q * stride, r * stride, s * stride, limit
    for _ in range(_BLOCK // LANES):
        best = smaller(best, larger(larger(a, b), larger(c, d)))
        a, b, c, d = a + p, b + q, c + r, d + s
    return any_set(best ^ limit)


@kernel
def _one_value_per_step(values: Array, low: float, high: float, count: int) -> bool:
    seen, scale = np.full(count + 1, np.nan), count / (high - low)
    for value in values:
        level = np.uint64(np.rint((value - low) * scale))
        if abs(seen[level] - value) > 4e-15 * max(-low, high):
            return False
        seen[level] = value
    return True


@kernel
def to_levels(values: Array, low: float, scale: float, levels: Array) -> None:
    for i in range(len(values)):
        levels[i] = np.int32(np.rint((values[i] - low) * scale))


@kernel
def largest_square(inside: Array) -> int:
    """Return the side of the largest square that lies wholly in a region."""
    # `sides` holds the side of the largest square that ends at each column.
    sides, best = np.zeros(inside.shape[1] + 1, np.int32), 0
    for line in inside:
        diagonal = 0
        for col, counts in enumerate(line):
            side = min(diagonal, sides[col], sides[col + 1]) + 1 if counts else 0
            diagonal, sides[col + 1], best = sides[col + 1], side, max(best, side)
    return best
