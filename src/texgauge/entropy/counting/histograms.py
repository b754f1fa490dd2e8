"""The histograms of distribution entropy: how each kind of data gets its distances into bins."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.counting import distances
from texgauge.entropy.counting.binning import (
    EdgeBins,
    extreme_distances,
    float_counter,
    integer_bins,
)
from texgauge.entropy.counting.pairing import PairCounter, all_pairs
from texgauge.entropy.counting.templates import Templates


class Counting(NamedTuple):
    """The first histogram is the plain one, and the last the dequantized one, if asked for."""

    counter: PairCounter
    #: From the counter's totals over any pairs.
    histograms: Callable[[Array], Array]
    #: A way to count all pairs without visiting each, and its cost in nanoseconds.
    shortcut: Callable[[], Array] | None = None
    cost: float = math.inf

    def exact(self, templates: Templates) -> Array:
        if self.shortcut and self.cost < distances.pairs_cost(templates):
            return self.shortcut()
        return self.histograms(all_pairs(templates, self.counter))


def counting_for(templates: Templates, bins: int, observed: bool, dequantized: bool) -> Counting:
    """For ``range`` bins or `observed` ones."""
    field = templates.field
    extremes = extreme_distances(templates) if observed else None
    if not field.discrete:
        return _of_floats(templates, bins, extremes, dequantized)
    by_levels = field.top < 256 or (field.narrow and templates.depth == 1)
    if not (observed or by_levels) and EdgeBins.serve(field.ruler.span, bins):
        return _by_edges(templates, EdgeBins(field.ruler.span, bins, dequantized))
    limits = integer_bins(field.top, field.ruler.span, bins, extremes)
    if not field.narrow:
        return Counting(limits.counter(), limits.histograms)
    cost, method = distances.cheapest(templates)
    counter = distances.level_counter(templates)
    return Counting(
        counter, limits.of_levels, lambda: limits.of_levels(method.run(templates)[None]), cost
    )


def _by_edges(templates: Templates, edges: EdgeBins) -> Counting:
    def by_ranks() -> Array:
        keys = templates.planes().astype(np.int64) * edges.factor
        return edges.histograms(
            distances.by_ranks(templates, keys, edges.width, edges.offsets, edges.bins)
        )

    return Counting(
        edges.counter(),
        lambda totals: edges.histograms(edges.by_offset(totals)),
        by_ranks,
        distances.ranked_cost(templates, edges.bins) or math.inf,
    )


def _of_floats(
    templates: Templates, bins: int, extremes: tuple[float, float] | None, dequantized: bool
) -> Counting:
    """Off a grid, the dequantized histogram is that of the ``range`` bins."""
    span = float(templates.field.ruler.span)
    if extremes is not None:
        counters = [float_counter(span, bins, own) for own in (extremes, None)[: 1 + dequantized]]
        both = PairCounter(partial(_add_each, counters), (len(counters), *counters[0].shape))
        return Counting(both, lambda totals: totals.sum(axis=1))

    def by_ranks() -> Array:
        planes, scale, width = templates.planes(), (bins - 1) / span, 2 ** (60 - bins.bit_length())
        keys = np.rint((planes - planes.min()) * (scale * width)).astype(np.int64)
        halfway = np.array([width // 2])
        return distances.by_ranks(templates, keys, width, halfway, bins, scale)

    return Counting(
        float_counter(span, bins, None),
        lambda totals: kernels.histograms.by_offset(totals, 1),
        by_ranks if span else None,
        distances.ranked_cost(templates, bins) or math.inf,
    )


def _add_each(
    counters: list[PairCounter], left: Array, right: Array, lines: Array, totals: Array
) -> None:
    for counter, own in zip(counters, totals, strict=True):
        counter.add(left, right, lines, own)
