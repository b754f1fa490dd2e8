"""Turn a detector's responses into a statistic and a map, by comparing them with good samples.

A *peak* is the logarithm of an image's largest response in one level, channel and zone. The good
samples give each peak a median and an upward spread, and so every response a z-score. The
detector's statistic is the mean of the few highest z-scores.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors import kernels
from texgauge.inspection.detectors.base import BAND_SHARES, Detector, ResponseMap
from texgauge.inspection.scene import Scene

#: This is taken off the z-scores of each zone, so that its false alarms are in proportion to its
#: area. About three deviations out, a normal tail falls by a factor of e in a third of a deviation.
_ZONE_OFFSETS = -np.log(np.outer(BAND_SHARES, BAND_SHARES)).ravel() / 3


def peaks(detector: Detector, scene: Scene) -> Array:
    """Scan an image, and return its peaks by level, channel and zone; NaN where there is none."""
    largest = np.full(detector.shape, -1, np.float32)
    for out, level in zip(largest, detector.scan(scene), strict=False):
        kernels.max_by_zone(level.responses, level.zones, out)
    return np.where(largest < 0, np.nan, np.log1p(np.maximum(largest, 0)))


class Hits(NamedTuple):
    """The responses on one level that have a positive z-score. Each array has one entry a hit."""

    level: ResponseMap
    row: Array
    col: Array
    #: The level, channel and zone, as a flat index into the detector's `shape`.
    key: Array
    z: Array

    def select(self, kept: Array) -> "Hits":
        return Hits(self.level, self.row[kept], self.col[kept], self.key[kept], self.z[kept])


@dataclass(frozen=True, eq=False)
class CalibratedDetector:
    """A detector, with the median of its `peaks` on good samples and their spread above that."""

    detector: Detector
    median: Array
    spread: Array

    @classmethod
    def fit(cls, detector: Detector, sample_peaks: Array) -> Self:
        """Calibrate on a stack of `peaks`. A peak that few of the samples have never gives hits."""
        prior_count = params.SPREAD_PRIOR_SAMPLES
        median, spread = np.full((2, *detector.shape), np.inf, np.float32)
        counts = np.count_nonzero(~np.isnan(sample_peaks), axis=0)
        used = counts >= min(2 * prior_count, len(sample_peaks))
        if used.any():
            values, count = np.sort(sample_peaks[:, used].T), counts[used]  # NaN sorts last
            rows = np.arange(len(values))
            middle = (values[rows, (count - 1) // 2] + values[rows, count // 2]) / 2
            squares = 2 * np.square(np.fmax(values - middle[:, None], 0)).sum(axis=1)
            prior = prior_count * np.median(squares / count)
            variance = (squares + prior) / (count + prior_count)
            median[used] = middle
            spread[used] = np.sqrt(variance + params.MIN_PEAK_STD**2)
        return cls(detector, median, np.where(used, spread, np.float32(1)))

    def detect(self, scene: Scene) -> "Detection":
        """Scan an image, and keep its hits."""
        levels = self.detector.scan(scene)
        return Detection(self, [self._hits(number, level) for number, level in enumerate(levels)])

    def statistics(self, sample_peaks: Array) -> Array:
        """Return what `Detection.statistic` would be for each image in a stack of `peaks`."""
        z = np.fmax((sample_peaks - self.median) / self.spread - self._zone_offsets, 0)
        return self.top_mean(z.reshape(len(sample_peaks), -1))

    def top_mean(self, z: Array) -> Array:
        """Return the mean of the `TOP_K` highest values along the last axis."""
        count = self.detector.TOP_K
        return np.asarray(np.sort(np.partition(z, -count)[..., -count:]).mean(axis=-1))

    @property
    def _zone_offsets(self) -> Array:
        return _ZONE_OFFSETS if self.detector.ZONES > 1 else np.zeros(1)

    def _hits(self, number: int, level: ResponseMap) -> Hits:
        median, spread, offsets = self.median[number], self.spread[number], self._zone_offsets
        limits = np.expm1(median + offsets * spread)
        indices = kernels.indices_above(level.responses, level.zones, limits)
        channel, row, col = np.unravel_index(indices, level.responses.shape)
        zone = level.zones[row, col]
        excess = np.log1p(level.responses.ravel()[indices]) - median[channel, zone]
        z = np.maximum(excess / spread[channel, zone] - offsets[zone], 0)
        return Hits(level, row, col, (number * len(median) + channel) * median.shape[1] + zone, z)


class Detection:
    """The hits of one detector in one image, with the statistic and the map that they give."""

    def __init__(self, calibrated: CalibratedDetector, hits: list[Hits]) -> None:
        self.calibrated, self.hits = calibrated, hits
        self._highest_z = np.zeros(calibrated.median.size)
        for level_hits in hits:
            np.maximum.at(self._highest_z, level_hits.key, level_hits.z)
        self.statistic = float(calibrated.top_mean(self._highest_z))

    @property
    def label(self) -> str:
        """The kind of defect that the channel with the highest z-score finds."""
        detector = self.calibrated.detector
        return detector.LABELS[np.unravel_index(self._highest_z.argmax(), detector.shape)[1]]

    def squared_z_map(self, scene: Scene) -> Array:
        """Return the sum of the squared z-scores in each cell of the scene's grid.

        Coarse levels count less, since they say less of where a defect is.
        """
        total = np.zeros(scene.grid, np.float32)
        for level, row, col, _, z in self.hits:
            if len(row):
                height, width = (side / scene.cell for side in level.side)
                corners = np.array([row, col])
                kernels.add_rectangles(total, corners, z**2 / level.radius**0.5, height, width)
        return total
