"""Describe files on the batch engine."""

from dataclasses import dataclass
from typing import Any

from texgauge.batch.pages import PageWork
from texgauge.core.errors import UnreadableError
from texgauge.core.types import Array, Row
from texgauge.descriptors.calling import DescriptorError, resolved
from texgauge.io.finding import Entry
from texgauge.io.images import ImageFile
from texgauge.io.source import Page
from texgauge.search.textures import Texture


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


def reads_as_shown(item: tuple[str, int]) -> bool:
    """Whether a file still gives the pages, so many, that an index of format 1 described."""
    path, pages = item
    try:
        with ImageFile(path) as file:
            if file.pages != pages or any(series.as_stored for series in file.series):
                return False
            return not any(
                picture.shown
                or picture.doubtful
                or (picture.space and not picture.icc)
                or (picture.excluded is not None and picture.excluded.any())
                for picture in map(file.read, range(pages))
            )
    except (OSError, UnreadableError):
        return False
