"""The smallest faults that are caught, on samples that are judged as if they were new."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.batch.engine import Job, Runner
from texgauge.core.types import Array
from texgauge.inspection.detectors import overall, tiles
from texgauge.inspection.detectors.base import Scene
from texgauge.inspection.faults import CAUGHT, DEPTHS, LARGEST, Fault
from texgauge.inspection.framing import Framing
from texgauge.inspection.model import Fit, Model
from texgauge.inspection.samples import GoodImage, spread

#: Marks are drawn into this many samples, in half of them each way along a direction of color.
_HOSTS = 20
_SCOUTS = 2  # of them go first, so that the others need to try only from the depth that they found
_RIM = 0.1  # of the region's shorter side stays free


def global_faults(fit: Fit, threshold: float, features: Array, folds: Array) -> list[Fault]:
    """The changes of the whole surface, each in the direction in which it is hardest to see."""
    axes = fit.model.overall.color_axes()
    held_out = [(fit.without[fold], features[folds == fold]) for fold in np.unique(folds).tolist()]

    def caught(test: str, size: float) -> bool:
        scores = [m.global_scores(overall.changed(own, test, size, axes)) for m, own in held_out]
        failed = np.concatenate(scores, axis=1).max(axis=2) > threshold
        # The share to expect among new parts, of which each may be the hardest.
        return bool(failed.sum(axis=1).min() >= min(CAUGHT * (len(folds) + 1), len(folds)))

    faults = []
    for test, largest in LARGEST.items():
        sizes = np.geomspace(largest / 5000, largest, 512).tolist()
        first = bisect_left(sizes, True, key=partial(caught, test))
        amount = sizes[first] + (test == "contrast") if first < len(sizes) else None
        faults.append(Fault(test, amount))
    return faults


class Host(NamedTuple):
    """A sample to draw into, a model that never saw it, and its detectors' statistics for it."""

    image: GoodImage
    model: Model
    excesses: Array


def local_faults(
    hosts: Sequence[Host],
    threshold: float,
    framing: Framing,
    side: float,
    colored: bool,
    runner: Runner,
) -> list[Fault]:
    """Two spots and a scratch, each at the least ΔE at which no try of any color is missed."""
    small = max(round(side / 100), 3)
    marks = [("spot", small), ("spot", 4 * small), ("scratch", 10 * small)]
    chosen, steps = spread(hosts, _HOSTS), [0] * len(marks)
    tries = list(enumerate(chosen * (_HOSTS // len(chosen))))
    for batch in (tries[:_SCOUTS], tries[_SCOUTS:]):
        drawing = _Drawing(threshold, framing, colored, marks, steps)
        steps = np.max([steps, *runner.map(drawing, batch)], axis=0).tolist()
    return [
        Fault(kind, (*DEPTHS, None)[step], size)
        for (kind, size), step in zip(marks, steps, strict=True)
    ]


@dataclass(frozen=True)
class _Drawing(Job[tuple[int, Host], list[int]]):
    """For each mark the first of `DEPTHS` that is caught. The number seeds the places."""

    threshold: float
    framing: Framing
    colored: bool
    #: The kinds and sizes of the marks, and the index of the least depth to try for each.
    marks: Sequence[tuple[str, int]]
    starts: Sequence[int]

    def __call__(self, item: tuple[int, Host]) -> list[int]:
        number, host = item
        photo = host.image.photo()
        image = self.framing.surface(photo.pixels, photo.mask).image
        planes, rng = tiles.convert(image).planes, np.random.default_rng(number)
        places = _inner_places(~np.isnan(planes[0]))

        def caught(mark: tuple[Array, ...], direction: Array, step: int) -> bool:
            before = planes[:, mark[0], mark[1]]
            shift = DEPTHS[step] * direction
            if not 0 < np.nanmean(before[0]) + shift[0] < 100:  # no surface is that dark or light
                shift = -shift
            planes[:, mark[0], mark[1]] = before + shift[:, None]
            failed = self._fails(host, Scene(image, planes))
            planes[:, mark[0], mark[1]] = before
            return failed

        steps = list(self.starts)
        directions = (-1) ** number * (_directions(planes) if self.colored else np.eye(3)[:1])
        for at, (kind, size) in enumerate(self.marks):
            for direction in directions:
                mark = _drawn(kind, size, rng.choice(places), planes.shape[1:], rng)
                test = partial(caught, mark, direction)
                if steps[at] < len(DEPTHS) and not test(steps[at]):
                    steps[at] = bisect_left(range(len(DEPTHS)), True, steps[at] + 1, key=test)
        return steps

    def _fails(self, host: Host, scene: Scene) -> bool:
        """The detectors that have not looked yet, and slow ones, count as blind to the mark."""
        excesses = host.excesses.copy()
        for at, each in enumerate(host.model.local):
            if not each.detector.SLOW:
                excesses[at] = each.respond(scene).excess
                if host.model.local_scores(excesses) > self.threshold:
                    return True
        return False


def _directions(planes: Array) -> Array:
    """Where a mark hides best: along L, and where color and where hue vary most on this surface."""
    step = max(min(planes.shape[1:]) // 64, 1)
    colors = planes[:, ::step, ::step].reshape(3, -1)
    covariance = np.cov(colors[:, ~np.isnan(colors[0])], bias=True)
    color, hue = (np.linalg.eigh(part)[1][:, -1] for part in (covariance, covariance[1:, 1:]))
    axes = np.array([[1, 0, 0], [0, *hue], color])
    axes *= np.sign(axes[range(3), np.abs(axes).argmax(axis=1)])[:, None]
    return axes[: 2 if axes[2, 0] > 0.98 else 3]


def _inner_places(inside: Array) -> Array:
    step = max(min(inside.shape) // 64, 1)
    depth = ndimage.distance_transform_cdt(np.pad(inside[::step, ::step], 1))[1:-1, 1:-1]
    return np.asarray(np.argwhere(depth >= 2 * _RIM * depth.max()) * step)


def _drawn(
    kind: str, size: int, center: Array, shape: tuple[int, ...], rng: np.random.Generator
) -> tuple[Array, ...]:
    """The pixels of a mark, which is moved as far as it takes to lie in the frame."""
    down, right = np.mgrid[:size, :size] - (size - 1) / 2
    drawn = np.hypot(down, right) <= size / 2
    if kind == "scratch":
        angle = rng.uniform(0, np.pi)
        drawn &= np.abs(down * np.cos(angle) - right * np.sin(angle)) <= size / 60
    at = np.argwhere(drawn) + center - size // 2
    at -= np.minimum(at.min(axis=0), 0) + np.maximum(at.max(axis=0) + 1 - shape, 0)
    return tuple(at[((at >= 0) & (at < shape)).all(axis=1)].T)
