"""One gray plane from a color image: its brightness, a color channel, or a stain."""

import numpy as np

from texgauge.core.checks import one_of
from texgauge.core.errors import SettingError
from texgauge.core.gray import eight_bit_if_exact, to_gray
from texgauge.core.threads import spans
from texgauge.core.types import Array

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
