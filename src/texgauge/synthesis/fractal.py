"""Fractional Brownian surfaces: gray textures whose roughness is one known number."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.arrays import as_floats
from texgauge.core.checks import as_int, as_real, as_shape, one_of
from texgauge.core.limits import check_pixels
from texgauge.core.types import Array, Seed, Shape
from texgauge.synthesis import approximate, embedding

METHODS = {
    "exact": embedding.field,
    "spectral": approximate.spectral_field,
    "spectral-folded": approximate.folded_field,
    "midpoint": approximate.midpoint_field,
}


@glossary.documented(glossary.FRACTAL)
def fbm(shape: Shape, hurst: float, *, method: str = "exact", rng: Seed = None) -> Array:
    """A fractional Brownian surface: a gray texture whose roughness is one known number.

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
    return np.asarray(field * math.sqrt(embedding.variance(*field.shape, float(hurst))))


def standard_fields(count: int, shape: Shape, hurst: float, method: str, rng: Seed) -> Array:
    """`count` independent surfaces, each of mean 0 and of expected variance 1."""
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
