"""A row of a dispersion map. The classes move with each window's mean and deviation, so its
patterns are counted afresh."""

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.simd import LANES, like, read, smaller, splat, write
from texgauge.core.types import Array


@kernel
def dispersion_row(
    values: Array,
    inside: Array,
    layout: tuple[int, int, tuple[int, int], int],
    cuts: Array,
    doubts: Array,
    table: Array,
) -> Array:
    """The entropy, in nats, of each window along a band, for the values where its classes begin.

    `layout` is the window's width, the step, m and the delay; `table` is ``n·ln n``. The result is
    infinity if a pixel is within the window's `doubts` of a cut.
    """
    (width, step, m, delay), height, classes = layout, len(values), cuts.shape[1] + 1
    possible, out = classes ** (m[0] * m[1]), np.full(len(cuts), np.nan)
    length = (height - (m[0] - 1) * delay) * width - (m[1] - 1) * delay
    window, barred = np.empty(height * width, values.dtype), np.empty(height * width, np.uint32)
    kinds, codes = np.zeros(len(window) + LANES, np.uint32), np.empty(length + LANES, np.uint32)
    counts, masked = np.zeros(possible + 1, np.uint32), not inside.all()
    barred[:] = 0
    for place in range(len(out)):
        for row in range(height):
            source, target = values[row, place * step :], window[row * width :]
            for x in range(width):
                target[x] = source[x]
            for x in range(width * masked):
                barred[row * width + x] = 0 if inside[row, place * step + x] else possible
        near = 0
        for i in range(len(window)):
            kinds[i] = barred[i]
        for cut in cuts[place]:
            low, high = cut - doubts[place], cut + doubts[place]
            for i in range(len(window)):
                kinds[i] += window[i] >= high
                near += (window[i] >= low) & (window[i] < high)
        for i in range(0, length, LANES):
            code = like(splat(0), codes)
            for down in range(m[0]):
                for right in range(m[1]):
                    digit = read(kinds, i + (down * width + right) * delay)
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
