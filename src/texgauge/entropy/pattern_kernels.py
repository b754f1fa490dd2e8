"""Kernels for maps of dispersion and permutation entropy, one row of windows at a time."""

import math

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.simd import LANES, like, read, smaller, splat, write
from texgauge.core.types import Array


def entropy_table(most: int) -> Array:
    """Return ``n·ln n`` up to `most` in fixed point, so that adding and subtracting are exact."""
    counts = np.arange(most + 2.0)
    products = counts * np.log(np.maximum(counts, 1))
    return np.asarray(np.rint(products * (2**61 / (products[-1] + 1))).astype(np.int64))


def pattern_row(codes: Array, outside: int, width: int, step: int, table: Array) -> Array:
    """Return the entropy, in nats, of the codes other than `outside` in each window of a band."""
    if outside > codes.size:  # renumber, or clearing the counts would cost more than the row
        distinct, numbers = np.unique(codes, return_inverse=True)
        codes = numbers.reshape(codes.shape).astype(np.uint32)
        outside = int(np.searchsorted(distinct, outside))
    return _slide_counts(codes, outside, width, step, table)


@kernel
def _slide_counts(codes: Array, outside: int, width: int, step: int, table: Array) -> Array:
    """Move the window a column at a time, and update the counts and their sum of ``n·ln n``."""
    out = np.full((codes.shape[1] - width) // step + 1, np.nan)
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


@kernel
def dispersion_row(
    values: Array,
    inside: Array,
    layout: tuple[int, int, tuple[int, int], int],
    cuts: Array,
    margins: Array,
    table: Array,
) -> Array:
    """Return the dispersion entropy, in nats, of each window along a band.

    The classes move with each window's mean and deviation, so its patterns are counted afresh.
    `cuts` holds the values at which each window's classes begin. `layout` is the window's width,
    the step, m and the delay; `table` is ``n·ln n``. The result is infinity if a pixel is within
    the window's margin of a cut.
    """
    (width, step, m, delay), height, classes = layout, len(values), cuts.shape[1] + 1
    possible, out = classes ** (m[0] * m[1]), np.full(len(cuts), np.nan)
    length = (height - (m[0] - 1) * delay) * width - (m[1] - 1) * delay
    window, outside_code = (
        np.empty(height * width, values.dtype),
        np.empty(height * width, np.uint32),
    )
    pixel_classes, codes = (
        np.zeros(len(window) + LANES, np.uint32),
        np.empty(length + LANES, np.uint32),
    )
    counts, masked = np.zeros(possible + 1, np.uint32), not inside.all()
    outside_code[:] = 0
    for place in range(len(out)):
        for row in range(height):
            source, target = values[row, place * step :], window[row * width :]
            for x in range(width):
                target[x] = source[x]
            for x in range(width * masked):
                outside_code[row * width + x] = 0 if inside[row, place * step + x] else possible
        near = 0
        for i in range(len(window)):
            pixel_classes[i] = outside_code[i]
        for cut in cuts[place]:
            low, high = cut - margins[place], cut + margins[place]
            for i in range(len(window)):
                pixel_classes[i] += window[i] >= high
                near += (window[i] >= low) & (window[i] < high)
        for i in range(0, length, LANES):
            code = like(splat(0), codes)
            for down in range(m[0]):
                for right in range(m[1]):
                    digit = read(pixel_classes, i + (down * width + right) * delay)
                    code = smaller(
                        code * splat(np.uint32(classes)) + digit, splat(np.uint32(possible))
                    )
            write(codes, i, code)
        for row in range(0, length, width):
            for j in range(np.uint64(row), np.uint64(row + width - (m[1] - 1) * delay)):
                counts[codes[j]] += 1
        total, products = 0, 0.0
        for k in range(possible):
            total, products = total + counts[k], products + table[counts[k]]
        if total > 1:
            out[place] = np.inf if near else max(table[total] - products, 0) / total
        counts[:] = 0
    return out
