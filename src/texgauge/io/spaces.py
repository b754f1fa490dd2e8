"""ICC profiles for the color spaces that files declare without one."""

from functools import lru_cache

import imagecodecs
import numpy as np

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
