"""Stray pixels: a hot or dead pixel, or a cosmic ray.

In a region of N ≥ 400 pixels they are at most max(1, N/1000) values that lie beyond all the others
by more than a quarter of the others' range, in clumps of at most two pixels.
"""

from itertools import product

import numpy as np

from texgauge.core.types import Array

FEWEST_PIXELS = 400


def most_strays(pixels: int) -> int:
    return max(pixels // 1000, 1)


def find_strays(values: Array, inside: Array | None, ends: Array) -> Array | None:
    """Where the largest such set is, if there is one.

    The rows of `ends` are the region's lowest and highest values, from the outermost inward: one
    more of each than there may be strays.
    """
    lowest, highest = ends.astype(np.float64)
    most = len(lowest) - 1
    # The others reach at least to the innermost value of the far end.
    below = np.flatnonzero(4 * np.diff(lowest) > highest[-1] - lowest[1:]) + 1
    above = np.flatnonzero(-4 * np.diff(highest) > highest[1:] - lowest[-1]) + 1
    for low, high in sorted(product([0, *below], [0, *above]), key=sum, reverse=True)[:-1]:
        gaps = [lowest[low] - lowest[low - 1]] if low else []
        gaps += [highest[high - 1] - highest[high]] if high else []
        if low + high <= most and 4 * min(gaps) > highest[high] - lowest[low]:
            strays = (values < ends[0, low]) | (values > ends[1, high])
            if inside is not None:
                strays &= inside
            if _are_apart(strays):
                return np.asarray(strays)
    return None


def _are_apart(marked: Array) -> bool:
    """Whether no clump has more than two pixels: each then touches at most one other."""
    if marked.ndim == 4:  # joined channels are one pixel
        marked = np.asarray(marked.any(axis=0))
    places, padded = np.array(np.nonzero(marked)), np.pad(marked, 1)
    steps = np.ndindex((3,) * marked.ndim)
    around = sum(padded[*(places + np.array(step)[:, None])].astype(int) for step in steps)
    return bool(np.max(around) <= 2)
