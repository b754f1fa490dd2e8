"""Exact ways to count the distances between templates, and the choice of the quickest.

All of them give the same counts.

- *pairs* visits every pair, and suits small images and large templates.
- *wedges* and *ranked wedges* count 512 pairs at a time with bit sets; see `wedge_kernels`.
- *sweep* takes time linear in the templates, for up to four 8-bit pixels; see `sweep_kernels`.
- *values* needs only the image's histogram, for templates of one pixel.

Costs are nanoseconds on one thread. Each formula counts its kernel's loops. The factors were
fitted, on a processor with AVX2, to the times that ``make bench ONLY=methods`` prints beside them.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.parallel import available, spans, sum_blocks
from texgauge.core.types import Array
from texgauge.entropy.distribution.sweep_kernels import add_beyond, add_differences, box_edges
from texgauge.entropy.distribution.wedge_kernels import add_binned, add_distances
from texgauge.entropy.estimators import PairCounter, all_pairs
from texgauge.entropy.kernels.pairs import LINE, add_to_counts, line_distances
from texgauge.entropy.templates import Templates

#: With more coordinates than this, visiting the pairs is quicker at any size that fits in memory.
_MAX_WEDGE_DEPTH = 25


class Method(NamedTuple):
    """A way to count the pairs of 8- or 16-bit templates at each whole distance."""

    #: Returns `None` if the method does not apply.
    cost: Callable[[Templates], float | None]
    run: Callable[[Templates], Array]


def cheapest_method(templates: Templates) -> tuple[float, Method]:
    """Return the cost of the method that is expected to be quickest, and that method."""
    costs = [(method.cost(templates), method) for method in METHODS.values()]
    applicable = [(cost, method) for cost, method in costs if cost is not None]
    return min(applicable, key=lambda option: option[0])


def pairs_cost(templates: Templates, count: int | None = None) -> float:
    """Return the cost of visiting every pair of the templates, or of `count` of them."""
    size = templates.values.itemsize
    per_pair = (0.35 if size == 1 else 0.7) + 0.015 * max(size, 2) * templates.depth
    return (count or templates.count) ** 2 / 2 * per_pair


def level_counter(templates: Templates) -> PairCounter:
    """Return a counter with a column for each whole distance. Its rows must be summed."""
    levels = templates.image.top + 1
    return PairCounter(_add_levels, (4 if levels <= 1024 else 1, levels))


def _by_pairs(templates: Templates) -> Array:
    return np.asarray(all_pairs(templates, level_counter(templates)).sum(axis=0))


def _add_levels(left: Array, right: Array, lines: Array, totals: Array) -> None:
    count_levels(left, right, lines, totals)


@kernel
def count_levels(left: Array, right: Array, lines: Array, counts: Array) -> None:
    """Add each 8- or 16-bit distance d to column d of `counts`, which has 1, 2 or 4 rows."""
    buffer = np.empty(LINE, left.dtype)
    for line in range(len(lines)):
        add_to_counts(
            buffer, line_distances(left, right, (0, len(left)), lines, line, buffer), counts
        )


def _wedges_cost(templates: Templates) -> float | None:
    depth, count, top = templates.depth, templates.count, templates.image.top
    if top > 255 or not 2 <= depth <= _MAX_WEDGE_DEPTH:
        return None
    blocks = (count + 16 * min(top + 1, count)) / 512
    return depth * (depth - 1) * (7 * count + blocks * (0.75 * count + 1200))


def _by_wedges(templates: Templates) -> Array:
    cost = (_wedges_cost(templates) or 0) / templates.depth
    parts = _parts_per_coordinate(cost, templates.depth)
    work = partial(_add_wedges, templates.planes(), parts)
    counts = sum_blocks(work, parts * templates.depth, templates.image.top + 1, small=cost < 5e4)
    return _with_ties(counts, templates)


def _add_wedges(planes: Array, parts: int, block: int, totals: Array) -> None:
    add_distances(planes, *divmod(block, parts), parts, totals)


def ranked_wedges_cost(templates: Templates, groups: int, count: int | None = None) -> float | None:
    """Return the cost of `by_ranked_wedges`, if the lead coordinate falls into `groups` bins."""
    depth, count = templates.depth, count or templates.count
    if not 2 <= depth <= _MAX_WEDGE_DEPTH:
        return None
    blocks = (count + 12 * min(groups, count)) / 512
    return depth * (2 * depth - 1) * (15 * count + blocks * (3000 + 0.85 * count))


def by_ranked_wedges(
    templates: Templates, keys: Array, width: int, offsets: Array, bins: int, scale: float = 0.0
) -> Array:
    """For each offset, count the pairs by ``ceil((d − offset)/width)`` of their distance d.

    `keys` are the templates' planes as integers. With `scale`, they stand for floats; see
    `wedge_kernels.add_binned`.
    """
    cost = (ranked_wedges_cost(templates, bins) or 0) / templates.depth
    parts, floats = (
        _parts_per_coordinate(cost, templates.depth),
        templates.planes() if scale else np.empty((0, 0)),
    )
    work = partial(_add_ranked, keys, parts, width, offsets, floats, scale)
    counts = sum_blocks(work, parts * templates.depth, (len(offsets), bins))
    return np.array([_with_ties(row, templates) for row in counts])


def _add_ranked(
    keys: Array,
    parts: int,
    width: int,
    offsets: Array,
    floats: Array,
    scale: float,
    block: int,
    totals: Array,
) -> None:
    add_binned(keys, *divmod(block, parts), parts, width, offsets, floats, scale, totals)


def _ranked_levels_cost(templates: Templates) -> float | None:
    return (
        ranked_wedges_cost(templates, templates.image.top + 1)
        if templates.image.top > 255
        else None
    )


def _by_ranked_levels(templates: Templates) -> Array:
    keys, levels = templates.planes().astype(np.int64), templates.image.top + 1
    return np.asarray(by_ranked_wedges(templates, keys, 1, np.zeros(1, np.int64), levels)[0])


def _parts_per_coordinate(cost: float, depth: int) -> int:
    """Return how many blocks of work each lead coordinate is split into.

    Each block sorts the templates again, so there are only as many as the threads and a prompt
    answer to Ctrl-C call for.
    """
    return max(int(cost / 3e8) + 1, -(-available() // depth))


def _sweep_cost(templates: Templates) -> float | None:
    levels = templates.image.top + 1
    if levels > 256 or not 2 <= templates.depth <= 4:
        return None
    tables = 0.15 * levels ** max(templates.depth, 3) + 1e5 * levels
    return float(tables + 2.5 * templates.depth * levels * templates.count)


def _by_sweep(templates: Templates) -> Array:
    """Pack each template into a word, a byte per coordinate, and sweep one coordinate at a time."""
    top = templates.image.top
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
    work = partial(_add_sweep, stages, box_edges(top))
    beyond = sum_blocks(work, top * len(stages), top + 1)
    return np.diff(templates.pairs - beyond, prepend=0)


def _add_sweep(
    stages: list[tuple[Array, Array, Array, int]], edges: Array, block: int, totals: Array
) -> None:
    threshold, stage = divmod(block, len(stages))
    keys, weights, starts, second_levels = stages[stage]
    add_beyond(keys, weights, starts, edges, threshold, second_levels, totals)


def _values_cost(templates: Templates) -> float | None:
    levels = templates.image.top + 1
    return levels * min(levels, templates.count) / 8 if templates.depth == 1 else None


def _by_values(templates: Templates) -> Array:
    histogram = templates.image.histogram
    blocks = spans(len(histogram), 1024)
    counts = sum_blocks(partial(_add_values, histogram, blocks), len(blocks), len(histogram))
    return _with_ties(counts, templates)


def _add_values(histogram: Array, blocks: list[tuple[int, int]], block: int, totals: Array) -> None:
    add_differences(histogram, *blocks[block], totals)


def _with_ties(counts: Array, templates: Templates) -> Array:
    """Fill in the first bin, which the shortcuts skip, with all the pairs that are left."""
    counts[0] = templates.pairs - counts[1:].sum()
    return counts


METHODS = {
    "pairs": Method(pairs_cost, _by_pairs),
    "wedges": Method(_wedges_cost, _by_wedges),
    "ranked wedges": Method(_ranked_levels_cost, _by_ranked_levels),
    "sweep": Method(_sweep_cost, _by_sweep),
    "values": Method(_values_cost, _by_values),
}
