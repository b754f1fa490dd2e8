"""Count over all pairs of templates, or over enough of them to meet a stated error.

`all_pairs` puts the N templates on a circle and pairs each with the one s places on. The shifts s
up to N/2 give every pair once.

`shift_estimate` puts the circle in a fixed random order and uses only the first shifts. Every
template then takes part equally often, so the error that comes from *which templates* were drawn
vanishes, and the variance is at most that of drawing as many pairs without replacement. This is an
incomplete U-statistic with a balanced design.

`block_estimate` is for a kernel that counts all pairs of a set much quicker than it could draw
them. It splits the templates at random into equal groups, and counts each group exactly. Every
template again takes part equally often, so the same bound holds. For a given size of group, the
work is linear in the templates.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from texgauge.core import progress
from texgauge.core.parallel import accumulate, available, sum_blocks
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.templates import Templates

#: The default error of the measures that are in nats.
NATS_ERROR = 1e-3
#: The number of standard deviations for 99.7 % confidence.
SIGMAS = 3.0

_SEED = 2017
#: Drawing fewer disjoint pairs than this would save no time.
_MIN_DISJOINT_PAIRS = 1 << 16
#: The pairs times coordinates in a block of work, which then takes some milliseconds.
_BLOCK_WORK = 1 << 24
#: The pairs of fewer templates are counted before a second thread has woken.
_MIN_FOR_THREADS = 768
#: A smaller group of templates would spend its time in Python.
_MIN_GROUP = 4096
#: A larger group gets all the threads, so that only one such group is in memory.
_MAX_GROUP_PER_THREAD = 1 << 17

#: Takes a counter's totals and their number of pairs. Returns the variance of one pair's influence
#: on the value, and a remainder which, divided by the number of pairs, covers what the variance
#: misses: bias and unseen rare pairs.
ErrorTerms = Callable[[Array, int], tuple[float, float]]
#: Takes the planes of some templates, and returns two counts over all their pairs.
CountAll = Callable[[Array], Array]


@dataclass(frozen=True)
class PairCounter:
    """A pair kernel, with the shape and type of the totals that it counts into.

    ``add(left, right, lines, totals)`` counts the pairs that `lines` name, of two sets of planes;
    `kernels.pairs` describes lines. It must be picklable, to run on an executor.
    """

    add: Callable[[Array, Array, Array, Array], object]
    shape: tuple[int, ...]
    dtype: DTypeLike = np.int64
    #: How long a line should be, so that its planes stay in the fastest cache.
    line: int = 1024


@dataclass(frozen=True)
class Estimate:
    """The totals over `pairs` drawn pairs, and the bound on the error of the value."""

    totals: Array
    pairs: int
    error: float


class Accuracy(NamedTuple):
    """The error that the caller asks for, and the measure's default."""

    error: float
    default: float = NATS_ERROR
    #: Up to this many templates, the default error gives the exact result. Past it, a template
    #: meets at most as many others, so that the time is linear and has no cliff.
    exact_templates: int = 65536

    def is_exact(self, templates: int) -> bool:
        """Return whether this many templates are counted exactly."""
        return not self.error or (templates <= self.exact_templates and self.error <= self.default)

    @property
    def max_partners(self) -> float:
        """How many others a template may meet. An error below the default has no such limit."""
        return self.exact_templates if self.error >= self.default else math.inf


def all_pairs(templates: Templates, counter: PairCounter) -> Array:
    """Return the counter's totals over every pair of templates."""
    count = templates.count
    if count <= kernels.pairs.LINE + 1:
        planes, lines = templates.planes(), kernels.pairs.triangle_lines(count)
        if count < _MIN_FOR_THREADS or counter.dtype is object or available() == 1:
            totals = np.zeros(counter.shape, counter.dtype)
            counter.add(planes, planes, lines, totals)
            return totals
        # The first lines are the longest. This thread starts sooner, and takes 56 % of the pairs.
        shares = lines[: count // 3], lines[count // 3 :]
        states = accumulate(
            partial(counter.add, planes, planes), shares, partial(np.zeros, counter.shape, np.int64)
        )
        return np.asarray(sum(states))
    tiles = [_Tiles.cover(count, range(1, (count + 1) // 2), templates.depth)]
    if count % 2 == 0:  # half the circle would meet each pair twice
        tiles.append(_Tiles.cover(count // 2, range(count // 2, count // 2 + 1), templates.depth))
    return _count_tiles(templates, counter, tiles, None)


def shift_estimate(
    templates: Templates,
    counter: PairCounter,
    accuracy: Accuracy,
    error_terms: ErrorTerms,
    exact_cost: float = math.inf,
) -> Estimate | None:
    """Draw pairs until the value is within the error. Return `None` if all should be counted.

    `exact_cost` is the number of drawn pairs that take as long as the exact result.
    """
    count, error, max_shifts = templates.count, accuracy.error, accuracy.max_partners / 2
    if accuracy.is_exact(count):
        return None
    keys = permutation_keys(count)

    def bound_of(totals: Array, pairs: int) -> tuple[float, float, float]:
        variance, remainder = error_terms(totals, pairs)
        scatter = math.sqrt(variance * (1 / pairs - 1 / templates.pairs))
        return SIGMAS * scatter + remainder / pairs, variance, remainder

    done, wanted = 0, min(0.2 / error / error, 2e7)  # enough for most distribution entropies
    pairs = max(math.ceil(wanted), _MIN_DISJOINT_PAIRS)
    if 2 * pairs < count:
        # One round of the circle may be more than enough. These pairs share no template.
        opposite = _Tiles.cover(pairs, range(count // 2, count // 2 + 1), templates.depth)
        with progress.step(0, 10):
            totals = _count_tiles(templates, counter, [opposite], keys)
        if (bound := bound_of(totals, pairs)[0]) <= error:
            return Estimate(totals, pairs, bound)
    totals = np.zeros(counter.shape, counter.dtype)
    while True:
        shifts = int(min(max(math.ceil(wanted / count), done + 1), max_shifts))
        if shifts >= (count + 1) // 2 or shifts * count > exact_cost:
            return None
        tiles = _Tiles.cover(count, range(done + 1, shifts + 1), templates.depth)
        with progress.step(0, 1 if done else 10):
            totals += _count_tiles(templates, counter, [tiles], keys)
        done, pairs = shifts, shifts * count
        bound, variance, remainder = bound_of(totals, pairs)
        if bound <= error or shifts == max_shifts:
            return Estimate(totals, pairs, bound)
        if math.isfinite(bound):
            needed = 1 / (1 / templates.pairs + error**2 / (1.02 * SIGMAS**2 * variance + 1e-300))
            wanted = max(needed + 2 * remainder / error, 1.02 * pairs)
        else:  # nothing has matched yet
            wanted = 16 * pairs


def block_estimate(
    templates: Templates, count_all: CountAll, accuracy: Accuracy, error_terms: ErrorTerms
) -> Estimate | None:
    """Count random groups until the value is within the error.

    Return `None` if all pairs should be counted.
    """
    count, error = templates.count, accuracy.error
    if accuracy.is_exact(count):
        return None
    totals, pairs, partners = np.zeros(2, np.int64), 0, 0.0
    wanted = _pilot_pairs(templates, count_all, error, error_terms)
    for turn in range(1, 64):
        room = accuracy.max_partners - partners
        size = max(min(2 * (wanted - pairs) / count, room), min(_MIN_GROUP, count / 8), 2)
        groups = round(count / size) if size == room else int(count / size)
        if groups < 2 or 2 * (partners + size) > 1.5 * count:
            break
        work = partial(_add_group, templates, count_all, permutation_keys(count, turn), groups)
        if count / groups <= _MAX_GROUP_PER_THREAD:
            totals += sum_blocks(work, groups, 2)
        else:
            for group in range(groups):
                with progress.step(group, groups):
                    work(group, totals)
        group_size, larger_groups = divmod(count, groups)
        pairs += groups * math.comb(group_size, 2) + larger_groups * group_size
        partners += group_size
        variance, remainder = error_terms(totals, pairs)
        bound = SIGMAS * math.sqrt(variance / pairs) + remainder / pairs
        if bound <= error or size >= room or partners >= accuracy.max_partners:
            return Estimate(totals, pairs, bound)
        wanted = 1.05 * _pairs_needed(variance, remainder, error)
    return None


def permutation_keys(count: int, turn: int = 0) -> Array:
    """Return the keys of a fixed random order of `count` templates. Each `turn` gives another."""
    radix = math.isqrt(count - 1) + 1
    return np.random.default_rng(_SEED + turn).integers(0, radix, (4, radix), np.uint16)


@dataclass(frozen=True)
class _Tiles:
    """The pairs of the first `places` templates at some shifts, cut into blocks of work."""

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
        """Return a block's first template, its number of templates, and its shifts."""
        row, column = divmod(number, -(-self.places // self.width))
        first = column * self.width
        shifts = self.shifts[row * self.height : (row + 1) * self.height]
        return first, min(self.width, self.places - first), shifts


def _count_tiles(
    templates: Templates, counter: PairCounter, tiles: list[_Tiles], keys: Array | None
) -> Array:
    """Return the totals over the tiles. With `keys`, the templates are in that random order."""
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
        return templates.planes(kernels.pairs.permuted_range(first, length, templates.count, keys))

    count = tiles[0].count
    if number < count:
        first, width, shifts = tiles[0].block(number)
    else:
        first, width, shifts = tiles[1].block(number - count)
    if shifts.start < width:  # the two sides overlap, so gather once
        both = planes(first, width + shifts[-1])
        left, right = both[:, :width].copy(), both[:, shifts.start :].copy()
    else:
        left, right = planes(first, width), planes(first + shifts.start, width + len(shifts) - 1)
    counter.add(left, right, kernels.pairs.shifted_lines(width, len(shifts), counter.line), totals)


def _pilot_pairs(
    templates: Templates, count_all: CountAll, error: float, error_terms: ErrorTerms
) -> float:
    """Estimate how many pairs the error calls for, from ever larger groups until one can tell."""
    keys = permutation_keys(templates.count)
    for size in (max(min(size, templates.count // 3), 2) for size in (1 << 13, 1 << 15, 1 << 17)):
        numbers = kernels.pairs.permuted_range(0, size, templates.count, keys)
        with progress.listening(None):
            totals = count_all(templates.planes(numbers))
        if totals.min() >= 1000:
            break
    return 1.15 * _pairs_needed(*error_terms(totals, math.comb(size, 2)), error)


def _pairs_needed(variance: float, remainder: float, error: float) -> float:
    return SIGMAS**2 * variance / error**2 + 2 * remainder / error


def _add_group(
    templates: Templates, count_all: CountAll, keys: Array, groups: int, group: int, totals: Array
) -> None:
    first, stop = (templates.count * number // groups for number in (group, group + 1))
    numbers = kernels.pairs.permuted_range(first, stop - first, templates.count, keys)
    totals += count_all(templates.planes(numbers))
