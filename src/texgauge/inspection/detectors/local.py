"""The local test: is any spot, line or patch stronger than those on good samples?

A *detector* is one filter at one level of a pyramid, in one zone of the region. Zones are bands
along the rim, where the edges and shadows of a real part are normal and in the middle are not.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from texgauge.core.halving import halved
from texgauge.core.jit import kernel
from texgauge.core.types import Array
from texgauge.inspection.detectors.filters import FILTERS, LARGEST_CELL, strongest

LEVELS = 10
#: Where the bands end, as shares of the region's width from its left and right edges, and of its
#: height from the top and bottom.
_BANDS = (0.05, 0.1, 0.2)
_SHARES = 2 * np.diff([0, *_BANDS, 0.5])
ZONES = len(_SHARES) ** 2
SHAPE = (LEVELS, len(FILTERS), ZONES)

#: Each zone gets false alarms in proportion to its area: about three deviations out, a normal tail
#: falls by a factor of e in a third of a deviation.
_HANDICAP = -np.log(np.outer(_SHARES, _SHARES)).ravel() / 3
_AGREEING = 8  # a real defect shows in several detectors, and chance in one
_SMALLEST = 12  # pixels across a level
_CELLS = 512  # at most, along a heat map's side
_NOTHING = 1e-3  # a response this weak is rounding: about 0.05 in L
_USUAL_PIXELS = 100 * 100  # responses are scaled to a level of this size
_PRIOR = 4  # a detector's spread starts from its neighbors', worth this many samples
_STEADIEST = 0.02  # no detector is trusted to repeat better than this


class Level(NamedTuple):
    """One level's cells: their side in pixels, their zones, and each filter's relative response."""

    side: int
    zones: Array
    responses: Array


def scan(planes: Array) -> list[Level]:
    """Filter each level of the pyramid of ``(3, rows, cols)`` float32 CIELAB.

    Responses are relative to the filter's mean on this image, so that a change of the whole
    surface is left to the global tests.
    """
    side = min(max(4, 1 << (-(-max(planes.shape) // _CELLS) - 1).bit_length()), LARGEST_CELL)
    levels: list[Level] = []
    while len(levels) < LEVELS and (not levels or min(planes.shape[1:]) >= _SMALLEST):
        cell = max(side >> len(levels), 1)
        tops, typical = strongest(planes, cell)
        middles = (
            np.minimum(np.arange(cells) * cell + cell // 2, pixels - 1)
            for cells, pixels in zip(tops.shape[1:], planes.shape[1:], strict=True)
        )
        inside = ~np.isnan(planes[0][np.ix_(*middles)])
        # The largest of n normal values grows as √(2 ln n), which would count against large parts.
        chance = np.sqrt(np.log(2 + inside.sum() * cell**2) / np.log(_USUAL_PIXELS))
        tops /= ((typical + _NOTHING) * chance).astype(np.float32)[:, None, None]
        levels.append(Level(cell << len(levels), _zones(inside), tops))
        planes = halved(planes)
    return levels


def peaks(levels: list[Level]) -> Array:
    """Each detector's largest response, on a log scale, as `SHAPE`; NaN where it has none."""
    found = np.full(SHAPE, -1, np.float32)
    for into, (_, zones, responses) in zip(found, levels, strict=False):
        _largest_by_zone(responses, zones, into)
    return np.where(found < 0, np.nan, np.log1p(np.maximum(found, 0)))


@dataclass(frozen=True)
class LocalModel:
    """For each detector, the usual peak on good samples and the spread of those above it."""

    usual: Array
    spread: Array

    @classmethod
    def fit(cls, samples: Array) -> Self:
        """From a stack of `peaks`. A detector that few of the samples have stays silent."""
        usual, spread = np.full((2, *SHAPE), np.inf, np.float32)
        counts = np.count_nonzero(samples == samples, axis=0)
        used = counts >= min(2 * _PRIOR, len(samples))
        if used.any():
            values, count = np.sort(samples[:, used].T), counts[used]  # NaN sorts last
            rows = np.arange(len(values))
            middle = (values[rows, (count - 1) // 2] + values[rows, count // 2]) / 2
            above = 2 * np.square(np.fmax(values - middle[:, None], 0)).sum(axis=1)
            prior = _PRIOR * np.median(above / count)
            usual[used] = middle
            spread[used] = np.sqrt((above + prior) / (count + _PRIOR) + _STEADIEST**2)
        return cls(usual, np.where(used, spread, np.float32(1)))

    def excess(self, samples: Array) -> Array:
        """For a stack of `peaks`: by how many spreads the most unusual detectors stand out."""
        surprise = np.fmax((samples - self.usual) / self.spread - _HANDICAP, 0)
        flat = surprise.reshape(len(samples), -1)
        return np.asarray(np.sort(np.partition(flat, -_AGREEING)[:, -_AGREEING:]).mean(axis=1))

    def leading(self, sample: Array) -> str:
        """What the most unusual detector of one image's `peaks` finds."""
        surprise = np.fmax((sample - self.usual) / self.spread - _HANDICAP, 0)
        return FILTERS[np.unravel_index(surprise.argmax(), SHAPE)[1]]

    def heat(self, levels: list[Level]) -> Array:
        """The root of the summed squared surprise of all detectors, on the finest cells."""
        total = np.zeros(levels[0].zones.shape, np.float32)
        for usual, spread, (side, zones, responses) in zip(
            self.usual, self.spread, levels, strict=False
        ):
            start = usual + _HANDICAP * spread
            lowest = np.expm1(start.min(axis=1)).astype(np.float32)[:, None, None]
            which, cell = np.divmod(np.flatnonzero(responses > lowest), zones.size)
            zone = zones.ravel()[cell]
            values = np.log1p(responses.reshape(len(FILTERS), -1)[which, cell])
            surprise = np.maximum((values - start[which, zone]) / spread[which, zone], 0)
            summed = np.bincount(cell, surprise**2, zones.size).reshape(zones.shape)
            total += enlarged(summed, side // levels[0].side, total.shape)
        return np.asarray(np.sqrt(ndimage.gaussian_filter(total, 1.0, mode="constant")))


def enlarged(cells: Array, factor: int, shape: tuple[int, ...]) -> Array:
    """Each cell repeated to a square of side `factor`, cut or continued to `shape`."""
    rows, cols = (np.minimum(np.arange(shape[k]) // factor, cells.shape[k] - 1) for k in (0, 1))
    return np.asarray(np.take(np.take(cells, cols, axis=1), rows, axis=0))


@kernel
def _largest_by_zone(responses: Array, zones: Array, largest: Array) -> None:
    for number in range(len(responses)):
        for row in range(zones.shape[0]):
            for col in range(zones.shape[1]):
                if responses[number, row, col] > largest[number, zones[row, col]]:
                    largest[number, zones[row, col]] = responses[number, row, col]


def _zones(inside: Array) -> Array:
    return np.ascontiguousarray(_bands(inside.T).T * len(_SHARES) + _bands(inside), np.uint8)


def _bands(inside: Array) -> Array:
    """The band of each cell, by its distance along its row to the end of the region."""
    width = inside.shape[1]
    place = np.arange(width)
    left, right = (
        place - np.maximum.accumulate(np.where(side, -1, place), axis=1)
        for side in (inside, inside[:, ::-1])
    )
    return np.asarray(np.searchsorted(_BANDS, (np.minimum(left, right[:, ::-1]) - 0.5) / width))
