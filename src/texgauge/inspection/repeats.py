"""Notice photographs that show one part, though nobody has said so.

Two parts of a product share their design, but not the chance detail of their surface. Phase
correlation weighs all frequencies alike, so it finds shared detail at any small shift, whatever the
light, and is little moved by a weave or by shading.
"""

import numpy as np
from scipy import fft, ndimage

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.scene import Scene

_SIDE = 48
#: Each sample is held against this many others, which have the most similar thumbnails.
_NEIGHBORS = 8


def detail(scene: Scene) -> Array:
    """Return the signs of the Laplacian in the middle of a surface, at half size if it is large.

    Finer detail is mostly the sensor's noise, and coarser detail the product's design. Signs keep
    one strong mark from outweighing all the rest.
    """
    plane = scene.pyramid[min(scene.shape) >= 2 * _SIDE][0]
    top, left = (max(length - _SIDE, 0) // 2 for length in plane.shape)
    middle = plane[top : top + _SIDE, left : left + _SIDE]
    patch = np.zeros((_SIDE, _SIDE), np.int8)
    patch[: len(middle), : middle.shape[1]] = np.sign(np.nan_to_num(ndimage.laplace(middle)))
    return patch


def repeated_pairs(details: Array, thumbnails: Array) -> list[tuple[int, int]]:
    """Return the pairs of samples that share much more of their detail than others do."""
    from scipy.spatial import KDTree

    count = len(details)
    if count < params.MIN_PARTS_TO_SET_ASIDE:
        return []
    spectra = fft.rfft2(details.astype(np.float32))
    phases = spectra / np.maximum(np.abs(spectra), 1e-9)

    def correlations(others: Array) -> Array:
        return np.asarray(fft.irfft2(phases * phases[others].conj()).max(axis=(1, 2)))

    # Any two samples share the design, and the grid of a JPEG.
    low, usual = np.quantile(correlations(np.roll(np.arange(count), count // 2)), [0.1, 0.5])
    bar = usual + max(
        params.REPEAT_CORRELATION * (1 - usual), params.REPEAT_SPREADS * (usual - low)
    )
    # Eight by eight is few enough axes for a tree, and is little moved by a shift.
    points = thumbnails.reshape(count, 8, -1, 8, thumbnails.shape[2] // 8).mean(axis=(2, 4))
    points = points.reshape(count, -1) / (points.std(axis=(1, 2))[:, None] + 1e-9)
    pairs: list[tuple[int, int]] = []
    for others in KDTree(points).query(points, _NEIGHBORS + 1)[1].T:
        same = np.flatnonzero(correlations(others) > bar)
        pairs += zip(same.tolist(), others[same].tolist(), strict=True)
    return pairs
