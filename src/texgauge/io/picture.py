"""One page of an image file, in the form that every reader returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.types import Array


@dataclass(frozen=True)
class Picture:
    """Upright pixels, ``(rows, cols)`` or ``(rows, cols, 3)``, and what the file says of them."""

    pixels: Array
    alpha: Array | None = None
    #: The value of white where it is not the type's maximum, as in 12-bit gray data.
    white: int | None = None
    icc: bytes | None = None
    #: Exposure settings under their EXIF names, such as ``ExposureTime``.
    exif: Mapping[str, Any] = field(default_factory=dict)
    #: Stored with JPEG compression.
    lossy: bool = False
    #: Millimeters between rows and between columns.
    spacing: tuple[float, float] | None = None
    #: A 3 × 3 matrix from (column, row, 1) to RAS millimeters.
    placement: Array | None = None
    #: The file says that identifying text is burned into the pixels.
    annotated: bool = False

    @property
    def image(self) -> Array:
        """The pixels, as a masked array if any are fully transparent."""
        if self.alpha is None or self.alpha.all():
            return self.pixels
        hidden = self.alpha == 0
        if self.pixels.ndim == 3:
            hidden = np.repeat(hidden[..., None], 3, axis=2)
        return np.ma.array(self.pixels, mask=hidden)


class Pages(NamedTuple):
    """What a reader knows from the header: how many pages there are, and how to decode one."""

    total: int
    read: Callable[[int], Picture]


EXPOSURE_TAGS = ("ExposureTime", "FNumber", "PhotographicSensitivity", "ExposureBiasValue")


def from_samples(
    samples: Array, *, orientation: int = 1, maximum: int | None = None, **facts: Any
) -> Picture:
    """Build a picture from ``(rows, cols, n)`` samples: gray or RGB, then alpha if n is even.

    `orientation` is the EXIF and TIFF code. `maximum` is the largest value the file can hold.
    """
    if 5 <= orientation <= 8:
        samples = samples.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        samples = samples[::-1]
    if orientation in (2, 3, 6, 7):
        samples = samples[:, ::-1]
    count = samples.shape[2]
    pixels = samples[..., :3] if count > 2 else samples[..., 0]
    white = None
    if maximum is not None and maximum != (full := int(np.iinfo(pixels.dtype).max)):
        # Stretching by a fraction would put the levels on an uneven grid and change entropies.
        if full % maximum == 0 and full == 255:
            pixels = pixels * pixels.dtype.type(full // maximum)
        elif pixels.ndim == 3:
            pixels = pixels / np.float32(maximum)
        else:
            white = maximum
    return Picture(pixels, None if count % 2 else samples[..., -1], white, **facts)
