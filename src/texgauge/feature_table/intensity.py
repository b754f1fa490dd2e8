"""IBSI's statistical features of the values in a region, in the order of `catalog`."""

import math

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.types import Array

FEATURES = 18


def intensity_features(values: Array) -> Array:
    """Return the features of a flat array of floats. A ratio to 0 is NaN."""
    out = np.full(FEATURES, np.nan)
    _evaluate(np.sort(values), out)
    return out


@kernel
def _evaluate(ordered: Array, out: Array) -> None:
    count, low, high = len(ordered), ordered[0], ordered[-1]
    p10, p25, median = _quantile(ordered, 0.1), _quantile(ordered, 0.25), _quantile(ordered, 0.5)
    p75, p90 = _quantile(ordered, 0.75), _quantile(ordered, 0.9)
    # Summing the differences from the median keeps the mean of a flat region exact.
    shift = inner_shift = inner = 0.0
    for x in ordered:
        shift += x - median
        if p10 <= x <= p90:
            inner, inner_shift = inner + 1, inner_shift + (x - median)
    mean, inner_mean = median + shift / count, median + inner_shift / inner

    second = third = fourth = from_mean = from_inner = from_median = energy = 0.0
    for x in ordered:
        away = x - mean
        second, third, fourth = second + away**2, third + away**3, fourth + away**4
        from_mean, from_median = from_mean + abs(away), from_median + abs(x - median)
        from_inner += abs(x - inner_mean) if p10 <= x <= p90 else 0.0
        energy += x * x
    variance = second / count
    out[0], out[1] = mean, variance
    out[2] = third / count / variance**1.5 if variance else 0.0
    out[3] = fourth / count / variance**2 - 3 if variance else 0.0
    out[4], out[5], out[6], out[7], out[8] = median, low, p10, p90, high
    out[9], out[10], out[11] = p75 - p25, high - low, from_mean / count
    out[12], out[13] = from_inner / inner, from_median / count
    if mean:
        out[14] = math.sqrt(variance) / mean
    if p75 + p25:
        out[15] = (p75 - p25) / (p75 + p25)
    out[16], out[17] = energy, math.sqrt(energy / count)


@kernel
def _quantile(ordered: Array, share: float) -> float:
    place = share * (len(ordered) - 1)
    below = ordered[int(place)]
    above = ordered[min(int(place) + 1, len(ordered) - 1)]
    return below + (place - int(place)) * (above - below)  # type: ignore[no-any-return]
