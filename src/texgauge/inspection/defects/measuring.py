"""A traced defect's place, size, color and kind."""

import math

import numpy as np

from texgauge.core.regions import bounding_box
from texgauge.core.types import Array, Spacing
from texgauge.inspection.defects.tracing import LINE, Trace
from texgauge.inspection.detectors.overall import delta_e2000
from texgauge.inspection.framing.surface import Rectangle
from texgauge.inspection.verdict import Defect, Spot

_ONE_COLOR = 0.5  # of its pixels' mean ΔE is left in the ΔE of their mean
_ANGLES = np.linspace(0, np.pi, 180, endpoint=False)


def measured(
    trace: Trace,
    pixels: Array,
    corner: tuple[int, int],
    peak: tuple[int, int],
    finding: str,
    score: float,
    spacing: Spacing | None,
) -> Defect:
    """`pixels` is its mask in its window, and `finding` what the detectors call it.

    `peak` is its hottest pixel on the surface, whose top left is at `corner` in the frame.
    """
    rows, cols = bounding_box(pixels)
    own, area = pixels[rows, cols], int(np.count_nonzero(pixels))
    top, left = (start + at.start for start, at in zip(corner, trace.window, strict=True))
    length = extent(own, (1, 1))
    colors = trace.away[:, trace.mask]
    sizes = np.linalg.norm(colors, axis=0)
    strong = sizes >= np.sort(sizes)[int(0.9 * len(sizes))] / 2  # not its blurred rim
    shift = colors[:, strong].mean(axis=1, dtype=float)
    delta_e, kind = float(np.linalg.norm(shift)), finding
    # A stain or a hole excites most filters, so its own color and shape name it better.
    if trace.visible and delta_e > _ONE_COLOR * sizes[strong].mean():
        kind = f"{_shade(shift, trace.around)} {'line' if length**2 > LINE * area else 'spot'}"
    return Defect(
        kind,
        Rectangle(left + cols.start, top + rows.start, *own.shape[::-1]),
        area,
        length,
        area * math.prod(spacing) if spacing else None,
        extent(own, spacing) if spacing else None,
        delta_e,
        delta_e2000(trace.around, trace.around + shift),
        score,
        Spot(kind, corner[1] + peak[1], corner[0] + peak[0], max(own.shape), float(sizes.max())),
    )


def extent(mask: Array, spacing: Spacing) -> float:
    """The largest distance between two pixels' centers, and one pixel."""
    rows = np.flatnonzero(mask.any(axis=1))
    cols = np.append(mask[rows].argmax(axis=1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1))
    down, right = np.sin(_ANGLES) * spacing[0], np.cos(_ANGLES) * spacing[1]
    spans = np.ptp(np.outer(np.tile(rows, 2), down) + np.outer(cols, right), axis=0)
    return round(float(spans.max() + np.hypot(down, right)[spans.argmax()]), 9)


def _shade(shift: Array, around: Array) -> str:
    """Less or more light on a colored surface moves a and b too, and that is no other color."""
    shading = around + np.array([16, 0, 0])
    hue = np.linalg.norm(shift[1:] - shift[0] * shading[1:] / max(shading[0], 1))
    if min(hue, np.linalg.norm(shift[1:])) > abs(shift[0]):
        return "colored"
    return "dark" if shift[0] < 0 else "light"
