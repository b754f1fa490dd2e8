"""Between an image's pixels and the coarser cells that are laid over them."""

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core import parallel
from texgauge.core.types import Array


def enlarged(cells: Array, factor: int, shape: tuple[int, ...]) -> Array:
    """Each cell repeated to a square of side `factor`, cut or continued to `shape`."""
    rows, cols = (np.minimum(np.arange(shape[k]) // factor, cells.shape[k] - 1) for k in (0, 1))
    return np.asarray(np.take(np.take(cells, cols, axis=1), rows, axis=0))


def interpolate(cells: Array, side: ArrayLike, into: Array) -> None:
    """Fill `into` by interpolating between the centers of cells of one `side`, or two."""
    at = [
        np.clip((np.arange(length) + 0.5) / own - 0.5, 0, count - 1).astype(np.float32)
        for length, count, own in zip(
            into.shape, cells.shape, np.broadcast_to(side, 2), strict=True
        )
    ]
    (down, rows), (right, cols) = ((place % 1, place.astype(int)) for place in at)
    wide = np.take(cells, cols, 1) + np.take(np.diff(cells, append=cells[:, -1:]), cols, 1) * right
    steps = np.diff(wide, axis=0, append=wide[-1:])
    for start, stop in parallel.spans(len(into), (1 << 16) // into.shape[1]):
        near = rows[start:stop]
        np.add(wide[near], steps[near] * down[start:stop, None], out=into[start:stop])
