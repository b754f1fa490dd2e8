"""Sum the fuzzy weights of pairs of templates, in the layout of `pairs`."""

import math

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.types import Array
from texgauge.entropy.kernels.pairs import LINE, distances, larger, lines

_SIZE = 512
#: The Taylor series of 2^x, highest power first; on ±½ it is off by less than 3e-16.
_SERIES = tuple(math.log(2) ** power / math.factorial(power) for power in range(12, -1, -1))


@inline
def _power_of_two(x: float) -> float:
    """2^x for x ≤ 0, in a form that vectorizes, which a call to exp does not."""
    x = larger(x, -1023.0)  # the exponent's bits are then 0, and so is the result
    whole = np.rint(x)
    series = 0.0
    for term in _SERIES:
        series = series * (x - whole) + term
    return series * np.int64((np.int32(whole) + 1023) << 52).view(np.float64)


@kernel
def _weigh(found: Array, n: float, rate: float) -> None:
    """Replace each distance d by ``2^(rate·dⁿ)``."""
    if n == 2:
        for i in range(len(found)):
            found[i] *= found[i]
    elif n != 1:
        for i in range(len(found)):
            found[i] **= n
    for i in range(len(found)):
        found[i] = _power_of_two(found[i] * rate)


@kernel
def centered(planes: Array, inner: int, scale: float) -> Array:
    """The first `inner` planes less their mean, then all planes less theirs, times `scale`."""
    depth, count = planes.shape
    out = np.empty((inner + depth, count))
    for first, size in ((0, inner), (inner, depth)):
        part, mean = out[first : first + size], np.zeros(count)
        for c in range(size):
            for i in range(count):
                part[c, i] = (np.float64(planes[c, i]) - np.float64(planes[0, i])) * scale
                mean[i] += part[c, i]
        for c in range(size):
            for i in range(count):
                part[c, i] -= mean[i] / size
    return out


@kernel
def sum_weights(left: Array, right: Array, inner: int, n: float, r: float) -> Array:
    """The sums of b, a, b², a² and ab, for the weights b and a of the small and large templates.

    The planes come from `centered`.
    """
    small, large, sums = np.empty(_SIZE), np.empty(_SIZE), np.zeros((5, _SIZE))
    rate = -1 / (r * math.log(2))
    for line in lines(left, right, _SIZE):
        distances(left[:inner], right[:inner], line, small)
        distances(left[inner:], right[inner:], line, large)
        _weigh(small[: line[2]], n, rate)
        _weigh(large[: line[2]], n, rate)
        for i in range(line[2]):  # a sum per lane: one running sum would not vectorize
            b, a = small[i], large[i]
            sums[0, i] += b
            sums[1, i] += a
            sums[2, i] += b * b
            sums[3, i] += a * a
            sums[4, i] += a * b
    totals = np.empty(5)
    for row in range(5):
        totals[row] = sums[row].sum()
    return totals


@kernel
def look_up_weights(left: Array, right: Array, inner: int, small: Array, large: Array) -> Array:
    """As `sum_weights`, for whole distances whose weights are in the tables `small` and `large`."""
    near, far = np.empty(LINE, np.uint16), np.empty(LINE, np.uint16)
    totals = np.zeros(5)
    for line in lines(left, right, len(near)):
        distances(left[:inner], right[:inner], line, near)
        distances(left[inner:], right[inner:], line, far)
        bs = as_ = bb = aa = ab = 0.0
        for i in range(line[2]):
            b, a = small[near[i]], large[far[i]]
            bs, as_, bb, aa, ab = bs + b, as_ + a, bb + b * b, aa + a * a, ab + a * b
        for row, value in enumerate((bs, as_, bb, aa, ab)):
            totals[row] += value
    return totals
