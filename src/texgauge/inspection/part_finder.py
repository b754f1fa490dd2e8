"""The shape that good parts have, and what a part lacks of it, wherever and however it lies.

Find a part that lies on a plain background.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from texgauge.core.color import ColorImage, Crop
from texgauge.core.regions import bounding_box, convex_hull
from texgauge.core.types import Array
from texgauge.inspection.cells import enlarged

POINTS = 256
_STARTS, _ROUNDS = 4, 8  # ways in which the shape may lie, and steps to refine each
_FINEST = 1.5  # pixels: no outline is trusted to repeat better
_LOOSEST = 0.1  # of the radius: parts that differ by more have no one shape


class Outline(NamedTuple):
    """In the pixels that the finder works on."""

    #: ``POINTS`` pairs of x and y, at equal steps along the outline.
    points: tuple[tuple[float, float], ...]
    #: The outlines of good parts stay this close to it.
    tolerance: float

    @classmethod
    def shared_by(cls, parts: Sequence[Array]) -> Self | None:
        """The outline that three quarters of these masks have, if there is one."""
        traced = sorted((_trace(piece) for part in parts for piece in _pieces(part)), key=_length)
        if len(traced) < 3:
            return None
        shape = traced.pop(len(traced) // 2)
        shape -= shape.mean()
        usual = np.quantile([_placed(shape, each, _FINEST)[1] for each in traced], 0.75)
        if usual > max(_LOOSEST * np.abs(shape).mean(), _FINEST):
            return None
        points = np.c_[shape.real, shape.imag].round(2).tolist()
        return cls(tuple(map(tuple, points)), round(max(1.5 * float(usual), _FINEST), 2))

    def lacking(self, part: Array) -> Array:
        """What has to be added to each piece of a mask to give it this outline."""
        from skimage.draw import polygon2mask

        shape, lacking = np.array(self.points) @ [1, 1j], np.zeros_like(part)
        for piece in _pieces(part):
            placed, misfit = _placed(shape, _trace(piece), self.tolerance)
            if misfit > self.tolerance:
                gaps = polygon2mask(part.shape, np.c_[placed.imag, placed.real]) & ~part
                deep = gaps & (ndimage.distance_transform_edt(~part) > self.tolerance + 0.5)
                lacking |= ndimage.binary_dilation(deep, iterations=int(self.tolerance) + 2) & gaps
        return lacking


def _pieces(part: Array) -> Iterator[Array]:
    labels, count = ndimage.label(part)
    return (labels == number for number in range(1, count + 1))


def _trace(piece: Array) -> Array:
    """Points along the outline, as x + iy."""
    from skimage.measure import find_contours

    rows, cols = bounding_box(piece)
    line = max(find_contours(np.pad(piece[rows, cols], 1), 0.5), key=len) @ [1j, 1]
    along = np.append(0, np.abs(np.diff(line)).cumsum())
    points = np.interp(np.arange(POINTS) * along[-1] / POINTS, along, line)
    return np.asarray(points + complex(cols.start - 1, rows.start - 1))


def _length(points: Array) -> float:
    return float(np.abs(np.diff(points)).sum())


def _placed(shape: Array, points: Array, enough: float) -> tuple[Array, float]:
    """`shape` moved, turned, scaled and maybe mirrored onto `points`; and the largest gap left.

    The first way that leaves less than `enough` is taken.
    """
    # Points midway too, so that the nearest one is also about the nearest place on the line.
    dense = np.interp(np.arange(4 * POINTS) / 4, np.arange(POINTS), points, period=POINTS)
    tree, tries = KDTree(np.c_[dense.real, dense.imag]), []
    across = np.roll(dense, -6) - np.roll(dense, 6)
    across = across * 1j / np.maximum(np.abs(across), 1e-9)
    for placed in _starts(shape, points):
        for _ in range(_ROUNDS):
            gaps, nearest = tree.query(np.c_[placed.real, placed.imag])
            if gaps.max() < enough:
                return placed, float(gaps.max())
            placed = _refined(placed, dense[nearest], across[nearest])
        gaps = tree.query(np.c_[placed.real, placed.imag])[0]
        tries.append((np.sqrt(gaps).mean(), float(gaps.max()), placed))
    _, misfit, placed = min(tries, key=lambda each: each[0])
    return placed, misfit


def _starts(shape: Array, points: Array) -> list[Array]:
    """The best fits of point to point, over all places where the two outlines may begin."""
    center, found = points.mean(), []
    for form in (shape, shape[::-1].conj()):
        factors = np.fft.ifft(np.fft.fft(points - center) * np.fft.fft(form).conj())
        sizes = np.abs(factors)
        for at in np.flatnonzero((sizes >= np.roll(sizes, 1)) & (sizes >= np.roll(sizes, -1))):
            found.append((sizes[at], center + form * factors[at] / np.vdot(form, form)))
    return [placed for _, placed in sorted(found, key=lambda each: -each[0])[:_STARTS]]


def _refined(placed: Array, nearest: Array, across: Array) -> Array:
    """One least-squares step toward the other outline, in which a gap of pixels counts little."""
    arms = placed - placed.mean()
    moves = np.array([np.ones_like(arms), np.full_like(arms, 1j), arms, 1j * arms])
    weights = 1 / (1 + np.square(np.abs(nearest - placed)))
    effects, wanted = (moves * across.conj()).real, ((nearest - placed) * across.conj()).real
    amounts = np.linalg.lstsq((effects * weights).T, wanted * weights, rcond=1e-4)[0]
    return np.asarray(placed + amounts @ moves)


_SIDE = 768  # larger images are searched at every second, third … pixel
_PLAIN = 0.7  # this share of the frame's border must be background
_NOISIEST = 6.0  # the median ΔE of a plain background from its smooth shading
_NOISES = 3.0  # a part is this many of those medians from the background,
_LEAST = 1.5  # and this ΔE
_SMALLEST = 0.01  # of the frame
_FAINT, _HIGHLIGHT = 0.5, 2.5  # see `Sighting.is_highlight`: a distance, and a ratio of areas
_SQUARE = np.ones((3, 3), bool)


class Sighting(NamedTuple):
    """A part on its background, at every `step`-th pixel."""

    part: Array
    step: int
    #: How many rings of its outline are blurred with the background.
    blurred: int
    #: Each pixel's ΔE from the background, in multiples of what noise does not reach.
    distance: Array

    @property
    def is_highlight(self) -> bool:
        """Whether it is only the bright place of something much larger that stands out faintly."""
        labels, _ = ndimage.label(ndimage.uniform_filter(self.distance, 5) > _FAINT)
        whole = np.isin(labels, np.unique(labels[self.part & (labels > 0)]))
        return bool(np.count_nonzero(whole) > _HIGHLIGHT * np.count_nonzero(self.part))

    @property
    def spans_the_frame(self) -> bool:
        return bool(self.part.any(axis=0).all() or self.part.any(axis=1).all())

    @property
    def notches(self) -> Array:
        """What the part lacks of its convex hull."""
        return np.asarray(ndimage.binary_opening(convex_hull(self.part) & ~self.part, _SQUARE))


def find_part(
    image: ColorImage, convex: bool = False, outline: Outline | None = None
) -> Array | None:
    """Where the part is, without its blurred outline; None if no plain background surrounds one.

    Holes in the part count as part, since they may be defects. So does a notch if good parts are
    `convex`, and all that it lacks of their `outline`: the detectors then see background there.
    """
    if (seen := sight(image)) is None:
        return None
    lacking = seen.notches if convex else np.zeros_like(seen.part)
    if outline:
        lacking |= outline.lacking(seen.part)
    whole = ndimage.binary_fill_holes(seen.part | lacking) if lacking.any() else seen.part
    inner = ndimage.distance_transform_cdt(whole) > seen.blurred
    return enlarged(inner | lacking if outline else inner, seen.step, image.pixels.shape[:2])


def sight(image: ColorImage) -> Sighting | None:
    """Look for a part. The background is what the frame's border shows, and may be shaded.

    Further pieces count if they are a fifth of the largest.
    """
    step = -(-max(image.pixels.shape[:2]) // _SIDE)
    small = Crop(image, (slice(step // 2, None, step),) * 2)
    if min(small.pixels.shape[:2]) < 16 or (found := _from_background(small)) is None:
        return None
    distance, cut = found
    if not (distance > cut).any():
        return None
    # Faint shadows and halos are background too, beside a part that stands out clearly.
    part = np.pad(distance > max(cut, float(np.median(distance[distance > cut])) / 4), 2)
    part = ndimage.binary_fill_holes(ndimage.binary_closing(part, _SQUARE))
    labels, _ = ndimage.label(ndimage.binary_opening(part, _SQUARE)[2:-2, 2:-2])
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    if areas.max() < _SMALLEST * labels.size:
        return None
    part = (areas >= areas.max() / 5)[labels]
    depth = ndimage.distance_transform_cdt(part)
    rings = np.bincount(depth.ravel(), distance.ravel()) / np.bincount(depth.ravel()).clip(1)
    # The outline ends at the first ring that is about as far from the background as the next.
    settled = np.flatnonzero(rings[1:-1] > 0.9 * rings[2:]) + 1
    # Uneven light or a smooth texture also departs from the background, but gradually: its rings
    # never settle, or settle close to the noise. Then there is no part.
    if not len(settled) or rings[settled[0]] < 1.5 * cut:
        return None
    return Sighting(part, step, int(settled[0]), distance / cut)


def _from_background(image: Crop) -> tuple[Array, float] | None:
    """Each pixel's ΔE from the background, and the ΔE that noise does not reach."""
    lab = image.planes("lab")
    rows, cols = lab.shape[1:]
    known = np.ones((rows, cols), bool) if image.inside is None else image.inside
    band = max(min(rows, cols) // 40, 2)
    border = known.copy()
    border[band:-band, band:-band] = False
    if np.count_nonzero(border) < rows + cols:
        return None
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, cols), indexing="ij")
    shading = np.array([np.ones_like(x), x, y, x * x + y * y])  # uneven light, and vignetting
    colors, terms = lab[:, border].T, shading[:, border].T
    away = np.linalg.norm(colors - np.median(colors, axis=0), axis=1)
    for _ in range(3):  # the part may touch the border, so the fit leaves out what is furthest
        near = away <= np.quantile(away, _PLAIN)
        weights = np.linalg.lstsq(terms[near], colors[near])[0]
        away = np.linalg.norm(colors - terms @ weights, axis=1)
    noise = float(np.median(away))
    cut = max(_NOISES * noise, _LEAST)
    if noise > _NOISIEST or np.mean(away < cut) < _PLAIN:
        return None
    distance = np.linalg.norm(lab - np.einsum("tc,tyx->cyx", weights, shading), axis=0)
    return np.where(known, distance, 0), cut
