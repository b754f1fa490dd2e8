"""Count the distances between all pairs of templates into the histogram of distribution entropy.

`plan_histogram` picks, for the kind of data, a kernel that visits pairs. That kernel serves both
exact counts and estimates. Where `shortcuts` has a quicker way to the exact counts, the plan names
it too.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.parallel import spans
from texgauge.core.simd import (
    LANES,
    ceiling,
    gap,
    larger,
    like,
    multiply_add,
    read,
    smaller,
    splat,
    write,
)
from texgauge.core.types import Array
from texgauge.entropy.distribution.bins import WideBins, integer_bins, split_by_offset
from texgauge.entropy.distribution.shortcuts import (
    by_ranked_wedges,
    cheapest_method,
    level_counter,
    pairs_cost,
    ranked_wedges_cost,
)
from texgauge.entropy.estimators import PairCounter, all_pairs
from texgauge.entropy.kernels.pairs import LINE, add_to_counts, line_distances
from texgauge.entropy.templates import Templates


class HistogramPlan(NamedTuple):
    """How to get the histograms of some templates.

    The histograms are rows. The first is the plain one, and the last is the dequantized one, if
    that was asked for.
    """

    counter: PairCounter
    #: Turns the counter's totals over any pairs into the histograms.
    histograms: Callable[[Array], Array]
    #: A way to count all pairs without visiting each, and its cost in nanoseconds.
    shortcut: Callable[[], Array] | None = None
    cost: float = math.inf

    def exact(self, templates: Templates) -> Array:
        """Return the histograms of all pairs, by the quicker way."""
        if self.shortcut and self.cost < pairs_cost(templates):
            return self.shortcut()
        return self.histograms(all_pairs(templates, self.counter))


def plan_histogram(
    templates: Templates, bins: int, observed: bool, dequantized: bool
) -> HistogramPlan:
    """Choose how to count. The bins cover the image's range, or else the `observed` distances."""
    image = templates.image
    span = image.level_scale.span
    extremes = _extreme_distances(templates) if observed else None
    if not image.discrete:
        return _plan_for_floats(templates, bins, extremes, dequantized)
    few_levels = image.top < 256 or (image.narrow and templates.depth == 1)
    if not (observed or few_levels) and WideBins.apply_to(span, bins):
        return _plan_for_wide_bins(templates, WideBins(span, bins, dequantized))
    binning = integer_bins(image.top, span, bins, extremes)
    if not image.narrow:
        return HistogramPlan(limit_counter(binning.limits), binning.of_limits)
    # Count each whole distance on its own, and bin those counts afterwards.
    cost, method = cheapest_method(templates)
    return HistogramPlan(
        level_counter(templates),
        binning.of_levels,
        lambda: binning.of_levels(method.run(templates)[None]),
        cost,
    )


def _plan_for_wide_bins(templates: Templates, binning: WideBins) -> HistogramPlan:
    """Count whole distances straight into bins, since there are more levels than bins."""

    def shortcut() -> Array:
        keys = templates.planes().astype(np.int64) * binning.factor
        counts = by_ranked_wedges(templates, keys, binning.width, binning.offsets, binning.bins)
        return binning.histograms(counts)

    offsets = floor_offsets(binning.width, binning.offsets)
    add = partial(_add_binned, binning.factor / binning.width, offsets)
    return HistogramPlan(
        PairCounter(add, _totals_shape(len(offsets) * (binning.bins - 1) + 1)),
        lambda totals: binning.histograms(split_by_offset(totals, len(offsets))),
        shortcut,
        ranked_wedges_cost(templates, binning.bins) or math.inf,
    )


def _plan_for_floats(
    templates: Templates, bins: int, extremes: tuple[float, float] | None, dequantized: bool
) -> HistogramPlan:
    """Floats off a grid are not quantized, so their dequantized histogram has the range's bins."""
    span = float(templates.image.level_scale.span)
    if extremes is not None:
        counters = [float_counter(span, bins, extremes)]
        if dequantized:
            counters.append(float_counter(span, bins, None))
        both = PairCounter(partial(_add_all, counters), (len(counters), *counters[0].shape))
        return HistogramPlan(both, lambda totals: totals.sum(axis=1))

    def shortcut() -> Array:
        # The wedges compare integers, so the floats become whole numbers below 2⁶⁰.
        planes, scale, width = templates.planes(), (bins - 1) / span, 2 ** (60 - bins.bit_length())
        keys = np.rint((planes - planes.min()) * (scale * width)).astype(np.int64)
        return by_ranked_wedges(templates, keys, width, np.array([width // 2]), bins, scale)

    return HistogramPlan(
        float_counter(span, bins, None),
        lambda totals: split_by_offset(totals, 1),
        shortcut if span else None,
        ranked_wedges_cost(templates, bins) or math.inf,
    )


def limit_counter(limits: Array) -> PairCounter:
    """Return a counter of 64-bit distances, with a column for those up to each of the `limits`."""
    top = int(limits[-1])
    bits = max(top.bit_length() - len(limits).bit_length() - 3, 0)
    starts = np.arange((top >> bits) + 1, dtype=np.uint64) << np.uint64(bits)
    guesses = np.searchsorted(limits, starts).astype(np.uint32)
    return PairCounter(partial(_add_between, limits, guesses, bits), (1, len(limits)))


def float_counter(span: float, bins: int, observed: tuple[float, float] | None) -> PairCounter:
    """Return a counter of float distances, in bins over the range or over the `observed` ends."""
    if observed is None:
        return PairCounter(
            partial(_add_scaled, 0.0, (bins - 1) / span if span else 0.0, -0.5), _totals_shape(bins)
        )
    # These bins are numbered from the far end, which turns their floor into the kernel's ceiling.
    low, high = observed
    scale = -bins / (high - low) if high > low else 0.0
    return PairCounter(partial(_add_scaled, low, scale, bins - 1.0), _totals_shape(bins))


def _totals_shape(columns: int) -> tuple[int, int]:
    """Return the shape of a counter's totals. Small ones get two rows; see `add_to_counts`."""
    return 2 if columns <= 1024 else 1, columns


def _extreme_distances(templates: Templates) -> tuple[Any, Any]:
    """Return the smallest and the largest distance, exactly, without visiting every pair."""
    planes = templates.planes()
    smallest = largest = np.ptp(planes, axis=1).max()
    planes = np.ascontiguousarray(planes[:, np.argsort(planes[0])])
    for first, stop in spans(templates.count, 2**26 // templates.count):
        smallest = planes.dtype.type(_closest(planes, first, stop, smallest))
        if not smallest:
            break
    return smallest.item(), largest.item()


def _add_all(
    counters: list[PairCounter], left: Array, right: Array, lines: Array, totals: Array
) -> None:
    for counter, counter_totals in zip(counters, totals, strict=True):
        counter.add(left, right, lines, counter_totals)


# Counters hold these plain functions and not the kernels, which pickle would send as source to
# be compiled again.


def _add_between(
    limits: Array, guesses: Array, bits: int, left: Array, right: Array, lines: Array, totals: Array
) -> None:
    _count_between(left, right, lines, totals, limits, guesses, bits)


def _add_scaled(
    origin: float,
    scale: float,
    offset: float,
    left: Array,
    right: Array,
    lines: Array,
    totals: Array,
) -> None:
    count_scaled(left, right, lines, totals, origin, scale, offset)


def _add_binned(
    scale: float, offsets: Array, left: Array, right: Array, lines: Array, totals: Array
) -> None:
    count_binned(left, right, lines, totals, scale, offsets)


@kernel
def count_scaled(
    left: Array,
    right: Array,
    lines: Array,
    counts: Array,
    origin: float,
    scale: float,
    offset: float,
) -> None:
    """Add each float distance d to column ``ceil((d − origin)·scale + offset)``, or the nearest."""
    buffer, codes = np.full(LINE, origin), np.empty(LINE, np.uint32)
    top = splat(np.uint32(counts.shape[1] - 1))
    for line in range(len(lines)):
        size = line_distances(left, right, (0, len(left)), lines, line, buffer)
        for i in range(0, size, LANES):
            distance = read(buffer, i) - splat(origin) if origin else read(buffer, i)
            column = ceiling(distance * splat(scale) + splat(offset))
            if scale < 0:
                column = larger(column, splat(0.0))
            write(codes, i, smaller(like(column, codes), top))
        add_to_counts(codes, size, counts)


@kernel
def floor_offsets(width: int, offsets: Array) -> Array:
    """Convert the offsets of `WideBins` for `count_binned`, which takes floors and not ceilings."""
    converted = np.empty(len(offsets))
    for i in range(len(offsets)):
        converted[i] = (width - 0.5 - offsets[i]) / width  # The half keeps rounding off the edges.
    return converted


@kernel
def count_binned(
    left: Array, right: Array, lines: Array, counts: Array, scale: float, offsets: Array
) -> None:
    """Count whole distances straight into bins.

    The column of a distance d is the sum of ``floor(d·scale + offset)`` over the one or two
    `offsets`, or the last column if that is less.
    """
    buffer, codes = np.zeros(LINE, left.dtype), np.empty(LINE, np.uint32)
    top = splat(np.uint32(counts.shape[1] - 1))
    first_offset, last_offset, both = splat(offsets[0]), splat(offsets[-1]), len(offsets) > 1
    for line in range(len(lines)):
        size = line_distances(left, right, (0, len(left)), lines, line, buffer)
        for i in range(0, size, LANES):
            distance = like(read(buffer, i), offsets)
            column = like(multiply_add(distance, splat(scale), first_offset), codes)
            if both:
                column = column + like(multiply_add(distance, splat(scale), last_offset), codes)
            write(codes, i, smaller(column, top))
        add_to_counts(codes, size, counts)


@kernel
def _count_between(
    left: Array, right: Array, lines: Array, counts: Array, limits: Array, guesses: Array, bits: int
) -> None:
    """Add each 64-bit distance d to the first column whose limit is at least d.

    The search starts from ``guesses[d >> bits]``.
    """
    buffer = np.empty(LINE, np.uint64)
    for line in range(len(lines)):
        for i in range(line_distances(left, right, (0, len(left)), lines, line, buffer)):
            cell = np.uint64(guesses[buffer[i] >> np.uint64(bits)])
            while buffer[i] > limits[cell]:
                cell += np.uint64(1)
            counts[0, cell] += 1


@kernel
def _closest(planes: Array, first: int, stop: int, best: Any) -> Any:
    """Return `best`, or a smaller distance from one of these templates to a later one.

    The templates are sorted by their first coordinate, which bounds the search.
    """
    for i in range(first, stop):
        for j in range(i + 1, planes.shape[1]):
            distance = gap(planes[0, i], planes[0, j])
            if distance >= best:
                break
            for c in range(1, len(planes)):
                distance = larger(distance, gap(planes[c, i], planes[c, j]))
                if distance >= best:
                    break
            best = min(best, distance)
    return best
