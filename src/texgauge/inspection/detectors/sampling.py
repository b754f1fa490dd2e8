"""A bounded number of an image's patches, or of any rows, to learn from."""

from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from texgauge.core.types import Array


@lru_cache(maxsize=64)
def scattered(count: int, most: int) -> Array:
    """Up to `most` of ``range(count)``, in order and on no lattice. The result is shared."""
    if count <= most:
        return np.arange(count)
    steps = np.arange(most)
    return np.asarray((steps + steps * 0.6180339887 % 1) * count / most, int)


def patches(planes: Array, side: int, most: int) -> Array:
    """``(n, channels, side, side)``, from all over the planes, without those that hold a NaN."""
    if min(planes.shape[1:]) < side:
        return np.empty((0, len(planes), side, side), planes.dtype)
    windows = sliding_window_view(planes, (side, side), (1, 2)).transpose(1, 2, 0, 3, 4)
    rows, cols = windows.shape[:2]
    found = windows[np.divmod(scattered(rows * cols, most), cols)]
    return np.asarray(found[~np.isnan(found[:, 0]).any(axis=(1, 2))])
