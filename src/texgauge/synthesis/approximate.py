"""The calibration paper's two generators, which are quick and miss their Hurst value.

Each returns a surface whose expected variance about its mean is 1.
"""

import itertools
import math
from functools import lru_cache

import numpy as np
import scipy.fft

from texgauge.core.types import Array

_ALIASES = 3  # periods of the spectrum summed in each direction; an integral stands for the rest
_CACHED_PIXELS = 1 << 20


def spectral_field(
    rows: int, cols: int, hurst: float, generator: np.random.Generator, folded: bool = False
) -> Array:
    """White noise filtered to a power of ``f^−(2H+2)``; it tiles."""
    compute = _amplitudes if rows * cols > _CACHED_PIXELS else _cached_amplitudes
    spectrum = scipy.fft.rfft2(generator.standard_normal((rows, cols)))
    spectrum *= compute(rows, cols, hurst, folded)
    return np.asarray(scipy.fft.irfft2(spectrum, (rows, cols), overwrite_x=True))


def folded_field(rows: int, cols: int, hurst: float, generator: np.random.Generator) -> Array:
    """`spectral_field`, with the power that sampling folds back from higher frequencies."""
    return spectral_field(rows, cols, hurst, generator, folded=True)


def _amplitudes(rows: int, cols: int, hurst: float, folded: bool) -> Array:
    down, across = scipy.fft.fftfreq(rows)[:, None], scipy.fft.rfftfreq(cols)
    shifts = range(-_ALIASES, _ALIASES + 1) if folded else range(1)
    power = np.zeros((rows, len(across)))
    with np.errstate(divide="ignore"):
        for i, j in itertools.product(shifts, shifts):
            power += ((down + i) ** 2 + (across + j) ** 2) ** -(hurst + 1)
    if folded:
        power += math.pi / hurst * (len(shifts) ** 2 / math.pi) ** -hurst
    power[0, 0] = 0
    total = power.sum() + power[:, 1 : (cols + 1) // 2].sum()  # with the mirrored columns
    return np.asarray(np.sqrt(power * (rows * cols / total)))


_cached_amplitudes = lru_cache(maxsize=16)(_amplitudes)


def midpoint_field(rows: int, cols: int, hurst: float, generator: np.random.Generator) -> Array:
    """Halve a grid again and again, displacing each new point by noise of size ``step^H``."""
    step = 1 << (max(rows, cols) - 2).bit_length()
    surface = generator.standard_normal((_nodes(rows, step), _nodes(cols, step))) * step**hurst
    variance = step ** (2 * hurst) * _spread(rows, cols, step, 1)
    while step > 1:
        step //= 2
        surface = _with_midpoints(
            _with_midpoints(surface, _nodes(rows, step)).T, _nodes(cols, step)
        ).T
        noise = generator.standard_normal(surface.shape) * step**hurst
        noise[::2, ::2] = 0
        surface += noise
        added = _spread(rows, cols, step, 1) - _spread(rows, cols, step, 2)
        variance += step ** (2 * hurst) * added
    return np.asarray(surface / math.sqrt(variance))


def _nodes(side: int, step: int) -> int:
    return -(-(side - 1) // step) + 1


def _with_midpoints(grid: Array, count: int) -> Array:
    """The first `count` rows, after putting a row of midpoints between each two."""
    finer = np.repeat(grid, 2, axis=0)
    finer[1:-1:2] = (grid[:-1] + grid[1:]) / 2
    return finer[:count]


def _spread(rows: int, cols: int, step: int, stride: int) -> float:
    """The variance that unit noise at every `stride`-th node adds; a node spreads as a tent."""
    squares = means = 1.0
    for side in (rows, cols):
        node, past = np.divmod(np.arange(side), step)
        nodes = np.concatenate([node, node + 1])
        heights = np.concatenate([step - past, past]) / step
        squares *= np.bincount(nodes, heights**2)[::stride].sum() / side
        means *= ((np.bincount(nodes, heights)[::stride] / side) ** 2).sum()
    return squares - means
