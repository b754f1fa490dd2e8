"""Dispersion entropy (DispEn2D), as EntropyHub computes it with ``Norm=True``."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, partial
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core.checks import as_int
from texgauge.core.types import Array, Shape
from texgauge.entropy import kernels
from texgauge.entropy.field import Field
from texgauge.entropy.maps.windows import UNSURE, Windows
from texgauge.entropy.options import option
from texgauge.entropy.patterns import Digits, PatternMeasure, Views


@dataclass(frozen=True, kw_only=True)
class Dispersion(PatternMeasure):
    classes: int = option(3, partial(as_int, low=2, high=255), int, "Classes of pixel values.")

    @property
    def possible(self) -> int:
        return int(self.classes ** math.prod(self.m))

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
        if self.levels or field.top >= 2**52 or self.possible > 65536:
            return None
        counts = np.arange(math.prod(windows.size) + 1.0)
        table = counts * np.log(np.maximum(counts, 1))
        layout = windows.size[1], windows.step[1], (self.m[0], self.m[1]), self.delay

        def row(values: Array, inside: Array) -> Array:
            low, high, mean, deviation = kernels.windows.facts_row(values, inside, *layout[:2])
            # Floats that lie on a grid in one window are rounded to it, by up to float32's noise.
            doubts = np.maximum(-low, high) * (1e-12 if field.discrete else 5e-7) * (high > low)
            cuts = np.where(high > low, mean + np.outer(self._cuts, deviation), np.inf).T.copy()
            return kernels.dispersion.dispersion_row(values, inside, layout, cuts, doubts, table)

        values = windows.map_bands(row, field)
        return {"value": values / self.unit, UNSURE: np.isinf(values)}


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
        Of pixel values, 2 to 255.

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
