"""The bins of distribution entropy, and dequantizing.

With a range of length R, the bins are ``w = R / (bins − 1)`` wide, and a distance d falls in bin
``ceil(d/w − ½)``. That is the *plain* histogram. With ``binning="observed"``, equal bins run from
the smallest distance to the largest instead.

Distances between gray levels are whole numbers, so they leave narrow bins empty and fill wide ones
unevenly. The *dequantized* histogram spreads the pairs at a distance k evenly over the interval
from k − ½ to k + ½, cut to the range. Only the k nearest to a bin's edge is then shared between
bins.

That rule is applied to three forms of counts. They agree to rounding, and each order of summation
is part of the released values.

- `IntegerBins` takes the counts of single distances, or of the distances between a few limits.
- `WideBins` takes counts that a kernel has already binned, for data with more levels than bins.
- `plain_entropy` and `dequantized_entropy` serve maps, whose range changes with every window.
"""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np

from texgauge.core.jit import force_inline, kernel
from texgauge.core.types import Array
from texgauge.entropy.image import Number, ceilings

#: In bins of more levels than this, a map adds up runs of counts and does not look at each.
_WIDE = 4


class IntegerBins:
    """Bins for whole distances up to `top`, in exact arithmetic.

    Both histograms follow from the number of pairs at or below each of a few `limits`.
    """

    def __init__(self, top: int, span: Number, bins: int, observed: tuple[int, int] | None) -> None:
        width = Fraction(span, bins - 1)
        # Find the last whole distance below each edge.
        if observed is None:
            last = -ceilings(-width / 2, -width, bins - 1)
        else:
            observed_width = Fraction(observed[1] - observed[0], bins)
            last = ceilings(observed[0] + observed_width, observed_width, bins - 1) - 1
        # Dequantized, an edge cuts the unit interval around the nearest whole distance k.
        nearest = -ceilings(-(width + 1) / 2, -width, bins - 1)
        edges, k = (np.arange(bins - 1) + 0.5) * float(width), nearest.astype(float)
        below, above = np.maximum(k - 0.5, 0), np.minimum(k + 0.5, float(span))
        self._share = np.clip((edges - below) / np.maximum(above - below, 1e-300), 0, 1)
        wanted = np.stack([last, nearest - 1, nearest])
        absent = wanted < 0
        wanted = np.clip(wanted if top < 2**62 else wanted.astype(object), 0, top).astype(np.uint64)
        self.limits, places = np.unique(np.append(wanted, np.uint64(top)), return_inverse=True)
        self._places = np.where(absent, -1, places[:-1].reshape(wanted.shape))
        self._levels = np.where(absent, -1, wanted.astype(np.int64))

    def of_limits(self, totals: Array) -> Array:
        """Return the plain and the dequantized histogram, from a column for each limit."""
        return histograms_from_cumulative(totals, self._places, self._share)

    def of_levels(self, totals: Array) -> Array:
        """Return the plain and the dequantized histogram, from a column for each distance."""
        return histograms_from_cumulative(totals, self._levels, self._share)


_cached_bins = lru_cache(maxsize=512)(IntegerBins)


def integer_bins(
    top: int, span: Number, bins: int, observed: tuple[int, int] | None
) -> IntegerBins:
    """Return `IntegerBins`. Small ones are cached: making them takes longer than a patch does."""
    return (_cached_bins if bins <= 4096 else IntegerBins)(top, span, bins, observed)


class WideBins:
    """Bins wider than one level. A whole distance d is in bin ``ceil((d·factor − offset)/width)``.

    With one offset, that is the plain histogram. Dequantizing takes two offsets, which put the
    whole distance nearest to each edge on either side of it.
    """

    def __init__(self, span: Number, bins: int, dequantized: bool) -> None:
        self.bins, step = bins, (bins - 1) * span.denominator
        self.factor, self.width, self.offsets = wide_bins(span.numerator, step, dequantized)

    @staticmethod
    def apply_to(span: Number, bins: int) -> bool:
        """Return whether the bins are that wide, and their numbers exact as floats."""
        return span > bins - 1 and span.numerator * bins < 2**46

    def histograms(self, by_offset: Array) -> Array:
        """Return the plain and the dequantized histogram, from a histogram for each offset."""
        return histograms_from_offsets(by_offset, self.offsets[-1], self.width, self.factor)


# As NumPy calls, the following would take longer than counting the pairs of a small image.


@kernel
def wide_bins(half: int, step: int, dequantized: bool) -> tuple[int, int, Array]:
    """Return the factor, the width and the offsets of `WideBins` that are `half` / `step` wide."""
    offsets = np.empty(1 + dequantized, np.int64)
    offsets[0], offsets[-1] = half - step * dequantized, half + step * dequantized
    return 2 * step, 2 * half, offsets


@kernel
def whole_range_edges(top: int, bins: int) -> tuple[Array, Array]:
    """Return the places and shares of `IntegerBins.of_levels`, for a range from 0 to `top`."""
    places, share = np.empty((3, bins - 1), np.int64), np.empty(bins - 1)
    last, rest, width = 0, top, 2 * (bins - 1)  # An edge lies at last + rest / width.
    for i in range(bins - 1):
        while rest >= width:
            last, rest = last + 1, rest - width
        nearest = last + (2 * rest >= width)
        places[0, i], places[1, i], places[2, i] = last, nearest - 1, nearest
        below, above = max(nearest - 0.5, 0.0), min(nearest + 0.5, 1.0 * top)
        share[i] = min(max(((i + 0.5) * (top / (bins - 1)) - below) / (above - below), 0.0), 1.0)
        rest += 2 * top
    return places, share


@kernel
def histograms_from_cumulative(totals: Array, places: Array, share: Array) -> Array:
    """Return the plain and the dequantized histogram, from rows of counts of ever larger distances.

    For each edge, `places` holds three columns: the last one below the edge, the last before its
    nearest whole distance, and that distance's own; −1 stands for none. `share` is how much of that
    distance's interval lies below the edge.
    """
    up_to = np.zeros(totals.shape[1] + 1, np.int64)
    total = 0
    for column in range(totals.shape[1]):
        for row in range(len(totals)):
            total += totals[row, column]
        up_to[column] = total
    out, plain, dequantized = np.empty((2, len(share) + 1)), 0.0, 0.0
    for i in range(len(share) + 1):
        below = even = 1.0 * total
        if i < len(share):
            before, through = up_to[places[1, i]], up_to[places[2, i]]
            below, even = up_to[places[0, i]], before + share[i] * (through - before)
        out[0, i], out[1, i], plain, dequantized = below - plain, even - dequantized, below, even
    return out


@kernel
def split_by_offset(totals: Array, offsets: int) -> Array:
    """Return a histogram for each offset, from counts whose column is the sum of their bins.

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
def histograms_from_offsets(counts: Array, first_edge: int, width: int, factor: int) -> Array:
    """Return the plain and the dequantized histogram, from those for one or two offsets.

    Two offsets put the whole distance nearest to each edge above it and below it; one gives the
    plain histogram twice. The edges, plus half a level, are ``(first_edge + i·width) / factor``.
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
def plain_entropy(counts: Array, total: int, span: tuple[int, int], bins: int) -> float:
    """Return the plain entropy in nats, from a count for each distance. `span` is a fraction."""
    numerator, denominator = span
    bin_per_level = numerator <= (bins - 1) * denominator
    entropy, in_bin, current = 0.0, 0, 0
    if numerator > _WIDE * (bins - 1) * denominator:
        first, scale = 0, 2 * denominator * (bins - 1)
        for place in range(bins):
            stop = min((2 * place + 1) * numerator // scale + 1, len(counts))
            entropy, first = entropy + _entropy_term(_sum(counts[first:stop]), total), stop
        return entropy
    for k, count in enumerate(counts):
        if count:
            place = (
                k
                if bin_per_level
                else (2 * k * denominator * (bins - 1) + numerator - 1) // (2 * numerator)
            )
            if place != current:
                entropy, in_bin, current = entropy + _entropy_term(in_bin, total), 0, place
            in_bin += np.int64(count)  # type: ignore[assignment]
    return entropy + _entropy_term(in_bin, total)


@kernel
def dequantized_entropy(counts: Array, total: int, span: float, bins: int) -> float:
    """Return the dequantized entropy in nats, from a count for each distance."""
    entropy, in_bin, current, width = 0.0, 0.0, 0, span / (bins - 1)
    if width > _WIDE:
        first = 0
        for place in range(bins):
            edge = (place + 0.5) * width + 0.5  # in the unit interval of the distance k
            k = min(int(edge), len(counts))
            cut = counts[k] if k < len(counts) else 0
            below = cut * (edge - k)
            entropy += _entropy_term(in_bin + _sum(counts[first:k]) + below, total)
            first, in_bin = k + 1, cut - below
        return entropy
    for k, count in enumerate(counts):
        if count:
            low, high = max(k - 0.5, 0.0), min(k + 0.5, span)
            density = count / (high - low)
            while current < bins - 1 and (current + 0.5) * width < high:
                edge = (current + 0.5) * width
                if edge > low:
                    in_bin, low = in_bin + density * (edge - low), edge
                entropy, in_bin, current = entropy + _entropy_term(in_bin, total), 0.0, current + 1
            in_bin += density * (high - low)
    return entropy + _entropy_term(in_bin, total)


@force_inline
def _sum(counts: Array) -> int:
    """Add up counts of the pairs of one window, which fit in 32 bits."""
    total = np.int32(0)
    for i in range(len(counts)):
        total = np.int32(total + counts[i])
    return total  # type: ignore[return-value]


@kernel
def _entropy_term(count: float, total: float) -> float:
    return -count / total * math.log(count / total) if count > 0 else 0.0
