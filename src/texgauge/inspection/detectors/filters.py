"""Fixed filters for spots, lines, edges and patches, on every level of the pyramid."""

from dataclasses import dataclass

import numpy as np

from texgauge.inspection.detectors import calibrated
from texgauge.inspection.detectors.base import Detector, Level, Scene, chance
from texgauge.inspection.detectors.filter_kernels import FILTERS, MARGIN, strongest

_NOTHING = 1e-3  # a response this weak is rounding: about 0.05 in L


@dataclass(frozen=True, eq=False)
class Filters(Detector):
    """Responses are relative to each filter's mean on the same image, so nothing is fitted."""

    NAME, FINDS, LEVELS, ZONES, AGREEING = "filters", FILTERS, 10, calibrated.ZONES, 8

    def scan(self, scene: Scene) -> list[Level]:
        levels = []
        for number, planes in enumerate(scene.pyramid[: self.LEVELS]):
            cell = max(scene.cell >> number, 1)
            tops, typical = strongest(planes, cell)
            middles = (
                np.minimum(np.arange(cells) * cell + cell // 2, pixels - 1)
                for cells, pixels in zip(tops.shape[1:], planes.shape[1:], strict=True)
            )
            inside = ~np.isnan(planes[0][np.ix_(*middles)])
            usual = (typical + _NOTHING) * chance(inside.sum() * cell**2)
            tops /= usual.astype(np.float32)[:, None, None]
            levels.append(
                Level(tops, calibrated.zones(inside), (cell << number,) * 2, MARGIN << number)
            )
        return levels
