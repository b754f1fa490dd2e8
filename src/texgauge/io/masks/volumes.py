"""Sample a mask that has a position in space on an image's planes, and check that it fits them."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from texgauge.core.errors import BadMaskError
from texgauge.core.regions import bounding_box
from texgauge.core.types import Array, Box
from texgauge.io.model import SLICE, Series, normal_of

#: Positions within this share of a voxel count as equal.
_VOXEL_TOLERANCE = 0.1

OTHER_FRAME = "it lies in another frame of reference than the image; check the pair"
BESIDE = "it marks voxels beside the image, so it may belong to another; check the pair"


def affine_of(series: Series, numbers: Sequence[int]) -> Array:
    """Return the 3 × 4 matrix from (column, row, plane, 1) to millimeters, for even spacing."""
    first, last = (np.asarray(series.placement(numbers[end])) for end in (0, -1))
    if len(numbers) > 1:
        step = (last[:, 2] - first[:, 2]) / (len(numbers) - 1)
    else:
        step = normal_of(first) * (series.slice_spacing or 1)
    return np.column_stack([first[:, :2], step, first[:, 2]])


def is_identity(series: Series) -> bool:
    """Return whether a series has the affine that programs write if they know none, RAS or LPS."""
    affine = affine_of(series, range(min(series.length(SLICE), 2)))
    return any(np.allclose(affine, np.eye(3, 4) * [[s], [s], [1]], atol=1e-6) for s in (1, -1))


def have_positions(mask: Series, image: Series) -> bool:
    """Return whether both state a position in space. Raise if they are in different spaces."""
    if any(s.placement(end) is None for s in (image, mask) for end in (0, len(s) - 1)):
        return False
    if image.frame and mask.frame and image.frame != mask.frame:
        raise BadMaskError(OTHER_FRAME)
    return True


def align_in_space(mask: Series, image: Series) -> bool:
    """Return whether their affines say how the two fit. Raise if the mask's was lost."""
    if not have_positions(mask, image):
        return False
    if is_identity(mask) and not is_identity(image):
        raise BadMaskError(
            "its affine is the identity and the image's is not, so its position was lost; "
            "save it with the affine of the image that it was drawn on"
        )
    return not is_identity(mask)


class MaskVolume:
    """One volume of a mask. Of each plane it keeps only the box around what is marked."""

    def __init__(self, series: Series, numbers: Sequence[int], planes: Iterable[Array]) -> None:
        depths = np.array([series.place(number).slice or 0 for number in numbers])
        depths -= depths[0]
        self._affine, self._depth = affine_of(series, numbers), int(depths[-1]) + 1
        if len(numbers) > 1:  # A segmentation leaves out the slices that are empty.
            self._affine[:, 2] *= (len(numbers) - 1) / depths[-1]
        self._is_stack = series.length(SLICE) > 1
        origins = [np.asarray(series.placement(number))[:, 2] for number in numbers]
        self._inverse = np.linalg.pinv(self._affine[:, :3])
        steps = (np.array(origins) - origins[0]) @ self._inverse.T
        self._evenly_spaced = np.abs(steps - np.outer(depths, [0, 0, 1])).max() < _VOXEL_TOLERANCE
        #: For each plane that marks anything: the top, the left and the values of its box.
        self._crops: dict[int, tuple[int, int, Array]] = {}
        for depth, plane in zip(depths.tolist(), planes, strict=True):
            self._blank, self._lengths = plane[:0, :0].copy(), (*plane.shape[1::-1], self._depth)
            if plane.any():
                rows, cols = bounding_box(_marked(plane))
                self._crops[depth] = rows.start, cols.start, plane[rows, cols].copy()
        self._dtype = np.result_type(self._blank, *{p.dtype for *_, p in self._crops.values()})
        ends = [
            (left + extra * crop.shape[1], top + extra * crop.shape[0], depth + extra)
            for depth, (top, left, crop) in self._crops.items()
            for extra in (0, 1)
        ]
        #: The corners of the box around all marked voxels, with a little to spare.
        self._corners = np.empty((0, 3))
        if ends:
            bounds = zip(np.min(ends, axis=0) - 0.6, np.max(ends, axis=0) - 0.4, strict=True)
            self._corners = np.array([*product(*bounds)])

    def values_beside(self, image: Series, shape: tuple[int, ...], resample: bool) -> set[float]:
        """Return the values that it marks beside the image. Raise if it is on another grid."""
        if not self._evenly_spaced:
            raise BadMaskError("its slices are not evenly spaced; save it on the image's grid")
        placements = {image.place(n).slice: image.placement(n) for n in range(len(image))}
        planes = np.array(
            [self._to_voxels(np.asarray(placement)) for placement in placements.values()]
        )
        if not (resample or self._shares_voxels(planes, shape)):
            raise BadMaskError(
                "its affine puts it on another grid than the image's; if the two belong together, "
                "pass --resample-mask"
            )
        return self._values_off(planes, shape, resample)

    def sample(self, placement: Array, shape: tuple[int, ...]) -> Array:
        """Return the value of the nearest voxel, for each pixel of a plane."""
        result = np.zeros((*shape, *self._blank.shape[2:]), self._dtype)
        to_voxels = self._to_voxels(placement)
        if (box := self._box(to_voxels, shape)) is None:
            return result
        across, down, origin = to_voxels.T[:, :, None, None]
        rows, cols = np.ogrid[box]
        x, y, z = np.floor(across * cols + down * rows + (origin + 0.5 + 1e-6)).astype(np.int32)
        for depth in self._crops.keys() & range(z.min(), z.max() + 1):
            top, left, crop = self._crops[depth]
            here = (z == depth) & (y >= top) & (y < top + crop.shape[0])
            here &= (x >= left) & (x < left + crop.shape[1])
            result[box][here] = crop[y[here] - top, x[here] - left]
        return result

    def _box(self, to_voxels: Array, shape: tuple[int, ...]) -> Box | None:
        """Return the pixels of a plane that the marked voxels can reach, if any."""
        across, down, origin = to_voxels.T
        to_plane = np.linalg.inv(np.column_stack([across, down, np.cross(across, down)]))
        points = (self._corners - origin) @ to_plane.T
        if not len(points) or points[:, 2].min() > 0 or points[:, 2].max() < 0:
            return None
        starts = np.maximum(np.floor(points.min(axis=0)[1::-1]), 0).astype(int)
        stops = np.minimum(np.ceil(points.max(axis=0)[1::-1]) + 1, shape).astype(int)
        return tuple(map(slice, starts, stops)) if (starts < stops).all() else None

    def _to_voxels(self, placement: Array) -> Array:
        """Return the matrix from a plane's (column, row, 1) to the mask's (column, row, plane)."""
        return np.asarray(self._inverse @ (placement - np.outer(self._affine[:, 3], [0, 0, 1])))

    def _shares_voxels(self, planes: Array, shape: tuple[int, ...]) -> bool:
        """Return whether the image's pixels lie on the mask's voxels, in any order of axes."""
        rounded = np.rint(planes)
        if (np.abs(rounded[:, :, :2]).sum(axis=1) != 1).any():
            return False
        drift = np.abs(planes - rounded) @ [shape[1], shape[0], 1]
        # Planes beyond the mask's ends need not be a whole number of its slices away.
        normal = int(np.abs(rounded[0, :, :2]).sum(axis=1).argmin())
        heights = planes[:, normal, 2]
        crossing = (heights > -0.5) & (heights < self._lengths[normal] - 0.5)
        gaps = np.abs(np.diff(np.sort(heights)))
        finer = self._lengths[normal] > 1 and len(gaps) and gaps.min() > 1.5
        return bool((drift[crossing] < 2 * _VOXEL_TOLERANCE).all() and not finer)

    def _values_off(self, planes: Array, shape: tuple[int, ...], resample: bool) -> set[float]:
        """Return the values of the marked voxels that are not on the image.

        An image of one plane may be a slice of a larger scan, so its depth is not checked.
        """
        across, down, origin = planes[0].T
        normal = normal_of(planes[0])
        heights = np.sort((planes[:, :, 2] - origin) @ normal)
        to_image = np.linalg.inv(np.column_stack([across, down, normal]))
        # A voxel on another grid counts while it overlaps the image at all.
        reach = np.abs(to_image).sum(axis=1) / 2 if resample else np.zeros(3)
        depth_margin = 0.5
        if resample:
            depth_margin = np.diff(heights).max() / 2 if len(planes) > 1 else 0.0
        shears = (planes[:, :, 2] - origin) @ to_image.T  # a tilted gantry shifts each plane
        low = shears.min(axis=0) - reach - [0.5, 0.5, depth_margin]
        high = shears.max(axis=0) + reach + [shape[1] - 0.5, shape[0] - 0.5, depth_margin]
        axes = slice(2 if len(planes) == 1 and self._is_stack else 3)
        values = set()
        for depth, (top, left, crop) in self._crops.items():
            rows, cols = np.nonzero(_marked(crop))
            voxels = np.column_stack([cols + left, rows + top, np.full(len(rows), depth)])
            points = (voxels - origin) @ to_image.T
            is_off = ((points < low) | (points > high))[:, axes].any(axis=1)
            if not resample and axes.stop == 3:
                levels, level_of = np.unique(points[:, 2].round(2), return_inverse=True)
                distances = np.abs(levels[:, None] - heights).min(axis=1)
                is_off |= (distances > 2 * _VOXEL_TOLERANCE)[level_of]
            values.update(np.unique(crop[rows[is_off], cols[is_off]]).tolist())
        return values


def _marked(plane: Array) -> Array:
    return np.asarray(plane.any(axis=2) if plane.ndim == 3 else plane != 0)
