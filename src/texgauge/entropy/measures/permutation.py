"""Permutation entropy and statistical complexity, as ordpy computes them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.checks import one_of
from texgauge.core.types import Array, Shape
from texgauge.entropy.counting.tallies import Tally, shannon
from texgauge.entropy.field import Field
from texgauge.entropy.maps.windows import Windows
from texgauge.entropy.options import option
from texgauge.entropy.patterns import Digits, PatternMeasure, Views


@dataclass(frozen=True, kw_only=True)
class Permutation(PatternMeasure):
    reports: ClassVar[Mapping[str, type]] = {"complexity": float}

    ties: str = option(
        "order",
        partial(one_of, choices=("order", "keep")),
        str,
        "order ranks equal pixels in row order; keep makes them patterns of their own.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if max(self.m) == 1:
            raise ValueError("m=1 has only one ordinal pattern; use m=2 or m=(1, 2)")

    @property
    def possible(self) -> int:
        size = math.prod(self.m)
        return math.factorial(size) if self.ties == "order" else _weak_orders(size)

    def digits(self, field: Field, pixels: Array, views: Views) -> Digits:
        coordinates = views(pixels)
        for place, own in enumerate(coordinates):
            # How many later pixels are smaller is the Lehmer code; with ties, it takes all pixels.
            others = coordinates[place + 1 if self.ties == "order" else 0 :]
            smaller = np.zeros(own.shape, np.min_scalar_type(len(others)))
            for other in others:
                smaller += other < own
            if others:
                yield smaller, len(others) + (self.ties == "order")

    def evaluate(self, tally: Tally, field: Field, details: dict[str, Any]) -> float:
        if details:
            details["complexity"] = _complexity(tally.counts, math.log(self.possible)) + 0.0
        return super().evaluate(tally, field, details)

    def quick_map(self, field: Field, windows: Windows) -> dict[str, Array] | None:
        return None if self.levels and not windows.keep_range else self.sliding_map(field, windows)


def _complexity(counts: Array, log_n: float) -> float:
    """Normalized entropy times the normalized Jensen-Shannon divergence from n equal shares."""
    entropy, even = shannon(counts), math.exp(-log_n)
    mixed = (counts / counts.sum() + even) / 2
    unseen = (1 - len(counts) * even) / 2 * (log_n + math.log(2))
    divergence = unseen - float(mixed @ np.log(mixed)) - (entropy + log_n) / 2
    largest = math.log(2) - (even * log_n + (1 + even) * math.log1p(even)) / 2
    return max(divergence, 0) / largest * entropy / log_n


@cache
def _weak_orders(size: int) -> int:
    """The ways to rank `size` pixels if ties are allowed: 3 for two, 75 for four."""
    by_ranks = [1]
    for _ in range(size):
        padded = [*by_ranks, 0]
        by_ranks = [ranks * (padded[ranks - 1] + padded[ranks]) for ranks in range(len(padded))]
    return sum(by_ranks)


@glossary.documented(glossary.MEASURING)
def permutation_entropy(
    image: ArrayLike,
    m: Shape = 2,
    *,
    ties: str = "order",
    normalize: bool = True,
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
    """How varied the orderings of neighboring pixels are.

    The result is the entropy of the ordinal patterns of the templates, over the logarithm of the
    number of possible ones [1]_. `measure` also gives the statistical ``complexity``.

    Parameters
    ----------
    ties : str
        With ``"order"``, equal pixels rank in row order. With ``"keep"`` they form patterns of
        their own, which suits images with flat areas.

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
        If the region holds fewer than two templates. It says what to change.

    See Also
    --------
    measure : The same with its status, error bound and counts.

    References
    ----------
    .. [1] H. V. Ribeiro, L. Zunino, E. K. Lenzi, P. A. Santoro and R. S. Mendes,
       "Complexity-entropy causality plane as a complexity measure for two-dimensional patterns",
       PLOS ONE 7, e40689, 2012.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage.data import grass
    >>> round(tg.permutation_entropy(grass()[:50, :50]), 6)
    0.980994
    """
    return Permutation.value_of(**locals())
