"""From a file or an array to a signature, for any descriptor."""

import os
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.color import ColorImage
from texgauge.core.types import Array, PathName
from texgauge.descriptors.protocol import BuiltIn, Descriptor
from texgauge.descriptors.registry import as_descriptor, name_of
from texgauge.io.color import as_srgb
from texgauge.io.images import UnreadableError, open_image
from texgauge.io.masks.reading import read_regions
from texgauge.io.picture import Picture

Source: TypeAlias = PathName | ArrayLike

_named = lru_cache(maxsize=8)(as_descriptor)


@dataclass(frozen=True)
class Texture:
    """A checked image, with the name that messages and pages call it by."""

    name: str
    image: ColorImage

    def signature(self, descriptor: Descriptor) -> Array:
        """Its signature; an error names the image."""
        try:
            return signature_of(descriptor, self.image)
        except ValueError as error:
            raise ValueError(f"{self.name}: {error}") from error


def load(
    source: Source, name: str, *, page: int | None = None, mask: Source | None = None
) -> Texture:
    """An image file or an array, and a mask that is either; `name` serves for an array."""
    pages, refusal = 1, ValueError
    if isinstance(source, str | os.PathLike):
        name, refusal = os.fspath(source), UnreadableError
        with open_image(source) as file:
            picture, pages = file.read(page), file.pages
        name += f", page {page}" if pages > 1 else ""
    elif page is not None:
        raise ValueError(f"page={page} chooses from a file, and {name} is an array; leave it out")
    else:
        picture = Picture(np.asanyarray(source))
    if isinstance(mask, str | os.PathLike):
        mask = next(read_regions(mask, picture, page or 0, pages)).inside
    try:
        return Texture(name, ColorImage(as_srgb(picture), mask))
    except ValueError as error:
        raise refusal(f"{name}: {error}") from error


def resolved(descriptor: Any) -> Descriptor:
    """`as_descriptor`, which loads a name once in each process."""
    return _named(descriptor) if isinstance(descriptor, str) else as_descriptor(descriptor)


def signature_of(descriptor: Descriptor, image: ColorImage) -> Array:
    """The checked signature. Users' code gets what `calibrate` gives it: sRGB floats from 0 to 1,
    ``(rows, cols, 3)``, masked where the image has a region."""
    if isinstance(descriptor, BuiltIn) and type(descriptor).describe is BuiltIn.describe:
        return descriptor.signature(image)
    pixels = np.clip(image.srgb(), 0, 1)
    if image.inside is not None:
        pixels = np.ma.masked_array(np.nan_to_num(pixels), np.isnan(pixels))
    try:
        returned = np.ma.asarray(descriptor.describe(pixels), dtype=np.float64)
    except Exception as error:  # users' code may raise anything
        cause = f"{type(error).__name__}: {error}"
        raise ValueError(f"{name_of(descriptor)} failed: {cause}") from error
    signature: Array = returned.filled(np.nan).ravel()
    if not (signature.size and np.isfinite(signature).all()):
        raise ValueError(f"{name_of(descriptor)} gave no finite signature; return finite numbers")
    return signature
