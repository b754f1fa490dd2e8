"""Find the pixels within polygons, through shapely.

A ring is an ``(n, 2)`` array of columns and rows, in which pixel centers are whole numbers.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from texgauge.core.types import Array
from texgauge.io.masks.structures import Patch, part_of, union_of

#: A large polygon is tested in squares of this side, and pixel by pixel only along its outline.
_BLOCK = 16


def as_polygon(ring: Array) -> Any:
    """Return a ring as a polygon. It may cross itself, or be a mere line or point."""
    import shapely

    return shapely.polygons(ring if len(ring) > 3 else np.vstack([ring, *[ring[:1]] * 3]))


def fill(ring: Array, shape: Sequence[int], *, outline: bool = True) -> Patch:
    """Return the pixels of an image whose centers are within a ring, or on its `outline`."""
    import shapely

    left, top = np.clip(np.ceil(ring.min(axis=0)), 0, shape[::-1]).astype(int).tolist()
    right, bottom = np.clip(np.floor(ring.max(axis=0)) + 1, 0, shape[::-1]).astype(int).tolist()
    box = slice(top, bottom), slice(left, right)
    polygon, holds = as_polygon(ring), shapely.intersects_xy if outline else shapely.contains_xy
    shapely.prepare(polygon)
    if (bottom - top) * (right - left) <= (4 * _BLOCK) ** 2:
        return Patch(box, holds(polygon, np.arange(left, right), np.arange(top, bottom)[:, None]))
    x, y = np.meshgrid(np.arange(left, right, _BLOCK), np.arange(top, bottom, _BLOCK))
    # The pixels of a square that the outline does not touch are all alike.
    line = shapely.get_exterior_ring(polygon)
    shapely.prepare(line)
    is_near = shapely.intersects(line, shapely.box(x, y, x + _BLOCK - 1, y + _BLOCK - 1))
    squares = np.empty((*x.shape, _BLOCK, _BLOCK), bool)
    squares[...] = holds(polygon, x, y)[..., None, None]
    rows, cols = np.ogrid[:_BLOCK, :_BLOCK]
    squares[is_near] = holds(polygon, x[is_near, None, None] + cols, y[is_near, None, None] + rows)
    inside = squares.swapaxes(1, 2).reshape(len(x) * _BLOCK, -1)
    return Patch(box, inside[: bottom - top, : right - left])


def fill_even_odd(rings: Sequence[Array], shape: Sequence[int]) -> Patch:
    """Return the pixels whose centers are within an odd number of the rings."""
    patches = [fill(ring, shape, outline=False) for ring in rings]
    if len(patches) == 1:
        return patches[0]
    box, union = union_of(patches)
    odd = Patch(box, np.zeros_like(union))
    for patch in patches:
        if patch.inside.size:
            part_of(odd, patch.box)[...] ^= patch.inside
    return odd
