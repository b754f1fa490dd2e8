"""The image model: a file holds series, and a series holds planes along named axes.

A reader is one module of `texgauge.io.readers` with ``open_series(path, resources)``, which reads
only the header and returns a list of `Series`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from texgauge.core.types import Array
from texgauge.io.picture import Picture, from_samples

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
