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
from texgauge.entropy.field import ceilings


class IntegerBins:
    """Bins for whole distances up to `top`, in exact arithmetic.

    Both histograms follow from the number of pairs at or below each of a few `limits`.
    """

    def __init__(
        self, top: int, span: Fraction, bins: int, observed: tuple[int, int] | None
    ) -> None:
        width = span / (bins - 1)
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
    top: int, span: Fraction, bins: int, observed: tuple[int, int] | None
) -> IntegerBins:
    """`IntegerBins`; small ones are kept, since making them takes longer than measuring a patch."""
    return (_kept_bins if bins <= 4096 else IntegerBins)(top, span, bins, observed)


def float_counter(span: float, bins: int, observed: tuple[float, float] | None) -> PairCounter:
    """Counts float distances; the totals hold the plain bins first and the ``range`` bins last."""
    layouts = [(0.0, (bins - 1) / span if span else 0.0, -0.5)]
    if observed is not None:  # numbered from the far end, which turns the floor into a ceiling
        low, high = observed
        layouts.insert(0, (low, -bins / (high - low) if high > low else 0.0, bins - 1.0))
    return PairCounter(
        partial(_add_scaled, layouts), (len(layouts), 4 if bins <= 1024 else 1, bins)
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
    limits: Array, guesses: Array, bits: int, left: Array, right: Array, totals: Array
) -> None:
    kernels.pairs.count_between(left, right, totals, limits, guesses, bits)


def _add_scaled(
    layouts: list[tuple[float, float, float]], left: Array, right: Array, totals: Array
) -> None:
    for layout, counts in zip(layouts, totals, strict=True):
        kernels.pairs.count_scaled(left, right, counts, *layout)
