"""The result of a check, the user's tolerances, and the sentences that explain a failure."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

import numpy as np

from texgauge.core.text import with_article
from texgauge.core.types import Array
from texgauge.core.validation import as_int, as_real
from texgauge.inspection.detectors.overall import Change, GlobalTest
from texgauge.inspection.framing import Rectangle
from texgauge.inspection.model import Test

#: Why a part has not passed. Only a watch gives "missed", for a file that went before its turn.
Reason = Literal["color", "contrast", "roughness", "local", "capture", "unusable", "missed"]
REASONS: tuple[Reason, ...] = get_args(Reason)
#: The score of an image that cannot be judged, in thresholds.
UNUSABLE = 1e6

#: The words for a fall and a rise in each of L, a and b.
_HUES = (("darker", "lighter"), ("greener", "redder"), ("bluer", "yellower"))


class Spot(NamedTuple):
    """The most unusual place of a `Defect`.

    Attributes
    ----------
    kind : str
        That of the defect.
    x : int
        Of the heat map's peak, in pixels from the left.
    y : int
        The same from the top.
    size : int
        The longer side of the defect's box, in pixels.
    delta_e : float
        That of the defect, as in the message.

    Examples
    --------
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> part = good[0].copy()
    >>> part[20:24, 10:16] = 0.2
    >>> reference.check(part).spot.size
    6
    """

    kind: str
    x: int
    y: int
    size: int
    delta_e: float


class Defect(NamedTuple):
    """One local fault, in a `Verdict`. Printing it gives a sentence.

    Attributes
    ----------
    kind : str
        Such as ``"dark spot"``, ``"colored line"``, ``"edge"`` or ``"rough patch"``.
    box : Rectangle
        Around its pixels.
    area : int
        In pixels.
    length : float
        Its longest extent in any direction, in pixels.
    area_mm2 : float or None
        The area in mm², if the size of a pixel is known.
    length_mm : float or None
        Likewise the length in mm.
    delta_e : float
        Between its color and that around it, by CIE 1976. Of a lit and a shaded side, the
        stronger one counts.
    delta_e00 : float
        The same by CIEDE2000.
    score : float
        The local score that it would give alone, but at most that of a worse defect. It is below
        the threshold for a lesser defect, which is listed only beside one that fails the surface.
    spot : Spot
        Its most unusual place.

    Examples
    --------
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> part = good[0].copy()
    >>> part[20:24, 10:16] = 0.2
    >>> (defect,) = reference.check(part).defects
    >>> defect.kind, tuple(defect.box), defect.area
    ('dark spot', (10, 20, 6, 4), 24)
    """

    kind: str
    box: Rectangle
    area: int
    length: float
    area_mm2: float | None
    length_mm: float | None
    delta_e: float
    delta_e00: float
    score: float
    spot: Spot

    def __str__(self) -> str:
        size = f"about {self.length:.0f} pixels"
        if self.length_mm is not None:
            size = f"about {self.length_mm:.3g} mm ({self.length:.0f} pixels)"
        size += " long" if "line" in self.kind else " across"
        return (
            f"{with_article(self.kind)} at x={self.spot.x}, y={self.spot.y}, {size}, "
            f"ΔE {self.delta_e:.0f} from its surroundings"
        )


@dataclass(frozen=True, eq=False)
class Verdict:
    """Whether a surface passed, and if not, why; from `Reference.check`. It is true if it passed.

    Attributes
    ----------
    passed : bool
        Whether it did.
    reason : str or None
        If not: ``"color"``, ``"contrast"``, ``"roughness"``, ``"local"``, ``"capture"`` or
        ``"unusable"``.
    message : str
        The reason with its size, as a sentence. It also tells of a harmless change of the camera's
        settings, even if the surface passed.
    score : float
        Finite; the surface fails if it is above the `threshold`.
    threshold : float
        That of the reference.
    scores : mapping
        Those of ``color``, ``contrast``, ``roughness`` and ``local``.
    defects : tuple of Defect
        Worst first. A surface may pass with some, under ``max_defects`` or ``max_size``.
    spot : Spot or None
        That of the worst defect.
    mask : numpy.ndarray
        Booleans of the image's rows and columns: the pixels of all defects.
    region : numpy.ndarray
        Likewise the pixels that were inspected.
    heatmap : numpy.ndarray
        Floats of the same shape, 0 outside the region. Its peak is the local score.
    change : Change or None
        How the whole surface differs from the samples, if it could be measured.

    Examples
    --------
    >>> import texgauge as tg
    >>> good = [0.5 + tg.fbm(48, 0.5, rng=seed) / 100 for seed in range(19)]
    >>> reference = tg.learn(good)
    >>> part = good[0].copy()
    >>> part[20:24, 10:16] = 0.2
    >>> verdict = reference.check(part)
    >>> verdict.passed, verdict.reason, int(verdict.mask.sum())
    (False, 'local', 24)
    >>> reference.check(part, max_size=10).passed
    True
    """

    score: float
    threshold: float
    reason: Reason | None
    message: str
    heatmap: Array = field(repr=False)
    region: Array = field(repr=False)
    mask: Array = field(repr=False)
    scores: Mapping[Test, float] = field(default_factory=dict, repr=False)
    change: Change | None = field(default=None, repr=False)
    defects: tuple[Defect, ...] = field(default=(), repr=False)

    @property
    def spot(self) -> Spot | None:
        """The most unusual place of the worst defect."""
        return self.defects[0].spot if self.defects else None

    @property
    def passed(self) -> bool:
        return self.reason is None

    def __bool__(self) -> bool:
        """Return `passed`, so that ``if reference.check(image):`` cannot pass a failed surface."""
        return self.passed


def unjudged(threshold: float, reason: Reason, message: str, shape: tuple[int, ...]) -> Verdict:
    """Return the verdict on an image that could not be measured."""
    return Verdict(
        score=UNUSABLE * threshold,
        threshold=threshold,
        reason=reason,
        message=message,
        heatmap=np.zeros(shape, np.float32),
        region=np.zeros(shape, bool),
        mask=np.zeros(shape, bool),
    )


@dataclass(frozen=True)
class Tolerances:
    """The user's limits in `Reference.check`. Each replaces a learned one, tighter or looser."""

    max_delta_e: float | None = None
    max_contrast: float | None = None
    max_delta_h: float | None = None
    max_defects: int | None = None
    max_size: float | None = None

    def __post_init__(self) -> None:
        lower_bounds = {"max_delta_e": 0, "max_contrast": 1, "max_delta_h": 0, "max_size": 0}
        for name, bound in lower_bounds.items():
            if (value := getattr(self, name)) is not None:
                object.__setattr__(self, name, as_real(value, name, bound, strict=True))
        if self.max_defects is not None:
            object.__setattr__(self, "max_defects", as_int(self.max_defects, "max_defects", 0))

    def allow(self, lengths: Sequence[float]) -> bool:
        """Return whether defects of these lengths pass."""
        if self.max_defects is None and self.max_size is None:
            return False
        few = self.max_defects is None or len(lengths) <= self.max_defects
        return few and (self.max_size is None or max(lengths) <= self.max_size)

    def allowance(self, unit: str) -> str:
        """Describe the defects that pass. The text is empty if none do."""
        count = "any number of" if self.max_defects is None else f"up to {self.max_defects:,}"
        size = f"of at most {self.max_size:g} {unit}" if self.max_size else "of any size"
        return f"{count} defect(s) {size}" if self.allow([0]) else ""

    def shares(self, change: Change) -> dict[GlobalTest, float]:
        """Return for each global test that has a tolerance the share of it that a change uses."""
        shares: dict[GlobalTest, float] = {}
        if self.max_delta_e:
            shares["color"] = change.delta_e / self.max_delta_e
        if self.max_contrast:
            shares["contrast"] = float(abs(np.log(change.detail_ratio)) / np.log(self.max_contrast))
        if self.max_delta_h:
            shares["roughness"] = abs(change.delta_h) / self.max_delta_h
        return shares

    def words(self) -> dict[GlobalTest, str]:
        """Describe the tolerance of each global test that has one."""
        words: dict[GlobalTest, str] = {}
        if self.max_delta_e:
            words["color"] = f"ΔE {self.max_delta_e:g}"
        if self.max_contrast:
            words["contrast"] = f"contrast × {self.max_contrast:g}"
        if self.max_delta_h:
            words["roughness"] = f"ΔH {self.max_delta_h:g}"
        return words


def hue(shift: Sequence[float]) -> str:
    """Return the main direction of a change in CIELAB, such as ``redder``."""
    axis = int(np.abs(shift).argmax())
    return _HUES[axis][shift[axis] > 0]


def global_message(test: GlobalTest, change: Change) -> str:
    """Say what a failed global test has found."""
    if test == "color":
        return f"the color is {hue(change.delta_lab)}, by ΔE {change.delta_e:.2f}"
    if test == "contrast":
        if abs(change.detail_ratio - 1) < 0.01:
            return "the contrast is usual in fine detail, but not in color or over larger areas"
        return f"the contrast of fine detail is × {change.detail_ratio:.2f}"
    if abs(change.delta_h) < 0.01:
        return "the grain has another direction or size, at about the usual H"
    direction = "smoother" if change.delta_h > 0 else "rougher"
    return f"the surface is {direction}: H {change.delta_h:+.2f}"


def local_message(defects: Sequence[Defect]) -> str:
    """Say what the local test has found."""
    if not defects:
        return "the surface is unusual in many places"
    return str(defects[0]) + (f", and {len(defects) - 1:,} more" if len(defects) > 1 else "")


def sharpness_message(factor: float) -> str:
    """Say what it suggests that only the finest detail has changed, by this factor."""
    cause = "blurred; check the focus" if factor < 1 else "sharper or noisier; check the camera"
    return f"the sharpness changed: only fine detail is × {factor:.2f}, as if {cause}"
