"""The result of a check, and the words for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import NamedTuple

import numpy as np

from texgauge.core.checks import as_real
from texgauge.core.types import Array
from texgauge.inspection.detectors.overall import Change

REASONS = ("color", "contrast", "roughness", "local", "capture", "unusable")
#: The score of an image that cannot be judged, in thresholds.
UNUSABLE = 1e6


class Spot(NamedTuple):
    """The most unusual place on a surface."""

    #: Such as ``dark spot``, ``light line``, ``edge`` or ``rough patch``.
    kind: str
    #: The heat map's peak, in pixels from the top left.
    x: int
    y: int
    #: The longer side, in pixels, of what differs by at least half of `delta_e`.
    size: int
    #: The largest ΔE near the peak from the mean color around it.
    delta_e: float


@dataclass(frozen=True, eq=False)
class Verdict:
    """Whether a surface passed, and if not, why."""

    #: Finite; the surface fails if it is above the `threshold`.
    score: float
    threshold: float
    #: None if it passed, or one of `REASONS`.
    reason: str | None
    #: The reason with its size, as a sentence; empty if it passed.
    message: str
    #: Float32, of the image's rows and columns, and 0 outside the region. It is on the scale of the
    #: score: its peak is the local test's.
    heatmap: Array = field(repr=False)
    #: The pixels that were inspected.
    region: Array = field(repr=False)
    #: The scores of ``color``, ``contrast``, ``roughness`` and ``local``.
    scores: Mapping[str, float] = field(default_factory=dict, repr=False)
    change: Change | None = field(default=None, repr=False)
    spot: Spot | None = field(default=None, repr=False)

    @property
    def passed(self) -> bool:
        return self.reason is None

    def __bool__(self) -> bool:
        """So that ``if reference.check(image):`` cannot pass a surface that failed."""
        return self.passed


def unjudged(threshold: float, reason: str, message: str, shape: tuple[int, ...]) -> Verdict:
    """The verdict on an image that could not be measured."""
    blank = np.zeros(shape, np.float32), np.zeros(shape, bool)
    return Verdict(UNUSABLE * threshold, threshold, reason, message, *blank)


@dataclass(frozen=True, kw_only=True)
class Tolerances:
    """The user's own limits. Each takes the place of the learned one, whether tighter or looser."""

    #: The largest ΔE of the mean color.
    max_delta_e: float | None = None
    #: The largest factor on the contrast, up or down: 1.2 allows 1/1.2 to 1.2.
    max_contrast: float | None = None
    #: The largest change of the Hurst value.
    max_delta_h: float | None = None

    def __post_init__(self) -> None:
        for each, least in zip(fields(self), (0, 1, 0), strict=True):
            if (value := getattr(self, each.name)) is not None:
                object.__setattr__(self, each.name, as_real(value, each.name, least, strict=True))

    def shares(self, change: Change) -> dict[str, float]:
        """For each test that has a tolerance, the share of it that the change uses."""
        limit = self.max_contrast and float(np.log(self.max_contrast))
        pairs = {
            "color": (change.delta_e, self.max_delta_e),
            "contrast": (float(np.log(change.contrast_ratio)), limit),
            "roughness": (change.delta_h, self.max_delta_h),
        }
        return {test: abs(size) / most for test, (size, most) in pairs.items() if most}

    def words(self) -> dict[str, str]:
        """Each tolerance that is set, by its test."""
        forms = {"color": "ΔE {:g}", "contrast": "contrast × {:g}", "roughness": "ΔH {:g}"}
        values = (self.max_delta_e, self.max_contrast, self.max_delta_h)
        return {t: form.format(v) for (t, form), v in zip(forms.items(), values, strict=True) if v}


_HUES = (("darker", "lighter"), ("greener", "redder"), ("bluer", "yellower"))


def global_words(test: str, change: Change) -> str:
    """What a global test that failed has found."""
    if test == "color":
        axis = int(np.abs(change.delta_lab).argmax())
        hue = _HUES[axis][change.delta_lab[axis] > 0]
        return f"the color is {hue}, by ΔE {change.delta_e:.2f}"
    if test == "contrast":
        if abs(change.contrast_ratio - 1) < 0.01:
            return "the contrast is usual in fine detail, but not in color or over larger areas"
        return f"the contrast of fine detail is × {change.contrast_ratio:.2f}"
    if abs(change.delta_h) < 0.01:
        return "the grain has another direction or size, at about the usual H"
    return (
        f"the surface is {'smoother' if change.delta_h > 0 else 'rougher'}: H {change.delta_h:+.2f}"
    )


def spot_words(spot: Spot) -> str:
    """What the local test has found."""
    return (
        f"{'an' if spot.kind == 'edge' else 'a'} {spot.kind} at x={spot.x}, y={spot.y}, "
        f"about {spot.size} pixels across, up to ΔE {spot.delta_e:.0f} from its surroundings"
    )


def sharpness_words(factor: float) -> str:
    """What a change of the finest detail alone suggests."""
    cause = "blurred; check the focus" if factor < 1 else "sharper or noisier; check the camera"
    return f"the sharpness changed: only fine detail is × {factor:.2f}, as if {cause}"
