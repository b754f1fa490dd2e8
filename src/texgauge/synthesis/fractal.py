"""Fractional Brownian surfaces: gray textures whose roughness is one known number.

The exact method is circulant embedding (M. L. Stein, *Fast and exact simulation of fractional
Brownian surfaces*, 2002). A stationary field with a compact covariance, plus a random plane, has
the increments of fractional Brownian motion. Spectral synthesis and midpoint displacement are the
calibration paper's two generators, which are quicker and miss their Hurst value.

Each function in `METHODS` returns a surface whose expected variance about its mean is 1.
"""

from __future__ import annotations

import itertools
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.parallel import spans
from texgauge.core.types import Array, Seed, Shape
from texgauge.core.validation import as_floats, as_int, as_real, as_shape, check_pixels, one_of

#: The most cells in an embedding: about 4 GB of memory, and a square image of 6,000 at any H.
MAX_CELLS = 550_000_000
#: An embedding is processed in blocks of about this many cells.
_BLOCK = 1 << 18
#: Amplitude spectra are cached for embeddings, and for spectral surfaces, up to these sizes.
_CACHED_CELLS, _CACHED_PIXELS = 1 << 22, 1 << 20
#: A folded spectrum sums this many aliases in each direction. An integral stands for the rest.
_ALIASES = 3


@glossary.documented(glossary.FRACTAL)
def fbm(shape: Shape, hurst: float, *, method: str = "exact", rng: Seed = None) -> Array:
    """Return a fractional Brownian surface: a gray texture whose roughness is one known number.

    With ``"exact"`` [1]_, ``E(X(p) − X(q))² = |p − q|^2H`` for distances in pixels. The other
    methods are scaled to the same expected variance.

    Returns
    -------
    numpy.ndarray
        ``(rows, cols)`` floats of mean 0.

    Raises
    ------
    ValueError
        If a setting is out of range, or an exact surface is too large: about 6,000 pixels a side.

    References
    ----------
    .. [1] M. L. Stein, "Fast and exact simulation of fractional Brownian surfaces", 2002.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.fbm((20, 30), 0.7, rng=0).shape
    (20, 30)
    """
    field = standard_fields(1, shape, hurst, method, rng)[0]
    return np.asarray(field * math.sqrt(variance(*field.shape, float(hurst))))


def standard_fields(count: int, shape: Shape, hurst: float, method: str, rng: Seed) -> Array:
    """Return `count` independent surfaces, each of mean 0 and of expected variance 1."""
    rows, cols = as_shape(shape, "shape")
    check_pixels(rows, cols)
    hurst = as_real(hurst, "hurst", 0, 1, strict=True)
    draw = METHODS[one_of(method, "method", METHODS)]
    generator = np.random.default_rng(rng)
    fields = np.zeros((count, rows, cols))
    if rows * cols > 1:
        for field in fields:
            field[...] = draw(rows, cols, hurst, generator)
            field -= field.mean()
    return fields


@glossary.documented()
def estimate_hurst(surface: ArrayLike, lag: int = 2) -> float:
    """Measure the Hurst value of a surface from its second differences.

    Their mean square grows as ``lag^2H`` [1]_.

    Parameters
    ----------
    surface : array_like
        ``(rows, cols)``, on any scale. NaN and masked pixels are left out.
    lag : int
        The differences are taken at this many pixels, and at twice as many.

    Returns
    -------
    float
        H: 0 for white noise, and near 1 for a smooth surface. NaN for a plane.

    Raises
    ------
    ValueError
        If the array is not two-dimensional, or is no more than four lags across.

    References
    ----------
    .. [1] J. T. Kent and A. T. A. Wood, 1997.

    Examples
    --------
    >>> import texgauge as tg
    >>> round(tg.estimate_hurst(tg.fbm(256, 0.3, rng=0)), 1)
    0.3
    """
    values = as_floats(surface)
    reach = 4 * as_int(lag, "lag")
    if values.ndim != 2 or max(values.shape) <= reach:
        raise ValueError(f"shape {values.shape} is unusable; pass one channel, over {reach} across")
    views = [view for view in (values, values.T) if len(view) > reach]
    near, far = (
        sum(np.nanmean((v[2 * k :] - 2 * v[k:-k] + v[: -2 * k]) ** 2) for v in views)
        for k in (lag, 2 * lag)
    )
    return math.log2(far / near) / 2 if near > 0 and far > 0 else math.nan


@dataclass(frozen=True)
class _Covariance:
    """Stein's covariance, over distances in units of the image's diagonal."""

    #: In Stein's notation these are α = 2H, R, β and c₂.
    exponent: float
    reach: int
    tail: float
    c2: float

    @classmethod
    def of(cls, hurst: float) -> _Covariance:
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


def exact_field(rows: int, cols: int, hurst: float, generator: np.random.Generator) -> Array:
    """Draw a surface by Stein's circulant embedding."""
    if rows < cols:
        return exact_field(cols, rows, hurst, generator).T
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
    """Return the expected variance about the mean: half the mean of ``|p − q|^2H`` over pairs."""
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
    """Return the first `cols` columns of a stationary field on a torus."""
    compute = _amplitudes if height * width > _CACHED_CELLS else _cached_amplitudes
    quadrant = compute(covariance, diagonal, height, width)
    half = np.empty((height, cols), np.complex128)
    for start, stop in spans(height, _BLOCK // width):
        amplitudes = quadrant[_absolute_frequencies(height)[start:stop]]
        noise = generator.standard_normal((stop - start, width))
        noise[:, : width // 2 + 1] *= amplitudes
        noise[:, width // 2 + 1 :] *= amplitudes[:, -2:0:-1]
        half[start:stop] = scipy.fft.rfft(noise)[:, :cols]
    return _finish_hartley(half)


def _amplitudes(covariance: _Covariance, diagonal: float, height: int, width: int) -> Array:
    """Return one quadrant of the amplitude spectrum, which is even along both axes."""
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
    """Return a stationary field on a cylinder. Each frequency along it has a small covariance."""
    down, across = np.arange(height // 2 + 1.0)[:, None], np.arange(cols)
    wrapped = sum(covariance(np.hypot(y, across) / diagonal) for y in (down, height - down))
    power = scipy.fft.dct(wrapped, type=1, axis=0) / height
    lags = np.abs(across[:, None] - across)
    noise = generator.standard_normal((height, cols))
    for start, stop in spans(height, _BLOCK // lags.size):
        values, vectors = np.linalg.eigh(power[_absolute_frequencies(height)[start:stop]][:, lags])
        # The symmetric root does not depend on the signs that LAPACK gives the vectors.
        weights = np.einsum("fji,fj->fi", vectors, noise[start:stop]) * np.sqrt(values.clip(0))
        noise[start:stop] = np.einsum("fij,fj->fi", vectors, weights)
    return _finish_hartley(noise)


@lru_cache(maxsize=4)
def _absolute_frequencies(side: int) -> Array:
    """Return the absolute frequency at each index of a transform."""
    return np.minimum(np.arange(side), side - np.arange(side))


def _finish_hartley(half: Array) -> Array:
    """Transform the columns, and return the real part plus the imaginary: a Hartley transform.

    With an even spectrum, this turns real noise into one real field.
    """
    transform = scipy.fft.fft(half, axis=0, overwrite_x=True)[: len(half) // 2 + 1]
    return np.asarray(transform.real + transform.imag)


def spectral_field(
    rows: int, cols: int, hurst: float, generator: np.random.Generator, folded: bool = False
) -> Array:
    """Filter white noise to a power spectrum of ``f^−(2H+2)``. The surface tiles."""
    compute = _spectral_amplitudes if rows * cols > _CACHED_PIXELS else _cached_spectral_amplitudes
    spectrum = scipy.fft.rfft2(generator.standard_normal((rows, cols)))
    spectrum *= compute(rows, cols, hurst, folded)
    return np.asarray(scipy.fft.irfft2(spectrum, (rows, cols), overwrite_x=True))


def folded_field(rows: int, cols: int, hurst: float, generator: np.random.Generator) -> Array:
    """Draw a `spectral_field` with the power that sampling folds back from higher frequencies."""
    return spectral_field(rows, cols, hurst, generator, folded=True)


def _spectral_amplitudes(rows: int, cols: int, hurst: float, folded: bool) -> Array:
    down, across = scipy.fft.fftfreq(rows)[:, None], scipy.fft.rfftfreq(cols)
    shifts = range(-_ALIASES, _ALIASES + 1) if folded else range(1)
    power = np.zeros((rows, len(across)))
    with np.errstate(divide="ignore"):
        for i, j in itertools.product(shifts, shifts):
            power += ((down + i) ** 2 + (across + j) ** 2) ** -(hurst + 1)
    if folded:
        power += math.pi / hurst * (len(shifts) ** 2 / math.pi) ** -hurst
    power[0, 0] = 0
    total = power.sum() + power[:, 1 : (cols + 1) // 2].sum()  # Mirrored columns count twice.
    return np.asarray(np.sqrt(power * (rows * cols / total)))


_cached_spectral_amplitudes = lru_cache(maxsize=16)(_spectral_amplitudes)


def midpoint_field(rows: int, cols: int, hurst: float, generator: np.random.Generator) -> Array:
    """Halve a grid again and again, displacing each new point by noise of size ``step^H``."""
    step = 1 << (max(rows, cols) - 2).bit_length()
    surface = (
        generator.standard_normal((_node_count(rows, step), _node_count(cols, step))) * step**hurst
    )
    variance = step ** (2 * hurst) * _added_variance(rows, cols, step, 1)
    while step > 1:
        step //= 2
        surface = _with_midpoints(
            _with_midpoints(surface, _node_count(rows, step)).T, _node_count(cols, step)
        ).T
        noise = generator.standard_normal(surface.shape) * step**hurst
        noise[::2, ::2] = 0
        surface += noise
        added = _added_variance(rows, cols, step, 1) - _added_variance(rows, cols, step, 2)
        variance += step ** (2 * hurst) * added
    return np.asarray(surface / math.sqrt(variance))


def _node_count(side: int, step: int) -> int:
    return -(-(side - 1) // step) + 1


def _with_midpoints(grid: Array, count: int) -> Array:
    """Return the first `count` rows, after putting a row of midpoints between each two."""
    finer = np.repeat(grid, 2, axis=0)
    finer[1:-1:2] = (grid[:-1] + grid[1:]) / 2
    return finer[:count]


def _added_variance(rows: int, cols: int, step: int, stride: int) -> float:
    """Return the variance that unit noise at every `stride`-th node adds, once interpolated."""
    squares = means = 1.0
    for side in (rows, cols):
        node, past = np.divmod(np.arange(side), step)
        nodes = np.concatenate([node, node + 1])
        heights = np.concatenate([step - past, past]) / step
        squares *= np.bincount(nodes, heights**2)[::stride].sum() / side
        means *= ((np.bincount(nodes, heights)[::stride] / side) ** 2).sum()
    return squares - means


METHODS = {
    "exact": exact_field,
    "spectral": spectral_field,
    "spectral-folded": folded_field,
    "midpoint": midpoint_field,
}
