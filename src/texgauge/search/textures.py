"""From a file or an array to a signature, for any descriptor."""

import os
from dataclasses import dataclass

from texgauge.core.color import ColorImage
from texgauge.core.errors import UnreadableError
from texgauge.core.types import Array
from texgauge.descriptors.calling import signature_of
from texgauge.descriptors.protocol import Descriptor
from texgauge.descriptors.registry import name_of
from texgauge.io.color import as_srgb
from texgauge.io.source import Page, Source, is_path


@dataclass(frozen=True)
class Texture:
    """A checked image, with the name that messages and pages call it by."""

    name: str
    image: ColorImage

    @classmethod
    def of_page(cls, page: Page, name: str, mask: Source | None = None) -> "Texture":
        name += f", page {page.number}" if page.file and page.file.pages > 1 else ""
        inside = page.inside(mask)
        try:
            return cls(name, ColorImage(as_srgb(page.picture), inside))
        except ValueError as error:
            raise (UnreadableError if page.file else ValueError)(f"{name}: {error}") from error

    def signature(self, descriptor: Descriptor) -> Array:
        """Its signature, flat; an error names the image."""
        return signature_of(name_of(descriptor), descriptor, self.image, self.name).ravel()


def load(
    source: Source, name: str, *, page: int | None = None, mask: Source | None = None
) -> Texture:
    """An image file or an array, and a mask that is either; `name` serves for an array."""
    if page is not None and not is_path(source):
        raise ValueError(f"page={page} chooses from a file, and {name} is an array; leave it out")
    return Texture.of_page(
        Page.of(source, page), os.fspath(source) if is_path(source) else name, mask
    )
