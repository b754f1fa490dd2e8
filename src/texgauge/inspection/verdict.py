"""The result of a check, and the words for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from texgauge.core.checks import as_int, as_real
from texgauge.core.types import Array
from texgauge.inspection.detectors.overall import Change
from texgauge.inspection.framing.surface import Rectangle

REASONS = ("color", "contrast", "roughness", "local", "capture", "unusable")
#: The score of an image that cannot be judged, in thresholds.
UNUSABLE = 1e6


class Spot(NamedTuple):
    """The most unusual place of a defect."""

    kind: str
    #: The heat map's peak, in pixels from the top left.
    x: int
    y: int
    #: The longer side of the defect's box, in pixels.
    size: int
    #: The largest ΔE of its pixels from the color around it.
    delta_e: float


class Defect(NamedTuple):
    """One local fault."""

    #: Such as ``dark spot``, ``colored line``, ``edge`` or ``rough patch``.
    kind: str
    #: ``(x, y, width, height)`` in pixels, from the top left of the image.
    box: Rectangle
    #: In pixels. The length is the longest extent, in any direction.
    area: int
    length: float
    #: The same in mm² and mm, if the size of a pixel is known.
    area_mm2: float | None
    length_mm: float | None
    #: Between its color and that around it, by CIE 1976 and by CIEDE2000.
    delta_e: float
    delta_e00: float
    #: The local score that it would give alone, but at most that of a worse defect.
    score: float
    spot: Spot

    def __str__(self) -> str:
        size, way = f"about {self.length:.0f} pixels", "long" if "line" in self.kind else "across"
        if self.length_mm is not None:
            size = f"about {self.length_mm:.3g} mm ({self.length:.0f} pixels)"
        return (
            f"{with_article(self.kind)} at x={self.spot.x}, y={self.spot.y}, {size} {way}, "
            f"ΔE {self.delta_e:.0f} from its surroundings"
        )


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
    #: The pixels of all `defects`.
    mask: Array = field(repr=False)
    #: The scores of ``color``, ``contrast``, ``roughness`` and ``local``.
    scores: Mapping[str, float] = field(default_factory=dict, repr=False)
    change: Change | None = field(default=None, repr=False)
    #: Worst first. A surface may pass with some, under ``max_defects`` or ``max_size``.
    defects: tuple[Defect, ...] = field(default=(), repr=False)

    @property
    def spot(self) -> Spot | None:
        """Of the worst defect."""
        return self.defects[0].spot if self.defects else None

    @property
    def passed(self) -> bool:
        return self.reason is None

    def __bool__(self) -> bool:
        """So that ``if reference.check(image):`` cannot pass a surface that failed."""
        return self.passed


def unjudged(threshold: float, reason: str, message: str, shape: tuple[int, ...]) -> Verdict:
    """The verdict on an image that could not be measured."""
    blank = np.zeros(shape, np.float32), np.zeros(shape, bool), np.zeros(shape, bool)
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
    #: Local defects pass if there are at most so many, and none is longer than `max_size`: in
    #: millimeters if the reference has a pixel size, else in pixels.
    max_defects: int | None = None
    max_size: float | None = None

    def __post_init__(self) -> None:
        for name, least in {
            "max_delta_e": 0,
            "max_contrast": 1,
            "max_delta_h": 0,
            "max_size": 0,
        }.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, as_real(value, name, least, strict=True))
        if self.max_defects is not None:
            object.__setattr__(self, "max_defects", as_int(self.max_defects, "max_defects", 0))

    def allow(self, lengths: Sequence[float]) -> bool:
        """Whether defects of these lengths pass."""
        if self.max_defects is None and self.max_size is None:
            return False
        few = self.max_defects is None or len(lengths) <= self.max_defects
        return few and (self.max_size is None or max(lengths) <= self.max_size)

    def allowance(self, unit: str) -> str:
        """The defects that pass, in words; empty if none do."""
        count = "any number of" if self.max_defects is None else f"up to {self.max_defects:,}"
        size = f"of at most {self.max_size:g} {unit}" if self.max_size else "of any size"
        return f"{count} defect(s) {size}" if self.allow([0]) else ""

    def shares(self, change: Change) -> dict[str, float]:
        """For each test that has a tolerance, the share of it that the change uses."""
        limit = self.max_contrast and float(np.log(self.max_contrast))
        pairs = {
            "color": (change.delta_e, self.max_delta_e),
            "contrast": (float(np.log(change.detail_ratio)), limit),
            "roughness": (change.delta_h, self.max_delta_h),
        }
        return {test: abs(size) / most for test, (size, most) in pairs.items() if most}

    def words(self) -> dict[str, str]:
        """Each tolerance of a global test that is set, by its test."""
        forms = {"color": "ΔE {:g}", "contrast": "contrast × {:g}", "roughness": "ΔH {:g}"}
        values = (self.max_delta_e, self.max_contrast, self.max_delta_h)
        return {t: form.format(v) for (t, form), v in zip(forms.items(), values, strict=True) if v}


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


def with_article(kind: str) -> str:
    return f"{'an' if kind[0] in 'aeiou' else 'a'} {kind}"


def sharpness_words(factor: float) -> str:
    """What a change of the finest detail alone suggests."""
    cause = "blurred; check the focus" if factor < 1 else "sharper or noisier; check the camera"
    return f"the sharpness changed: only fine detail is × {factor:.2f}, as if {cause}"
