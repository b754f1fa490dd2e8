"""Distribution entropy (DistrEn2D) of Azami, Escudero and Humeau-Heurtier (2017)."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.checks import as_int, one_of
from texgauge.core.limits import MAX_BINS
from texgauge.core.types import Array, Shape
from texgauge.entropy.base import Measure
from texgauge.entropy.counting import distances
from texgauge.entropy.counting.binning import extreme_distances, float_counter, integer_bins
from texgauge.entropy.counting.pairing import (
    DEFAULT_ERROR,
    SIGMAS,
    PairCounter,
    all_pairs,
    is_exact,
    some_pairs,
)
from texgauge.entropy.counting.tallies import Tally, shannon
from texgauge.entropy.counting.templates import Templates
from texgauge.entropy.field import Field
from texgauge.entropy.maps.sliding import sliding_maps, updating_is_quicker
from texgauge.entropy.maps.windows import Windows
from texgauge.entropy.options import error_option, normalize_option, option
from texgauge.entropy.result import Undefined

#: With fewer gray levels than this, spreading each over its interval is guesswork.
FEWEST_LEVELS = 16


@dataclass(frozen=True, kw_only=True)
class Distribution(Measure):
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
    error: float = error_option(DEFAULT_ERROR)
    normalize: bool = normalize_option()

    @property
    def unit(self) -> float:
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
        """Two histograms: the plain one, and the dequantized one."""
        field = templates.field
        if field.discrete and not field.top:
            return Tally(np.outer([1.0, 1.0], np.arange(self.bins) == 0) * templates.pairs)
        counter, histograms = self._counting(templates)
        cost, method = distances.cheapest(templates) if field.narrow else (math.inf, None)
        estimate = some_pairs(
            templates,
            counter,
            self.error,
            lambda totals, _: self._spread(histograms(totals)),
            max(cost, 1e9),  # below that, the estimate that was asked for is quick too
        )
        if estimate:
            counts = histograms(estimate.totals) * (templates.pairs / estimate.pairs)
            return Tally(counts, estimate.error)
        return Tally(
            histograms(method.run(templates)[None] if method else all_pairs(templates, counter))
        )

    def evaluate(self, tally: Tally, field: Field, details: dict[str, Any]) -> float:
        used = field.survey.used
        if not field.discrete or not 1 < used < FEWEST_LEVELS:
            details["dequantized"] = shannon(tally.counts[1]) / self.unit + 0.0
        elif self.binning == "dequantized":
            raise Undefined(
                f"dequantizing needs {FEWEST_LEVELS} gray levels and there are {used}; "
                "use binning='range'"
            )
        return shannon(tally.counts[int(self.binning == "dequantized")]) / self.unit

    def quick_map(self, field: Field, windows: Windows) -> dict[str, Array] | None:
        if self.binning == "observed" or (self.levels and not windows.keep_range):
            return None
        templates = self.templates(field)
        if not (
            is_exact(math.prod(windows.positions(templates)), self.error)
            and updating_is_quicker(templates, windows)
        ):
            return None
        fixed = windows.keep_range or self.value_range is not None
        both = windows.complete or self.binning == "dequantized"
        maps = sliding_maps(templates, windows, self.bins, fixed, FEWEST_LEVELS if both else 0)
        maps /= self.unit
        return {"value": maps[int(self.binning == "dequantized")], "dequantized": maps[1]}

    def _counting(self, templates: Templates) -> tuple[PairCounter, Callable[[Array], Array]]:
        """A pair counter for this kind of data, and what turns its totals into the histograms."""
        field = templates.field
        observed = extreme_distances(templates) if self.binning == "observed" else None
        if not field.discrete:
            counter = float_counter(float(field.ruler.span), self.bins, observed)
            return counter, lambda totals: totals.sum(axis=1)[[0, -1]].astype(float)
        bins = integer_bins(field.top, field.ruler.span, self.bins, observed)
        picked = bins.limits if field.narrow else slice(None)
        counter = distances.level_counter(templates) if field.narrow else bins.counter()
        return counter, lambda totals: bins.histograms(totals.sum(axis=0).cumsum()[picked])

    def _spread(self, histograms: Array) -> tuple[float, float]:
        """A pair's influence is −ln p of its bin; the rest is a χ² of the number of bins."""
        variance = 0.0
        for counts in histograms:
            shares = counts[counts > 0] / counts.sum()
            variance = max(variance, shares @ (np.log(shares) + shannon(counts)) ** 2)
        rest = self.bins / 2 + SIGMAS * math.sqrt(self.bins / 2) + 3 * math.log(histograms[0].sum())
        return variance / self.unit**2, rest / self.unit


def distribution_entropy(
    image: ArrayLike,
    m: Shape = 2,
    bins: int = 512,
    *,
    error: float = DEFAULT_ERROR,
    binning: str = "range",
    levels: int | None = None,
    value_range: tuple[float, float] | None = None,
    delay: int = 1,
    drop_strays: bool = False,
    normalize: bool = True,
    base: float = math.e,
    mask: ArrayLike | None = None,
    threads: int | None = None,
) -> float:
    """How evenly the distances between templates are spread: 0 for a flat image, at most 1.

    The distance of two `m`-sized templates is their largest pixel difference. The distances of all
    pairs, as shares of the image's range, go into `bins` bins; the result is the Shannon entropy of
    that histogram over ``log(bins)`` (Azami et al. 2017). `image` is gray, on any scale.

    ``binning="range"`` is the published value, which falls when an image merely uses fewer gray
    levels; ``"dequantized"`` removes that, and leaves out stray pixels as `drop_strays` does;
    ``"observed"`` places the bins as EntropyHub does.
    `value_range` clips the image and fixes the range, and `levels` requantizes it. Past 65,536
    templates the value is estimated to within `error`; ``error=0`` is always exact.

    Returns NaN, with a warning, where there is no value; `measure` gives the status instead.

    >>> from skimage.data import grass
    >>> round(distribution_entropy(grass()[:100, :100]), 6)
    0.780188
    """
    options = {"levels": levels, "value_range": value_range, "delay": delay, "base": base}
    return Distribution.with_options(
        m=m,
        bins=bins,
        error=error,
        binning=binning,
        normalize=normalize,
        drop_strays=drop_strays,
        **options,
    ).value(image, mask, threads)
