"""Exact fractional Brownian surfaces by circulant embedding.

M. L. Stein, *Fast and exact simulation of fractional Brownian surfaces*, 2002: a stationary field
with a compact covariance, plus a random plane, has the increments of fractional Brownian motion.
"""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.fft

from texgauge.core.threads import spans
from texgauge.core.types import Array

#: The most cells in an embedding: about 4 GB of memory, and a square image of 6,000 at any H.
MAX_CELLS = 550_000_000
_BLOCK = 1 << 18
_CACHED_CELLS = 1 << 22


@dataclass(frozen=True)
class _Covariance:
    """Stein's covariance, over distances in units of the image's diagonal."""

    exponent: float
    reach: int
    tail: float
    c2: float

    @classmethod
    def of(cls, hurst: float) -> "_Covariance":
        a = 2 * hurst
        if a <= 1.5:
            return cls(a, 1, 0.0, a / 2)
        tail = a * (2 - a) / 18
        return cls(a, 2, tail, (a - 4 * tail) / 2)

    def __call__(self, r: Array) -> Array:
        values: Array = self.tail * np.maximum(self.reach - r, 0) ** 3 / np.maximum(r, 1)
        near = r[r <= 1]
        values[r <= 1] = self.tail + 1 - self.c2 - near**self.exponent + self.c2 * near**2
        return values


def field(rows: int, cols: int, hurst: float, generator: np.random.Generator) -> Array:
    """One surface whose expected variance about its mean is 1."""
    if rows < cols:
        return field(cols, rows, hurst, generator).T
    covariance = _Covariance.of(hurst)
    diagonal = math.hypot(rows - 1, cols - 1)
    height, width = (
        2 * scipy.fft.next_fast_len(math.ceil((covariance.reach * diagonal + side - 1) / 2))
        for side in (rows, cols)
    )
    # Across a narrow strip, factoring the covariance costs less than embedding it.
    narrow = cols * cols < width
    cells = height * (cols * cols if narrow else width)
    if cells > MAX_CELLS:
        raise ValueError(
            f"an exact surface of {rows:,} by {cols:,} needs {cells:,} cells, past the limit of "
            f"{MAX_CELLS:,}; use a smaller shape or method='spectral-folded'"
        )
    if narrow:
        stationary = _strip(covariance, diagonal, height, cols, generator)
    else:
        stationary = _torus(covariance, diagonal, height, width, cols, generator)
    down, across = generator.standard_normal(2) * math.sqrt(2 * covariance.c2) / diagonal
    surface = stationary[:rows] + down * np.arange(rows)[:, None] + across * np.arange(cols)
    return np.asarray(surface * diagonal**hurst / math.sqrt(2 * variance(rows, cols, hurst)))


@lru_cache(maxsize=64)
def variance(rows: int, cols: int, hurst: float) -> float:
    """The expected variance about the mean: half the mean of ``|p − q|^2H`` over pixel pairs."""
    down, across = np.arange(rows), np.arange(cols)
    down_share, across_share = (
        np.where(lags, 2, 1) * (len(lags) - lags) / len(lags) ** 2 for lags in (down, across)
    )
    powers = (down[:, None] ** 2.0 + across**2.0) ** hurst
    return float(np.einsum("i,ij,j->", down_share, powers, across_share)) / 2


def _torus(
    covariance: _Covariance,
    diagonal: float,
    height: int,
    width: int,
    cols: int,
    generator: np.random.Generator,
) -> Array:
    """The first `cols` columns of a stationary field on a torus."""
    compute = _amplitudes if height * width > _CACHED_CELLS else _cached_amplitudes
    quadrant = compute(covariance, diagonal, height, width)
    half = np.empty((height, cols), np.complex128)
    for start, stop in spans(height, _BLOCK // width):
        amplitudes = quadrant[_folded(height)[start:stop]]
        noise = generator.standard_normal((stop - start, width))
        noise[:, : width // 2 + 1] *= amplitudes
        noise[:, width // 2 + 1 :] *= amplitudes[:, -2:0:-1]
        half[start:stop] = scipy.fft.rfft(noise)[:, :cols]
    return _finish_hartley(half)


def _amplitudes(covariance: _Covariance, diagonal: float, height: int, width: int) -> Array:
    """One quadrant of the amplitude spectrum, which is even along both axes."""
    down, across = np.arange(height // 2 + 1.0)[:, None], np.arange(width // 2 + 1.0)
    quadrant = np.zeros((len(down), len(across)))
    for start, stop in spans(len(down), _BLOCK // len(across)):
        for y in (down[start:stop], height - down[start:stop]):
            for x in (across, width - across):
                quadrant[start:stop] += covariance(np.sqrt(y * y + x * x) / diagonal)
    power = scipy.fft.dctn(quadrant, type=1, overwrite_x=True)
    power /= height * width
    return np.asarray(np.sqrt(np.maximum(power, 0, out=power), out=power))


_cached_amplitudes = lru_cache(maxsize=16)(_amplitudes)


def _strip(
    covariance: _Covariance, diagonal: float, height: int, cols: int, generator: np.random.Generator
) -> Array:
    """A stationary field on a cylinder: each frequency along it has its own small covariance."""
    down, across = np.arange(height // 2 + 1.0)[:, None], np.arange(cols)
    wrapped = sum(covariance(np.hypot(y, across) / diagonal) for y in (down, height - down))
    power = scipy.fft.dct(wrapped, type=1, axis=0) / height
    lags = np.abs(across[:, None] - across)
    noise = generator.standard_normal((height, cols))
    for start, stop in spans(height, _BLOCK // lags.size):
        values, vectors = np.linalg.eigh(power[_folded(height)[start:stop]][:, lags])
        # The symmetric root, which does not depend on the signs that LAPACK gives the vectors.
        weights = np.einsum("fji,fj->fi", vectors, noise[start:stop]) * np.sqrt(values.clip(0))
        noise[start:stop] = np.einsum("fij,fj->fi", vectors, weights)
    return _finish_hartley(noise)


@lru_cache(maxsize=4)
def _folded(side: int) -> Array:
    """The absolute frequency at each index of a transform."""
    return np.minimum(np.arange(side), side - np.arange(side))


def _finish_hartley(half: Array) -> Array:
    """With an even spectrum, real noise gives one field: the real part plus the imaginary."""
    transform = scipy.fft.fft(half, axis=0, overwrite_x=True)[: len(half) // 2 + 1]
    return np.asarray(transform.real + transform.imag)
