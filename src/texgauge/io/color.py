"""Color management: convert a picture to sRGB from the color space that its file declares.

Little CMS does the conversion. For a file that declares its space by tags, such as PNG's gamma or
EXIF's color space, an ICC profile is built first.
"""

import dataclasses
from functools import lru_cache

import imagecodecs
import numpy as np

from texgauge.core.color import ColorImage, linear_light
from texgauge.core.parallel import map_blocks, spans
from texgauge.core.types import Array
from texgauge.io.model import Picture

#: The x and y of white, red, green and blue.
Chromaticities = tuple[float, ...]

SRGB: Chromaticities = (0.3127, 0.329, 0.64, 0.33, 0.3, 0.6, 0.15, 0.06)
_ADOBE: Chromaticities = (0.3127, 0.329, 0.64, 0.33, 0.21, 0.71, 0.15, 0.06)
_UNCALIBRATED = 0xFFFF

_BLOCK = 1 << 20
_SPACES = {b"RGB ": "rgb", b"GRAY": "gray"}


@lru_cache(maxsize=16)
def declared_space(gamma: float | None, chromaticities: Chromaticities = SRGB) -> bytes | None:
    """Build an ICC profile, or return None for sRGB. Without `gamma` the curve is sRGB's.

    A gamma of about 2.2 with sRGB's primaries is how the PNG standard has writers mark sRGB.
    """
    srgb_primaries = np.allclose(chromaticities, SRGB, atol=0.002)
    if srgb_primaries and (gamma is None or abs(gamma - 2.2) < 0.03):
        return None

    curve = linear_light(np.linspace(0, 1, 1024)).astype(np.float32)
    white, *primaries = ([*chromaticities[start : start + 2], 1.0] for start in range(0, 8, 2))
    try:
        return imagecodecs.cms_profile(
            "rgb",
            whitepoint=white,
            primaries=[number for primary in primaries for number in primary],
            **({"gamma": gamma} if gamma else {"transferfunction": curve}),
        )
    except imagecodecs.CmsError:  # The numbers are impossible, and viewers ignore them too.
        return None


def exif_space(color_space: object, interoperability: object) -> bytes | None:
    """Return the profile of Adobe RGB if the EXIF tags declare it, and otherwise None.

    Cameras mark Adobe RGB as uncalibrated with the index R03 (DCF 2.0), or by the code 2.
    """
    adobe = color_space == 2 or (color_space == _UNCALIBRATED and interoperability == "R03")
    return declared_space(563 / 256, _ADOBE) if adobe else None


def as_srgb(picture: Picture) -> Array:
    """Return a picture's pixels as gray or sRGB, masked where they are hidden."""
    pixels = picture.pixels
    if picture.white is not None:
        pixels = pixels / np.float32(picture.white)
    profile = bytes(picture.icc or picture.space or b"")
    if profile and not _is_srgb(profile):
        pixels = _convert_to_srgb(pixels, profile)
    return dataclasses.replace(picture, pixels=pixels).image


def _convert_to_srgb(pixels: Array, profile: bytes) -> Array:
    if pixels.ndim == 3 and profile[16:20] == b"GRAY":
        raise ValueError("its ICC profile is for gray and its pixels are not; assign it another")
    result = np.empty((*pixels.shape[:2], 3), np.float32)

    def convert(span: tuple[int, int]) -> None:
        result[slice(*span)] = _transform(ColorImage(pixels[slice(*span)]).srgb(), profile)

    map_blocks(convert, spans(len(pixels), _BLOCK // pixels.shape[1]))
    return np.ascontiguousarray(result[..., 1]) if pixels.ndim == 2 else result


@lru_cache(maxsize=8)
def _is_srgb(profile: bytes) -> bool:
    """Return whether converting would move no color by half an 8-bit level, and so only round."""
    colors = np.indices((17, 17, 17)).reshape(3, 1, -1).T / 16
    if profile[16:20] == b"GRAY":
        colors = np.repeat(colors.mean(axis=2, keepdims=True), 3, axis=2)
    return bool(np.abs(_transform(colors, profile) - colors).max() < 0.5 / 255)


def _transform(colors: Array, profile: bytes) -> Array:
    """Convert to sRGB with relative colorimetric intent, in floats, which are not clipped."""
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
    gray = (_distance_from_gray(colors) == 0) & (_distance_from_gray(result) < 1e-3)
    result[gray] = result[gray, 1:2]
    result[np.isnan(colors)] = np.nan
    return result


def _distance_from_gray(colors: Array) -> Array:
    red, green, blue = np.moveaxis(colors, 2, 0)
    return np.asarray(np.abs(red - green) + np.abs(blue - green))
