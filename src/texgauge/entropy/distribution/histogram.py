"""The exact histogram of the distances between 8- or 16-bit templates, by the quickest method.

Costs are nanoseconds on one thread. Each formula counts its kernel's loops; the factors were fitted
by hand, on a processor with AVX2, to the times that ``make bench ONLY=methods`` prints beside them.

Where the bins of distribution entropy lie, and how distances get into them.

The histograms of distribution entropy: how each kind of data gets its distances into bins.
"""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.parallel import available, spans, sum_blocks
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.estimators import PairCounter, all_pairs
from texgauge.entropy.image import Number, ceilings
from texgauge.entropy.templates import Templates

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


class IntegerBins:
    """Bins for whole distances up to `top`, in exact arithmetic.

    Both histograms follow from the number of pairs at or below each of a few `limits`.
    """

    def __init__(self, top: int, span: Number, bins: int, observed: tuple[int, int] | None) -> None:
        width = Fraction(span, bins - 1)
        if observed is None:  # d falls in bin ceil(d/width − ½)
            last = -ceilings(-width / 2, -width, bins - 1)
        else:
            width_seen = Fraction(observed[1] - observed[0], bins)
            last = ceilings(observed[0] + width_seen, width_seen, bins - 1) - 1
        # Dequantized, an edge cuts the unit interval around the nearest whole distance k.
        nearest = -ceilings(-(width + 1) / 2, -width, bins - 1)
        edges, k = (np.arange(bins - 1) + 0.5) * float(width), nearest.astype(float)
        below, above = np.maximum(k - 0.5, 0), np.minimum(k + 0.5, float(span))
        self._share = np.clip((edges - below) / np.maximum(above - below, 1e-300), 0, 1)
        wanted = np.stack([last, nearest - 1, nearest])
        none = wanted < 0
        wanted = np.clip(wanted if top < 2**62 else wanted.astype(object), 0, top).astype(np.uint64)
        self.limits, places = np.unique(np.append(wanted, np.uint64(top)), return_inverse=True)
        self._places = np.where(none, -1, places[:-1].reshape(wanted.shape))
        self._levels = np.where(none, -1, wanted.astype(np.int64))

    def histograms(self, totals: Array) -> Array:
        """The plain and the dequantized histogram, from the totals of `counter`."""
        return kernels.histograms.of_limits(totals, self._places, self._share)

    def of_levels(self, totals: Array) -> Array:
        """The same, from rows with a count for each distance."""
        return kernels.histograms.of_limits(totals, self._levels, self._share)

    def counter(self) -> PairCounter:
        """Counts 64-bit distances between neighboring `limits`."""
        top = int(self.limits[-1])
        bits = max(top.bit_length() - len(self.limits).bit_length() - 3, 0)
        firsts = np.arange((top >> bits) + 1, dtype=np.uint64) << np.uint64(bits)
        guesses = np.searchsorted(self.limits, firsts).astype(np.uint32)
        return PairCounter(partial(_add_between, self.limits, guesses, bits), (1, len(self.limits)))


_kept_bins = lru_cache(maxsize=512)(IntegerBins)


def integer_bins(
    top: int, span: Number, bins: int, observed: tuple[int, int] | None
) -> IntegerBins:
    """`IntegerBins`; small ones are kept, since making them takes longer than measuring a patch."""
    return (_kept_bins if bins <= 4096 else IntegerBins)(top, span, bins, observed)


class EdgeBins:
    """Bins wider than one level. A whole distance d is in bin ``ceil((d·factor − offset)/width)``.

    With one offset that is the plain histogram. Dequantizing cuts the unit interval around the
    whole distance nearest to each edge, so it takes two, which put that distance on either side.
    """

    def __init__(self, span: Number, bins: int, dequantized: bool) -> None:
        self.bins, half, step = bins, span.numerator, (bins - 1) * span.denominator
        self.factor, self.width = 2 * step, 2 * half
        self.offsets = np.array([half - step, half + step] if dequantized else [half])

    @staticmethod
    def serve(span: Number, bins: int) -> bool:
        """Whether the bins are that wide, and their numbers small enough to be exact in floats."""
        return span > bins - 1 and span.numerator * bins < 2**46

    def counter(self) -> PairCounter:
        # A floor in place of the ceiling; the half keeps rounding off the edges.
        offsets = (self.width - 0.5 - self.offsets) / self.width
        add = partial(_add_binned, self.factor / self.width, offsets)
        return PairCounter(add, _totals(len(offsets) * (self.bins - 1) + 1))

    def by_offset(self, totals: Array) -> Array:
        """A histogram for each offset, from the counter's totals."""
        return kernels.histograms.by_offset(totals, len(self.offsets))

    def histograms(self, by_offset: Array) -> Array:
        """The plain histogram, and with two offsets the dequantized one."""
        return kernels.histograms.plain_and_dequantized(
            by_offset, self.offsets[-1], self.width, self.factor
        )


def float_counter(span: float, bins: int, observed: tuple[float, float] | None) -> PairCounter:
    """Counts float distances into the ``range`` bins, or into the observed ones."""
    if observed is None:
        return PairCounter(
            partial(_add_scaled, 0.0, (bins - 1) / span if span else 0.0, -0.5), _totals(bins)
        )
    low, high = observed  # numbered from the far end, which turns the floor into a ceiling
    scale = -bins / (high - low) if high > low else 0.0
    return PairCounter(partial(_add_scaled, low, scale, bins - 1.0), _totals(bins))


def _totals(columns: int) -> tuple[int, int]:
    return 2 if columns <= 1024 else 1, columns


def extreme_distances(templates: Templates) -> tuple[Any, Any]:
    """The smallest and the largest distance, exactly, without visiting every pair."""
    planes = templates.planes()
    best = largest = np.ptp(planes, axis=1).max()
    planes = np.ascontiguousarray(planes[:, np.argsort(planes[0])])
    for first, stop in spans(templates.count, 2**26 // templates.count):
        best = planes.dtype.type(kernels.pairs.closest(planes, first, stop, best))
        if not best:
            break
    return best.item(), largest.item()


def _add_between(
    limits: Array, guesses: Array, bits: int, left: Array, right: Array, lines: Array, totals: Array
) -> None:
    kernels.pairs.count_between(left, right, lines, totals, limits, guesses, bits)


def _add_scaled(
    origin: float,
    scale: float,
    offset: float,
    left: Array,
    right: Array,
    lines: Array,
    totals: Array,
) -> None:
    kernels.pairs.count_scaled(left, right, lines, totals, origin, scale, offset)


def _add_binned(
    scale: float, offsets: Array, left: Array, right: Array, lines: Array, totals: Array
) -> None:
    kernels.pairs.count_binned(left, right, lines, totals, scale, offsets)


class Counting(NamedTuple):
    """The first histogram is the plain one, and the last the dequantized one, if asked for."""

    counter: PairCounter
    #: From the counter's totals over any pairs.
    histograms: Callable[[Array], Array]
    #: A way to count all pairs without visiting each, and its cost in nanoseconds.
    shortcut: Callable[[], Array] | None = None
    cost: float = math.inf

    def exact(self, templates: Templates) -> Array:
        if self.shortcut and self.cost < pairs_cost(templates):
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
    cost, method = cheapest(templates)
    counter = level_counter(templates)
    return Counting(
        counter, limits.of_levels, lambda: limits.of_levels(method.run(templates)[None]), cost
    )


def _by_edges(templates: Templates, edges: EdgeBins) -> Counting:
    def ranked() -> Array:
        keys = templates.planes().astype(np.int64) * edges.factor
        return edges.histograms(by_ranks(templates, keys, edges.width, edges.offsets, edges.bins))

    return Counting(
        edges.counter(),
        lambda totals: edges.histograms(edges.by_offset(totals)),
        ranked,
        ranked_cost(templates, edges.bins) or math.inf,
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

    def ranked() -> Array:
        planes, scale, width = templates.planes(), (bins - 1) / span, 2 ** (60 - bins.bit_length())
        keys = np.rint((planes - planes.min()) * (scale * width)).astype(np.int64)
        halfway = np.array([width // 2])
        return by_ranks(templates, keys, width, halfway, bins, scale)

    return Counting(
        float_counter(span, bins, None),
        lambda totals: kernels.histograms.by_offset(totals, 1),
        ranked if span else None,
        ranked_cost(templates, bins) or math.inf,
    )


def _add_each(
    counters: list[PairCounter], left: Array, right: Array, lines: Array, totals: Array
) -> None:
    for counter, own in zip(counters, totals, strict=True):
        counter.add(left, right, lines, own)
