"""The four tests as one score, and the scores of samples that were left out of the fit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from texgauge.core.types import Array
from texgauge.inspection.detectors import overall
from texgauge.inspection.detectors.base import Detector, Scene
from texgauge.inspection.detectors.calibrated import Calibrated, Response
from texgauge.inspection.detectors.overall import OverallModel

TESTS = (*overall.TESTS, "local")
FOLDS = 10

#: A test scores 1 this many deviations above its median on good samples. The local test gets most
#: of the false rejects: its faults are the faint ones, while a global change moves every pixel.
_DEVIATIONS = np.array([3.0, 3.0, 3.0, 1.8])
#: Light and lots vary with longer tails than a normal variable's. So a global limit is also this
#: far beyond the farthest sample, unless that is more than these deviations.
_BEYOND, _FARTHEST = 1.1, 5.5
#: The least limit: a normal variable exceeds it often, so only identical samples need it.
_LEAST = np.array([2.0, 2.0, 2.0, 1.0])
#: The local statistic of a median good sample, in deviations. With it a deviation raises the local
#: score by a quarter, about as it does a global one, so that one threshold suits both.
TYPICAL = 2.5
_LEAST_PART = 0.5  # deviations; so that a good surface has a heat map too
_SECOND_OPINION = 2.0
_SURE = 3.0  # deviations
_STEADIEST = 0.2  # the least deviation of a detector's statistic, which is in spreads


@dataclass(frozen=True, eq=False)
class Pooling:
    """Adds up the detectors' statistics, each in deviations from its median on good samples.

    A slow detector has much weight, and may be blind to a speck that the others see. So their sum
    without it counts too, from `_SECOND_OPINION` deviations higher.
    """

    #: On good samples, the medians and the deviations: of each statistic, and of the two sums.
    each: Array
    sums: Array

    @classmethod
    def fit(cls, detectors: Sequence[Detector], excesses: Array) -> Self:
        each = _center_and_deviation(excesses, _STEADIEST)
        return cls(each, _center_and_deviation(_sums(detectors, (excesses - each[0]) / each[1]), 1))

    @property
    def typical(self) -> Array:
        """Each detector's statistic on a median good sample."""
        return np.asarray(self.each[0])

    def standard(self, excesses: Array) -> Array:
        """A last axis with each detector's statistic, in its deviations."""
        return np.asarray((excesses - self.each[0]) / self.each[1])

    def pooled(self, detectors: Sequence[Detector], excesses: Array) -> Array:
        """The local test's statistic, from a last axis with each detector's."""
        deviations = (_sums(detectors, self.standard(excesses)) - self.sums[0]) / self.sums[1]
        return np.asarray((TYPICAL + deviations - [0, _SECOND_OPINION]).max(axis=-1, initial=0))


@dataclass(frozen=True, eq=False)
class Model:
    """What good surfaces look like, and each test's statistic at which it scores 1."""

    overall: OverallModel
    local: tuple[Calibrated, ...]
    pooling: Pooling
    limits: Array

    @property
    def detectors(self) -> list[Detector]:
        return [each.detector for each in self.local]

    def respond(self, scene: Scene) -> list[Response]:
        """Run every detector."""
        return [each.respond(scene) for each in self.local]

    def global_scores(self, features: Array) -> Array:
        """A last axis of features to one of color, contrast and roughness."""
        return np.asarray(np.square(self.overall.distances(features) / self.limits[:-1]))

    def local_scores(self, excesses: Array) -> Array:
        """From a last axis with each detector's statistic."""
        return np.asarray(self.pooling.pooled(self.detectors, excesses) / self.limits[-1])

    def local_score(self, responses: Sequence[Response]) -> float:
        return float(self.local_scores(_excesses(responses)))

    def finding(self, responses: Sequence[Response]) -> str:
        """What the detectors have seen: in the filters' words, unless only others are sure."""
        deviations = self.pooling.standard(_excesses(responses))
        return responses[0 if deviations[0] > _SURE else int(deviations.argmax())].finding

    def heat(self, responses: Sequence[Response], scene: Scene) -> Array:
        """The detectors' maps on the scene's cells, each weighted by its part in the score."""
        total = np.zeros(scene.cells, np.float32)
        deviations = self.pooling.standard(_excesses(responses)).tolist()
        for response, detector, own in zip(responses, self.detectors, deviations, strict=True):
            squares = response.squares(scene)
            if peak := float(squares.max()):
                part = detector.WEIGHT * max(own - max(detector.DOUBT, 0), 0) + _LEAST_PART
                total += squares * (part**2 / peak)
        return np.asarray(np.sqrt(ndimage.gaussian_filter(total, 1.0, mode="constant")))


class Fit(NamedTuple):
    model: Model
    #: For each fold, the model that never saw it.
    without: dict[int, Model]
    #: By those models: each sample's scores for the `TESTS`, and each detector's statistic.
    scores: Array
    excesses: Array


def fit(
    detectors: dict[int | None, list[Detector]],
    features: Array,
    peaks: Sequence[Array],
    folds: Array,
    used: Array,
) -> Fit:
    """Fit to the samples that are `used`, and score all.

    `detectors` are those fitted without each fold, and under `None` to all. `peaks` has a stack
    for each detector, in which no sample was scanned by a detector that had learned from it.
    """

    def fitted(fold: int | None) -> tuple[OverallModel, tuple[Calibrated, ...]]:
        rest = used & (folds != fold)
        pairs = zip(detectors[fold], peaks, strict=True)
        return OverallModel.fit(features[rest]), tuple(Calibrated.fit(d, p[rest]) for d, p in pairs)

    parts = {fold: fitted(fold) for fold in detectors}
    distances, excesses = np.empty((len(folds), len(TESTS) - 1)), np.empty((len(folds), len(peaks)))
    for fold in np.unique(folds).tolist():
        (whole, local), out = parts[fold], folds == fold
        distances[out] = whole.distances(features[out])
        excesses[out] = np.transpose([c.excess(p[out]) for c, p in zip(local, peaks, strict=True)])
    pooling = Pooling.fit(detectors[None], excesses[used])
    statistics = np.column_stack([distances, pooling.pooled(detectors[None], excesses)])
    center, deviation = _center_and_deviation(statistics[used])
    deviation[-1] = 1  # also where the pooling met a floor
    limits = np.maximum(center + _DEVIATIONS * deviation, _LEAST)
    reach = np.minimum(_BEYOND * statistics[used].max(axis=0), center + _FARTHEST * deviation)
    limits[:-1] = np.maximum(limits, reach)[:-1]
    models = {fold: Model(*part, pooling, limits) for fold, part in parts.items()}
    scores = statistics / limits
    scores[:, :-1] **= 2
    return Fit(models[None], {f: m for f, m in models.items() if f is not None}, scores, excesses)


def _excesses(responses: Sequence[Response]) -> Array:
    return np.array([response.excess for response in responses])


def _sums(detectors: Sequence[Detector], deviations: Array) -> Array:
    weights, doubts, slow = np.transpose([(d.WEIGHT, d.DOUBT, d.SLOW) for d in detectors])
    parts = weights * np.maximum(deviations, doubts)
    return np.stack([parts.sum(axis=-1), (parts * (1 - slow)).sum(axis=-1)], axis=-1)


def _center_and_deviation(values: Array, least: float = 0) -> Array:
    """From two quantiles, which outliers do not move; normal ones are 1.28 deviations apart."""
    middle, high = np.quantile(values, [0.5, 0.9], axis=0)
    return np.array([middle, np.maximum((high - middle) / 1.2816, least)])
