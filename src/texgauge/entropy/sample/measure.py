"""Sample entropy (SampEn2D) of Silva and others (2016), as Azami and others (2017) define it.

B counts the pairs of templates that match within a tolerance, and A those that still match once
they are enlarged. The entropy is ``ln(B/A)``. `matches` counts them, and `maps` does so for moving
windows. Both import Numba, so they are imported on first use.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import ClassVar

from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.types import Array, Shape
from texgauge.entropy.base import Measure, at_least_zero, error_option, option, tolerance_option
from texgauge.entropy.estimators import NATS_ERROR, Accuracy, block_estimate
from texgauge.entropy.image import PreparedImage, as_decimal
from texgauge.entropy.result import Tally, Undefined
from texgauge.entropy.templates import Templates
from texgauge.entropy.windows import Windows


@glossary.documented(glossary.MEASURING)
def sample_entropy(
    image: ArrayLike,
    m: Shape = 2,
    r: float = 0.25,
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
    """How often templates that match stop matching when they grow.

    B counts the pairs of templates of `m` pixels in which no pixel differs by more than the
    tolerance, and A those that still match with one more row and column. The result is ``ln(B/A)``
    [1]_. Past 2²⁰ templates it is estimated.

    Parameters
    ----------
    r : float
        The tolerance, in population standard deviations of the region, at least 0.
    tolerance : float
        The tolerance in pixel units, in place of `r`.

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
        If no enlarged templates match, or the region is too small. It says what to change.

    See Also
    --------
    measure : The same with its status, error bound and counts.

    References
    ----------
    .. [1] L. E. V. Silva and others, "Two-dimensional sample entropy: assessing image texture
       through irregularity", Biomedical Physics & Engineering Express 2(4), 2016.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage.data import grass
    >>> round(tg.sample_entropy(grass()[:100, :100]), 6)
    4.423116
    """
    return Sample.value_of(**locals())


@dataclass(frozen=True, kw_only=True)
class Sample(Measure):
    """The negative logarithm of the chance that matching templates still match when enlarged."""

    enlarged = uses_deviation = True
    reports: ClassVar[Mapping[str, type]] = {"A": int, "B": int, "tolerance": float}

    r: float = option(0.25, at_least_zero, float, "Tolerance, in standard deviations.")
    tolerance: float | None = tolerance_option()
    error: float = error_option(NATS_ERROR)

    def tally(self, templates: Templates) -> Tally:
        """Return the match counts B and A, for sizes m and m + 1."""
        from texgauge.entropy.sample.matches import count_among, count_matches

        tolerance = self._largest_match(templates.image)
        count_all = partial(count_among, templates.inner, tolerance, templates.image.top)
        if estimate := block_estimate(templates, count_all, self._accuracy, self._error_terms):
            return Tally(estimate.totals * (templates.pairs / estimate.pairs), estimate.error)
        return Tally(count_matches(templates, tolerance))

    def quick_map(self, image: PreparedImage, windows: Windows) -> dict[str, Array] | None:
        from texgauge.entropy.sample.maps import sample_map

        templates = self.templates_of(image)
        exact = self._accuracy.is_exact(math.prod(windows.positions(templates)))
        if not exact or (self.levels and not windows.keep_range) or image.top >= 2**52:
            return None
        same_everywhere = windows.keep_range or self.tolerance is not None
        tolerance = self._largest_match(templates.image) if same_everywhere else None
        in_nats = sample_map(templates, windows, self.r, tolerance)
        if in_nats is None:
            return None
        return in_nats | {"value": in_nats["value"] / math.log(self.base)}

    @property
    def _accuracy(self) -> Accuracy:
        return Accuracy(self.error, exact_templates=1 << 20)

    def evaluate(self, tally: Tally, image: PreparedImage, details: dict[str, float]) -> float:
        b, a = tally.counts.tolist()
        tolerance = self.tolerance
        if tolerance is None:
            tolerance = self.r * math.sqrt(image.moments[1]) * float(image.level_scale.step)
        details.update(A=round(a), B=round(b), tolerance=tolerance)
        if not a:
            wider = "r" if self.tolerance is None else "tolerance"
            raise Undefined(f"no enlarged templates match; use a larger {wider} or a smaller m")
        return math.log(b / a) / math.log(self.base)

    def _largest_match(self, image: PreparedImage) -> float:
        """Return the tolerance in the image's units. For levels, it is rounded down exactly."""
        if self.tolerance is not None:
            return image.max_difference(image.from_pixels(self.tolerance))
        if image.discrete:
            square = as_decimal(self.r) ** 2 * image.moments[1]
            return image.max_difference(Fraction(math.isqrt(math.floor(square))))
        return min(self.r * math.sqrt(image.moments[1]), 1e300)

    def _error_terms(self, totals: Array, pairs: int) -> tuple[float, float]:
        """Return the `ErrorTerms` of an estimate of ``ln(B/A)``."""
        b, a = totals.tolist()
        if not a:
            return math.inf, math.inf
        unit = math.log(self.base)
        return pairs * (1 / a - 1 / b) / unit**2, 9 * pairs / a / unit
