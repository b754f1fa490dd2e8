"""Dispersion entropy (DispEn2D), as EntropyHub computes it with ``Norm=True``."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.checks import as_int
from texgauge.core.types import Array, Shape
from texgauge.entropy import kernels
from texgauge.entropy.field import Field
from texgauge.entropy.maps.windows import Windows
from texgauge.entropy.options import option
from texgauge.entropy.patterns import Digits, PatternMeasure, Views


@dataclass(frozen=True, kw_only=True)
class Dispersion(PatternMeasure):
    classes: int = option(3, partial(as_int, low=2, high=255), int, "Classes of pixel values.")

    @property
    def possible(self) -> int:
        return int(self.classes ** (self.m[0] * self.m[1]))

    @cached_property
    def _cuts(self) -> Array:
        """The z-scores at which each class after the first begins."""
        return np.array([NormalDist().inv_cdf(c / self.classes) for c in range(1, self.classes)])

    def digits(self, field: Field, pixels: Array, views: Views) -> Digits:
        mean, variance = field.moments
        classes = np.zeros(pixels.shape, np.uint8)
        for cut in float(mean) + self._cuts * math.sqrt(variance):
            classes += pixels >= (math.ceil(cut) if field.discrete else cut)
        return ((view, self.classes) for view in views(classes))

    def quick_map(self, field: Field, windows: Windows) -> dict[str, Array] | None:
        if windows.keep_range:
            return self.sliding_map(field, windows)
        if self.levels or not field.narrow or self.possible > 65536 or max(windows.size) > 4096:
            return None
        # The classes move with each window's mean and deviation, so there is nothing to update.
        outside = np.uint32(1 << 16)
        marked = field.values.astype(np.uint32)
        if field.inside is not None:
            marked[~field.inside] = outside
        row = partial(
            kernels.sliding.dispersion_row,
            width=windows.size[1],
            step=windows.step[1],
            m=self.m,
            delay=self.delay,
            cuts=self._cuts,
        )
        return {"value": windows.map_rows(row, marked, windows.size[0]) / self.unit}


def dispersion_entropy(
    image: ArrayLike,
    m: Shape = 2,
    classes: int = 3,
    *,
    normalize: bool = True,
    mask: ArrayLike | None = None,
    threads: int | None = None,
    **common: Any,
) -> float:
    """How varied the patterns of dark, middle and bright pixels are, from 0 to 1.

    A pixel of the gray `image`, on any scale, has the class ``floor(classes·Φ(z))`` for its z-score
    and the normal CDF Φ. The result is the entropy of the class patterns of the `m`-sized
    templates, over the logarithm of the number of possible ones. `common` takes ``delay``,
    ``base``, ``levels`` and ``value_range``.

    >>> from skimage.data import grass
    >>> round(dispersion_entropy(grass()[:50, :50]), 6)
    0.768982
    """
    measure = Dispersion.with_options(m=m, classes=classes, normalize=normalize, **common)
    return measure.value(image, mask, threads)
