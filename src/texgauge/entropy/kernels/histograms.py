"""Arithmetic on histograms, which as NumPy calls would take longer than counting a small image."""

import math

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.types import Array


@kernel
def shannon(counts: Array) -> float:
    """The entropy of a histogram, in nats, by compensated summation."""
    total, entropy, lost = counts.sum(), 0.0, 0.0
    for count in counts:
        if count > 0:
            term = -count / total * math.log(count / total) - lost
            lost, entropy = (entropy + term - entropy) - term, entropy + term
    return entropy


@kernel
def by_offset(totals: Array, offsets: int) -> Array:
    """A histogram for each offset, from rows of counts whose columns are the sums of their bins.

    The first offset's bin is the second's, or one more.
    """
    out = np.zeros((offsets, (totals.shape[1] - 1) // offsets + 1), np.int64)
    for counts in totals:
        for column, count in enumerate(counts):
            out[0, (column + offsets - 1) >> (offsets - 1)] += count
            if offsets > 1:
                out[1, column >> 1] += count
    return out


@kernel
def plain_and_dequantized(counts: Array, first_edge: int, width: int, factor: int) -> Array:
    """From the histograms that put the whole distance nearest to each edge above it and below.

    The edges, plus half a level, are ``(first_edge + i·width) / factor``. One histogram is plain.
    """
    out, nearest = np.empty((2, counts.shape[1])), 0
    for i, count in enumerate(counts[0]):
        out[0, i] = out[1, i] = count
    for i in range(counts.shape[1] - 1 if len(counts) > 1 else 0):
        nearest += counts[1, i] - counts[0, i]
        share = (first_edge + i * width) % factor / factor  # of its unit interval, below the edge
        for row, lowered in enumerate((1.0 * nearest * (share >= 0.5), nearest * share)):
            out[row, i] += lowered
            out[row, i + 1] -= lowered
    return out


@kernel
def of_limits(totals: Array, places: Array, share: Array) -> Array:
    """The plain and the dequantized histogram, from rows of counts of ever larger distances.

    For each edge, `places` are the last columns below it, before its nearest whole distance, and
    with that; −1 for none. `share` is how much of that distance's interval is below the edge.
    """
    up_to = np.zeros(totals.shape[1] + 1, np.int64)
    total = 0
    for column in range(totals.shape[1]):
        for row in range(len(totals)):
            total += totals[row, column]
        up_to[column] = total
    out, plain, spread = np.empty((2, len(share) + 1)), 0.0, 0.0
    for i in range(len(share) + 1):
        below = even = 1.0 * total
        if i < len(share):
            before, through = up_to[places[1, i]], up_to[places[2, i]]
            below, even = up_to[places[0, i]], before + share[i] * (through - before)
        out[0, i], out[1, i], plain, spread = below - plain, even - spread, below, even
    return out
