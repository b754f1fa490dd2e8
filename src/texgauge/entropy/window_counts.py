"""Count the pairs in every window that lie within limits of that window's own.

This serves the maps of sample entropy, whose limit is the tolerance, and those of distribution
entropy on floats, whose limits are the edges of the bins. `kernels.windows` describes the method.
Importing this module imports Numba.
"""

import math
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from texgauge.core.parallel import map_blocks
from texgauge.core.simd import LANES
from texgauge.core.types import Array, Box
from texgauge.entropy.image import PreparedImage
from texgauge.entropy.kernels.windows import TILE, count_tile, grid_row, stats_row
from texgauge.entropy.templates import Templates
from texgauge.entropy.windows import Windows, even_spans

#: Takes limits for each window of a tile, and the number of coordinates to compare. Returns the
#: number of pairs within each limit.
CountWithin = Callable[[Array, int], Array]

#: No more pairs than this in a tile keep a kernel's call under a second.
_MAX_TILE_PAIRS = 4e7


class WindowStats(NamedTuple):
    """Statistics of the pixels in each window, as maps."""

    low: Array
    high: Array
    mean: Array
    deviation: Array
    #: Whether the window's floats lie on a grid, so that on its own it would count as levels.
    on_grid: Array


def window_stats(image: PreparedImage, windows: Windows) -> WindowStats:
    layout = windows.size[1], windows.step[1]

    def row(values: Array, inside: Array) -> Array:
        stats = stats_row(values, inside, *layout)
        if image.discrete or windows.keep_range:
            return np.vstack([stats, np.zeros(stats.shape[1])])
        return np.vstack([stats, grid_row(values, inside, *layout)])

    low, high, mean, deviation, on_grid = windows.map_bands(row, image).transpose(1, 0, 2)
    return WindowStats(low, high, mean, deviation, on_grid > 0)


def pairs_per_window(templates: Templates, windows: Windows) -> float:
    """Return the pairs that a tile visits for each of its windows; infinity if they are too many.

    Callers hold this against costs in nanoseconds, which were set from the kernels' times with a
    window of 32, a step of 1 and AVX2.
    """
    ordered_pairs = tile_windows = 1.0
    for size, step, count in zip(
        windows.positions(templates), windows.step, windows.shape, strict=True
    ):
        across = min(count, TILE)
        ordered_pairs *= (size + (across - 1) * step) * (2 * size - 1) - size * (size - 1)
        tile_windows *= across
    return ordered_pairs / 2 / tile_windows if ordered_pairs / 2 < _MAX_TILE_PAIRS else math.inf


def templates_per_window(templates: Templates, windows: Windows) -> Array:
    """Return how many templates each window holds."""
    counts = np.ones(templates.grid, bool) if templates.valid is None else templates.valid
    for axis, size in enumerate(windows.positions(templates)):
        sums = np.insert(counts.cumsum(axis), 0, 0, axis)
        starts = np.arange(windows.shape[axis]) * windows.step[axis]
        counts = sums.take(starts + size, axis) - sums.take(starts, axis)
    return counts


def map_tiles(
    templates: Templates, windows: Windows, work: Callable[[Box, CountWithin], Array]
) -> Array:
    """Fill a map tile by tile. `work` takes a tile's box in the map, and its `CountWithin`."""
    values, size = np.empty(windows.shape), windows.positions(templates)

    def tile(where: tuple[tuple[int, int], tuple[int, int]]) -> None:
        (top, bottom), (left, right) = where
        box, (down, across) = windows.covered(*where), windows.step
        pixels, shape = templates.image.values[box], (bottom - top, right - left)
        rows, cols = (size[a] + (shape[a] - 1) * windows.step[a] for a in (0, 1))
        spare = np.zeros(2 * LANES)
        absent = np.empty(0)
        if templates.valid is not None:
            no_template = np.full(pixels.shape, np.inf)
            no_template[:rows, :cols][templates.valid[box][:rows, :cols]] = 0
            absent = np.append(no_template, spare)
        flat, offsets = np.append(pixels, spare), np.array(templates.cells) @ (pixels.shape[1], 1)

        def count_within(limits: Array, depth: int) -> Array:
            data = flat, absent, offsets[:depth], pixels.shape[1]
            return count_tile(data, ((rows, cols), size, (down, across), shape), limits)

        map_box = slice(top, bottom), slice(left, right)
        values[map_box] = work(map_box, count_within)

    down, across = (even_spans(count, TILE) for count in windows.shape)
    map_blocks(tile, list(product(down, across)))
    return values
