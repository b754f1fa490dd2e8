"""A bank of fixed filters for spots, lines, edges and patches, on every level of the pyramid.

`filter_kernels` defines the filters.
"""

from dataclasses import dataclass

import numpy as np

from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.base import (
    ZONES,
    Detector,
    ResponseMap,
    expected_maximum,
    zone_map,
)
from texgauge.inspection.detectors.filter_kernels import FILTERS, RADIUS, max_responses
from texgauge.inspection.scene import Scene


@dataclass(frozen=True, eq=False)
class Filters(Detector):
    """Each response is relative to its filter's mean on the same image, so nothing is fitted."""

    NAME = "filters"
    LABELS = FILTERS
    LEVELS = 10
    ZONES = ZONES
    TOP_K = params.FILTERS_TOP_K

    def scan(self, scene: Scene) -> list[ResponseMap]:
        levels = []
        for number, planes in enumerate(scene.pyramid[: self.LEVELS]):
            cell = max(scene.cell >> number, 1)
            maxima, means = max_responses(planes, cell)
            rows, cols = (
                np.minimum(np.arange(cell // 2, cells * cell, cell), pixels - 1)
                for cells, pixels in zip(maxima.shape[1:], planes.shape[1:], strict=True)
            )
            inside = ~np.isnan(planes[0, rows[:, None], cols])  # judged at each cell's center
            scales = (means + params.FILTERS_NOISE_FLOOR) * expected_maximum(inside.sum() * cell**2)
            maxima /= scales.astype(np.float32)[:, None, None]
            side = cell << number
            levels.append(ResponseMap(maxima, zone_map(inside), (side, side), RADIUS << number))
        return levels
