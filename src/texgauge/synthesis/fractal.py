"""Fractional Brownian surfaces: gray textures whose roughness is one known number."""

import math

import numpy as np
from numpy.typing import ArrayLike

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


def fbm(shape: Shape, hurst: float, *, method: str = "exact", rng: Seed = None) -> Array:
    """A fractional Brownian surface of mean 0; `hurst` is between 0 (rough) and 1 (smooth).

    With ``exact`` (Stein 2002), ``E(X(p) − X(q))² = |p − q|^2H`` for distances in pixels.
    ``spectral``, ``spectral-folded`` (both tileable) and ``midpoint`` are quicker and miss H; they
    are scaled to the same expected variance.

    >>> round(estimate_hurst(fbm(256, 0.3, rng=0)), 1)
    0.3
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


def estimate_hurst(surface: ArrayLike, lag: int = 2) -> float:
    """Measure H of a 2-D array, on any scale, from its second differences at `lag` and twice it.

    Their mean square grows as ``lag^2H`` (Kent and Wood 1997). A plane gives NaN. NaN and
    masked pixels are left out.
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
