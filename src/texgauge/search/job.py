"""Describe files on the batch engine."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from texgauge.core.color import ColorImage
from texgauge.core.types import PathName, Row
from texgauge.io.color import as_srgb
from texgauge.io.finding import Entry
from texgauge.io.picture import Picture
from texgauge.io.tables.rows import Columns
from texgauge.search.textures import resolved, signature_of


@dataclass(frozen=True)
class DescribeJob:
    """A row for each page: its signature and its file's path, or why there is no signature."""

    #: A name where there is one, since a worker can then import what cannot be pickled.
    descriptor: Any
    #: Of a signature.
    length: int

    @property
    def columns(self) -> Columns:
        return {"status": str, "message": str, "path": str, "signature": object}

    @property
    def settings(self) -> Mapping[str, Any]:
        return {}  # these rows go to an index, which checks the descriptor itself

    def companions(self, entry: Entry) -> Iterable[PathName]:
        return ()

    def rows(self, entry: Entry, picture: Picture, page: int, pages: int) -> list[Row]:
        try:
            signature = signature_of(resolved(self.descriptor), ColorImage(as_srgb(picture)))
            if len(signature) != self.length:
                raise ValueError(
                    f"its signature has {len(signature)} numbers and others have {self.length}; "
                    "return the same length for every image"
                )
        except ValueError as error:
            return [{"status": "unusable", "message": f"cannot describe {entry.name}: {error}"}]
        return [{"status": "ok", "path": entry.path, "signature": signature}]

    def failed(self, message: str) -> list[Row]:
        return [{"status": "unreadable", "message": message}]
