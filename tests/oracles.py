"""The definitions of the entropies, written to be read. Nothing here comes from texgauge."""

import math
from collections import Counter
from fractions import Fraction
from functools import cache
from itertools import product
from statistics import NormalDist

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import pdist


def numbers(image, mask=None):
    """The pixels inside, by position, as exact numbers."""
    return {
        (r, c): Fraction(value) if isinstance(value, float) else int(value)
        for r, row in enumerate(image.tolist())
        for c, value in enumerate(row)
        if value == value and (mask is None or mask[r, c])
    }


def blocks(pixels, m, delay=1, grown=0):
    """The m-sized templates, at the positions where one `grown` larger lies inside."""

    def cells(r, c, extra):
        return [
            (r + i * delay, c + j * delay) for i in range(m[0] + extra) for j in range(m[1] + extra)
        ]

    return [
        [pixels[cell] for cell in cells(r, c, 0)]
        for r, c in pixels
        if all(cell in pixels for cell in cells(r, c, grown))
    ]


def differences(templates):
    """Return the pixel differences of every pair as whole numbers, and their unit."""
    denominator = math.lcm(*(value.denominator for template in templates for value in template))
    whole = np.array([[int(value * denominator) for value in t] for t in templates], object)
    if len(whole) < 2:
        return np.zeros((0, 1), int), 1
    whole = whole - whole.min()
    if whole.max() < 2**62:
        whole = whole.astype(np.int64)
    one, other = np.triu_indices(len(whole), 1)
    return abs(whole[one] - whole[other]), Fraction(1, denominator) if denominator > 1 else 1


def distances(templates):
    """Return how many pairs of templates lie at each exact Chebyshev distance."""
    whole, unit = differences(templates)
    return {d * unit: count for d, count in Counter(whole.max(axis=1).tolist()).items()}


def pairs_within(templates, squared_tolerance):
    whole, unit = differences(templates)
    limit = math.isqrt(math.floor(squared_tolerance / unit**2))
    return sum(d <= limit for d in whole.max(axis=1).tolist())


def similar_share(templates, tolerance, share):
    """Return the share of pairs that have `share` of their pixels within the tolerance."""
    whole, unit = differences(templates)
    similar = (whole <= math.floor(tolerance / unit)).mean(axis=1) >= share
    return similar.sum() / max(len(similar), 1)


def summed_weights(centered, r, n):
    if len(centered) < 2:
        return 0
    return math.fsum(np.exp(-(pdist(centered, "chebyshev") ** n) / r))


def entropy(counts):
    total = sum(counts)
    return -sum(count / total * math.log(count / total) for count in counts if count)


def variance(pixels):
    mean = Fraction(sum(pixels.values())) / len(pixels)
    return sum((value - mean) ** 2 for value in pixels.values()) / len(pixels)


def spread(pixels):
    return max(pixels.values()) - min(pixels.values())


def requantized(pixels, levels, low, high):
    width = Fraction(high - low) / levels
    return {at: min(math.floor((x - low) / width), levels - 1) for at, x in pixels.items()}


def distribution(pixels, m, bins, delay=1, binning="range", span=None):
    templates = blocks(pixels, m, delay)
    if bins > len(templates) * (len(templates) - 1):
        return math.nan
    if not spread(pixels):
        return 0.0
    pairs, span, counts = distances(templates), span or spread(pixels), Counter()
    if binning == "range":
        for d, count in pairs.items():  # the bin is ceil(d / span · (bins − 1) − ½)
            counts[-((span - 2 * d * (bins - 1)) // (2 * span))] += count
    elif binning == "observed":
        low, high = min(pairs), max(pairs)
        for d, count in pairs.items():
            counts[min((d - low) * bins // (high - low), bins - 1) if high > low else 0] += count
    elif len(set(pixels.values())) < 16:
        return math.nan
    else:
        # Spread each distance over one gray step. In these units, which keep all numbers whole,
        # bin b runs from (2b − 1)·span to (2b + 1)·span.
        darkest = min(pixels.values())
        step = math.gcd(*(value - darkest for value in pixels.values()))
        for d, count in pairs.items():
            start = max(2 * d - step, 0) * (bins - 1)
            stop = min(2 * d + step, 2 * span) * (bins - 1)
            for b in range(start // (2 * span), stop // (2 * span) + 2):
                overlap = min(stop, (2 * b + 1) * span) - max(start, (2 * b - 1) * span)
                counts[b] += count * max(overlap, 0) / (stop - start)
    return entropy(counts.values()) / math.log(bins)


def matches(pixels, m, delay, squared_tolerance):
    """Return the match counts B and A, for sizes m and m + 1."""
    sets = blocks(pixels, m, delay, grown=1), blocks(pixels, (m[0] + 1, m[1] + 1), delay)
    return [pairs_within(templates, squared_tolerance) for templates in sets]


def sample(pixels, m, r=0.25, delay=1):
    b, a = matches(pixels, m, delay, Fraction(str(r)) ** 2 * variance(pixels))
    return math.log(b / a) if a else math.nan


def fuzzy(pixels, m, r=0.2, n=2, delay=1):
    deviation, low = math.sqrt(variance(pixels)) or 1, min(pixels.values())
    pixels = {at: float(value - low) / deviation for at, value in pixels.items()}
    sums = []
    for templates in blocks(pixels, m, delay, grown=1), blocks(pixels, (m[0] + 1, m[1] + 1), delay):
        centered = [[value - sum(t) / len(t) for value in t] for t in templates]
        sums.append(summed_weights(centered, r, n))
    return math.log(sums[0] / sums[1]) if sums[1] > 1e-290 else math.nan


def espinosa(pixels, m, share=0.7, delay=1):
    tolerance = spread(pixels) * Fraction(20, 255)
    similar = similar_share(blocks(pixels, m, delay), tolerance, share)
    return -math.log(similar) if similar else math.nan


@cache
def weak_orders(size):
    return len({dense_ranks(t) for t in product(range(size), repeat=size)})


def dense_ranks(template):
    distinct = sorted(set(template))
    return tuple(map(distinct.index, template))


def _of_patterns(patterns, possible):
    return (
        entropy(Counter(patterns).values()) / math.log(possible) if len(patterns) > 1 else math.nan
    )


def dispersion(pixels, m, classes=3, delay=1):
    mean, deviation = Fraction(sum(pixels.values())) / len(pixels), math.sqrt(variance(pixels)) or 1
    kinds = {
        at: min(math.floor(classes * NormalDist().cdf((value - mean) / deviation)), classes - 1)
        for at, value in pixels.items()
    }
    return _of_patterns([tuple(t) for t in blocks(kinds, m, delay)], classes ** (m[0] * m[1]))


def permutation(pixels, m, ties="order", delay=1):
    size, templates = m[0] * m[1], blocks(pixels, m, delay)
    if ties == "order":
        orders = [tuple(sorted(range(size), key=t.__getitem__)) for t in templates]
        return _of_patterns(orders, math.factorial(size))
    return _of_patterns([dense_ranks(t) for t in templates], weak_orders(size))


def coarse(pixels, scale, corner=(0, 0)):
    """The sums of the blocks that lie wholly inside."""
    groups = {}
    for (r, c), value in pixels.items():
        groups.setdefault(((r - corner[0]) // scale, (c - corner[1]) // scale), []).append(value)
    return {at: sum(values) for at, values in groups.items() if len(values) == scale**2}


def strays(image, inside):
    """Try every number of the lowest and the highest values, the most first."""
    ordered = np.sort(image[inside].astype(float))
    most = max(1, len(ordered) // 1000) * (len(ordered) >= 400)
    for count in range(most, 0, -1):
        for low in range(count + 1):
            others = ordered[low : len(ordered) - (count - low)]
            margin = (others[-1] - others[0]) / 4
            outliers = inside & ((image < others[0] - margin) | (image > others[-1] + margin))
            clumps = np.bincount(ndimage.label(outliers, np.ones((3, 3)))[0].ravel())[1:]
            if outliers.sum() == count and clumps.max() <= 2:
                return outliers
    return np.zeros(image.shape, bool)
