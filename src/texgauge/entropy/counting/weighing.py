"""The weights of fuzzy entropy: which numbers and which kernel serve an image."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.counting.pairing import PairCounter
from texgauge.entropy.counting.templates import Templates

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
