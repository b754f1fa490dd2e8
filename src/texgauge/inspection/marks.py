"""Take the marks that may pass out of a surface, before it is judged."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.defects import hottest_place
from texgauge.inspection.detectors.calibrated import Detection
from texgauge.inspection.model import Model, statistics_of
from texgauge.inspection.scene import Scene


class Unmarked(NamedTuple):
    """The hits of a surface that are left, and the marks that were taken out, with their pixels."""

    detections: list[Detection]
    marks: list[Array]
    pixels: Array


def without_marks(
    scene: Scene, model: Model, threshold: float, accepts: Callable[[Array], bool]
) -> Unmarked:
    """Take out the hottest marks for as long as the surface fails and they are accepted."""
    detections, taken = model.detect(scene), np.zeros(scene.shape, bool)
    marks: list[Array] = []
    while len(marks) < params.MAX_ACCEPTED_MARKS:
        if model.local_score(statistics_of(detections)) <= threshold:
            break
        place = hottest_place(scene, detections, model.heat(detections, scene), taken)
        if not accepts(mark := place.described()):
            break
        detections, taken[*place.pixels.T] = place.rest, True
        marks.append(mark)
    return Unmarked(detections, marks, taken)
