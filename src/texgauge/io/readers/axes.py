"""Turn arrays with many axes into series of planes, for the readers of several formats.

`scan_series` serves NIfTI, NRRD and MetaImage, and `microscope_series` serves ND2, LIF and CZI.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from texgauge.core.types import Array
from texgauge.core.validation import check_pages, check_pixels
from texgauge.io.model import CHANNEL, SLICE, TIME, UNNAMED, Picture, Series, from_samples

#: An axis whose step is over this many times the others' is the one that was sliced.
_ANISOTROPY = 1.5

#: The axis for each of a microscope's letters. λ and Λ are emission and excitation wavelengths.
_AXES = {"T": TIME, "C": CHANNEL, "λ": CHANNEL, "Λ": CHANNEL, "Z": SLICE, "Y": SLICE, "X": SLICE}


def scan_series(
    voxels: Any, steps: Sequence[float], affine: Array | None, later_axes: Sequence[str]
) -> Series:
    """Cut a volume into planes. `voxels` is read by slicing, and its first three axes are spatial.

    `later_axes` names its other axes. `steps` are millimeters, and `affine` is 3 × 4, to RAS. Pages
    run along the third axis, unless another is over 1.5 times as coarse as both others: the scanner
    made its slices along that one.
    """
    lengths = (*voxels.shape, 1)[:3]
    slice_axis = 2
    for axis in (0, 1) if lengths[2] > 1 else ():
        if lengths[axis] == 1 or steps[axis] > _ANISOTROPY * max(steps[1 - axis], steps[2]):
            slice_axis = axis
    later_lengths = voxels.shape[3:]
    stack_shape = (lengths[slice_axis], *later_lengths)
    cols, rows = (axis for axis in range(3) if axis != slice_axis)
    check_pixels(lengths[rows], lengths[cols])
    spacing = (steps[rows], steps[cols]) if steps[rows] > 0 and steps[cols] > 0 else None

    @lru_cache(maxsize=1)
    def volume(rest: tuple[int, ...]) -> Array:
        """Read a whole volume, since a plane across the order of storage is spread over it."""
        check_pixels(lengths[rows] * lengths[slice_axis], lengths[cols])
        return np.asarray(voxels[(..., *rest)])

    def read(number: int) -> Picture:
        index, *rest = map(int, np.unravel_index(number, stack_shape, order="F"))
        if slice_axis == 2:
            key = (slice(None), slice(None), index, *rest)[: len(voxels.shape)]
            values = np.array(voxels[key]).T
        else:
            values = volume(tuple(rest)).take(index, slice_axis).T
        samples = structured_to_unstructured(values) if values.dtype.names else values[..., None]
        return from_samples(samples, spacing=spacing)

    def placement(number: int) -> Array | None:
        if affine is None:
            return None
        origin = affine[:, 3] + affine[:, slice_axis] * (number % lengths[slice_axis])
        return np.column_stack([affine[:, cols], affine[:, rows], origin])

    step = steps[slice_axis]
    return Series(
        read,
        [(SLICE, lengths[slice_axis]), *zip(later_axes, later_lengths, strict=False)][::-1],
        slice_spacing=step if len(voxels.shape) > 2 and step > 0 else None,
        placement=placement,
        plane_shape=(lengths[rows], lengths[cols]),
    )


def microscope_series(
    sizes: Mapping[str, int],
    read: Callable[[dict[str, int]], Picture],
    name: str | None = None,
    channels: Sequence[str | None] = (),
    slice_spacing: float | None = None,
) -> list[Series]:
    """Return a series for each stage position (P) or tile (M) of a microscope's image.

    `sizes` has the length of each axis beyond a plane's two, by its letter. `read` decodes the
    plane at an index on each of them.
    """
    series_axes = {axis: length for axis, length in sizes.items() if axis in "PM"}
    plane_axes = {axis: length for axis, length in sizes.items() if axis not in series_axes}
    check_pages(int(np.prod([*sizes.values()], dtype=float)))

    def plane(place: dict[str, int], number: int) -> Picture:
        indices = map(int, np.unravel_index(number, tuple(plane_axes.values())))
        return read(place | dict(zip(plane_axes, indices, strict=True)))

    return [
        Series(
            partial(plane, dict(zip(series_axes, place, strict=True))),
            [(_AXES.get(axis, UNNAMED), length) for axis, length in plane_axes.items()],
            name=" ".join(filter(None, [name, *map(str, place)])) or None,
            channels=channels,
            slice_spacing=slice_spacing,
        )
        for place in np.ndindex(*series_axes.values())
    ]
