"""Sum the fuzzy weights of pairs of templates, from a table or with a polynomial for the
exponential.

Each kernel returns the sums of b, a, b², a² and ab, for the weights b and a of a pair at sizes m
and m + 1. The last three serve only estimates, and are 0 without `with_products`. `kernels.pairs`
describes the planes and the lines that the kernels take.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from texgauge.core.jit import force_inline, kernel
from texgauge.core.simd import (
    LANES,
    exponent_bits,
    larger,
    like,
    load,
    multiply_add,
    read,
    splat,
    store,
    write,
)
from texgauge.core.types import Array
from texgauge.entropy.estimators import PairCounter
from texgauge.entropy.kernels.pairs import LINE, line_distances
from texgauge.entropy.templates import Templates

#: Over the pairs of more templates than this, errors of rounding average out.
_MANY_TEMPLATES = 4096

#: Takes planes, and returns those of both sizes with each template's mean taken off.
_Center = Callable[[Array], Array]
#: Takes two sets of centered planes and the lines, and returns the five sums.
_SumWeights = Callable[[Array, Array, Array], Array]


@dataclass(frozen=True)
class FuzzyWeights:
    """The weights ``exp(−dⁿ/r)``, for distances d between templates less their means.

    Distances are in units of `deviation`.
    """

    templates: Templates
    deviation: float
    r: float
    n: float

    @property
    def allow_single_precision(self) -> bool:
        """Whether single precision moves no weight by more than about 1e-5.

        Summed over many pairs, that leaves an error of some 1e-8.
        """
        span = self.templates.image.level_scale.span
        many = self.templates.count > _MANY_TEMPLATES
        return self.n == 2 and self.r >= 0.05 and span <= 40 * self.deviation and many

    def counter(self, single: bool, with_products: bool) -> PairCounter:
        """Return a counter of the five sums, in `single` or in double precision."""
        templates, n = self.templates, self.n
        inner, top = templates.inner, templates.image.top
        real = np.float32 if single else np.float64
        rate = -1 / (self.r * math.log(2))  # a weight is 2^(rate·dⁿ)

        # A level less its template's mean is whole once it is multiplied by the template's size.
        # `reach` is the largest distance between such numbers, and 0 for floats.
        reach = 2 * top * templates.depth
        whole = 0 < reach < 2**31 and n <= 16
        if whole:
            center = partial(_centered_levels, inner, np.int16 if reach < 2**15 else np.int32)
            sizes = np.array([inner, templates.depth])
            rates = (rate / (sizes * self.deviation) ** n).astype(real)
        else:
            center = partial(_centered, inner, 1 / self.deviation, real)
            rates = np.full(2, rate, real)

        # A table pays if it fits in the cache or spares a power, and is read often enough.
        cheap_power = n in (1, 2)
        table_pays = reach < (2**14 if cheap_power else 2**21) and templates.pairs > 8 * reach
        if whole and table_pays and not (with_products and cheap_power):
            with np.errstate(over="ignore", under="ignore"):
                powers = np.arange(reach + 1.0) ** n
                small, large = np.exp2(rates[0] * powers), np.exp2(rates[1] * powers)
            weigh = partial(_from_tables, inner, small, large, with_products)
        else:
            degree = 5 if single else 7 if templates.count > _MANY_TEMPLATES else 9
            weigh = partial(_from_polynomial, inner, n, rates, degree, with_products)
        line = 1024 if top and reach < 2**15 else 256
        return PairCounter(partial(_add_sums, center, weigh), (5,), object, line)


def _add_sums(
    center: _Center, weigh: _SumWeights, left: Array, right: Array, lines: Array, totals: Array
) -> None:
    """Add a block's sums as fractions, so that the order of threads cannot change the rounding."""
    centered_left = center(left)
    centered_right = centered_left if right is left else center(right)
    totals += [Fraction(value) for value in weigh(centered_left, centered_right, lines)]


def _centered(inner: int, scale: float, dtype: DTypeLike, planes: Array) -> Array:
    out = np.empty((inner + len(planes), planes.shape[1]), dtype)
    _subtract_means(planes, inner, scale, out)
    return out


def _centered_levels(inner: int, dtype: DTypeLike, planes: Array) -> Array:
    out = np.empty((inner + len(planes), planes.shape[1]), dtype)
    _subtract_means_of_levels(planes, inner, out)
    return out


def _from_tables(
    inner: int, small: Array, large: Array, with_products: bool, *pairs: Array
) -> Array:
    left, right, lines = pairs
    return _look_up_weights(left, right, lines, inner, small, large, with_products)


def _from_polynomial(
    inner: int, n: float, rates: Array, degree: int, with_products: bool, *pairs: Array
) -> Array:
    left, right, lines = pairs
    terms = _exp2_terms(rates.dtype.name, degree)
    return _compute_weights(left, right, lines, inner, n, rates, terms, with_products)


@cache
def _exp2_terms(dtype: str, degree: int) -> tuple[Any, ...]:
    """Return the constants with which `_compute_weights` takes powers of two.

    They are the lowest power that is not 0; the number whose addition leaves a whole number's
    exponent in the lowest bits; and a polynomial for 2^x on ±½, highest power first. The polynomial
    is a Chebyshev interpolant. At degree 5, 7 and 9 it is off by at most 1e-7, 6e-11 and 2e-14, and
    on average by fifty times less.
    """
    fitted = np.polynomial.Chebyshev.interpolate(np.exp2, degree, [-0.5, 0.5])
    terms, info = fitted.convert(kind=np.polynomial.Polynomial).coef[::-1], np.finfo(dtype)
    bias = info.maxexp - 1
    return tuple(map(np.dtype(dtype).type, (-bias, 1.5 * 2**info.nmant + bias, *terms)))


@kernel
def _subtract_means(planes: Array, inner: int, scale: float, out: Array) -> None:
    """Write the first `inner` planes less their mean, then all less theirs, times `scale`."""
    depth, count = planes.shape
    for first, size in ((0, inner), (inner, depth)):
        mean = np.zeros(count)
        for c in range(size):
            for i in range(count):
                mean[i] += np.float64(planes[c, i]) - np.float64(planes[0, i])
        for i in range(count):
            mean[i] /= size
        for c in range(size):
            for i in range(count):
                above = np.float64(planes[c, i]) - np.float64(planes[0, i])
                out[first + c, i] = (above - mean[i]) * scale


@kernel
def _subtract_means_of_levels(planes: Array, inner: int, out: Array) -> None:
    """Do as `_subtract_means`, but times each template's size, which gives whole numbers."""
    depth, count = planes.shape
    for first, size in ((0, inner), (inner, depth)):
        sums = np.zeros(count, np.int32)
        for c in range(size):
            for i in range(count):
                sums[i] += planes[c, i]
        for c in range(size):
            for i in range(count):
                out[first + c, i] = size * np.int32(planes[c, i]) - sums[i]


@kernel
def _compute_weights(
    left: Array,
    right: Array,
    lines: Array,
    inner: int,
    n: float,
    rates: Array,
    terms: tuple[Any, ...],
    with_products: bool,
) -> Array:
    """Return the five sums for the weights 2^(rate·dⁿ). `rates` has a rate for each size.

    A line is summed in the type of `rates`, and the lines in double precision.
    """
    buffer, weights = np.zeros(LINE, left.dtype), np.zeros((2, LINE + LANES), rates.dtype)
    rests = np.zeros(LINE, rates.dtype)
    sums, zero = np.zeros((5, LANES)), like(splat(0.0), rates)
    for line in range(len(lines)):
        for side, planes in enumerate(((0, inner), (inner, len(left)))):
            size, side_weights = (
                line_distances(left, right, planes, lines, line, buffer),
                weights[side],
            )
            summed, rate, rows = zero, splat(rates[side]), (size + LANES - 1) // LANES
            for i in range(0 if n == 2 else size):
                rests[i] = buffer[i] if n == 1 else math.pow(buffer[i], n)
            # In two loops: one would have more at hand than AVX2 has registers.
            for row in range(rows):
                distance = like(load(buffer, row), rates)
                rest, scale = _split_exponent(
                    distance * distance if n == 2 else load(rests, row), rate, terms
                )
                store(rests, row, rest)
                store(side_weights, row, scale)
            write(side_weights, size, zero)
            for row in range(rows):
                power, scale = _power_of_two(load(rests, row), terms), load(side_weights, row)
                summed = multiply_add(power, scale, summed)
                if with_products:
                    store(side_weights, row, power * scale)
            store(sums, side, load(sums, side) + like(summed, sums))
        for product, (one, other) in enumerate(((0, 0), (1, 1), (0, 1)), 2):
            summed = zero
            for i in range(0, size * with_products, LANES):
                b, a = (
                    read(weights, one * (LINE + LANES) + i),
                    read(weights, other * (LINE + LANES) + i),
                )
                summed = multiply_add(b, a, summed)
            store(sums, product, load(sums, product) + like(summed, sums))
    totals = np.zeros(5)
    for row in range(5):
        for lane in range(LANES):
            totals[row] += sums[row, lane]
    return totals


@force_inline
def _split_exponent(powers: Any, rate: Any, terms: tuple[Any, ...]) -> tuple[Any, Any]:
    """For x = rate·powers ≤ 0, return x less its nearest whole number, and 2 to that number."""
    x = larger(powers * rate, splat(terms[0]))
    shifted = x + splat(terms[1])
    return x - (shifted - splat(terms[1])), exponent_bits(shifted)


@force_inline
def _power_of_two(x: Any, terms: tuple[Any, ...]) -> Any:
    """Return 2^x for x within ±½, by Horner's rule."""
    value = splat(terms[2])
    for k in range(3, len(terms)):
        value = multiply_add(value, x, splat(terms[k]))
    return value


@kernel
def _look_up_weights(
    left: Array,
    right: Array,
    lines: Array,
    inner: int,
    small: Array,
    large: Array,
    with_products: bool,
) -> Array:
    """Return the five sums for whole distances, whose weights are in `small` and `large`."""
    small_distances, large_distances, totals = (
        np.empty(LINE, left.dtype),
        np.empty(LINE, left.dtype),
        np.zeros(5),
    )
    for line in range(len(lines)):
        size = line_distances(left, right, (0, inner), lines, line, small_distances)
        line_distances(left, right, (inner, len(left)), lines, line, large_distances)
        totals[0] += _sum_from_table(small, small_distances, size)
        totals[1] += _sum_from_table(large, large_distances, size)
        bb = aa = ab = 0.0
        for i in range(size * with_products):
            b, a = _at(small, small_distances, i), _at(large, large_distances, i)
            bb, aa, ab = bb + b * b, aa + a * a, ab + a * b
        totals[2], totals[3], totals[4] = totals[2] + bb, totals[3] + aa, totals[4] + ab
    return totals


@force_inline
def _sum_from_table(table: Array, places: Array, size: int) -> float:
    """Sum the table's entries at `places`, in eight sums so that no addition waits for another."""
    a = b = c = d = e = f = g = h = 0.0
    for start in range(size // 8):
        i = 8 * start
        a, b = a + _at(table, places, i), b + _at(table, places, i + 1)
        c, d = c + _at(table, places, i + 2), d + _at(table, places, i + 3)
        e, f = e + _at(table, places, i + 4), f + _at(table, places, i + 5)
        g, h = g + _at(table, places, i + 6), h + _at(table, places, i + 7)
    for i in range(size // 8 * 8, size):
        a += _at(table, places, i)
    return a + b + c + d + e + f + g + h


@force_inline
def _at(table: Array, places: Array, i: int) -> Any:
    return table[np.uint64(places[np.uint64(i)])]
