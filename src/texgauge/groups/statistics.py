"""Effect sizes, tests and their correction, on one value per subject."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, product

import numpy as np
from scipy import optimize, special

from texgauge.core.types import Array

_RESAMPLES = 9999
_LARGE = 100  # subjects in the smaller group, from which the t test needs no second opinion


def effect_size(a: Array, b: Array, paired: bool, level: float) -> tuple[float, float, float]:
    """Hedges' g of b − a, and its interval at 1 − `level` from the noncentral t distribution.

    For pairs, the difference is in units of the deviation of the differences. The interval holds
    0 exactly if `t_test_p` is above `level`, so it allows for unequal spreads too.
    """
    error, cautious = standard_error(a, b, paired)
    if paired:
        pooled, deviation = len(a) - 1, float(np.std(b - a, ddof=1))
    else:
        pooled, squares = len(a) + len(b) - 2, np.array([len(x) * x.var() for x in (a, b)])
        deviation = math.sqrt(squares.sum() / pooled)
    if deviation <= 1e-12 * np.abs(np.r_[a, b]).max() or pooled < 2:
        return math.nan, math.nan, math.nan
    # Satterthwaite's degrees of freedom for the pooled deviation.
    freedom = (
        pooled if paired else 1 / ((squares / squares.sum()) ** 2 / [len(a) - 1, len(b) - 1]).sum()
    )
    error *= special.stdtrit(cautious, level / 2) / special.stdtrit(freedom, level / 2)
    difference = float(b.mean() - a.mean())
    t = difference / error

    def end(share: float) -> float:
        if abs(t) > 1e3:  # the normal part of t no longer matters
            return float(
                t * np.sqrt(special.chdtri(freedom, share if t > 0 else 1 - share) / freedom)
            )

        def excess(shift: float) -> float:
            below = special.nctdtr(freedom, shift, t)
            # SciPy gives NaN far in the tails, where the side is all that matters.
            return float(below if below == below else shift < t) - share

        reach = 12 * math.sqrt(1 + t * t / (2 * freedom))
        return float(optimize.brentq(excess, t - reach, t + reach))

    unbiased = special.poch((pooled - 1) / 2, 0.5) / math.sqrt(pooled / 2)
    low, high = (float(end(share) * error / deviation) for share in (1 - level / 2, level / 2))
    return float(difference / deviation * unbiased), low, high


def p_value(a: Array, b: Array, paired: bool) -> float:
    """Two-sided, and the larger of two: the t test's, which allows for unequal spreads, and a
    permutation test's, which allows for values that are not normal."""
    both = np.r_[a, b]
    if (scale := np.ptp(both)) <= 1e-12 * abs(both.mean()):
        return 1.0
    a, b = (a - both.mean()) / scale, (b - both.mean()) / scale
    permuted = _permutation_p(a, b, paired) if min(len(a), len(b)) < _LARGE else 0.0
    return max(t_test_p(a, b, paired), permuted, smallest_p(len(a), len(b), paired))


def t_test_p(a: Array, b: Array, paired: bool) -> float:
    """Welch's statistic, with the degrees of freedom of the smaller group alone (Hsu 1938).

    Welch's own degrees of freedom reject too often if a small group has the larger spread.
    """
    error, freedom = standard_error(a, b, paired)
    return float(2 * special.stdtr(freedom, -abs(b.mean() - a.mean()) / (error + 1e-300)))


def smallest_p(first: int, second: int, paired: bool) -> float:
    """The lowest p-value that groups of these sizes can give."""
    if paired:
        return float(2 / 2**first)
    return (2 if first == second else 1) / math.comb(first + second, first)


def holm(p_values: Sequence[float]) -> list[float]:
    """Correct for the number of tests, so that the level holds for all of them together."""
    order = np.argsort(p_values)
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(
        np.take(p_values, order) * np.arange(len(order), 0, -1)
    )
    return [min(float(p), 1.0) for p in corrected]


def standard_error(a: Array, b: Array, paired: bool) -> tuple[float, int]:
    """Of the difference of the means, and the degrees of freedom of the smaller group."""
    parts = (b - a,) if paired else (a, b)
    return math.sqrt(sum(x.var(ddof=1) / len(x) for x in parts)), min(len(a), len(b)) - 1


def _permutation_p(a: Array, b: Array, paired: bool) -> float:
    """The share of rearrangements that are as extreme; 0 beyond what they can resolve."""
    if paired:
        return float(np.mean(np.abs(_signs(len(a)) @ (b - a)) >= abs((b - a).sum()) - 1e-10))
    a, b = sorted((a, b), key=len)
    both = np.r_[a, b]
    drawn = np.vstack([a, both[_subsets(len(a), len(both))]])
    sums, squares = drawn.sum(axis=1), np.einsum("ij,ij->i", drawn, drawn)
    sides = (len(a), sums, squares), (len(b), both.sum() - sums, both @ both - squares)
    noise = sum(np.maximum(q - s * s / n, 0) / (n - 1) / n for n, s, q in sides)
    statistic = np.abs(sums / len(a) - sides[1][1] / len(b)) / np.sqrt(noise + 1e-14)
    return float(np.mean(statistic[1:] >= statistic[0] * (1 - 1e-7) - 1e-9))


@lru_cache(maxsize=8)
def _signs(count: int) -> Array:
    if 2**count <= _RESAMPLES:
        return np.array(list(product((-1.0, 1.0), repeat=count)))
    return np.random.default_rng(0).choice((-1.0, 1.0), (_RESAMPLES, count))


@lru_cache(maxsize=32)
def _subsets(size: int, count: int) -> Array:
    """All subsets of this size, or seeded draws if there are too many."""
    if math.comb(count, size) <= _RESAMPLES:
        return np.array(list(combinations(range(count), size)))
    rng = np.random.default_rng(0)
    if count > 300:
        return np.array([rng.choice(count, size, replace=False) for _ in range(_RESAMPLES)])
    return rng.random((_RESAMPLES, count)).argpartition(size, axis=1)[:, :size].copy()
