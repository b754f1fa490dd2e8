"""Calibration in a few seconds."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from texgauge.calibration.protocol import calibrate_all
from texgauge.calibration.scales import SCALES
from texgauge.core.types import Row
from texgauge.descriptors.registry import USUAL
from texgauge.report import calibration_figures as figures
from texgauge.report.calibration import summary


def quick_calibration(
    descriptors: Iterable[Any] = USUAL, *, size: int = 64
) -> tuple[list[Row], dict[str, str]]:
    """Calibrate on a small copy of the ``paper`` scale, in a few seconds.

    Returns a row per descriptor with MP@5 in per cent, and figures by their captions.
    """
    run = calibrate_all(descriptors, dataclasses.replace(SCALES["paper"], size=size))
    return summary(run), {
        "MP@5 when only the mean color, the covariance or the Hurst value varies, and when all "
        "do. The dotted line is chance.": figures.scores(run),
        "MP@5 against the Hurst value of the query; low is rough.": figures.by_hurst(run),
    }
