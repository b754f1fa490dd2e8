"""The templates of volumes and of joined channels, by their definitions."""

import math
from collections import Counter
from fractions import Fraction
from itertools import product
from statistics import NormalDist

import numpy as np
from oracles import (
    distances,
    entropy,
    pairs_within,
    similar_share,
    spread,
    summed_weights,
    variance,
)


def voxels(volume, mask=None):
    """(channel, slice, row, column) to an exact number, for a volume with channels first."""
    return {
        at: Fraction(value) if volume.dtype.kind == "f" else int(value)
        for at, value in np.ndenumerate(volume)
        if mask is None or mask[at[1:]]
    }


def templates(values, channels, m, delay, size, room):
    """Return the templates of `m` grown by `size`, wherever one grown by `room` lies inside."""

    def cells(start, extra):
        sides = m[0] + extra * (m[0] > 1), m[1] + extra, m[2] + extra
        return [
            (channel, *(at + delay * step for at, step in zip(start, steps, strict=True)))
            for channel in range(channels)
            for steps in product(*map(range, sides))
        ]

    starts = [at[1:] for at in values if at[0] == 0]
    fitting = [start for start in starts if all(cell in values for cell in cells(start, room))]
    return [[values[cell] for cell in cells(start, size)] for start in fitting]


def centered(template, deviation):
    mean = Fraction(sum(template)) / len(template)
    return [float(x - mean) / deviation for x in template]


def value(name, values, channels, m, delay=1, bins=8, r=0.9):
    """Return the named entropy, or NaN where there is none."""
    grows = name in ("sample", "fuzzy")
    small, large = (templates(values, channels, m, delay, size, grows) for size in (0, grows))
    if len(small) < 2 or (name == "distribution" and bins > len(small) * (len(small) - 1)):
        return math.nan
    return of_templates(name, small, large, values, bins, r)


def of_templates(name, small, large, values, bins=8, r=0.9):
    """Return the named entropy of templates. `values` give the range, mean and deviation."""
    size, deviation = len(small[0]), math.sqrt(variance(values))
    if name == "distribution":
        width = Fraction(spread(values)) / (bins - 1)
        counts = Counter()
        for d, count in distances(small).items():
            counts[math.ceil(d / width - Fraction(1, 2))] += count
        return entropy(counts.values()) / math.log(bins)
    if name == "sample":
        limit = Fraction(str(r)) ** 2 * variance(values)
        b, a = (pairs_within(t, limit) for t in (small, large))
        return math.log(b / a) if a else math.nan
    if name == "fuzzy":
        sets = ([centered(t, deviation) for t in sized] for sized in (small, large))
        b, a = (summed_weights(sized, r, 2) for sized in sets)
        return math.log(b / a)
    if name == "espinosa":
        limit = spread(values) * Fraction(20, 255)
        similar = similar_share(small, limit, 0.25)
        return -math.log(similar) if similar else math.nan
    if name == "permutation":
        orders = Counter(tuple(sorted(range(size), key=t.__getitem__)) for t in small)
        return entropy(orders.values()) / math.log(math.factorial(size))
    mean = Fraction(sum(values.values())) / len(values)
    kinds = Counter(
        tuple(min(int(3 * NormalDist().cdf((x - mean) / deviation)), 2) for x in t) for t in small
    )
    return entropy(kinds.values()) / math.log(3**size)
