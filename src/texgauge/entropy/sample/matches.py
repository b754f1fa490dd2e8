"""Count the pairs of templates that match within a tolerance."""

import math
from functools import partial
from typing import Any

import numpy as np

from texgauge.core.parallel import available, map_blocks, sum_blocks
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.estimators import PairCounter
from texgauge.entropy.templates import Templates


def close_counter(tolerance: float, needed: int) -> PairCounter:
    """Counts the pairs that have `needed` of their coordinates within the tolerance."""
    return PairCounter(partial(_add_close, tolerance, needed), (1,))


def count_matches(templates: Templates, tolerance: float) -> Array:
    """The pairs with their inner coordinates within `tolerance`, and those with all of them."""
    keys, reach, top = templates.values, None, templates.field.top
    if keys.itemsize > 2:
        (keys, reach), top = _ranked(keys, tolerance), len(keys)
    starts, offsets, inner = templates.starts(), templates.offsets, templates.inner
    ends = kernels.bitsets.arrange(starts, keys, offsets[inner - 1], _strip(len(starts)), top)
    return _count(keys, reach, tolerance, top, (starts, ends, offsets, inner))


def count_among(inner: int, tolerance: float, top: int, planes: Array) -> Array:
    """`count_matches` for the templates in ``(depth, n)`` planes, whose highest level is `top`."""
    (depth, count), reaches = planes.shape, None
    if planes.itemsize > 2:  # only values of one coordinate are compared, so each has its own ranks
        ranks, reaches = zip(
            *map_blocks(partial(_ranked, tolerance=tolerance), [*planes]), strict=True
        )
        planes, top = np.array(ranks), count
    order = np.arange(count, dtype=np.uint32)
    ends = kernels.bitsets.arrange(order, planes.ravel(), (inner - 1) * count, _strip(count), top)
    # Laid out one after another in that order, they are read in runs and not from all over.
    keys = kernels.gather.interleaved(planes, order)
    reach = None
    if reaches:
        spans = np.array([own.view(np.uint64).ravel() for own in reaches])
        reach = kernels.gather.interleaved(spans, order).view(np.uint32).reshape(-1, 2)
    starts, places = np.arange(0, count * depth, depth, dtype=np.uint32), np.empty_like(order)
    places[order] = starts
    return _count(keys, reach, tolerance, top, (starts, places[ends], np.arange(depth), inner))


def _strip(count: int) -> int:
    from texgauge.core.simd import BITS as block

    return block * max(math.isqrt(-(-count // block) // 2), 1)


def _ranked(values: Array, tolerance: float) -> tuple[Array, Array]:
    return kernels.bitsets.rank_pixels(values, np.argsort(values), values.dtype.type(tolerance))


def _count(
    keys: Array,
    reach: Array | None,
    tolerance: float,
    top: int,
    arranged: tuple[Array, Array, Array, int],
) -> Array:
    lookup: tuple[Any, ...] = (keys, int(tolerance))
    if keys.itemsize > 1:
        lookup = (keys, reach, (int(tolerance) if reach is None else 0, top))
    count, depth = len(arranged[0]), len(arranged[2])
    from texgauge.core.simd import BITS

    blocks = -(-count // BITS)
    # If everything matches: a cycle for each row that is read, and eight if ranks lead to it.
    cycles = blocks * (count + 4000) * depth * (1 if keys.itemsize == 1 else 8)
    parts = min(max(cycles // 10**9 + 1, available() * (1 if cycles < 1e8 else 4)), blocks)
    work = partial(_add_matches, (*lookup, *arranged, _strip(count)), parts)
    return sum_blocks(work, parts, 2, small=cycles < 3e6)


def _add_matches(arguments: tuple[Any, ...], parts: int, part: int, totals: Array) -> None:
    ranked = arguments[0].itemsize > 1
    match: Any = kernels.bitsets.match_ranks if ranked else kernels.bitsets.match_levels
    match(*arguments, part, parts, totals)


def _add_close(
    tolerance: float, needed: int, left: Array, right: Array, lines: Array, totals: Array
) -> None:
    votes = np.empty(kernels.pairs.LINE, np.uint8 if len(left) < 256 else np.uint16)
    totals += kernels.pairs.count_close(
        left, right, lines, left.dtype.type(tolerance), votes.dtype.type(needed), votes
    )
