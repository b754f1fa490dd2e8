"""Color to gray.

One gray plane from a color image: its brightness, a color channel, or a stain.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.errors import SettingError
from texgauge.core.parallel import spans
from texgauge.core.types import Array
from texgauge.core.validation import as_array, as_numbers, one_of

_WEIGHTS = (299, 587, 114)  # ITU-R BT.601, in thousandths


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
    hidden: Any = None
    if np.ma.isMaskedArray(image):
        hidden = np.ma.getmaskarray(image).any(axis=2)
    elif pixels.dtype.kind == "f" and np.isnan(pixels).any():
        hidden = np.isnan(pixels).any(axis=2)
    if hidden is not None:  # what lies outside must not decide how the rest is converted
        pixels = np.where(hidden[..., None], pixels.dtype.type(0), pixels)
    if equal_channels(pixels):
        gray = pixels[..., 0].copy()
    else:
        pixels = eight_bit_if_exact(pixels)
        gray = np.concatenate([_weigh(band) for band in _bands(pixels)])
    if np.ma.isMaskedArray(image):
        return np.ma.array(gray, mask=hidden)
    return gray if hidden is None else np.where(hidden, np.nan, gray)


def equal_channels(pixels: Array) -> bool:
    """Whether a color array is a gray image."""
    return all(
        np.array_equal(band[..., 0], band[..., channel], equal_nan=band.dtype.kind == "f")
        for band in _bands(pixels)
        for channel in (1, 2)
    )


def eight_bit_if_exact(pixels: Array) -> Array:
    """The image as ``uint8`` if that loses nothing, and otherwise as it is."""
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
    """Views of about a megapixel each, which keep the temporary arrays small."""
    rows = 2**20 // max(pixels.shape[1], 1)
    return [pixels[start:stop] for start, stop in spans(len(pixels), rows)]


def _weigh(band: Array) -> Array:
    kind, size = band.dtype.kind, band.dtype.itemsize
    wide = np.float64 if kind == "f" else {1: np.int32, 2: np.int32, 4: np.int64, 8: object}[size]
    red, green, blue = (band[..., c].astype(wide) * weight for c, weight in enumerate(_WEIGHTS))
    total = red + green + blue
    if kind == "f":
        return np.asarray(total / 1000, np.promote_types(band.dtype, np.float32))
    return np.asarray((total + 500) // 1000).astype(band.dtype)


COLORS = ("red", "green", "blue")
_STAINS = ("hematoxylin", "eosin")
CHANNELS = ("gray", *COLORS, *_STAINS)


def channel_of(image: Array, channel: str = "gray") -> Array:
    """The named plane of a gray or sRGB image; masked pixels stay masked.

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
    pixels = eight_bit_if_exact(np.asarray(color))
    if pixels.dtype.kind == "i" or (pixels.dtype.kind == "f" and np.nanmax(pixels) > 3):
        raise SettingError(
            "stains need unsigned integers, or floats from 0 to 1; rescale the image"
        )
    bands = spans(len(pixels), 2**20 // pixels.shape[1])
    stain = np.concatenate([rgb2hed(pixels[a:b])[..., _STAINS.index(channel)] for a, b in bands])
    return np.ma.array(stain, mask=color.mask.any(axis=2)) if np.ma.is_masked(color) else stain  # type: ignore[attr-defined]
