"""Reduce a color image to one plane: its luma, a color channel, or a histological stain."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.errors import SettingError
from texgauge.core.parallel import spans
from texgauge.core.types import Array
from texgauge.core.validation import as_array, as_numbers, one_of

_LUMA_WEIGHTS = (299, 587, 114)  # ITU-R BT.601, in thousandths

COLORS = ("red", "green", "blue")
_STAINS = ("hematoxylin", "eosin")
CHANNELS = ("gray", *COLORS, *_STAINS)


@glossary.documented()
def to_gray(image: ArrayLike) -> Array:
    """Convert color to gray with the weights 0.299, 0.587 and 0.114 [1]_, as MATLAB and Pillow do.

    Parameters
    ----------
    image : array_like
        ``(rows, cols, 3)`` or ``(rows, cols)``, on any scale.

    Returns
    -------
    numpy.ndarray
        ``(rows, cols)``. Integers keep their type and round half up. A color image that holds only
        8-bit levels (× 257 in ``uint16``, or / 255 in floats) gives ``uint8``, so that one picture
        has one gray version however it was stored. A gray image keeps its values, and masked pixels
        stay masked.

    Raises
    ------
    ValueError
        If the shape is neither gray nor color.
    TypeError
        If the image is not real numbers.

    References
    ----------
    .. [1] ITU-R Recommendation BT.601.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> tg.to_gray(np.array([[[255, 0, 0], [9, 9, 9]]], np.uint8)).tolist()
    [[76, 9]]
    """
    image = as_array(image)
    pixels = as_numbers(image)
    if pixels.ndim == 2:
        return np.ma.array(image, copy=True) if np.ma.isMaskedArray(image) else pixels.copy()
    if pixels.ndim != 3 or pixels.shape[2] != 3:
        raise ValueError(
            f"an image of shape {pixels.shape} is neither gray nor color; "
            "pass (rows, cols) or (rows, cols, 3)"
        )
    hidden: Array | None = None
    if np.ma.isMaskedArray(image):
        hidden = np.asarray(np.ma.getmaskarray(image).any(axis=2))
    elif pixels.dtype.kind == "f" and np.isnan(pixels.min(initial=0)):
        hidden = np.asarray(np.isnan(pixels).any(axis=2))
    if hidden is not None:  # Hidden pixels must not decide how the rest is converted.
        pixels = np.where(hidden[..., None], pixels.dtype.type(0), pixels)
    if equal_channels(pixels):
        gray = pixels[..., 0].copy()
    else:
        pixels = _as_uint8_if_exact(pixels)
        gray = _luma(pixels)
    if hidden is None:
        return gray
    if np.ma.isMaskedArray(image):
        return np.ma.array(gray, mask=hidden)
    return np.where(hidden, np.nan, gray)


def equal_channels(pixels: Array) -> bool:
    """Return whether the three channels are equal, so that the image is gray."""
    return all(
        np.array_equal(band[..., 0], band[..., channel], equal_nan=band.dtype.kind == "f")
        for band in _bands(pixels)
        for channel in (1, 2)
    )


def _as_uint8_if_exact(pixels: Array) -> Array:
    """Return the image as ``uint8`` if that loses nothing, and otherwise unchanged."""
    if pixels.dtype != np.uint16 and pixels.dtype.kind != "f":
        return pixels
    reduced = []
    for band in _bands(pixels):
        scaled = band / 257 if band.dtype == np.uint16 else band.astype(np.float64) * 255
        levels = np.rint(scaled).clip(0, 255)
        if not (np.abs(scaled - levels) < 1e-4).all():  # float32 is off by 2e-5 at most
            return pixels
        reduced.append(levels.astype(np.uint8))
    return np.concatenate(reduced)


def _bands(pixels: Array) -> list[Array]:
    """Split an image into bands that fit in the cache. A test often ends at the first one."""
    rows = 2**12 // max(pixels.shape[1], 1)
    return [pixels[start:stop] for start, stop in spans(len(pixels), rows)]


def _luma(pixels: Array) -> Array:
    """Return the weighted sum of the channels. Integers are summed exactly."""
    from texgauge.core.color_kernels import luma_of_floats, luma_of_integers

    kind = pixels.dtype.newbyteorder("=")
    if kind.kind == "f":
        kind, luma = np.dtype(np.float32 if kind.itemsize <= 4 else np.float64), luma_of_floats
    elif kind.kind == "b" or kind.itemsize == 8:
        return np.asarray((pixels.astype(object) @ _LUMA_WEIGHTS + 500) // 1000).astype(kind)
    else:
        luma = luma_of_integers
    gray = np.empty(pixels.shape[:2], kind)
    luma(np.require(pixels, kind, ("C", "A", "W")).ravel(), _LUMA_WEIGHTS, gray.ravel())
    return gray


def channel_of(image: Array, channel: str = "gray") -> Array:
    """Return the named plane of a gray or sRGB image; masked pixels stay masked.

    The stains are optical densities from scikit-image's color deconvolution, ``rgb2hed``.
    """
    one_of(channel, "channel", CHANNELS)
    if channel not in _STAINS and image.ndim == 2:
        return image
    if channel == "gray":
        return to_gray(image)
    if channel in COLORS:
        return image[..., COLORS.index(channel)]
    from skimage.color import rgb2hed

    color = image if image.ndim == 3 else image[..., None].repeat(3, axis=2)
    pixels = _as_uint8_if_exact(np.asarray(color))
    if pixels.dtype.kind == "i" or (pixels.dtype.kind == "f" and np.nanmax(pixels) > 3):
        raise SettingError(
            "stains need unsigned integers, or floats from 0 to 1; rescale the image"
        )
    index = _STAINS.index(channel)
    stain = np.concatenate([rgb2hed(band)[..., index] for band in _bands(pixels)])
    return np.ma.array(stain, mask=color.mask.any(axis=2)) if np.ma.is_masked(color) else stain  # type: ignore[attr-defined]
