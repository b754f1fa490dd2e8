"""The thumbnail of a measured region."""

import numpy as np
from matplotlib.colors import to_rgb
from scipy import ndimage

from texgauge.core.regions import area_means, bounding_box
from texgauge.core.types import Array
from texgauge.io.masks.regions import Region
from texgauge.report.page import PALETTE, image_uri

_SIDE = 160


def region_uri(pixels: Array, region: Region) -> str:
    """The region and a margin around it, stretched to the region's range, with its outline."""
    if pixels.ndim > len(region.box):  # joined channels
        pixels = pixels.mean(axis=0)
    if pixels.ndim == 3:  # the slice that has the most of it
        pixels, inside = pixels[region.box[0]], region.inside
        at = len(pixels) // 2 if inside is None else inside.sum(axis=(1, 2)).argmax()
        return region_uri(
            pixels[at], Region(None, region.box[1:], None if inside is None else inside[at])
        )
    if region.inside is None:
        return image_uri(pixels, _SIDE)
    inside = np.zeros(pixels.shape, bool)
    inside[region.box] = region.inside
    rows, cols = bounding_box(inside)
    margin = max(rows.stop - rows.start, cols.stop - cols.start) // 10 + 1
    box = tuple(slice(max(part.start - margin, 0), part.stop + margin) for part in (rows, cols))
    low, high = (float(end(pixels[box][inside[box]])) for end in (np.min, np.max))
    skip = max(max(inside[box].shape) // (4 * _SIDE), 1)
    values, inside = pixels[box][::skip, ::skip].astype(np.float64), inside[box][::skip, ::skip]
    gray = np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1)
    shape = [max(round(side * _SIDE / max(gray.shape)), 1) for side in gray.shape]
    gray, inside = area_means(gray, shape), area_means(inside, shape) >= 0.5
    picture = np.repeat(gray[..., None], 3, axis=2)
    picture[ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)] = to_rgb(PALETTE[4])
    return image_uri(picture, _SIDE)
