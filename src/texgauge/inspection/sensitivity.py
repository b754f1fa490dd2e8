"""Find the smallest faults that a reference catches, by simulating them on its samples.

Each sample is judged by the model that never saw it. Changes of the whole surface are applied to
its features, and spots and scratches are drawn into its pixels.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.batch.engine import Job, Runner
from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.cross_fit import CrossFit
from texgauge.inspection.detectors.overall import GlobalTest, simulate_change
from texgauge.inspection.faults import CAUGHT, MARK_DELTA_ES, MAX_CHANGES, Fault, MarkKind
from texgauge.inspection.framing import Framing
from texgauge.inspection.model import Model
from texgauge.inspection.photos import scene_of
from texgauge.inspection.samples import GoodImage, spread
from texgauge.inspection.scene import Scene

#: This many samples are marked first, so that the others can start from the ΔE that these needed.
_FIRST_BATCH = 2


def global_faults(fit: CrossFit, threshold: float, features: Array, folds: Array) -> list[Fault]:
    """Return the smallest change that is caught for each global test, in its hardest direction."""
    axes = fit.model.overall.color_axes()
    held_out = [(fit.without[fold], features[folds == fold]) for fold in np.unique(folds).tolist()]
    # A new part may be the hardest of all, so it counts as one more that is missed.
    needed = min(CAUGHT * (len(folds) + 1), len(folds))

    def is_caught(test: GlobalTest, size: float) -> bool:
        scores = [
            model.global_scores(simulate_change(fold_features, test, size, axes))
            for model, fold_features in held_out
        ]
        failed = np.concatenate(scores, axis=1).max(axis=2) > threshold
        return bool(failed.sum(axis=1).min() >= needed)

    faults = []
    for test, largest in MAX_CHANGES.items():
        sizes = np.geomspace(largest / 5000, largest, 512).tolist()
        index = bisect_left(sizes, True, key=partial(is_caught, test))
        if index == len(sizes):
            faults.append(Fault(test, None))
        else:
            faults.append(Fault(test, sizes[index] + 1 if test == "contrast" else sizes[index]))
    return faults


class HeldOutSample(NamedTuple):
    """A sample, a model that never saw it, and the statistics of that model's detectors on it."""

    image: GoodImage
    model: Model
    statistics: Array


def local_faults(
    samples: Sequence[HeldOutSample],
    threshold: float,
    framing: Framing,
    side: float,
    colored: bool,
    runner: Runner,
) -> list[Fault]:
    """Return two spots and a scratch, each at the least ΔE at which no trial misses it."""
    small = max(round(side / 100), 3)
    marks: list[tuple[MarkKind, int]] = [
        ("spot", small),
        ("spot", 4 * small),
        ("scratch", 10 * small),
    ]
    chosen = spread(samples, params.MARKED_SAMPLES)
    trials = list(enumerate(chosen * (params.MARKED_SAMPLES // len(chosen))))
    steps = [0] * len(marks)
    for batch in (trials[:_FIRST_BATCH], trials[_FIRST_BATCH:]):
        job = _MarkJob(threshold, framing, colored, marks, steps)
        steps = np.max([steps, *runner.map(job, batch)], axis=0).tolist()
    amounts = (*MARK_DELTA_ES, None)
    return [Fault(kind, amounts[k], size) for (kind, size), k in zip(marks, steps, strict=True)]


@dataclass(frozen=True)
class _MarkJob(Job[tuple[int, HeldOutSample], list[int]]):
    """Find for each mark the index of the first of `MARK_DELTA_ES` that is caught on a sample.

    The number that comes with the sample seeds the places of the marks.
    """

    threshold: float
    framing: Framing
    colored: bool
    #: The kind and size of each mark, and the index of the least ΔE to try for it.
    marks: Sequence[tuple[MarkKind, int]]
    starts: Sequence[int]

    def __call__(self, item: tuple[int, HeldOutSample]) -> list[int]:
        number, sample = item
        scene = scene_of(sample.image.photo(self.framing), self.framing)
        planes, rng = scene.pyramid[0], np.random.default_rng(number)
        places = _inner_places(~np.isnan(planes[0]))

        def is_caught(rows: Array, cols: Array, direction: Array, step: int) -> bool:
            before = planes[:, rows, cols]
            shift = MARK_DELTA_ES[step] * direction
            if not 0 < np.nanmean(before[0]) + shift[0] < 100:  # no surface is that dark or light
                shift = -shift
            planes[:, rows, cols] = before + shift[:, None]
            failed = self._fails(sample, Scene(scene.image, planes))
            planes[:, rows, cols] = before
            return failed

        steps, all_steps = list(self.starts), range(len(MARK_DELTA_ES))
        directions = _hardest_directions(planes) if self.colored else np.eye(3)[:1]
        for k, (kind, size) in enumerate(self.marks):
            for direction in -directions if number % 2 else directions:
                rows, cols = _mark_pixels(kind, size, rng.choice(places), scene.shape, rng)
                caught_at = partial(is_caught, rows, cols, direction)
                if steps[k] in all_steps and not caught_at(steps[k]):
                    steps[k] = bisect_left(all_steps, True, steps[k] + 1, key=caught_at)
        return steps

    def _fails(self, sample: HeldOutSample, scene: Scene) -> bool:
        """Run the detectors until the scene fails. Those that have not run count as blind to it."""
        statistics = sample.statistics.copy()
        for k, calibrated in enumerate(sample.model.local):
            if not calibrated.detector.SLOW:
                statistics[k] = calibrated.detect(scene).statistic
                if sample.model.local_score(statistics) > self.threshold:
                    return True
        return False


def _hardest_directions(planes: Array) -> Array:
    """Return the directions in CIELAB in which a mark hides best on this surface.

    They are L, the direction in which the hue varies most, and the one in which the color does
    unless that is nearly L.
    """
    step = max(min(planes.shape[1:]) // 64, 1)
    colors = planes[:, ::step, ::step].reshape(3, -1)
    covariance = np.cov(colors[:, ~np.isnan(colors[0])], bias=True)
    color, hue = (np.linalg.eigh(matrix)[1][:, -1] for matrix in (covariance, covariance[1:, 1:]))
    axes = np.array([[1, 0, 0], [0, *hue], color])
    axes *= np.sign(axes[range(3), np.abs(axes).argmax(axis=1)])[:, None]
    return axes[: 2 if axes[2, 0] > 0.98 else 3]


def _inner_places(inside: Array) -> Array:
    """Return the rows and columns of a grid of pixels that are away from the region's rim."""
    step = max(min(inside.shape) // 64, 1)
    depth = ndimage.distance_transform_cdt(np.pad(inside[::step, ::step], 1))[1:-1, 1:-1]
    return np.asarray(np.argwhere(depth >= 2 * params.MARK_RIM * depth.max()) * step)


def _mark_pixels(
    kind: MarkKind, size: int, center: Array, shape: tuple[int, ...], rng: np.random.Generator
) -> Array:
    """Return the rows and the columns of a mark, which is moved until it lies in the frame."""
    down, right = np.mgrid[:size, :size] - (size - 1) / 2
    mask = np.hypot(down, right) <= size / 2
    if kind == "scratch":
        angle = rng.uniform(0, np.pi)
        mask &= np.abs(down * np.cos(angle) - right * np.sin(angle)) <= size / 60
    pixels = np.argwhere(mask) + center - size // 2
    pixels -= np.minimum(pixels.min(axis=0), 0) + np.maximum(pixels.max(axis=0) + 1 - shape, 0)
    return np.asarray(pixels[((pixels >= 0) & (pixels < shape)).all(axis=1)].T)
