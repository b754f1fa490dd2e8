"""Fit the model, and score every sample with a model that never saw it.

This is cross-conformal prediction: the parts are split into folds, and each fold is scored by a
model that was fitted to the others. `conformal` turns those scores into the threshold.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from texgauge.batch.engine import Job, Runner
from texgauge.core.parallel import one_blas_thread
from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.base import Detector
from texgauge.inspection.detectors.calibrated import CalibratedDetector, peaks
from texgauge.inspection.detectors.overall import GLOBAL_TESTS, OverallModel
from texgauge.inspection.framing import Framing
from texgauge.inspection.model import Model, Pooling, median_and_std
from texgauge.inspection.photos import scene_of
from texgauge.inspection.samples import GoodImage, spread

FOLDS = 10

#: The detectors that were fitted without each fold, and under `None` those fitted to all.
_DetectorsByFold = dict[int | None, list[Detector]]


class CrossFit(NamedTuple):
    """The model of all samples, and what the models of the folds make of the samples left out."""

    model: Model
    #: For each fold, the model that never saw it.
    without: dict[int, Model]
    #: A row for each sample, with its scores in the four tests.
    scores: Array
    #: A row for each sample, with each detector's statistic.
    statistics: Array


def cross_fit(
    detectors: list[Detector],
    images: Sequence[GoodImage],
    features: Array,
    folds: Array,
    framing: Framing,
    runner: Runner,
) -> tuple[CrossFit, Array]:
    """Return the fit, and a mask of the outliers among the samples.

    Outliers are scored, but are left out of the fit, since they would make a fault look normal.
    """
    training = spread(range(len(images)), params.MAX_FIT_SAMPLES)
    results = runner.map(_SummarizeJob(framing, detectors), [images[i] for i in training])
    summaries = dict(zip(training, map(_split_by_detector, results), strict=True))

    def fit_and_scan(used: Array) -> tuple[_DetectorsByFold, list[Array]]:
        """Return the fitted detectors, and for each detector the stack of all samples' peaks."""
        fitted: _DetectorsByFold = {}
        for fold in (None, *np.unique(folds).tolist()):
            chosen = [summaries[i] for i in training if used[i] and folds[i] != fold]
            # One part with very many photographs can leave a fold no other sample to fit to.
            by_detector = zip(*(chosen or summaries.values()), strict=True)
            with one_blas_thread():
                fitted[fold] = [d.fit(s) for d, s in zip(detectors, by_detector, strict=True)]
        digests = {fold: _digest(fitted[fold]) for fold in fitted}
        scans = [
            _Scan(image, fitted[fold], digests[fold])
            for image, fold in zip(images, folds, strict=True)
        ]
        by_sample = runner.map(_ScanJob(framing), scans)
        return fitted, [np.array(stack) for stack in zip(*by_sample, strict=True)]

    everything = np.ones(len(images), bool)
    fitted, all_peaks = fit_and_scan(everything)
    fit = _fit_models(fitted, features, all_peaks, folds, everything)
    worst = (fit.scores / params.OUTLIER_SCORES).max(axis=1)
    outliers = worst > max(1, np.quantile(worst, 1 - params.MAX_OUTLIER_SHARE))
    if outliers[training].any():
        fitted, all_peaks = fit_and_scan(~outliers)
    if outliers.any():
        fit = _fit_models(fitted, features, all_peaks, folds, ~outliers)
    return fit, outliers


def _fit_models(
    detectors: _DetectorsByFold,
    features: Array,
    all_peaks: Sequence[Array],
    folds: Array,
    used: Array,
) -> CrossFit:
    """Fit the models to the samples that are `used`, and score all samples.

    In `all_peaks`, no sample may have been scanned by a detector that was fitted to it.
    """
    overall, local = {}, {}
    for fold, fold_detectors in detectors.items():
        rest = used & (folds != fold)
        overall[fold] = OverallModel.fit(features[rest])
        local[fold] = tuple(
            CalibratedDetector.fit(detector, stack[rest])
            for detector, stack in zip(fold_detectors, all_peaks, strict=True)
        )

    distances = np.empty((len(folds), len(GLOBAL_TESTS)))
    statistics = np.empty((len(folds), len(all_peaks)))
    for fold in np.unique(folds).tolist():
        held_out = folds == fold
        distances[held_out] = overall[fold].distances(features[held_out])
        for column, (calibrated, stack) in enumerate(zip(local[fold], all_peaks, strict=True)):
            statistics[held_out, column] = calibrated.statistics(stack[held_out])

    pooling = Pooling.fit(detectors[None], statistics[used])
    by_test = np.column_stack([distances, pooling.pool(detectors[None], statistics)])
    limits = _limits(by_test[used])
    scores = by_test / limits
    scores[:, :-1] **= 2
    models = {fold: Model(overall[fold], local[fold], pooling, limits) for fold in detectors}
    without = {fold: model for fold, model in models.items() if fold is not None}
    return CrossFit(models[None], without, scores, statistics)


def _limits(by_test: Array) -> Array:
    """Return the statistic at which each test scores 1, from a row for each good sample."""
    median, std = median_and_std(by_test)
    # The local statistic is in deviations already, even where a floor has made it vary less.
    std[-1] = 1
    limits: Array = np.maximum(median + params.LIMIT_STDS * std, params.MIN_LIMITS)
    tail = np.minimum(params.TAIL_FACTOR * by_test.max(axis=0), median + params.TAIL_MAX_STDS * std)
    limits[:-1] = np.maximum(limits, tail)[:-1]
    return limits


@dataclass(frozen=True)
class _SummarizeJob(Job[GoodImage, list[Array]]):
    """Summarize a sample for every detector.

    The result is flat so that it can be stored: the number of arrays of each detector, and then
    all of those arrays.
    """

    framing: Framing
    detectors: list[Detector]

    def __call__(self, item: GoodImage) -> list[Array]:
        scene = scene_of(item.photo(self.framing), self.framing)
        with one_blas_thread():
            summaries = [detector.summarize(scene) for detector in self.detectors]
        counts = np.array([len(summary) for summary in summaries])
        return [counts, *(array for summary in summaries for array in summary)]

    def key(self, item: GoodImage) -> str | None:
        return item.identity and f"{self!r} {item.identity}"


def _split_by_detector(result: list[Array]) -> list[list[Array]]:
    counts, *arrays = result
    return [arrays[end - count : end] for count, end in zip(counts, counts.cumsum(), strict=True)]


class _Scan(NamedTuple):
    """A sample, and the detectors of its fold with their `_digest`."""

    image: GoodImage
    detectors: list[Detector]
    digest: str


@dataclass(frozen=True)
class _ScanJob(Job[_Scan, list[Array]]):
    """Find each detector's peaks in a sample."""

    framing: Framing

    def __call__(self, item: _Scan) -> list[Array]:
        scene = scene_of(item.image.photo(self.framing), self.framing)
        return [peaks(detector, scene) for detector in item.detectors]

    def key(self, item: _Scan) -> str | None:
        return item.image.identity and f"{self!r} {item.digest} {item.image.identity}"


def _digest(detectors: list[Detector]) -> str:
    digest = hashlib.sha256(repr(detectors).encode())
    for detector in detectors:
        for array in detector.learned.values():
            digest.update(array.tobytes())
    return digest.hexdigest()
