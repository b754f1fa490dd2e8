"""The geometry of regions: their boxes, rims, hulls and patches."""

from collections.abc import Sequence

import numpy as np

from texgauge.core.types import Array, Box


def bounding_box(inside: Array) -> Box:
    """The smallest box around a region that is not empty: a slice for each axis."""
    if inside.ndim > 2:
        used = np.flatnonzero(inside.reshape(len(inside), -1).any(axis=1))
        first = slice(int(used[0]), int(used[-1]) + 1)
        return first, *bounding_box(np.asarray(inside[first].any(axis=0)))
    rows, cols = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(cols[0]), int(cols[-1]) + 1)


def eroded(inside: Array, rim: int) -> Array:
    """The pixels more than `rim` pixels from the outside, which includes all beyond the edges."""
    from scipy import ndimage

    out = np.empty_like(inside)
    padded, within = np.pad(inside, 1), [slice(1, -1)] * (inside.ndim - 1)
    height = max(2**22 // inside[0].size, 4 * rim)  # in bands, as the transform takes much memory
    for top in range(0, len(inside), height):
        first = max(top - rim, 0)
        distance = ndimage.distance_transform_edt(padded[first : top + height + rim + 2])
        band = out[top : top + height]
        band[:] = distance[top - first + 1 :][: len(band), *within] > rim
    return out


def area_means(values: Array, shape: Sequence[int]) -> Array:
    """Resample to a smaller `shape`; each new pixel is the mean of the area that it covers."""
    from skimage.transform import resize_local_mean

    if values.ndim > 2 and values.shape[-2:] != tuple(shape[-2:]):
        # Slice by slice first, so that the whole volume is never in floats.
        values = np.array([area_means(part, (*part.shape[:-2], *shape[-2:])) for part in values])
    return np.asarray(resize_local_mean(values.astype(np.float64), shape, preserve_range=True))


def patch_boxes(inside: Array, side: int) -> list[Box]:
    """Squares that lie wholly inside and do not overlap, placed greedily in row order."""
    boxes: list[Box] = []
    free = np.zeros(inside.shape[1], np.int64)  # how far up each column is inside and unused
    for row, line in enumerate(inside, 1):
        free = (free + 1) * line
        tall = np.concatenate([[False], free >= side, [False]])
        for start, stop in np.flatnonzero(tall[1:] != tall[:-1]).reshape(-1, 2).tolist():
            for col in range(start, stop - side + 1, side):
                boxes.append((slice(row - side, row), slice(col, col + side)))
                free[col : col + side] = 0
    return boxes


def convex_hull(part: Array) -> Array:
    """The pixels whose centers are within the convex hull of those of a part.

    This is scikit-image's ``convex_hull_image``, which takes 80 times as long at 768 × 768.
    """
    from scipy.spatial import ConvexHull

    rows = np.flatnonzero(part.any(axis=1))
    ends = (part[rows].argmax(axis=1), part.shape[1] - 1 - part[rows, ::-1].argmax(axis=1))
    down, right, offset = ConvexHull(np.c_[np.tile(rows, 2), np.hstack(ends)]).equations.T
    # Each side is a half plane, which bounds each row on the left or on the right.
    room = 1e-6 - offset - down * np.arange(len(part))[:, None]
    first = (room[:, right < 0] / right[right < 0]).max(axis=1)
    last = (room[:, right > 0] / right[right > 0]).min(axis=1)
    cols = np.arange(part.shape[1])
    within = (room[:, right == 0] >= 0).all(axis=1)
    return np.asarray((cols >= first[:, None]) & (cols <= last[:, None]) & within[:, None])


def shrunk(
    box: Sequence[slice], inside: Array, shape: Sequence[int], smaller: Sequence[int]
) -> tuple[Box, Array]:
    """A region of an image that `area_means` resamples: the new pixels that lie wholly in it."""
    parts = []
    for axis, (part, old, new) in enumerate(zip(box, shape, smaller, strict=True)):
        start, stop, _ = part.indices(old)
        first = -(-start * new // old)
        edges = np.arange(first, max(stop * new // old, first) + 1) * old
        low, high = edges[:-1] // new - start, -(-edges[1:] // new) - start
        gaps = np.insert(np.cumsum(~inside, axis, np.int32), 0, 0, axis)
        inside = gaps.take(high, axis) == gaps.take(low, axis)
        parts.append(slice(first, first + len(low)))
    return tuple(parts), inside


def occupied_lines(inside: Array, gap: int) -> tuple[Array, ...]:
    """An index that takes a scattered region with its empty bands narrowed to `gap` lines."""
    used = (np.asarray(inside.any(axis=axis)) for axis in (1, 0))
    return np.ix_(*(np.convolve(line, np.ones(gap + 1))[: len(line)] > 0 for line in used))
