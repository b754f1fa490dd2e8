"""The result of a check."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from texgauge.core.text import with_article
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
