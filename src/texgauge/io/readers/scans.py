"""Cut a scanner's volume into planes, for the formats that store it as one array."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from texgauge.core.types import Array
from texgauge.core.validation import check_pixels
from texgauge.io.model import SLICE, Picture, Series, from_samples

_COARSER = 1.5


def scan_series(
    voxels: Any, steps: Sequence[float], affine: Array | None, later: Sequence[str]
) -> Series:
    """`voxels` is read by slicing; its first three axes are in space, and the rest are `later`.

    `steps` are millimeters, and `affine` is 3 × 4, to RAS. Pages run along the third axis, unless
    another is over 1.5 times as coarse as both others: the scanner made its slices along that.
    """
    lengths = (*voxels.shape, 1)[:3]
    along = 2
    for axis in (0, 1) if lengths[2] > 1 else ():
        if lengths[axis] == 1 or steps[axis] > _COARSER * max(steps[1 - axis], steps[2]):
            along = axis
    stored = _cut(voxels, steps, affine, later, 2)
    if along == 2:
        return stored
    return replace(_cut(voxels, steps, affine, later, along), as_stored=stored)


def _cut(
    voxels: Any, steps: Sequence[float], affine: Array | None, later: Sequence[str], along: int
) -> Series:
    lengths, beyond = (*voxels.shape, 1)[:3], voxels.shape[3:]
    cols, rows = (axis for axis in range(3) if axis != along)
    check_pixels(lengths[rows], lengths[cols])
    spacing = (steps[rows], steps[cols]) if steps[rows] > 0 and steps[cols] > 0 else None

    @lru_cache(maxsize=1)
    def volume(rest: tuple[int, ...]) -> Array:
        """A plane across the order of storage is spread over the whole volume."""
        check_pixels(lengths[rows] * lengths[along], lengths[cols])
        return np.asarray(voxels[(..., *rest)])

    def read(number: int) -> Picture:
        at, *rest = map(int, np.unravel_index(number, (lengths[along], *beyond), order="F"))
        if along == 2:
            values = np.array(voxels[(slice(None), slice(None), at, *rest)[: len(voxels.shape)]]).T
        else:
            values = volume(tuple(rest)).take(at, along).T
        samples = structured_to_unstructured(values) if values.dtype.names else values[..., None]
        return from_samples(samples, spacing=spacing)

    def placement(number: int) -> Array | None:
        if affine is None:
            return None
        origin = affine[:, 3] + affine[:, along] * (number % lengths[along])
        return np.column_stack([affine[:, cols], affine[:, rows], origin])

    return Series(
        read,
        [(SLICE, lengths[along]), *zip(later, beyond, strict=False)][::-1],
        slice_spacing=steps[along] if len(voxels.shape) > 2 and steps[along] > 0 else None,
        placement=placement,
        plane_shape=(lengths[rows], lengths[cols]),
    )
