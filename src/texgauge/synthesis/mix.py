"""MIX2D: a periodic pattern with a chosen share of noise (Azami et al. 2017)."""

from __future__ import annotations

import math

import numpy as np

from texgauge import glossary
from texgauge.core.checks import as_real, as_shape
from texgauge.core.limits import check_pixels
from texgauge.core.types import Array, Seed, Shape


@glossary.documented(glossary.FRACTAL)
def mix2d(shape: Shape, p: float, *, rng: Seed = None) -> Array:
    """MIX2D [1]_: a periodic pattern with a share of noise.

    Pixel (i, j), counted from 1, is ``sin(2πi/12) + sin(2πj/12)``, or else uniform noise on ±√3.

    Parameters
    ----------
    p : float
        The chance that a pixel is noise, 0 to 1.

    Returns
    -------
    numpy.ndarray
        Floats from −2 to 2.

    Raises
    ------
    ValueError
        If `shape` or `p` is out of range.

    References
    ----------
    .. [1] H. Azami, J. Escudero and A. Humeau-Heurtier, "Bidimensional distribution entropy to
       analyze the irregularity of small-sized textures", IEEE Signal Processing Letters 24(9),
       2017.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.mix2d((2, 3), 0).round(3).tolist()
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
