"""Bands along a region's rim, where a part's edges and shadows are normal, unlike in its middle.

From a detector's responses to a score and a map: what is stronger than on good samples?
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.types import Array
from texgauge.inspection.detectors.base import Detector, Level, Scene

#: Where the bands end, as shares of the region's width from its left and right edges, and of its
#: height from the top and bottom.
_BANDS = (0.05, 0.1, 0.2)
_WIDTHS = 2 * np.diff([0, *_BANDS, 0.5])
ZONES: int = len(_WIDTHS) ** 2

#: Each zone gets false alarms in proportion to its area: about three deviations out, a normal tail
#: falls by a factor of e in a third of a deviation.
HANDICAP = -np.log(np.outer(_WIDTHS, _WIDTHS)).ravel() / 3


def zones(inside: Array) -> Array:
    """The zone of each cell. The result may be shared, and must not be changed."""
    return _of_rectangle(inside.shape) if inside.all() else _of_region(inside)


@lru_cache(maxsize=32)
def _of_rectangle(shape: tuple[int, ...]) -> Array:
    return _of_region(np.ones(shape, bool))


def _of_region(inside: Array) -> Array:
    return np.ascontiguousarray(_bands(inside.T).T * len(_WIDTHS) + _bands(inside), np.uint8)


def _bands(inside: Array) -> Array:
    """The band of each cell, by its distance along its row to the end of the region."""
    width = inside.shape[1]
    place = np.arange(width)
    left, right = (
        place - np.maximum.accumulate(np.where(side, -1, place), axis=1)
        for side in (inside, inside[:, ::-1])
    )
    return np.asarray(np.searchsorted(_BANDS, (np.minimum(left, right[:, ::-1]) - 0.5) / width))


_PRIOR = 4  # a channel's spread starts from its neighbors', worth this many samples
_STEADIEST = 0.02  # no channel is trusted to repeat better than this


def peaks(detector: Detector, levels: list[Level]) -> Array:
    """The largest response by level, channel and zone, on a log scale; NaN where there is none."""
    found = np.full(detector.shape, -1, np.float32)
    for into, level in zip(found, levels, strict=False):
        _largest_by_zone(level.responses, level.zones, into)
    return np.where(found < 0, np.nan, np.log1p(np.maximum(found, 0)))


class Hits(NamedTuple):
    """The responses on one level that are stronger than a good sample's strongest usually is."""

    level: Level
    #: For each: its cell, its flat index in the detector's `shape`, and by how many spreads.
    row: Array
    col: Array
    key: Array
    surprise: Array

    def only(self, kept: Array) -> "Hits":
        return Hits(self.level, *(values[kept] for values in self[1:]))


@dataclass(frozen=True, eq=False)
class Calibrated:
    """A detector, its usual `peaks` on good samples, and the spread of those above the usual."""

    detector: Detector
    usual: Array
    spread: Array

    @classmethod
    def fit(cls, detector: Detector, samples: Array) -> Self:
        """From a stack of `peaks`. A channel that few of the samples have stays silent."""
        usual, spread = np.full((2, *detector.shape), np.inf, np.float32)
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
        return cls(detector, usual, np.where(used, spread, np.float32(1)))

    def respond(self, scene: Scene) -> "Response":
        """Scan an image."""
        levels = self.detector.scan(scene)
        return Response(self, [self._hits(*numbered) for numbered in enumerate(levels)])

    def excess(self, samples: Array) -> Array:
        """The statistic of each in a stack of `peaks`, as `Response.excess` would give it."""
        surprise = np.fmax((samples - self.usual) / self.spread - self._handicap, 0)
        return self.strongest(surprise.reshape(len(samples), -1))

    def strongest(self, surprises: Array) -> Array:
        """The mean of the highest few along the last axis."""
        count = self.detector.AGREEING
        return np.asarray(np.sort(np.partition(surprises, -count)[..., -count:]).mean(axis=-1))

    @property
    def _handicap(self) -> Array:
        return HANDICAP if self.detector.ZONES > 1 else np.zeros(1)

    def _hits(self, number: int, level: Level) -> Hits:
        usual, spread = self.usual[number], self.spread[number]
        least = np.expm1(usual + self._handicap * spread)
        at = _above(level.responses, level.zones, least, least.min(axis=1))
        channel, row, col = np.unravel_index(at, level.responses.shape)
        zone = level.zones[row, col]
        values = np.log1p(level.responses.ravel()[at]) - usual[channel, zone]
        surprise = np.maximum(values / spread[channel, zone] - self._handicap[zone], 0)
        return Hits(
            level, row, col, (number * len(usual) + channel) * usual.shape[1] + zone, surprise
        )


class Response:
    """What a detector makes of an image: a score and a map."""

    def __init__(self, calibrated: Calibrated, hits: list[Hits]) -> None:
        self.calibrated, self.hits = calibrated, hits
        self._largest = np.zeros(calibrated.usual.size)
        for own in hits:
            np.maximum.at(self._largest, own.key, own.surprise)
        #: The score: by how many spreads the most surprising channels stand out.
        self.excess = float(calibrated.strongest(self._largest))

    @property
    def finding(self) -> str:
        """What the most surprising channel finds."""
        detector = self.calibrated.detector
        return detector.FINDS[np.unravel_index(self._largest.argmax(), detector.shape)[1]]

    def squares(self, scene: Scene) -> Array:
        """The map: the summed squared surprises, on the scene's cells.

        Coarse levels count less, since they say less of where a defect is.
        """
        total = np.zeros(scene.cells, np.float32)
        for level, row, col, _, surprise in self.hits:
            if len(row):
                height, width = level.side
                _paint(
                    total,
                    row,
                    col,
                    surprise**2 / level.reach**0.5,
                    height / scene.cell,
                    width / scene.cell,
                )
        return total


@kernel
def _largest_by_zone(responses: Array, zones: Array, largest: Array) -> None:
    for number in range(len(responses)):
        for row in range(zones.shape[0]):
            for col in range(zones.shape[1]):
                if responses[number, row, col] > largest[number, zones[row, col]]:
                    largest[number, zones[row, col]] = responses[number, row, col]


@kernel
def _above(responses: Array, zones: Array, least: Array, lowest: Array) -> Array:
    """The flat indices of the responses that are above `least` for their channel and zone."""
    found, count = np.empty(responses.size, np.int64), 0
    flat, zone = responses.ravel(), zones.ravel()
    for number in range(len(responses)):
        start, floor = number * len(zone), lowest[number]
        for cell in range(len(zone)):
            value = flat[np.uint64(start + cell)]
            if value > floor and value > least[number, zone[cell]]:
                found[count] = start + cell
                count += 1
    return found[:count].copy()


@kernel
def _paint(
    total: Array, rows: Array, cols: Array, values: Array, height: float, width: float
) -> None:
    """Add each value to a rectangle of `height` × `width` cells."""
    for hit in range(len(values)):
        top, bottom = int(rows[hit] * height + 0.5), int((rows[hit] + 1) * height + 0.5)
        left, right = int(cols[hit] * width + 0.5), int((cols[hit] + 1) * width + 0.5)
        total[top : max(bottom, top + 1), left : max(right, left + 1)] += values[hit]
