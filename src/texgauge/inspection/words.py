"""What each test has found, as a sentence."""

from collections.abc import Sequence

import numpy as np

from texgauge.inspection.detectors.overall import Change
from texgauge.inspection.verdict import Defect

_HUES = (("darker", "lighter"), ("greener", "redder"), ("bluer", "yellower"))


def hue(shift: Sequence[float]) -> str:
    """The main direction of a change in CIELAB, such as ``redder``."""
    axis = int(np.abs(shift).argmax())
    return _HUES[axis][shift[axis] > 0]


def global_words(test: str, change: Change) -> str:
    """What a global test that failed has found."""
    if test == "color":
        return f"the color is {hue(change.delta_lab)}, by ΔE {change.delta_e:.2f}"
    if test == "contrast":
        if abs(change.detail_ratio - 1) < 0.01:
            return "the contrast is usual in fine detail, but not in color or over larger areas"
        return f"the contrast of fine detail is × {change.detail_ratio:.2f}"
    if abs(change.delta_h) < 0.01:
        return "the grain has another direction or size, at about the usual H"
    return (
        f"the surface is {'smoother' if change.delta_h > 0 else 'rougher'}: H {change.delta_h:+.2f}"
    )


def local_words(defects: Sequence[Defect]) -> str:
    """What the local test has found."""
    if not defects:
        return "the surface is unusual in many places"
    return str(defects[0]) + (f", and {len(defects) - 1:,} more" if len(defects) > 1 else "")


def sharpness_words(factor: float) -> str:
    """What a change of the finest detail alone suggests."""
    cause = "blurred; check the focus" if factor < 1 else "sharper or noisier; check the camera"
    return f"the sharpness changed: only fine detail is × {factor:.2f}, as if {cause}"
