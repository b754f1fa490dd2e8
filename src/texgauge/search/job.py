"""Describe files on the batch engine."""

from dataclasses import dataclass
from typing import Any

from texgauge.batch.pages import PageWork
from texgauge.core.errors import UnreadableError
from texgauge.core.types import Array, Row
from texgauge.descriptors.registry import DescriptorError, resolved
from texgauge.io.discovery import Entry
from texgauge.io.loader import Page
from texgauge.search.comparison import Texture


@dataclass(frozen=True)
class Describing(PageWork[Array | Row]):
    """A page's signature, or the status and message that say why it has none."""

    #: A name where there is one, since a worker can then import what cannot be pickled.
    descriptor: Any
    #: Of a signature.
    length: int

    def answer(self, entry: Entry, page: Page) -> Array | Row:
        try:
            signature = Texture.of_page(page, entry.name).signature(resolved(self.descriptor))
        except (UnreadableError, DescriptorError) as error:
            return self.failed(entry, page, "unusable", str(error))
        if len(signature) == self.length:
            return signature
        message = (
            f"the signature of {entry.name} has {len(signature)} numbers and others have "
            f"{self.length}; return the same length for every image"
        )
        return self.failed(entry, page, "unusable", message)

    def failed(self, entry: Entry, page: Page | None, status: str, message: str) -> Row:
        return {"status": status, "message": message}
