"""Espinosa entropy (EspEn2D), as EntropyHub computes it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.checks import as_real
from texgauge.core.types import Array, Shape
from texgauge.entropy.base import Measure
from texgauge.entropy.counting.matching import close_counter
from texgauge.entropy.counting.pairing import NATS_ERROR, Accuracy, all_pairs, some_pairs
from texgauge.entropy.counting.tallies import Tally
from texgauge.entropy.counting.templates import Templates
from texgauge.entropy.field import Field
from texgauge.entropy.options import error_option, option, tolerance_option
from texgauge.entropy.result import Undefined


@dataclass(frozen=True, kw_only=True)
class Espinosa(Measure):
    uses_range = True
    reports: ClassVar[Mapping[str, type]] = {"tolerance": float}

    share: float = option(
        0.7, partial(as_real, low=0, high=1), float, "Share of a template's pixels that must match."
    )
    tolerance: float | None = tolerance_option()
    error: float = error_option(NATS_ERROR)

    def tally(self, templates: Templates) -> Tally:
        """The similar pairs, then all pairs."""
        field, depth = templates.field, templates.depth
        needed = next(votes for votes in range(depth + 1) if votes / depth >= self.share)
        counter = close_counter(field.within(self._tolerance(field)), needed)
        if estimate := some_pairs(templates, counter, Accuracy(self.error), self._spread):
            similar = int(estimate.totals[0]) / estimate.pairs * templates.pairs
            return Tally(np.array([similar, templates.pairs]), estimate.error)
        return Tally(np.array([all_pairs(templates, counter)[0], templates.pairs]))

    def evaluate(self, tally: Tally, field: Field, details: dict[str, Any]) -> float:
        similar, pairs = tally.counts.tolist()
        used = float(self._tolerance(field) * field.ruler.step)
        details["tolerance"] = used if self.tolerance is None else self.tolerance
        if not similar:
            raise Undefined("no templates are similar; use a larger tolerance or a smaller share")
        return math.log(pairs / similar) / math.log(self.base)

    def _tolerance(self, field: Field) -> Fraction:
        if self.tolerance is None:
            return field.ruler.span * Fraction(20, 255)
        return field.from_pixels(self.tolerance)

    def _spread(self, totals: Array, pairs: int) -> tuple[float, float]:
        if not (similar := int(totals[0])):
            return math.inf, math.inf
        unit = math.log(self.base)
        return (pairs / similar - 1) / unit**2, 9 * pairs / similar / unit


def espinosa_entropy(
    image: ArrayLike,
    m: Shape = 2,
    share: float = 0.7,
    *,
    tolerance: float | None = None,
    error: float = NATS_ERROR,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
    **common: Any,
) -> float:
    """How rare similar templates are: ``−ln`` of their fraction of all pairs, in nats.

    Two `m`-sized templates are similar if at least `share` of their pixels differ by no more than
    `tolerance`, which is in pixel units and by default 20/255 of the range of the gray `image`.
    Past 65,536 templates the value is estimated to within `error`. `common` takes ``delay``,
    ``base``, ``levels``, ``value_range`` and ``drop_strays``.

    An `m` of three numbers declares a volume, and `channel_axis` puts all channels in a template.

    >>> from skimage.data import grass
    >>> round(espinosa_entropy(grass()[:50, :50]), 6)
    2.232896
    """
    measure = Espinosa.with_options(m=m, share=share, tolerance=tolerance, error=error, **common)
    return measure.value(image, mask, threads, channel_axis)
