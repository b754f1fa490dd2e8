"""Tell the raw frames of a color camera from gray images.

Such a frame is a Bayer mosaic: in each square of 2 × 2 pixels, two on a diagonal saw green light,
one red and one blue. Taken for gray, a change of hue looks like one of the finest texture.

A weave can be as fine, but it shifts from one photograph to the next, and what it has at a period
of 2 pixels is an overtone of a stronger, longer period. The mosaic is fixed to the pixels.
"""

from collections.abc import Iterable, Sequence
from itertools import takewhile

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.types import Array
from texgauge.core.validation import as_array
from texgauge.inspection import parameters as params

REMEDY = "have the camera or its software demosaic its frames to RGB"

#: Only the middle of a frame is looked at, of at most and at least these sides.
_MAX_SIDE, _MIN_SIDE = 512, 16


def middle(pixels: ArrayLike) -> Array | None:
    """Return the middle of a gray image in whole squares of 2 × 2, over its mean brightness."""
    image = as_array(pixels)
    if image.ndim != 2 or min(image.shape) < _MIN_SIDE:
        return None
    sides = [min(side // 2 * 2, _MAX_SIDE) for side in image.shape]
    top, left = ((whole - side) // 4 * 2 for whole, side in zip(image.shape, sides, strict=True))
    window = np.ma.masked_invalid(image[top : top + sides[0], left : left + sides[1]].astype(float))
    mean = window.mean() if window.count() else 0
    return np.asarray(window.filled(mean) / mean) if mean > 0 else None


def is_bayer(middles: Sequence[Array | None]) -> bool:
    """Return whether the frames of one camera are a mosaic, given the `middle` of each."""
    gray = [window for window in middles if window is not None]
    if 2 * len(gray) <= len(middles):
        return False
    rows, cols = np.min([window.shape for window in gray], axis=0)
    frames = np.array([window[:rows, :cols] for window in gray]) - 1
    patterns = frames.reshape(-1, rows // 2, 2, cols // 2, 2).mean(axis=(1, 3)).reshape(-1, 4)
    pattern = patterns.mean(axis=0)
    between_greens = min(abs(pattern[0] - pattern[3]), abs(pattern[1] - pattern[2]))
    is_fixed = np.mean(patterns @ pattern > pattern @ pattern / 4) >= params.MOSAIC_AGREEMENT
    if (
        not is_fixed
        or np.ptp(pattern) < params.MOSAIC_MIN_CONTRAST
        or between_greens > params.MOSAIC_GREEN_MISMATCH * np.ptp(pattern)
    ):
        return False

    spectrum = np.abs(np.fft.rfft2(frames.mean(axis=0)))
    period_2 = [0, rows // 2, rows // 2], [-1, 0, -1]
    peak = spectrum[period_2].max()
    spectrum[period_2] = 0
    # Any longer period with an overtone at 2 pixels has another at 4 pixels or less.
    is_fine = np.maximum.outer(np.abs(np.fft.fftfreq(rows)), np.fft.rfftfreq(cols)) >= 1 / 4
    return bool(peak > params.MOSAIC_PROMINENCE * spectrum[is_fine].max())


def refuse_bayer(images: Iterable[ArrayLike]) -> None:
    """Raise if these samples are a mosaic. None is asked for after the first in color."""
    if is_bayer([middle(image) for image in takewhile(lambda image: np.ndim(image) == 2, images)]):
        raise ValueError(
            "the samples are raw Bayer mosaics, whose colors would be taken for texture; "
            f"{REMEDY}. If they do show a gray pattern with a period of 2 pixels, pass "
            "channel='gray' (--channel gray)"
        )
