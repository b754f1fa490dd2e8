"""Espinosa entropy (EspEn2D) of Espinosa and others (2021), as EntropyHub computes it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.types import Array, Shape
from texgauge.core.validation import as_real
from texgauge.entropy.base import Measure, error_option, option, tolerance_option
from texgauge.entropy.estimators import NATS_ERROR, Accuracy, shift_estimate
from texgauge.entropy.image import PreparedImage
from texgauge.entropy.result import Tally, Undefined
from texgauge.entropy.templates import Templates


@glossary.documented(glossary.MEASURING)
def espinosa_entropy(
    image: ArrayLike,
    m: Shape = 2,
    share: float = 0.7,
    *,
    tolerance: float | None = None,
    error: float = NATS_ERROR,
    delay: int = 1,
    base: float = math.e,
    levels: int | None = None,
    value_range: tuple[float, float] | None = None,
    drop_strays: bool = False,
    templates: int | None = None,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
) -> float:
    """How rare similar templates are.

    Two templates are similar if at least `share` of their pixels differ by no more than
    `tolerance`. The result is ``−ln`` of their fraction of all pairs [1]_. Past 65,536 templates it
    is estimated.

    Parameters
    ----------
    share : float
        The share of a template's pixels that must match, 0 to 1.
    tolerance : float
        In pixel units; by default 20/255 of the region's range.

    Returns
    -------
    float
        At least 0, in nats unless `base` is set; NaN if there is no value.

    Raises
    ------
    ValueError
        If a setting is out of range, the shapes of image, mask and `m` do not agree, or the region
        holds infinity.
    TypeError
        If the image is not real numbers, or a setting has the wrong type.

    Warns
    -----
    UndefinedEntropyWarning
        If no templates are similar, or the region is too small. It says what to change.

    See Also
    --------
    measure : The same with its status, error bound and counts.

    References
    ----------
    .. [1] R. Espinosa and others, "Two-dimensional EspEn: a new approach to analyze image texture
       by irregularity", Entropy 23, 1261, 2021.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage.data import grass
    >>> round(tg.espinosa_entropy(grass()[:50, :50]), 6)
    2.232896
    """
    return Espinosa.value_of(**locals())


@dataclass(frozen=True, kw_only=True)
class Espinosa(Measure):
    """The negative logarithm of the share of pairs of templates that are similar."""

    uses_range = True
    reports: ClassVar[Mapping[str, type]] = {"tolerance": float}

    share: float = option(
        0.7, partial(as_real, low=0, high=1), float, "Share of a template's pixels that must match."
    )
    tolerance: float | None = tolerance_option()
    error: float = error_option(NATS_ERROR)

    def tally(self, templates: Templates) -> Tally:
        """Return the number of similar pairs, and that of all pairs."""
        from texgauge.entropy.espinosa_kernels import close_counter, count_similar

        image, depth = templates.image, templates.depth
        needed = next(votes for votes in range(depth + 1) if votes / depth >= self.share)
        tolerance = image.max_difference(self._tolerance(image))
        counter = close_counter(tolerance, needed)
        if estimate := shift_estimate(templates, counter, Accuracy(self.error), self._error_terms):
            similar = int(estimate.totals[0]) / estimate.pairs * templates.pairs
            return Tally(np.array([similar, templates.pairs]), estimate.error)
        return Tally(np.array([count_similar(templates, tolerance, needed), templates.pairs]))

    def evaluate(self, tally: Tally, image: PreparedImage, details: dict[str, float]) -> float:
        similar, pairs = tally.counts.tolist()
        used = float(self._tolerance(image) * image.level_scale.step)
        details["tolerance"] = used if self.tolerance is None else self.tolerance
        if not similar:
            raise Undefined("no templates are similar; use a larger tolerance or a smaller share")
        return math.log(pairs / similar) / math.log(self.base)

    def _tolerance(self, image: PreparedImage) -> Fraction:
        """Return the tolerance in the image's units."""
        if self.tolerance is None:
            return image.level_scale.span * Fraction(20, 255)
        return image.from_pixels(self.tolerance)

    def _error_terms(self, totals: Array, pairs: int) -> tuple[float, float]:
        """Return the `ErrorTerms` of an estimate."""
        if not (similar := int(totals[0])):
            return math.inf, math.inf
        unit = math.log(self.base)
        return (pairs / similar - 1) / unit**2, 9 * pairs / similar / unit
