"""Test images of any size and depth, from scikit-image's photograph of grass."""

import numpy as np
from skimage import data


def texture(side, dtype="uint8"):
    """Up to 512 pixels in 8 bits, the photograph itself.

    Otherwise it is tiled and given noise, so that templates do not repeat and all bits are in use.
    """
    grass = data.grass()
    if side <= 512 and dtype == "uint8":
        return grass[:side, :side].copy()
    repeats = -(-side // 512)
    image = np.random.default_rng(side).normal(0, 3, (side, side))
    image += np.tile(grass, (repeats, repeats))[:side, :side]
    if dtype == "float64":
        return image
    top = np.iinfo(dtype).max
    return np.clip(image * (top // 255), 0, top).astype(dtype)


def noise(side, dtype="uint8"):
    """White noise, in which templates match least often."""
    uniform = np.random.default_rng(side).random((side, side))
    return uniform if dtype == "float64" else (uniform * np.iinfo(dtype).max).astype(dtype)
