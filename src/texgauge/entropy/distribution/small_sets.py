"""Distribution entropy of many small sets of templates, in one compiled call for each thread.

The sets are the cells of a label image, or the draws of the option ``templates``. Counting the
pairs of one takes some microseconds, and preparing it in Python would take ten times as long. The
kernels here call those of the general path, and give its values to the last bit. A region that
needs more, such as a remark on its outliers, is left to that path.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.parallel import available, map_blocks, spans
from texgauge.core.types import Array
from texgauge.entropy.distribution.bins import (
    histograms_from_cumulative,
    histograms_from_offsets,
    split_by_offset,
    whole_range_edges,
    wide_bins,
)
from texgauge.entropy.distribution.histogram import count_binned, count_scaled, floor_offsets
from texgauge.entropy.distribution.shortcuts import count_levels
from texgauge.entropy.image import (
    BULK_WITHOUT_STRAYS,
    MAX_MAGNITUDE,
    MAX_SURE_WHOLE,
    MIN_MAGNITUDE,
    MIN_PIXELS_FOR_BULK,
    MIN_PIXELS_FOR_STRAYS,
    NARROW_BULK,
)
from texgauge.entropy.kernels.pairs import (
    LINE,
    gather_planes,
    triangle_lines,
    valid_positions,
    valid_starts,
)
from texgauge.entropy.kernels.pixels import divisor, find_grid, float_range, shannon, to_levels
from texgauge.entropy.outliers import are_within_fences

#: A set has at most this many templates.
MAX_TEMPLATES = LINE + 1


class SetValues(NamedTuple):
    """An array of each, with an entry for each set. The entropies are in nats."""

    plain: Array
    dequantized: Array
    #: The highest level, which is 0 for floats off a grid, and the number of distinct values.
    top: Array
    used: Array


class RegionValues(NamedTuple):
    """An array of each, with an entry for each region. One that is left out has no `templates`."""

    templates: Array
    pixels: Array
    low: Array
    high: Array
    bulk: Array


def measure_regions(
    regions: Sequence[tuple[Array, Array]], cells: Sequence[tuple[int, ...]], bins: int
) -> tuple[SetValues, RegionValues]:
    """Measure regions, each given as its box of pixels and its mask.

    `cells` are the row and the column of each coordinate of a template.
    """
    places = np.array(cells, np.int64)

    def measure(span: tuple[int, int]) -> Array:
        boxes, masks = zip(*regions[slice(*span)], strict=True)
        shapes = np.array([mask.shape for mask in masks], np.int64)
        pixels = np.concatenate(boxes, axis=None, dtype=np.float64)
        inside = np.concatenate(masks, axis=None)
        out = np.zeros((len(shapes), len(SetValues._fields) + len(RegionValues._fields)))
        ordered = np.full((len(shapes), shapes.prod(axis=1).max() + 2), np.inf)
        _measure_regions(pixels, inside, shapes, places, bins, ordered, out)
        ordered.sort(axis=1)
        _check_tails(ordered, RegionValues(*out.T[len(SetValues._fields) :]))
        return out

    columns = np.concatenate(map_blocks(measure, spans(len(regions), 128))).T
    count = len(SetValues._fields)
    return SetValues(*columns[:count]), RegionValues(*columns[count:])


def _check_tails(ordered: Array, regions: RegionValues) -> None:
    """Fill in `bulk`, and leave out the regions that may have stray pixels or outliers."""
    rows = np.flatnonzero(regions.templates)
    count = regions.pixels[rows].astype(int)
    least, second, decile = (ordered[rows, place] for place in (0, 1, count // 10))
    most, next_most, last_decile = (
        ordered[rows, count - 1 - place] for place in (0, 1, count // 10)
    )
    bulk = np.where(count >= MIN_PIXELS_FOR_BULK, (next_most - second) / (most - least), 1)
    regions.bulk[rows], may_have_strays = bulk, count >= MIN_PIXELS_FOR_STRAYS
    is_usual = np.where(may_have_strays, bulk > BULK_WITHOUT_STRAYS, bulk >= NARROW_BULK)
    regions.templates[rows] *= is_usual & are_within_fences(decile, last_decile, least, most)


def measure_draws(planes: Array, numbers: Array, bins: int, complete: bool) -> SetValues:
    """Measure the templates with each row of `numbers`, on the range of that draw.

    Unless `complete`, only the plain entropy is computed.
    """
    out, values = np.zeros((len(numbers), len(SetValues._fields))), planes.astype(np.float64)

    def measure(span: tuple[int, int]) -> None:
        part = slice(*span)
        _measure_draws(values, planes.dtype.kind == "u", numbers[part], bins, complete, out[part])

    map_blocks(measure, spans(len(numbers), -(-len(numbers) // available())))
    return SetValues(*out.T)


@kernel
def _measure_regions(
    pixels: Array, inside: Array, shapes: Array, cells: Array, bins: int, table: Array, out: Array
) -> None:
    """Fill a row of `out` for each region, and one of `table` with its levels or its floats."""
    offsets, stop = np.empty(len(cells), np.int64), 0
    for number in range(len(shapes)):
        rows, cols = shapes[number, 0], shapes[number, 1]
        first, stop = stop, stop + rows * cols
        box, mask, region, count = pixels[first:stop], inside[first:stop], table[number], 0
        grid = rows - cells[-1, 0], cols - cells[-1, 1]
        if grid[0] < 1 or grid[1] < 1:
            continue
        for i in range(len(box)):
            if mask[i]:
                region[count] = box[i]
                count += 1
        for c in range(len(cells)):
            offsets[c] = cells[c, 0] * cols + cells[c, 1]
        valid = valid_positions(mask.reshape(rows, cols), offsets, grid)
        templates = 0
        for is_valid in valid.ravel():
            templates += is_valid
        # From 2,000 pixels on, a region may have several stray ones.
        if templates > MAX_TEMPLATES or templates * (templates - 1) < bins or count >= 2000:
            continue
        region = region[:count]
        low, high, whole = float_range(region)
        magnitude = high if high > -low else -low
        limit = MAX_SURE_WHOLE if whole else MAX_MAGNITUDE
        if low == high or not MIN_MAGNITUDE < magnitude < limit:
            continue
        top = _whole_steps(region, low, high) if whole else find_grid(region, low, high)[0]
        if top > 0xFFFF or (top and top <= 2 and not whole):
            continue
        for i in range(count if top else 0):
            region[i] = np.rint((region[i] - low) * (top / (high - low)))
        planes = gather_planes(box, valid_starts(valid, grid, cols, templates), offsets)
        row = out[number]
        row[0], row[1] = _entropies(planes, low, high, top, bins, count > 0)
        row[2], row[3] = top, _count_distinct(region)
        row[4], row[5], row[6], row[7] = templates, count, low, high


@kernel
def _measure_draws(
    source: Array, whole: bool, numbers: Array, bins: int, complete: bool, out: Array
) -> None:
    planes = np.empty((len(source), numbers.shape[1]))
    values = planes.ravel()
    for draw in range(len(numbers)):
        for c in range(len(planes)):
            for i in range(planes.shape[1]):
                planes[c, i] = source[c, numbers[draw, i]]
        low, high, _ = float_range(values)
        row = out[draw]
        if low < high:
            top = _whole_steps(values, low, high) if whole else 0
            row[0], row[1] = _entropies(planes, low, high, top, bins, complete)
            row[2] = top
        row[3] = _count_distinct(values) if complete else 0


@kernel
def _whole_steps(values: Array, low: float, high: float) -> int:
    """Return the highest level of whole numbers, less their minimum and over their divisor."""
    levels = np.empty(len(values), np.uint32)
    to_levels(values, low, 1.0, levels)
    return np.int64(high - low) // np.int64(divisor(levels))  # type: ignore[return-value]


@kernel
def _entropies(
    planes: Array, low: float, high: float, top: int, bins: int, both: bool
) -> tuple[float, float]:
    """Return the plain entropy, and the dequantized one if `both` are wanted.

    The values from `low` to `high` are the levels up to `top`, or floats if that is 0. The choice
    of kernel is that of `plan_histogram`.
    """
    lines = triangle_lines(planes.shape[1])
    if not top:
        totals = np.zeros((2, bins), np.int64)
        count_scaled(planes, planes, lines, totals, 0.0, (bins - 1) / (high - low), -0.5)
        plain = shannon(split_by_offset(totals, len(totals) // 2)[0])
        return plain, plain
    levels = np.empty(planes.shape, np.uint16)
    to_levels(planes.ravel(), low, top / (high - low), levels.ravel())
    if top < 256 or top < bins:
        totals = np.zeros((4, top + 1), np.int64)
        count_levels(levels, levels, lines, totals)
        places, share = whole_range_edges(top, bins)
        histograms = histograms_from_cumulative(totals, places, share)
    else:
        factor, width, offsets = wide_bins(top, bins - 1, both)
        totals = np.zeros((2, len(offsets) * (bins - 1) + 1), np.int64)
        count_binned(levels, levels, lines, totals, factor / width, floor_offsets(width, offsets))
        by_offset = split_by_offset(totals, len(offsets))
        histograms = histograms_from_offsets(by_offset, offsets[-1], width, factor)
    return shannon(histograms[0]), shannon(histograms[1]) if both else np.nan


@kernel
def _count_distinct(values: Array) -> int:
    """Count the distinct values, with a hash table that is at most half full."""
    bits = 2
    while 1 << bits < 2 * len(values):
        bits += 1
    slots, words, count = np.zeros(1 << bits, np.uint32), values.view(np.uint64), 0
    for i in range(len(values)):
        word = words[i] * np.uint64(values[i] != 0)  # The two zeros have different bits.
        word ^= word >> np.uint64(32)
        slot = np.int64(word * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(64 - bits))
        while slots[slot] and values[slots[slot] - 1] != values[i]:
            slot = (slot + 1) & (len(slots) - 1)
        count += not slots[slot]
        slots[slot] = i + 1
    return count
