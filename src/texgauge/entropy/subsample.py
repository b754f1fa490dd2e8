"""Measure random subsamples of the templates, and the shuffled control.

The option ``templates`` gives regions of any shape an equal size: the value is the mean over draws
of a fixed number of templates. Each draw has the range, mean and deviation of its own values, since
a larger region's would carry its size into the value.

The shuffled control measures the same pixels in a random order, which keeps only their histogram.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache
from typing import ClassVar, NamedTuple, Protocol

import numpy as np

from texgauge.core import progress
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.estimators import SIGMAS
from texgauge.entropy.image import PreparedImage, derive_image
from texgauge.entropy.result import Result, Tally, Undefined
from texgauge.entropy.templates import Templates

#: The entries that the shuffled control adds to `Result.details`.
CONTROLS = ("shuffled", "shuffled_dequantized")

_SEED = 2017
#: The draws take about this many templates in all, within the limits on their number.
_TOTAL_TEMPLATES = 32_768
_MIN_DRAWS, _MAX_DRAWS = 16, 256
#: From up to this many, NumPy draws by Floyd's algorithm, which a kernel can follow.
_MAX_FLOYD = 10_000
#: These details describe a draw and not the region, since two regions compare by their draws.
_DRAW_FACTS = ("gray_steps", "source_levels")


class Draws(NamedTuple):
    """What was measured of each draw. Only draws that lack a value need their `tallies`."""

    values: Sequence[float]
    #: The entries of `Result.details`, if they are wanted.
    reports: Mapping[str, Sequence[float]]
    levels_used: Sequence[float]
    tallies: Sequence[Tally]
    #: An image that the tallies can be evaluated for.
    image: PreparedImage


class Subsampled(Protocol):
    """What `mean_of_subsamples` needs of a `Measure`."""

    enlarged: ClassVar[bool]
    reports: ClassVar[Mapping[str, type]]

    @property
    def levels(self) -> int | None: ...
    @property
    def value_range(self) -> tuple[float, float] | None: ...
    def tally(self, templates: Templates) -> Tally: ...
    def quick_draws(self, templates: Templates, size: int, complete: bool) -> Draws | None: ...
    def evaluate(self, tally: Tally, image: PreparedImage, details: dict[str, float]) -> float: ...


def mean_of_subsamples(
    measure: Subsampled,
    template_sets: Sequence[Templates],
    size: int,
    details: dict[str, float],
    remark: str,
) -> Result:
    """Return the mean over draws of `size` templates, from the sets that have that many.

    The draws' details are averaged into `details`, unless that is empty.
    """
    complete = bool(details)
    large_enough = [templates for templates in template_sets if templates.count >= size]
    draws = measure.quick_draws(large_enough[0], size, complete) if len(large_enough) == 1 else None
    values, reports, levels_used, tallies, image = draws or _measure_each(
        measure, large_enough, size, complete
    )
    used, n_draws = round(np.mean(levels_used)), len(values)
    for name, reported in reports.items():
        known = [number for number in reported if not math.isnan(number)]
        if 2 * len(known) > n_draws:  # counts are added, and other details averaged
            details[name] = sum(known) / (1 if measure.reports.get(name) is int else len(known))

    if measure.enlarged or np.isnan(values).any():
        # A single draw may well have no matches, so the counts are pooled.
        total = np.sum([tally.counts for tally in tallies], axis=0)
        try:
            value = measure.evaluate(Tally(total), image, {}) + 0.0
        except Undefined as reason:
            return Result(math.nan, "undefined", math.nan, size, used, str(reason), details)
        # Jackknife values scatter 1 / (n_draws − 1) as much as single draws would.
        left_out = (Tally(total - tally.counts) for tally in tallies if n_draws > 1)
        values = [(n_draws - 1) * _value_or_nan(measure, rest, image, {}) for rest in left_out]
    else:
        value = float(np.mean(values))

    if n_draws == 1:
        error = tallies[0].error or 0.0
        return Result(value, "estimated" if error else "ok", error, size, used, remark, details)
    error = SIGMAS * float(np.std(values, ddof=1)) / math.sqrt(n_draws)
    if math.isnan(error):
        error = math.inf
    return Result(value, "estimated", error, size, used, remark, details)


def _measure_each(
    measure: Subsampled, template_sets: Sequence[Templates], size: int, complete: bool
) -> Draws:
    values, tallies, reports, levels_used = [], [], defaultdict(list), []
    for unquantized, draw in _draws(measure, template_sets, size):
        draw.complete = complete
        report: dict[str, float] = {}
        if complete:
            report = dict.fromkeys(measure.reports, math.nan)
            report |= {name: unquantized.facts[name] for name in _DRAW_FACTS}
        tallies.append(measure.tally(draw))
        values.append(_value_or_nan(measure, tallies[-1], draw.image, report))
        for name, number in report.items():
            reports[name].append(number)
        levels_used.append(draw.image.summary.used)
    return Draws(values, reports, levels_used, tallies, draw.image)


def _value_or_nan(
    measure: Subsampled, tally: Tally, image: PreparedImage, details: dict[str, float]
) -> float:
    try:
        return measure.evaluate(tally, image, details) + 0.0
    except Undefined:
        return math.nan


def _draws(
    measure: Subsampled, template_sets: Sequence[Templates], size: int
) -> Iterator[tuple[PreparedImage, Templates]]:
    """Yield each draw's pixels before quantizing, and its templates as the measure counts them."""
    rng = np.random.default_rng(_SEED)
    n_draws = 1 if [t.count for t in template_sets] == [size] else _count_draws(size)
    for number in range(n_draws):
        source = template_sets[number % len(template_sets)]
        numbers = _choose(rng, source.count, size)
        image = _prepare_draw(source.planes(numbers), source.image, measure.value_range is not None)
        counted = image.quantized(measure.levels) if measure.levels else image
        yield image, source.from_planes(counted)
        progress.report((number + 1) / n_draws)


def _count_draws(size: int) -> int:
    return min(max(_TOTAL_TEMPLATES // size, _MIN_DRAWS), _MAX_DRAWS)


def _choose(rng: np.random.Generator, count: int, size: int) -> Array:
    return np.sort(rng.choice(count, size, replace=False, shuffle=False))


def all_draws(templates: Templates, size: int) -> tuple[Array, Array]:
    """Return planes, and for each draw of `size` of these templates the columns that it takes."""
    count, n_draws = templates.count, _count_draws(size)
    if count <= _MAX_FLOYD:
        numbers = kernels.pairs.floyd_draws(_random_words(_SEED), count, size, n_draws)
        return templates.planes(), np.ascontiguousarray(numbers)
    rng = np.random.default_rng(_SEED)
    numbers = np.concatenate([_choose(rng, count, size) for _ in range(n_draws)])
    return templates.planes(numbers), np.arange(len(numbers), dtype=np.uint32).reshape(-1, size)


@cache
def _random_words(seed: int) -> Array:
    """Return the first words of the generator: enough for all draws and their rare rejections."""
    return np.random.default_rng(seed).integers(0, 2**32, 2 * _TOTAL_TEMPLATES, np.uint32)


def _prepare_draw(planes: Array, source: PreparedImage, fixed_range: bool) -> PreparedImage:
    """Prepare a draw with its own range, unless the range is fixed or handed down across scales."""
    image = derive_image(planes, None, source.level_scale)
    assert image is not None
    if fixed_range or source.level_scale.moments:
        return image
    low, span = (0, image.top) if image.discrete else map(Fraction, (planes.min(), np.ptp(planes)))
    return replace(image, level_scale=image.level_scale._replace(low=low, span=span))


def shuffle(image: PreparedImage | None) -> PreparedImage | None:
    """Put the region's pixels in a fixed random order. Joined channels stay together."""
    if image is None:
        return None
    channels = len(image.values) if image.values.ndim == 4 else 1
    places = np.arange(image.values.size // channels, dtype=np.uint32)
    if image.inside is not None:
        places = places[image.inside.reshape(channels, -1)[0]]
    order = np.random.default_rng(_SEED).permutation(places)

    def permuted(version: PreparedImage) -> PreparedImage:
        """Permute the mask too, so that stray pixels stay outside the clean version."""
        arrays = [
            None if array is None else array.copy() for array in (version.values, version.inside)
        ]
        for array in arrays:
            for plane in () if array is None else array.reshape(channels, -1):
                plane[places] = plane[order]
        values, inside = arrays
        assert values is not None
        return replace(
            version, values=values, inside=inside, clean=version.clean and permuted(version.clean)
        )

    return permuted(image)


def with_control(result: Result, control: Result) -> Result:
    """Return `result` with the values of its shuffled control among the details."""
    values = control.value, control.details.get("dequantized", math.nan)
    return replace(result, details={**result.details, **dict(zip(CONTROLS, values, strict=True))})
