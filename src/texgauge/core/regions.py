"""What the values of a mask mean, for arrays and files alike.

The geometry of regions: their boxes, rims, hulls and patches.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from texgauge.core.types import Array, Box
from texgauge.core.validation import as_array, as_numbers


def as_mask(mask: Any, shape: Sequence[int] | None = None) -> Array:
    """Where a gray or color mask is inside, as booleans, for an image of this `shape`.

    Inside is what is not zero, NaN or masked. A plateau with a soft rim is cut at half its height.
    """
    values = as_array(mask)
    fits = values.ndim == 2 or values.shape[2:] == (3,)
    if not fits or (shape is not None and values.shape[:2] != tuple(shape)):
        wanted = f"and the image {tuple(shape)}" if shape else "in place of (rows, cols)"
        raise ValueError(f"the mask has shape {values.shape} {wanted}; make them equal")
    if getattr(mask, "mode", None) == "P" and strength(values).all() and np.any(mask):
        return np.asarray(np.asarray(mask) != 0)  # a palette without black: index 0 is outside
    return _inside(strength(values))


def as_volume_mask(mask: Any, shape: Sequence[int]) -> Array:
    """`as_mask` for a volume. The mask of one slice serves all."""
    values = as_array(mask)
    if values.shape == tuple(shape[1:]):
        return np.broadcast_to(as_mask(mask), shape)
    if values.shape != tuple(shape):
        raise ValueError(
            f"the mask has shape {values.shape} and the volume {tuple(shape)}; make them equal"
        )
    return _inside(strength(values.reshape(-1, shape[-1])).reshape(shape))


def _inside(height: Array) -> Array:
    return np.asarray(height > height.max() / 2 if is_soft(height) else height != 0)


def is_color(pixels: Array, color: Any) -> Array:
    """Where gray or color pixels have this value."""
    same = np.asarray(pixels) == (color if pixels.ndim == 3 else np.ravel(color)[0])
    return np.asarray(same.all(axis=2) if same.ndim == 3 else same)


def strength(values: Array) -> Array:
    """One number for each pixel of a mask, which is zero for black, NaN and masked ones."""
    numbers = as_numbers(np.ma.filled(values, 0), "mask")
    if numbers.dtype.kind == "f":
        numbers = np.nan_to_num(numbers)
    if numbers.ndim == 3:
        return np.asarray((np.abs(numbers) if numbers.dtype.kind == "f" else numbers).max(axis=2))
    return numbers


def is_soft(height: Array) -> bool:
    """Whether a mask is a plateau with a blurred or antialiased rim.

    Labels are not: their values fill areas. Nor is an image that was set to zero outside a
    region: it has no plateau, or it drops to zero at once and has texture within.
    """
    if height.ndim == 3 and height.dtype != bool and height.size:
        height = height[height.sum(axis=(1, 2)).argmax()]  # a volume goes by its fullest slice
    if height.dtype == bool or min(height.shape) < 3 or (peak := height.max()) <= 0:
        return False
    upper = height > peak / 2
    if not ((height > 0) & ~upper).any() or (peak < 32 and (height % 1 == 0).all()):
        return False
    level = float(np.median(height[upper]))
    if np.mean(height[upper] > 0.9 * peak) < 0.25 and np.mean(height[upper] == level) < 0.5:
        return False
    from scipy import ndimage

    marked = height > peak / 100
    if not _on_ramps(height, (height > 0) & (height < peak)):
        return False
    core = height[ndimage.binary_erosion(marked, iterations=3, border_value=1)]
    if not core.size or np.mean(np.abs(core - level) <= 0.02 * level) >= 0.95:  # a thin rim
        return True
    edge = height[marked & ~ndimage.binary_erosion(marked, border_value=1)]
    foot = marked & ~upper
    around = np.ones((3, 3), bool)
    around[1, 1] = False
    bumps = height > ndimage.maximum_filter(height.astype(np.float32), footprint=around)
    gentle = edge.size and np.quantile(edge, 0.9) < peak / 4
    return bool(gentle and np.count_nonzero(bumps & foot) <= 0.002 * np.count_nonzero(foot))


def _on_ramps(height: Array, between: Array) -> bool:
    """Whether most of the values `between` zero and the peak lie between their neighbors."""
    ramp = np.zeros(height.shape, bool)
    for values, found in ((height, ramp), (height.T, ramp.T)):
        rising, falling = values[1:] > values[:-1], values[1:] < values[:-1]
        found[1:-1] |= (rising[1:] & rising[:-1]) | (falling[1:] & falling[:-1])
    _, which, areas = np.unique(height[between], return_inverse=True, return_counts=True)
    return bool(np.mean(np.bincount(which, ramp[between]) > areas / 2) > 0.4)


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
