"""The CIELAB pyramid that all detectors look at, and the coarse grid of its heat map."""

from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core import parallel
from texgauge.core.color import ColorImage
from texgauge.core.pyramid import downsample
from texgauge.core.types import Array

#: A heat map has at most this many cells along a side, unless its cells would be too large.
_MAX_CELLS = 512
#: The filter kernels take cells of up to this many pixels.
_MAX_CELL_SIDE = 256
#: The coarsest level of a pyramid is at least this many pixels across.
_MIN_LEVEL_SIDE = 12
#: Multiples of the golden ratio, modulo 1, are spread evenly and never repeat.
_GOLDEN_RATIO = 0.6180339887


class Scene:
    """A surface with its pyramid of 2 × 2 means in CIELAB."""

    def __init__(self, image: ColorImage, planes: Array) -> None:
        self.image = image
        #: Each level is ``(3, rows, cols)`` float32, and NaN outside the region.
        self.pyramid = [planes]
        while min(self.pyramid[-1].shape[1:]) >= 2 * _MIN_LEVEL_SIDE:
            self.pyramid.append(downsample(self.pyramid[-1]))
        self.shape = rows, cols = planes.shape[1:]
        power_of_two = 1 << (-(-max(rows, cols) // _MAX_CELLS) - 1).bit_length()
        #: The side of the heat map's cells, in pixels.
        self.cell = min(max(4, power_of_two), _MAX_CELL_SIDE)
        #: The shape of the heat map.
        self.grid = -(-rows // self.cell), -(-cols // self.cell)


def upsample_nearest(cells: Array, factor: int, shape: tuple[int, ...]) -> Array:
    """Repeat each cell to a square of side `factor`, and cut or extend the result to `shape`."""
    rows, cols = (np.minimum(np.arange(shape[k]) // factor, cells.shape[k] - 1) for k in (0, 1))
    return np.asarray(np.take(np.take(cells, cols, axis=1), rows, axis=0))


def upsample_bilinear(cells: Array, side: ArrayLike, out: Array) -> None:
    """Fill `out` by interpolating between the centers of cells with one `side`, or with two."""
    positions = [
        np.clip((np.arange(length) + 0.5) / step - 0.5, 0, count - 1).astype(np.float32)
        for length, count, step in zip(
            out.shape, cells.shape, np.broadcast_to(side, 2), strict=True
        )
    ]
    (down, rows), (right, cols) = ((position % 1, position.astype(int)) for position in positions)
    wide = np.take(cells, cols, 1) + np.take(np.diff(cells, append=cells[:, -1:]), cols, 1) * right
    slopes = np.diff(wide, axis=0, append=wide[-1:])
    for start, stop in parallel.spans(len(out), (1 << 16) // out.shape[1]):
        above = rows[start:stop]
        np.add(wide[above], slopes[above] * down[start:stop, None], out=out[start:stop])


@lru_cache(maxsize=64)
def subsample(count: int, limit: int) -> Array:
    """Return up to `limit` ascending indices below `count`, evenly spread but on no lattice.

    The result is cached, and must not be changed.
    """
    if count <= limit:
        return np.arange(count)
    steps = np.arange(limit)
    return np.asarray((steps + steps * _GOLDEN_RATIO % 1) * count / limit, int)
