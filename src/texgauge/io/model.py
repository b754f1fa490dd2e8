"""The image model: a file holds series, and a series holds planes along named axes.

A reader is a module of `texgauge.io.readers` with ``open_series(path, resources)``, which reads
only the header and returns a list of `Series`. A series decodes each plane to a `Picture`.
"""

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.errors import SettingError
from texgauge.core.types import Array, Box, Spacing
from texgauge.core.validation import mask_pixels

#: The signs that convert LPS coordinates (left, posterior, superior; DICOM and ITK) to RAS.
TO_RAS = np.array([-1, -1, 1])

EXPOSURE_TAGS = ("ExposureTime", "FNumber", "PhotographicSensitivity", "ExposureBiasValue")

TIME, CHANNEL, SLICE, UNNAMED = "time", "channel", "slice", "unnamed"

#: The millimeters in a unit of length, by the names that files give it, in lower case.
MILLIMETERS = {
    **dict.fromkeys(("µm", "μm", "um", r"\u00b5m", "micron", "microns"), 1e-3),
    **dict.fromkeys(("å", r"\u00c5", "angstrom", "angstroms"), 1e-7),
    **dict.fromkeys(("in", "inch", "inches"), 25.4),
    "pm": 1e-9,
    "nm": 1e-6,
    "mm": 1.0,
    "cm": 10.0,
    "dm": 100.0,
    "m": 1e3,
    **{
        prefix + word: size
        for prefix, size in {"nano": 1e-6, "micro": 1e-3, "milli": 1, "centi": 10, "": 1e3}.items()
        for word in ("meter", "meters", "metre", "metres")
    },
}


def stated_length(size: float | None, unit: float = 1.0) -> float | None:
    """Convert a size in units of `unit` millimeters to millimeters, or None if it is unknown.

    Rounding to seven digits removes the noise of a file's single-precision floats.
    """
    return float(f"{abs(size) * unit:.7g}") if size and math.isfinite(size) else None


def as_spacing(rows: float | None, cols: float | None) -> Spacing | None:
    """Return the size of a pixel, or None unless both its sides are known."""
    return (rows, cols) if rows and cols else None


def maximum_of(samples: Array, bits: int) -> int | None:
    """Return the largest value of a stated bit depth, or None if the samples cannot have it."""
    fits = samples.dtype.kind == "u" and 0 < bits <= 8 * samples.itemsize
    return int(2**bits - 1) if fits else None


def normal_of(placement: Array) -> Array:
    """Return the unit normal of a plane, given its `Series.placement`."""
    normal = np.cross(placement[:, 0], placement[:, 1])
    return np.asarray(normal / (np.linalg.norm(normal) or 1))


@dataclass(frozen=True)
class Picture:
    """One decoded plane, upright, as ``(rows, cols)`` or ``(rows, cols, 3)``, with its metadata."""

    pixels: Array
    alpha: Array | None = None
    #: The value of white where it is not the type's maximum, as in 12-bit gray data.
    white: int | None = None
    icc: bytes | None = None
    #: An ICC profile for a color space that the file declares without embedding one.
    space: bytes | None = None
    #: Exposure settings under their EXIF names, such as ``ExposureTime``.
    exif: Mapping[str, Any] = field(default_factory=dict)
    #: Whether the pixels were stored with JPEG compression.
    lossy: bool = False
    #: Millimeters between rows and between columns.
    spacing: Spacing | None = None
    #: The file says that identifying text is burned into the pixels.
    annotated: bool = False
    #: The pixels that the file marks as not part of the specimen, and why, such as ``padding``.
    excluded: Array | None = None
    exclusion: str = ""
    #: The four samples may be unrelated channels, though they are tagged as color and alpha.
    ambiguous_alpha: bool = False
    #: The stored values behind a palette or an inversion, where a mask should be read from those.
    codes: Array | None = None
    #: The color of index 0, if `pixels` came through a palette.
    first_color: Array | None = None

    @property
    def hidden(self) -> Array | None:
        """The pixels that are fully transparent or `excluded`, if the file marks any."""
        if self.alpha is None:
            return self.excluded
        return np.asarray(
            self.alpha == 0 if self.excluded is None else self.excluded | (self.alpha == 0)
        )

    @property
    def image(self) -> Array:
        """The pixels, as a masked array if any are `hidden`."""
        if self.ambiguous_alpha:
            raise SettingError(
                "its four planes are tagged RGBA, and may be four markers or a photograph; choose "
                "with --channel (channel= in Python): each or a number for markers, gray for a "
                "photograph. For color work, save a photograph as RGB"
            )
        return mask_pixels(self.pixels, self.hidden)

    def cropped(self, box: Box) -> "Picture":
        arrays = {name: getattr(self, name) for name in ("pixels", "alpha", "excluded", "codes")}
        return replace(self, **{name: x[box] for name, x in arrays.items() if x is not None})


class Level(NamedTuple):
    """A plane at one resolution, of which a box can be decoded without the rest."""

    shape: tuple[int, ...]
    read: Callable[[Box], Picture]


def from_samples(
    samples: Array,
    *,
    orientation: int = 1,
    maximum: int | None = None,
    ambiguous_alpha: bool = False,
    **metadata: Any,
) -> Picture:
    """Build a picture from ``(rows, cols, n)`` samples: gray or RGB, then alpha if n is even.

    `orientation` is the EXIF and TIFF code. `maximum` is the largest value the file can hold.
    `ambiguous_alpha` says that the format's writers tag any four planes as RGBA. `metadata` holds
    other fields of `Picture`.
    """
    samples = _upright(samples, orientation)
    for name in ("excluded", "codes"):
        if metadata.get(name) is not None:
            metadata[name] = _upright(metadata[name], orientation)
    if 5 <= orientation <= 8 and metadata.get("spacing"):
        metadata["spacing"] = metadata["spacing"][::-1]
    channels = samples.shape[2]
    pixels = samples[..., :3] if channels > 2 else samples[..., 0]
    alpha = None if channels % 2 else samples[..., -1]
    ambiguous_alpha = (
        ambiguous_alpha and channels == 4 and not _is_opacity(samples[..., 3], maximum)
    )
    white = None
    if maximum is not None and maximum != (full := int(np.iinfo(pixels.dtype).max)):
        # Stretching by a fraction would put the levels on an uneven grid and change entropies.
        if full % maximum == 0 and full == 255:
            pixels = pixels * pixels.dtype.type(full // maximum)
        elif pixels.ndim == 3:
            pixels = pixels / np.float32(maximum)
        else:
            white = maximum
    return Picture(pixels, alpha, white, ambiguous_alpha=ambiguous_alpha, **metadata)


def _upright(plane: Array, orientation: int) -> Array:
    """Undo the rotation and the flips that an EXIF orientation code describes."""
    if 5 <= orientation <= 8:
        plane = plane.swapaxes(0, 1)
    if orientation in (3, 4, 7, 8):
        plane = plane[::-1]
    return plane[:, ::-1] if orientation in (2, 3, 6, 7) else plane


def _is_opacity(plane: Array, maximum: int | None) -> bool:
    """Return whether a plane is fully opaque or clear but for edges, as no stain channel is."""
    full = maximum or (np.iinfo(plane.dtype).max if plane.dtype.kind in "ui" else 1)
    opaque = np.count_nonzero(plane == full)
    return bool(opaque > 3 * (np.count_nonzero(plane) - opaque))


class Place(NamedTuple):
    """The index of a plane along each axis, or None for an axis that its series lacks."""

    time: int | None = None
    channel: int | None = None
    slice: int | None = None
    unnamed: int | None = None


class Segment(NamedTuple):
    """A named region of a segmentation: where one channel has a value. Segments may overlap."""

    name: str
    channel: int
    value: int
    #: The number that the file gives it, if that is not `value`.
    number: int | None = None
    category: str | None = None


class Contour(NamedTuple):
    """A closed polygon of a named region."""

    name: str
    #: The frames of reference that it may be in. There are none if the file names none.
    frames: frozenset[str]
    #: Its ``(n, 3)`` RAS millimeters. There are none if it is damaged.
    points: Array
    category: str | None = None
    #: The file says that a pixel is inside if an odd number of contours hold it.
    xor: bool = False


@dataclass(frozen=True)
class Series:
    """Planes that belong together, numbered from 0 in the file's order."""

    #: Decodes one plane.
    read: Callable[[int], Picture]
    #: The name and length of each axis, the slowest first. A name may occur more than once.
    axes: Sequence[tuple[str, int]] = ()
    #: If the file holds only some planes, or in another order: the flat index of each on `axes`.
    present: Sequence[int] | None = None
    name: str | None = None
    channels: Sequence[str | None] = ()
    #: Why its planes cannot be sorted into volumes, though each can be read.
    volume_problem: str = ""
    #: The distance between slices, in millimeters.
    slice_spacing: float | None = None
    #: For a plane, a 3 × 3 matrix from (column, row, 1) to RAS millimeters, if the file has one.
    placement: Callable[[int], Array | None] = lambda number: None
    #: The frame of reference that placements are in, where the format names it.
    frame: str | None = None
    #: The shape of every plane, if the header states one for all.
    plane_shape: tuple[int, ...] = ()
    #: The file name of each plane, if each is a file.
    files: Sequence[str] = ()
    #: The SOP instance UID of each plane of a DICOM image.
    instances: Sequence[str | None] = ()
    #: The regions of a segmentation.
    segments: Sequence[Segment] = ()
    #: For each plane of a DICOM segmentation, the SOP instance UID and the frame from 0 of the
    #: image that it was drawn on, each as far as it is stated.
    drawn_on: Sequence[tuple[str | None, int | None]] = ()
    #: The outlines of a structure set, which has no planes to read.
    contours: Sequence[Contour] = ()
    #: For a plane that is stored in tiles, its levels, from the full resolution on.
    levels: Callable[[int], Sequence[Level]] = lambda number: ()

    def __len__(self) -> int:
        total = math.prod(length for _, length in self.axes)
        return total if self.present is None else len(self.present)

    def length(self, axis: str) -> int:
        """Return the length of an axis, which is 1 if the series lacks it."""
        return math.prod(length for name, length in self.axes if name == axis)

    def place(self, number: int) -> Place:
        """Return the indices of a plane. Axes that share a name count as one."""
        flat = number if self.present is None else self.present[number]
        indices: dict[str, int] = {}
        strides: dict[str, int] = {}
        for name, length in reversed(self.axes):
            flat, index = divmod(flat, length)
            if length > 1:
                indices[name] = indices.get(name, 0) + index * strides.setdefault(name, 1)
                strides[name] *= length
        return Place(**indices)

    def channel_name(self, number: int) -> str:
        """Return a channel's name if the file gives it a unique one, and else its number."""
        name = self.channels[number] if number < len(self.channels) else None
        return name if name and self.channels.count(name) == 1 else str(number)


def distinct(names: Sequence[str]) -> list[str]:
    """Make names unique, by adding its position from 1 to each that occurs more than once."""
    counts = Counter(names)
    return [
        f"{name} ({position})" if counts[name] > 1 else name
        for position, name in enumerate(names, 1)
    ]


def without_position(name: str) -> str:
    """Return a name without what `distinct` has added to it."""
    return re.sub(r" \(\d+\)$", "", name)


def join_rgb_channels(series: Series) -> Series:
    """Join channels that are named R, G and B, or red, green and blue in that order."""
    names = [(name or "").casefold() for name in series.channels]
    if names != ["red", "green", "blue"] and sorted(names) != ["b", "g", "r"]:
        return series
    planes: dict[Place, dict[str, int]] = {}
    for number in range(len(series)):
        place = series.place(number)
        initial = names[place.channel or 0][0]
        planes.setdefault(place._replace(channel=None), {})[initial] = number
    if any(len(by_color) != 3 for by_color in planes.values()):  # Some are in other files.
        return series
    triples = [[by_color[color] for color in "rgb"] for by_color in planes.values()]
    axes = [(name, series.length(name)) for name in (UNNAMED, TIME, SLICE)]
    lengths = [length for _, length in axes]
    positions = [(place.unnamed or 0, place.time or 0, place.slice or 0) for place in planes]

    def joined(red: Picture, *others: Picture) -> Picture:
        samples = np.dstack([red.pixels, *(other.pixels for other in others)])
        color = from_samples(samples, maximum=red.white)
        return replace(red, pixels=color.pixels, white=None, codes=None)

    def level(*colors: Level) -> Level:
        return Level(colors[0].shape, lambda box: joined(*(own.read(box) for own in colors)))

    return replace(
        series,
        read=lambda number: joined(*map(series.read, triples[number])),
        levels=lambda number: [*map(level, *map(series.levels, triples[number]))],
        axes=axes,
        present=[int(np.ravel_multi_index(position, lengths)) for position in positions],
        channels=(),
        placement=lambda number: series.placement(triples[number][0]),
    )
