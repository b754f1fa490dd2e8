"""The rows of an entropy table: one for each region, measure and scale of a page."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from texgauge.core import progress
from texgauge.core.channels import CHANNELS, channel_of
from texgauge.core.checks import as_int, as_real, one_of
from texgauge.core.regions import area_means, bounding_box, eroded, patch_boxes
from texgauge.core.types import Array, Box, PathName, Row
from texgauge.entropy.base import Measure
from texgauge.entropy.field import Field, derive
from texgauge.entropy.multiscale import by_scale, check_scales
from texgauge.entropy.patches import mean_result
from texgauge.entropy.preparing import as_image, prepare
from texgauge.entropy.registry import MEASURES, option_kinds
from texgauge.entropy.result import Result
from texgauge.io.finding import Entry
from texgauge.io.masks.reading import Region, find_mask, mask_files, read_regions
from texgauge.io.picture import Picture
from texgauge.io.tables.rows import Columns

_RESULT_COLUMNS = {
    "region": str,
    "measure": str,
    "scale": int,
    "value": float,
    "dequantized": float,
    "error": float,
    "status": str,
    "windows": int,
    "levels_used": int,
    "message": str,
}
_PAGE_COLUMNS = {
    "range_low": float,
    "range_high": float,
    "gray_step": float,
    "patches": int,
    "undefined_patches": int,
    "row_spacing": float,
    "col_spacing": float,
}
_JOB_COLUMNS = {
    "channel": str,
    "mask": str,
    "patch": int,
    "erode": int,
    "spacing": float,
    "keep_range": bool,
    "refined": bool,
}


@dataclass(frozen=True, kw_only=True)
class EntropyJob:
    """See `measure_files` for the settings."""

    measures: Mapping[str, Measure]
    scales: int = 1
    refined: bool = False
    channel: str = "gray"
    mask: PathName | None = None
    masks: PathName | None = None
    labels: bool = False
    patch: int | None = None
    erode: int = 0
    spacing: float | None = None
    keep_range: bool = False

    def __post_init__(self) -> None:
        for measure in self.measures.values():
            check_scales(measure, self.scales, self.refined)
        one_of(self.channel, "channel", CHANNELS)
        as_int(self.erode, "erode", 0)
        if self.patch is not None:
            as_int(self.patch, "patch", 2)
        if self.spacing is not None:
            as_real(self.spacing, "spacing", 0, strict=True)
        if self.mask and self.masks:
            raise ValueError("mask is one file for all images and masks a folder; choose one")
        if self.labels and not (self.mask or self.masks):
            raise ValueError("labels needs the label images; give mask or masks")

    @cached_property
    def columns(self) -> Columns:
        reported = {name: kind for m in MEASURES.values() for name, kind in m.reports.items()}
        options = {_column(n): str if kind is tuple else kind for n, kind in option_kinds().items()}
        return _RESULT_COLUMNS | options | _JOB_COLUMNS | reported | _PAGE_COLUMNS

    @property
    def settings(self) -> Mapping[str, Any]:
        return {**asdict(self), "order": list(self.measures)}

    def companions(self, entry: Entry) -> Iterable[PathName]:
        if self.masks:
            return mask_files(self.masks, entry.relative)
        return [self.mask] if self.mask else []

    def rows(self, entry: Entry, picture: Picture, page: int, pages: int) -> list[Row]:
        pixels, inside = as_image(channel_of(picture.image, self.channel), None)
        spacing = (self.spacing, self.spacing) if self.spacing else picture.spacing
        shared: Row = dict(zip(("row_spacing", "col_spacing"), spacing or (), strict=False))
        notes = ["color converted to gray"] * (picture.pixels.ndim == 3 and self.channel == "gray")
        regions = [Region(None)]
        try:
            if path := find_mask(self.masks, entry.relative) if self.masks else self.mask:
                shared["mask"] = os.path.basename(path)
                regions = list(read_regions(path, picture, page, pages, labels=self.labels))
        except (OSError, ValueError) as error:
            return [row | shared for row in self.failed(str(error), "bad_mask")]
        regions = [_within(region, inside) for region in regions]
        if self.spacing:
            pixels, regions = _resampled(pixels, regions, picture.spacing, self.spacing)
        regions = [self._trimmed(region, pixels.shape) for region in regions]
        whole = self._whole(pixels, regions) if self.keep_range else None
        rows = []
        for index, region in enumerate(regions):
            with progress.step(index, len(regions)):
                for name, results in self._measured(pixels, region, whole):
                    for scale, result in enumerate(results, 1):
                        message = "; ".join(filter(None, [result.message, region.note, *notes]))
                        row = self._row(name, scale, replace(result, message=message))
                        rows.append(row | shared | {"region": region.name})
        return rows

    def failed(self, message: str, status: str = "unreadable") -> list[Row]:
        result = Result(math.nan, status, message=message)
        scales = range(1, self.scales + 1)
        return [self._row(name, scale, result) for name in self.measures for scale in scales]

    def _trimmed(self, region: Region, shape: tuple[int, ...]) -> Region:
        inside = region.inside
        if inside is None and (self.erode or self.patch):
            inside = np.ones(shape, bool)
        if inside is not None and self.erode:
            inside = eroded(inside, self.erode)
        return region._replace(inside=inside)

    def _whole(self, pixels: Array, regions: list[Region]) -> Field | None:
        """All the regions as one field, whose range and deviation each of them then takes."""
        inside = np.zeros(pixels.shape, bool)
        for region in regions:
            inside[region.box] |= True if region.inside is None else region.inside
        field = prepare(pixels, inside, self._any_measure.value_range)
        return field and field.pinned()

    def _measured(
        self, pixels: Array, region: Region, whole: Field | None
    ) -> Iterator[tuple[str, list[Result]]]:
        inside = region.inside
        parts: list[tuple[Box, Array | None]] = [(Region(None).box, inside)]
        if inside is not None and inside.any():
            box = bounding_box(inside)
            parts = [(box, inside[box])]
            if self.patch:
                parts = [(box, None) for box in patch_boxes(inside, self.patch)]
        found: dict[str, list[list[Result]]] = {name: [] for name in self.measures}
        for index, (box, part) in enumerate(parts):
            if whole is None:
                field = prepare(pixels[region.box][box], part, self._any_measure.value_range)
            else:
                field = derive(whole.values[region.box][box], part, whole.ruler)
            for number, (name, measure) in enumerate(self.measures.items()):
                with progress.step(index * len(found) + number, len(parts) * len(found)):
                    found[name].append(by_scale(measure, field, self.scales, self.refined))
        for name, results in found.items():
            if not results:
                message = f"no patch of {self.patch} × {self.patch} fits; use a smaller patch"
                yield name, [Result(math.nan, "too_small", message=message)] * self.scales
            elif self.patch and inside is not None and inside.any():
                yield name, [mean_result(patches) for patches in zip(*results, strict=True)]
            else:
                yield name, results[0]

    @property
    def _any_measure(self) -> Measure:
        """For the settings that all measures share."""
        return next(iter(self.measures.values()))

    @cached_property
    def _setting_cells(self) -> dict[str, Row]:
        own = {name: getattr(self, name) for name in _JOB_COLUMNS if name != "mask"}
        cells = {
            name: own | {_column(key): _cell(key, value) for key, value in asdict(measure).items()}
            for name, measure in self.measures.items()
        }
        for row in cells.values():
            if row.get("tolerance") is not None:  # it takes the place of r
                row["r"] = None
        return cells

    def _row(self, name: str, scale: int, result: Result) -> Row:
        measured = result.status not in ("unreadable", "bad_mask")
        cells = {
            "measure": name,
            "scale": scale,
            "value": result.value,
            "error": result.error,
            "status": result.status,
            "windows": result.windows if measured else None,
            "levels_used": result.levels_used if measured else None,
            "message": result.message or None,
            **result.details,
        }
        return self._setting_cells[name] | {k: v for k, v in cells.items() if v == v}


def _within(region: Region, known: Array | None) -> Region:
    """The region without its transparent and NaN pixels."""
    if known is None:
        return region
    known = known[region.box]
    return region._replace(inside=known if region.inside is None else known & region.inside)


def _resampled(
    pixels: Array, regions: list[Region], spacing: tuple[float, float] | None, wanted: float
) -> tuple[Array, list[Region]]:
    if spacing is None:
        raise ValueError(
            "spacing needs the file's own pixel spacing, which only DICOM and NIfTI give"
        )
    if max(spacing) > 1.01 * wanted:
        raise ValueError(f"its pixels are {max(spacing):g} mm; use a spacing of at least that")
    shape = [
        max(round(side * mm / wanted), 1) for side, mm in zip(pixels.shape, spacing, strict=True)
    ]
    if tuple(shape) == pixels.shape:
        return pixels, regions

    def shrunk(region: Region) -> Region:
        outside = np.ones(pixels.shape, bool)
        outside[region.box] = False if region.inside is None else ~region.inside
        return Region(region.name, inside=area_means(outside, shape) == 0, note=region.note)

    return area_means(np.nan_to_num(pixels), shape), [shrunk(region) for region in regions]


def _column(option: str) -> str:
    """The column ``error`` holds the bound that was reached, not the one that was asked for."""
    return "error_target" if option == "error" else option


def _cell(option: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return "{}x{}".format(*value) if option == "m" else "[{}, {}]".format(*value)
    return value
