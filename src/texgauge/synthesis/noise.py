"""MIX2D, Gaussian noise, and salt and pepper, as in the distribution entropy paper.

H. Azami, J. Escudero and A. Humeau-Heurtier, IEEE Signal Processing Letters 24(9), 2017.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.types import Array, Seed, Shape
from texgauge.core.validation import as_array, as_floats, as_real, as_shape, check_pixels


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
    # One period is repeated, because the sine of a larger angle would differ in its last bits.
    period = np.sin(2 * np.pi * np.arange(1, 13) / 12)
    pattern = np.resize(period, rows)[:, None] + np.resize(period, cols)
    noise = generator.uniform(-math.sqrt(3), math.sqrt(3), (rows, cols))
    return np.where(generator.random((rows, cols)) < p, noise, pattern)


@glossary.documented()
def gaussian_noise(
    image: ArrayLike, variance: float, *, mean: float = 0.0, rng: Seed = None
) -> Array:
    """Add Gaussian noise and clip, as the distribution entropy paper does [1]_.

    Parameters
    ----------
    image : array_like
        Floats from 0 to 1, or unsigned integers that span their type's range.
    variance : float
        Of the noise, on the scale 0 to 1; at least 0.
    mean : float
        Of the noise. The paper sets it equal to `variance`.

    Returns
    -------
    numpy.ndarray
        Floats from 0 to 1, and NaN where the image is NaN or masked.

    Raises
    ------
    ValueError
        If the image leaves 0..1, or a setting is out of range.

    References
    ----------
    .. [1] H. Azami, J. Escudero and A. Humeau-Heurtier, "Bidimensional distribution entropy to
       analyze the irregularity of small-sized textures", IEEE Signal Processing Letters 24(9),
       2017.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> print(tg.gaussian_noise(np.full((100, 100), 0.5), 0.01, rng=0).std().round(2))
    0.1
    """
    pixels = _in_unit_range(image)
    deviation = math.sqrt(as_real(variance, "variance", 0))
    noise = np.random.default_rng(rng).normal(as_real(mean, "mean"), deviation, pixels.shape)
    return np.clip(pixels + noise, 0, 1)


@glossary.documented()
def salt_and_pepper(image: ArrayLike, density: float, *, rng: Seed = None) -> Array:
    """Set some pixels to 0 or 1 at even odds, as the distribution entropy paper does [1]_.

    Parameters
    ----------
    image : array_like
        Floats from 0 to 1, or unsigned integers that span their type's range.
    density : float
        The chance that a pixel is set, 0 to 1.

    Returns
    -------
    numpy.ndarray
        Floats from 0 to 1, and NaN where the image is NaN or masked.

    Raises
    ------
    ValueError
        If the image leaves 0..1, or a setting is out of range.

    References
    ----------
    .. [1] H. Azami, J. Escudero and A. Humeau-Heurtier, "Bidimensional distribution entropy to
       analyze the irregularity of small-sized textures", IEEE Signal Processing Letters 24(9),
       2017.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> np.unique(tg.salt_and_pepper(np.full((20, 20), 0.5), 0.1, rng=0)).tolist()
    [0.0, 0.5, 1.0]
    """
    pixels = _in_unit_range(image)
    density = as_real(density, "density", 0, 1)
    draw = np.random.default_rng(rng).random(pixels.shape)
    return np.where((draw < density) & ~np.isnan(pixels), draw < density / 2, pixels)


def _in_unit_range(image: ArrayLike) -> Array:
    given = as_array(image)
    pixels = as_floats(given)
    if given.dtype.kind == "u":
        return np.asarray(pixels / np.iinfo(given.dtype).max)
    if ((pixels < 0) | (pixels > 1)).any():
        raise ValueError(
            f"the image spans {np.nanmin(pixels):g} to {np.nanmax(pixels):g}; scale it to 0..1"
        )
    return pixels
