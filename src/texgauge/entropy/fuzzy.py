"""Fuzzy entropy (FuzzEn2D) of Hilal and Humeau-Heurtier (2019).

It is computed as EntropyHub does on a standardized image. `fuzzy_weights` sums the weights of the
pairs. It imports Numba, so it is imported on first use.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.types import Array, Shape
from texgauge.core.validation import as_real
from texgauge.entropy.base import Measure, error_option, option
from texgauge.entropy.estimators import NATS_ERROR, Accuracy, all_pairs, shift_estimate
from texgauge.entropy.image import PreparedImage
from texgauge.entropy.result import Tally, Undefined
from texgauge.entropy.templates import Templates

#: With less weight than this in all, a sum in single precision would rest on a few far pairs.
_MIN_SINGLE_WEIGHT = 100

_positive = partial(as_real, low=0, strict=True)


@glossary.documented(glossary.MEASURING)
def fuzzy_entropy(
    image: ArrayLike,
    m: Shape = 2,
    r: float = 0.2,
    n: float = 2,
    *,
    error: float = NATS_ERROR,
    delay: int = 1,
    base: float = math.e,
    levels: int | None = None,
    value_range: tuple[float, float] | None = None,
    drop_strays: bool = False,
    templates: int | None = None,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
) -> float:
    """Sample entropy with soft matches, which exists where hard matches are too few.

    The region is scaled to unit standard deviation, and each template loses its own mean. A pair at
    distance d weighs ``exp(−dⁿ/r)``. The result is ``ln(B/A)`` for the summed weights B of the
    templates of `m` pixels, and A of those with one more row and column [1]_. Past 65,536 templates
    it is estimated.

    Parameters
    ----------
    r : float
        The width of the weight, above 0; d is in standard deviations.
    n : float
        The power in the weight, above 0.

    Returns
    -------
    float
        About 0 or more, in nats unless `base` is set; NaN if there is no value.

    Raises
    ------
    ValueError
        If a setting is out of range, the shapes of image, mask and `m` do not agree, or the region
        holds infinity.
    TypeError
        If the image is not real numbers, or a setting has the wrong type.

    Warns
    -----
    UndefinedEntropyWarning
        If all weights vanish, or the region is too small. It says what to change.

    See Also
    --------
    measure : The same with its status, error bound and counts.

    References
    ----------
    .. [1] M. Hilal and A. Humeau-Heurtier, "Bidimensional fuzzy entropy: principle analysis and
       biomedical applications", 41st Annual International Conference of the IEEE EMBS, 2019.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage.data import grass
    >>> round(tg.fuzzy_entropy(grass()[:50, :50]), 6)
    1.814332
    """
    return Fuzzy.value_of(**locals())


@dataclass(frozen=True, kw_only=True)
class Fuzzy(Measure):
    """Sample entropy in which a pair at distance d weighs ``exp(−dⁿ/r)``."""

    enlarged = uses_deviation = True

    r: float = option(0.2, _positive, float, "Width of the weight exp(−dⁿ/r).")
    n: float = option(2.0, _positive, float, "Power in the weight exp(−dⁿ/r).")
    error: float = error_option(NATS_ERROR)

    def tally(self, templates: Templates) -> Tally:
        """Return the summed weights B and A, for sizes m and m + 1."""
        from texgauge.entropy.fuzzy_weights import FuzzyWeights

        image = templates.image
        deviation = math.sqrt(image.moments[1])
        if not deviation:
            return Tally(np.full(2, float(templates.pairs)))
        weights, accuracy = FuzzyWeights(templates, deviation, self.r, self.n), Accuracy(self.error)
        estimating = not accuracy.is_exact(templates.count)

        def summed(single: bool) -> Tally:
            if estimating:
                counter = weights.counter(single, with_products=True)
                if estimate := shift_estimate(templates, counter, accuracy, self._error_terms):
                    sums = estimate.totals[:2].astype(float)
                    return Tally(sums * (templates.pairs / estimate.pairs), estimate.error)
            # The exact value of levels is always summed in double precision.
            counter = weights.counter(single and not image.discrete, with_products=False)
            return Tally(all_pairs(templates, counter)[:2].astype(float))

        coarse_estimate = estimating and self.error >= 1e-4
        if weights.allow_single_precision and (coarse_estimate or not image.discrete):
            tally = summed(single=True)
            if tally.counts.min() >= _MIN_SINGLE_WEIGHT:
                return tally
        return summed(single=False)

    def evaluate(self, tally: Tally, image: PreparedImage, details: dict[str, float]) -> float:
        b, a = tally.counts
        if min(a, b) < 1e-290:  # weights near the smallest float have lost their digits
            raise Undefined("all weights vanish; use a larger r or a smaller m")
        return math.log(b / a) / math.log(self.base)

    def _error_terms(self, totals: Array, pairs: int) -> tuple[float, float]:
        """Return the `ErrorTerms` of an estimate of ``ln(B/A)``."""
        b, a, bb, aa, ab = totals
        if min(bb, aa) < 1e-280:
            return math.inf, math.inf
        variance = float(max(bb / b**2 + aa / a**2 - 2 * ab / (a * b), 0))
        unit = math.log(self.base)
        # An unseen pair can weigh up to 1, however small the sum is so far.
        return pairs * variance / unit**2, 9 * pairs / float(min(a, b)) / unit
