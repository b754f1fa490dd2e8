"""One row of an entropy map at a time."""

import math

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import gap, larger
from texgauge.core.types import Array


@inline
def _term(count: float, total: float) -> float:
    return -count / total * math.log(count / total) if count > 0 else 0.0


@kernel
def update(
    planes: Array,
    present: Array,
    row: int,
    first: int,
    stop: int,
    width: int,
    sign: int,
    changes: Array,
) -> None:
    """Add (`sign` 1) or take off (−1) the pairs of `row` with itself and rows `first` to `stop`.

    A pair in columns a ≤ b belongs to the windows that start from b − width + 1 to a. `changes`
    holds how each window's histogram differs from that of the window to its left, so a pair touches
    two of its rows, however many windows it is in. Its last column takes the pairs that do not
    count.
    """
    depth, _, cols = planes.shape
    unused = np.uint32(changes.shape[1] - 1)
    # It is read by columns, so an odd number of cache lines a row spreads it over the whole cache.
    found = np.empty((2 * (stop - first) + 1, ((cols + 15) // 16 | 1) * 16), np.uint32)
    for apart in range(min(width, cols)):
        size, offset, lines = np.uint64(cols - apart), np.uint64(apart), 0
        for other in range(first, stop + 1):
            for side in range(2):
                if (other == stop and (side or not apart)) or (side and not apart):
                    continue
                partner = row if other == stop else other
                a, b = (partner, row) if side else (row, partner)
                out = found[lines]
                for x in range(size):
                    out[x] = 0 if present[a, x] & present[b, x + offset] else unused
                for c in range(depth):
                    for x in range(size):
                        out[x] = larger(
                            out[x], np.uint32(gap(planes[c, a, x], planes[c, b, x + offset]))
                        )
                lines += 1
        for left in range(cols - apart):
            enters, leaves = np.uint64(max(left + apart - width + 1, 0)), np.uint64(left + 1)
            for line in range(np.uint64(lines)):
                distance = found[line, np.uint64(left)]
                changes[enters, distance] += sign
                changes[leaves, distance] -= sign


@kernel
def _plain_entropy(counts: Array, total: int, span: tuple[int, int], bins: int) -> float:
    above, below = span
    own_bins = above <= (bins - 1) * below
    entropy, held, current = 0.0, 0, 0
    for k, count in enumerate(counts):
        if count:
            place = k if own_bins else (2 * k * below * (bins - 1) + above - 1) // (2 * above)
            if place != current:
                entropy, held, current = entropy + _term(held, total), 0, place
            held += np.int64(count)  # type: ignore[assignment]
    return entropy + _term(held, total)


@kernel
def _dequantized_entropy(counts: Array, total: int, span: float, bins: int) -> float:
    entropy, held, current, width = 0.0, 0.0, 0, span / (bins - 1)
    for k, count in enumerate(counts):
        if count:
            low, high = max(k - 0.5, 0.0), min(k + 0.5, span)
            density = count / (high - low)
            while current < bins - 1 and (current + 0.5) * width < high:
                edge = (current + 0.5) * width
                if edge > low:
                    held, low = held + density * (edge - low), edge
                entropy, held, current = entropy + _term(held, total), 0.0, current + 1
            held += density * (high - low)
    return entropy + _term(held, total)


@kernel
def distribution_row(
    changes: Array,
    pixels: Array,
    inside: Array,
    per_column: Array,
    layout: tuple[int, int, int],
    settings: tuple[int, int],
    fixed: tuple[int, int],
) -> Array:
    """The plain and the dequantized entropy, in nats, of each window along a band of pixels.

    `layout` is the window's width in pixels, its width in templates, and the step. `settings` is
    the number of bins, and the fewest levels for dequantizing (0 skips it). `fixed` is the range as
    a fraction, or (0, 0) for each window's own.
    """
    (width, places, step), (bins, fewest) = layout, settings
    out = np.full((2, (pixels.shape[1] - width) // step + 1), np.nan)
    counts, levels = np.zeros(changes.shape[1], np.int32), np.zeros(changes.shape[1], np.int32)
    for x in range(1 - width, (out.shape[1] - 1) * step + 1):
        for row in range(len(pixels)):
            levels[pixels[row, x + width - 1]] += inside[row, x + width - 1]
            if x > 0:
                levels[pixels[row, x - 1]] -= inside[row, x - 1]
        if x < 0:
            continue
        counts += changes[x]
        count = per_column[x : x + places].sum()
        if x % step or count * (count - 1) < bins:
            continue
        low, high, total = 0, len(levels) - 1, count * (count - 1) // 2
        while not levels[low]:
            low += 1
        while not levels[high]:
            high -= 1
        span = fixed if fixed[1] else (high - low, 1)
        out[0, x // step] = _plain_entropy(counts[: high - low + 1], total, span, bins)
        if fewest and low == high:
            out[1, x // step] = 0
        elif fewest and np.count_nonzero(levels[low : high + 1]) >= fewest:
            unit = high - low
            for level in range(low + 1, high):
                if levels[level] and unit > 1:
                    unit = math.gcd(unit, level - low)
            spaced = counts[: high - low + 1 : unit]
            out[1, x // step] = _dequantized_entropy(spaced, total, span[0] / span[1] / unit, bins)
    return out


def entropy_table(most: int) -> Array:
    """``n·ln n`` up to `most` in fixed point, so that adding and taking off leaves no residue."""
    counts = np.arange(most + 2.0)
    products = counts * np.log(np.maximum(counts, 1))
    return np.asarray(np.rint(products * (2**61 / (products[-1] + 1))).astype(np.int64))


@kernel
def pattern_row(codes: Array, outside: int, width: int, step: int, table: Array) -> Array:
    """The entropy, in nats, of the codes other than `outside` in each window along a band."""
    out = np.full((codes.shape[1] - width) // step + 1, np.nan)
    if outside > codes.size:  # renumber, or clearing the counts would cost more than the row
        distinct = np.unique(codes)
        codes = np.searchsorted(distinct, codes).astype(np.uint32)
        outside = np.searchsorted(distinct, outside)  # type: ignore[assignment]
    counts, total, products = np.zeros(outside + 1, np.uint32), 0, 0
    unit = (len(table) - 1) * math.log(len(table) - 1) / table[-1]
    for x in range(1 - width, (len(out) - 1) * step + 1):
        for column, sign in ((x - 1, -1), (x + width - 1, 1)):
            for row in range(len(codes) if column >= 0 else 0):
                code = codes[row, column]
                if code != outside:
                    products -= table[counts[code]]
                    counts[code] += sign
                    products += table[counts[code]]
                    total += sign
        if x >= 0 and x % step == 0 and total > 1:
            out[x // step] = (table[total] - products) * unit / total
    return out
