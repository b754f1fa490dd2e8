"""The four tests as one score, and the scores of samples that were left out of the fit."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from texgauge.core.types import Array
from texgauge.inspection.detectors import overall
from texgauge.inspection.detectors.local import LocalModel
from texgauge.inspection.detectors.overall import OverallModel

TESTS = (*overall.TESTS, "local")
FOLDS = 10

#: A test scores 1 this many deviations above its median on good samples. The local test gets most
#: of the false rejects: its faults are the faint ones, while a global change moves every pixel.
_DEVIATIONS = np.array([3.0, 3.0, 3.0, 1.8])
_POWERS = np.array([2, 2, 2, 1])
#: The least limit: a normal variable exceeds it often, so only identical samples need it.
_LEAST = np.array([2.0, 2.0, 2.0, 1.0])
_ODD = 2.0  # a sample with this score is unlike the rest,
_ODD_SHARE = 0.1  # unless more than this share are


@dataclass(frozen=True)
class Model:
    """What good surfaces look like, and each test's statistic at which it scores 1."""

    overall: OverallModel
    local: LocalModel
    limits: Array

    def scores(self, features: Array, peaks: Array) -> Array:
        """Stacks of n features and peaks to ``(n, TESTS)``; an image's score is its highest."""
        return _scores(_statistics(self.overall, self.local, features, peaks), self.limits)

    def global_scores(self, features: Array) -> Array:
        """The first three of `scores`."""
        return np.asarray((self.overall.distances(features) / self.limits[:-1]) ** _POWERS[:-1])

    def local_scores(self, peaks: Array) -> Array:
        """The last of `scores`."""
        return np.asarray((self.local.excess(peaks) / self.limits[-1]) ** _POWERS[-1])


class Fit(NamedTuple):
    model: Model
    #: Each sample's scores from a model that never saw its fold.
    held_out: Array
    #: The samples that are unlike the rest, and that no model was fitted to.
    odd: Array


def fit(features: Array, peaks: Array, folds: Array) -> Fit:
    """Fit to all samples but the odd ones, which would teach that their fault is normal."""
    statistics = _held_out(features, peaks, folds, np.ones(len(folds), bool))
    worst = _scores(statistics, _limits(statistics)).max(axis=1)
    odd = worst > max(_ODD, np.quantile(worst, 1 - _ODD_SHARE))
    if odd.any():
        statistics = _held_out(features, peaks, folds, ~odd)
    limits = _limits(statistics[~odd])
    model = Model(OverallModel.fit(features[~odd]), LocalModel.fit(peaks[~odd]), limits)
    return Fit(model, _scores(statistics, limits), odd)


def _held_out(features: Array, peaks: Array, folds: Array, used: Array) -> Array:
    statistics = np.empty((len(folds), len(TESTS)))
    for fold in np.unique(folds):
        out, rest = folds == fold, used & (folds != fold)
        models = OverallModel.fit(features[rest]), LocalModel.fit(peaks[rest])
        statistics[out] = _statistics(*models, features[out], peaks[out])
    return statistics


def _statistics(whole: OverallModel, spots: LocalModel, features: Array, peaks: Array) -> Array:
    return np.column_stack([whole.distances(features), spots.excess(peaks)])


def _scores(statistics: Array, limits: Array) -> Array:
    return np.asarray((statistics / limits) ** _POWERS)


def _limits(statistics: Array) -> Array:
    """From two quantiles, which outliers do not move; normal ones are 1.28 deviations apart."""
    middle, high = np.quantile(statistics, [0.5, 0.9], axis=0)
    return np.asarray(np.maximum(middle + _DEVIATIONS * (high - middle) / 1.2816, _LEAST))
