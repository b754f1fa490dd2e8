"""What the jobs share that give a row for each region of a mask."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

from texgauge.batch.tables import TableJob
from texgauge.core.text import as_read_back
from texgauge.core.types import PathName, Row
from texgauge.io.channels import page_coordinates
from texgauge.io.discovery import Entry, require_masks
from texgauge.io.image import LoadedImage
from texgauge.io.loader import Page

_SPACINGS = ("slice_spacing", "row_spacing", "col_spacing")


@dataclass(frozen=True, kw_only=True)
class RegionJob(TableJob):
    """The fields are the keywords of the same names, as absolute paths."""

    mask: PathName | None = None
    masks: PathName | None = None
    manifest: PathName | None = None
    #: For each further column of the manifest, its name in the table.
    carried: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name in ("mask", "masks", "manifest"):
            path = getattr(self, name)
            object.__setattr__(self, name, os.path.abspath(path) if path else None)

    @property
    def mask_options(self) -> list[str]:
        """The names of the options in use that work on masks."""
        return self.loading.mask_options

    def for_entries(self, entries: Sequence[Entry]) -> Self:
        """Return the job that also writes the entries' cells, under names that are still free."""
        require_masks(entries, self.mask_options)
        taken, carried = {name.casefold() for name in self.columns}, {}
        for name in dict.fromkeys(name for entry in entries for name, _ in entry.cells):
            column = name
            while column in taken:
                column = f"manifest_{column}"
            taken.add(column)
            carried[name] = column
        return replace(self, carried=carried)

    def variant(self, name: str, mask: str | None) -> str:
        # Only a manifest can list an image with several masks.
        return f"{name}\n{mask}" if self.manifest else name

    def variant_of(self, entry: Entry) -> str:
        return self.variant(entry.table_name, self._mask_cell(entry))

    def page_cells(self, entry: Entry, page: Page | None) -> Row:
        """Return the cells that say which mask and page a row is of, with those of the manifest."""
        cells: Row = {"mask": self._mask_cell(entry)}
        cells |= {self.carried[name]: cell or None for name, cell in entry.cells}
        if page is None or page.file is None:
            return cells
        cells |= zip(_SPACINGS, page.sizes, strict=True)
        cells |= page_coordinates(page.file, page.number)
        if self.loading.volume:
            cells |= {"page": None, "slice": None, "first_page": page.number}
        return cells

    def _mask_cell(self, entry: Entry) -> str | None:
        if entry.mask is None:
            return None
        start = os.path.dirname(self.manifest or entry.mask)
        return as_read_back(entry.mask.removeprefix(os.path.join(start, "")))


def resampling_cells(page: Page, image: LoadedImage) -> Row:
    """Return the enlargement, and the spacings that a whole number of new pixels gives."""
    cells: Row = {"enlargement": image.enlargement}
    if image.resampled != image.shape:
        cells |= zip(_SPACINGS, image.resampled_sizes(page.sizes), strict=True)
    return cells


def remarks_on(page: Page, image: LoadedImage) -> list[str]:
    """Return what was done to an image on its way from the file. Some remarks are empty."""
    picture, factor = page.header, image.enlargement
    has_excluded = picture.excluded is not None and bool(picture.excluded.any())
    return [
        image.note,
        f"{picture.exclusion} is left out" * has_excluded,
        f"enlarged {factor:.3g}× by interpolation, which smooths" * (factor > 1),
    ]
