"""Find a part that lies on a plain background."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from texgauge.core.color import ColorImage, Crop
from texgauge.core.regions import convex_hull
from texgauge.core.types import Array
from texgauge.inspection.cells import enlarged
from texgauge.inspection.framing.outline import Outline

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
