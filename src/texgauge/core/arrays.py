"""From whatever a caller holds an image in, to an array of real numbers."""

from typing import Any

import numpy as np

from texgauge.core.types import Array

#: Pillow's modes whose numbers are neither gray values nor sRGB.
_CODED = ("P", "PA", "LA", "RGBA", "CMYK", "YCbCr", "HSV", "LAB")


def as_array(image: Any) -> Array:
    """A plain or a masked array. `np.asarray` would drop the mask of a Dask array, and give the
    indices of a Pillow image in place of its colors."""
    if isinstance(image, np.ndarray):
        return image
    if hasattr(image, "__dask_graph__"):
        image = image.compute()
    if hasattr(image, "getpalette") and image.mode in _CODED:
        samples = np.asarray(image.convert("RGBA"))
        gray = (samples[..., :2] == samples[..., 1:3]).all()
        return without(samples[..., 0] if gray else samples[..., :3], samples[..., 3] == 0)
    if isinstance(image, list | tuple) and any(map(np.ma.isMaskedArray, image)):
        image = np.ma.asarray(image)
    array: Array = np.asanyarray(image)
    return array


def as_numbers(image: Any, name: str = "image") -> Array:
    """A plain array of real numbers in native byte order; a mask, if any, is dropped."""
    pixels = np.asarray(as_array(image))
    if pixels.dtype.kind not in "buif":
        remedy = "read files with read_image" if pixels.dtype.kind in "USO" else "convert it"
        raise TypeError(f"the {name} has type {pixels.dtype}, not real numbers; {remedy}")
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def as_floats(image: Any) -> Array:
    """``float64``, with NaN for what is masked."""
    return np.asarray(np.ma.filled(as_array(image).astype(np.float64, copy=False), np.nan))


def without(pixels: Array, hidden: Array | None) -> Array:
    """Gray or color pixels, as a masked array if ``(rows, cols)`` `hidden` marks any."""
    if hidden is None or not hidden.any():
        return pixels
    if pixels.ndim == 3:
        hidden = np.repeat(hidden[..., None], pixels.shape[2], axis=2)
    return np.ma.array(pixels, mask=hidden)
