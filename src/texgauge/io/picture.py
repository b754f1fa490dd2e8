"""One plane of an image file: its values, and what the file says of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from texgauge.core.arrays import without
from texgauge.core.errors import SettingError
from texgauge.core.types import Array

EXPOSURE_TAGS = ("ExposureTime", "FNumber", "PhotographicSensitivity", "ExposureBiasValue")


@dataclass(frozen=True)
class Picture:
    """Upright pixels, ``(rows, cols)`` or ``(rows, cols, 3)``, and what the file says of them."""

    pixels: Array
    alpha: Array | None = None
    #: The value of white where it is not the type's maximum, as in 12-bit gray data.
    white: int | None = None
    icc: bytes | None = None
    #: A profile of the color space that the file declares in another way than by `icc`.
    space: bytes | None = None
    #: Exposure settings under their EXIF names, such as ``ExposureTime``.
    exif: Mapping[str, Any] = field(default_factory=dict)
    #: Stored with JPEG compression.
    lossy: bool = False
    #: Millimeters between rows and between columns.
    spacing: tuple[float, float] | None = None
    #: The file says that identifying text is burned into the pixels.
    annotated: bool = False
    #: Where the file says there is no specimen, and its word for that, such as ``padding``.
    excluded: Array | None = None
    exclusion: str = ""
    #: The four samples may be unrelated channels, though they are tagged as color and alpha.
    doubtful: bool = False
    #: What a mask in this file means, if not `pixels`: the values behind a palette or an inversion.
    codes: Array | None = None
    #: The color of index 0, if `pixels` came through a palette.
    first_color: Array | None = None
    #: The plane on a screen, if a display table or undeclared alpha makes that another picture.
    shown: Callable[[], "Picture"] | None = None

    @property
    def hidden(self) -> Array | None:
        """Where the picture is fully transparent, or not the specimen."""
        if self.alpha is None:
            return self.excluded
        return np.asarray(
            self.alpha == 0 if self.excluded is None else self.excluded | (self.alpha == 0)
        )

    @property
    def image(self) -> Array:
        """The pixels, as a masked array if any are `hidden`."""
        if self.doubtful:
            raise SettingError(
                "its four planes are tagged RGBA, and may be four markers or a photograph; choose "
                "with --channel (channel= in Python): each or a number for markers, gray for a "
                "photograph. For color work, save a photograph as RGB"
            )
        return without(self.pixels, self.hidden)


def from_samples(
    samples: Array,
    *,
    orientation: int = 1,
    maximum: int | None = None,
    doubtful: bool = False,
    **facts: Any,
) -> Picture:
    """Build a picture from ``(rows, cols, n)`` samples: gray or RGB, then alpha if n is even.

    `orientation` is the EXIF and TIFF code. `maximum` is the largest value the file can hold.
    `doubtful` says that the format's writers tag any four planes as RGBA.
    """
    samples = _upright(samples, orientation)
    for name in ("excluded", "codes"):
        if facts.get(name) is not None:
            facts[name] = _upright(facts[name], orientation)
    if 5 <= orientation <= 8 and facts.get("spacing"):
        facts["spacing"] = facts["spacing"][::-1]
    count = samples.shape[2]
    pixels = samples[..., :3] if count > 2 else samples[..., 0]
    alpha = None if count % 2 else samples[..., -1]
    doubtful = doubtful and count == 4 and not _is_opacity(samples[..., 3], maximum)
    white = None
    if maximum is not None and maximum != (full := int(np.iinfo(pixels.dtype).max)):
        # Stretching by a fraction would put the levels on an uneven grid and change entropies.
        if full % maximum == 0 and full == 255:
            pixels = pixels * pixels.dtype.type(full // maximum)
        elif pixels.ndim == 3:
            pixels = pixels / np.float32(maximum)
        else:
            white = maximum
    return Picture(pixels, alpha, white, doubtful=doubtful, **facts)


def _upright(plane: Array, orientation: int) -> Array:
    if 5 <= orientation <= 8:
        plane = plane.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        plane = plane[::-1]
    return plane[:, ::-1] if orientation in (2, 3, 6, 7) else plane


def _is_opacity(plane: Array, maximum: int | None) -> bool:
    """Whether a plane is opaque or clear but for edges, as no marker is."""
    full = maximum or (np.iinfo(plane.dtype).max if plane.dtype.kind in "ui" else 1)
    opaque = np.count_nonzero(plane == full)
    return bool(opaque > 3 * (np.count_nonzero(plane) - opaque))
