"""The exact histogram of the distances between 8- or 16-bit templates, by the quickest method.

Costs are nanoseconds on one thread. Each formula counts its kernel's loops; the factors were fitted
by hand, on a processor with AVX2, to the times that ``make bench ONLY=methods`` prints beside them.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.executors import sum_blocks
from texgauge.core.threads import available, spans
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.counting.pairing import PairCounter, all_pairs
from texgauge.entropy.counting.templates import Templates

_MOST_RANKED = 25  # coordinates; past that the pairs are quicker at any size that fits in memory


class Method(NamedTuple):
    #: `None` if it does not apply.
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


def _add_levels(left: Array, right: Array, lines: Array, totals: Array) -> None:
    kernels.pairs.count_levels(left, right, lines, totals)


def pairs_cost(templates: Templates, count: int | None = None) -> float:
    """Of the pair kernel, for any data, and for all the templates or `count` of them."""
    size = templates.values.itemsize
    return (
        (count or templates.count) ** 2
        / 2
        * ((0.35 if size == 1 else 0.7) + 0.015 * max(size, 2) * templates.depth)
    )


def _by_pairs(templates: Templates) -> Array:
    return np.asarray(all_pairs(templates, level_counter(templates)).sum(axis=0))


def _wedges_cost(templates: Templates) -> float | None:
    depth, count, top = templates.depth, templates.count, templates.field.top
    if top > 255 or not 2 <= depth <= 25:
        return None
    blocks = (count + 16 * min(top + 1, count)) / 512
    return depth * (depth - 1) * (7 * count + blocks * (0.75 * count + 1200))


def _by_wedges(templates: Templates) -> Array:
    cost = (_wedges_cost(templates) or 0) / templates.depth
    parts = _parts(cost, templates.depth)
    work = partial(_add_wedges, templates.planes(), parts)
    counts = sum_blocks(work, parts * templates.depth, templates.field.top + 1, small=cost < 5e4)
    return _with_ties(counts, templates)


def _add_wedges(planes: Array, parts: int, block: int, totals: Array) -> None:
    kernels.wedges.add_distances(planes, *divmod(block, parts), parts, totals)


def ranked_cost(templates: Templates, groups: int, count: int | None = None) -> float | None:
    """Of `by_ranks`, likewise, if the lead coordinate falls into this many bins."""
    depth, count = templates.depth, count or templates.count
    if not 2 <= depth <= _MOST_RANKED:
        return None
    blocks = (count + 12 * min(groups, count)) / 512
    return depth * (2 * depth - 1) * (15 * count + blocks * (3000 + 0.85 * count))


def by_ranks(
    templates: Templates, keys: Array, width: int, offsets: Array, bins: int, scale: float = 0.0
) -> Array:
    """For each offset, the pairs by ``ceil((d − offset)/width)``, for their distances d in `keys`.

    With `scale`, the keys stand for the templates' floats; see `ranked_wedges.add_binned`.
    """
    cost = (ranked_cost(templates, bins) or 0) / templates.depth
    parts, floats = _parts(cost, templates.depth), templates.planes() if scale else np.empty((0, 0))
    work = partial(_add_ranked, keys, parts, (width, offsets, floats, scale))
    counts = sum_blocks(work, parts * templates.depth, (len(offsets), bins))
    return np.array([_with_ties(own, templates) for own in counts])


def _add_ranked(keys: Array, parts: int, bins: tuple[Any, ...], block: int, totals: Array) -> None:
    width, offsets, floats, scale = bins
    kernels.ranked_wedges.add_binned(
        keys, *divmod(block, parts), parts, width, offsets, floats, scale, totals
    )


def _ranked_cost(templates: Templates) -> float | None:
    return ranked_cost(templates, templates.field.top + 1) if templates.field.top > 255 else None


def _by_ranks(templates: Templates) -> Array:
    keys, levels = templates.planes().astype(np.int64), templates.field.top + 1
    return np.asarray(by_ranks(templates, keys, 1, np.zeros(1, np.int64), levels)[0])


def _parts(cost: float, depth: int) -> int:
    """Each part of a lead coordinate sorts the templates again, so there are only as many as the
    threads and a prompt answer to Ctrl-C call for."""
    return max(int(cost / 3e8) + 1, -(-available() // depth))


def _sweep_cost(templates: Templates) -> float | None:
    levels = templates.field.top + 1
    if levels > 256 or not 2 <= templates.depth <= 4:
        return None
    tables = 0.15 * levels ** max(templates.depth, 3) + 1e5 * levels
    return float(tables + 2.5 * templates.depth * levels * templates.count)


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
    counts[0] = templates.pairs - counts[1:].sum()
    return counts


METHODS = {
    "pairs": Method(pairs_cost, _by_pairs),
    "wedges": Method(_wedges_cost, _by_wedges),
    "ranked wedges": Method(_ranked_cost, _by_ranks),
    "sweep": Method(_sweep_cost, _by_sweep),
    "values": Method(_values_cost, _by_values),
}
