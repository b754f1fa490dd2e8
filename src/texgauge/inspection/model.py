"""The model of good surfaces: three global tests and the local one, each with its score.

A test scores 1 at its *limit*, a high value that its statistic takes on good samples. The local
test pools the statistics of several detectors. `cross_fit` fits all this.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self, get_args

import numpy as np
from scipy import ndimage

from texgauge.core.types import Array
from texgauge.descriptors.network import NetworkWeights
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.base import Detector
from texgauge.inspection.detectors.calibrated import CalibratedDetector, Detection, median_and_std
from texgauge.inspection.detectors.filters import Filters
from texgauge.inspection.detectors.network import Network
from texgauge.inspection.detectors.overall import GlobalTest, OverallModel
from texgauge.inspection.detectors.shapes import Shapes
from texgauge.inspection.detectors.structure import Structure
from texgauge.inspection.detectors.whitening import Whitening
from texgauge.inspection.lessons import Lessons
from texgauge.inspection.scene import Scene

Test = Literal[GlobalTest, "local"]
TESTS: tuple[Test, ...] = get_args(Test)
#: The detectors, by the names under which a reference stores them.
DETECTORS: dict[str, type[Detector]] = {
    kind.NAME: kind for kind in (Filters, Whitening, Shapes, Structure, Network)
}


def detectors_for(
    side: float, colored: bool, weights: NetworkWeights | None, previews: Iterable[Scene]
) -> list[Detector]:
    """Return unfitted detectors for surfaces of about ``side × side`` pixels.

    The filters must come first, and the network last.
    """
    structure = Structure.for_side(side)
    has_design = structure.design_share(previews) > params.STRUCTURE_MIN_SHARE
    memory = structure if has_design else Shapes.for_side(side)
    detectors = [Filters(), Whitening(3 if colored else 1), memory]
    return [*detectors, Network.for_side(side, weights)] if weights else detectors


def statistics_of(detections: Sequence[Detection]) -> Array:
    return np.array([detection.statistic for detection in detections])


@dataclass(frozen=True, eq=False)
class Pooling:
    """The weighted sum of the z-scores of the detectors' statistics.

    A slow detector has much weight, and may be blind to a speck that the others see. So the sum
    without it counts too, less a penalty.
    """

    #: The `median_and_std` on good samples of each detector's statistic, and of the two sums.
    per_detector: Array
    per_sum: Array

    @classmethod
    def fit(cls, detectors: Sequence[Detector], statistics: Array) -> Self:
        per_detector = median_and_std(statistics, params.MIN_STATISTIC_STD)
        sums = _weighted_sums(detectors, _standardize(statistics, per_detector))
        return cls(per_detector, median_and_std(sums, 1))

    @property
    def medians(self) -> Array:
        """Each detector's statistic on a median good sample."""
        return np.asarray(self.per_detector[0])

    def z_scores(self, statistics: Array) -> Array:
        """Standardize the detectors' statistics, which lie along the last axis."""
        return _standardize(statistics, self.per_detector)

    def pool(self, detectors: Sequence[Detector], statistics: Array) -> Array:
        """Return the local test's statistic, from those of the detectors along the last axis."""
        z = _standardize(_weighted_sums(detectors, self.z_scores(statistics)), self.per_sum)
        candidates = params.LOCAL_MEDIAN + z - [0, params.FAST_SUM_PENALTY]
        return np.asarray(candidates.max(axis=-1, initial=0))


def _standardize(values: Array, median_and_std: Array) -> Array:
    return np.asarray((values - median_and_std[0]) / median_and_std[1])


def _weighted_sums(detectors: Sequence[Detector], z: Array) -> Array:
    """Return a last axis with the sum over all detectors, and with that over the fast ones."""
    weights, floors, slow = np.transpose([(d.WEIGHT, d.Z_FLOOR, d.SLOW) for d in detectors])
    terms = weights * np.maximum(z, floors)
    return np.stack([terms.sum(axis=-1), (terms * (1 - slow)).sum(axis=-1)], axis=-1)


@dataclass(frozen=True, eq=False)
class Model:
    """What good surfaces look like."""

    overall: OverallModel
    local: tuple[CalibratedDetector, ...]
    pooling: Pooling
    #: For each of the `TESTS`, the statistic at which it scores 1.
    limits: Array
    lessons: Lessons = field(default_factory=Lessons)

    @property
    def detectors(self) -> list[Detector]:
        return [calibrated.detector for calibrated in self.local]

    def detect(self, scene: Scene) -> list[Detection]:
        """Run every detector."""
        return [calibrated.detect(scene) for calibrated in self.local]

    def global_scores(self, features: Array) -> Array:
        """Turn a last axis of features into one with the scores of the three global tests.

        A surface that was taught serves in place of the samples' mean, where it is nearer.
        """
        scores: Array = np.square(self.overall.distances(features) / self.limits[:-1])
        for surface in self.lessons.surfaces:
            own = np.square(self.overall.distances(features, surface) / self.limits[:-1])
            scores = np.where((own.max(axis=-1) < scores.max(axis=-1))[..., None], own, scores)
        return scores

    def scores(self, features: Array, all_peaks: Sequence[Array]) -> Array:
        """Return a row of the four scores for each image, from its features and its `peaks`."""
        by_detector = [c.statistics(stack) for c, stack in zip(self.local, all_peaks, strict=True)]
        local = self.pooling.pool(self.detectors, np.transpose(by_detector)) / self.limits[-1]
        return np.column_stack([self.global_scores(features), local])

    def local_score(self, statistics: Array) -> float:
        """Return the score of the local test, from each detector's statistic."""
        return float(self.pooling.pool(self.detectors, statistics) / self.limits[-1])

    def label(self, detections: Sequence[Detection]) -> str:
        """Return the kind of defect that the detectors see. The filters' words are preferred."""
        z = self.pooling.z_scores(statistics_of(detections))
        return detections[0 if z[0] > params.FILTERS_NAMING_Z else int(z.argmax())].label

    def heat(self, detections: Sequence[Detection], scene: Scene) -> Array:
        """Return the heat map on the scene's grid. A detector counts by its part in the score."""
        total = np.zeros(scene.grid, np.float32)
        z_scores = self.pooling.z_scores(statistics_of(detections)).tolist()
        for detection, detector, z in zip(detections, self.detectors, z_scores, strict=True):
            squares = detection.squared_z_map(scene)
            if peak := float(squares.max()):
                weight = detector.WEIGHT * detector.HEAT_SHARE
                contribution = weight * max(z - max(detector.Z_FLOOR, 0), 0)
                total += squares * ((contribution + params.MIN_HEAT_WEIGHT) ** 2 / peak)
        return np.asarray(np.sqrt(ndimage.gaussian_filter(total, 1.0, mode="constant")))
