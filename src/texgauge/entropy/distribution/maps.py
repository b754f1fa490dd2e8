"""Maps of distribution entropy that share work between neighboring windows.

For 8- and 16-bit data, `sliding_maps` updates the counts of each distance as the window moves.
Windows of floats share no bins, so `float_map` counts their pairs with `window_counts`.
"""

import math
from itertools import product

import numpy as np

from texgauge.core import progress
from texgauge.core.jit import kernel
from texgauge.core.parallel import map_blocks
from texgauge.core.simd import gap, larger
from texgauge.core.types import Array, Box
from texgauge.entropy.distribution.bins import dequantized_entropy, plain_entropy
from texgauge.entropy.distribution.shortcuts import pairs_cost, ranked_wedges_cost
from texgauge.entropy.templates import Templates
from texgauge.entropy.window_counts import (
    CountWithin,
    map_tiles,
    pairs_per_window,
    templates_per_window,
    window_stats,
)
from texgauge.entropy.windows import REMEASURE, Windows, even_spans


def sliding_is_quicker(templates: Templates, windows: Windows) -> bool:
    """Return whether `sliding_maps` applies, and is quicker than measuring each window afresh.

    The costs count the kernels' loops, with rough weights. Both ways give the same map.
    """
    image, count = templates.image, math.prod(windows.positions(templates))
    span = image.level_scale.span
    if not image.narrow or max(span.numerator, span.denominator) > 2**32 or count > 65536:
        return False
    levels = image.top + 1
    updates = math.prod(windows.step) * 8 * count * (1 + levels / 2**14) + 4 * levels
    return updates < count**2 / 2 + 5e5  # the constant is what a call costs in Python


def sliding_maps(
    templates: Templates, windows: Windows, bins: int, fixed_range: bool, min_levels: int
) -> Array:
    """Return the plain and the dequantized map, in nats.

    With `fixed_range`, windows take the whole image's range. The second map is made only if
    `min_levels`, the number of levels that it needs, is not 0.
    """
    image, size = templates.image, windows.positions(templates)
    span = image.level_scale.span.as_integer_ratio() if fixed_range else (0, 0)
    inside = np.ones(image.values.shape, bool) if image.inside is None else image.inside
    valid = np.ones(templates.grid, bool) if templates.valid is None else templates.valid
    (down, across), maps = windows.step, np.empty((2, *windows.shape))

    def tile(where: tuple[tuple[int, int], tuple[int, int]]) -> None:
        (top, _), (left, right) = where
        box = windows.covered(*where)
        pixels, counted = image.values[box].astype(np.uint16, order="C"), inside[box].copy()
        places = tuple(slice(box[a].start, box[a].stop - windows.size[a] + size[a]) for a in (0, 1))
        planes = np.array([view[places] for view in templates.views(image.values[None])])
        present = valid[places].copy()
        changes = np.zeros((present.shape[1] + 1, image.top + 2), np.int32)
        for row in range(len(present)):
            first = row - size[0] + 1
            if first > 0:
                _update_changes(planes, present, first - 1, first, row, size[1], -1, changes)
            _update_changes(planes, present, row, max(first, 0), row, size[1], 1, changes)
            if first >= 0 and first % down == 0:
                band = slice(first, first + windows.size[0])
                maps[:, top + first // down, left:right] = _entropy_row(
                    changes,
                    pixels[band],
                    counted[band],
                    present[first : row + 1].sum(axis=0),
                    (windows.size[1], size[1], across),
                    (bins, min_levels),
                    span,
                )
            progress.report(row / len(present))

    # Tiles overlap by a window, so they are several windows large, as far as memory allows.
    width = min(8 * size[1], max(2**22 // (image.top + 1), size[1]))
    heights = even_spans(windows.shape[0], max(max(6 * size[0], 64) // down, windows.shape[0] // 4))
    map_blocks(tile, list(product(heights, even_spans(windows.shape[1], max(width, 64) // across))))
    return maps


def float_map(
    templates: Templates, windows: Windows, bins: int, fixed_range: bool
) -> dict[str, Array] | None:
    """Return the map of floats in nats, or `None` if measuring each window is quicker."""
    count = math.prod(windows.positions(templates))
    shortcut_cost = ranked_wedges_cost(templates, bins, count) or math.inf
    window_cost = 6e4 + min(shortcut_cost, pairs_cost(templates, count))
    if bins > 4096 or 10 * pairs_per_window(templates, windows) + 50 * bins > window_cost:
        return None
    stats = window_stats(templates.image, windows)
    if fixed_range:
        ranges = np.full(windows.shape, float(templates.image.level_scale.span))
    else:
        ranges = stats.high - stats.low
    scales = np.divide(bins - 1, ranges, np.zeros(windows.shape), where=ranges > 0)
    counts = templates_per_window(templates, windows)

    def tile(box: Box, count_within: CountWithin) -> Array:
        limits = _bin_limits(scales[box].ravel(), bins)
        up_to = count_within(limits.reshape(*scales[box].shape, -1), templates.depth)
        pairs = (counts[box] * (counts[box] - 1) // 2)[..., None]
        shares = np.diff(up_to, prepend=0, append=pairs) / np.maximum(pairs, 1)
        return np.asarray(-np.einsum("ijk,ijk->ij", shares, np.log(shares + (shares == 0))))

    values = map_tiles(templates, windows, tile)
    values[counts * (counts - 1) < bins] = np.nan
    return {"value": values, REMEASURE: stats.on_grid}


@kernel
def _update_changes(
    planes: Array,
    present: Array,
    row: int,
    first: int,
    stop: int,
    width: int,
    sign: int,
    changes: Array,
) -> None:
    """Add (`sign` 1) or take off (−1) the pairs of `row` with itself and rows `first` to `stop`.

    A pair in columns a ≤ b belongs to the windows that start from b − width + 1 to a. `changes`
    holds how each window's histogram differs from that of the window to its left, so a pair touches
    two of its rows, however many windows it is in. Its last column takes the pairs that do not
    count.
    """
    depth, _, cols = planes.shape
    unused = np.uint32(changes.shape[1] - 1)
    # It is read by columns, so an odd number of cache lines a row spreads it over the whole cache.
    distances = np.empty((2 * (stop - first) + 1, ((cols + 15) // 16 | 1) * 16), np.uint32)
    for apart in range(min(width, cols)):
        size, offset, lines = np.uint64(cols - apart), np.uint64(apart), 0
        for other in range(first, stop + 1):
            for side in range(2):
                if (other == stop and (side or not apart)) or (side and not apart):
                    continue
                partner = row if other == stop else other
                a, b = (partner, row) if side else (row, partner)
                out = distances[lines]
                for x in range(size):
                    out[x] = 0 if present[a, x] & present[b, x + offset] else unused
                for c in range(depth):
                    for x in range(size):
                        out[x] = larger(
                            out[x], np.uint32(gap(planes[c, a, x], planes[c, b, x + offset]))
                        )
                lines += 1
        for left in range(cols - apart):
            enters, leaves = np.uint64(max(left + apart - width + 1, 0)), np.uint64(left + 1)
            for line in range(np.uint64(lines)):
                distance = distances[line, np.uint64(left)]
                changes[enters, distance] += sign
                changes[leaves, distance] -= sign


@kernel
def _entropy_row(
    changes: Array,
    pixels: Array,
    inside: Array,
    per_column: Array,
    layout: tuple[int, int, int],
    settings: tuple[int, int],
    fixed_range: tuple[int, int],
) -> Array:
    """Return the plain and the dequantized entropy, in nats, of each window along a band of pixels.

    `layout` is the window's width in pixels, its width in templates, and the step. `settings` is
    the number of bins, and the fewest levels for dequantizing (0 skips it). `fixed_range` is the
    range as a fraction, or (0, 0) for each window's own.
    """
    (width, places, step), (bins, min_levels) = layout, settings
    out = np.full((2, (pixels.shape[1] - width) // step + 1), np.nan)
    counts, levels = np.zeros(changes.shape[1], np.int32), np.zeros(changes.shape[1], np.int32)
    spaced, ends, used = np.empty(len(counts), np.int32), _column_ends(pixels, inside), 0
    for x in range(1 - width, (out.shape[1] - 1) * step + 1):
        for row in range(len(pixels)):
            if inside[row, x + width - 1]:
                used += levels[pixels[row, x + width - 1]] == 0
                levels[pixels[row, x + width - 1]] += 1
            if x > 0 and inside[row, x - 1]:
                levels[pixels[row, x - 1]] -= 1
                used -= levels[pixels[row, x - 1]] == 0
        if x < 0:
            continue
        for distance in range(len(counts)):
            counts[distance] += changes[x, distance]
        count = 0
        for col in range(x, x + places):
            count += per_column[col]
        if x % step or count * (count - 1) < bins:
            continue
        low, high, total = ends[0, x], ends[1, x], count * (count - 1) // 2
        for col in range(x, x + width):
            low, high = min(low, ends[0, col]), max(high, ends[1, col])
        span = fixed_range if fixed_range[1] else (high - low, 1)
        out[0, x // step] = plain_entropy(counts[: high - low + 1], total, span, bins)
        if min_levels and low == high:
            out[1, x // step] = 0
        elif min_levels and used >= min_levels:
            unit = high - low  # this becomes the greatest common divisor of the window's levels
            for pixel in range(len(pixels) * width):
                row, col = divmod(pixel, width)
                if unit == 1:
                    break
                if inside[row, x + col]:
                    unit = math.gcd(unit, pixels[row, x + col] - low)
            for k in range((high - low) // unit + 1 if unit > 1 else 0):
                spaced[k] = counts[k * unit]
            by_level = (spaced if unit > 1 else counts)[: (high - low) // unit + 1]
            out[1, x // step] = dequantized_entropy(by_level, total, span[0] / span[1] / unit, bins)
    return out


@kernel
def _column_ends(pixels: Array, inside: Array) -> Array:
    """Return a row of the lowest level inside each column, and one of the highest."""
    ends = np.zeros((2, pixels.shape[1]), np.int64)
    for col in range(pixels.shape[1]):
        ends[0, col] = 0xFFFF
        for row in range(len(pixels)):
            if inside[row, col]:
                ends[0, col] = min(ends[0, col], pixels[row, col])
                ends[1, col] = max(ends[1, col], pixels[row, col])
    return ends


@kernel
def _bin_limits(scales: Array, bins: int) -> Array:
    """Return, per scale, the largest float d in each bin ``ceil(d·scale − ½)`` but the last."""
    limits = np.zeros((len(scales), bins - 1))
    bits = limits.view(np.int64)
    for i, scale in enumerate(scales):
        for b in range(bins - 1 if scale > 0 else 0):
            limits[i, b] = (b + 0.5) / scale
            bits[i, b] += 2
            while limits[i, b] * scale > b + 0.5:
                bits[i, b] -= 1
    return limits
