"""How two textures differ."""

from __future__ import annotations

import math
from dataclasses import dataclass, field, fields

from texgauge.core.types import Row
from texgauge.descriptors.multiscale import Multiscale
from texgauge.search.textures import Texture


@dataclass(frozen=True)
class Comparison:
    """How the second of two textures differs from the first, from `compare`.

    Attributes
    ----------
    divergence : float
        That of `Multiscale`: the sum of the next three.
    color : float
        The part that the mean color adds.
    contrast : float
        The part that the strength of the texture adds.
    roughness : float
        The part that its detail by scale and direction adds.
    delta_e : float
        ΔE (CIE 1976) between the mean colors.
    contrast_ratio : float
        Second to first, of the root mean square ΔE from the mean color. NaN if the first is flat.
    detail_ratio : float
        The same of the finest detail in L, which ``max_contrast`` bounds in a check. It is
        approximate for color images.
    delta_h : float
        Of the Hurst value; above 0 if the second is smoother. NaN if either is flat.

    Examples
    --------
    >>> import numpy as np
    >>> import texgauge as tg
    >>> a, b = (tg.color_fbm(64, 0.5, (L, 5, 10), np.diag([36, 9, 9]), rng=0) for L in (50, 53))
    >>> found = tg.compare(a, b)
    >>> round(found.delta_e, 2), round(found.contrast_ratio, 2)
    (3.0, 1.0)
    """

    divergence: float
    color: float
    contrast: float
    roughness: float
    delta_e: float
    contrast_ratio: float
    detail_ratio: float
    delta_h: float
    textures: tuple[Texture, Texture] = field(repr=False, compare=False)
    summaries: tuple[Row, Row] = field(repr=False, compare=False)

    @classmethod
    def of(cls, a: Texture, b: Texture, descriptor: Multiscale) -> Comparison:
        first, second = a.signature(descriptor), b.signature(descriptor)
        summaries = descriptor.summary(first), descriptor.summary(second)
        return cls(**descriptor.difference(first, second), textures=(a, b), summaries=summaries)

    def in_words(self) -> dict[str, str]:
        """For each part of the divergence, the change in the unit that goes with it."""
        flat = "undefined: an image is flat"
        contrast = f"× {self.contrast_ratio:.3g}, fine detail × {self.detail_ratio:.3g}"
        return {
            "color": f"ΔE {self.delta_e:.2f}",
            "contrast": flat if math.isnan(self.contrast_ratio) else contrast,
            "roughness": flat if math.isnan(self.delta_h) else f"ΔH {self.delta_h:+z.3f}",
        }

    def row(self) -> Row:
        """The row that ``texgauge compare`` prints."""
        first, second = self.summaries
        return {
            **{side: texture.name for side, texture in zip("ab", self.textures, strict=True)},
            **{each.name: getattr(self, each.name) for each in fields(self) if each.compare},
            "contrast_a": first["contrast"],
            "contrast_b": second["contrast"],
            "hurst_a": first["hurst"],
            "hurst_b": second["hurst"],
        }
