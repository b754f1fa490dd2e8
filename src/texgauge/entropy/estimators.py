"""Run a pair kernel over all pairs of templates, or over enough of them for a stated error.

Put the N templates on a circle and pair each with the one s places on. The shifts s up to N/2 give
every pair once. To estimate, the circle is in a fixed random order and only the first shifts are
used. Every template then takes part equally often, so the error that comes from *which templates*
were drawn vanishes, and the variance is at most that of drawing as many pairs without replacement.

Estimate from a kernel that counts all pairs of a set much quicker than it could draw them.

The templates are dealt at random into equal groups, and each group is counted exactly. Every
template takes part equally often, as on the circle of `pairing`, so the same bound holds. For a
given size of group, the work is linear in the templates.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from texgauge.core import progress
from texgauge.core.parallel import sum_blocks
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.templates import Templates

#: The default error of the measures that are in nats.
NATS_ERROR = 1e-3
#: Standard deviations for 99.7 % confidence.
SIGMAS = 3.0

_SEED = 2017
_FEWEST_APART = 1 << 16  # pairs; fewer would save no time
_BLOCK_WORK = 1 << 24  # pairs times coordinates: some milliseconds


@dataclass(frozen=True)
class PairCounter:
    """``add(left, right, lines, totals)`` counts some pairs of two sets of planes into an array."""

    add: Callable[[Array, Array, Array, Array], object]
    shape: tuple[int, ...]
    dtype: Any = np.int64
    #: How long a line should be, so that its planes stay in the fastest cache.
    line: int = 1024


@dataclass(frozen=True)
class Estimate:
    """The totals over `pairs` drawn pairs, and the bound on the error of the value."""

    totals: Array
    pairs: int
    error: float


class Accuracy(NamedTuple):
    """The error that is asked for, and what the measure does by default."""

    error: float
    default: float = NATS_ERROR
    #: Up to this many templates, the default error gives the exact result. Past it, a template
    #: meets at most as many others, so that the time is linear and has no cliff.
    exact_templates: int = 65536

    def is_exact(self, templates: int) -> bool:
        return not self.error or (templates <= self.exact_templates and self.error <= self.default)

    @property
    def most_partners(self) -> float:
        """An error below the default is met whatever it takes."""
        return self.exact_templates if self.error >= self.default else math.inf


#: From totals and their number of pairs: the variance of one pair's influence on the value, and a
#: term which, divided by the number of pairs, covers what that misses: bias and unseen rare pairs.
Spread = Callable[[Array, int], tuple[float, float]]


def shuffle_keys(count: int, turn: int = 0) -> Array:
    """What `gather.shuffled` needs for a fixed random order; each `turn` has its own."""
    radix = math.isqrt(count - 1) + 1
    return np.random.default_rng(_SEED + turn).integers(0, radix, (4, radix), np.uint16)


def all_pairs(templates: Templates, counter: PairCounter) -> Array:
    """The counter's totals over every pair."""
    count = templates.count
    if count <= kernels.pairs.LINE + 1:
        planes, totals = templates.planes(), np.zeros(counter.shape, counter.dtype)
        counter.add(planes, planes, kernels.pairs.triangle_lines(count), totals)
        return totals
    tiles = [_Tiles.cover(count, range(1, (count + 1) // 2), templates.depth)]
    if count % 2 == 0:  # half the circle would meet each pair twice
        tiles.append(_Tiles.cover(count // 2, range(count // 2, count // 2 + 1), templates.depth))
    return _count(templates, counter, tiles, None)


def some_pairs(
    templates: Templates,
    counter: PairCounter,
    accuracy: Accuracy,
    spread: Spread,
    worth: float = math.inf,
) -> Estimate | None:
    """Draw pairs until the value is within the error; `None` where the exact result is due.

    `worth` is the number of drawn pairs that cost as much as the exact result.
    """
    count, error, most = templates.count, accuracy.error, accuracy.most_partners / 2
    if accuracy.is_exact(count):
        return None
    keys = shuffle_keys(count)

    def bound_of(totals: Array, pairs: int) -> tuple[float, float, float]:
        variance, rest = spread(totals, pairs)
        scatter = math.sqrt(variance * (1 / pairs - 1 / templates.pairs))
        return SIGMAS * scatter + rest / pairs, variance, rest

    done, wanted = 0, min(0.2 / error / error, 2e7)  # enough for most distribution entropies
    if 2 * (pairs := max(math.ceil(wanted), _FEWEST_APART)) < count:
        # One round of the circle may be more than enough. These pairs share no template.
        opposite = _Tiles.cover(pairs, range(count // 2, count // 2 + 1), templates.depth)
        with progress.step(0, 10):
            totals = _count(templates, counter, [opposite], keys)
        if (bound := bound_of(totals, pairs)[0]) <= error:
            return Estimate(totals, pairs, bound)
    totals = np.zeros(counter.shape, counter.dtype)
    while True:
        shifts = int(min(max(math.ceil(wanted / count), done + 1), most))
        if shifts >= (count + 1) // 2 or shifts * count > worth:
            return None
        tiles = _Tiles.cover(count, range(done + 1, shifts + 1), templates.depth)
        with progress.step(0, 1 if done else 10):
            totals += _count(templates, counter, [tiles], keys)
        done, pairs = shifts, shifts * count
        bound, variance, rest = bound_of(totals, pairs)
        if bound <= error or shifts == most:
            return Estimate(totals, pairs, bound)
        if math.isfinite(bound):
            needed = 1 / (1 / templates.pairs + error**2 / (1.02 * SIGMAS**2 * variance + 1e-300))
            wanted = max(needed + 2 * rest / error, 1.02 * pairs)
        else:  # nothing has matched yet
            wanted = 16 * pairs


@dataclass(frozen=True)
class _Tiles:
    """The first `places` templates times some shifts, cut into blocks of work."""

    places: int
    shifts: range
    width: int
    height: int

    @classmethod
    def cover(cls, places: int, shifts: range, depth: int) -> "_Tiles":
        pairs = _BLOCK_WORK // max(depth, 4)
        width = min(2048 * max(pairs // (16384 * len(shifts) or 1), 1), 32768)
        return cls(places, shifts, width, max(pairs // min(width, places) // 16 * 16, 1))

    @property
    def count(self) -> int:
        return -(-self.places // self.width) * -(-len(self.shifts) // self.height)

    def block(self, number: int) -> tuple[int, int, range]:
        row, column = divmod(number, -(-self.places // self.width))
        first = column * self.width
        shifts = self.shifts[row * self.height : (row + 1) * self.height]
        return first, min(self.width, self.places - first), shifts


def _count(
    templates: Templates, counter: PairCounter, tiles: list[_Tiles], keys: Array | None
) -> Array:
    work = partial(_add_block, templates, counter, tiles, keys)
    blocks = sum(part.count for part in tiles)
    small = sum(part.places * len(part.shifts) for part in tiles) * templates.depth < 1 << 21
    return sum_blocks(work, blocks, counter.shape, counter.dtype, small=small)


def _add_block(
    templates: Templates,
    counter: PairCounter,
    tiles: list[_Tiles],
    keys: Array | None,
    number: int,
    totals: Array,
) -> None:
    def planes(first: int, length: int) -> Array:
        if keys is None:
            return templates.planes(np.arange(first, first + length) % templates.count)
        return templates.planes(kernels.gather.shuffled(first, length, templates.count, keys))

    count = tiles[0].count
    first, width, shifts = (
        tiles[0].block(number) if number < count else tiles[1].block(number - count)
    )
    if shifts.start < width:  # the two sides overlap, so gather once
        both = planes(first, width + shifts[-1])
        left, right = both[:, :width].copy(), both[:, shifts.start :].copy()
    else:
        left, right = planes(first, width), planes(first + shifts.start, width + len(shifts) - 1)
    counter.add(left, right, kernels.pairs.shifted_lines(width, len(shifts), counter.line), totals)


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
