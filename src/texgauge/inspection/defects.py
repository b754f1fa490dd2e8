"""List the defects of a surface, and measure each.

This is non-maximum suppression. The hottest place of the heat map is segmented by `tracing`, and
the hits that it explains are removed. That is repeated until what is left would pass.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.core.regions import bounding_box
from texgauge.core.types import Array, Box, Spacing
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.calibrated import Detection, Hits
from texgauge.inspection.detectors.overall import delta_e2000
from texgauge.inspection.framing import Rectangle
from texgauge.inspection.model import Model, statistics_of
from texgauge.inspection.scene import Scene
from texgauge.inspection.tracing import Trace, trace
from texgauge.inspection.verdict import Defect, Spot

_ANGLES = np.linspace(0, np.pi, 180, endpoint=False)


class ListedDefect(NamedTuple):
    """A defect with its mask, which covers a window of the surface."""

    defect: Defect
    window: Box
    mask: Array
    #: Whether it stands out in its colors, or from all else that the detectors see.
    distinct: bool


def combined_mask(listed: Sequence[ListedDefect], shape: tuple[int, ...]) -> Array:
    """Return the pixels of all these defects, on a surface of this shape."""
    combined = np.zeros(shape, bool)
    for _, window, mask, _ in listed:
        combined[window] |= mask
    return combined


def list_defects(
    scene: Scene,
    detections: list[Detection],
    model: Model,
    threshold: float,
    corner: tuple[int, int],
    spacing: Spacing | None,
    max_faint: int,
) -> tuple[list[ListedDefect], float]:
    """Return the defects, worst first, and the local score of the surface without them.

    The surface has its top left at `corner` in the frame. The search ends after `max_faint` places
    that were not defects with distinct colors.
    """
    listed: list[ListedDefect] = []
    taken_pixels, taken_cells = np.zeros(scene.shape, bool), np.zeros(scene.grid, bool)
    remaining = model.local_score(statistics_of(detections))
    score, faint = remaining, 0
    while remaining > threshold and len(listed) < params.MAX_DEFECTS and faint < max_faint:
        heat = model.heat(detections, scene)
        if not heat.any():
            break
        peak = divmod(int(heat.argmax()), heat.shape[1])
        traced = trace(scene, heat, taken_pixels)
        mask = traced.full_size(traced.mask)
        cells = _cells_of(mask, traced.window, scene)
        other_cells = _cells_of(traced.full_size(traced.others), traced.window, scene)
        caused, rest = _split(detections, cells, other_cells, peak, scene.cell)
        # Faint places may fail a surface only together. Then just the first is listed.
        alone = min(_score_alone(caused, detections, model), score) if listed else score
        is_defect = (
            alone > threshold
            and mask.any()
            and (traced.distinct or not _is_echo(caused, taken_cells, peak, scene.cell))
        )
        if is_defect:
            score = alone
            hottest = _hottest_pixel(heat, mask, traced.window, scene.cell)
            defect = _measure(traced, mask, corner, hottest, model.label(caused), score, spacing)
            prominent = _strength(caused) > params.PROMINENCE * _strength(rest)
            listed.append(ListedDefect(defect, traced.window, mask, traced.distinct or prominent))
            taken_pixels[traced.window] |= mask
            taken_cells |= cells
        if not (is_defect and traced.distinct):
            faint += 1
        detections = rest
        remaining = model.local_score(statistics_of(detections))
    return listed, remaining


def _cells_of(mask: Array, window: Box, scene: Scene) -> Array:
    """Return the cells of the heat map that hold any pixel of a mask in a window."""
    rows, cols = np.nonzero(mask)
    cells = np.zeros(scene.grid, bool)
    cells[(rows + window[0].start) // scene.cell, (cols + window[1].start) // scene.cell] = True
    return cells


def _hottest_pixel(heat: Array, mask: Array, window: Box, cell: int) -> tuple[int, int]:
    """Return the pixel of a mask that is nearest to the middle of its hottest cell."""
    places = np.argwhere(mask) + [span.start for span in window]
    heats = heat[*(places // cell).T]
    places = places[heats == heats.max()]
    row, col = places[np.square(places % cell - cell / 2).sum(axis=1).argmin()].tolist()
    return row, col


def _strength(detections: Sequence[Detection]) -> float:
    return sum(detection.statistic for detection in detections)


def _score_alone(caused: Sequence[Detection], current: Sequence[Detection], model: Model) -> float:
    """Return the score of a surface with only these hits, and elsewhere no more than is usual."""
    elsewhere = np.minimum(statistics_of(current), model.pooling.medians)
    return model.local_score(np.maximum(statistics_of(caused), elsewhere))


def _split(
    detections: Sequence[Detection],
    cells: Array,
    other_cells: Array,
    peak: tuple[int, int],
    cell: int,
) -> tuple[list[Detection], list[Detection]]:
    """Return the hits that a defect in `cells` can have caused, and those that are left.

    Much coarser hits are in both, since a faint stain must not go with the pinhole next to it. So
    are the hits in `other_cells`, where something else stands out.
    """
    seeds = cells.copy()
    seeds[peak] = True
    footprint = _Footprint(seeds, cell)
    # For each detector and level: the hits, and a mask of those whose receptive field reaches it.
    pairs = [[(hits, footprint.reached_by(hits)) for hits in d.hits] for d in detections]
    radii = [hits.level.radius for levels in pairs for hits, near in levels if near.any()]
    max_radius = params.SUPPRESSION_LENGTHS * max(footprint.length, min(radii, default=0))
    spared = other_cells & ~ndimage.maximum_filter(seeds, 5) if other_cells.any() else None

    def left(hits: Hits, near: Array) -> Hits:
        if hits.level.radius > max_radius:
            return hits
        return hits.select(~near if spared is None else ~near | _centered_in(hits, spared, cell))

    caused, rest = [], []
    for detection, levels in zip(detections, pairs, strict=True):
        caused.append(Detection(detection.calibrated, [hits.select(near) for hits, near in levels]))
        rest.append(Detection(detection.calibrated, [left(hits, near) for hits, near in levels]))
    return caused, rest


def _centered_in(hits: Hits, cells: Array, cell: int) -> Array:
    """Return a mask of the hits whose center is in one of these cells."""
    rows, cols = (
        np.minimum((index + 0.5) * side // cell, count - 1).astype(int)
        for index, side, count in zip(
            (hits.row, hits.col), hits.level.side, cells.shape, strict=True
        )
    )
    return np.asarray(cells[rows, cols])


def _is_echo(caused: Sequence[Detection], taken: Array, peak: tuple[int, int], cell: int) -> bool:
    """Return whether the strongest of these hits can be a response to an earlier defect."""
    by_level = [hits for detection in caused for hits in detection.hits if len(hits.row)]
    if not (by_level and taken.any()):
        return False
    level = max(by_level, key=lambda hits: hits.z.max()).level
    gap = cell * np.linalg.norm(np.argwhere(taken) - peak, axis=1).min()
    return bool(gap <= level.radius + max(level.side))


class _Footprint:
    """The cells of a defect, prepared for measuring how far hits are from them."""

    def __init__(self, cells: Array, cell: int) -> None:
        box = bounding_box(cells)
        #: The longer side of their box, in pixels.
        self.length = cell * max(cells[box].shape)
        self._distances = ndimage.distance_transform_edt(~cells[box])
        self._top, self._left, self._cell = box[0].start, box[1].start, cell

    def reached_by(self, hits: Hits) -> Array:
        """Return a mask of the hits whose receptive field reaches a cell.

        From outside the cells' box, the distance is measured by way of the box's nearest place.
        """
        if not len(hits.row):
            return np.zeros(0, bool)
        (height, width), (rows, cols) = hits.level.side, self._distances.shape
        y = (hits.row + 0.5) * (height / self._cell) - 0.5 - self._top
        x = (hits.col + 0.5) * (width / self._cell) - 0.5 - self._left
        box_y, box_x = y.clip(0, rows - 1), x.clip(0, cols - 1)
        within = self._distances[(box_y + 0.5).astype(int), (box_x + 0.5).astype(int)]
        squares = within**2 + (y - box_y) ** 2 + (x - box_x) ** 2
        radius = hits.level.radius + (max(height, width) + self._cell) / 2
        return np.asarray(squares <= (radius / self._cell) ** 2)


def _measure(
    traced: Trace,
    mask: Array,
    corner: tuple[int, int],
    peak: tuple[int, int],
    label: str,
    score: float,
    spacing: Spacing | None,
) -> Defect:
    """Return the place, size, color and kind of a traced defect.

    `mask` has its pixels in its window, and `label` is what the detectors call it. `peak` is its
    hottest pixel on the surface, whose top left is at `corner` in the frame.
    """
    rows, cols = bounding_box(mask)
    mask, area = mask[rows, cols], int(np.count_nonzero(mask))
    top = corner[0] + traced.window[0].start + rows.start
    left = corner[1] + traced.window[1].start + cols.start
    length = feret_diameter(mask, (1, 1))

    shifts = traced.residual[:, traced.mask]
    delta_es = np.linalg.norm(shifts, axis=0)
    strong = delta_es >= np.sort(delta_es)[int(0.9 * len(delta_es))] / 2  # not its blurred rim
    shift = shifts[:, strong].mean(axis=1, dtype=float)
    delta_e = float(np.linalg.norm(shift))

    # A stain or a hole excites most filters, so its own color and shape name it better.
    if traced.visible and delta_e > params.NAMING_UNIFORMITY * delta_es[strong].mean():
        shape = "line" if length**2 > params.LINE_ASPECT * area else "spot"
        label = f"{_shade(shift, traced.background)} {shape}"
    y, x = corner[0] + peak[0], corner[1] + peak[1]
    return Defect(
        kind=label,
        box=Rectangle(left, top, mask.shape[1], mask.shape[0]),
        area=area,
        length=length,
        area_mm2=area * math.prod(spacing) if spacing else None,
        length_mm=feret_diameter(mask, spacing) if spacing else None,
        delta_e=delta_e,
        delta_e00=delta_e2000(traced.background, traced.background + shift),
        score=score,
        spot=Spot(label, x, y, max(mask.shape), float(delta_es.max())),
    )


def feret_diameter(mask: Array, spacing: Spacing) -> float:
    """Return the largest distance between the centers of two pixels of a mask, plus one pixel."""
    rows = np.flatnonzero(mask.any(axis=1))
    cols = np.append(mask[rows].argmax(axis=1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1))
    down, right = np.sin(_ANGLES) * spacing[0], np.cos(_ANGLES) * spacing[1]
    spans = np.ptp(np.outer(np.tile(rows, 2), down) + np.outer(cols, right), axis=0)
    return round(float(spans.max() + np.hypot(down, right)[spans.argmax()]), 9)


def _shade(shift: Array, background: Array) -> str:
    """Name a shift in CIELAB as colored, dark or light.

    Less or more light on a colored surface moves a and b too, and that is not another color.
    """
    shading = background + np.array([16, 0, 0])
    hue = np.linalg.norm(shift[1:] - shift[0] * shading[1:] / max(shading[0], 1))
    if min(hue, np.linalg.norm(shift[1:])) > abs(shift[0]):
        return "colored"
    return "dark" if shift[0] < 0 else "light"
