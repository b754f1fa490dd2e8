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
from texgauge.inspection.detectors.calibrated import CalibratedDetector, median_and_std, peaks
from texgauge.inspection.detectors.overall import GLOBAL_TESTS, OverallModel
from texgauge.inspection.framing import Framing
from texgauge.inspection.model import Model, Pooling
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


class Scans(NamedTuple):
    """The fitted detectors, and for each detector the stack of all samples' peaks.

    No sample was scanned by a detector that was fitted to it.
    """

    detectors: _DetectorsByFold
    peaks: list[Array]


class Scanner:
    """Fits the detectors for each fold, and scans the samples with them."""

    def __init__(
        self,
        detectors: list[Detector],
        images: Sequence[GoodImage],
        folds: Array,
        framing: Framing,
        runner: Runner,
    ) -> None:
        self._detectors, self._images, self._folds = detectors, images, folds
        self._job, self._runner = _ScanJob(framing), runner
        training = spread(range(len(images)), params.MAX_FIT_SAMPLES)
        results = runner.map(_SummarizeJob(framing, detectors), [images[i] for i in training])
        self._summaries = dict(zip(training, map(_split_by_detector, results), strict=True))

    def scan(self) -> Scans:
        fitted = self._fit(np.ones(len(self._images), bool))
        return Scans(fitted, self._peaks(self._images, self._folds.tolist(), fitted))

    def without(self, scans: Scans, bad: Array) -> Scans:
        """Return the scans by detectors that were not fitted to the `bad` samples."""
        if not bad[list(self._summaries)].any():
            return scans
        fitted = self._fit(~bad)
        # The filters, which come first, learn nothing.
        learned = {fold: detectors[1:] for fold, detectors in fitted.items()}
        peaks = self._peaks(self._images, self._folds.tolist(), learned)
        return Scans(fitted, [scans.peaks[0], *peaks])

    def peaks_of(self, others: Sequence[GoodImage], scans: Scans) -> list[Array]:
        """Return the peaks of images that are no samples, by the detectors of all samples."""
        return self._peaks(others, [None] * len(others), {None: scans.detectors[None]})

    def _fit(self, used: Array) -> _DetectorsByFold:
        fitted: _DetectorsByFold = {}
        for fold in (None, *np.unique(self._folds).tolist()):
            chosen = [s for i, s in self._summaries.items() if used[i] and self._folds[i] != fold]
            # One part with very many photographs can leave a fold no other sample to fit to.
            by_detector = zip(*(chosen or self._summaries.values()), strict=True)
            with one_blas_thread():
                fitted[fold] = [d.fit(s) for d, s in zip(self._detectors, by_detector, strict=True)]
        return fitted

    def _peaks(
        self, images: Sequence[GoodImage], folds: Sequence[int | None], fitted: _DetectorsByFold
    ) -> list[Array]:
        digests = {fold: _digest(fitted[fold]) for fold in fitted}
        scans = [
            _Scan(image, fitted[fold], digests[fold])
            for image, fold in zip(images, folds, strict=True)
        ]
        return [np.array(stack) for stack in zip(*self._runner.map(self._job, scans), strict=True)]


def fit_models(
    scans: Scans,
    features: Array,
    folds: Array,
    used: Array,
    variants: Array,
    defective_peaks: Sequence[Array] | None = None,
) -> CrossFit:
    """Fit the models to the samples that are `used`, and score all samples.

    `variants` are the samples' color variants. With the peaks of known defects, each detector gets
    a discriminant for them.
    """
    detectors, all_peaks = scans
    overall, local = {}, {}
    for fold, fold_detectors in detectors.items():
        rest = used & (folds != fold)
        rest = rest if rest.any() else used
        overall[fold] = OverallModel.fit(features[rest], variants[rest])
        local[fold] = tuple(
            CalibratedDetector.fit(detector, stack[rest])
            for detector, stack in zip(fold_detectors, all_peaks, strict=True)
        )
        if defective_peaks:
            stacks = zip(local[fold], all_peaks, defective_peaks, strict=True)
            local[fold] = tuple(own.discriminating(good[rest], bad) for own, good, bad in stacks)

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
