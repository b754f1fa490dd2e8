"""MIX2D: a periodic pattern with a chosen share of noise (Azami et al. 2017)."""

import math

import numpy as np

from texgauge.core.checks import as_real, as_shape
from texgauge.core.limits import check_pixels
from texgauge.core.types import Array, Seed, Shape


def mix2d(shape: Shape, p: float, *, rng: Seed = None) -> Array:
    """A float image that goes from periodic at ``p=0`` to pure noise at ``p=1``.

    Pixel (i, j), counted from 1, is ``sin(2πi/12) + sin(2πj/12)``, replaced with probability `p`
    by uniform noise on ±√3.

    >>> mix2d((2, 3), 0).round(3).tolist()
    [[1.0, 1.366, 1.5], [1.366, 1.732, 1.866]]
    """
    rows, cols = as_shape(shape, "shape")
    check_pixels(rows, cols)
    p = as_real(p, "p", 0, 1)
    generator = np.random.default_rng(rng)
    # One period, repeated: the sine of a larger angle would differ in its last bits.
    period = np.sin(2 * np.pi * np.arange(1, 13) / 12)
    pattern = np.resize(period, rows)[:, None] + np.resize(period, cols)
    noise = generator.uniform(-math.sqrt(3), math.sqrt(3), (rows, cols))
    return np.where(generator.random((rows, cols)) < p, noise, pattern)
