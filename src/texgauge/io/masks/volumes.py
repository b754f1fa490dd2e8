"""A mask that has a position in space, and whether it lies on an image's voxels."""

from collections.abc import Iterable, Sequence
from itertools import product

import numpy as np

from texgauge.core.regions import bounding_box
from texgauge.core.types import Array, Box
from texgauge.io.model import SLICE, Series, normal_of

_SLACK = 0.1  # of a voxel


def affine_of(series: Series, numbers: Sequence[int]) -> Array:
    """3 × 4, from (column, row, plane, 1) to millimeters, for planes that are evenly spaced."""
    first, last = (np.asarray(series.placement(numbers[end])) for end in (0, -1))
    if len(numbers) > 1:
        step = (last[:, 2] - first[:, 2]) / (len(numbers) - 1)
    else:
        step = normal_of(first) * (series.slice_spacing or 1)
    return np.column_stack([first[:, :2], step, first[:, 2]])


def is_identity(series: Series) -> bool:
    """Whether it has the affine that programs write when they know none, in RAS or in LPS."""
    affine = affine_of(series, range(min(series.length(SLICE), 2)))
    return any(np.allclose(affine, np.eye(3, 4) * [[s], [s], [1]], atol=1e-6) for s in (1, -1))


class MaskVolume:
    """The marked part of each of a mask's planes."""

    def __init__(self, series: Series, numbers: Sequence[int], planes: Iterable[Array]) -> None:
        self._affine, self._depth = affine_of(series, numbers), len(numbers)
        origins = [np.asarray(series.placement(number))[:, 2] for number in numbers]
        self._inverse = np.linalg.pinv(self._affine[:, :3])
        steps = (np.array(origins) - origins[0]) @ self._inverse.T
        self._even = np.abs(steps - np.outer(range(self._depth), [0, 0, 1])).max() < _SLACK
        self._parts: dict[int, tuple[int, int, Array]] = {}
        for at, plane in enumerate(planes):
            self._blank, self._lengths = plane[:0, :0].copy(), (*plane.shape[1::-1], self._depth)
            if plane.any():
                rows, cols = bounding_box(_marked(plane))
                self._parts[at] = rows.start, cols.start, plane[rows, cols].copy()
        self._dtype = np.result_type(self._blank, *{p.dtype for *_, p in self._parts.values()})
        ends = [
            (left + extra * part.shape[1], top + extra * part.shape[0], at + extra)
            for at, (top, left, part) in self._parts.items()
            for extra in (0, 1)
        ]
        #: Of the box around all marked voxels, with a little to spare.
        bounds = (
            zip(np.min(ends, axis=0) - 0.6, np.max(ends, axis=0) - 0.4, strict=True) if ends else ()
        )
        self._corners = np.reshape([*product(*bounds)] if ends else [], (-1, 3))

    def misfit(self, image: Series, shape: tuple[int, ...], resample: bool) -> str | None:
        """Why the mask cannot be put onto the planes of this series."""
        if not self._even:
            return "its slices are not evenly spaced; save it on the image's grid"
        placements = {image.place(n).slice: image.placement(n) for n in range(len(image))}
        planes = np.array([self._to_voxels(np.asarray(each)) for each in placements.values()])
        if not (resample or self._shares_voxels(planes, shape)):
            return (
                "its affine puts it on another grid than the image's; if the two belong together, "
                "pass --resample-mask"
            )
        if self._parts and not self._within(planes, shape, resample):
            return "it marks voxels beside the image, so it may belong to another; check the pair"
        return None

    def sample(self, placement: Array, shape: tuple[int, ...]) -> Array:
        """The value of the nearest voxel, for each pixel of a plane."""
        result = np.zeros((*shape, *self._blank.shape[2:]), self._dtype)
        to_voxels = self._to_voxels(placement)
        if (box := self._box(to_voxels, shape)) is None:
            return result
        across, down, origin = to_voxels.T[:, :, None, None]
        rows, cols = np.ogrid[box]
        x, y, z = np.floor(across * cols + down * rows + (origin + 0.5 + 1e-6)).astype(np.int32)
        for at in self._parts.keys() & range(z.min(), z.max() + 1):
            top, left, part = self._parts[at]
            here = (z == at) & (y >= top) & (y < top + part.shape[0])
            here &= (x >= left) & (x < left + part.shape[1])
            result[box][here] = part[y[here] - top, x[here] - left]
        return result

    def _box(self, to_voxels: Array, shape: tuple[int, ...]) -> Box | None:
        """The pixels of a plane that the marked voxels can reach, if any."""
        across, down, origin = to_voxels.T
        onto = np.linalg.inv(np.column_stack([across, down, np.cross(across, down)]))
        spots = (self._corners - origin) @ onto.T
        if not len(spots) or spots[:, 2].min() > 0 or spots[:, 2].max() < 0:
            return None
        starts = np.maximum(np.floor(spots.min(axis=0)[1::-1]), 0).astype(int)
        stops = np.minimum(np.ceil(spots.max(axis=0)[1::-1]) + 1, shape).astype(int)
        return tuple(map(slice, starts, stops)) if (starts < stops).all() else None

    def _to_voxels(self, placement: Array) -> Array:
        """From a plane's (column, row, 1) to the mask's (column, row, plane)."""
        return np.asarray(self._inverse @ (placement - np.outer(self._affine[:, 3], [0, 0, 1])))

    def _shares_voxels(self, planes: Array, shape: tuple[int, ...]) -> bool:
        whole = np.rint(planes)
        if (np.abs(whole[:, :, :2]).sum(axis=1) != 1).any():
            return False
        drift = np.abs(planes - whole) @ [shape[1], shape[0], 1]
        # Planes beyond the mask's ends need not be a whole number of its slices away.
        normal = int(np.abs(whole[0, :, :2]).sum(axis=1).argmin())
        heights = planes[:, normal, 2]
        crossing = (heights > -0.5) & (heights < self._lengths[normal] - 0.5)
        gaps = np.abs(np.diff(np.sort(heights)))
        finer = self._lengths[normal] > 1 and len(gaps) and gaps.min() > 1.5
        return bool((drift[crossing] < 2 * _SLACK).all() and not finer)

    def _within(self, planes: Array, shape: tuple[int, ...], resample: bool) -> bool:
        """Whether every marked voxel is on the image. One plane may be a slice of a larger scan."""
        across, down, origin = planes[0].T
        normal = normal_of(planes[0])
        heights = np.sort((planes[:, :, 2] - origin) @ normal)
        to_image = np.linalg.inv(np.column_stack([across, down, normal]))
        # A voxel on another grid counts while it overlaps the image at all.
        reach = np.abs(to_image).sum(axis=1) / 2 if resample else np.zeros(3)
        half = np.diff(heights).max() / 2 if resample and len(planes) > 1 else 0
        shears = (planes[:, :, 2] - origin) @ to_image.T  # a tilted gantry shifts each plane
        low = shears.min(axis=0) - reach - [0.5, 0.5, half + 0.5 * (not resample)]
        high = (
            shears.max(axis=0)
            + reach
            + [shape[1] - 0.5, shape[0] - 0.5, half + 0.5 * (not resample)]
        )
        axes = slice(2 if len(planes) == 1 and self._depth > 1 else 3)
        for at, (top, left, part) in self._parts.items():
            rows, cols = np.nonzero(_marked(part))
            voxels = np.column_stack([cols + left, rows + top, np.full(len(rows), at)])
            spots = (voxels - origin) @ to_image.T
            if ((spots < low) | (spots > high))[:, axes].any():
                return False
            if not resample and axes.stop == 3:
                levels = np.unique(spots[:, 2].round(2))
                if np.abs(levels[:, None] - heights).min(axis=1).max() > 2 * _SLACK:
                    return False
        return True


def _marked(plane: Array) -> Array:
    return np.asarray(plane.any(axis=2) if plane.ndim == 3 else plane != 0)
