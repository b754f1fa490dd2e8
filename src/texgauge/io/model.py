"""Lengths and directions, as files state them.

One plane of an image file: its values, and what the file says of them.

The image model: a file holds series, and a series holds planes along named axes.

A reader is one module of `texgauge.io.readers` with ``open_series(path, resources)``, which reads
only the header and returns a list of `Series`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.errors import SettingError
from texgauge.core.types import Array, Spacing
from texgauge.core.validation import without

#: From DICOM's and ITK's left, posterior and superior to right, anterior and superior.
TO_RAS = np.array([-1, -1, 1])


def stated_length(size: float | None, unit: float = 1.0) -> float | None:
    """In millimeters, from a size in `unit` millimeters, without the noise of a file's floats."""
    return float(f"{abs(size) * unit:.7g}") if size and math.isfinite(size) else None


def as_spacing(rows: float | None, cols: float | None) -> Spacing | None:
    """The size of a pixel, if both its sides are known."""
    return (rows, cols) if rows and cols else None


def normal_of(placement: Array) -> Array:
    """The unit vector at right angles to a plane; see `Series.placement`."""
    normal = np.cross(placement[:, 0], placement[:, 1])
    return np.asarray(normal / (np.linalg.norm(normal) or 1))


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


TIME, CHANNEL, SLICE, UNNAMED = "time", "channel", "slice", "unnamed"


class Place(NamedTuple):
    """Where a plane lies along each axis; `None` for an axis that its series lacks."""

    time: int | None = None
    channel: int | None = None
    slice: int | None = None
    unnamed: int | None = None


class Segment(NamedTuple):
    """A named region of a segmentation: where one channel has a value. Segments may overlap."""

    name: str
    channel: int
    value: int


class Contour(NamedTuple):
    """A closed polygon of a named region, as ``(n, 3)`` RAS millimeters in a frame of reference."""

    name: str
    frame: str | None
    points: Array


@dataclass(frozen=True)
class Series:
    """Planes that belong together, numbered from 0 in the file's order."""

    #: Decodes one plane.
    read: Callable[[int], Picture]
    #: Names and lengths, the slowest first. A name may occur more than once.
    axes: Sequence[tuple[str, int]] = ()
    #: If the file holds only some planes, or in another order: the flat index of each on `axes`.
    present: Sequence[int] | None = None
    name: str | None = None
    channels: Sequence[str | None] = ()
    #: In millimeters.
    slice_spacing: float | None = None
    #: For a plane, a 3 × 3 matrix from (column, row, 1) to RAS millimeters, if the file has one.
    placement: Callable[[int], Array | None] = lambda number: None
    #: The frame of reference that placements are in, where the format names it.
    frame: str | None = None
    #: Of every plane, if the header states one for all.
    plane_shape: tuple[int, ...] = ()
    #: If each plane is a file: its name.
    files: Sequence[str] = ()
    #: What a segmentation marks; or a structure set, which has no planes to read.
    segments: Sequence[Segment] = ()
    contours: Sequence[Contour] = ()
    #: The same data as planes in the order of storage, if these are put together in another way.
    as_stored: "Series | None" = None

    def __len__(self) -> int:
        whole = math.prod(length for _, length in self.axes)
        return whole if self.present is None else len(self.present)

    def length(self, axis: str) -> int:
        """1 for an axis that the series lacks."""
        return math.prod(length for name, length in self.axes if name == axis)

    def place(self, number: int) -> Place:
        flat = number if self.present is None else self.present[number]
        found: dict[str, int] = {}
        strides: dict[str, int] = {}
        for name, length in reversed(self.axes):
            flat, index = divmod(flat, length)
            if length > 1:
                found[name] = found.get(name, 0) + index * strides.setdefault(name, 1)
                strides[name] *= length
        return Place(**found)

    def channel_name(self, number: int) -> str:
        """Its name in the file, if it has one of its own, and else its number."""
        name = self.channels[number] if number < len(self.channels) else None
        return name if name and self.channels.count(name) == 1 else str(number)


def distinct(names: Sequence[str]) -> list[str]:
    """Names that occur more than once get their place, from 1."""
    return [f"{n} ({at})" if names.count(n) > 1 else n for at, n in enumerate(names, 1)]


def with_photographs(series: Series) -> Series:
    """Join channels that are named R, G and B, or red, green and blue in that order."""
    names = [(name or "").casefold() for name in series.channels]
    if names != ["red", "green", "blue"] and sorted(names) != ["b", "g", "r"]:
        return series
    planes: dict[Place, dict[str, int]] = {}
    for number in range(len(series)):
        place = series.place(number)
        planes.setdefault(place._replace(channel=None), {})[names[place.channel or 0][0]] = number
    if any(len(own) != 3 for own in planes.values()):  # the other colors are in other files
        return series
    triples = [[own[color] for color in "rgb"] for own in planes.values()]
    axes = [(name, series.length(name)) for name in (UNNAMED, TIME, SLICE)]
    lengths = [length for _, length in axes]
    spots = [(place.unnamed or 0, place.time or 0, place.slice or 0) for place in planes]

    def read(number: int) -> Picture:
        first, *others = map(series.read, triples[number])
        samples = np.dstack([first.pixels, *(other.pixels for other in others)])
        color = from_samples(samples, maximum=first.white)
        return replace(first, pixels=color.pixels, white=None, shown=None, codes=None)

    return replace(
        series,
        read=read,
        axes=axes,
        present=[int(np.ravel_multi_index(spot, lengths)) for spot in spots],
        channels=(),
        placement=lambda number: series.placement(triples[number][0]),
        as_stored=series,
    )
