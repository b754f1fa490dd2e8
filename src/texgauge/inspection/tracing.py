"""Gaussian smoothing of a small window; SciPy's takes several times as long on float32.

Find a defect's own pixels, around a place where the heat map is high.

The heat map says where, to some pixels. The outline comes from the colors: from how far each pixel,
and each small mean of pixels, is from the Gaussian of the surroundings.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.core.jit import kernel
from texgauge.core.regions import bounding_box
from texgauge.core.types import Array, Box
from texgauge.inspection.cells import enlarged
from texgauge.inspection.detectors.base import Scene, scattered

_TRUNCATE = 2.5  # deviations


def smoothed(planes: Array, deviation: float) -> Array:
    """Of ``(channels, rows, cols)`` float32; beyond the edges, the edge's values continue."""
    return _convolved(np.ascontiguousarray(planes, np.float32), _weights(deviation))


@cache
def _weights(deviation: float) -> Array:
    reach = round(_TRUNCATE * deviation)
    weights = np.exp(-0.5 * np.square(np.arange(-reach, reach + 1) / deviation))
    return np.asarray(weights / weights.sum(), np.float32)


@kernel
def _convolved(planes: Array, weights: Array) -> Array:
    reach, (rows, cols) = len(weights) // 2, planes.shape[1:]
    result, line = np.zeros_like(planes), np.empty(cols + 2 * reach, np.float32)
    for channel in range(len(planes)):
        for row in range(rows):
            line[:] = 0
            for step in range(len(weights)):
                near, weight = min(max(row + step - reach, 0), rows - 1), weights[step]
                for col in range(cols):
                    line[np.uint64(reach + col)] += weight * planes[channel, near, col]
            line[:reach], line[reach + cols :] = line[reach], line[reach + cols - 1]
            for step in range(len(weights)):
                weight = weights[step]
                for col in range(cols):
                    result[channel, row, col] += weight * line[np.uint64(step + col)]
    return result


#: So many times as long as it is wide, a defect is a line.
LINE = 5

#: As shares of the highest heat: where a defect must stand out; where it may, and what is not its
#: surroundings; and beyond which it is not.
_PEAK, _CORE, _SUPPORT = 0.75, 0.35, 0.15
#: In deviations: where a defect ends; what is more than the surroundings hold; what stands out
#: beyond doubt; and what does so even beside another defect.
_ENDS, _OUTLIER, _STANDS_OUT, _CLEARLY = 3.0, 3.5, 5.0, 8.0
_HALF = 0.5  # a blurred step has its edge at half its height
_ONE_COLOR = 0.9  # of the mean deviation is left in the deviation of the mean, for a plain stain
_BAYS = 0.5  # of the root of a defect's area: bays of a smaller radius belong to it
_SMOOTHINGS, _NEARBY = (0, 1.2, 3.0), 3.0  # deviations of Gaussians, in pixels
_GAP = 2  # pixels on each side of a defect's pieces, by which they may be apart
_MARGIN = 8  # pixels of surroundings, at least
_WINDOW = 400 * 400  # a larger place is traced on a coarser level of the pyramid
_SAMPLED = 800  # pixels of the surroundings
_ROUNDING = 0.05  # a variance in CIELAB that 8 bits add to anything
_SQUARE = np.ones((3, 3), bool)


class Trace(NamedTuple):
    """A defect within a window of the surface, at every `step`-th pixel."""

    window: Box
    step: int
    mask: Array
    #: What else stands out clearly in the window, apart from it.
    others: Array
    #: ``(3, rows, cols)``: the window's CIELAB less that of a sound surface, which is `around`.
    away: Array
    around: Array
    #: By how many deviations its colors stand out.
    clarity: float

    @property
    def visible(self) -> bool:
        """If not, it is a change of texture, and its mask is where the heat is high."""
        return self.clarity >= _OUTLIER

    @property
    def distinct(self) -> bool:
        """Whether its colors leave no doubt, whatever the detectors say."""
        return self.clarity >= _STANDS_OUT

    def pixels(self, mask: Array) -> Array:
        """One of its masks, for every pixel of the window."""
        return enlarged(mask, self.step, tuple(at.stop - at.start for at in self.window))


def trace(scene: Scene, heat: Array, taken: Array) -> Trace:
    """The defect at the peak of `heat`. Pixels that are `taken` belong to another."""
    core, support = (_around_peak(heat, share) for share in (_CORE, _SUPPORT))
    window, level = _window(scene, bounding_box(support))
    step = 1 << level
    lab = scene.pyramid[level][:, *(slice(at.start // step, at.stop // step) for at in window)]
    rows, cols = (np.arange(at.start // step, at.stop // step) * step + step // 2 for at in window)
    cells = np.ix_(rows // scene.cell, cols // scene.cell)
    known = ~np.isnan(lab[0]) & ~taken[np.ix_(rows, cols)]
    heat, core, support = heat[cells], core[cells] & known, support[cells] & known
    if not core.any():
        return Trace(window, step, core, core, np.zeros_like(lab), np.zeros(3), 0.0)
    calm = np.flatnonzero(known & (heat <= max(_CORE * heat.max(), _lower(heat[known]))))
    calm = calm[scattered(len(calm), _SAMPLED)]
    away, around = _less_shading(lab, known, calm, core)
    mask, clarity, last = _standing_out(
        away if away[1:].any() else away[:1], calm, heat, core, support
    )
    mask = _solid(mask) & known if mask.any() else core & (heat >= _HALF * heat[core].max())
    others = (last > _CLEARLY) & ~ndimage.maximum_filter(mask, 4 * int(_SMOOTHINGS[-1]) + 1)
    return Trace(window, step, mask, others, away, around, clarity)


def _lower(values: Array) -> float:
    """What two fifths of the values are below."""
    return float(np.partition(values, rank := 2 * len(values) // 5)[rank])


def _around_peak(heat: Array, share: float) -> Array:
    labels, _ = ndimage.label(heat >= share * heat.max(), _SQUARE)
    return np.asarray(labels == labels.flat[heat.argmax()])


def _window(scene: Scene, cells: Box) -> tuple[Box, int]:
    """The pixels of these cells with their surroundings, and the level to look at them on."""
    sides = [(at.stop - at.start) * scene.cell for at in cells]
    margin = max(_MARGIN, min(sides) // 4)
    ends = [
        (max(at.start * scene.cell - margin, 0), min(at.stop * scene.cell + margin, length))
        for at, length in zip(cells, scene.shape, strict=True)
    ]
    area = math.prod(stop - start for start, stop in ends)
    level = min(max(math.ceil(math.log(area / _WINDOW, 4)), 0), len(scene.pyramid) - 1)
    rows, cols = (slice(start >> level << level, stop >> level << level) for start, stop in ends)
    return (rows, cols), level


def _less_shading(lab: Array, known: Array, calm: Array, core: Array) -> tuple[Array, Array]:
    """Without a plane that is fitted to the `calm` pixels; and the plane's color at the core."""
    y, x = (np.linspace(-1, 1, length, dtype=np.float32) for length in known.shape)
    rows, cols = np.divmod(calm, len(x))
    terms, colors = np.c_[np.ones(len(calm)), y[rows], x[cols]], lab[:, rows, cols].T
    misfit = np.linalg.norm(colors - np.median(colors, axis=0), axis=1)
    near = misfit <= 3 * np.median(misfit)
    level, down, right = np.linalg.lstsq(terms[near], colors[near], rcond=0.1)[0].astype(np.float32)
    plane = (level[:, None] + down[:, None] * y)[..., None] + right[:, None, None] * x
    return np.where(known, lab - plane, np.float32(0)), plane[:, core].mean(axis=1)


def _standing_out(
    away: Array, calm: Array, heat: Array, core: Array, support: Array
) -> tuple[Array, float, Array]:
    """The mask, by how many deviations the core stands out at most, and by how many the rest does.

    Sharp parts come first; smoothing then finds the faint ones without blurring those.
    """
    mask, clarity, clearest, last = np.zeros_like(core), 0.0, heat, heat
    # Where the detectors see little, a pixel has to stand out more.
    trust = np.where(support, np.minimum(heat / (_CORE * heat[core].max()), 1), 0) ** 0.5
    peak = core & (heat >= _PEAK * heat[core].max())

    def sharp() -> Array:
        """On a mottled surface a small spot or a line shows best against what is next to it."""
        return np.asarray(_whitened(away - smoothed(away, _NEARBY), calm) * trust)

    for smoothing in _SMOOTHINGS:
        rest = np.where(ndimage.maximum_filter(mask, 3), 0, away) if mask.any() else away
        whitened = _whitened(smoothed(rest, smoothing) if smoothing else rest, calm) * trust
        last = deviations = _lengths(whitened)
        if faint := not smoothing and (plain := deviations[peak].max()) < _STANDS_OUT:
            nearby = sharp()
            if _lengths(nearby)[peak].max() > plain:
                whitened, deviations = nearby, _lengths(nearby)
        top = float(deviations[peak].max())
        if top > clarity:
            clarity, clearest = top, deviations
        if top >= _STANDS_OUT:
            mask = _grown(mask, whitened, deviations, heat, core)
            if not smoothing and mask.any():
                if not _line_of(np.argwhere(mask)):
                    mask = _within_edge(mask, away, calm, deviations)
                elif not faint:
                    mask = _grown(mask, nearby := sharp(), _lengths(nearby), heat, core)
    if _OUTLIER <= clarity < _STANDS_OUT:
        mask = _joined(clearest > 0.6 * clarity, mask, np.where(peak, clearest, 0))
    return mask, clarity, last


def _within_edge(mask: Array, away: Array, calm: Array, deviations: Array) -> Array:
    """If a sharp edge runs all round most of a spot, it ends there: the rest is mottle.

    Not so for a pinhole in a larger stain, nor if the rest is beyond doubt.
    """
    box = tuple(slice(max(at.start - 1, 0), at.stop + 1) for at in bounding_box(mask))
    # The pixels at even places, and between two of them whether they are alike.
    links = np.ones([2 * length - 1 for length in mask[box].shape], bool)
    links[1::2, 1::2] = False
    for axis, between in ((1, links[1::2, ::2]), (2, links[::2, 1::2])):
        steps = _lengths(_whitened(away - np.roll(away, -1, axis), calm))[box]
        between[:] = steps[: len(between), : between.shape[1]] < _STANDS_OUT
    pieces = ndimage.label(links)[0][::2, ::2]
    rim = np.concatenate([pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]])
    within = np.zeros_like(mask)
    within[box] = mask[box] & (pieces != np.bincount(rim).argmax())
    rest = deviations[mask & ~within]
    return within if len(rest) <= np.count_nonzero(within) and all(rest < _CLEARLY) else mask


def _grown(mask: Array, whitened: Array, deviations: Array, heat: Array, core: Array) -> Array:
    """With the pixels that stand out and continue it, down to half of their level."""
    seeds = _joined(deviations >= _STANDS_OUT, mask, np.where(core, heat, 0))
    if not seeds.any():
        return mask
    level, mean = np.median(deviations[seeds]), whitened[:, seeds].mean(axis=1)
    if np.linalg.norm(mean) > _ONE_COLOR * deviations[seeds].mean():
        deviations = np.einsum("c,cyx->yx", mean / np.linalg.norm(mean), whitened)
    above = deviations > max(_ENDS, _HALF * level)
    return np.asarray(_joined(above, mask | seeds & above, heat) | mask)


def _line_of(places: Array) -> tuple[float, float, Array] | None:
    """The width, length and axes of these places, if they form a line."""
    variances, axes = np.linalg.eigh(np.cov(places.T, bias=True) + np.eye(2) / 12)
    width, length = np.sqrt(12 * variances)
    return (width, length, axes) if length >= LINE * width else None


def _lengths(planes: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("cyx,cyx->yx", planes, planes)))


def _solid(mask: Array) -> Array:
    """With its bays and holes filled; a line stays as thin as it is."""
    box = bounding_box(mask)
    reach = round(_BAYS * math.sqrt(np.count_nonzero(mask)))
    padded = np.pad(mask[box], reach + 1)
    outside, _ = ndimage.label(ndimage.distance_transform_cdt(~padded, "taxicab") > reach)
    closed = ndimage.distance_transform_cdt(outside != 1, "taxicab") > reach
    solid = np.zeros_like(mask)
    solid[box] = (closed | padded)[reach + 1 : -reach - 1, reach + 1 : -reach - 1]
    return solid


def _joined(above: Array, mask: Array, strength: Array) -> Array:
    """The pieces of `above` that continue `mask`; without one, those at the strongest place."""
    near = ndimage.maximum_filter(above | mask, 2 * _GAP + 1)
    labels, count = ndimage.label(near, _SQUARE)
    places = np.argwhere(above | mask)
    pieces, chosen = labels[*places.T], np.zeros(count + 1, bool)
    first = labels[mask] if mask.any() else labels.flat[np.where(above, strength, -1).argmax()]
    chosen[first] = True
    while count > 1 and (more := _continuing(places, pieces, chosen)).any():
        chosen |= more
    return np.asarray(above & chosen[labels])


def _continuing(places: Array, pieces: Array, chosen: Array) -> Array:
    """If the chosen pieces form a line: the others that lie ahead of it, since cracks have gaps."""
    own = places[chosen[pieces]]
    if not (line := _line_of(own)):
        return np.zeros_like(chosen)
    width, length, axes = line
    aside, along = ((places - own.mean(axis=0)) @ axes).T
    ahead = np.maximum(along - along[chosen[pieces]].max(), along[chosen[pieces]].min() - along)
    astray = np.abs(aside) > width + _GAP + np.abs(along) / 8
    sizes, near, off = (
        np.bincount(pieces, each, len(chosen)) for each in (None, ahead < length / 3, astray)
    )
    return np.asarray(~chosen & (sizes >= 2 * width) & (near > 0) & (off < sizes / 4))


def _whitened(away: Array, calm: Array) -> Array:
    """In deviations of the calm pixels, of which outliers are left out."""
    colors = away.reshape(len(away), -1)[:, calm].astype(float)
    kept = np.ones(len(calm), bool)
    for _ in range(2):
        covariance = colors[:, kept] @ colors[:, kept].T / np.count_nonzero(kept)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance + _ROUNDING * np.eye(len(away))))
        kept = np.square(whitening @ colors).sum(axis=0) <= _OUTLIER**2
    return np.asarray(np.einsum("ij,jyx->iyx", whitening.astype(np.float32), away))
