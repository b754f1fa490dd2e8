"""The interface of a detector of local defects, and the zones of a region.

A detector is fitted to good samples, and then maps how strongly each place of an image responds.
`calibrated` learns how strong the responses get on good parts, and turns them into a score and a
heat map. It does so for each *zone* separately: edges and shadows are normal in the bands along a
part's rim, but not in its middle.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.scene import Scene

#: The share of a side that each band takes. A zone is a band of rows crossed with one of columns.
BAND_SHARES = 2 * np.diff([0, *params.ZONE_BANDS, 0.5])
ZONES: int = len(BAND_SHARES) ** 2

_STANDARD_PIXELS = 100 * 100


class ResponseMap(NamedTuple):
    """A detector's responses at one scale, on a grid of cells from the top left of the surface."""

    #: ``(channels, rows, cols)`` float32. A response is at least 0, and a missing one is negative.
    responses: Array
    #: The zone of each cell, from `zone_map`.
    zones: Array
    #: The height and width of a cell, in pixels.
    side: tuple[float, float]
    #: The radius of a response's receptive field, in pixels.
    radius: float


@dataclass(frozen=True, eq=False)
class Detector(ABC):
    """A detector of local defects.

    Its fields are its settings, and go into the reference file with the arrays in `learned`.
    """

    NAME: ClassVar[str]
    #: The kind of defect that each channel of its responses finds.
    LABELS: ClassVar[tuple[str, ...]]
    #: It has at most this many levels and zones.
    LEVELS: ClassVar[int] = 1
    ZONES: ClassVar[int] = 1
    #: Its statistic is the mean of this many highest z-scores, since a real defect shows in several
    #: channels and chance in only one.
    TOP_K: ClassVar[int]
    #: The local test adds the z-score of its statistic with this weight.
    WEIGHT: ClassVar[float] = 1.0
    #: The heat map gives it this share of that weight.
    HEAT_SHARE: ClassVar[float] = 1.0
    #: Lower z-scores count as this.
    Z_FLOOR: ClassVar[float] = -math.inf
    #: Whether it is too slow to run again for each mark that is drawn into a sample.
    SLOW: ClassVar[bool] = False

    learned: Mapping[str, Array] = field(default_factory=dict, kw_only=True, repr=False)

    def summarize(self, scene: Scene) -> list[Array]:
        """Return what `fit` needs of one good sample. It must be small even for a large image."""
        return []

    def fit(self, summaries: Sequence[list[Array]]) -> Self:
        """Return a copy that has learned from these samples."""
        return self

    @abstractmethod
    def scan(self, scene: Scene) -> list[ResponseMap]:
        """Return the responses on each level, finest first.

        A change of exposure or contrast should leave them nearly alone.
        """

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of levels, channels and zones."""
        return self.LEVELS, len(self.LABELS), self.ZONES

    @property
    def settings(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "learned"}


def expected_maximum(pixels: float) -> float:
    """Return the largest of this many normal values, relative to the largest of 100 × 100.

    By extreme value theory it grows as √(2 ln n). Responses are divided by it, so that chance does
    not count against large parts.
    """
    return math.sqrt(math.log(2 + pixels) / math.log(_STANDARD_PIXELS))


def zone_map(inside: Array) -> Array:
    """Return the zone of each cell of a region. The result may be cached; do not change it."""
    return _rectangle_zones(inside.shape) if inside.all() else _region_zones(inside)


@lru_cache(maxsize=32)
def _rectangle_zones(shape: tuple[int, ...]) -> Array:
    return _region_zones(np.ones(shape, bool))


def _region_zones(inside: Array) -> Array:
    return np.ascontiguousarray(_bands(inside.T).T * len(BAND_SHARES) + _bands(inside), np.uint8)


def _bands(inside: Array) -> Array:
    """Return the band of each cell, by its distance along its row to the end of the region."""
    width = inside.shape[1]
    cols = np.arange(width)
    left, right = (
        cols - np.maximum.accumulate(np.where(mask, -1, cols), axis=1)
        for mask in (inside, inside[:, ::-1])
    )
    shares = (np.minimum(left, right[:, ::-1]) - 0.5) / width
    return np.asarray(np.searchsorted(params.ZONE_BANDS, shares))
