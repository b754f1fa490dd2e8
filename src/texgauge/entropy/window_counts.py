"""Maps in which each window has limits of its own: the bins of floats, or sample entropy's
tolerance. `kernels.thresholds` has the method.
"""

import math
from collections.abc import Callable
from itertools import product

import numpy as np

from texgauge.core.parallel import map_blocks
from texgauge.core.types import Array, Box
from texgauge.entropy import kernels
from texgauge.entropy.distribution import histogram
from texgauge.entropy.templates import Templates
from texgauge.entropy.windows import UNSURE, Windows, even_spans

#: From limits for each window of a tile and a number of coordinates, the pairs within each limit.
Within = Callable[[Array, int], Array]

_MOST_PAIRS = 4e7  # in a tile, which keeps a kernel's call under a second


def distribution_map(
    templates: Templates, windows: Windows, bins: int, fixed: bool
) -> dict[str, Array] | None:
    """In nats, for floats; `None` if measuring each window is quicker.

    With `fixed`, windows take the field's range.
    """
    count = math.prod(windows.positions(templates))
    each = histogram.ranked_cost(templates, bins, count) or math.inf
    each = 6e4 + min(each, histogram.pairs_cost(templates, count))
    if bins > 4096 or 10 * _pairs_per_window(templates, windows) + 50 * bins > each:
        return None
    facts, unsure = _facts(templates, windows)
    spans = (
        np.full(windows.shape, float(templates.field.ruler.span)) if fixed else facts[1] - facts[0]
    )
    scales = np.divide(bins - 1, spans, np.zeros(windows.shape), where=spans > 0)
    counts = _templates(templates, windows)

    def tile(box: Box, within: Within) -> Array:
        limits = kernels.thresholds.bin_limits(scales[box].ravel(), bins)
        up_to = within(limits.reshape(*scales[box].shape, -1), templates.depth)
        pairs = (counts[box] * (counts[box] - 1) // 2)[..., None]
        shares = np.diff(up_to, prepend=0, append=pairs) / np.maximum(pairs, 1)
        return np.asarray(-np.einsum("ijk,ijk->ij", shares, np.log(shares + (shares == 0))))

    values = _by_tiles(templates, windows, tile)
    return {"value": np.where(counts * (counts - 1) < bins, np.nan, values), UNSURE: unsure}


def sample_map(
    templates: Templates, windows: Windows, r: float, tolerance: float | None
) -> dict[str, Array] | None:
    """In nats, for `r` deviations of each window or one `tolerance`; `None` as above."""
    count = math.prod(windows.positions(templates))
    if 4 * _pairs_per_window(templates, windows) > 8e4 + count * (60 + count / 100):
        return None
    facts, unsure = _facts(templates, windows)
    limits = r * facts[3] if tolerance is None else np.full(windows.shape, float(tolerance))
    if templates.field.discrete:
        if tolerance is None:  # only exact arithmetic can tell on which side of a level these lie
            unsure |= (np.abs(limits - np.rint(limits)) < 1e-10 * (limits + facts[1])) & (
                limits > 0.5
            )
        limits = np.floor(limits) + 0.5
    flat = facts[0] == facts[1]
    unsure |= (limits == 0) & ~flat
    limits = np.where(flat, 0, np.nan_to_num(limits))

    def tile(box: Box, within: Within) -> Array:
        sizes = (templates.inner, templates.depth)
        b, a = (within(limits[box][..., None].copy(), size)[..., 0] for size in sizes)
        return np.asarray(np.log(np.divide(b, a, np.full(a.shape, np.nan), where=a > 0)))

    values = _by_tiles(templates, windows, tile)
    values[flat & (_templates(templates, windows) > 1)] = 0
    return {"value": values, UNSURE: unsure}


def _pairs_per_window(templates: Templates, windows: Windows) -> float:
    """The pairs that a tile goes through, for each of its windows; infinity if they are too many.

    The costs that this is held against are nanoseconds, set from the kernels' times at one
    setting: a window of 32 and a step of 1, with AVX2.
    """
    ordered = shown = 1.0
    for size, step, count in zip(
        windows.positions(templates), windows.step, windows.shape, strict=True
    ):
        across = min(count, kernels.thresholds.TILE)
        ordered *= (size + (across - 1) * step) * (2 * size - 1) - size * (size - 1)
        shown *= across
    return ordered / 2 / shown if ordered / 2 < _MOST_PAIRS else math.inf


def _facts(templates: Templates, windows: Windows) -> tuple[Array, Array]:
    """Those of `facts_row`, and the windows whose floats count as levels."""
    layout, field = (windows.size[1], windows.step[1]), templates.field

    def row(values: Array, inside: Array) -> Array:
        facts = kernels.windows.facts_row(values, inside, *layout)
        if field.discrete or windows.keep_range:
            return np.vstack([facts, np.zeros(facts.shape[1])])
        return np.vstack([facts, kernels.windows.grid_row(values, inside, *layout)])

    found = windows.map_bands(row, field).transpose(1, 0, 2)
    return found[:4], found[4] > 0


def _templates(templates: Templates, windows: Windows) -> Array:
    """How many each window holds."""
    counts = np.ones(templates.grid, bool) if templates.valid is None else templates.valid
    for axis, size in enumerate(windows.positions(templates)):
        sums = np.insert(counts.cumsum(axis), 0, 0, axis)
        starts = np.arange(windows.shape[axis]) * windows.step[axis]
        counts = sums.take(starts + size, axis) - sums.take(starts, axis)
    return counts


def _by_tiles(
    templates: Templates, windows: Windows, work: Callable[[Box, Within], Array]
) -> Array:
    values, size = np.empty(windows.shape), windows.positions(templates)

    def tile(where: tuple[tuple[int, int], tuple[int, int]]) -> None:
        (top, bottom), (left, right) = where
        box, (down, across) = windows.covered(*where), windows.step
        pixels, shape = templates.field.values[box], (bottom - top, right - left)
        rows, cols = (size[a] + (shape[a] - 1) * windows.step[a] for a in (0, 1))
        from texgauge.core.simd import LANES

        spare = np.zeros(2 * LANES)
        absent = np.empty(0)
        if templates.valid is not None:
            barred = np.full(pixels.shape, np.inf)
            barred[:rows, :cols][templates.valid[box][:rows, :cols]] = 0
            absent = np.append(barred, spare)
        flat, offsets = np.append(pixels, spare), np.array(templates.cells) @ (pixels.shape[1], 1)

        def within(limits: Array, depth: int) -> Array:
            data = flat, absent, offsets[:depth], pixels.shape[1]
            return kernels.thresholds.count_within(
                data, ((rows, cols), size, (down, across), shape), limits
            )

        own = slice(top, bottom), slice(left, right)
        values[own] = work(own, within)

    down, across = (even_spans(count, kernels.thresholds.TILE) for count in windows.shape)
    map_blocks(tile, list(product(down, across)))
    return values
