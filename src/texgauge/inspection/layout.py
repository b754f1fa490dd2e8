"""Align a part with the layout of good parts: their outline, their holes and their other pieces.

A hole that is in its place is no surface, and is left out of the region. A feature that is not in
its place is a *flaw*. Points in the plane are complex numbers x + iy, in the pixels of a
`Foreground`.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy import ndimage

from texgauge.core.regions import bounding_box
from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.part_finder import (
    OUTLINE_POINTS,
    Foreground,
    as_xy,
    evenly_spaced,
    initial_poses,
    refine,
)

#: A hole or a further piece has this many points, also in the reference file.
FEATURE_POINTS = 32


class Feature(NamedTuple):
    """A piece of good parts, or a hole in one."""

    is_hole: bool
    #: The x and y of points along its edge, from the center of the largest piece.
    points: tuple[tuple[float, float], ...]
    #: On good parts the edge stays this close to them.
    tolerance: float

    @property
    def line(self) -> Array:
        return np.asarray(np.array(self.points) @ [1, 1j])


class Layout(NamedTuple):
    """The features that good parts have in the same places. The first is the largest piece."""

    features: tuple[Feature, ...]

    @classmethod
    def shared_by(cls, parts: Sequence[Foreground]) -> Self | None:
        """Return the layout of three quarters of these parts, if it is more than an outline."""
        seen = sorted(map(_edges_of, parts), key=len)
        if len(seen) < 3 or not 1 < len(seen[len(seen) // 2]) <= params.LAYOUT_MAX_FEATURES:
            return None
        model = seen.pop(len(seen) // 2)
        features: list[Feature] = []
        for edge in model:
            line = evenly_spaced(edge.line, FEATURE_POINTS if features else OUTLINE_POINTS)
            points = as_xy(line - model[0].center).round(2).tolist()
            features.append(Feature(edge.is_hole, tuple(map(tuple, points)), 0))
        draft = cls(tuple(features))
        gaps = [draft._align(edges)[1] for edges in seen if edges]
        misfits = np.quantile(gaps, params.FRAMING_AGREEMENT, axis=0, method="lower")
        finest = params.LAYOUT_MIN_TOLERANCE
        limit = max(params.LAYOUT_MAX_MISFIT * np.abs(features[0].line).mean(), finest)
        kept = tuple(
            feature._replace(tolerance=round(max(params.LAYOUT_SLACK * float(misfit), finest), 2))
            for feature, misfit in zip(features, misfits, strict=True)
            # Chance alone puts some edge near a speck, so a feature must repeat within its radius.
            if misfit <= min(limit, np.abs(feature.line - feature.line.mean()).mean() / 2)
        )
        return cls(kept) if len(kept) > 1 and kept[0].points == features[0].points else None

    def compare(self, part: Foreground) -> tuple[Array, list[tuple[str, Array]]]:
        """Return the holes that are in place, with their rims; and each flaw's kind and mask."""
        from skimage.draw import polygon

        shape, edges = part.mask.shape, _edges_of(part)
        if not edges:  # what is left of the part is too thin to have an edge
            return np.zeros(shape, bool), [("wrong outline", part.mask)]
        lines, gaps = self._align(edges)
        expected, reach, flaws = np.zeros(shape, bool), 0.0, []
        for index, (feature, line, gap) in enumerate(zip(self.features, lines, gaps, strict=True)):
            if gap > feature.tolerance:
                place = np.zeros(shape, bool)
                place[polygon(line.imag, line.real, shape)] = True
                flaws.append(_flaw(feature, place, part, is_first=index == 0))
            elif feature.is_hole:
                expected[polygon(line.imag, line.real, shape)] = True
                reach = max(reach, feature.tolerance)
        if expected.any():
            holes = ndimage.maximum_filter(expected, 2 * int(reach) + 1) & ~part.solid
            expected = ndimage.maximum_filter(holes, 2 * part.blurred + 1)
        return expected, flaws

    def _align(self, edges: Sequence["_Edge"]) -> tuple[list[Array], Array]:
        """Return each feature's points on a part, and their largest gap from its edges."""
        lines = [feature.line for feature in self.features]
        starts = np.cumsum([0, *map(len, lines[:-1])])
        is_hole = np.repeat([f.is_hole for f in self.features], list(map(len, lines)))
        points = np.concatenate([edge.line for edge in edges])
        normals = np.concatenate([edge.normals for edge in edges])
        # A third coordinate keeps the edges of holes from matching those of pieces.
        apart = float(np.abs(points - points.mean()).max())
        heights = np.concatenate([np.full(len(edge.line), apart * edge.is_hole) for edge in edges])
        tree = scipy.spatial.KDTree(np.column_stack([as_xy(points), heights]))

        def query(placed: Array, step: int = 1) -> tuple[Array, Array]:
            axes = np.broadcast_arrays(placed.real, placed.imag, apart * is_hole)
            gaps, nearest = tree.query(np.stack(axes, axis=-1)[..., ::step, :])
            return gaps, nearest

        # The root makes a few wide gaps, as of a missing feature, count less than many narrow ones.
        poses = np.array(list(_poses(lines, edges)))
        costs = np.sqrt(query(poses, 8)[0]).mean(axis=1)
        # Of poses that a symmetry makes equal, the first is nearest to how the samples lay.
        placed = poses[np.argmax(costs <= costs.min() + params.LAYOUT_TIE)]
        for _ in range(params.OUTLINE_STEPS):
            nearest = query(placed)[1]
            placed, before = refine(placed, points[nearest], normals[nearest]), placed
            if np.abs(placed - before).max() < 0.1:
                break
        return np.split(placed, starts[1:]), np.maximum.reduceat(query(placed)[0], starts)


def shared_pieces(masks: Sequence[Array]) -> tuple[float, ...]:
    """Return the areas of the pieces that three quarters of these parts have, if of several."""
    areas = [_areas(mask) for mask in masks]
    shared = []
    for rank in range(max(map(len, areas), default=0)):
        ranked = np.array([part[rank] if rank < len(part) else 0 for part in areas])
        usual, ratio = float(np.median(ranked)), params.PIECE_AREA_RATIO
        if np.mean((ranked > usual / ratio) & (ranked < usual * ratio)) < params.FRAMING_AGREEMENT:
            break
        shared.append(usual)
    return tuple(shared) if len(shared) > 1 else ()


def count_missing(mask: Array, pieces: Sequence[float]) -> int:
    """Return how many of the `pieces`, which are areas from the largest down, a part lacks."""
    present = 0
    areas = _areas(mask)
    for usual in pieces:
        if present < len(areas) and areas[present] >= usual / params.PIECE_AREA_RATIO:
            present += 1
    return len(pieces) - present


def _areas(mask: Array) -> Array:
    return np.sort(np.bincount(ndimage.label(mask)[0].ravel())[1:])[::-1]


class _Edge(NamedTuple):
    """The closed line around a piece or a hole of one part."""

    line: Array
    is_hole: bool
    area: float
    center: complex

    @classmethod
    def of(cls, line: Array) -> Self:
        """Measure a polygon by the shoelace formula. The line around a hole runs the other way."""
        cross = (line[:-1].conj() * line[1:]).imag
        center = ((line[:-1] + line[1:]) * cross).sum() / (3 * cross.sum())
        return cls(line, bool(cross.sum() < 0), abs(float(cross.sum())) / 2, complex(center))

    @property
    def normals(self) -> Array:
        tangents = np.roll(self.line, -2) - np.roll(self.line, 2)
        return np.asarray(1j * tangents / np.maximum(np.abs(tangents), 1e-9))


def _edges_of(part: Foreground) -> list[_Edge]:
    """Return the edges of a part's pieces and holes, the largest first."""
    from skimage.measure import find_contours

    rows, cols = bounding_box(part.mask)
    corner = complex(cols.start - 1, rows.start - 1)
    lines = find_contours(np.pad(part.solid[rows, cols], 1), 0.5, "high")
    edges = (_Edge.of(line @ [1j, 1] + corner) for line in lines)
    return sorted((e for e in edges if e.area >= params.HOLE_MIN_PIXELS), key=lambda e: -e.area)


def _poses(lines: Sequence[Array], edges: Sequence[_Edge]) -> Iterator[Array]:
    """Yield all points of a layout in each pose that its outline or its features suggest."""
    points, outline = np.concatenate(lines), lines[0]
    area = _Edge.of(np.append(outline, outline[0])).area
    outermost = sorted((line.mean() for line in lines[1:]), key=abs)[-params.LAYOUT_ANCHORS :]
    # Of pieces that are about as large, any may be the one that was largest in the samples.
    for main in edges[: params.LAYOUT_ANCHORS]:
        if main.is_hole or main.area < edges[0].area / params.PIECE_AREA_RATIO:
            continue
        scale, contour = np.sqrt(main.area / area), evenly_spaced(main.line, OUTLINE_POINTS)
        fits = [placed - main.center for placed in initial_poses(outline, contour)]
        arms = [edge.center - main.center for edge in edges if edge is not main]
        for mirrored in (False, True):
            form = outline[::-1].conj() if mirrored else outline
            turns = [np.vdot(form, fit) for fit in fits]
            turns += [
                arm * (anchor if mirrored else anchor.conjugate())
                for anchor in outermost
                for arm in arms
                if abs(abs(arm) - scale * abs(anchor)) < 2 * params.LAYOUT_MIN_TOLERANCE
            ]
            for angle in sorted(set(np.angle(turns).round(2).tolist()), key=abs):
                turned = (points.conj() if mirrored else points) * np.exp(1j * angle)
                yield main.center + scale * turned


def _flaw(feature: Feature, place: Array, part: Foreground, is_first: bool) -> tuple[str, Array]:
    """Return the kind and the mask of a feature that is not in its `place`."""
    if is_first:
        labels = ndimage.label(part.mask)[0]
        wrong = place ^ np.isin(labels, labels[place & part.mask])
        deep = ndimage.binary_opening(wrong)
        return "wrong outline", deep if deep.any() else wrong
    lacking = place & (part.solid if feature.is_hole else ~part.mask)
    state = "missing" if lacking.sum() >= 0.9 * place.sum() else "misplaced or misshapen"
    return f"{state} {'hole' if feature.is_hole else 'piece'}", lacking if lacking.any() else place
