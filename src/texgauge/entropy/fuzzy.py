"""The weights of fuzzy entropy: which numbers and which kernel serve an image.

Fuzzy entropy (FuzzEn2D), as EntropyHub computes it on a standardized image.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.types import Array, Shape
from texgauge.core.validation import as_real
from texgauge.entropy import kernels
from texgauge.entropy.base import Measure, error_option, option
from texgauge.entropy.estimators import NATS_ERROR, Accuracy, PairCounter, all_pairs, some_pairs
from texgauge.entropy.image import Field
from texgauge.entropy.result import Tally, Undefined
from texgauge.entropy.templates import Templates

_MANY = 4096  # templates, over whose pairs errors of rounding average out


@dataclass(frozen=True)
class Weights:
    """exp(−dⁿ/r), for the distances d of templates less their means, in deviations."""

    templates: Templates
    deviation: float
    r: float
    n: float

    @property
    def suit_single(self) -> bool:
        """Whether rounding to single precision moves no weight by more than about 1e-5; summed over
        many pairs, that leaves some 1e-8."""
        span = self.templates.field.ruler.span
        return (
            self.n == 2
            and self.r >= 0.05
            and span <= 40 * self.deviation
            and self.templates.count > _MANY
        )

    def counter(self, single: bool, spread: bool) -> PairCounter:
        """The five sums of `kernels.fuzzy`. Each block's are added as fractions, so that threads
        cannot change the rounding."""
        templates, top = self.templates, self.templates.field.top
        sizes, reach = np.array([templates.inner, templates.depth]), 2 * top * templates.depth
        real = np.float32 if single else np.float64
        rate = -1 / (self.r * math.log(2))
        if not 0 < reach < 2**31 or self.n > 16:
            centering = partial(_centered, templates.inner, 1 / self.deviation, real)
            rates = np.full(2, rate, real)
        else:  # a level less its template's mean is whole once multiplied by the template's size
            centering = partial(
                _centered_levels, templates.inner, np.int16 if reach < 2**15 else np.int32
            )
            rates = (rate / (sizes * self.deviation) ** self.n).astype(real)
        # A table pays if it fits in the cache or spares a power, and is read often enough.
        tabled = 0 < reach < (2**14 if self.n in (1, 2) else 2**21) and templates.pairs > 8 * reach
        weigh: Any
        if tabled and self.n <= 16 and not (spread and self.n in (1, 2)):
            with np.errstate(over="ignore", under="ignore"):
                small, large = [np.exp2(own * np.arange(reach + 1.0) ** self.n) for own in rates]
            weigh = partial(_looked_up, templates.inner, small, large, spread)
        else:
            degree = 5 if single else 7 if templates.count > _MANY else 9
            weigh = partial(_computed, templates.inner, self.n, rates, degree, spread)
        return PairCounter(
            partial(_add, centering, weigh),
            (5,),
            object,
            256 if reach >= 2**15 or not top else 1024,
        )


def _add(center: Any, weigh: Any, left: Array, right: Array, lines: Array, totals: Array) -> None:
    centered = center(left)
    totals += [*map(Fraction, weigh(centered, centered if right is left else center(right), lines))]


def _centered(inner: int, scale: float, dtype: Any, planes: Array) -> Array:
    out = np.empty((inner + len(planes), planes.shape[1]), dtype)
    kernels.fuzzy.centered(planes, inner, scale, out)
    return out


def _centered_levels(inner: int, dtype: Any, planes: Array) -> Array:
    out = np.empty((inner + len(planes), planes.shape[1]), dtype)
    kernels.fuzzy.centered_levels(planes, inner, out)
    return out


def _looked_up(inner: int, small: Array, large: Array, spread: bool, *pairs: Array) -> Array:
    left, right, lines = pairs
    return kernels.fuzzy.look_up_weights(left, right, lines, inner, small, large, spread)


def _computed(
    inner: int, n: float, rates: Array, degree: int, spread: bool, *pairs: Array
) -> Array:
    left, right, lines = pairs
    return kernels.fuzzy.sum_weights(
        left, right, lines, inner, n, rates, kernels.fuzzy.series(rates.dtype.name, degree), spread
    )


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
