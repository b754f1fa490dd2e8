"""Statistics on a value per subject: Hedges' g, a t test, a permutation test, and corrections.

SciPy's `permutation_test` would draw its rearrangements anew for each of a table's many tests.
Here they are drawn once for each pair of group sizes.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from texgauge.core.types import Array

_RESAMPLES = 9999
#: With this many subjects in the smaller group, the t test holds without a permutation test.
_LARGE_GROUP = 100


class Estimate(NamedTuple):
    """A difference of means, its standard error, and the degrees of freedom of that."""

    difference: float
    error: float
    df: int

    @property
    def p(self) -> float:
        """The two-sided p-value of the t test."""
        return float(2 * special.stdtr(self.df, -abs(self.difference) / (self.error + 1e-300)))


def estimate(a: Array, b: Array, paired: bool) -> Estimate:
    """Return b − a with Welch's error, and the degrees of freedom of the smaller group (Hsu 1938).

    Welch's own degrees of freedom reject too often if a small group has the larger spread.
    """
    error = math.sqrt(sum(x.var(ddof=1) / len(x) for x in ((b - a,) if paired else (a, b))))
    return Estimate(float(b.mean() - a.mean()), error, min(len(a), len(b)) - 1)


def effect_size(
    a: Array, b: Array, paired: bool, level: float, adjusted: Estimate | None = None
) -> tuple[float, float, float]:
    """Return Hedges' g of b − a, and the ends of its interval at the confidence 1 − `level`.

    For pairs, the unit is the deviation of the differences. The interval is from the noncentral t
    distribution. It holds 0 exactly if the estimate's p-value is above `level`, so it allows for
    unequal spreads too. An `adjusted` difference has the same unit as the plain one.
    """
    difference, error, hsu_df = adjusted or estimate(a, b, paired)
    if paired:
        pooled_df, deviation = len(a) - 1, float(np.std(b - a, ddof=1))
    else:
        pooled_df, squares = len(a) + len(b) - 2, np.array([len(x) * x.var() for x in (a, b)])
        deviation = math.sqrt(squares.sum() / pooled_df)
    if deviation <= 1e-12 * np.abs(np.r_[a, b]).max() or pooled_df < 2:
        return math.nan, math.nan, math.nan
    df: float = pooled_df
    if not paired:  # These are Satterthwaite's degrees of freedom for the pooled deviation.
        df = 1 / ((squares / squares.sum()) ** 2 / [len(a) - 1, len(b) - 1]).sum()
    # Widen the error, so that the interval agrees with the test's fewer degrees of freedom.
    error *= special.stdtrit(hsu_df, level / 2) / special.stdtrit(df, level / 2)
    t = difference / error

    def noncentrality(probability: float) -> float:
        """Return the noncentrality at which `t` has this cumulative probability."""
        if abs(t) > 1e3:  # The normal part of t no longer matters.
            tail = probability if t > 0 else 1 - probability
            return float(t * np.sqrt(special.chdtri(df, tail) / df))

        def excess(shift: float) -> float:
            below = special.nctdtr(df, shift, t)
            # SciPy gives NaN far in the tails, where the side is all that matters.
            return float(shift < t if math.isnan(below) else below) - probability

        reach = 12 * math.sqrt(1 + t * t / (2 * df))
        return float(optimize.brentq(excess, t - reach, t + reach))

    bias_correction = special.poch((pooled_df - 1) / 2, 0.5) / math.sqrt(pooled_df / 2)
    low, high = (
        float(noncentrality(probability) * error / deviation)
        for probability in (1 - level / 2, level / 2)
    )
    return float(difference / deviation * bias_correction), low, high


def p_value(a: Array, b: Array, paired: bool) -> float:
    """Return the larger of the two-sided p-values of a t test and a permutation test.

    The first allows for unequal spreads, and the second for values that are not normal.
    """
    values = np.r_[a, b]
    if (scale := np.ptp(values)) <= 1e-12 * abs(values.mean()):
        return 1.0
    a, b = (a - values.mean()) / scale, (b - values.mean()) / scale
    permuted = _permutation_p(a, b, paired) if min(len(a), len(b)) < _LARGE_GROUP else 0.0
    return max(estimate(a, b, paired).p, permuted, smallest_p(len(a), len(b), paired))


def smallest_p(size_a: int, size_b: int, paired: bool) -> float:
    """Return the lowest p-value that groups of these sizes can give."""
    if paired:
        return float(2 / 2**size_a)
    return (2 if size_a == size_b else 1) / math.comb(size_a + size_b, size_a)


def holm(p_values: Sequence[float] | Array) -> list[float]:
    """Correct for the number of tests, so that the level holds for all of them together."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(
        np.take(p_values, order) * np.arange(len(order), 0, -1)
    )
    return [min(float(p), 1.0) for p in corrected]


def benjamini_hochberg(p_values: Array, fair: Array) -> list[float]:
    """Correct so that the expected share of false findings is the level.

    The `fair` tests are corrected among themselves, since the others' low p-values would otherwise
    lower the bar for them.
    """
    from scipy.stats import false_discovery_control

    corrected = false_discovery_control(p_values)
    corrected[fair] = false_discovery_control(p_values[fair])
    return [*map(float, corrected)]


def _permutation_p(a: Array, b: Array, paired: bool) -> float:
    """Return the share of rearrangements that are as extreme, which is 0 if none drawn is."""
    if paired:
        return float(np.mean(np.abs(_signs(len(a)) @ (b - a)) >= abs((b - a).sum()) - 1e-10))
    a, b = sorted((a, b), key=len)
    values = np.r_[a, b]
    # Each row is the smaller group in one rearrangement. The first row is the observed one.
    drawn = np.vstack([a, values[_subsets(len(a), len(values))]])
    sums_a, squares_a = drawn.sum(axis=1), np.einsum("ij,ij->i", drawn, drawn)
    sums_b, squares_b = values.sum() - sums_a, values @ values - squares_a
    variance = sum(
        np.maximum(squares - sums * sums / n, 0) / (n - 1) / n
        for n, sums, squares in ((len(a), sums_a, squares_a), (len(b), sums_b, squares_b))
    )
    statistic = np.abs(sums_a / len(a) - sums_b / len(b)) / np.sqrt(variance + 1e-14)
    return float(np.mean(statistic[1:] >= statistic[0] * (1 - 1e-7) - 1e-9))


@lru_cache(maxsize=8)
def _signs(count: int) -> Array:
    """Return all ways to flip the signs of the pairs, or seeded draws if there are too many."""
    if 2**count <= _RESAMPLES:
        return np.array(list(product((-1.0, 1.0), repeat=count)))
    return np.random.default_rng(0).choice((-1.0, 1.0), (_RESAMPLES, count))


@lru_cache(maxsize=32)
def _subsets(size: int, count: int) -> Array:
    """Return all subsets of this size, or seeded draws if there are too many."""
    if math.comb(count, size) <= _RESAMPLES:
        return np.array(list(combinations(range(count), size)))
    rng = np.random.default_rng(0)
    if count > 300:
        return np.array([rng.choice(count, size, replace=False) for _ in range(_RESAMPLES)])
    return rng.random((_RESAMPLES, count)).argpartition(size, axis=1)[:, :size].copy()
