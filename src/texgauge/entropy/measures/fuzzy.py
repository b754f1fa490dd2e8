"""Fuzzy entropy (FuzzEn2D), as EntropyHub computes it on a standardized image."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.checks import as_real
from texgauge.core.types import Array, Shape
from texgauge.entropy import kernels
from texgauge.entropy.base import Measure
from texgauge.entropy.counting.pairing import DEFAULT_ERROR, PairCounter, all_pairs, some_pairs
from texgauge.entropy.counting.tallies import Tally
from texgauge.entropy.counting.templates import Templates
from texgauge.entropy.field import Field
from texgauge.entropy.options import error_option, option
from texgauge.entropy.result import Undefined

_positive = partial(as_real, low=0, strict=True)


@dataclass(frozen=True, kw_only=True)
class Fuzzy(Measure):
    enlarged = True

    r: float = option(0.2, _positive, float, "Width of the weight exp(−dⁿ/r).")
    n: float = option(2.0, _positive, float, "Power in the weight exp(−dⁿ/r).")
    error: float = error_option(DEFAULT_ERROR)

    def tally(self, templates: Templates) -> Tally:
        """The summed weights of the small templates, then of the enlarged ones."""
        deviation = math.sqrt(templates.field.moments[1])
        if not deviation:
            return Tally(np.full(2, float(templates.pairs)))
        # Each block's sums are added as fractions, so that threads cannot change the rounding.
        counter = PairCounter(self._adder(templates, deviation), (5,), object)
        if estimate := some_pairs(templates, counter, self.error, self._spread):
            sums = estimate.totals[:2].astype(float)
            return Tally(sums * (templates.pairs / estimate.pairs), estimate.error)
        return Tally(all_pairs(templates, counter)[:2].astype(float))

    def evaluate(self, tally: Tally, field: Field, details: dict[str, Any]) -> float:
        b, a = tally.counts
        if min(a, b) < 1e-290:  # weights near the smallest float have lost their digits
            raise Undefined("all weights vanish; use a larger r or a smaller m")
        return math.log(b / a) / math.log(self.base)

    def _adder(
        self, templates: Templates, deviation: float
    ) -> Callable[[Array, Array, Array], None]:
        top, sizes = templates.field.top, (templates.inner, templates.depth)
        if not 0 < 2 * top * templates.depth < 2**16:
            return partial(_add_floats, templates.inner, 1 / deviation, self.n, self.r)
        # A level less its template's mean is a whole number once multiplied by the template's size.
        steps = (np.arange(2 * top * size + 1) / (size * deviation) for size in sizes)
        with np.errstate(over="ignore", under="ignore"):
            tables = [np.exp(-(distance**self.n) / self.r) for distance in steps]
        return partial(_add_levels, templates.inner, tables)

    def _spread(self, totals: Array, pairs: int) -> tuple[float, float]:
        b, a, bb, aa, ab = totals
        if min(bb, aa) < 1e-280:
            return math.inf, math.inf
        variance = float(max(bb / b**2 + aa / a**2 - 2 * ab / (a * b), 0))
        unit = math.log(self.base)
        # An unseen pair can weigh up to 1, however small the sum is so far.
        return pairs * variance / unit**2, 9 * pairs / float(min(a, b)) / unit


def _add_floats(
    inner: int, scale: float, n: float, r: float, left: Array, right: Array, totals: Array
) -> None:
    left, right = (kernels.fuzzy.centered(side, inner, scale) for side in (left, right))
    totals += [*map(Fraction, kernels.fuzzy.sum_weights(left, right, inner, n, r))]


def _add_levels(inner: int, tables: list[Array], left: Array, right: Array, totals: Array) -> None:
    def centered(planes: Array) -> Array:
        wide = planes.astype(np.uint16)
        parts = (
            len(part) * part + (2**15 - part.sum(0, np.uint16)) for part in (wide[:inner], wide)
        )
        return np.concatenate(list(parts))

    sums = kernels.fuzzy.look_up_weights(centered(left), centered(right), inner, *tables)
    totals += [*map(Fraction, sums)]


def fuzzy_entropy(
    image: ArrayLike,
    m: Shape = 2,
    r: float = 0.2,
    n: float = 2,
    *,
    error: float = DEFAULT_ERROR,
    mask: ArrayLike | None = None,
    threads: int | None = None,
    **common: Any,
) -> float:
    """Sample entropy with soft matches, in nats; defined where hard matches are too few.

    The gray `image`, on any scale, is scaled to unit standard deviation, and each template loses
    its own mean. A pair at distance d weighs ``exp(−dⁿ/r)``. The result is ``ln(B/A)`` for the
    summed weights B of the `m`-sized templates and A of those with one more row and column. Past
    65,536 templates it is estimated to within `error`. `common` takes ``delay``, ``base``,
    ``levels`` and ``value_range``.

    >>> from skimage.data import grass
    >>> round(fuzzy_entropy(grass()[:50, :50]), 6)
    1.814332
    """
    return Fuzzy.with_options(m=m, r=r, n=n, error=error, **common).value(image, mask, threads)
