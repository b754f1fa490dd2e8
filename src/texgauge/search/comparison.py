"""A texture as descriptors take it, and how two textures differ."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass, field, fields

from texgauge.core.color import ColorImage
from texgauge.core.errors import BadMaskError, SettingError, UnreadableError
from texgauge.core.types import Array, Row, Source, is_path
from texgauge.descriptors.multiscale import Multiscale
from texgauge.descriptors.protocol import Descriptor
from texgauge.descriptors.registry import name_of, signature_of
from texgauge.io.loader import LoadOptions, Page, load_color


@dataclass(frozen=True)
class Texture:
    """A checked image, with the name that messages and pages call it by."""

    name: str
    image: ColorImage

    @classmethod
    def of_page(cls, page: Page, name: str, mask: Source | None, options: LoadOptions) -> Texture:
        if page.file is not None and page.file.pages > 1:
            name += f", page {page.number}"
        try:
            return cls(name, ColorImage(*load_color(page, mask, options, crop=True)))
        except (UnreadableError, BadMaskError):
            raise
        except SettingError as error:
            raise SettingError(f"{name}: {error}") from None
        except ValueError as error:
            raise (UnreadableError if page.file else ValueError)(f"{name}: {error}") from error

    @classmethod
    def load(
        cls,
        source: Source,
        name: str,
        options: LoadOptions,
        page: int | None = None,
        mask: Source | None = None,
    ) -> Texture:
        """Load a file or an array, with a mask that is either. `name` serves for an array."""
        if page is not None and not is_path(source):
            raise ValueError(
                f"page={page} chooses from a file, and {name} is an array; leave it out"
            )
        name = os.fspath(source) if is_path(source) else name
        return cls.of_page(Page.of(source, page, options.channel), name, mask, options)

    def signature(self, descriptor: Descriptor) -> Array:
        """Return its signature as a vector. An error names the image."""
        return signature_of(name_of(descriptor), descriptor, self.image, self.name).ravel()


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
    >>> change = tg.compare(a, b)
    >>> round(change.delta_e, 2), round(change.contrast_ratio, 2)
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
        """Return, for each part of the divergence, the change in the unit that goes with it."""
        flat = "undefined: an image is flat"
        contrast = f"× {self.contrast_ratio:.3g}, fine detail × {self.detail_ratio:.3g}"
        return {
            "color": f"ΔE {self.delta_e:.2f}",
            "contrast": flat if math.isnan(self.contrast_ratio) else contrast,
            "roughness": flat if math.isnan(self.delta_h) else f"ΔH {self.delta_h:+z.3f}",
        }

    def row(self) -> Row:
        """Return the row that ``texgauge compare`` prints."""
        first, second = self.summaries
        return {
            **{side: texture.name for side, texture in zip("ab", self.textures, strict=True)},
            **{f.name: getattr(self, f.name) for f in fields(self) if f.compare},
            "contrast_a": first["contrast"],
            "contrast_b": second["contrast"],
            "hurst_a": first["hurst"],
            "hurst_b": second["hurst"],
        }
