"""Fuzzy entropy (FuzzEn2D), as EntropyHub computes it on a standardized image."""

import math
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.checks import as_real
from texgauge.core.types import Array, Shape
from texgauge.entropy.base import Measure
from texgauge.entropy.counting.pairing import NATS_ERROR, Accuracy, all_pairs, some_pairs
from texgauge.entropy.counting.tallies import Tally
from texgauge.entropy.counting.templates import Templates
from texgauge.entropy.counting.weighing import Weights
from texgauge.entropy.field import Field
from texgauge.entropy.options import error_option, option
from texgauge.entropy.result import Undefined

#: With less weight than this in all, single precision would rest on a few far pairs.
_FEWEST = 100
_positive = partial(as_real, low=0, strict=True)


@dataclass(frozen=True, kw_only=True)
class Fuzzy(Measure):
    enlarged = True

    r: float = option(0.2, _positive, float, "Width of the weight exp(−dⁿ/r).")
    n: float = option(2.0, _positive, float, "Power in the weight exp(−dⁿ/r).")
    error: float = error_option(NATS_ERROR)

    def tally(self, templates: Templates) -> Tally:
        """The summed weights of the small templates, then of the enlarged ones."""
        deviation = math.sqrt(templates.field.moments[1])
        if not deviation:
            return Tally(np.full(2, float(templates.pairs)))
        weights, accuracy = Weights(templates, deviation, self.r, self.n), Accuracy(self.error)
        estimating = not accuracy.is_exact(templates.count)
        single = weights.suit_single and (
            not templates.field.discrete or (estimating and self.error >= 1e-4)
        )
        tally = self._tally(weights, accuracy, single)
        return (
            self._tally(weights, accuracy, False)
            if single and tally.counts.min() < _FEWEST
            else tally
        )

    def _tally(self, weights: Weights, accuracy: Accuracy, single: bool) -> Tally:
        templates = weights.templates
        exact = accuracy.is_exact(templates.count)
        if estimate := not exact and some_pairs(
            templates, weights.counter(single, True), accuracy, self._spread
        ):
            sums = estimate.totals[:2].astype(float)
            return Tally(sums * (templates.pairs / estimate.pairs), estimate.error)
        single &= not templates.field.discrete
        return Tally(all_pairs(templates, weights.counter(single, False))[:2].astype(float))

    def evaluate(self, tally: Tally, field: Field, details: dict[str, Any]) -> float:
        b, a = tally.counts
        if min(a, b) < 1e-290:  # weights near the smallest float have lost their digits
            raise Undefined("all weights vanish; use a larger r or a smaller m")
        return math.log(b / a) / math.log(self.base)

    def _spread(self, totals: Array, pairs: int) -> tuple[float, float]:
        b, a, bb, aa, ab = totals
        if min(bb, aa) < 1e-280:
            return math.inf, math.inf
        variance = float(max(bb / b**2 + aa / a**2 - 2 * ab / (a * b), 0))
        unit = math.log(self.base)
        # An unseen pair can weigh up to 1, however small the sum is so far.
        return pairs * variance / unit**2, 9 * pairs / float(min(a, b)) / unit


def fuzzy_entropy(
    image: ArrayLike,
    m: Shape = 2,
    r: float = 0.2,
    n: float = 2,
    *,
    error: float = NATS_ERROR,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
    **common: Any,
) -> float:
    """Sample entropy with soft matches, in nats; defined where hard matches are too few.

    The gray `image`, on any scale, is scaled to unit standard deviation, and each template loses
    its own mean. A pair at distance d weighs ``exp(−dⁿ/r)``. The result is ``ln(B/A)`` for the
    summed weights B of the `m`-sized templates and A of those with one more row and column. Past
    65,536 templates it is estimated to within `error`. `common` takes ``delay``, ``base``,
    ``levels``, ``value_range`` and ``drop_strays``.

    An `m` of three numbers declares a volume, and `channel_axis` puts all channels in a template.

    >>> from skimage.data import grass
    >>> round(fuzzy_entropy(grass()[:50, :50]), 6)
    1.814332
    """
    return Fuzzy.with_options(m=m, r=r, n=n, error=error, **common).value(
        image, mask, threads, channel_axis
    )
