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
        none = wanted < 0
        wanted = np.clip(wanted if top < 2**62 else wanted.astype(object), 0, top).astype(np.uint64)
        self.limits, places = np.unique(np.append(wanted, np.uint64(top)), return_inverse=True)
        self._places = np.where(none, -1, places[:-1].reshape(wanted.shape))
        self._levels = np.where(none, -1, wanted.astype(np.int64))

    def histograms(self, totals: Array) -> Array:
        """The plain and the dequantized histogram, from the totals of `counter`."""
        return kernels.histograms.of_limits(totals, self._places, self._share)

    def of_levels(self, totals: Array) -> Array:
        """The same, from rows with a count for each distance."""
        return kernels.histograms.of_limits(totals, self._levels, self._share)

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
        # A floor in place of the ceiling; the half keeps rounding off the edges.
        offsets = (self.width - 0.5 - self.offsets) / self.width
        add = partial(_add_binned, self.factor / self.width, offsets)
        return PairCounter(add, _totals(len(offsets) * (self.bins - 1) + 1))

    def by_offset(self, totals: Array) -> Array:
        """A histogram for each offset, from the counter's totals."""
        return kernels.histograms.by_offset(totals, len(self.offsets))

    def histograms(self, by_offset: Array) -> Array:
        """The plain histogram, and with two offsets the dequantized one."""
        return kernels.histograms.plain_and_dequantized(
            by_offset, self.offsets[-1], self.width, self.factor
        )


def float_counter(span: float, bins: int, observed: tuple[float, float] | None) -> PairCounter:
    """Counts float distances into the ``range`` bins, or into the observed ones."""
    if observed is None:
        return PairCounter(
            partial(_add_scaled, 0.0, (bins - 1) / span if span else 0.0, -0.5), _totals(bins)
        )
    low, high = observed  # numbered from the far end, which turns the floor into a ceiling
    scale = -bins / (high - low) if high > low else 0.0
    return PairCounter(partial(_add_scaled, low, scale, bins - 1.0), _totals(bins))


def _totals(columns: int) -> tuple[int, int]:
    return 2 if columns <= 1024 else 1, columns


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
    origin: float,
    scale: float,
    offset: float,
    left: Array,
    right: Array,
    lines: Array,
    totals: Array,
) -> None:
    kernels.pairs.count_scaled(left, right, lines, totals, origin, scale, offset)


def _add_binned(
    scale: float, offsets: Array, left: Array, right: Array, lines: Array, totals: Array
) -> None:
    kernels.pairs.count_binned(left, right, lines, totals, scale, offsets)
