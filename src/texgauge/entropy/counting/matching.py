"""Count the pairs of templates that match within a tolerance."""

import math
from functools import partial
from typing import Any

import numpy as np

from texgauge.core.executors import sum_blocks
from texgauge.core.threads import available
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.counting.pairing import PairCounter
from texgauge.entropy.counting.templates import Templates


def close_counter(tolerance: float, rules: list[tuple[int, int]]) -> PairCounter:
    """For each rule (n, k), counts the pairs with k of their first n coordinates in tolerance."""
    return PairCounter(partial(_add_close, tolerance, rules), (len(rules),))


def count_matches(templates: Templates, tolerance: float) -> Array:
    """The pairs with their inner coordinates within `tolerance`, and those with all of them."""
    keys, count, top, slowness = templates.values, templates.count, templates.field.top, 8
    lookup: tuple[Any, ...]
    if keys.itemsize == 1:
        lookup, slowness = (keys, int(tolerance)), 1
    elif keys.itemsize == 2:
        lookup = (keys, None, (int(tolerance), top))
    else:
        keys, reach = kernels.bitsets.rank_pixels(
            keys, np.argsort(keys), keys.dtype.type(tolerance)
        )
        top = len(keys)
        lookup = (keys, reach, (0, top))
    starts, block = templates.starts(), kernels.vectors.BITS
    blocks = -(-count // block)
    strip = block * max(math.isqrt(blocks // 2), 1)
    ends = kernels.bitsets.arrange(starts, keys, templates.offsets[templates.inner - 1], strip, top)
    cycles = blocks * (count + 4000) * templates.depth * slowness  # if everything matches
    parts = min(max(cycles // 10**9 + 1, available() * (1 if cycles < 1e8 else 4)), blocks)
    arguments = (*lookup, starts, ends, templates.offsets, templates.inner, strip)
    return sum_blocks(partial(_add_matches, arguments, parts), parts, 2, small=cycles < 1e6)


def _add_matches(arguments: tuple[Any, ...], parts: int, part: int, totals: Array) -> None:
    ranked = arguments[0].itemsize > 1
    match: Any = kernels.bitsets.match_ranks if ranked else kernels.bitsets.match_levels
    match(*arguments, part, parts, totals)


def _add_close(
    tolerance: float, rules: list[tuple[int, int]], left: Array, right: Array, totals: Array
) -> None:
    votes = np.empty(4096 // left.itemsize, np.uint8 if len(left) < 256 else np.uint16)
    for rule, (depth, needed) in enumerate(rules):
        totals[rule] += kernels.pairs.count_close(
            left[:depth], right[:depth], left.dtype.type(tolerance), votes.dtype.type(needed), votes
        )
