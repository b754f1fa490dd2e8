"""How two textures differ."""

import math
from dataclasses import dataclass, field, fields

from texgauge.core.types import Row
from texgauge.descriptors.multiscale import Multiscale
from texgauge.search.textures import Source, Texture, load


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
    #: Above 0 if the second is smoother. NaN if either is flat.
    delta_h: float
    textures: tuple[Texture, Texture] = field(repr=False, compare=False)
    #: `Multiscale.summary` of each.
    summaries: tuple[Row, Row] = field(repr=False, compare=False)

    def in_words(self) -> dict[str, str]:
        """For each part of the divergence, the change in the unit that goes with it."""
        flat = "undefined: an image is flat"
        return {
            "color": f"ΔE {self.delta_e:.2f}",
            "contrast": flat if math.isnan(self.contrast_ratio) else f"× {self.contrast_ratio:.3g}",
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


def compare(
    a: Source,
    b: Source,
    *,
    rotation_invariant: bool = False,
    mask_a: Source | None = None,
    mask_b: Source | None = None,
    page_a: int | None = None,
    page_b: int | None = None,
) -> Comparison:
    """Compare two images, each a file or a gray or sRGB array, by `Multiscale`.

    They may differ in size, but should show their surfaces at the same magnification. A mask is a
    file or an array, and a stack needs its page, from 0.

    >>> from texgauge import color_fbm
    >>> spread = [[36, 0, 0], [0, 9, 0], [0, 0, 9]]
    >>> a, b = (color_fbm(64, 0.5, (L, 5, 10), spread, rng=0) for L in (50, 53))
    >>> round(compare(a, b).delta_e, 6)
    3.0
    """
    descriptor = Multiscale(rotation_invariant)
    textures = load(a, "A", page=page_a, mask=mask_a), load(b, "B", page=page_b, mask=mask_b)
    first, second = (texture.signature(descriptor) for texture in textures)
    return Comparison(
        **descriptor.difference(first, second),
        textures=textures,
        summaries=(descriptor.summary(first), descriptor.summary(second)),
    )
