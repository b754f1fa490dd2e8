"""The job of ``texgauge features``: a row for each region, with its channels side by side."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from itertools import chain
from typing import Any, Literal, TypedDict

import numpy as np

from texgauge.batch.region_job import RegionJob, remarks_on, resampling_cells
from texgauge.batch.tables import PageRows
from texgauge.core import progress
from texgauge.core.errors import Failure
from texgauge.core.types import Array, Row
from texgauge.entropy.outliers import Outliers, find_outliers
from texgauge.feature_table import stability
from texgauge.feature_table.regions import Cutout, FeatureSets
from texgauge.io.discovery import Entry, mask_of, natural
from texgauge.io.image import LoadedImage, VoxelSize
from texgauge.io.loader import Page, load_pieces
from texgauge.io.masks.regions import Region
from texgauge.io.tables import Columns, declared_columns

_OUTLIERS = "outlier_share"


class _PlaceCells(TypedDict):
    file: str
    page: int | None
    region: str | None
    region_class: str | None
    series: str | None
    time: int | None
    slice: int | None
    status: Literal["ok", "empty_region", Failure]
    message: str | None


class _ImageCells(TypedDict):
    channel: str | None
    mask: str | None
    pixels: int | None
    row_spacing: float | None
    col_spacing: float | None
    slice_spacing: float | None
    enlargement: float | None
    first_page: int | None
    settings: str
    version: str


class FeatureRow(_PlaceCells, _ImageCells):
    """A row of `feature_files`: a plain dict, whose keys and statuses a type checker knows.

    The features and a manifest's own columns are in the dict too, but are not declared here. The
    manual's page on features describes each.

    Examples
    --------
    >>> import texgauge as tg
    >>> def is_measured(row: tg.FeatureRow) -> bool:
    ...     return row["status"] == "ok"
    """


@dataclass(frozen=True, kw_only=True)
class FeatureJob(RegionJob):
    VALUES_SINCE = "0.3.0"

    features: FeatureSets
    stability: bool = False
    #: The settings that change a value, as flags, so that `groups` can refuse to mix them.
    flags: str = ""

    @property
    def mask_options(self) -> list[str]:
        return super().mask_options + ["stability"] * bool(self.stability)

    @cached_property
    def columns(self) -> Columns:
        return self.with_columns(())

    def with_columns(self, others: Iterable[str]) -> Columns:
        """Which channels there are shows only as the files are read."""
        suffixes = [name.removeprefix(_OUTLIERS) for name in others if name.startswith(_OUTLIERS)]
        suffixes.sort(key=lambda suffix: (natural(suffix), suffix))
        return (
            declared_columns(_PlaceCells)
            | dict.fromkeys(self.carried.values(), str)
            | dict.fromkeys(self.features.names(suffixes), float)
            | {_OUTLIERS + suffix: float for suffix in suffixes}
            | declared_columns(_ImageCells)
        )

    @property
    def settings(self) -> Mapping[str, Any]:
        return asdict(self) | {"carried": None}

    def process(self, entry: Entry, page: Page) -> PageRows:
        pieces = load_pieces(page, mask_of(entry), self.loading, crop=not self.stability)
        rows, sums = zip(*(self._of_piece(entry, page, images) for images in pieces), strict=True)
        return PageRows([*chain(*rows)], [*chain(*sums)])

    def _of_piece(
        self, entry: Entry, page: Page, images: Sequence[LoadedImage]
    ) -> tuple[list[Row], list[Row]]:
        first, several = images[0], len(images) > 1
        suffixes = [f"_{image.channel}" * several for image in images]
        names, sizes = self.features.names(suffixes), first.resampled_sizes(page.sizes)
        shared = self._cells(entry, page) | resampling_cells(page, first)
        shared["channel"] = None if several else first.channel

        count, regions = first.regions.split()
        rows, versions = [], []
        for number, region in enumerate(regions):
            row = shared | {"region": region.name, "region_class": region.category}
            rows.append(row)
            if region.problem is not None:
                row |= {"status": "bad_mask", "message": region.problem}
                continue
            cutouts = [Cutout.of(image, region) for image in images]
            if not any(cutouts):
                row |= {"status": "empty_region", "message": "the region is empty; check the mask"}
                continue
            with progress.step(number, count):
                values, reasons = self.features.measure(images, cutouts, sizes)
                if self.stability and region.inside is not None:
                    versions.append([values, *self._versions(images, region, sizes, len(names))])
            row |= zip(names, [x if x == x else None for x in values.tolist()], strict=True)
            remarks = [reasons, region.note, *remarks_on(page, first)]
            for suffix, image, cutout in zip(suffixes, images, cutouts, strict=True):
                outliers = cutout and _scaling_outliers(cutout)
                row[_OUTLIERS + suffix] = outliers.share if outliers else 0.0
                if outliers:
                    remarks.append(f"in {image.channel}, " * several + outliers.remark)
            pixels = max(np.count_nonzero(cutout.inside) for cutout in cutouts if cutout)
            message = "; ".join(filter(None, remarks)) or None
            row |= {"status": "ok", "pixels": int(pixels), "message": message}
        return rows, stability.sums_of(names, np.array(versions)) if versions else []

    def failed(self, entry: Entry, page: Page | None, status: Failure, message: str) -> PageRows:
        return PageRows([self._cells(entry, page) | {"status": status, "message": message}])

    def _cells(self, entry: Entry, page: Page | None) -> Row:
        return self.page_cells(entry, page) | {"settings": self.flags}

    def _versions(
        self, images: Sequence[LoadedImage], region: Region, sizes: VoxelSize, width: int
    ) -> Iterable[Array]:
        first = images[0]
        for version in stability.perturbed(
            region, first.resampled if first.on_grid else first.shape
        ):
            cutouts = [Cutout.of(image, version) for image in images]
            if any(cutouts):
                yield self.features.measure(images, cutouts, sizes)[0]
            else:
                yield np.full(width, np.nan)


def _scaling_outliers(cutout: Cutout) -> Outliers | None:
    values = cutout.values[cutout.inside]
    outliers = find_outliers(values, np.array([values.min(), values.max()]), 0, 1)
    return outliers if outliers and (outliers.set_range or outliers.set_deviation) else None
