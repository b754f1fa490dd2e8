"""The exact histogram of the distances between 8- or 16-bit templates, by the quickest method."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from texgauge.core.executors import sum_blocks
from texgauge.core.threads import available, spans
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.counting.pairing import PairCounter, all_pairs
from texgauge.entropy.counting.templates import Templates


class Method(NamedTuple):
    #: About how many pairs the pair kernel does in the same time; `None` if it does not apply.
    cost: Callable[[Templates], float | None]
    run: Callable[[Templates], Array]


def cheapest(templates: Templates) -> tuple[float, Method]:
    """The method that is expected to be quickest, and its cost."""
    costs = ((method.cost(templates), method) for method in METHODS.values())
    return min(((cost, m) for cost, m in costs if cost is not None), key=lambda found: found[0])


def level_counter(templates: Templates) -> PairCounter:
    """Counts each distance in a column of its own; sum the rows."""
    levels = templates.field.top + 1
    return PairCounter(_add_levels, (4 if levels <= 1024 else 1, levels))


def _add_levels(left: Array, right: Array, totals: Array) -> None:
    kernels.pairs.count_levels(left, right, totals)


def _by_pairs(templates: Templates) -> Array:
    return np.asarray(all_pairs(templates, level_counter(templates)).sum(axis=0))


def _wedges_cost(templates: Templates) -> float | None:
    depth, count, top = templates.depth, templates.count, templates.field.top
    if top > 255 or not 2 <= depth <= 25:
        return None
    blocks = (count + 16 * min(top + 1, count)) / 512
    return depth * blocks * (depth * (count * 1.4 + 4000) + 4000) / (1 + depth / 24)


def _by_wedges(templates: Templates) -> Array:
    cost = (_wedges_cost(templates) or 0) / templates.depth
    # Every part sorts the templates again, so there are only as many as time and threads call for.
    parts = max(int(cost / 4e8) + 1, -(-available() // templates.depth))
    work = partial(_add_wedges, templates.planes(), parts)
    counts = sum_blocks(work, parts * templates.depth, templates.field.top + 1, small=cost < 1e5)
    return _with_ties(counts, templates)


def _add_wedges(planes: Array, parts: int, block: int, totals: Array) -> None:
    kernels.wedges.add_distances(planes, *divmod(block, parts), parts, totals)


def _sweep_cost(templates: Templates) -> float | None:
    levels = templates.field.top + 1
    if levels > 256 or not 2 <= templates.depth <= 4:
        return None
    tables = 0.5 * levels ** max(templates.depth, 3) + 2e5 * levels
    return float(tables + 3 * templates.depth * levels * templates.count)


def _by_sweep(templates: Templates) -> Array:
    top = templates.field.top
    keys = np.empty(templates.count, np.uint32)
    for first, stop in templates.batches():
        planes = templates.planes(np.arange(first, stop)).astype(np.uint32)
        keys[first:stop] = sum(plane << 8 * c for c, plane in enumerate(planes[::-1]))
    keys, weights = np.unique(keys, return_counts=True)
    stages = []
    for later in range(templates.depth - 1, -1, -1):
        # The leading coordinate goes to the first byte; bytes that are not needed stay 0.
        rest = keys & np.uint32(256**later - 1)
        packed = keys >> 8 * later << 24 | rest
        starts = np.searchsorted(packed >> 16, np.arange(65537, dtype=np.uint32))
        stages.append((packed, weights.astype(np.uint32), starts, top + 1 if later == 3 else 1))
        keys, which = np.unique(rest, return_inverse=True)
        weights = np.bincount(which, weights).astype(np.int64)
    work = partial(_add_sweep, stages, kernels.sweep.box_edges(top))
    beyond = sum_blocks(work, top * len(stages), top + 1)
    return np.diff(templates.pairs - beyond, prepend=0)


def _add_sweep(
    stages: list[tuple[Array, Array, Array, int]], edges: Array, block: int, totals: Array
) -> None:
    threshold, stage = divmod(block, len(stages))
    keys, weights, starts, seconds = stages[stage]
    kernels.sweep.add_beyond(keys, weights, starts, edges, threshold, seconds, totals)


def _values_cost(templates: Templates) -> float | None:
    levels = templates.field.top + 1
    return levels * min(levels, templates.count) / 8 if templates.depth == 1 else None


def _by_values(templates: Templates) -> Array:
    histogram = templates.field.histogram
    blocks = spans(len(histogram), 1024)
    counts = sum_blocks(partial(_add_values, histogram, blocks), len(blocks), len(histogram))
    return _with_ties(counts, templates)


def _add_values(histogram: Array, blocks: list[tuple[int, int]], block: int, totals: Array) -> None:
    kernels.sweep.add_differences(histogram, *blocks[block], totals)


def _with_ties(counts: Array, templates: Templates) -> Array:
    counts[0] = templates.pairs - counts.sum()
    return counts


METHODS = {
    "pairs": Method(lambda templates: templates.pairs, _by_pairs),
    "wedges": Method(_wedges_cost, _by_wedges),
    "sweep": Method(_sweep_cost, _by_sweep),
    "values": Method(_values_cost, _by_values),
}
