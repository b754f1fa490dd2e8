"""Notice that color or contrast is moving away from the samples', while parts still pass.

This is an exponentially weighted control chart (Roberts 1959). A mean of many parts scatters far
less than one part, so it shows a shift that fails none of them yet.
"""

import numpy as np

from texgauge.inspection.detectors.overall import Change, OverallModel
from texgauge.inspection.verdict import hue

_WEIGHT = 0.15  # of the newest part
#: For each test: its place among the numbers, and the standard errors at which it warns.
_CHARTS = {"color": (slice(0, 3), 4.6), "contrast": (slice(3, 5), 4.4)}
_WILDEST = 2.5  # deviations: one part moves the mean by no more than this, however bad it is


class Drift:
    """Follows the changes of parts, in the order in which the parts were made."""

    def __init__(self, model: OverallModel) -> None:
        self._view, scatter = model.drift_view()
        self._mean, self._warned = np.zeros(len(scatter)), set[str]()
        self._whitenings = {
            test: np.linalg.inv(np.linalg.cholesky(scatter[at, at]))
            for test, (at, _) in _CHARTS.items()
        }
        # The samples' own mean is uncertain too, and so, with few samples, is their scatter.
        error = np.sqrt(_WEIGHT / (2 - _WEIGHT) + 1 / model.samples)
        self._error = error * (1 + 4 / model.samples)

    def follow(self, change: Change) -> list[str]:
        """A sentence for each drift that begins or ends with this part."""
        values = self._view @ change.away
        news = []
        for test, (at, limit) in _CHARTS.items():
            step, whitening = values[at] - self._mean[at], self._whitenings[test]
            self._mean[at] += _WEIGHT * step / max(np.linalg.norm(whitening @ step) / _WILDEST, 1)
            errors = np.linalg.norm(whitening @ self._mean[at]) / self._error
            if errors > limit and test not in self._warned:
                self._warned.add(test)
                news.append(self._words(test))
            elif errors < limit / 2 and test in self._warned:
                self._warned.remove(test)
                news.append(f"The {test} is back at that of the samples.")
        return news

    def _words(self, test: str) -> str:
        size = f"have × {np.exp(self._mean[4]):.3f} the contrast of the samples"
        size += f", and × {np.exp(self._mean[3]):.3f} their fine detail"
        if test == "color":
            shift = self._mean[:3].tolist()
            size = f"are {hue(shift)} than the samples, by ΔE {np.linalg.norm(shift):.2f}"
        return f"Warning: a drift in {test}. Recent parts {size}; check the light and the process."
