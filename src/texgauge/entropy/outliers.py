"""Outliers: a few far-off pixels, such as air or metal in a lesion, that set a region's scale.

The *fences* lie three times the interdecile range beyond the first and the last decile, which for
normal values is nine deviations from the mean. Pixels past them are outliers if they make up half
of the region's range or half of its variance. Unlike stray pixels, they may lie in clumps, and need
no gap between them and the rest.
"""

import math
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from texgauge.core.types import Array

#: The deciles of a smaller region are too uncertain.
MIN_PIXELS = 40
#: The distance of the fences, in interdecile ranges. At 2, outliers are two to five times as common
#: among photographs of materials and among cells.
_FENCE = 3
#: Where a large region is sampled, as shares of its length. The multiples of the golden ratio are
#: spread evenly, and keep step with no row length or period.
_SAMPLED = np.arange(4096) * (math.sqrt(5) - 1) / 2 % 1


class Outliers(NamedTuple):
    """The pixels of a region that lie past its fences."""

    share: float
    #: The fences, in pixel units.
    low: float
    high: float
    set_range: bool
    set_deviation: bool

    @property
    def keep_values(self) -> str:
        """The setting that leaves them out, as it is typed."""
        return f"keep_values=({self.low:.15g}, {self.high:.15g})"

    @property
    def remark(self) -> str:
        return (
            f"{100 * self.share:.2g} % of the pixels are far off and set the scale, as air or "
            f"metal does; {self.keep_values} leaves them out"
        )


def are_within_fences(first: Any, last: Any, least: Any, most: Any) -> Any:
    """Return whether the extremes lie within the fences of these deciles, for numbers or arrays."""
    reach = _FENCE * (last - first)
    # Where most pixels are equal, the others are the texture.
    return (reach == 0) | ((first - reach <= least) & (most <= last + reach))


def find_outliers(
    values: Array, extremes: Array, origin: Fraction | int, step: Fraction | int
) -> Outliers | None:
    """Return the outliers among a region's flat `values`, or `None` if none is past the fences.

    `extremes` are the lowest and the highest of them. A pixel's value is ``origin + step * value``.
    """
    if len(values) < MIN_PIXELS:
        return None
    is_large = len(values) > len(_SAMPLED)
    sample = values[(_SAMPLED * len(values)).astype(np.intp)] if is_large else values
    # For bytes, NumPy's stable sort is a quick radix sort.
    sample = np.sort(sample, kind="stable" if sample.itemsize == 1 else None)
    first, last = (float(sample[k]) for k in (len(sample) // 10, -1 - len(sample) // 10))
    reach, (least, most) = _FENCE * (last - first), extremes.tolist()
    if are_within_fences(first, last, least, most):
        return None

    # The fences move outward to round numbers, which a user can type.
    unit = Fraction(10) ** (math.floor(math.log10(reach * step)) - 1)
    low = math.floor((origin + step * Fraction(first - reach)) / unit) * unit
    high = math.ceil((origin + step * Fraction(last + reach)) / unit) * unit
    lowest, highest = (float((end - origin) / step) for end in (low, high))
    is_far = (values < lowest) | (values > highest)
    far = values[is_far].astype(np.float64)
    if not far.size:
        return None
    sample = sample.astype(np.float64)
    others = sample[(sample >= lowest) & (sample <= highest)]
    far_variance = np.square(far - others.mean()).sum() / len(values)
    return Outliers(
        share=len(far) / len(values),
        low=float(low),
        high=float(high),
        set_range=most - least > 2 * float(np.ptp(values[~is_far])),
        set_deviation=bool(far_variance > others.var()),
    )
