"""Gaussian smoothing of a small window; SciPy's takes several times as long on float32."""

from functools import cache

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.types import Array

_TRUNCATE = 2.5  # deviations


def smoothed(planes: Array, deviation: float) -> Array:
    """Of ``(channels, rows, cols)`` float32; beyond the edges, the edge's values continue."""
    return _convolved(np.ascontiguousarray(planes, np.float32), _weights(deviation))


@cache
def _weights(deviation: float) -> Array:
    reach = round(_TRUNCATE * deviation)
    weights = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / deviation))
    return np.asarray(weights / weights.sum(), np.float32)


@kernel
def _convolved(planes: Array, weights: Array) -> Array:
    reach, (rows, cols) = len(weights) // 2, planes.shape[1:]
    result, line = np.zeros_like(planes), np.empty(cols + 2 * reach, np.float32)
    for channel in range(len(planes)):
        for row in range(rows):
            line[:] = 0
            for step in range(len(weights)):
                near, weight = min(max(row + step - reach, 0), rows - 1), weights[step]
                for col in range(cols):
                    line[np.uint64(reach + col)] += weight * planes[channel, near, col]
            line[:reach], line[reach + cols :] = line[reach], line[reach + cols - 1]
            for step in range(len(weights)):
                weight = weights[step]
                for col in range(cols):
                    result[channel, row, col] += weight * line[np.uint64(step + col)]
    return result
