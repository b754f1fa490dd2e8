"""Measures that give each template a pattern, and take the entropy of how often the patterns occur.

Dispersion entropy (DispEn2D) of Azami and others (2019) is computed as EntropyHub does with
``Norm=True``. Permutation entropy and statistical complexity, of Ribeiro and others (2012), are
computed as ordpy does.
"""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, partial
from statistics import NormalDist
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.parallel import map_blocks, spans
from texgauge.core.types import Array, Shape
from texgauge.core.validation import as_int, one_of
from texgauge.entropy import kernels
from texgauge.entropy.base import Measure, normalize_option, option
from texgauge.entropy.image import PreparedImage
from texgauge.entropy.result import Tally, merge_counts, shannon
from texgauge.entropy.templates import Templates
from texgauge.entropy.windows import REMEASURE, Windows

#: The patterns of many templates: an array for each digit, with that digit's radix.
Digits = Iterable[tuple[Array, int]]
#: `Templates.views`.
Views = Callable[[Array], list[Array]]


@dataclass(frozen=True, kw_only=True)
class PatternMeasure(Measure):
    """The entropy of the patterns of templates. A subclass says what a pattern is."""

    normalize: bool = normalize_option()

    @abstractmethod
    def digits(self, image: PreparedImage, pixels: Array, views: Views) -> Digits:
        """Return the pattern of each template in `pixels`, which is a band of the image."""

    @property
    @abstractmethod
    def possible(self) -> int:
        """How many patterns there can be."""

    @property
    def unit(self) -> float:
        """What an entropy in nats is divided by."""
        return math.log(self.possible if self.normalize else self.base)

    def tally(self, templates: Templates) -> Tally:
        """Return a sparse histogram of the patterns."""

        def count(band: tuple[int, int]) -> tuple[Array, Array]:
            codes = self._codes(templates, *band)
            if templates.valid is None:
                codes = codes.ravel()
            else:
                codes = codes[templates.valid[slice(*band)]]
            if codes.itemsize > 2:
                return np.unique(codes, return_counts=True)
            counts = np.zeros(int(codes.max(initial=0)) + 1, np.int64)
            kernels.pixels.add_histogram(codes, counts)
            keys = np.flatnonzero(counts)
            return keys, counts[keys]

        keys, counts = merge_counts(*zip(*map_blocks(count, _bands(templates)), strict=True))
        return Tally(counts, keys=keys)

    def evaluate(self, tally: Tally, image: PreparedImage, details: dict[str, float]) -> float:
        return shannon(tally.counts) / self.unit

    def sliding_map(self, image: PreparedImage, windows: Windows) -> dict[str, Array]:
        """Return the map by updating counts, for patterns that do not depend on the window."""
        from texgauge.entropy.pattern_kernels import entropy_table, pattern_row  # imports Numba

        templates = self.templates_of(image)
        codes = np.concatenate(
            map_blocks(lambda band: self._codes(templates, *band), _bands(templates))
        )
        if codes.itemsize > 2:
            codes = np.unique(codes, return_inverse=True)[1].reshape(codes.shape)
        outside = int(codes.max()) + 1
        codes = codes.astype(np.uint32)
        if templates.valid is not None:
            codes[~templates.valid] = outside
        size = windows.positions(templates)
        table = entropy_table(size[0] * size[1])
        rows = windows.map_rows(
            lambda band: pattern_row(band, outside, size[1], windows.step[1], table),
            codes,
            size[0],
        )
        return {"value": rows / self.unit}

    def _codes(self, templates: Templates, first: int, stop: int) -> Array:
        """Return a number for the pattern at each position in these rows.

        Where 64 bits are too few, it is a string of bytes.
        """
        words: list[Array] = []
        capacity = 2**64
        for digit, radix in self.digits(
            templates.image, templates.band(first, stop), templates.views
        ):
            if capacity * radix >= 2**64:
                words.append(digit)
                capacity = radix
            else:
                capacity *= radix
                words[-1] = words[-1] * np.min_scalar_type(capacity).type(radix) + digit
        if len(words) == 1:
            return words[0]
        return np.stack(words, axis=-1).astype(np.uint64).view(f"V{8 * len(words)}")[..., 0]


def _bands(templates: Templates) -> list[tuple[int, int]]:
    """Return spans of rows of positions that are small enough to code at once."""
    return spans(templates.grid[0], 2**20 // (templates.grid[1] * templates.depth))


@dataclass(frozen=True, kw_only=True)
class Dispersion(PatternMeasure):
    """The pattern is the class of each pixel, from the normal CDF of its z-score."""

    uses_deviation = True

    classes: int = option(3, partial(as_int, low=2, high=255), int, "Classes of pixel values.")

    @property
    def possible(self) -> int:
        return int(self.classes ** math.prod(self.m))

    @cached_property
    def _cuts(self) -> Array:
        """The z-scores at which each class after the first begins."""
        return np.array([NormalDist().inv_cdf(c / self.classes) for c in range(1, self.classes)])

    def digits(self, image: PreparedImage, pixels: Array, views: Views) -> Digits:
        mean, variance = image.moments
        classes = np.zeros(pixels.shape, np.uint8)
        for cut in float(mean) + self._cuts * math.sqrt(variance):
            classes += pixels >= (math.ceil(cut) if image.discrete else cut)
        return ((view, self.classes) for view in views(classes))

    def quick_map(self, image: PreparedImage, windows: Windows) -> dict[str, Array] | None:
        from texgauge.entropy.pattern_kernels import dispersion_row  # this imports Numba

        if windows.keep_range:
            return self.sliding_map(image, windows)
        if self.levels or image.top >= 2**52 or self.possible > 65536:
            return None
        counts = np.arange(math.prod(windows.size) + 1.0)
        table = counts * np.log(np.maximum(counts, 1))
        layout = windows.size[1], windows.step[1], (self.m[0], self.m[1]), self.delay

        def row(values: Array, inside: Array) -> Array:
            low, high, mean, deviation = kernels.windows.stats_row(values, inside, *layout[:2])
            # Floats that lie on a grid in one window are rounded to it, by up to float32's noise.
            margins = np.maximum(-low, high) * (1e-12 if image.discrete else 5e-7) * (high > low)
            cuts = np.where(high > low, mean + np.outer(self._cuts, deviation), np.inf).T.copy()
            return dispersion_row(values, inside, layout, cuts, margins, table)

        values = windows.map_bands(row, image)
        return {"value": values / self.unit, REMEASURE: np.isinf(values)}


@glossary.documented(glossary.MEASURING)
def dispersion_entropy(
    image: ArrayLike,
    m: Shape = 2,
    classes: int = 3,
    *,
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
    """How varied the patterns of dark, middle and bright pixels are.

    A pixel has the class ``floor(classes·Φ(z))``, for its z-score and the normal CDF Φ. The result
    is the entropy of the class patterns of the templates, over the logarithm of the number of
    possible ones [1]_.

    Parameters
    ----------
    classes : int
        The number of classes of pixel values, 2 to 255.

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
    .. [1] H. Azami and others, "Two-dimensional dispersion entropy: an information-theoretic method
       for irregularity analysis of images", Signal Processing: Image Communication 75, 2019.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage.data import grass
    >>> round(tg.dispersion_entropy(grass()[:50, :50]), 6)
    0.768982
    """
    return Dispersion.value_of(**locals())


@dataclass(frozen=True, kw_only=True)
class Permutation(PatternMeasure):
    """The pattern is the order of the pixel values."""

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

    def digits(self, image: PreparedImage, pixels: Array, views: Views) -> Digits:
        coordinates = views(pixels)
        for place, pixel in enumerate(coordinates):
            if self.ties == "order":  # the Lehmer code counts the later pixels that are smaller
                others = coordinates[place + 1 :]
                radix = len(others) + 1
            else:  # to tell ties apart, a pixel is compared with all of them
                others = coordinates
                radix = len(others)
            smaller = np.zeros(pixel.shape, np.min_scalar_type(len(others)))
            for other in others:
                smaller += other < pixel
            if others:
                yield smaller, radix

    def evaluate(self, tally: Tally, image: PreparedImage, details: dict[str, float]) -> float:
        if details:
            details["complexity"] = _complexity(tally.counts, math.log(self.possible)) + 0.0
        return super().evaluate(tally, image, details)

    def quick_map(self, image: PreparedImage, windows: Windows) -> dict[str, Array] | None:
        return None if self.levels and not windows.keep_range else self.sliding_map(image, windows)


def _complexity(counts: Array, log_n: float) -> float:
    """Return the statistical complexity, for n possible patterns.

    That is the normalized entropy times the normalized Jensen-Shannon divergence from n equal
    shares.
    """
    entropy, even = shannon(counts), math.exp(-log_n)
    mixed = (counts / counts.sum() + even) / 2
    unseen = (1 - len(counts) * even) / 2 * (log_n + math.log(2))
    divergence = unseen - float(mixed @ np.log(mixed)) - (entropy + log_n) / 2
    largest = math.log(2) - (even * log_n + (1 + even) * math.log1p(even)) / 2
    return max(divergence, 0) / largest * entropy / log_n


@cache
def _weak_orders(size: int) -> int:
    """Return the number of ways to rank `size` pixels with ties: 3 for two, 75 for four."""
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
