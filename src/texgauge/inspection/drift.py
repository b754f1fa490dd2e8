"""Notice that color or contrast is moving away from that of the samples, while parts still pass.

This is an exponentially weighted control chart (Roberts 1959). A mean of many parts scatters far
less than one part, so it shows a shift that fails none of them yet.
"""

from typing import Any

import numpy as np

from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.overall import Change, GlobalTest, OverallModel
from texgauge.inspection.verdict import hue

#: The rows of `OverallModel.drift_projection` that each chart follows.
_CHARTS: dict[GlobalTest, slice] = {"color": slice(0, 3), "contrast": slice(3, 5)}


class Drift:
    """The control charts of one run. It must be given the parts in the order they were made."""

    def __init__(self, model: OverallModel) -> None:
        self._projection, covariance = model.drift_projection()
        self._mean = np.zeros(len(covariance))
        #: The warning of each drift that has not ended.
        self.warnings: dict[GlobalTest, str] = {}
        self._whitenings = {
            test: np.linalg.inv(np.linalg.cholesky(covariance[rows, rows]))
            for test, rows in _CHARTS.items()
        }
        # The samples' own mean is uncertain too, and so, with few samples, is their covariance.
        variance = params.DRIFT_WEIGHT / (2 - params.DRIFT_WEIGHT) + 1 / model.samples
        self._standard_error = np.sqrt(variance) * (1 + 4 / model.samples)

    @property
    def state(self) -> list[Any]:
        """What `restore` needs to go on, in a form that JSON can hold."""
        return [self._mean.tolist(), self.warnings]

    def restore(self, state: list[Any]) -> None:
        self._mean, self.warnings = np.array(state[0]), dict(state[1])

    def follow(self, change: Change) -> list[str]:
        """Take in one part, and return a sentence for each drift that begins or ends with it."""
        values = self._projection @ change.away
        messages = []
        for test, rows in _CHARTS.items():
            whitening, limit = self._whitenings[test], params.DRIFT_LIMITS[test]
            step = values[rows] - self._mean[rows]
            damping = max(np.linalg.norm(whitening @ step) / params.DRIFT_MAX_STEP, 1)
            self._mean[rows] += params.DRIFT_WEIGHT * step / damping
            z = np.linalg.norm(whitening @ self._mean[rows]) / self._standard_error
            if z > limit and test not in self.warnings:
                self.warnings[test] = self._warning(test)
                messages.append(self.warnings[test])
            elif z < limit / 2 and test in self.warnings:
                del self.warnings[test]
                messages.append(f"The {test} is back at that of the samples.")
        return messages

    def _warning(self, test: GlobalTest) -> str:
        if test == "color":
            shift = self._mean[_CHARTS["color"]].tolist()
            size = f"are {hue(shift)} than the samples, by ΔE {np.linalg.norm(shift):.2f}"
        else:
            detail, contrast = np.exp(self._mean[_CHARTS["contrast"]])
            size = f"have × {contrast:.3f} the contrast of the samples"
            size += f", and × {detail:.3f} their fine detail"
        return f"Warning: a drift in {test}. Recent parts {size}; check the light and the process."
