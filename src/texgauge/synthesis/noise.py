"""The two noise models of the entropy paper, for images that span 0 to 1."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.arrays import as_array, as_floats
from texgauge.core.checks import as_real
from texgauge.core.types import Array, Seed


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
