"""Jobs that work on one page in tiles, so that a slide streams, resumes and is shared out."""

import hashlib
from abc import abstractmethod
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from texgauge.batch.engine import Job
from texgauge.core.types import Array, Box
from texgauge.io.files import ImageFile, open_cached
from texgauge.io.loader import Page
from texgauge.io.masks.regions import Region


class Tile(NamedTuple):
    box: Box
    #: The part of the mask that lies in the box, in a box of its own; `None` for no mask.
    region: Region | None = None

    @classmethod
    def within(cls, box: Box, region: Region) -> "Tile | None":
        """Return the tile of a box, or `None` if the region has no pixel in it."""
        if region.inside is None:
            return cls(box)
        both = [
            slice(max(a.start, b.start), min(a.stop, b.stop))
            for a, b in zip(box, region.box, strict=True)
        ]
        if any(part.start >= part.stop for part in both):
            return None
        inside = region.inside[_relative(tuple(both), region.box)]
        return cls(box, Region(None, tuple(both), inside)) if inside.any() else None

    @property
    def inside(self) -> Array | None:
        if self.region is None:
            return None
        inside = np.zeros([part.stop - part.start for part in self.box], bool)
        inside[_relative(self.region.box, self.box)] = self.region.inside
        return inside


@dataclass(frozen=True, kw_only=True)
class TileJob(Job[Tile, list[Array]]):
    path: str
    page: int
    #: The file's `stamp`, and a text that states the settings.
    state: object
    settings: str

    @abstractmethod
    def process(self, page: Page, tile: Tile) -> list[Array]: ...

    def __call__(self, tile: Tile) -> list[Array]:
        file = open_cached(self.path, ImageFile, self.state)
        return self.process(file.cached(self.page, partial(Page.read, file, self.page)), tile)

    def key(self, tile: Tile) -> str:
        inside = tile.inside
        mask = inside is not None and hashlib.sha256(np.packbits(inside).tobytes()).hexdigest()
        return ascii((type(self).__name__, self.page, self.state, self.settings, tile.box, mask))


def _relative(box: Box, outer: Box) -> Box:
    spans = zip(box, outer, strict=True)
    return tuple(slice(own.start - around.start, own.stop - around.start) for own, around in spans)
