"""The definitions of the entropies, written to be read. Nothing here comes from texgauge."""

import math
from collections import Counter
from fractions import Fraction
from itertools import combinations, product
from statistics import NormalDist

import numpy as np
from scipy import ndimage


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


def distances(templates):
    return [
        max(abs(a - b) for a, b in zip(p, q, strict=True)) for p, q in combinations(templates, 2)
    ]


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
    found, span, counts = Counter(distances(templates)), Fraction(span or spread(pixels)), Counter()
    low, high, half = min(found), max(found), Fraction(1, 2)
    for d, count in found.items():
        if binning == "range":
            counts[math.ceil(d / span * (bins - 1) - half)] += count
        elif binning == "observed":
            counts[min((d - low) * bins // (high - low), bins - 1) if high > low else 0] += count
        elif len(set(pixels.values())) < 16:
            return math.nan
        else:
            unit = math.gcd(*(value - min(pixels.values()) for value in pixels.values()))
            ends = max(d - unit * half, 0), min(d + unit * half, span)
            start, stop = (end / span * (bins - 1) for end in ends)
            for b in range(math.floor(start), math.ceil(stop) + 1):
                overlap = min(stop, b + half) - max(start, b - half)
                counts[b] += count * max(overlap, 0) / (stop - start)
    return entropy(counts.values()) / math.log(bins)


def matches(pixels, m, delay, squared_tolerance):
    """B and A."""
    sets = blocks(pixels, m, delay, grown=1), blocks(pixels, (m[0] + 1, m[1] + 1), delay)
    return [sum(d * d <= squared_tolerance for d in distances(templates)) for templates in sets]


def sample(pixels, m, r=0.25, delay=1):
    b, a = matches(pixels, m, delay, Fraction(str(r)) ** 2 * variance(pixels))
    return math.log(b / a) if a else math.nan


def fuzzy(pixels, m, r=0.2, n=2, delay=1):
    deviation, low = math.sqrt(variance(pixels)) or 1, min(pixels.values())
    pixels = {at: float(value - low) / deviation for at, value in pixels.items()}
    sums = []
    for templates in blocks(pixels, m, delay, grown=1), blocks(pixels, (m[0] + 1, m[1] + 1), delay):
        centered = [[value - sum(t) / len(t) for value in t] for t in templates]
        sums.append(sum(math.exp(-(d**n) / r) for d in distances(centered)))
    return math.log(sums[0] / sums[1]) if sums[1] > 1e-290 else math.nan


def espinosa(pixels, m, share=0.7, delay=1):
    tolerance = spread(pixels) * Fraction(20, 255)
    similar = [
        sum(abs(a - b) <= tolerance for a, b in zip(p, q, strict=True)) / len(p) >= share
        for p, q in combinations(blocks(pixels, m, delay), 2)
    ]
    return -math.log(sum(similar) / len(similar)) if any(similar) else math.nan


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

    def ranks(t):
        return tuple(sorted(set(t)).index(value) for value in t)

    possible = len({ranks(t) for t in product(range(size), repeat=size)})
    return _of_patterns([ranks(t) for t in templates], possible)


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
            found = inside & ((image < others[0] - margin) | (image > others[-1] + margin))
            clumps = np.bincount(ndimage.label(found, np.ones((3, 3)))[0].ravel())[1:]
            if found.sum() == count and clumps.max() <= 2:
                return found
    return np.zeros(image.shape, bool)
