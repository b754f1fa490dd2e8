"""Fit the detectors to some samples, and scan every sample with detectors that never saw it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from texgauge.batch.engine import Job, Runner
from texgauge.core.parallel import one_blas_thread
from texgauge.core.types import Array
from texgauge.inspection import model
from texgauge.inspection.detectors.base import Detector
from texgauge.inspection.detectors.calibrated import peaks
from texgauge.inspection.framing import Framing
from texgauge.inspection.photos import measure
from texgauge.inspection.samples import GoodImage, spread

_TEACHERS = 64  # samples that the detectors learn from; all of them set the threshold
#: A sample with this score in a test is unlike the rest, unless more than this share are. A rare
#: kind of good part can reach a high local score, and should still teach.
_ODD, _ODD_SHARE = np.array([2.0, 2.0, 2.0, 3.0]), 0.1


def teach(
    detectors: list[Detector],
    images: Sequence[GoodImage],
    features: Array,
    folds: Array,
    framing: Framing,
    runner: Runner,
) -> tuple[model.Fit, Array]:
    """A fit, and the odd samples that it left out since they would teach that a fault is normal."""
    teachers = spread(range(len(images)), _TEACHERS)
    noted = runner.map(_Noting(framing, detectors), [images[index] for index in teachers])
    notes = [_by_detector(note) for note in noted]

    def taught(used: Array) -> tuple[dict[int | None, list[Detector]], list[Array]]:
        fitted: dict[int | None, list[Detector]] = {}
        for fold in (None, *np.unique(folds).tolist()):
            chosen = [
                n for n, i in zip(notes, teachers, strict=True) if used[i] and folds[i] != fold
            ]
            # One part with very many photographs can leave a fold no other teacher.
            by_detector = zip(detectors, zip(*(chosen or notes), strict=True), strict=True)
            with one_blas_thread():
                fitted[fold] = [detector.fit(own) for detector, own in by_detector]
        digests = {fold: _digest(each) for fold, each in fitted.items()}
        scans = [
            _Scan(image, fitted[f], digests[f]) for image, f in zip(images, folds, strict=True)
        ]
        found = runner.map(_Scanning(framing), scans)
        return fitted, [np.array(stack) for stack in zip(*found, strict=True)]

    everyone = np.ones(len(images), bool)
    fitted, found = taught(everyone)
    fit = model.fit(fitted, features, found, folds, everyone)
    worst = (fit.scores / _ODD).max(axis=1)
    odd = worst > max(1, np.quantile(worst, 1 - _ODD_SHARE))
    if odd[teachers].any():
        fitted, found = taught(~odd)
    return model.fit(fitted, features, found, folds, ~odd) if odd.any() else fit, odd


@dataclass(frozen=True)
class _Noting(Job[GoodImage, list[Array]]):
    """How many arrays each detector notes, and then all of those."""

    framing: Framing
    detectors: list[Detector]

    def __call__(self, item: GoodImage) -> list[Array]:
        scene = measure(item.photo(), self.framing).scene
        with one_blas_thread():
            notes = [detector.note(scene) for detector in self.detectors]
        return [np.array([*map(len, notes)]), *(array for note in notes for array in note)]

    def key(self, item: GoodImage) -> str | None:
        return item.identity and f"{self!r} {item.identity}"


def _by_detector(noted: list[Array]) -> list[list[Array]]:
    counts, *arrays = noted
    return [arrays[end - count : end] for count, end in zip(counts, counts.cumsum(), strict=True)]


class _Scan(NamedTuple):
    image: GoodImage
    detectors: list[Detector]
    digest: str


@dataclass(frozen=True)
class _Scanning(Job[_Scan, list[Array]]):
    """The peaks of each detector."""

    framing: Framing

    def __call__(self, item: _Scan) -> list[Array]:
        scene = measure(item.image.photo(), self.framing).scene
        return [peaks(detector, detector.scan(scene)) for detector in item.detectors]

    def key(self, item: _Scan) -> str | None:
        return item.image.identity and f"{self!r} {item.digest} {item.image.identity}"


def _digest(detectors: list[Detector]) -> str:
    digest = hashlib.sha256(repr(detectors).encode())
    for detector in detectors:
        for array in detector.learned.values():
            digest.update(array.tobytes())
    return digest.hexdigest()
