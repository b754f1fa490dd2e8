"""Estimate from a kernel that counts all pairs of a set much quicker than it could draw them.

The templates are dealt at random into equal groups, and each group is counted exactly. Every
template takes part equally often, as on the circle of `pairing`, so the same bound holds. For a
given size of group, the work is linear in the templates.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from texgauge.core import progress
from texgauge.core.executors import sum_blocks
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.counting.pairing import SIGMAS, Accuracy, Estimate, Spread, shuffle_keys
from texgauge.entropy.counting.templates import Templates

#: Two counts over all pairs of the templates in a ``(depth, n)`` array.
CountAll = Callable[[Array], Array]

_SMALLEST = 4096  # a smaller group would spend its time in Python
_ON_ONE_THREAD = 1 << 17  # a larger group has all threads, so that only one is in memory


def dealt_pairs(
    templates: Templates, count_all: CountAll, accuracy: Accuracy, spread: Spread
) -> Estimate | None:
    """Count groups until the value is within the error; `None` where the exact result is due."""
    count, error = templates.count, accuracy.error
    if accuracy.is_exact(count):
        return None
    totals, pairs, met = np.zeros(2, np.int64), 0, 0.0
    wanted = _pilot(templates, count_all, error, spread)
    for turn in range(1, 64):
        room = accuracy.most_partners - met
        size = max(min(2 * (wanted - pairs) / count, room), min(_SMALLEST, count / 8), 2)
        groups = round(count / size) if size == room else int(count / size)
        if groups < 2 or 2 * (met + size) > 1.5 * count:
            break
        work = partial(_add_group, templates, count_all, shuffle_keys(count, turn), groups)
        if count / groups <= _ON_ONE_THREAD:
            totals += sum_blocks(work, groups, 2)
        else:
            for group in range(groups):
                with progress.step(group, groups):
                    work(group, totals)
        small, larger = divmod(count, groups)
        pairs += groups * math.comb(small, 2) + larger * small
        met += small
        variance, rest = spread(totals, pairs)
        bound = SIGMAS * math.sqrt(variance / pairs) + rest / pairs
        if bound <= error or size >= room or met >= accuracy.most_partners:
            return Estimate(totals, pairs, bound)
        wanted = 1.05 * _needed(variance, rest, error)
    return None


def _pilot(templates: Templates, count_all: CountAll, error: float, spread: Spread) -> float:
    """The number of pairs that the error calls for, from ever larger groups until one can tell."""
    keys = shuffle_keys(templates.count)
    for size in (max(min(size, templates.count // 3), 2) for size in (1 << 13, 1 << 15, 1 << 17)):
        with progress.listening(None):
            totals = count_all(
                templates.planes(kernels.gather.shuffled(0, size, templates.count, keys))
            )
        if totals.min() >= 1000:
            break
    return 1.15 * _needed(*spread(totals, math.comb(size, 2)), error)


def _needed(variance: float, rest: float, error: float) -> float:
    return SIGMAS**2 * variance / error**2 + 2 * rest / error


def _add_group(
    templates: Templates, count_all: CountAll, keys: Array, groups: int, group: int, totals: Array
) -> None:
    first, stop = (templates.count * number // groups for number in (group, group + 1))
    numbers = kernels.gather.shuffled(first, stop - first, templates.count, keys)
    totals += count_all(templates.planes(numbers))
