"""Work through a surface in tiles, so that one conversion to CIELAB serves all the tests."""

from itertools import product
from typing import NamedTuple

import numpy as np

from texgauge.core import parallel
from texgauge.core.color import ColorImage, Crop
from texgauge.core.types import Array, Box
from texgauge.inspection.detectors import overall

_SIDE = 512  # the descriptor takes up to this in one piece


class Converted(NamedTuple):
    #: ``(3, rows, cols)`` float32 CIELAB, NaN outside the region.
    planes: Array
    #: The `overall.sums` of each tile. Squares that straddle two tiles are in neither.
    sums: list[Array]


def convert(image: ColorImage) -> Converted:
    planes = np.empty((3, *image.pixels.shape[:2]), np.float32)

    def convert_tile(box: Box) -> Array:
        tile, place = Crop(image, box), planes[:, *box]
        place[...] = tile.planes("lab")
        if tile.inside is not None:
            np.copyto(place, np.nan, where=~tile.inside)
        return overall.sums(tile)

    return Converted(planes, parallel.map_blocks(convert_tile, _boxes(image)))


def sums_within(image: ColorImage, sums: list[Array], kept: Array) -> list[Array]:
    """The `sums` of an image for a part of its region; only tiles that change are read again."""
    result = []
    for box, before in zip(_boxes(image), sums, strict=True):
        tile, rest = Crop(image, box), kept[box]
        tile.inside = np.array(rest) if tile.inside is None else rest & tile.inside
        result.append(before if rest.all() else overall.sums(tile))
    return result


def _boxes(image: ColorImage) -> list[Box]:
    rows, cols = ([slice(*at) for at in parallel.spans(n, _SIDE)] for n in image.pixels.shape[:2])
    return list(product(rows, cols))
