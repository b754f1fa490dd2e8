"""Effect sizes, permutation tests and their correction, on one value per subject."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import optimize, special, stats

from texgauge.core.types import Array


def effect_size(a: Array, b: Array, paired: bool, level: float) -> tuple[float, float, float]:
    """Hedges' g of b − a, and its interval at 1 − `level` from the noncentral t distribution.

    For pairs, the difference is in units of the deviation of the differences.
    """
    if paired:
        freedom, size, deviation = len(a) - 1, float(len(a)), np.std(b - a, ddof=1)
    else:
        freedom, size = len(a) + len(b) - 2, 1 / (1 / len(a) + 1 / len(b))
        deviation = math.sqrt((len(a) * a.var() + len(b) * b.var()) / freedom)
    if deviation <= 1e-12 * np.abs(np.r_[a, b]).max() or freedom < 2:
        return math.nan, math.nan, math.nan
    t = float((b.mean() - a.mean()) / deviation) * math.sqrt(size)
    unbiased = special.poch((freedom - 1) / 2, 0.5) / math.sqrt(freedom / 2)

    def end(share: float) -> float:
        if abs(t) > 1e3:  # the normal part of t no longer matters
            return t * math.sqrt(stats.chi2.ppf(1 - share if t > 0 else share, freedom) / freedom)
        reach = 12 * math.sqrt(1 + t * t / (2 * freedom))
        # SciPy gives NaN far in the tails, where the side is all that matters.
        return float(
            optimize.brentq(
                lambda shift: (
                    np.nan_to_num(special.nctdtr(freedom, shift, t), nan=shift < t) - share
                ),
                t - reach,
                t + reach,
            )
        )

    low, high = end(1 - level / 2), end(level / 2)
    return float(t * unbiased) / math.sqrt(size), low / math.sqrt(size), high / math.sqrt(size)


def permutation_p(a: Array, b: Array, paired: bool, resamples: int) -> float:
    """The two-sided p-value, with a fixed seed. Welch's statistic allows for unequal spreads."""
    center = np.r_[a, b].mean()
    scale = np.ptp(np.r_[a, b])
    if scale <= 1e-12 * abs(center):
        return 1.0

    def statistic(x: Array, y: Array, axis: int) -> Array:
        gap = np.abs(x.mean(axis) - y.mean(axis))
        noise = x.var(axis, ddof=1) / len(a) + y.var(axis, ddof=1) / len(b)
        return np.asarray(gap if paired else gap / np.sqrt(noise + 1e-18)).round(10)

    result = stats.permutation_test(
        ((a - center) / scale, (b - center) / scale),
        statistic,
        permutation_type="samples" if paired else "independent",
        vectorized=True,
        n_resamples=resamples,
        batch=max(2**21 // (len(a) + len(b)), 1),
        alternative="greater",
        rng=0,
    )
    return float(result.pvalue)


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
