"""Segment a defect: find its own pixels, around a place where the heat map is high.

The heat map says where a defect is, to within some pixels. Its outline comes from the colors: from
the Mahalanobis distance of each pixel, and of each small mean of pixels, from the Gaussian of the
surroundings. The mask grows by hysteresis, from pixels that clearly stand out to fainter ones.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.linalg import lapack

from texgauge.core.regions import bounding_box
from texgauge.core.types import Array, Box
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors.kernels import gaussian_smooth
from texgauge.inspection.lines import extents
from texgauge.inspection.scene import Scene, subsample, upsample_nearest

#: A blurred step has its edge at half of its height.
_HALF = 0.5
_SQUARE = np.ones((3, 3), bool)


class Trace(NamedTuple):
    """A defect within a window of the surface. The arrays have every `step`-th pixel."""

    window: Box
    step: int
    mask: Array
    #: The other pixels of the window that stand out clearly, and lie apart from it.
    others: Array
    #: ``(3, rows, cols)``: the window's CIELAB less that of a sound surface.
    residual: Array
    #: The CIELAB that a sound surface would have at the defect.
    background: Array
    #: By how many deviations its colors stand out.
    z: float

    @property
    def visible(self) -> bool:
        """Whether its colors stand out. If not, its mask is just where the heat is high."""
        return self.z >= params.Z_OUTLIER

    @property
    def distinct(self) -> bool:
        """Whether its colors alone show that it is a defect, whatever the detectors say."""
        return self.z >= params.Z_DISTINCT

    def places(self, mask: Array) -> Array:
        """Return the row and column on the surface of each pixel of one of its masks."""
        shape = tuple(span.stop - span.start for span in self.window)
        full = upsample_nearest(mask, self.step, shape) if self.step > 1 else mask
        return np.asarray(_places(full) + [span.start for span in self.window])


def trace(scene: Scene, heat: Array, taken: Array) -> Trace:
    """Segment the defect at the peak of `heat`. Pixels that are `taken` belong to another."""
    core, support = _around_peak(heat, params.HEAT_CORE), _around_peak(heat, params.HEAT_SUPPORT)
    window, level = _window(scene, bounding_box(support))
    step = 1 << level
    box = [slice(span.start // step, span.stop // step) for span in window]
    lab = scene.pyramid[level][:, *box]
    rows, cols = (np.arange(span.start, span.stop) * step + step // 2 for span in box)
    known = ~np.isnan(lab[0]) & ~taken[window][step // 2 :: step, step // 2 :: step]
    heat, core, support = (
        cells.take(cols // scene.cell, 1).take(rows // scene.cell, 0)
        for cells in (heat, core, support)
    )
    core, support = core & known, support & known
    if not core.any():
        return Trace(window, step, core, core, np.zeros_like(lab), np.zeros(3), 0.0)

    # The surroundings are the cool pixels, and two fifths of all at least.
    known_heat = heat[known]
    rank = 2 * len(known_heat) // 5
    cool = max(params.HEAT_CORE * heat.max(), float(np.partition(known_heat, rank)[rank]))
    surroundings = np.flatnonzero(known & (heat <= cool))
    surroundings = surroundings[subsample(len(surroundings), params.TRACE_SAMPLED)]

    residual, background = _subtract_shading(lab, known, surroundings, core)
    channels = residual if residual[1:].any() else residual[:1]
    mask, z, rest_z = _segment(channels, surroundings, heat, core, support)
    hot = core & (heat >= _HALF * heat[core].max())
    mask = _fill_bays(mask) & known if mask.any() else hot
    if z < params.Z_OBVIOUS and _is_fragment(mask, hot):
        mask = mask | hot
    elif z >= params.Z_DISTINCT and np.count_nonzero(mask) < _HALF * np.count_nonzero(known):
        # Around a larger defect, too little is left to tell its rings from the surroundings.
        mask = _add_skirt(mask, channels, surroundings, known)
    others = rest_z > params.Z_OBVIOUS
    if others.any():
        others &= ~dilate(mask, 2 * int(params.TRACE_SIGMAS[-1]))
    return Trace(window, step, mask, others, residual, background, z)


def _around_peak(heat: Array, share: float) -> Array:
    """Return the connected cells around the peak that have this share of its heat."""
    labels, _ = ndimage.label(heat >= share * heat.max(), _SQUARE)
    return np.asarray(labels == labels.flat[heat.argmax()])


def _window(scene: Scene, cells: Box) -> tuple[Box, int]:
    """Return the box in pixels of some cells with a margin, and the pyramid level to trace on."""
    sides = [(span.stop - span.start) * scene.cell for span in cells]
    wide = min(min(sides) - params.TRACE_WIDE_MARGIN, params.TRACE_WIDE_MARGIN)
    margin = max(params.TRACE_MARGIN, wide, min(sides) // 4)
    ends = [
        (max(span.start * scene.cell - margin, 0), min(span.stop * scene.cell + margin, length))
        for span, length in zip(cells, scene.shape, strict=True)
    ]
    area = math.prod(stop - start for start, stop in ends)
    level = math.ceil(math.log(area / params.TRACE_MAX_PIXELS, 4))
    level = min(max(level, 0), len(scene.pyramid) - 1)
    step = 1 << level
    rows, cols = (slice(start // step * step, stop // step * step) for start, stop in ends)
    return (rows, cols), level


def _subtract_shading(
    lab: Array, known: Array, surroundings: Array, core: Array
) -> tuple[Array, Array]:
    """Fit a plane to the surroundings. Return the window less it, and its color at the core."""
    y, x = (np.linspace(-1, 1, length, dtype=np.float32) for length in known.shape)
    rows, cols = np.divmod(surroundings, len(x))
    terms, colors = np.c_[np.ones(len(rows)), y[rows], x[cols]], lab[:, rows, cols].T
    misfit = np.linalg.norm(colors - np.median(colors, axis=0), axis=1)
    near = misfit <= 3 * np.median(misfit)
    level, down, right = np.linalg.lstsq(terms[near], colors[near], rcond=0.1)[0].astype(np.float32)
    plane = (level[:, None] + down[:, None] * y)[..., None] + right[:, None, None] * x
    rows, cols = _places(core).T
    background = level + down * y[rows].mean() + right * x[cols].mean()
    residual = np.subtract(lab, plane, out=plane)
    np.copyto(residual, 0, where=~known)
    return residual, background


def _segment(
    residual: Array, surroundings: Array, heat: Array, core: Array, support: Array
) -> tuple[Array, float, Array]:
    """Return the mask, the highest z-score at the peak, and the z-scores of the smoothed rest.

    Sharp parts are found first. They are then blanked, so that smoothing finds the faint parts
    without blurring those.
    """
    mask = np.zeros_like(core)
    best, best_z, rest_z = 0.0, heat, heat
    # Where the detectors see little, a pixel has to stand out more.
    weights = np.where(support, np.minimum(heat / (params.HEAT_CORE * heat[core].max()), 1), 0)
    weights = weights**0.5
    peak = core & (heat >= params.HEAT_PEAK * heat[core].max())

    def standardize(planes: Array) -> tuple[Array, Array]:
        whitened = _whiten(planes, surroundings)
        whitened *= weights
        return whitened, _norms(whitened)

    for sigma in params.TRACE_SIGMAS:
        rest = residual * ~dilate(mask, 1) if mask.any() else residual
        whitened, z = standardize(gaussian_smooth(rest, sigma) if sigma else rest)
        rest_z = z
        if not sigma and z[peak].max() < params.Z_DISTINCT:
            # On a mottled surface, a small spot or a line shows best against what is next to it.
            high_pass = residual - gaussian_smooth(residual, params.HIGH_PASS_SIGMA)
            sharp, sharp_z = standardize(high_pass)
            if sharp_z[peak].max() > z[peak].max():
                whitened, z = sharp, sharp_z
        highest = float(z[peak].max())
        if highest > best:
            best, best_z = highest, z
        if highest >= params.Z_DISTINCT:
            mask = _grow(mask, whitened, z, heat, core)
            if not sigma and mask.any() and not _fit_line(_places(mask)):
                mask = _cut_at_sharp_edge(mask, residual, surroundings, z)
    if params.Z_OUTLIER <= best < params.Z_DISTINCT:
        mask = _connected(best_z > 0.6 * best, mask, np.where(peak, best_z, 0))
    return mask, best, rest_z


def _cut_at_sharp_edge(mask: Array, residual: Array, surroundings: Array, z: Array) -> Array:
    """If a sharp edge runs all round most of a spot, end the spot there: the rest is mottle.

    The mask stays as it is if the edge holds only a pinhole in a larger stain, or if any of the
    rest obviously stands out.
    """
    box = tuple(slice(max(span.start - 1, 0), span.stop + 1) for span in bounding_box(mask))
    # The pixels are at the even places of this grid. Between two of them it is true if they are
    # alike, so that labeling it gives the pieces that no sharp edge divides.
    links = np.ones([2 * length - 1 for length in mask[box].shape], bool)
    links[1::2, 1::2] = False
    pixels = residual.reshape(len(residual), -1)
    for axis, between in ((1, links[1::2, ::2]), (2, links[::2, 1::2])):
        following = (surroundings + (mask.shape[1] if axis == 1 else 1)) % mask.size
        whitening = _whitening(pixels[:, surroundings] - pixels[:, following])
        steps = _apply(whitening, np.diff(residual[:, *box], axis=axis))
        between[:] = _norms(steps) < params.Z_DISTINCT
    pieces = ndimage.label(links)[0][::2, ::2]
    rim = np.concatenate([pieces[0], pieces[-1], pieces[:, 0], pieces[:, -1]])
    enclosed = np.zeros_like(mask)
    enclosed[box] = mask[box] & (pieces != np.bincount(rim).argmax())
    rest = z[mask & ~enclosed]
    is_mottle = len(rest) <= np.count_nonzero(enclosed) and (rest < params.Z_OBVIOUS).all()
    return enclosed if is_mottle else mask


def _grow(mask: Array, whitened: Array, z: Array, heat: Array, core: Array) -> Array:
    """Add the pixels that stand out and continue the mask, down to half of their level."""
    seeds = _connected(z >= params.Z_DISTINCT, mask, heat * core)
    if not seeds.any():
        return mask
    level, mean = np.median(z[seeds]), whitened[:, *_places(seeds).T].mean(axis=1)
    if np.linalg.norm(mean) > params.STAIN_UNIFORMITY * z[seeds].mean():
        # A stain of one color is followed along that color only.
        z = np.einsum("c,cyx->yx", mean / np.linalg.norm(mean), whitened)
    above = z > max(params.Z_EDGE, _HALF * level)
    return np.asarray(_connected(above, mask | (seeds & above), heat) | mask)


def _connected(above: Array, mask: Array, strength: Array) -> Array:
    """Return the pieces of `above` that continue `mask`, or without one the strongest place."""
    both = above | mask
    if not both.any():
        return both
    # Labeling takes long, and what stands out often covers only a small part of the window.
    box = bounding_box(both)
    labels, count = ndimage.label(dilate(both[box], params.TRACE_GAP), _SQUARE)
    places = _places(both[box])
    pieces, chosen = labels[*places.T], np.zeros(count + 1, bool)
    seeds = mask[box] if mask.any() else np.where(above[box], strength[box], -1)
    start = labels[seeds] if mask.any() else labels.flat[seeds.argmax()]
    chosen[start] = True
    while count > 1 and (more := _along_line(places, pieces, chosen)).any():
        chosen |= more
    both[box] = above[box] & chosen[labels]
    return np.asarray(both)


def _along_line(places: Array, pieces: Array, chosen: Array) -> Array:
    """If the chosen pieces form a line, return those that lie ahead of it: cracks have gaps.

    `pieces` has the label of each of the `places`, and `chosen` is a mask over the labels.
    """
    on_line = chosen[pieces]
    line = _fit_line(places[on_line])
    if line is None:
        return np.zeros_like(chosen)
    width, length, axes = line
    aside, along = ((places - places[on_line].mean(axis=0)) @ axes).T
    ahead = np.maximum(along - along[on_line].max(), along[on_line].min() - along)
    astray = np.abs(aside) > width + params.TRACE_GAP + np.abs(along) / 8
    sizes = np.bincount(pieces, minlength=len(chosen))
    near_counts = np.bincount(pieces, ahead < params.LINE_GAP * length, len(chosen))
    astray_counts = np.bincount(pieces, astray, len(chosen))
    fitting = (sizes >= 2 * width) & (near_counts > 0) & (astray_counts < sizes / 4)
    # A piece of a line lies along it. A knot or a mark across its way is another defect.
    lengths, widths = (
        np.bincount(pieces, x**2, len(chosen)) * sizes - np.bincount(pieces, x, len(chosen)) ** 2
        for x in (along, aside)
    )
    return np.asarray(fitting & (lengths >= widths) & ~chosen)


def _fit_line(places: Array) -> tuple[float, float, Array] | None:
    """Return the width, length and axes of these pixels if they form a line; else None."""
    width, length, axes = extents(places)
    return (width, length, axes) if length >= params.LINE_ASPECT * width else None


def _fill_bays(mask: Array) -> Array:
    """Fill the bays and holes of a mask by a closing. A line stays as thin as it is."""
    box = bounding_box(mask)
    radius = round(params.BAY_RADIUS * math.sqrt(np.count_nonzero(mask)))
    padded = np.pad(mask[box], radius + 1)
    outside, _ = ndimage.label(ndimage.distance_transform_cdt(~padded, "taxicab") > radius)
    closed = ndimage.distance_transform_cdt(outside != 1, "taxicab") > radius
    solid = np.zeros_like(mask)
    solid[box] = (closed | padded)[radius + 1 : -radius - 1, radius + 1 : -radius - 1]
    return solid


def _is_fragment(mask: Array, hot: Array) -> bool:
    """Return whether the detectors see a line, of which the colors show less than half.

    The heat map is blurred alike in all directions, so the line is as long as its `hot` pixels,
    less their width.
    """
    width, length, _ = extents(_places(hot))
    return bool(length - width > max(width, 2 * extents(_places(mask))[1]))


def _add_skirt(mask: Array, residual: Array, surroundings: Array, known: Array) -> Array:
    """Add the rings around a mask in which the surface is still disturbed, as it is by a dent.

    No single pixel there stands out, but the variance of a whole ring does. A defect with a sharp
    edge has no skirt.
    """
    reach = int(params.SKIRT_REACH * math.sqrt(np.count_nonzero(mask)))
    box = tuple(slice(max(span.start - reach, 0), span.stop + reach) for span in bounding_box(mask))
    inside, colors = mask[box], residual[:, *box]
    steps = np.concatenate(
        [_norms(np.diff(colors, axis=k + 1))[np.diff(inside, axis=k)] for k in (0, 1)]
    )
    if not len(steps) or np.median(steps) > _HALF * _norms(colors)[inside].mean():
        return mask
    rings = np.rint(ndimage.distance_transform_edt(~inside)).astype(int)
    whitening = _whitening(np.take(residual.reshape(len(residual), -1), surroundings, 1))
    near = known[box] & (rings > 0) & (rings <= reach)
    z = np.minimum(_norms(_apply(whitening, colors))[near], params.Z_DISTINCT)
    sums = np.bincount(rings[near], z**2 / len(residual) - params.SKIRT_VARIANCE, 1)
    grown = mask.copy()
    grown[box] |= near & (rings <= sums.cumsum().argmax())
    return grown


def _whiten(planes: Array, surroundings: Array) -> Array:
    """Whiten the channels by their covariance in the surroundings."""
    return _apply(_whitening(np.take(planes.reshape(len(planes), -1), surroundings, 1)), planes)


def _whitening(colors: Array) -> Array:
    """Return the matrix that whitens these columns. Their outliers do not count."""
    colors = colors.astype(float)
    floor = params.TRACE_ROUNDING_VARIANCE * np.eye(len(colors))

    def fit(sample: Array) -> Array:
        # NumPy's wrappers take longer than these two LAPACK routines do on 3 × 3 numbers.
        lower, _ = lapack.dpotrf(sample @ sample.T / sample.shape[1] + floor, lower=True)
        return np.asarray(lapack.dtrtri(lower, lower=True)[0])

    whitened = fit(colors) @ colors
    inliers = np.einsum("cn,cn->n", whitened, whitened) <= params.Z_OUTLIER**2
    return fit(colors.compress(inliers, axis=1)).astype(np.float32)


def _apply(matrix: Array, planes: Array) -> Array:
    return np.asarray(matrix @ planes.reshape(len(planes), -1)).reshape(planes.shape)


def dilate(mask: Array, radius: int) -> Array:
    """Grow a mask by a square. On small windows SciPy's filters take several times as long."""
    tall = mask.copy()
    for step in range(1, radius + 1):
        tall[step:] |= mask[:-step]
        tall[:-step] |= mask[step:]
    grown = tall.copy()
    for step in range(1, radius + 1):
        grown[:, step:] |= tall[:, :-step]
        grown[:, :-step] |= tall[:, step:]
    return grown


def _places(mask: Array) -> Array:
    """Return what `numpy.argwhere` does, in a fraction of its time."""
    return np.array(np.divmod(np.flatnonzero(mask), mask.shape[1])).T


def _norms(planes: Array) -> Array:
    return np.asarray(np.sqrt(np.einsum("cyx,cyx->yx", planes, planes)))
