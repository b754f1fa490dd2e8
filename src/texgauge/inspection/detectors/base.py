"""What a detector of local defects is: it is fitted to samples, and then maps an image.

A detector only says how strongly each place responds. `calibrated.Calibrated` learns how strong
that gets on good parts, and turns it into a score and a heat map.

A bounded number of an image's patches, or of any rows, to learn from.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import lru_cache
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from texgauge.core.color import ColorImage
from texgauge.core.pyramid import halved
from texgauge.core.types import Array

_LARGEST_CELL = 256
_CELLS = 512  # at most, along a heat map's side
_SMALLEST = 12  # pixels across a level of the pyramid
_USUAL_PIXELS = 100 * 100


class Scene:
    """A surface, with its pyramid of 2 × 2 means in CIELAB, which all detectors share."""

    def __init__(self, image: ColorImage, planes: Array) -> None:
        self.image = image
        #: ``(3, rows, cols)`` float32 for each level, NaN outside the region.
        self.pyramid = [planes]
        while min(self.pyramid[-1].shape[1:]) >= 2 * _SMALLEST:
            self.pyramid.append(halved(self.pyramid[-1]))
        self.shape = rows, cols = planes.shape[1:]
        wanted = 1 << (-(-max(rows, cols) // _CELLS) - 1).bit_length()
        #: The side of the heat map's cells in pixels, and how many there are.
        self.cell = min(max(4, wanted), _LARGEST_CELL)
        self.cells = -(-rows // self.cell), -(-cols // self.cell)


class Level(NamedTuple):
    """A detector's responses at one scale, on a grid of cells from the top left of the surface."""

    #: ``(channels, rows, cols)`` float32: at least 0, or negative where there is none.
    responses: Array
    #: The zone of each cell; see `zones`.
    zones: Array
    #: The height and width of a cell, in pixels.
    side: tuple[float, float]
    #: From how many pixels away something can raise a response.
    reach: float


@dataclass(frozen=True, eq=False)
class Detector(ABC):
    """Its fields are its settings, and go into the reference file with what it has `learned`."""

    NAME: ClassVar[str]
    #: What each channel of its responses finds, and the most levels and zones that it has.
    FINDS: ClassVar[tuple[str, ...]]
    LEVELS: ClassVar[int] = 1
    ZONES: ClassVar[int] = 1
    #: Its statistic is the mean surprise of this many channels: a real defect shows in several,
    #: and chance in one.
    AGREEING: ClassVar[int]
    #: Its say in the local test: `WEIGHT` times the deviations by which it is above `DOUBT`.
    WEIGHT: ClassVar[float] = 1.0
    DOUBT: ClassVar[float] = -math.inf
    #: Too slow to be run again for each fault that is drawn into a sample.
    SLOW: ClassVar[bool] = False

    learned: Mapping[str, Array] = field(default_factory=dict, kw_only=True, repr=False)

    def note(self, scene: Scene) -> list[Array]:
        """What `fit` needs of one good sample; small, whatever the size of the image."""
        return []

    def fit(self, notes: Sequence[list[Array]]) -> Self:
        """A detector that has learned from these samples."""
        return self

    @abstractmethod
    def scan(self, scene: Scene) -> list[Level]:
        """Finest level first. A change of exposure or contrast should leave it nearly alone."""

    @property
    def shape(self) -> tuple[int, int, int]:
        """Levels, channels and zones."""
        return self.LEVELS, len(self.FINDS), self.ZONES

    @property
    def settings(self) -> dict[str, Any]:
        return {f.name: getattr(self, f.name) for f in fields(self) if f.name != "learned"}


def chance(pixels: float) -> float:
    """The largest of this many normal values, over that of 100 × 100.

    It grows as √(2 ln n), which would otherwise count against large parts.
    """
    return math.sqrt(math.log(2 + pixels) / math.log(_USUAL_PIXELS))


@lru_cache(maxsize=64)
def scattered(count: int, most: int) -> Array:
    """Up to `most` of ``range(count)``, in order and on no lattice. The result is shared."""
    if count <= most:
        return np.arange(count)
    steps = np.arange(most)
    return np.asarray((steps + steps * 0.6180339887 % 1) * count / most, int)


def patches(planes: Array, side: int, most: int) -> Array:
    """``(n, channels, side, side)``, from all over the planes, without those that hold a NaN."""
    if min(planes.shape[1:]) < side:
        return np.empty((0, len(planes), side, side), planes.dtype)
    windows = sliding_window_view(planes, (side, side), (1, 2)).transpose(1, 2, 0, 3, 4)
    rows, cols = windows.shape[:2]
    found = windows[np.divmod(scattered(rows * cols, most), cols)]
    return np.asarray(found[~np.isnan(found[:, 0]).any(axis=(1, 2))])
