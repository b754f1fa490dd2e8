"""Distribution entropy (DistrEn2D) of Azami, Escudero and Humeau-Heurtier (2017).

1. Take every block of `m` pixels as a template.
2. For every pair of templates, take their Chebyshev distance: the largest pixel difference.
3. Count the distances in a histogram whose bins cover the image's range.
4. Divide the Shannon entropy of that histogram by ``log(bins)``.

This module holds the settings and step 4. `histogram` does steps 2 and 3, with the bins of `bins`.
The other modules of this package only get the same counts quicker. All of them import Numba, so
they are imported on first use.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.types import Array, Shape
from texgauge.core.validation import MAX_BINS, as_int, one_of
from texgauge.entropy.base import Measure, error_option, normalize_option, option
from texgauge.entropy.estimators import SIGMAS, Accuracy, shift_estimate
from texgauge.entropy.image import PreparedImage
from texgauge.entropy.result import Result, Tally, Undefined, shannon
from texgauge.entropy.subsample import Draws, all_draws
from texgauge.entropy.templates import Templates, cells_of
from texgauge.entropy.windows import Windows

if TYPE_CHECKING:
    from texgauge.entropy.distribution.small_sets import SetValues

#: With fewer gray levels than this, spreading each over its interval is guesswork.
MIN_DEQUANTIZE_LEVELS = 16
_DEFAULT_ERROR = 1e-4


@glossary.documented(glossary.MEASURING)
def distribution_entropy(
    image: ArrayLike,
    m: Shape = 2,
    bins: int = 512,
    *,
    error: float = _DEFAULT_ERROR,
    binning: str = "range",
    levels: int | None = None,
    value_range: tuple[float, float] | None = None,
    delay: int = 1,
    drop_strays: bool = False,
    templates: int | None = None,
    normalize: bool = True,
    base: float = math.e,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
) -> float:
    """How evenly the distances between templates are spread.

    A template is a block of `m` pixels, and the distance of two is their largest pixel difference.
    The distances of all pairs, as shares of the region's range, go into `bins` bins. The result is
    the Shannon entropy of that histogram over ``log(bins)`` [1]_. It mostly describes the histogram
    of the gray values; for their arrangement, see `dispersion_entropy`. Past 65,536 templates it is
    estimated.

    Parameters
    ----------
    bins : int
        The number of bins of the histogram, 2 to 2²⁰. N templates can fill at most N(N − 1).
    binning : str
        ``"range"`` is the published value, which falls when an image merely uses fewer gray levels.
        ``"dequantized"`` removes that, and leaves out stray pixels. ``"observed"`` places the bins
        as EntropyHub does.

    Returns
    -------
    float
        From 0, for a flat image, to 1; NaN if there is no value.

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
        If the region is too small for the bins, or has too few gray levels to dequantize. It says
        what to change.

    See Also
    --------
    measure : The same with its status, error bound and counts.

    References
    ----------
    .. [1] H. Azami, J. Escudero and A. Humeau-Heurtier, "Bidimensional distribution entropy to
       analyze the irregularity of small-sized textures", IEEE Signal Processing Letters 24(9),
       2017.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage.data import grass
    >>> round(tg.distribution_entropy(grass()[:100, :100]), 6)
    0.780188
    >>> volume = grass()[:100, :100].reshape(4, 25, 100)
    >>> round(tg.distribution_entropy(volume, m=(1, 2, 2)), 2)
    0.78
    """
    return Distribution.value_of(**locals())


@dataclass(frozen=True, kw_only=True)
class Distribution(Measure):
    """The entropy of the histogram of distances between templates."""

    uses_range = True
    reports: ClassVar[Mapping[str, type]] = {"dequantized": float}
    mapped = robust = ("dequantized",)

    bins: int = option(512, partial(as_int, low=2, high=MAX_BINS), int, "Bins of the histogram.")
    binning: str = option(
        "range",
        partial(one_of, choices=("range", "dequantized", "observed")),
        str,
        "range (as published), dequantized, or observed (as EntropyHub).",
    )
    error: float = error_option(_DEFAULT_ERROR)
    normalize: bool = normalize_option()

    @property
    def unit(self) -> float:
        """What an entropy in nats is divided by."""
        return math.log(self.bins if self.normalize else self.base)

    @property
    def robust_value(self) -> bool:
        return self.binning == "dequantized"

    def shortage(self, windows: int) -> str | None:
        if windows < 2 or self.bins <= windows * (windows - 1):
            return super().shortage(windows)
        return (
            f"{windows} templates cannot fill {self.bins} bins; "
            f"use bins={windows * (windows - 1)} or fewer, a smaller m, or a larger region"
        )

    def tally(self, templates: Templates) -> Tally:
        """Return histograms of the distances as rows: the plain one first, the dequantized last."""
        from texgauge.entropy.distribution.histogram import plan_histogram

        image = templates.image
        if image.discrete and not image.top:  # a flat image has every pair in the first bin
            counts = np.zeros((2, self.bins))
            counts[:, 0] = templates.pairs
            return Tally(counts)
        dequantized = templates.complete or self.robust_value
        plan = plan_histogram(templates, self.bins, self.binning == "observed", dequantized)
        estimate = shift_estimate(
            templates,
            plan.counter,
            Accuracy(self.error, _DEFAULT_ERROR),
            lambda totals, _: self._error_terms(plan.histograms(totals)),
            max(plan.cost, 1e9),  # below that, the estimate that was asked for is quick too
        )
        if estimate is None:
            return Tally(plan.exact(templates))
        counts = plan.histograms(estimate.totals) * (templates.pairs / estimate.pairs)
        return Tally(counts, estimate.error)

    def evaluate(self, tally: Tally, image: PreparedImage, details: dict[str, float]) -> float:
        plain, dequantized = tally.counts[0], tally.counts[-1]
        if details or self.robust_value:
            used = image.summary.used
            if not image.discrete or not 1 < used < MIN_DEQUANTIZE_LEVELS:
                details["dequantized"] = shannon(dequantized) / self.unit + 0.0
            elif self.robust_value:
                raise Undefined(
                    f"dequantizing needs {MIN_DEQUANTIZE_LEVELS} gray levels and there are {used}; "
                    "use binning='range'"
                )
        return shannon(dequantized if self.robust_value else plain) / self.unit

    def quick_map(self, image: PreparedImage, windows: Windows) -> dict[str, Array] | None:
        from texgauge.entropy.distribution import maps

        if self.binning == "observed" or (self.levels and not windows.keep_range):
            return None
        templates = self.templates_of(image)
        per_window = math.prod(windows.positions(templates))
        if not Accuracy(self.error, _DEFAULT_ERROR).is_exact(per_window):
            return None
        fixed_range = windows.keep_range or self.value_range is not None
        if not image.discrete:
            in_nats = maps.float_map(templates, windows, self.bins, fixed_range)
            if in_nats is None:
                return None
            values = in_nats["value"] / self.unit
            return in_nats | {"value": values, "dequantized": values}
        if not maps.sliding_is_quicker(templates, windows):
            return None
        min_levels = MIN_DEQUANTIZE_LEVELS if windows.complete or self.robust_value else 0
        both = maps.sliding_maps(templates, windows, self.bins, fixed_range, min_levels)
        plain, dequantized = both / self.unit
        return {"value": dequantized if self.robust_value else plain, "dequantized": dequantized}

    def quick_regions(self, regions: Sequence[tuple[Array, Array]]) -> list[Result | None]:
        from texgauge.entropy.distribution import small_sets

        results: list[Result | None] = [None] * len(regions)
        if not self._takes_small_sets or self.templates or len(self.m) > 2:
            return results
        sets, facts = small_sets.measure_regions(regions, cells_of(self.m, self.delay), self.bins)
        values, dequantized = self._small_set_values(sets)
        columns = np.array([values, dequantized, sets.top, sets.used, *facts]).T.tolist()
        for number, (value, even, top, used, templates, _, low, high, bulk) in enumerate(columns):
            if templates and not math.isnan(value):
                details = {
                    "range_low": low + 0.0,
                    "range_high": low + (high - low),
                    "gray_step": (high - low) / top if top else math.nan,
                    "gray_steps": top or math.nan,
                    "source_levels": used,
                    "bulk_share": bulk,
                    "strays": 0,
                    "stray_shift": 0.0,
                    "dequantized": even,
                }
                results[number] = Result(value, "ok", 0.0, int(templates), int(used), "", details)
        return results

    def quick_draws(self, templates: Templates, size: int, complete: bool) -> Draws | None:
        from texgauge.entropy.distribution import small_sets

        image = templates.image
        has_own_range = not image.level_scale.moments and (image.narrow or not image.discrete)
        is_small = size <= small_sets.MAX_TEMPLATES and size < templates.count
        if not (self._takes_small_sets and has_own_range and is_small):
            return None
        both = complete or self.robust_value
        sets = small_sets.measure_draws(*all_draws(templates, size), self.bins, both)
        values, dequantized = self._small_set_values(sets)
        if np.isnan(values).any():
            return None
        steps = sets.top if image.discrete else np.full_like(sets.top, np.nan)
        reports = {"dequantized": dequantized, "gray_steps": steps, "source_levels": sets.used}
        listed = {name: column.tolist() for name, column in reports.items() if complete}
        return Draws(values.tolist(), listed, sets.used.tolist(), (), image)

    @property
    def _takes_small_sets(self) -> bool:
        """Whether small sets are counted exactly, in bins that cover their own range."""
        is_plain = self.binning != "observed" and not (self.levels or self.value_range)
        return is_plain and self.error <= _DEFAULT_ERROR and self.bins <= 4096

    def _small_set_values(self, sets: SetValues) -> tuple[Array, Array]:
        """Return each set's value and its dequantized one, or NaN, as `evaluate` would."""
        too_few = (sets.top > 0) & (sets.used < MIN_DEQUANTIZE_LEVELS)
        dequantized = np.where(too_few, np.nan, sets.dequantized / self.unit + 0.0)
        return dequantized if self.robust_value else sets.plain / self.unit + 0.0, dequantized

    def _error_terms(self, histograms: Array) -> tuple[float, float]:
        """Return the `ErrorTerms` of an estimate.

        A pair's influence on the entropy is −ln p of its bin. The remainder is a χ² with as many
        degrees of freedom as there are bins.
        """
        variance = 0.0
        for counts in histograms:
            shares = counts[counts > 0] / counts.sum()
            variance = max(variance, shares @ (np.log(shares) + shannon(counts)) ** 2)
        remainder = (
            self.bins / 2 + SIGMAS * math.sqrt(self.bins / 2) + 3 * math.log(histograms[0].sum())
        )
        return variance / self.unit**2, remainder / self.unit
