"""Turn a detector's responses into a statistic and a map, by comparing them with good samples.

A *peak* is the logarithm of an image's largest response in one level, channel and zone. The good
samples give each peak a median and an upward spread, and so every response a z-score. The
detector's statistic is the mean of the few highest z-scores. If defects are known, their
discriminant is added: a weighted sum of the z-scores in the channels that they excite.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors import kernels
from texgauge.inspection.detectors.base import BAND_SHARES, Detector, ResponseMap
from texgauge.inspection.scene import Scene

#: This is taken off the z-scores of each zone, so that its false alarms are in proportion to its
#: area. About three deviations out, a normal tail falls by a factor of e in a third of a deviation.
_ZONE_OFFSETS = -np.log(np.outer(BAND_SHARES, BAND_SHARES)).ravel() / 3
#: The 90th percentile of a normal variable is this many deviations above its median.
_Z_90 = 1.2816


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
    #: If defects are known: a weight for each level and channel.
    discriminant: Array | None = None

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

    def discriminating(self, good_peaks: Array, defective_peaks: Array) -> Self:
        """Return a copy with Fisher's discriminant between these good and defective samples.

        No weight is negative, so that a further defect can never lower the statistic.
        """
        good = self._z(good_peaks)
        channels = _by_channel(good).astype(float)
        excess = _by_channel(self._z(defective_peaks)) - channels.mean(axis=0)
        # The faint defects are the ones that escape, so a glaring one counts no more than they do.
        shift = np.minimum(excess, params.DISCRIMINANT_MAX_Z).mean(axis=0)
        covariance = np.cov(channels.T, bias=True)
        ridge = params.DISCRIMINANT_RIDGE * covariance.diagonal().mean() + 1e-6
        root = np.linalg.cholesky(covariance + ridge * np.eye(len(shift)))
        weights = scipy.optimize.nnls(root.T, np.linalg.solve(root, shift))[0]
        if not weights.any():
            return self
        weights /= np.linalg.norm(weights)
        # It counts as much as the detector's own statistic. More would hide defects of other kinds.
        both = np.column_stack([self.statistic(good), channels @ weights])
        own_std, std = median_and_std(both, params.MIN_STATISTIC_STD)[1]
        return replace(self, discriminant=weights * own_std / std)

    def detect(self, scene: Scene) -> "Detection":
        """Scan an image, and keep its hits."""
        levels = self.detector.scan(scene)
        return Detection(self, [self._hits(number, level) for number, level in enumerate(levels)])

    def statistics(self, sample_peaks: Array) -> Array:
        """Return what `Detection.statistic` would be for each image in a stack of `peaks`."""
        return self.statistic(self._z(sample_peaks))

    def statistic(self, z: Array) -> Array:
        """Return the statistic of each image, from z-scores by image, level, channel and zone."""
        count = self.detector.TOP_K
        highest = np.partition(z.reshape(len(z), -1), -count)[:, -count:]
        top_mean: Array = np.sort(highest).mean(axis=-1)
        if self.discriminant is None:
            return top_mean
        return np.asarray(top_mean + _by_channel(z) @ self.discriminant)

    def _z(self, sample_peaks: Array) -> Array:
        z = (sample_peaks - self.median) / self.spread - self._zone_offsets
        return np.asarray(np.fmax(z, 0))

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


def _by_channel(z: Array) -> Array:
    """Return a row for each image, with its highest z-score in each level and channel."""
    return np.asarray(z.max(axis=-1).reshape(len(z), -1))


def median_and_std(values: Array, min_std: float = 0) -> Array:
    """Return two rows: the median of each column, and a deviation that outliers do not move."""
    median, high = np.quantile(values, [0.5, 0.9], axis=0)
    return np.array([median, np.maximum((high - median) / _Z_90, min_std)])


class Detection:
    """The hits of one detector in one image, with the statistic and the map that they give."""

    def __init__(self, calibrated: CalibratedDetector, hits: list[Hits]) -> None:
        self.calibrated, self.hits = calibrated, hits
        self._highest_z = np.zeros(calibrated.median.shape)
        for level_hits in hits:
            np.maximum.at(self._highest_z.ravel(), level_hits.key, level_hits.z)
        self.statistic = calibrated.statistic(self._highest_z[None]).item()

    @property
    def channel_z(self) -> Array:
        """The highest z-score of each level and channel, in any zone."""
        return np.asarray(self._highest_z.max(axis=-1).ravel())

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
