"""The features of the table, straight from their definitions."""

import itertools
import math
from collections import Counter

import numpy as np
from scipy import stats


def intensity(x):
    p10, p25, p50, p75, p90 = np.percentile(x, [10, 25, 50, 75, 90])
    inner = x[(p10 <= x) & (x <= p90)]
    return {
        "mean": x.mean(),
        "variance": x.var(),
        "skewness": stats.skew(x),
        "kurtosis": stats.kurtosis(x),
        "median": p50,
        "minimum": x.min(),
        "percentile_10": p10,
        "percentile_90": p90,
        "maximum": x.max(),
        "interquartile_range": p75 - p25,
        "range": np.ptp(x),
        "mean_absolute_deviation": np.abs(x - x.mean()).mean(),
        "robust_mean_absolute_deviation": np.abs(inner - inner.mean()).mean(),
        "median_absolute_deviation": np.abs(x - p50).mean(),
        "coefficient_of_variation": x.std() / x.mean(),
        "quartile_coefficient": (p75 - p25) / (p75 + p25),
        "energy": np.sum(x**2),
        "root_mean_square": np.sqrt(np.mean(x**2)),
    }


def cooccurrence(volume, inside, levels, across_slices):
    low, high = volume[inside].min(), volume[inside].max()
    level = {
        place: min(math.floor(levels * (volume[place] - low) / (high - low)) + 1, levels)
        for place in map(tuple, np.argwhere(inside))
    }
    p = np.zeros((levels, levels))
    for place, step in itertools.product(level, itertools.product((-1, 0, 1), repeat=3)):
        other = tuple(a + b for a, b in zip(place, step, strict=True))
        if any(step) and (across_slices or not step[0]) and other in level:
            p[level[place] - 1, level[other] - 1] += 1
    p /= p.sum()
    i, j = np.indices(p.shape) + 1
    gap, total, single = abs(i - j), i + j, p.sum(axis=0)
    mean = np.sum(i * p)
    variance = np.sum((i - mean) ** 2 * p)
    independent = np.outer(single, single)

    def bits(shares, of=None):
        of = shares if of is None else of
        return -np.sum(shares[shares > 0] * np.log2(of[shares > 0]))

    def summary(name, k):
        average = np.sum(k * p)
        return {
            f"{name}_average": average,
            f"{name}_variance": np.sum((k - average) ** 2 * p),
            f"{name}_entropy": bits(np.bincount(k.ravel(), p.ravel())),
        }

    return {
        "joint_maximum": p.max(),
        "joint_average": mean,
        "joint_variance": variance,
        "joint_entropy": bits(p),
        **summary("difference", gap),
        **summary("sum", total),
        "angular_second_moment": np.sum(p**2),
        "contrast": np.sum(gap**2 * p),
        "dissimilarity": np.sum(gap * p),
        "inverse_difference": np.sum(p / (1 + gap)),
        "inverse_difference_normalized": np.sum(p / (1 + gap / levels)),
        "inverse_difference_moment": np.sum(p / (1 + gap**2)),
        "inverse_difference_moment_normalized": np.sum(p / (1 + gap**2 / levels**2)),
        "inverse_variance": np.sum(p[gap > 0] / gap[gap > 0] ** 2),
        "correlation": np.sum((i - mean) * (j - mean) * p) / variance,
        "autocorrelation": np.sum(i * j * p),
        "cluster_tendency": np.sum((total - 2 * mean) ** 2 * p),
        "cluster_shade": np.sum((total - 2 * mean) ** 3 * p),
        "cluster_prominence": np.sum((total - 2 * mean) ** 4 * p),
        "information_correlation_1": (bits(p) - bits(p, independent)) / bits(single),
        "information_correlation_2": np.sqrt(1 - np.exp(-2 * (bits(independent) - bits(p)))),
    }


def rarefied_entropy(counts, draws):
    """The mean over every way to draw."""
    items = np.repeat(np.arange(len(counts)), counts)
    ways = itertools.combinations(items, draws)
    return np.mean([stats.entropy(list(Counter(drawn).values())) for drawn in ways])


def intraclass_correlation(values):
    """ICC(1) of a row for each region, from the F of an analysis of variance."""
    ratio = stats.f_oneway(*values).statistic
    return (ratio - 1) / (ratio + values.shape[1] - 1)
