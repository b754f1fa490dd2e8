"""List the defects of a surface, and measure each.

This is non-maximum suppression. The hottest place of the heat map is segmented by `tracing`, and
the hits that it explains are removed. That is repeated until what is left would pass. The
surface has failed by then, so the search goes on for *lesser* defects, which would pass alone,
until what is left is like a median good sample.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy
from scipy import ndimage

from texgauge.core.regions import bounding_box
from texgauge.core.types import Array, Spacing
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.calibrated import Detection, Hits
from texgauge.inspection.detectors.overall import delta_e2000
from texgauge.inspection.framing import Rectangle
from texgauge.inspection.lessons import LOOKS
from texgauge.inspection.lines import continuation, extents
from texgauge.inspection.model import Model, statistics_of
from texgauge.inspection.scene import Scene
from texgauge.inspection.tracing import Trace, dilate, trace
from texgauge.inspection.verdict import Defect, Spot

_ANGLES = np.linspace(0, np.pi, 180, endpoint=False)
#: Pieces touch if two of their pixels are at most this far apart.
_TOUCHING = params.TRACE_GAP + 1.5


class ListedDefect(NamedTuple):
    """A defect with its pixels."""

    defect: Defect
    #: A row for each pixel, with its row and column on the surface.
    places: Array
    #: Whether it stands out in its colors, or from all else that the detectors see.
    distinct: bool


class _Color(NamedTuple):
    """How the pixels of a defect differ from a sound surface, in CIELAB."""

    background: Array
    shift: Array
    #: Whether they clearly share that shift, so that it can name the defect.
    uniform: bool


class _Found(NamedTuple):
    """A defect, or a piece of one, before it is measured."""

    places: Array
    hottest: Array
    color: _Color
    #: What the detectors call it.
    label: str
    score: float
    distinct: bool
    #: The user's name for a known defect that it is like.
    kind: str | None


class Place(NamedTuple):
    """The hottest place of a heat map, with the hits that it can have caused and the others."""

    peak: tuple[int, int]
    traced: Trace
    #: A row for each pixel, with its row and column on the surface. Without any there is no color.
    pixels: Array
    color: _Color | None
    caused: list[Detection]
    rest: list[Detection]

    def described(self) -> Array:
        """Return it as a mark of `Lessons`. What does not stand out in its pixels has no looks."""
        looks = np.zeros(LOOKS)
        if self.color and self.traced.visible:
            looks[:] = *self.color.shift, *extents(self.pixels)[:2]
        return np.concatenate([*(detection.channel_z for detection in self.caused), looks])


def hottest_place(scene: Scene, detections: list[Detection], heat: Array, taken: Array) -> Place:
    """Trace what lies at the peak of `heat`. Pixels that are `taken` belong to something else."""
    peak, traced = divmod(int(heat.argmax()), heat.shape[1]), trace(scene, heat, taken)
    pixels = traced.places(traced.mask)
    color = _color(traced) if len(pixels) else None
    if color and traced.visible:
        pixels = np.concatenate([pixels, continuation(scene, pixels, color.shift)])
    cells, other_cells = _cells_of(pixels, scene), _cells_of(traced.places(traced.others), scene)
    caused, rest = _split(detections, cells, other_cells, peak, scene.cell)
    return Place(peak, traced, pixels, color, caused, rest)


def combined_mask(listed: Sequence[ListedDefect], shape: tuple[int, ...]) -> Array:
    """Return the pixels of all these defects, on a surface of this shape."""
    combined = np.zeros(shape, bool)
    for entry in listed:
        combined[*entry.places.T] = True
    return combined


def list_defects(
    scene: Scene,
    detections: list[Detection],
    heat: Array,
    model: Model,
    threshold: float,
    corner: tuple[int, int],
    spacing: Spacing | None,
    max_faint: int,
    max_misses: int,
) -> tuple[list[ListedDefect], float]:
    """Return the defects, worst first, and the local score of the surface without them.

    `heat` is the map of the `detections`. The surface has its top left at `corner` in the frame.
    The search ends after `max_faint` places that were not defects with distinct colors, or after
    `max_misses` that were not lesser defects.
    """
    found: list[_Found] = []
    taken_pixels, taken_cells = np.zeros(scene.shape, bool), np.zeros(scene.grid, bool)
    remaining = model.local_score(statistics_of(detections))
    usual = min(model.local_score(model.pooling.medians), threshold)
    score, faint, misses = remaining, 0, 0
    while remaining > usual and len(found) < params.MAX_DEFECTS and faint < max_faint:
        lesser = remaining <= threshold
        if lesser and (not found or misses >= max_misses):
            break
        if found or faint:
            heat = model.heat(detections, scene)
        if not heat.any():
            break
        place = hottest_place(scene, detections, heat, taken_pixels)
        peak, traced, places, color, caused, rest = place
        # Faint places may fail a surface only together. Then just the first is listed.
        alone = min(_score_alone(caused, detections, model), score) if found else score
        is_defect = color is not None and (
            (alone > usual and _stands_out(traced, places))
            or (
                alone > threshold
                and (traced.distinct or not _is_echo(caused, taken_cells, peak, scene.cell))
            )
        )
        if is_defect and color:
            score, hottest = alone, _hottest_pixel(heat, traced.places(traced.mask), scene.cell)
            distinct = traced.distinct or _strength(caused) > params.PROMINENCE * _strength(rest)
            kind = model.lessons.kind_of(place.described()) if model.lessons.kinds else None
            found.append(_Found(places, hottest, color, model.label(caused), score, distinct, kind))
            taken_pixels[*places.T] = True
            taken_cells |= _cells_of(places, scene)
        if lesser:
            misses += not is_defect
        elif not (is_defect and traced.distinct):
            faint += 1
        detections = rest
        remaining = model.local_score(statistics_of(detections))
    return [_measure(whole, corner, spacing) for whole in _joined(found)], remaining


def _stands_out(traced: Trace, places: Array) -> bool:
    """Return whether a place that would pass alone is a defect. Chance seldom draws a line."""
    width, length, _ = extents(places)
    is_line = length >= max(params.LINE_ASPECT * width, 2 * params.FOLLOW_STEP)
    return traced.z >= (params.Z_DISTINCT if is_line else params.Z_LESSER)


def _joined(found: Sequence[_Found]) -> list[_Found]:
    """Join the pieces of each defect. The worst piece gives the whole its color and its score."""
    if len(found) < 2:
        return list(found)
    lows = np.array([piece.places.min(axis=0) for piece in found])
    highs = np.array([piece.places.max(axis=0) for piece in found])
    reach = np.maximum(np.linalg.norm(highs - lows, axis=1) * params.LINE_GAP, _TOUCHING)
    near = (lows[:, None] - highs).max(axis=2) <= np.maximum.outer(reach, reach)
    first = np.arange(len(found))
    for pair in np.argwhere(np.triu(near & near.T, 1)).tolist():
        if _belong_together(*(found[index].places for index in pair)):
            first[first == first[pair].max()] = first[pair].min()
    return [
        found[index]._replace(
            places=np.concatenate(
                [found[k].places for k in np.flatnonzero(first == index).tolist()]
            )
        )
        for index in np.unique(first).tolist()
    ]


def _belong_together(one: Array, other: Array) -> bool:
    """Return whether two sets of pixels touch, or one continues the line that the other is."""
    width, length, _ = max(extents(one), extents(other), key=lambda sizes: sizes[1])
    reach = _TOUCHING
    if length >= params.FOLLOW_ASPECT * width:
        both_width, both_length, _ = extents(np.concatenate([one, other]))
        if both_length > length and both_width < 2 * width + params.TRACE_GAP:
            reach = max(reach, params.LINE_GAP * length)
    small, large = sorted((one, other), key=len)
    near = ((large >= small.min(axis=0) - reach) & (large <= small.max(axis=0) + reach)).all(axis=1)
    gaps = scipy.spatial.KDTree(small).query(large[near], distance_upper_bound=reach)[0]
    return bool((gaps < np.inf).any())


def _cells_of(places: Array, scene: Scene) -> Array:
    """Return the cells of the heat map that hold any of these pixels."""
    cells = np.zeros(scene.grid, bool)
    cells[*(places // scene.cell).T] = True
    return cells


def _hottest_pixel(heat: Array, places: Array, cell: int) -> Array:
    """Return the one of these pixels that is nearest to the middle of their hottest cell."""
    heats = heat[*(places // cell).T]
    places = places[heats == heats.max()]
    return np.asarray(places[np.square(places % cell - cell / 2).sum(axis=1).argmin()])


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
    spared = other_cells & ~dilate(seeds, 2) if other_cells.any() else None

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


def _color(traced: Trace) -> _Color:
    shifts = traced.residual.reshape(3, -1).take(np.flatnonzero(traced.mask), axis=1)
    delta_es = np.linalg.norm(shifts, axis=0)
    strong = delta_es >= np.sort(delta_es)[int(0.9 * len(delta_es))] / 2  # not its blurred rim
    shift = shifts[:, strong].mean(axis=1, dtype=float)
    uniform = np.linalg.norm(shift) > params.NAMING_UNIFORMITY * delta_es[strong].mean()
    if not uniform:
        # The lit and the shaded side of a crease would cancel, so only the stronger one counts.
        shifts = shifts[:, strong]
        sides = np.linalg.eigh(shifts @ shifts.T)[1][:, -1] @ shifts
        shift = shifts[:, (sides > 0) == (sides.sum() > 0)].mean(axis=1, dtype=float)
    return _Color(traced.background, shift, bool(traced.visible and uniform))


def _measure(found: _Found, corner: tuple[int, int], spacing: Spacing | None) -> ListedDefect:
    """Give a defect its place, size and kind. The surface has its top left at `corner`."""
    rows, cols = found.places.T
    top, left = int(rows.min()), int(cols.min())
    mask = np.zeros((rows.max() - top + 1, cols.max() - left + 1), bool)
    mask[rows - top, cols - left] = True
    area, length = int(np.count_nonzero(mask)), feret_diameter(mask, (1, 1))

    # A stain or a hole excites most filters, so its own color and shape name it better.
    (background, shift, uniform), label = found.color, found.label
    if uniform:
        shape = "line" if length**2 > params.LINE_ASPECT * area else "spot"
        label = f"{_shade(shift, background)} {shape}"
    label = found.kind or label
    y, x = (found.hottest + corner).tolist()
    delta_e = float(np.linalg.norm(shift))
    defect = Defect(
        kind=label,
        box=Rectangle(corner[1] + left, corner[0] + top, mask.shape[1], mask.shape[0]),
        area=area,
        length=length,
        area_mm2=area * math.prod(spacing) if spacing else None,
        length_mm=feret_diameter(mask, spacing) if spacing else None,
        delta_e=delta_e,
        delta_e00=delta_e2000(background, background + shift),
        score=found.score,
        spot=Spot(label, x, y, max(mask.shape), delta_e),
    )
    return ListedDefect(defect, found.places, found.distinct)


def feret_diameter(mask: Array, spacing: Spacing) -> float:
    """Return the largest distance between the centers of two pixels of a mask, plus one pixel."""
    rows = np.flatnonzero(mask.any(axis=1))
    cols = np.append(mask[rows].argmax(axis=1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1))
    down, right = np.sin(_ANGLES) * spacing[0], np.cos(_ANGLES) * spacing[1]
    spans = np.ptp(np.c_[np.tile(rows, 2), cols] @ [down, right], axis=0)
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
