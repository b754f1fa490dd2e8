"""Masks as boolean arrays, and the geometry of regions: boxes, erosion, hulls and patches.

The rules for which values of a mask are inside apply to arrays and to mask files alike.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from texgauge.core.errors import BadMaskError
from texgauge.core.types import Array, Box
from texgauge.core.validation import as_array, as_numbers

#: Floats this close to whole numbers are taken for labels.
_LABEL_ATOL = 1e-3

#: The lowest and the highest red, green and blue of a mask. A gray value counts for all three.
ValueRange = tuple[Array, Array]


def as_mask(mask: Any, shape: Sequence[int] | None = None) -> Array:
    """Convert a gray or color mask to booleans, and check that it fits an image of `shape`.

    A pixel is inside unless it is zero, NaN or masked; `threshold_mask` has the exceptions.
    """
    values = as_array(mask)
    fits = values.ndim == 2 or values.shape[2:] == (3,)
    if not fits or (shape is not None and values.shape[:2] != tuple(shape)):
        wanted = f"and the image {tuple(shape)}" if shape else "in place of (rows, cols)"
        raise ValueError(f"the mask has shape {values.shape} {wanted}; make them equal")
    if getattr(mask, "mode", None) == "P" and mask_intensity(values).all() and np.any(mask):
        return np.asarray(np.asarray(mask) != 0)  # In a palette without black, index 0 is outside.
    return _binarize(values, values.shape[:2])


def as_volume_mask(mask: Any, shape: Sequence[int]) -> Array:
    """Apply `as_mask` to a volume. A mask with the shape of one slice serves every slice."""
    values = as_array(mask)
    if values.shape == tuple(shape[1:]):
        return np.broadcast_to(as_mask(mask), shape)
    if values.shape != tuple(shape):
        raise ValueError(
            f"the mask has shape {values.shape} and the volume {tuple(shape)}; make them equal"
        )
    return _binarize(values.reshape(-1, shape[-1]), shape)


def _binarize(plane: Array, shape: Sequence[int]) -> Array:
    """Return where a gray or color plane is inside, as an image or a volume of `shape`."""
    values = as_numbers(np.ma.filled(plane, 0), "mask")
    if values.ndim == 2 and (values == (inside := values != 0)).all():  # It holds only 0 and 1.
        return np.asarray(inside.reshape(shape))
    values = round_labels(values)
    intensity = mask_intensity(values).reshape(shape)
    inside, note = threshold_mask(intensity)
    if not note and inside.size and inside.all() and np.not_equal(*value_range(values)).any():
        raise BadMaskError(
            "the mask has several values and no zero, so it does not say which are outside; "
            "pass the ones that are inside, as in mask=labels == 2"
        )
    return inside


def threshold_mask(
    intensity: Array, *, lossy: bool = False, probabilities: bool = False, cropped: int = 0
) -> tuple[Array, str]:
    """Return where a mask is inside, and a note if that is not simply where it is not zero.

    `lossy` says that it is a JPEG, and `probabilities` that it is part of a map of those.
    `cropped` is the number of zeros that were cut away around it.
    """
    if probabilities or _holds_probabilities(intensity, cropped):
        return intensity > 0.5, "the mask holds probabilities: cut at 0.5"
    if lossy or has_soft_edges(intensity):
        note = f"the mask is {'a JPEG' if lossy else 'soft-edged'}: cut at half its maximum"
        return intensity > intensity.max(initial=0) / 2, note
    return np.asarray(intensity != 0), ""


def _holds_probabilities(intensity: Array, cropped: int) -> bool:
    """Return whether values from 0 to 1 are a classifier's, and not an image times a region."""
    if intensity.dtype.kind != "f" or not intensity.size:
        return False
    low, high = intensity.min(), intensity.max()
    if not 0 <= low < high <= 1:
        return False
    if low > 0 and not cropped:
        return True
    zero = intensity == 0
    unlikely = intensity[~zero & (intensity < 0.5)]
    if not unlikely.size:
        return False
    # Its background has zeros only where it underflowed or was clipped. In the first case the
    # rest of it is tiny, and in the second the zeros are scattered among low values.
    typical, in_runs = np.median(unlikely), np.count_nonzero(zero[..., 1:] & zero[..., :-1])
    is_scattered = in_runs + cropped < 0.7 * (np.count_nonzero(zero) + cropped)
    return bool((high > 0.9 and typical < 1e-3) or (is_scattered and typical < 0.1))


def value_range(values: Array) -> ValueRange:
    """Return the range of a gray or color plane."""
    low, high = np.broadcast_arrays(values.min(axis=(0, 1)), values.max(axis=(0, 1)), [0] * 3)[:2]
    return low, high


def round_labels(values: Array) -> Array:
    """Set NaN to zero, and round labels that a scale factor has moved off their whole numbers."""
    if values.dtype.kind != "f" or not values.size:
        return values
    values = np.nan_to_num(values)
    rounded = np.rint(values)
    close = np.abs(values - rounded).max() <= max(_LABEL_ATOL, 2e-5 * np.abs(rounded).max())
    return rounded if close and rounded.any() else values


def is_color(pixels: Array, color: Any) -> Array:
    """Return where gray or color pixels equal `color`."""
    same = np.asarray(pixels) == (color if pixels.ndim == 3 else np.ravel(color)[0])
    return np.asarray(same.all(axis=2) if same.ndim == 3 else same)


def mask_intensity(values: Array) -> Array:
    """Return one number per pixel of a mask, which is zero if it is black, NaN or masked."""
    numbers = as_numbers(np.ma.filled(values, 0), "mask")
    if numbers.dtype.kind == "f":
        numbers = np.nan_to_num(numbers)
    if numbers.ndim == 3:
        return np.asarray((np.abs(numbers) if numbers.dtype.kind == "f" else numbers).max(axis=2))
    return numbers


def has_soft_edges(intensity: Array) -> bool:
    """Return whether a mask is a plateau with a blurred or antialiased rim.

    A label image is not, since each of its values fills an area. Nor is an image that was set to
    zero outside a region: it has no plateau, or it drops to zero at once and has texture within.
    """
    if intensity.ndim == 3 and intensity.dtype != bool and intensity.size:
        intensity = intensity[intensity.sum(axis=(1, 2)).argmax()]  # Judge the fullest slice.
    if intensity.dtype == bool or min(intensity.shape) < 3 or (peak := intensity.max()) <= 0:
        return False

    # A rim has values below half the peak. Small whole numbers are taken for labels.
    upper = intensity > peak / 2
    if not ((intensity > 0) & ~upper).any() or (peak < 32 and (intensity % 1 == 0).all()):
        return False

    # A plateau has many values near the peak, or mostly one value.
    upper_values = intensity[upper]
    plateau = float(np.median(upper_values))
    if np.mean(upper_values > 0.9 * peak) < 0.25 and np.mean(upper_values == plateau) < 0.5:
        return False
    if not _on_ramps(intensity, (intensity > 0) & (intensity < peak)):
        return False
    from scipy import ndimage

    # A thin rim leaves a flat interior.
    marked = intensity > peak / 100
    interior = intensity[ndimage.binary_erosion(marked, iterations=3, border_value=1)]
    if not interior.size or np.mean(np.abs(interior - plateau) <= 0.02 * plateau) >= 0.95:
        return True

    # A wide rim starts low, and has next to no local maxima in its lower half.
    edge = intensity[marked & ~ndimage.binary_erosion(marked, border_value=1)]
    lower = marked & ~upper
    neighbors = np.ones((3, 3), bool)
    neighbors[1, 1] = False
    maxima = intensity > ndimage.maximum_filter(intensity.astype(np.float32), footprint=neighbors)
    starts_low = edge.size and np.quantile(edge, 0.9) < peak / 4
    return bool(starts_low and np.count_nonzero(maxima & lower) <= 0.002 * np.count_nonzero(lower))


def _on_ramps(intensity: Array, between: Array) -> bool:
    """Return whether the levels of the pixels in `between` tend to lie on slopes.

    A pixel is on a slope if it lies strictly between its two neighbors in a row or a column.
    """
    ramp = np.zeros(intensity.shape, bool)
    for values, ramp_view in ((intensity, ramp), (intensity.T, ramp.T)):
        rising, falling = values[1:] > values[:-1], values[1:] < values[:-1]
        ramp_view[1:-1] |= (rising[1:] & rising[:-1]) | (falling[1:] & falling[:-1])
    _, levels, areas = np.unique(intensity[between], return_inverse=True, return_counts=True)
    return bool(np.mean(np.bincount(levels, ramp[between]) > areas / 2) > 0.4)


def bounding_box(inside: Array) -> Box:
    """Return the smallest box around a region that is not empty, as a slice for each axis."""
    if inside.ndim > 2:
        used = np.flatnonzero(inside.reshape(len(inside), -1).any(axis=1))
        depths = slice(int(used[0]), int(used[-1]) + 1)
        return depths, *bounding_box(np.asarray(inside[depths].any(axis=0)))
    rows, cols = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
    return slice(int(rows[0]), int(rows[-1]) + 1), slice(int(cols[0]), int(cols[-1]) + 1)


def erode_region(inside: Array, rim: int) -> Array:
    """Return the pixels farther than `rim` from the outside. Beyond the edges is outside."""
    from scipy import ndimage

    out = np.empty_like(inside)
    padded, unpadded = np.pad(inside, 1), [slice(1, -1)] * (inside.ndim - 1)
    # The distance transform takes much memory, so it runs on bands.
    height = max(2**22 // inside[0].size, 4 * rim)
    for top in range(0, len(inside), height):
        start = max(top - rim, 0)
        distance = ndimage.distance_transform_edt(padded[start : top + height + rim + 2])
        band = out[top : top + height]
        band[:] = distance[top - start + 1 :][: len(band), *unpadded] > rim
    return out


def area_means(values: Array, shape: Sequence[int]) -> Array:
    """Resample to a smaller `shape`; each new pixel is the mean of the area that it covers."""
    from skimage.transform import resize_local_mean

    if values.ndim > 2 and values.shape[-2:] != tuple(shape[-2:]):
        # Each slice is shrunk first, so that the whole volume is never in floats.
        values = np.array([area_means(part, (*part.shape[:-2], *shape[-2:])) for part in values])
    return np.asarray(resize_local_mean(values.astype(np.float64), shape, preserve_range=True))


def area_weights(old: int, new: int, span: slice) -> tuple[Any, slice]:
    """Return a sparse matrix that gives a span of `area_means` along an axis, and its sources."""
    from scipy.sparse import csr_array

    # In steps of 1 / new old pixels, all edges are whole numbers.
    low, high = span.start * old, span.stop * old
    edges = np.union1d(np.arange(low, high + 1, old), np.arange(-(-low // new) * new, high, new))
    places = edges[:-1] // old - span.start, edges[:-1] // new - low // new
    return csr_array((np.diff(edges) / old, places)), slice(low // new, -(-high // new))


def without_noise(means: Array) -> Array:
    """Round off the last few of their 53 bits, in which equal means may differ."""
    mantissas, exponents = np.frexp(means)
    return np.asarray(np.ldexp(np.rint(mantissas * 2**44), exponents - 44))


def patch_boxes(inside: Array, side: int) -> list[Box]:
    """Return squares that lie wholly inside and do not overlap, placed greedily in row order."""
    boxes: list[Box] = []
    # For each column, this counts the pixels above that are inside and not yet in a square.
    free = np.zeros(inside.shape[1], np.int64)
    for row, line in enumerate(inside, 1):
        free = (free + 1) * line
        tall = np.concatenate([[False], free >= side, [False]])
        for start, stop in np.flatnonzero(tall[1:] != tall[:-1]).reshape(-1, 2).tolist():
            for col in range(start, stop - side + 1, side):
                boxes.append((slice(row - side, row), slice(col, col + side)))
                free[col : col + side] = 0
    return boxes


def convex_hull(inside: Array) -> Array:
    """Return the pixels whose centers lie within the convex hull of a region's pixel centers.

    This equals scikit-image's ``convex_hull_image``, which takes 80 times as long at 768 × 768.
    """
    from scipy.spatial import ConvexHull

    rows = np.flatnonzero(inside.any(axis=1))
    ends = (inside[rows].argmax(axis=1), inside.shape[1] - 1 - inside[rows, ::-1].argmax(axis=1))
    down, right, offset = ConvexHull(np.c_[np.tile(rows, 2), np.hstack(ends)]).equations.T
    # Each side is a half plane, which bounds each row on the left or on the right.
    margin = 1e-6 - offset - down * np.arange(len(inside))[:, None]
    left_bound = (margin[:, right < 0] / right[right < 0]).max(axis=1)
    right_bound = (margin[:, right > 0] / right[right > 0]).min(axis=1)
    cols = np.arange(inside.shape[1])
    within = (margin[:, right == 0] >= 0).all(axis=1)
    return np.asarray(
        (cols >= left_bound[:, None]) & (cols <= right_bound[:, None]) & within[:, None]
    )


def resample(values: Array, shape: Sequence[int], box: Box) -> Array:
    """Resample the last axes to `shape`, and return the part of the result in `box`.

    An axis shrinks by `area_means`, and grows by linear interpolation between pixel centers. A flat
    area stays exactly flat, since an entropy would take rounding noise for texture. SciPy's
    ``zoom`` does not ensure that.
    """
    axes = range(-len(shape), 0)
    smaller = (*values.shape[: -len(shape)], *(min(values.shape[a], shape[a]) for a in axes))
    if smaller != values.shape:
        values = without_noise(area_means(values, smaller))
    finished: Any = ..., *(box[a] if smaller[a] == shape[a] else slice(None) for a in axes)
    values = values[finished]
    for axis in (a for a in axes if smaller[a] < shape[a]):
        first, stop, weight = (part[box[axis]] for part in _sources(smaller[axis], shape[axis]))
        lower = values.take(first, axis).astype(np.float64, copy=False)
        values = values.take(stop - 1, axis).astype(np.float64, copy=False)
        values -= lower
        values *= weight.reshape(-1, *[1] * (-axis - 1))
        values += lower
    return np.asarray(values)


def resample_box(box: Sequence[slice], shape: Sequence[int], new_shape: Sequence[int]) -> Box:
    """Return the new pixels that `resample` computes only from old ones in `box`."""
    new_box = []
    for span, old, new in zip(box, shape, new_shape, strict=True):
        (start, end, _), (first, stop, _) = span.indices(old), _sources(old, new)
        new_start = int(first.searchsorted(start))
        new_box.append(slice(new_start, max(int(stop.searchsorted(end, "right")), new_start)))
    return tuple(new_box)


def resample_region(
    box: Sequence[slice], inside: Array, shape: Sequence[int], new_shape: Sequence[int]
) -> tuple[Box, Array]:
    """Resample a region as `resample` does its image, from `shape` to `new_shape`.

    Return the new box, and the mask of the new pixels in it that owe nothing to a pixel outside.
    """
    new_box = resample_box(box, shape, new_shape)
    for axis, (span, old, new) in enumerate(zip(box, shape, new_shape, strict=True)):
        first, stop = (ends[new_box[axis]] - (span.start or 0) for ends in _sources(old, new)[:2])
        outside_counts = np.insert(np.cumsum(~inside, axis, np.int32), 0, 0, axis)
        inside = outside_counts.take(stop, axis) == outside_counts.take(first, axis)
    return new_box, inside


@lru_cache(maxsize=16)
def _sources(old: int, new: int) -> tuple[Array, Array, Array]:
    """Return, for each new pixel along an axis, the start and stop of the old ones that make it.

    The third array is the weight of the last of those, if the axis grows.
    """
    places = np.arange(new)
    if new <= old:
        return places * old // new, -(-(places + 1) * old // new), np.zeros(new)
    # The centers are counted in whole steps of 1 / (2 * new) old pixels, so that they are exact.
    centers = ((2 * places + 1) * old - new).clip(0, 2 * new * (old - 1))
    first, rest = np.divmod(centers, 2 * new)
    return first, first + 1 + (rest > 0), rest / (2 * new)


def occupied_lines(inside: Array, gap: int) -> tuple[Array, ...]:
    """Return an index that crops a scattered region, narrowing empty bands to `gap` lines."""
    used = (np.asarray(inside.any(axis=axis)) for axis in (1, 0))
    return np.ix_(*(np.convolve(line, np.ones(gap + 1))[: len(line)] > 0 for line in used))
