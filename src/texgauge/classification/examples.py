"""Read the images and regions to train on, and reduce each to the numbers that training needs."""

import math
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from texgauge.batch.engine import CRASHED, Job, pack_arrays, unpack_arrays
from texgauge.batch.pages import input_stamp
from texgauge.classification.reading import Reading
from texgauge.classification.segmenting import WINDOWS, Cells
from texgauge.classification.subjects import Likeness
from texgauge.core.color import ColorImage, Crop, quantize
from texgauge.core.errors import BadMaskError, SettingError, UnreadableError
from texgauge.core.regions import area_means
from texgauge.core.types import Array
from texgauge.descriptors.material import OWN, Material
from texgauge.io.canvas import Canvas
from texgauge.io.discovery import Entry, mask_of
from texgauge.io.loader import LoadOptions, Page, pages_of
from texgauge.io.masks.regions import Region

#: Four corners of an example, each with this share of its sides, show how its class varies.
_CORNER = 0.6
#: An example gives about this many windows of each size at most, from this many tiles.
_WINDOWS, _TILES, _TILE = 300, 8, 512
_PICTURE = 96
_FAULTS = (OSError, UnreadableError, BadMaskError, SettingError)


class Source(NamedTuple):
    """A file, or an array with a name for messages."""

    entry: Entry
    array: Array | None = None
    #: Whether its windows are wanted, for segmenting. A few dozen images a class are enough.
    with_windows: bool = True


class Example(NamedTuple):
    """An image or a region. All but the first fields are empty if it has a `problem`."""

    page: int
    region: str
    category: str
    problem: str = ""
    #: Its signature, and then those of its corners.
    signatures: Array = np.empty(0)
    thumbnail: Array = np.empty(0)
    edges: Array = np.empty(0)
    picture: Array = np.empty(0)
    #: The share of it that looks like bare glass.
    glass: float = 0.0
    #: The signatures of some windows, each behind its size.
    windows: Array = np.empty((0, 1 + OWN))


@dataclass(frozen=True)
class _SourceJob(Job[Source, Any]):
    reading: Reading
    loading: LoadOptions

    def regions(self, source: Source) -> Iterator[tuple[Page, Canvas, Region]]:
        given = source.entry.path if source.array is None else source.array
        with closing(pages_of(given, self.loading)) as pages:
            for page in pages:
                for found in self.reading.regions(page, mask_of(source.entry), self.loading):
                    yield page, *found

    def key(self, source: Source) -> str | None:
        entry = source.entry
        state = self, entry.path, input_stamp(entry), source.with_windows
        return None if source.array is not None else ascii(state)


class Survey(_SourceJob):
    """Gives for each region its pixel size, and the `Reading.extent` of its values."""

    def __call__(self, source: Source) -> list[Array]:
        rows = []
        with suppress(*_FAULTS):  # Describing the file will name the fault.
            for page, canvas, region in self.regions(source):
                size = max(page.header.spacing or [np.nan])
                rows.append([size, *self.reading.extent(page, canvas, region)])
        return [np.reshape(rows, (-1, 4))]

    def crashed(self, source: Source) -> list[Array]:
        return [np.empty((0, 4))]


@dataclass(frozen=True)
class Describe(_SourceJob):
    """Gives the examples of a source."""

    descriptor: Material

    def __call__(self, source: Source) -> list[Example]:
        examples = []
        try:
            for page, canvas, region in self.regions(source):
                example = Example(page.number, region.name or "", region.category or "")
                if region.problem:
                    examples.append(example._replace(problem=region.problem))
                    continue
                image = self.reading.image(page, canvas, region.box, region.inside)
                examples.append(self._described(example, image, source.with_windows))
        except _FAULTS as error:
            return [Example(0, "", "", str(error).replace(source.entry.path, source.entry.name))]
        return examples

    def crashed(self, source: Source) -> list[Example]:
        return [Example(0, "", "", CRASHED)]

    def encode(self, examples: Sequence[Example]) -> bytes | None:
        if any(example.problem for example in examples):
            return None
        return pack_arrays(field for example in examples for field in example)

    def decode(self, data: bytes) -> list[Example]:
        fields: list[Any] = [array if array.ndim else array.item() for array in unpack_arrays(data)]
        count = len(Example._fields)
        return [Example(*fields[start : start + count]) for start in range(0, len(fields), count)]

    def _described(self, example: Example, image: ColorImage, with_windows: bool) -> Example:
        try:
            signatures = [self.descriptor.signature(image)]
        except ValueError as error:
            return example._replace(problem=str(error))
        shape = image.pixels.shape[:2]
        sides = (
            (slice(math.ceil(_CORNER * n)), slice(int((1 - _CORNER) * n), None)) for n in shape
        )
        for box in product(*sides):
            try:
                signatures.append(self.descriptor.signature(Crop(image, box)))
            except ValueError:  # The corner holds too little of the region.
                signatures.append(signatures[0])
        middle = Crop(image, tuple(slice(max(n - _TILE, 0) // 2, (n + _TILE) // 2) for n in shape))
        colors = np.nan_to_num(middle.srgb(), nan=1).clip(0, 1).transpose(2, 0, 1)
        small = [
            math.ceil(side * min(_PICTURE / max(colors.shape), 1)) for side in colors.shape[1:]
        ]
        likeness = Likeness.of(image)
        return example._replace(
            signatures=np.array(signatures),
            thumbnail=likeness.thumbnail,
            edges=likeness.edges,
            picture=quantize(area_means(colors, (3, *small)).transpose(1, 2, 0)),
            glass=Cells.of(middle, 8).glass_share,
            windows=_some_windows(image) if with_windows else example.windows,
        )


def _some_windows(image: ColorImage) -> Array:
    rng, found = np.random.default_rng(0), [np.empty((0, 1 + OWN), np.float32)]
    boxes = product(
        *([slice(at, at + _TILE) for at in range(0, n, _TILE)] for n in image.pixels.shape[:2])
    )
    tiles = [Crop(image, box) for box in boxes if image.inside is None or image.inside[box].any()]
    tiles = [tiles[at] for at in rng.permutation(len(tiles))[:_TILES]]
    for window in WINDOWS:
        own = np.concatenate([Cells.of(tile, 8).sample(window, _WINDOWS) for tile in tiles])
        own = rng.permutation(own)[:_WINDOWS]
        found.append(np.c_[np.full(len(own), window), own].astype(np.float32))
    return np.concatenate(found)
