"""The two noise models of the entropy paper, for images that span 0 to 1."""

import math

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.arrays import as_array, as_floats
from texgauge.core.checks import as_real
from texgauge.core.types import Array, Seed


def gaussian_noise(
    image: ArrayLike, variance: float, *, mean: float = 0.0, rng: Seed = None
) -> Array:
    """Add Gaussian noise and clip to 0..1. The paper sets `mean` equal to `variance`."""
    pixels = _in_unit_range(image)
    deviation = math.sqrt(as_real(variance, "variance", 0))
    noise = np.random.default_rng(rng).normal(as_real(mean, "mean"), deviation, pixels.shape)
    return np.clip(pixels + noise, 0, 1)


def salt_and_pepper(image: ArrayLike, density: float, *, rng: Seed = None) -> Array:
    """Set each pixel, with probability `density`, to 0 or 1 at even odds."""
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
