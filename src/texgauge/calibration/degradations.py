"""Degradations: what a camera or a file does to a texture, for tests of robustness.

Each takes and returns sRGB floats, with NaN outside the region.
"""

from collections.abc import Callable

import imagecodecs
import numpy as np
import scipy.ndimage
import skimage.transform

from texgauge.core.color import encode_srgb, quantize, to_space
from texgauge.core.types import Array

Degradation = Callable[[Array, np.random.Generator], Array]


def _noise(image: Array, generator: np.random.Generator) -> Array:
    # A gray image gets the same noise in all channels, so that it stays gray.
    gray = np.array_equal(image[..., :2], image[..., 1:], equal_nan=True)
    return np.asarray(image + generator.normal(0, 0.01, (*image.shape[:2], 1 if gray else 3)))


def _blur(image: Array, _: np.random.Generator) -> Array:
    return np.asarray(scipy.ndimage.gaussian_filter(image, 0.5, axes=(0, 1)))


def _jpeg(image: Array, _: np.random.Generator) -> Array:
    outside = np.isnan(image)
    filled = np.where(outside, np.nanmean(image, axis=(0, 1)), image) if outside.any() else image
    encoded = imagecodecs.jpeg8_encode(quantize(filled), level=90, subsampling="420")
    return np.where(outside, np.nan, imagecodecs.jpeg8_decode(encoded) / 255)


def _exposure(image: Array, _: np.random.Generator) -> Array:
    return encode_srgb(to_space(image, "sensor") * 2 ** (1 / 3))


def _quarter_turn(image: Array, _: np.random.Generator) -> Array:
    return np.rot90(image)


def _rotation(image: Array, _: np.random.Generator) -> Array:
    return np.asarray(skimage.transform.rotate(image, 30, order=3, mode="reflect", clip=False))


DEGRADATIONS: dict[str, Degradation] = {
    "noise 1 %": _noise,
    "blur 0.5 px": _blur,
    "JPEG 90": _jpeg,
    "exposure +⅓ stop": _exposure,
    "rotation 90°": _quarter_turn,
    "rotation 30°": _rotation,
}
