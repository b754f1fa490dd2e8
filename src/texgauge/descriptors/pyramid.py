"""Statistics of a pyramid of 2 × 2 means in CIELAB: all that `Multiscale` reads from the pixels.

An image is processed in tiles, so the memory needed does not grow with its size.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from texgauge.core import parallel
from texgauge.core.color import ColorImage, Crop
from texgauge.core.jit import force_inline, kernel
from texgauge.core.pyramid import downsample, halved_region
from texgauge.core.regions import bounding_box
from texgauge.core.simd import SUM_LANES, sum_lanes
from texgauge.core.types import Array, Box
from texgauge.descriptors.lbp import count_patterns, pattern_codes

LEVELS = 4
#: The level and channel of each histogram of local binary patterns.
PATTERNS = ((0, 0), (1, 0), (2, 0), (0, 1), (0, 2))

_TILE = 496  # The side of a tile is a multiple of the coarsest level's pixel.
_MARGIN = 2 << (LEVELS - 1)  # Tiles overlap by two such pixels, to complete a 3 × 3 square.
_ZERO: Any = np.int64(0)  # For a literal 0, Numba would compile a kernel once more.
_ROUNDING = 1e-9  # CIELAB values this close count as equal.
#: The index of each entry of a symmetric matrix in its flattened upper triangle.
_SYMMETRIC = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])
# These are the starts of the sums in a level's row. It begins with the products of the second
# differences along the axes, and along the diagonals. Then come L's squares at 0° and 45°, the
# Laplacian's moments, and the number of squares. The sums from _COLOR on are of level 0 only, and
# are over single pixels.
_DIAGONAL, _DIRECTIONS, _LAPLACIAN, _SQUARES, _COLOR, _PRODUCTS, _PIXELS = 6, 12, 14, 17, 18, 21, 27


@dataclass(frozen=True)
class Statistics:
    """Moments of a region in CIELAB. The first axis of all but the first three is the level.

    Level j holds the means of blocks of 2ʲ × 2ʲ pixels, counted from the top left of the region's
    bounding box. Its moments are means over the 3 × 3 squares that lie wholly inside the region,
    and 0 if there is none. A second difference is ``I(x − v) − 2·I(x) + I(x + v)``.
    """

    pixels: int
    #: The mean color ``(3,)`` and the covariance ``(3, 3)`` of the pixels.
    mean: Array
    covariance: Array
    #: The number of squares.
    squares: Array
    #: ``(levels, 2, 3, 3)``: the second moments of the second differences of L, a and b, averaged
    #: over the two axes, and over the two diagonals.
    moments: Array
    #: ``(levels, 4)``: the mean squared second difference of L at 0°, 45°, 90° and 135°.
    directions: Array
    #: ``(levels, 3)``: the means of x², |x| and x·|x|, where x is the four-neighbor Laplacian of L.
    laplacian: Array
    #: Counts of the 256 local binary patterns, for each entry of `PATTERNS`.
    patterns: Array


def statistics(image: ColorImage) -> Statistics:
    """Return the statistics of the image's region. They do not depend on the thread count."""
    return image.cached("pyramid", lambda: _statistics(image, PATTERNS))


def statistics_without_patterns(image: ColorImage) -> Statistics:
    """Return `statistics` more quickly, with all pattern counts left at 0."""
    return _statistics(image, ())


def gray_statistics(values: Array, inside: Array) -> Statistics:
    """Return the statistics of the slices of a volume together, taking its values for L.

    The values must be 0 outside the region.
    """

    def sum_tile(tile: tuple[int, Box, int]) -> tuple[Array, Array]:
        depth, box, side = tile
        planes = np.zeros((3, *values[depth][box].shape))
        planes[0] = values[depth][box]
        return _sum_planes(planes, inside[depth][box], side, PATTERNS)

    shape = values.shape[1:]
    tiles = [(at, *tile) for at, region in enumerate(inside) for tile in _tiles(shape, region)]
    return _pooled(parallel.map_blocks(sum_tile, tiles))


def window_statistics(planes: Array, window: int, step: int, classes: Array) -> Statistics:
    """Return the statistics of all square windows of CIELAB planes, along two first axes.

    The edges of the windows cut each level into cells, and each cell is summed only once. Blocks
    are counted from the corner of the planes, and patterns by their `classes`.
    """
    rows, cols = (np.arange(0, side - window + 1, step) for side in planes.shape[1:])
    sums = np.zeros((len(rows), len(cols), LEVELS, _PIXELS + 1))
    patterns = np.zeros((len(rows), len(cols), len(PATTERNS), classes.max() + 1))

    def over_windows(level: int, side: int, out: Array, add: Callable[..., None], *of: Any) -> None:
        ends = [np.array([starts >> level, (starts >> level) + side]) for starts in (rows, cols)]
        (down, down_cells), (across, across_cells) = (
            np.unique(x, return_inverse=True) for x in ends
        )
        cells = np.zeros((len(down) - 1, len(across) - 1, out.shape[-1]))
        add(*of, down, across, cells)
        out[...] = _sum_boxes(cells, down_cells.reshape(2, -1), across_cells.reshape(2, -1))

    over_windows(0, window, sums[:, :, 0, _COLOR:_PIXELS], _sum_cells, planes)
    sums[..., 0, _PIXELS] = window**2
    for level in range(LEVELS):
        if (side := (window >> level) - 2) < 1:
            break
        planes = downsample(planes) if level else planes
        over_windows(level, side, sums[:, :, level, :_SQUARES], _sum_cells, planes)
        sums[..., level, _SQUARES] = side**2
        for at, channel in ((n, c) for n, (own, c) in enumerate(PATTERNS) if own == level):
            over_windows(level, side, patterns[:, :, at], _count_cells, planes[channel], classes)
    return _from_sums(sums, patterns)


def _statistics(image: ColorImage, histograms: Sequence[tuple[int, int]]) -> Statistics:
    def sum_tile(tile: tuple[Box, int]) -> tuple[Array, Array]:
        box, side = tile
        crop = image if image.pixels[box].shape == image.pixels.shape else Crop(image, box)
        return _sum_planes(crop.planes("lab"), crop.inside, side, histograms)

    return _pooled(parallel.map_blocks(sum_tile, _tiles(image.pixels.shape[:2], image.inside)))


def _pooled(tiles: Sequence[tuple[Array, Array]]) -> Statistics:
    patterns = np.zeros((len(PATTERNS), 256), np.int64)
    sums = np.zeros((LEVELS, _PIXELS + 1))
    for tile_sums, counts in tiles:
        sums += tile_sums
        patterns += counts
    return _from_sums(sums, patterns)


def _from_sums(sums: Array, patterns: Array) -> Statistics:
    """Further first axes hold windows, which all have the same numbers of pixels and squares."""
    first = sums[(0,) * (sums.ndim - 2)]
    pixels, squares = int(first[0, _PIXELS]), first[:, _SQUARES]
    color = sums[..., 0, :] / max(pixels, 1)
    mean = color[..., _COLOR:_PRODUCTS]
    means = sums[..., :_SQUARES] / np.maximum(squares[:, None], 1)
    at_0_and_45 = means[..., _DIRECTIONS:_LAPLACIAN]
    at_90_and_135 = np.maximum(means[..., [0, _DIAGONAL]] - at_0_and_45, 0)
    return Statistics(
        pixels,
        mean,
        color[..., _PRODUCTS + _SYMMETRIC] - mean[..., :, None] * mean[..., None, :],
        squares.astype(np.int64),
        means[..., np.array([_SYMMETRIC, _DIAGONAL + _SYMMETRIC])] / 2,
        np.concatenate([at_0_and_45, at_90_and_135], axis=-1),
        means[..., _LAPLACIAN:_SQUARES],
        patterns,
    )


def _tiles(shape: Sequence[int], inside: Array | None) -> list[tuple[Box, int]]:
    """Return each tile's box, margin included, and the side of the tile without its margin."""
    bounds = [(0, side) for side in shape]
    if inside is not None:
        box = bounding_box(inside) if inside.any() else (slice(0, 0),) * 2
        bounds = [(side.start, side.stop) for side in box]
    longest = max(stop - start for start, stop in bounds)
    side = _TILE if longest > _TILE + _MARGIN else _TILE + _MARGIN
    rows, cols = (
        [slice(corner, min(corner + side + _MARGIN, stop)) for corner in range(start, stop, side)]
        for start, stop in bounds
    )
    return [(box, side) for box in product(rows, cols)]


def _sum_planes(
    planes: Array, inside: Array | None, side: int, histograms: Sequence[tuple[int, int]]
) -> tuple[Array, Array]:
    """Return the sums and pattern counts of the pixels and squares that start within `side`."""
    sums, patterns = np.zeros((LEVELS, _PIXELS + 1)), np.zeros((len(PATTERNS), 256), np.int64)
    if inside is not None and not inside.any():
        return sums, patterns
    _sum_colors(planes, side, sums[0, _COLOR:_PIXELS])
    sums[0, _PIXELS] = (
        planes[0, :side, :side].size if inside is None else inside[:side, :side].sum()
    )
    for level in range(LEVELS):
        if level:
            planes = downsample(planes)
            inside = None if inside is None else halved_region(inside)
        if min(planes.shape[1:]) < 3:
            break
        reach = (side >> level) + 2
        region = None if inside is None else np.ascontiguousarray(inside[:reach, :reach])
        _sum_squares(planes, region, reach, sums[level])
        for (histogram_level, channel), counts in zip(histograms, patterns, strict=False):
            if histogram_level == level:
                plane = np.ascontiguousarray(planes[channel, :reach, :reach])
                count_patterns(plane, plane, region, _ROUNDING, counts)
    return sums, patterns


@kernel
def _sum_colors(planes: Array, side: int, sums: Array) -> None:
    """Add up the channels and their products in `sums`. The planes are 0 outside the region."""
    lanes, width = np.zeros(9 * SUM_LANES), min(side, planes.shape[2])
    _add_colors(planes, _ZERO, min(side, planes.shape[1]), _ZERO, width, lanes)
    sum_lanes(lanes, width, sums)


@kernel
def _add_colors(planes: Array, top: int, bottom: int, start: int, stop: int, lanes: Array) -> None:
    for row in range(top, bottom):
        for col in range(start, stop, SUM_LANES):
            for lane in range(min(SUM_LANES, stop - col)):
                # Numba tests signed indices for negative values, which prevents vectorizing.
                at = np.uint64(col + lane)
                x, y, z = planes[0, row, at], planes[1, row, at], planes[2, row, at]
                lanes[lane] += x
                lanes[lane + SUM_LANES] += y
                lanes[lane + 2 * SUM_LANES] += z
                _add_products(lanes, lane + 3 * SUM_LANES, x, y, z, 0.0, 0.0, 0.0)


@kernel
def _sum_squares(planes: Array, inside: Array | None, reach: int, sums: Array) -> None:
    """Add up in `sums` the moments of the 3 × 3 squares within `reach` rows and columns."""
    lanes = np.zeros(_SQUARES * SUM_LANES)
    height, width = min(reach, planes.shape[1]) - 2, min(reach, planes.shape[2]) - 2
    sums[_SQUARES] = _add_squares(planes, inside, _ZERO, height, _ZERO, width, lanes)
    sum_lanes(lanes, width, sums)


@kernel
def _add_squares(
    planes: Array, inside: Array | None, top: int, bottom: int, start: int, stop: int, lanes: Array
) -> int:
    """Add to `lanes` the moments of the squares that begin in a box, and return their number."""
    squares = 0
    for row in range(top, bottom):
        for col in range(start, stop, SUM_LANES):
            for lane in range(min(SUM_LANES, stop - col)):
                left, weight = col + lane, 1.0
                if inside is None:
                    squares += 1
                else:
                    valid = _three_inside(inside, row, left) & _three_inside(inside, row + 1, left)
                    valid &= _three_inside(inside, row + 2, left)
                    squares += valid
                    weight = valid * 1.0
                x0, x45, x90, x135 = _second_differences(planes, 0, row, left, weight)
                y0, y45, y90, y135 = _second_differences(planes, 1, row, left, weight)
                z0, z45, z90, z135 = _second_differences(planes, 2, row, left, weight)
                _add_products(lanes, lane, x0, y0, z0, x90, y90, z90)
                _add_products(lanes, lane + _DIAGONAL * SUM_LANES, x45, y45, z45, x135, y135, z135)
                lanes[lane + _DIRECTIONS * SUM_LANES] += x0 * x0
                lanes[lane + (_DIRECTIONS + 1) * SUM_LANES] += x45 * x45
                laplacian = x0 + x90
                lanes[lane + _LAPLACIAN * SUM_LANES] += laplacian * laplacian
                lanes[lane + (_LAPLACIAN + 1) * SUM_LANES] += abs(laplacian)
                lanes[lane + (_LAPLACIAN + 2) * SUM_LANES] += laplacian * abs(laplacian)
    return squares


@kernel
def _sum_cells(planes: Array, rows: Array, cols: Array, cells: Array) -> None:
    """Fill `cells` with the moments of the squares or those of the colors, as its depth asks."""
    depth = cells.shape[2]
    lanes, cell_of = np.empty(depth * SUM_LANES), np.empty(cols[-1], np.int64)
    for j in range(len(cols) - 1):
        cell_of[cols[j] : cols[j + 1]] = j
    for i in range(len(rows) - 1):
        for start in range(0, cols[-1], SUM_LANES):
            # Within so few columns, each has a lane of its own.
            stop, lanes[:] = min(start + SUM_LANES, cols[-1]), 0
            if depth == _SQUARES:
                _add_squares(planes, None, rows[i], rows[i + 1], start, stop, lanes)
            else:
                _add_colors(planes, rows[i], rows[i + 1], start, stop, lanes)
            for lane in range(stop - start):
                cell = cells[i, cell_of[start + lane]]
                for at in range(depth):
                    cell[at] += lanes[np.uint64(lane + at * SUM_LANES)]


@kernel
def _count_cells(plane: Array, classes: Array, rows: Array, cols: Array, cells: Array) -> None:
    codes = np.empty(cols[-1], np.uint8)
    for i in range(len(rows) - 1):
        for row in range(rows[i], rows[i + 1]):
            pattern_codes(plane, plane, row + 1, _ROUNDING, codes)
            for j in range(len(cols) - 1):
                for col in range(cols[j], cols[j + 1]):
                    cells[i, j, classes[codes[col]]] += 1


@kernel
def _sum_boxes(cells: Array, rows: Array, cols: Array) -> Array:
    """Sum the cells of each box. `rows` and `cols` have a row of starts, and one of stops."""
    depth = cells.shape[2]
    out = np.zeros((rows.shape[1], cols.shape[1], depth))
    for i in range(rows.shape[1]):
        band = np.zeros(cells.shape[1] * depth)
        for row in range(rows[0, i], rows[1, i]):
            line = cells[row].ravel()
            for at in range(len(band)):
                band[at] += line[at]
        for j in range(cols.shape[1]):
            for col in range(cols[0, j], cols[1, j]):
                for at in range(depth):
                    out[i, j, at] += band[np.uint64(col * depth + at)]
    return out


@force_inline
def _three_inside(inside: Array, row: int, col: int) -> bool:
    left, middle, right = np.uint64(col), np.uint64(col + 1), np.uint64(col + 2)
    all_inside: bool = inside[row, left] & inside[row, middle] & inside[row, right]
    return all_inside


@force_inline
def _second_differences(
    planes: Array, channel: int, top: int, col: int, weight: float
) -> tuple[float, float, float, float]:
    """Return a square's second differences at 0°, 45°, 90° and 135°."""
    left, middle, right = np.uint64(col), np.uint64(col + 1), np.uint64(col + 2)
    twice = 2 * planes[channel, top + 1, middle]
    return (
        weight * (planes[channel, top + 1, left] + planes[channel, top + 1, right] - twice),
        weight * (planes[channel, top + 2, left] + planes[channel, top, right] - twice),
        weight * (planes[channel, top, middle] + planes[channel, top + 2, middle] - twice),
        weight * (planes[channel, top, left] + planes[channel, top + 2, right] - twice),
    )


@force_inline
def _add_products(
    lanes: Array, at: int, x: float, y: float, z: float, u: float, v: float, w: float
) -> None:
    """Add the upper triangles of the outer products of (x, y, z) and of (u, v, w)."""
    lanes[np.uint64(at)] += x * x + u * u
    lanes[np.uint64(at + SUM_LANES)] += x * y + u * v
    lanes[np.uint64(at + 2 * SUM_LANES)] += x * z + u * w
    lanes[np.uint64(at + 3 * SUM_LANES)] += y * y + v * v
    lanes[np.uint64(at + 4 * SUM_LANES)] += y * z + v * w
    lanes[np.uint64(at + 5 * SUM_LANES)] += z * z + w * w
