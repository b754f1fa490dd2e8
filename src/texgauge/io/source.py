"""What a caller names or holds, a file or an array, as decoded pages with their masks."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeGuard

from numpy.typing import ArrayLike

from texgauge.core.arrays import as_array
from texgauge.core.masks import as_mask
from texgauge.core.types import Array, PathName
from texgauge.io.channels import View, views
from texgauge.io.images import ImageFile
from texgauge.io.masks.regions import Regions, close_masks, read_regions
from texgauge.io.picture import Picture

#: An array, or the path of a file that holds one.
Source: TypeAlias = ArrayLike | PathName
Paths: TypeAlias = PathName | Iterable[PathName]


def is_path(value: Any) -> TypeGuard[PathName]:
    return isinstance(value, str | os.PathLike)


@dataclass(frozen=True)
class Page:
    """A decoded page of a file, or an array. The file need not be open any more."""

    picture: Picture
    file: ImageFile | None = None
    number: int = 0

    @classmethod
    def of(cls, source: Source, page: int | None = None, *, as_shown: bool = False) -> "Page":
        if not is_path(source):
            if page:
                raise ValueError(f"page={page} chooses from a file, not an array; leave it out")
            return cls(Picture(as_array(source)))
        with ImageFile(source, as_shown=as_shown) as file:
            return cls(file.read(page), file, page or 0)

    @property
    def sizes(self) -> list[float | None]:
        """Millimeters between slices, rows and columns, as far as the file tells."""
        between = self.file and self.file.locate(self.number).series.slice_spacing
        return [between or None, *(self.picture.spacing or (None, None))]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.picture.pixels.shape[:2]

    def views(self, channel: str | None) -> Iterator[View]:
        assert self.file is not None
        return views(self.file, self.number, self.picture, channel)

    def regions(self, mask: PathName | None, **options: bool) -> Regions:
        """What a mask file marks on this page; the `options` are those of `read_regions`."""
        if mask is None:
            return Regions()
        return read_regions(mask, self.shape, self.file, self.number, **options)

    def inside(self, mask: Source | None, *, invert: bool = False, **options: bool) -> Array | None:
        """Where a mask, which is a file or an array, is inside."""
        if not (mask is None or is_path(mask)):
            return as_mask(mask, self.shape) ^ invert
        try:
            return self.regions(mask, invert=invert, **options).inside
        finally:
            if self.file is None or not self.file.is_open or self.number == self.file.pages - 1:
                close_masks()


def pages_of(source: Source) -> Iterator[Page]:
    """Every page of a file, or the one array."""
    if not is_path(source):
        yield Page.of(source)
        return
    with ImageFile(source) as file:
        for number in range(file.pages):
            yield Page(file.read(number), file, number)
