"""How two textures differ."""

import math
from dataclasses import dataclass, field, fields

from texgauge.core.types import Row
from texgauge.descriptors.multiscale import Multiscale
from texgauge.search.textures import Texture


@dataclass(frozen=True)
class Comparison:
    """How the second of two textures differs from the first."""

    #: The multiscale divergence: the sum of the next three.
    divergence: float
    color: float
    contrast: float
    roughness: float
    #: ΔE (CIE 1976) between the mean colors.
    delta_e: float
    #: Of the root mean square ΔE from the mean color, second to first. NaN if the first is flat.
    contrast_ratio: float
    #: The same of the finest detail in L: what ``max_contrast`` bounds in a check.
    detail_ratio: float
    #: Above 0 if the second is smoother. NaN if either is flat.
    delta_h: float
    textures: tuple[Texture, Texture] = field(repr=False, compare=False)
    #: `Multiscale.summary` of each.
    summaries: tuple[Row, Row] = field(repr=False, compare=False)

    @classmethod
    def of(cls, a: Texture, b: Texture, descriptor: Multiscale) -> "Comparison":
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
