"""Find a part that lies on a plain background, and what it lacks of the outline of good parts.

The background is a smooth shading that is fitted to the frame's border, and the part is what
differs from it. Outlines are registered by iterative closest points, so a part may lie anywhere
and at any angle. Points in the plane are complex numbers x + iy here.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple, Self

import numpy as np
import scipy
from scipy import ndimage

from texgauge.core.color import ColorImage, Crop
from texgauge.core.regions import bounding_box, convex_hull
from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.scene import upsample_nearest

#: An outline has this many points, also in the reference file.
OUTLINE_POINTS = 256

_SQUARE = np.ones((3, 3), bool)


class Foreground(NamedTuple):
    """A part on its background. The arrays have every `step`-th pixel of the image."""

    mask: Array
    step: int
    #: This many rings of pixels along its outline are blurred with the background.
    blurred: int
    #: Each pixel's ΔE from the background, in multiples of the ΔE that noise does not reach.
    distance: Array
    #: The mask without its holes.
    solid: Array
    #: The mask without its small pieces, of which no hull or outline is asked.
    large: Array

    def region(self, convex: bool = False, outline: "Outline | None" = None) -> Array:
        """Return the mask without its blurred rim.

        Holes count as part, since they may be defects. So does a notch if good parts are `convex`,
        and so does all that it lacks of their `outline`. The detectors then see background there,
        and fail it.
        """
        missing = self.notches if convex else np.zeros_like(self.mask)
        if outline:
            missing |= outline.missing_from(self.large)
        whole = _fill_holes(self.mask | missing) if missing.any() else self.mask
        inner: Array = ndimage.distance_transform_cdt(whole) > self.blurred
        return inner | missing if outline else inner

    @property
    def is_highlight(self) -> bool:
        """Whether it is only the bright place of something much larger that stands out faintly."""
        faint = ndimage.uniform_filter(self.distance, 5) > params.HIGHLIGHT_FAINT_SHARE
        labels, _ = ndimage.label(faint)
        area = np.count_nonzero(np.isin(labels, np.unique(labels[self.mask & faint])))
        return bool(area > params.HIGHLIGHT_AREA_RATIO * np.count_nonzero(self.mask))

    @property
    def spans_the_frame(self) -> bool:
        return bool(self.mask.any(axis=0).all() or self.mask.any(axis=1).all())

    @property
    def notches(self) -> Array:
        """What the part lacks of its convex hull."""
        return _opening(convex_hull(self.large) & ~self.mask)


class Outline(NamedTuple):
    """The outline of good parts, in the pixels of a `Foreground`."""

    #: The x and y of `OUTLINE_POINTS` points, at equal steps along the outline.
    points: tuple[tuple[float, float], ...]
    #: The outlines of good parts stay this close to it.
    tolerance: float

    @classmethod
    def shared_by(cls, masks: Sequence[Array]) -> Self | None:
        """Return the outline that three quarters of these parts have, if there is one."""
        contours = [_contour(piece) for mask in masks for piece in _pieces(mask)]
        if len(contours) < 3:
            return None
        contours.sort(key=lambda contour: float(np.abs(np.diff(contour)).sum()))
        shape = contours.pop(len(contours) // 2)
        shape -= shape.mean()
        finest = params.OUTLINE_MIN_TOLERANCE
        misfit = np.quantile([_register(shape, contour, finest)[1] for contour in contours], 0.75)
        if misfit > max(params.OUTLINE_MAX_MISFIT * np.abs(shape).mean(), finest):
            return None
        points = as_xy(shape).round(2).tolist()
        return cls(tuple(map(tuple, points)), round(max(1.5 * float(misfit), finest), 2))

    def missing_from(self, mask: Array) -> Array:
        """Return the pixels that each piece of a mask needs in order to have this outline."""
        from skimage.draw import polygon2mask

        shape, missing = np.array(self.points) @ [1, 1j], np.zeros_like(mask)
        for piece in _pieces(mask):
            placed, misfit = _register(shape, _contour(piece), self.tolerance)
            if misfit > self.tolerance:
                gaps = polygon2mask(mask.shape, as_xy(placed)[:, ::-1]) & ~mask
                deep = gaps & (ndimage.distance_transform_edt(~mask) > self.tolerance + 0.5)
                missing |= ndimage.binary_dilation(deep, iterations=int(self.tolerance) + 2) & gaps
        return missing


def find_faint_part(image: ColorImage) -> Array | None:
    """Return the mask of a part that stands out only once the background's noise is averaged away.

    Its outline is unsure, so the mask is convex. The result is None if there is no such part.
    """
    step = -(-max(image.pixels.shape[:2]) // params.FAINT_SEARCH_SIDE)
    small = Crop(image, (slice(step // 2, None, step),) * 2)
    side = params.FAINT_SMOOTHING
    lab = small.planes("lab")
    if small.inside is not None and small.inside.any():
        lab = np.where(small.inside, lab, np.median(lab[:, small.inside], axis=1)[:, None, None])
    background = _subtract_background(ndimage.uniform_filter(lab, (1, side, side)), small.inside)
    if background is None:
        return None
    distance, limit = background
    closed = _fill_holes(_erode(_dilate(distance > limit)))
    # An opening takes off the folds and streaks of the background that touch the part.
    width = int(params.FAINT_MIN_WIDTH * ndimage.distance_transform_cdt(closed).max()) * 2 + 1
    labels, _ = ndimage.label(ndimage.grey_opening(closed, width))
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    if areas.max() < params.PART_MIN_AREA * labels.size:
        return None
    hull = convex_hull((areas >= areas.max() / 5)[labels])
    return upsample_nearest(ndimage.minimum_filter(hull, side), step, image.pixels.shape[:2])


def find_foreground(image: ColorImage, smallest: float = np.inf) -> Foreground | None:
    """Return what stands out from the background, which is what the frame's border shows.

    Further pieces count if they have a fifth of the area of the largest, or the `smallest` area.
    """
    step = -(-max(image.pixels.shape[:2]) // params.PART_SEARCH_SIDE)
    small = Crop(image, (slice(step // 2, None, step),) * 2)
    background = _subtract_background(small.planes("lab"), small.inside)
    if background is None:
        return None
    distance, noise_limit = background
    if not (distance > noise_limit).any():
        return None

    # Beside a part that stands out clearly, faint shadows and halos are background too.
    limit = max(noise_limit, float(np.median(distance[distance > noise_limit])) / 4)
    closed = _erode(_dilate(np.pad(distance > limit, 2)))
    labels, _ = ndimage.label(_opening(_fill_holes(closed))[2:-2, 2:-2])
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    if areas.max() < params.PART_MIN_AREA * labels.size:
        return None
    mask = (areas >= min(areas.max() / 5, smallest))[labels]

    # The blurred rim ends at the first ring that is about as far from the background as the next.
    depth = ndimage.distance_transform_cdt(mask).ravel()
    rings = np.bincount(depth, distance.ravel()) / np.bincount(depth).clip(1)
    settled = np.flatnonzero(rings[1:-1] > 0.9 * rings[2:]) + 1
    # Uneven light or a smooth texture also departs from the background, but gradually: its rings
    # never settle, or settle close to the noise. Then there is no part.
    if not len(settled) or rings[settled[0]] < 1.5 * noise_limit:
        return None
    solid, large = mask & closed[2:-2, 2:-2], (areas >= areas.max() / 5)[labels]
    return Foreground(mask, step, int(settled[0]), distance / noise_limit, solid, large)


def _subtract_background(lab: Array, inside: Array | None) -> tuple[Array, float] | None:
    """Return each pixel's ΔE from the background, and the ΔE that noise does not reach.

    The result is None if the frame's border is not plain.
    """
    rows, cols = lab.shape[1:]
    known = np.ones((rows, cols), bool) if inside is None else inside
    band = max(min(rows, cols) // 40, 2)
    border = known.copy()
    border[band:-band, band:-band] = False
    if min(rows, cols) < 16 or np.count_nonzero(border) < rows + cols:
        return None
    shading = _shading_terms(rows, cols)
    colors, terms = lab[:, border].T, shading[:, border].T
    misfit = np.linalg.norm(colors - np.median(colors, axis=0), axis=1)
    for _ in range(3):  # the part may touch the border, so the fit leaves out what is furthest
        near = misfit <= np.quantile(misfit, params.MIN_BACKGROUND_SHARE)
        weights = np.linalg.lstsq(terms[near], colors[near])[0]
        misfit = np.linalg.norm(colors - terms @ weights, axis=1)
    noise = float(np.median(misfit))
    limit = max(params.PART_MIN_NOISES * noise, params.PART_MIN_DELTA_E)
    if noise > params.MAX_BACKGROUND_NOISE or np.mean(misfit < limit) < params.MIN_BACKGROUND_SHARE:
        return None
    distance = np.linalg.norm(lab - np.einsum("tc,tyx->cyx", weights, shading), axis=0)
    return np.where(known, distance, 0), limit


@lru_cache(maxsize=1)
def _shading_terms(rows: int, cols: int) -> Array:
    """Return the planes whose sums model uneven light and vignetting."""
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, cols), indexing="ij")
    return np.array([np.ones_like(x), x, y, x * x + y * y])


def _dilate(mask: Array) -> Array:
    """Dilate by a 3 × 3 square. Like `_erode` and `_fill_holes`, it is quicker than SciPy's."""
    padded = _with_border(mask)
    rows = padded[:-2] | padded[1:-1] | padded[2:]
    return np.asarray(rows[:, :-2] | rows[:, 1:-1] | rows[:, 2:])


def _erode(mask: Array) -> Array:
    padded = _with_border(mask)
    rows = padded[:-2] & padded[1:-1] & padded[2:]
    return np.asarray(rows[:, :-2] & rows[:, 1:-1] & rows[:, 2:])


def _opening(mask: Array) -> Array:
    return _dilate(_erode(mask))


def _fill_holes(mask: Array) -> Array:
    labels, _ = ndimage.label(~_with_border(mask))
    return np.asarray(labels[1:-1, 1:-1] != labels[0, 0])


def _with_border(mask: Array) -> Array:
    padded = np.zeros((mask.shape[0] + 2, mask.shape[1] + 2), bool)
    padded[1:-1, 1:-1] = mask
    return padded


def _pieces(mask: Array) -> Iterator[Array]:
    labels, count = ndimage.label(mask)
    return (labels == label for label in range(1, count + 1))


def as_xy(points: Array) -> Array:
    return np.column_stack([points.real, points.imag])


def _contour(piece: Array) -> Array:
    """Return `OUTLINE_POINTS` points at equal steps along the outline of a connected mask."""
    from skimage.measure import find_contours

    rows, cols = bounding_box(piece)
    line = max(find_contours(_with_border(piece[rows, cols]), 0.5), key=len) @ [1j, 1]
    return evenly_spaced(line, OUTLINE_POINTS) + complex(cols.start - 1, rows.start - 1)


def evenly_spaced(line: Array, count: int) -> Array:
    """Return this many points at equal steps along a closed line."""
    along = np.append(0, np.abs(np.diff(line)).cumsum())
    return np.asarray(np.interp(np.arange(count) * along[-1] / count, along, line))


def _register(shape: Array, contour: Array, tolerance: float) -> tuple[Array, float]:
    """Move, turn, scale and maybe mirror `shape` onto `contour`; return it and the largest gap.

    The first pose with no gap as large as `tolerance` is taken, or else the best.
    """
    # With points between them, the nearest point is also about the nearest place on the line.
    count = OUTLINE_POINTS
    dense = np.interp(np.arange(4 * count) / 4, np.arange(count), contour, period=count)
    tree = scipy.spatial.KDTree(as_xy(dense))
    tangents = np.roll(dense, -6) - np.roll(dense, 6)
    normals = tangents * 1j / np.maximum(np.abs(tangents), 1e-9)
    attempts = []
    for placed in initial_poses(shape, contour):
        for _ in range(params.OUTLINE_STEPS):
            gaps, nearest = tree.query(as_xy(placed))
            if gaps.max() < tolerance:
                return placed, float(gaps.max())
            placed = refine(placed, dense[nearest], normals[nearest])
        gaps = tree.query(as_xy(placed))[0]
        attempts.append((np.sqrt(gaps).mean(), float(gaps.max()), placed))
    _, misfit, placed = min(attempts, key=lambda attempt: attempt[0])
    return placed, misfit


def initial_poses(shape: Array, contour: Array) -> list[Array]:
    """Return the best fits of point to point, over all places where the outlines may begin."""
    center, poses = contour.mean(), []
    for form in (shape, shape[::-1].conj()):
        correlation = np.fft.ifft(np.fft.fft(contour - center) * np.fft.fft(form).conj())
        sizes = np.abs(correlation)
        for lag in np.flatnonzero((sizes >= np.roll(sizes, 1)) & (sizes >= np.roll(sizes, -1))):
            poses.append((sizes[lag], center + form * correlation[lag] / np.vdot(form, form)))
    poses.sort(key=lambda pose: -pose[0])
    return [placed for _, placed in poses[: params.OUTLINE_STARTS]]


def refine(placed: Array, nearest: Array, normals: Array) -> Array:
    """Take one least-squares step toward the other outline, in which wide gaps count little."""
    arms = placed - placed.mean()
    moves = np.array([np.ones_like(arms), np.full_like(arms, 1j), arms, 1j * arms])
    weights = 1 / (1 + np.square(np.abs(nearest - placed)))
    effects, wanted = (moves * normals.conj()).real, ((nearest - placed) * normals.conj()).real
    amounts = np.linalg.lstsq((effects * weights).T, wanted * weights, rcond=1e-4)[0]
    return np.asarray(placed + amounts @ moves)
