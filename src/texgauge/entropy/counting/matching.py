"""Count the pairs of templates that match within a tolerance."""

import math
from functools import partial
from typing import Any

import numpy as np

from texgauge.core.executors import sum_blocks
from texgauge.core.threads import available, map_blocks
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.counting.pairing import PairCounter
from texgauge.entropy.counting.templates import Templates


def close_counter(tolerance: float, needed: int) -> PairCounter:
    """Counts the pairs that have `needed` of their coordinates within the tolerance."""
    return PairCounter(partial(_add_close, tolerance, needed), (1,))


def count_matches(templates: Templates, tolerance: float) -> Array:
    """The pairs with their inner coordinates within `tolerance`, and those with all of them."""
    keys, reach, top = templates.values, None, templates.field.top
    if keys.itemsize > 2:
        (keys, reach), top = _ranked(keys, tolerance), len(keys)
    return _count(
        keys, reach, tolerance, top, templates.starts(), templates.offsets, templates.inner
    )


def count_among(inner: int, tolerance: float, top: int, planes: Array) -> Array:
    """`count_matches` for the templates in ``(depth, n)`` planes, whose highest level is `top`."""
    (depth, count), reach = planes.shape, None
    if planes.itemsize > 2:  # only values of one coordinate are compared, so each has its own ranks
        ranks, reaches = zip(
            *map_blocks(partial(_ranked, tolerance=tolerance), [*planes]), strict=True
        )
        keys, reach, top = np.stack(ranks, 1), np.stack(reaches, 1).reshape(-1, 2), count
    else:
        keys = planes.T.copy()
    starts = np.arange(0, count * depth, depth, dtype=np.uint32)
    return _count(keys.ravel(), reach, tolerance, top, starts, np.arange(depth), inner)


def _ranked(values: Array, tolerance: float) -> tuple[Array, Array]:
    return kernels.bitsets.rank_pixels(values, np.argsort(values), values.dtype.type(tolerance))


def _count(
    keys: Array,
    reach: Array | None,
    tolerance: float,
    top: int,
    starts: Array,
    offsets: Array,
    inner: int,
) -> Array:
    lookup: tuple[Any, ...] = (keys, int(tolerance))
    if keys.itemsize > 1:
        lookup = (keys, reach, (int(tolerance) if reach is None else 0, top))
    count, block = len(starts), kernels.vectors.BITS
    blocks = -(-count // block)
    strip = block * max(math.isqrt(blocks // 2), 1)
    ends = kernels.bitsets.arrange(starts, keys, offsets[inner - 1], strip, top)
    # If everything matches: a cycle for each row that is read, and eight if ranks lead to it.
    cycles = blocks * (count + 4000) * len(offsets) * (1 if keys.itemsize == 1 else 8)
    parts = min(max(cycles // 10**9 + 1, available() * (1 if cycles < 1e8 else 4)), blocks)
    work = partial(_add_matches, (*lookup, starts, ends, offsets, inner, strip), parts)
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
