"""Where a map lies on its image and in space."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from texgauge.core.types import Array


class MappedChannel(NamedTuple):
    """One channel of an image or a volume, or joined ones along a first axis, and its maps."""

    channel: str
    image: Array
    inside: Array | None
    #: Millimeters between slices, rows and columns, as far as they are known.
    sizes: Sequence[float | None]
    #: 3 × 4, from (column, row, slice, 1) to RAS millimeters.
    affine: Array | None
    #: Identifying text is burned into the pixels.
    annotated: bool
    maps: dict[str, Array]


def centers(window: Sequence[int], step: Sequence[int], shape: Sequence[int]) -> list[Array]:
    """For each axis, where the middles of a map's windows lie in the image."""
    sides = zip(window, step, shape, strict=True)
    return [(size - 1) / 2 + stride * np.arange(count) for size, stride, count in sides]


def map_affine(mapped: MappedChannel, window: Sequence[int], step: Sequence[int]) -> Array:
    """4 × 4, from a map's (column, row, slice) to the middle of its window in space."""
    onto = np.diag([*(1.0, *step)[:-4:-1], 1])
    onto[:3, 3] = (np.array((1, *window)[:-4:-1]) - 1) / 2
    scan = np.diag([*(size or 1.0 for size in reversed(mapped.sizes)), 1])
    if mapped.affine is not None:
        scan[:3] = mapped.affine
    return np.asarray(scan @ onto)
