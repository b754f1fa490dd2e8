"""Find a part that lies on a plain background."""

import numpy as np
from scipy import ndimage

from texgauge.core.color import ColorImage, Crop
from texgauge.core.regions import convex_hull
from texgauge.core.types import Array
from texgauge.inspection.detectors.local import enlarged

_SIDE = 768  # larger images are searched at every second, third … pixel
_PLAIN = 0.7  # this share of the frame's border must be background
_NOISIEST = 6.0  # the median ΔE of a plain background from its smooth shading
_NOISES = 3.0  # a part is this many of those medians from the background,
_LEAST = 1.5  # and this ΔE
_SMALLEST = 0.01  # of the frame
_SQUARE = np.ones((3, 3), bool)


def find_part(image: ColorImage, convex: bool = False) -> Array | None:
    """Where the part is, without its blurred outline; None if no plain background surrounds one.

    The background is what the frame's border shows, and may be shaded. Holes in the part count as
    part, since they may be defects. Further pieces count if they are a fifth of the largest.
    If good parts are `convex`, a notch in the outline counts as part too.
    """
    shape = image.pixels.shape[:2]
    step = -(-max(shape) // _SIDE)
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
    if convex and (notches := ndimage.binary_opening(convex_hull(part) & ~part, _SQUARE)).any():
        depth = ndimage.distance_transform_cdt(ndimage.binary_fill_holes(part | notches))
    return enlarged(depth > settled[0], step, shape)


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
