"""ICC profiles for the color spaces that files declare without one.

A picture as sRGB, from the color space that its file declares.
"""

import dataclasses
from functools import lru_cache

import imagecodecs
import numpy as np

from texgauge.core.color import ColorImage
from texgauge.core.parallel import map_blocks, spans
from texgauge.core.types import Array
from texgauge.io.model import Picture

#: The x and y of white, red, green and blue.
Chromaticities = tuple[float, ...]

SRGB: Chromaticities = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_ADOBE: Chromaticities = (0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
_UNCALIBRATED = 0xFFFF


@lru_cache(maxsize=16)
def declared_space(gamma: float | None, chromaticities: Chromaticities = SRGB) -> bytes | None:
    """The profile, or `None` for sRGB. Without `gamma` the curve is sRGB's.

    A gamma of about 2.2 with sRGB's primaries is how the PNG standard has writers mark sRGB.
    """
    usual = np.allclose(chromaticities, SRGB, atol=0.002)
    if usual and (gamma is None or abs(gamma - 2.2) < 0.03):
        return None
    from texgauge.core.color import linear_light

    curve = linear_light(np.linspace(0, 1, 1024)).astype(np.float32)
    white, *primaries = ([*chromaticities[at : at + 2], 1.0] for at in range(0, 8, 2))
    try:
        return imagecodecs.cms_profile(
            "rgb",
            whitepoint=white,
            primaries=[number for primary in primaries for number in primary],
            **({"gamma": gamma} if gamma else {"transferfunction": curve}),
        )
    except imagecodecs.CmsError:  # impossible numbers, which viewers ignore too
        return None


def exif_space(color_space: object, interoperability: object) -> bytes | None:
    """Cameras mark Adobe RGB as uncalibrated with the index R03 (DCF 2.0), or by the code 2."""
    adobe = color_space == 2 or (color_space == _UNCALIBRATED and interoperability == "R03")
    return declared_space(563 / 256, _ADOBE) if adobe else None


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
