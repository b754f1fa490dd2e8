"""A traced defect's place, size, color and kind.

Take defects off the heat map one by one, until what is left would pass.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.core.regions import bounding_box
from texgauge.core.types import Array, Box, Spacing
from texgauge.inspection.detectors.base import Scene
from texgauge.inspection.detectors.calibrated import Hits, Response
from texgauge.inspection.detectors.overall import delta_e2000
from texgauge.inspection.framing import Rectangle
from texgauge.inspection.model import Model
from texgauge.inspection.tracing import LINE, Trace, trace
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


#: The list ends here, or after this many places that do not stand out in their colors; after few
#: if the whole texture is strange. What is left then still fails, whatever the tolerances.
_MOST, _MOST_DOUBTFUL, _FEW_DOUBTFUL = 500, 25, 2
_PROMINENT = 1.5
_EXPLAINED = 8  # a defect accounts for the hits around it that reach up to this many of its lengths


class FoundDefect(NamedTuple):
    """A defect and its pixels, in a window of the surface."""

    defect: Defect
    window: Box
    pixels: Array
    #: Whether it stands out in its colors, or from all else that the detectors see.
    distinct: bool


def mask_of_all(listed: Sequence[FoundDefect], shape: tuple[int, ...]) -> Array:
    mask = np.zeros(shape, bool)
    for each in listed:
        mask[each.window] |= each.pixels
    return mask


def list_defects(
    scene: Scene,
    responses: list[Response],
    model: Model,
    threshold: float,
    corner: tuple[int, int],
    spacing: Spacing | None,
    strange: bool,
) -> tuple[list[FoundDefect], float]:
    """The defects, worst first, and the local score without them.

    The surface has its top left at `corner` in the frame.
    """
    listed: list[FoundDefect] = []
    taken, earlier = np.zeros(scene.shape, bool), np.zeros(scene.cells, bool)
    score, doubtful = model.local_score(responses), 0
    while len(listed) < _MOST and doubtful < (_FEW_DOUBTFUL if strange else _MOST_DOUBTFUL):
        if model.local_score(responses) <= threshold:
            break
        if not (heat := model.heat(responses, scene)).any():
            break
        traced = trace(scene, heat, taken)
        pixels, peak = traced.pixels(traced.mask), divmod(int(heat.argmax()), heat.shape[1])
        cells = _cells(pixels, traced.window, scene)
        beside = _cells(traced.pixels(traced.others), traced.window, scene)
        own, others = _split(responses, cells, beside, peak, scene.cell)
        # Faint places may fail a surface only together; then just the first is listed.
        alone = min(_alone(own, responses, model), score) if listed else score
        new = pixels.any() and (traced.distinct or not _is_echo(own, earlier, peak, scene.cell))
        if new and alone > threshold:
            score, hottest = alone, _hottest(heat, pixels, traced.window, scene.cell)
            defect = measured(traced, pixels, corner, hottest, model.finding(own), score, spacing)
            distinct = traced.distinct or _strength(own) > _PROMINENT * _strength(others)
            listed.append(FoundDefect(defect, traced.window, pixels, distinct))
            taken[traced.window] |= pixels
            earlier |= cells
        doubtful += not (new and alone > threshold and traced.distinct)
        responses = others
    return listed, model.local_score(responses)


def _cells(pixels: Array, window: Box, scene: Scene) -> Array:
    """The cells of the heat map that hold any of these pixels."""
    cells = np.zeros(scene.cells, bool)
    places = zip(np.nonzero(pixels), window, strict=True)
    cells[*((index + at.start) // scene.cell for index, at in places)] = True
    return cells


def _hottest(heat: Array, pixels: Array, window: Box, cell: int) -> tuple[int, int]:
    """That of the `pixels` which is nearest to the middle of their hottest cell."""
    places = np.argwhere(pixels) + [at.start for at in window]
    own = heat[*(places // cell).T]
    places = places[own == own.max()]
    row, col = places[np.square(places % cell - cell / 2).sum(axis=1).argmin()].tolist()
    return row, col


def _strength(responses: Sequence[Response]) -> float:
    return sum(response.excess for response in responses)


def _alone(own: Sequence[Response], current: Sequence[Response], model: Model) -> float:
    """The score of a surface with only these hits, and elsewhere no more than the usual."""
    elsewhere = np.minimum([each.excess for each in current], model.pooling.typical)
    return float(model.local_scores(np.maximum([each.excess for each in own], elsewhere)))


def _split(
    responses: Sequence[Response], cells: Array, beside: Array, peak: tuple[int, int], cell: int
) -> tuple[list[Response], list[Response]]:
    """The hits that a defect in these cells can have caused, and those that it does not explain.

    Much coarser hits are in both: a faint stain must not go with the pinhole next to it. So are
    those on what stands out `beside` it.
    """
    seeds = cells.copy()
    seeds[peak] = True
    reach = _Reach(seeds, cell)
    near = [[reach.of(hits) for hits in response.hits] for response in responses]
    finest = min(
        (
            hits.level.reach
            for r, own in zip(responses, near, strict=True)
            for hits, close in zip(r.hits, own, strict=True)
            if close.any()
        ),
        default=0,
    )
    coarsest = max(_EXPLAINED * reach.length, _EXPLAINED * finest)
    spared = beside & ~ndimage.maximum_filter(seeds, 5) if beside.any() else None
    own, others = [], []
    for response, closes in zip(responses, near, strict=True):
        pairs = list(zip(response.hits, closes, strict=True))
        own.append(Response(response.calibrated, [hits.only(close) for hits, close in pairs]))
        rest = [
            h if h.level.reach > coarsest else h.only(~close | _on(h, spared, cell))
            for h, close in pairs
        ]
        others.append(Response(response.calibrated, rest))
    return own, others


def _on(hits: Hits, cells: Array | None, cell: int) -> Array:
    """Which hits have their center in one of these cells."""
    if cells is None:
        return np.zeros(len(hits.row), bool)
    places = zip((hits.row, hits.col), hits.level.side, cells.shape, strict=True)
    rows, cols = (
        np.minimum((at + 0.5) * side // cell, n - 1).astype(int) for at, side, n in places
    )
    return np.asarray(cells[rows, cols])


def _is_echo(own: Sequence[Response], earlier: Array, peak: tuple[int, int], cell: int) -> bool:
    """Whether the strongest of these hits is within reach of a defect that is already listed."""
    hits = [each for response in own for each in response.hits if len(each.row)]
    if not (hits and earlier.any()):
        return False
    level = max(hits, key=lambda each: each.surprise.max()).level
    gap = cell * np.linalg.norm(np.argwhere(earlier) - peak, axis=1).min()
    return bool(gap <= level.reach + max(level.side))


class _Reach:
    """Which hits are within their reach of some cells."""

    def __init__(self, cells: Array, cell: int) -> None:
        box = bounding_box(cells)
        #: Of the cells' box, in pixels.
        self.length = cell * max(cells[box].shape)
        self._within = ndimage.distance_transform_edt(~cells[box])
        self._corner, self._cell = [at.start for at in box], cell

    def of(self, hits: Hits) -> Array:
        """Beyond the cells' box, the way leads through the nearest place of the box."""
        if not len(hits.row):
            return np.zeros(0, bool)
        places = [
            (index + 0.5) * (side / self._cell) - 0.5 - start
            for index, side, start in zip(
                (hits.row, hits.col), hits.level.side, self._corner, strict=True
            )
        ]
        inside = [np.clip(at, 0, n - 1) for at, n in zip(places, self._within.shape, strict=True)]
        within = self._within[*((at + 0.5).astype(int) for at in inside)]
        squares = within**2 + (places[0] - inside[0]) ** 2 + (places[1] - inside[1]) ** 2
        reach = hits.level.reach + (max(hits.level.side) + self._cell) / 2
        return np.asarray(squares <= (reach / self._cell) ** 2)
