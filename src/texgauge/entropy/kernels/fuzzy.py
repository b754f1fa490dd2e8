"""Sum the fuzzy weights of pairs of templates, in the layout of `pairs`.

Each kernel returns the sums of b, a, b², a² and ab, for the weights b and a of the small and the
large templates. The last three serve only estimates, and are 0 without `spread`.
"""

import math
from functools import cache
from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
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
from texgauge.entropy.kernels.pairs import LINE, distances


@cache
def series(dtype: str, degree: int) -> tuple[Any, ...]:
    """What `sum_weights` needs: the lowest power that is not 0, the number whose addition leaves a
    whole number's exponent in the lowest bits, and a polynomial for 2^x on ±½, highest power first.

    That is a Chebyshev interpolant. At degree 5, 7 and 9 it is off by at most 1e-7, 6e-11 and
    2e-14, and on average by fifty times less.
    """
    fitted = np.polynomial.Chebyshev.interpolate(np.exp2, degree, [-0.5, 0.5])
    terms, info = fitted.convert(kind=np.polynomial.Polynomial).coef[::-1], np.finfo(dtype)
    bias = info.maxexp - 1
    return tuple(map(np.dtype(dtype).type, (-bias, 1.5 * 2**info.nmant + bias, *terms)))


@kernel
def centered(planes: Array, inner: int, scale: float, out: Array) -> None:
    """The first `inner` planes less their mean, then all planes less theirs, times `scale`."""
    depth, count = planes.shape
    for first, size in ((0, inner), (inner, depth)):
        mean = np.zeros(count)
        for c in range(size):
            for i in range(count):
                mean[i] += np.float64(planes[c, i]) - np.float64(planes[0, i])
        mean /= size
        for c in range(size):
            for i in range(count):
                above = np.float64(planes[c, i]) - np.float64(planes[0, i])
                out[first + c, i] = (above - mean[i]) * scale


@kernel
def centered_levels(planes: Array, inner: int, out: Array) -> None:
    """As `centered`, but times each template's size, which makes whole numbers."""
    depth, count = planes.shape
    for first, size in ((0, inner), (inner, depth)):
        sums = np.zeros(count, np.int32)
        for c in range(size):
            for i in range(count):
                sums[i] += planes[c, i]
        for c in range(size):
            for i in range(count):
                out[first + c, i] = size * np.int32(planes[c, i]) - sums[i]


@inline
def _split(powers: Any, rate: Any, terms: tuple[Any, ...]) -> tuple[Any, Any]:
    """For x = rate·powers ≤ 0: x less its nearest whole number, and 2 to that number."""
    x = larger(powers * rate, splat(terms[0]))
    shifted = x + splat(terms[1])
    return x - (shifted - splat(terms[1])), exponent_bits(shifted)


@inline
def _power_of_two(x: Any, terms: tuple[Any, ...]) -> Any:
    value = splat(terms[2])
    for k in range(3, len(terms)):
        value = multiply_add(value, x, splat(terms[k]))
    return value


@kernel
def sum_weights(
    left: Array,
    right: Array,
    lines: Array,
    inner: int,
    n: float,
    rates: Array,
    terms: tuple[Any, ...],
    spread: bool,
) -> Array:
    """For the weights 2^(rate·dⁿ) in the type of `rates`, which has one for each size.

    A line is summed in that type, and the lines in double precision.
    """
    found, weights = np.zeros(LINE, left.dtype), np.zeros((2, LINE + LANES), rates.dtype)
    rests = np.zeros(LINE, rates.dtype)
    sums, zero = np.zeros((5, LANES)), like(splat(0.0), rates)
    for line in range(len(lines)):
        for side, planes in enumerate(((0, inner), (inner, len(left)))):
            size, own = distances(left, right, planes, lines, line, found), weights[side]
            summed, rate, rows = zero, splat(rates[side]), (size + LANES - 1) // LANES
            for i in range(0 if n == 2 else size):
                rests[i] = found[i] if n == 1 else math.pow(found[i], n)
            # In two loops: one would have more at hand than AVX2 has registers.
            for row in range(rows):
                distance = like(load(found, row), rates)
                rest, scale = _split(
                    distance * distance if n == 2 else load(rests, row), rate, terms
                )
                store(rests, row, rest)
                store(own, row, scale)
            write(own, size, zero)
            for row in range(rows):
                power, scale = _power_of_two(load(rests, row), terms), load(own, row)
                summed = multiply_add(power, scale, summed)
                if spread:
                    store(own, row, power * scale)
            store(sums, side, load(sums, side) + like(summed, sums))
        for product, (one, other) in enumerate(((0, 0), (1, 1), (0, 1)), 2):
            summed = zero
            for i in range(0, size * spread, LANES):
                b, a = (
                    read(weights, one * (LINE + LANES) + i),
                    read(weights, other * (LINE + LANES) + i),
                )
                summed = multiply_add(b, a, summed)
            store(sums, product, load(sums, product) + like(summed, sums))
    return np.asarray(sums.sum(axis=1))


@kernel
def look_up_weights(
    left: Array, right: Array, lines: Array, inner: int, small: Array, large: Array, spread: bool
) -> Array:
    """For whole distances whose weights are in the tables `small` and `large`."""
    near, far, totals = np.empty(LINE, left.dtype), np.empty(LINE, left.dtype), np.zeros(5)
    for line in range(len(lines)):
        size = distances(left, right, (0, inner), lines, line, near)
        distances(left, right, (inner, len(left)), lines, line, far)
        totals[0] += _looked_up(small, near, size)
        totals[1] += _looked_up(large, far, size)
        bb = aa = ab = 0.0
        for i in range(size * spread):
            b, a = _at(small, near, i), _at(large, far, i)
            bb, aa, ab = bb + b * b, aa + a * a, ab + a * b
        totals[2], totals[3], totals[4] = totals[2] + bb, totals[3] + aa, totals[4] + ab
    return totals


@inline
def _looked_up(table: Array, places: Array, size: int) -> float:
    """In eight sums, so that no addition waits for the one before."""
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


@inline
def _at(table: Array, places: Array, i: int) -> Any:
    return table[np.uint64(places[np.uint64(i)])]
