"""Take the marks that may pass out of a surface, before it is judged.

A mark is a hot place of the heat map, with the hits that reach it. It is not traced in the pixels,
so what was taught stays valid when the outlining of defects changes.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.defects import _split
from texgauge.inspection.detectors import overall
from texgauge.inspection.detectors.calibrated import Detection
from texgauge.inspection.lessons import signature_of
from texgauge.inspection.model import Model, statistics_of
from texgauge.inspection.photos import Measured
from texgauge.inspection.scene import Scene, upsample_nearest
from texgauge.inspection.tracing import _around_peak


class Mark(NamedTuple):
    signature: Array
    #: Its cells of the heat map.
    cells: Array
    #: The hits that are left without it.
    rest: list[Detection]


class Unmarked(NamedTuple):
    """The hits and the global features of a surface, without the marks that were taken out."""

    detections: list[Detection]
    features: Array
    signatures: list[Array]


def hottest_mark(scene: Scene, detections: list[Detection], model: Model) -> Mark:
    heat = model.heat(detections, scene)
    cells, peak = _around_peak(heat, params.HEAT_CORE), divmod(int(heat.argmax()), heat.shape[1])
    caused, rest = _split(detections, cells, np.zeros_like(cells), peak, scene.cell)
    return Mark(signature_of(caused), cells, rest)


def without_marks(
    measured: Measured, model: Model, threshold: float, accepts: Callable[[Array], bool]
) -> Unmarked:
    """Take out the hottest marks for as long as the surface fails and they are accepted."""
    scene, features = measured.scene, measured.sample.features
    detections, cells = model.detect(scene), np.zeros(scene.grid, bool)
    signatures: list[Array] = []
    while len(signatures) < params.MAX_ACCEPTED_MARKS:
        if model.local_score(statistics_of(detections)) <= threshold:
            break
        mark = hottest_mark(scene, detections, model)
        if not accepts(mark.signature):
            break
        detections, cells = mark.rest, cells | mark.cells
        signatures.append(mark.signature)

    # A mark also moves the global statistics, and must not fail the surface by those.
    if signatures and (whole := model.global_scores(features).max()) > threshold:
        removed = ndimage.binary_dilation(cells, iterations=2)
        if removed.mean() <= params.MAX_LOCAL_SHARE:
            kept = upsample_nearest(~removed, scene.cell, scene.shape)
            rest = overall.describe(overall.sums_within(scene.image, measured.sums, kept))
            if rest is not None and model.global_scores(rest).max() < whole:
                features = rest
    return Unmarked(detections, features, signatures)
