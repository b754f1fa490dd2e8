"""A picture as sRGB, from the color space that its file declares."""

import dataclasses
from functools import lru_cache

import imagecodecs
import numpy as np

from texgauge.core.color import ColorImage
from texgauge.core.threads import map_blocks, spans
from texgauge.core.types import Array
from texgauge.io.picture import Picture

_BLOCK = 1 << 20
_SPACES = {b"RGB ": "rgb", b"GRAY": "gray"}


def as_srgb(picture: Picture) -> Array:
    """One page as gray or sRGB, masked where it is transparent."""
    pixels = picture.pixels
    if picture.white is not None:
        pixels = pixels / np.float32(picture.white)
    if (profile := bytes(picture.icc or picture.space or b"")) and not _is_srgb(profile):
        pixels = _converted(pixels, profile)
    return dataclasses.replace(picture, pixels=pixels).image


def _converted(pixels: Array, profile: bytes) -> Array:
    if pixels.ndim == 3 and profile[16:20] == b"GRAY":
        raise ValueError("its ICC profile is for gray and its pixels are not; assign it another")
    result = np.empty((*pixels.shape[:2], 3), np.float32)

    def convert(span: tuple[int, int]) -> None:
        result[slice(*span)] = _transform(ColorImage(pixels[slice(*span)]).srgb(), profile)

    map_blocks(convert, spans(len(pixels), _BLOCK // pixels.shape[1]))
    return np.ascontiguousarray(result[..., 1]) if pixels.ndim == 2 else result


@lru_cache(maxsize=8)
def _is_srgb(profile: bytes) -> bool:
    """Whether converting would move no color by half an 8-bit level, and so only add rounding."""
    colors = np.indices((17, 17, 17)).reshape(3, 1, -1).T / 16
    if profile[16:20] == b"GRAY":
        colors = np.repeat(colors.mean(axis=2, keepdims=True), 3, axis=2)
    return bool(np.abs(_transform(colors, profile) - colors).max() < 0.5 / 255)


def _transform(colors: Array, profile: bytes) -> Array:
    """Relative colorimetric, in floats, which Little CMS does not clip."""
    space = _SPACES.get(profile[16:20])
    values = np.nan_to_num(colors[..., 1] if space == "gray" else colors).astype(np.float32, "C")
    refusal = ValueError("its ICC profile is damaged, or neither RGB nor gray; save it as sRGB")
    if space is None:
        raise refusal
    try:
        result = imagecodecs.cms_transform(
            values,
            profile,
            imagecodecs.cms_profile("srgb"),
            colorspace=space,
            outcolorspace="rgb",
            planar=False,
            outdtype=np.float32,
            intent=imagecodecs.CMS.INTENT.RELATIVE_COLORIMETRIC,
        )
    except imagecodecs.CmsError as error:
        raise refusal from error
    # A profile's fixed-point matrix tints gray slightly, which would act as texture.
    gray = (_range(colors) == 0) & (_range(result) < 1e-3)
    result[gray] = result[gray, 1:2]
    result[np.isnan(colors)] = np.nan
    return result


def _range(colors: Array) -> Array:
    red, green, blue = np.moveaxis(colors, 2, 0)
    return np.asarray(np.abs(red - green) + np.abs(blue - green))
