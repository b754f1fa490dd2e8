"""Equal size for regions of any shape: the mean over draws of a fixed number of templates.

Each draw has the range, mean and deviation of its own values, since a larger region's would carry
its size into the value.

The shuffled control: the same values in a random order, which keeps only their histogram.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from texgauge.core import progress
from texgauge.core.types import Array
from texgauge.entropy.estimators import SIGMAS
from texgauge.entropy.image import Field, derive
from texgauge.entropy.result import Result, Tally, Undefined
from texgauge.entropy.templates import Templates

if TYPE_CHECKING:
    from texgauge.entropy.base import Measure

_SEED = 2017
#: The draws take about this many templates in all, but are no fewer and no more than these.
_IN_ALL, _FEWEST, _MOST = 32_768, 16, 256
#: What a result says of a draw, and not of the region, since two regions compare by their draws.
_OF_A_DRAW = ("gray_steps", "source_levels")


def mean_of_draws(
    measure: "Measure", sets: Sequence[Templates], details: dict[str, Any], remark: str
) -> Result:
    """Over the `sets` that are large enough. Fills in `details`, unless it is empty."""
    assert measure.templates is not None
    size, values, tallies, reports, levels = measure.templates, [], [], [], []
    for source, drawn in _draws(measure, [each for each in sets if each.count >= size], size):
        drawn.complete, own = bool(details), dict.fromkeys(details and measure.reports, math.nan)
        own |= {name: source.facts[name] for name in _OF_A_DRAW} if details else {}
        tallies.append(measure.tally(drawn))
        values.append(_value(measure, tallies[-1], drawn.field, own))
        reports.append(own)
        levels.append(drawn.field.survey.used)
    used, count = round(np.mean(levels)), len(values)
    for name in reports[0]:
        known = [own[name] for own in reports if own[name] == own[name]]
        if 2 * len(known) > count:
            details[name] = sum(known) / (1 if measure.reports.get(name) is int else len(known))
    if measure.enlarged or np.isnan(values).any():  # a draw may well have no matches
        total = np.sum([tally.counts for tally in tallies], axis=0)
        try:
            value = measure.evaluate(Tally(total), drawn.field, {}) + 0.0
        except Undefined as reason:
            return Result(math.nan, "undefined", math.nan, size, used, str(reason), details)
        # The jackknife: its values scatter 1 / (count − 1) as much as single draws would.
        rests = (Tally(total - tally.counts) for tally in tallies if count > 1)
        values = [(count - 1) * _value(measure, rest, drawn.field, {}) for rest in rests]
    else:
        value = float(np.mean(values))
    if count == 1:
        error = tallies[0].error
        return Result(
            value, "estimated" if error else "ok", error or 0.0, size, used, remark, details
        )
    error = SIGMAS * float(np.std(values, ddof=1)) / math.sqrt(count)
    return Result(
        value, "estimated", math.inf if math.isnan(error) else error, size, used, remark, details
    )


def _value(measure: "Measure", tally: Tally, field: Field, details: dict[str, Any]) -> float:
    try:
        return measure.evaluate(tally, field, details) + 0.0
    except Undefined:
        return math.nan


def _draws(
    measure: "Measure", sets: Sequence[Templates], size: int
) -> Iterator[tuple[Field, Templates]]:
    """Each draw's field as it is, and its templates as the measure counts them."""
    rng = np.random.default_rng(_SEED)
    count = 1 if [s.count for s in sets] == [size] else min(max(_IN_ALL // size, _FEWEST), _MOST)
    for number in range(count):
        whole = sets[number % len(sets)]
        numbers = np.sort(rng.choice(whole.count, size, replace=False, shuffle=False))
        field = _own_field(whole.planes(numbers), whole.field, measure.value_range is not None)
        yield field, whole.drawn(field.quantized(measure.levels) if measure.levels else field)
        progress.report((number + 1) / count)


def _own_field(planes: Array, whole: Field, fixed: bool) -> Field:
    """With its own range, unless that is `fixed` or handed down, as across scales."""
    field = derive(planes, None, whole.ruler)
    assert field is not None
    if fixed or whole.ruler.moments:
        return field
    low, span = (0, field.top) if field.discrete else map(Fraction, (planes.min(), np.ptp(planes)))
    return replace(field, ruler=field.ruler._replace(low=low, span=span))


#: The entries that the control adds to `Result.details`.
CONTROLS = ("shuffled", "shuffled_dequantized")


def shuffle(field: Field | None) -> Field | None:
    """The region's pixels in a fixed random order. Joined channels stay together."""
    if field is None:
        return None
    channels = len(field.values) if field.values.ndim == 4 else 1
    places = np.arange(field.values.size // channels, dtype=np.uint32)
    if field.inside is not None:
        places = places[field.inside.reshape(channels, -1)[0]]
    order = np.random.default_rng(_SEED).permutation(places)

    def moved(own: Field) -> Field:
        """Stray pixels take along that they are outside."""
        arrays = [None if array is None else array.copy() for array in (own.values, own.inside)]
        for array in arrays:
            for plane in () if array is None else array.reshape(channels, -1):
                plane[places] = plane[order]
        values, inside = arrays
        assert values is not None
        return replace(own, values=values, inside=inside, clean=own.clean and moved(own.clean))

    return moved(field)


def with_control(result: Result, control: Result) -> Result:
    values = control.value, control.details.get("dequantized", math.nan)
    return replace(result, details={**result.details, **dict(zip(CONTROLS, values, strict=True))})
