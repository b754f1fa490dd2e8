"""Where the bins of distribution entropy lie, and how distances get into them."""

from fractions import Fraction
from functools import lru_cache, partial
from typing import Any

import numpy as np

from texgauge.core.threads import spans
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.counting.pairing import PairCounter
from texgauge.entropy.counting.templates import Templates
from texgauge.entropy.field import Number, ceilings


class IntegerBins:
    """Bins for whole distances up to `top`, in exact arithmetic.

    Both histograms follow from the number of pairs at or below each of a few `limits`.
    """

    def __init__(self, top: int, span: Number, bins: int, observed: tuple[int, int] | None) -> None:
        width = Fraction(span, bins - 1)
        if observed is None:  # d falls in bin ceil(d/width − ½)
            last = -ceilings(-width / 2, -width, bins - 1)
        else:
            width_seen = Fraction(observed[1] - observed[0], bins)
            last = ceilings(observed[0] + width_seen, width_seen, bins - 1) - 1
        # Dequantized, an edge cuts the unit interval around the nearest whole distance k.
        nearest = -ceilings(-(width + 1) / 2, -width, bins - 1)
        edges, k = (np.arange(bins - 1) + 0.5) * float(width), nearest.astype(float)
        below, above = np.maximum(k - 0.5, 0), np.minimum(k + 0.5, float(span))
        self._share = np.clip((edges - below) / np.maximum(above - below, 1e-300), 0, 1)
        wanted = np.stack([last, nearest - 1, nearest])
        self._none = wanted < 0
        wanted = np.clip(wanted if top < 2**62 else wanted.astype(object), 0, top).astype(np.uint64)
        self.limits, places = np.unique(np.append(wanted, np.uint64(top)), return_inverse=True)
        self._places = places[:-1].reshape(wanted.shape)

    def histograms(self, cumulative: Array) -> Array:
        """The plain and the dequantized histogram, from the pairs up to each of `limits`."""
        up_to = np.zeros((2, len(self._share) + 2))
        plain, before, through = np.where(self._none, 0, cumulative[self._places])
        up_to[0, 1:-1] = plain
        up_to[1, 1:-1] = before + self._share * (through - before)
        up_to[:, -1] = cumulative[-1]
        return np.asarray(up_to[:, 1:] - up_to[:, :-1])

    def counter(self) -> PairCounter:
        """Counts 64-bit distances between neighboring `limits`."""
        top = int(self.limits[-1])
        bits = max(top.bit_length() - len(self.limits).bit_length() - 3, 0)
        firsts = np.arange((top >> bits) + 1, dtype=np.uint64) << np.uint64(bits)
        guesses = np.searchsorted(self.limits, firsts).astype(np.uint32)
        return PairCounter(partial(_add_between, self.limits, guesses, bits), (1, len(self.limits)))


_kept_bins = lru_cache(maxsize=512)(IntegerBins)


def integer_bins(
    top: int, span: Number, bins: int, observed: tuple[int, int] | None
) -> IntegerBins:
    """`IntegerBins`; small ones are kept, since making them takes longer than measuring a patch."""
    return (_kept_bins if bins <= 4096 else IntegerBins)(top, span, bins, observed)


class EdgeBins:
    """Bins wider than one level. A whole distance d is in bin ``ceil((d·factor − offset)/width)``.

    With one offset that is the plain histogram. Dequantizing cuts the unit interval around the
    whole distance nearest to each edge, so it takes two, which put that distance on either side.
    """

    def __init__(self, span: Number, bins: int, dequantized: bool) -> None:
        self.bins, half, step = bins, span.numerator, (bins - 1) * span.denominator
        self.factor, self.width = 2 * step, 2 * half
        self.offsets = np.array([half - step, half + step] if dequantized else [half])

    @staticmethod
    def serve(span: Number, bins: int) -> bool:
        """Whether the bins are that wide, and their numbers small enough to be exact in floats."""
        return span > bins - 1 and span.numerator * bins < 2**46

    def counter(self) -> PairCounter:
        offsets = (-0.5 - self.offsets) / self.width  # the half keeps rounding off the edges
        return _scaled_counter(self.bins, (0.0, self.factor / self.width), offsets)

    def by_offset(self, totals: Array) -> Array:
        """A histogram for each offset, from the counter's, where a column is two bins' sum."""
        counts = totals.sum(axis=0)
        if len(self.offsets) == 1:
            return np.asarray(counts[None])
        both = np.array([counts[::2], counts[::2]])
        both[0, 1:] += counts[1::2]
        both[1, :-1] += counts[1::2]
        return both

    def histograms(self, by_offset: Array) -> Array:
        """The plain histogram, and with two offsets the dequantized one."""
        if len(by_offset) == 1:
            return by_offset.astype(float)
        nearest = np.cumsum(by_offset[1, :-1] - by_offset[0, :-1])  # the pairs at that distance
        edges = np.arange(
            self.offsets[1], self.offsets[1] + self.width * (self.bins - 1), self.width
        )
        share = edges % self.factor / self.factor  # of its interval that is below the edge
        lowered = np.array([share >= 0.5, share]) * nearest
        result = np.array([by_offset[0], by_offset[0]], float)
        result[:, :-1] += lowered
        result[:, 1:] -= lowered
        return result


def float_counter(span: float, bins: int, observed: tuple[float, float] | None) -> PairCounter:
    """Counts float distances into the ``range`` bins, or into the observed ones."""
    if observed is None:
        return _scaled_counter(bins, (0.0, (bins - 1) / span if span else 0.0), np.array([-0.5]))
    low, high = observed  # numbered from the far end, which turns the floor into a ceiling
    scale = -bins / (high - low) if high > low else 0.0
    return _scaled_counter(bins, (low, scale), np.array([bins - 1.0]))


def _scaled_counter(bins: int, scaling: tuple[float, float], offsets: Array) -> PairCounter:
    columns = len(offsets) * (bins - 1) + 1
    return PairCounter(
        partial(_add_scaled, scaling, offsets), (2 if columns <= 1024 else 1, columns)
    )


def extreme_distances(templates: Templates) -> tuple[Any, Any]:
    """The smallest and the largest distance, exactly, without visiting every pair."""
    planes = templates.planes()
    best = largest = np.ptp(planes, axis=1).max()
    planes = np.ascontiguousarray(planes[:, np.argsort(planes[0])])
    for first, stop in spans(templates.count, 2**26 // templates.count):
        best = planes.dtype.type(kernels.pairs.closest(planes, first, stop, best))
        if not best:
            break
    return best.item(), largest.item()


def _add_between(
    limits: Array, guesses: Array, bits: int, left: Array, right: Array, lines: Array, totals: Array
) -> None:
    kernels.pairs.count_between(left, right, lines, totals, limits, guesses, bits)


def _add_scaled(
    scaling: tuple[float, float],
    offsets: Array,
    left: Array,
    right: Array,
    lines: Array,
    totals: Array,
) -> None:
    kernels.pairs.count_scaled(left, right, lines, totals, scaling, offsets)
