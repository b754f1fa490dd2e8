"""Learn from known defective parts which responses matter, what to call them, and how many escape.

The defective parts give every detector a discriminant over its channels, which `calibrated` fits.
These are used unless they catch fewer of the parts that were left out of their fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import NamedTuple

import numpy as np

from texgauge.batch.engine import Job, Runner
from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.cross_fit import CrossFit
from texgauge.inspection.defects import hottest_place
from texgauge.inspection.framing import Framing
from texgauge.inspection.model import Model
from texgauge.inspection.photos import scene_of
from texgauge.inspection.samples import GoodImage

_FOLDS = 5


class Defective(NamedTuple):
    """The known defective samples: each one's features, part and peaks for each detector."""

    features: Array
    parts: Array
    peaks: list[Array]

    def select(self, chosen: Array) -> "Defective":
        peaks = [stack[chosen] for stack in self.peaks]
        return Defective(self.features[chosen], self.parts[chosen], peaks)


def fit_with_defects(
    fit: Callable[[list[Array] | None], CrossFit],
    threshold_of: Callable[[CrossFit], float],
    defective: Defective,
) -> tuple[CrossFit, Array]:
    """Return the better fit, and each defective sample's score by a fit that never saw it.

    `fit` takes the peaks of the defects to learn from, if any. The scores are on the returned
    scale.
    """

    def margins(fitted: CrossFit, samples: Defective) -> Array:
        scores = fitted.model.scores(samples.features, samples.peaks)
        return np.asarray(scores.max(axis=1) / threshold_of(fitted))

    best = fit(None)
    held_out = plain = margins(best, defective)
    folds = defective.parts % _FOLDS
    if folds.any() and plain.min() < params.CLEAR_FAILURE:
        taught = np.empty(len(folds))
        for fold in np.unique(folds):
            others = defective.select(folds != fold)
            taught[folds == fold] = margins(fit(others.peaks), defective.select(folds == fold))
        if np.count_nonzero(taught > 1) >= np.count_nonzero(plain > 1):
            best, held_out = fit(defective.peaks), taught
    return best, held_out * threshold_of(best)


def kind_of(image: GoodImage) -> str | None:
    """Return the subfolder that a defective sample was found in, which names its kind."""
    folders = PurePath(image.name).parts[:-1] if image.is_file else ()
    return folders[0] if folders else None


def with_kinds(
    model: Model, images: Sequence[GoodImage], framing: Framing, runner: Runner
) -> Model:
    """Return the model that names a defect after the known one that is most like it."""
    kinds = {number: kind for number, image in enumerate(images) if (kind := kind_of(image))}
    if not kinds:
        return model
    marks = runner.map(_MarkJob(model, framing), [images[number] for number in kinds])
    lessons = replace(model.lessons, defects=np.array(marks), kinds=tuple(kinds.values()))
    return replace(model, lessons=lessons)


@dataclass(frozen=True)
class _MarkJob(Job[GoodImage, Array]):
    model: Model
    framing: Framing

    def __call__(self, item: GoodImage) -> Array:
        scene = scene_of(item.photo(self.framing), self.framing)
        detections, taken = self.model.detect(scene), np.zeros(scene.shape, bool)
        heat = self.model.heat(detections, scene)
        return hottest_place(scene, detections, heat, taken).described()
