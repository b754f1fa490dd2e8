"""The job of ``texgauge entropy``: a row for each channel, region, measure and scale of a page."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from functools import cached_property
from typing import Any, Self, TypedDict

from texgauge.batch.migration import is_read_as_before
from texgauge.batch.region_job import RegionJob, remarks_on, resampling_cells
from texgauge.batch.tables import PageRows
from texgauge.core import progress
from texgauge.core.errors import FAILURES, Failure
from texgauge.core.text import as_flags
from texgauge.core.types import Row
from texgauge.core.validation import as_flag, as_int, as_range
from texgauge.entropy.base import Measure
from texgauge.entropy.multiscale import check_scales
from texgauge.entropy.regions import RegionMeasures
from texgauge.entropy.registry import MEASURES, configured_all, option_kinds
from texgauge.entropy.result import Result, Status
from texgauge.entropy.templates import spans_slices
from texgauge.io.channels import JOINT, as_channel
from texgauge.io.discovery import Entry, mask_of
from texgauge.io.image import LoadedImage
from texgauge.io.loader import LoadOptions, Page, load_channels, load_pieces
from texgauge.io.tables import Columns, declared_columns


class _ResultCells(TypedDict):
    file: str
    page: int | None
    region: str | None
    measure: str
    scale: int
    value: float | None
    dequantized: float | None
    error: float | None
    status: Status
    windows: int | None
    levels_used: int | None
    message: str | None
    region_class: str | None
    series: str | None
    time: int | None
    slice: int | None
    measured_share: float | None
    shuffled: float | None
    shuffled_dequantized: float | None


class _SettingCells(TypedDict):
    channel: str
    mask: str | None
    invert_mask: bool
    resample_mask: bool
    patch: int | None
    erode: int
    spacing: float | None
    keep_values: str | None
    keep_range: bool
    refined: bool
    volume: bool


class _ImageCells(TypedDict):
    range_low: float | None
    range_high: float | None
    gray_step: float | None
    gray_steps: float | None
    source_levels: float | None
    bulk_share: float | None
    outlier_share: float | None
    inlier_low: float | None
    inlier_high: float | None
    enlargement: float | None
    strays: int | None
    stray_shift: float | None
    largest_square: int | None
    patches: int | None
    undefined_patches: int | None
    row_spacing: float | None
    col_spacing: float | None
    slice_spacing: float | None
    first_page: int | None
    source: str | None
    flags: str
    version: str


class EntropyRow(_ResultCells, _SettingCells, _ImageCells):
    """A row of `measure_files`: a plain dict, whose keys and statuses a type checker knows.

    The manual's page on tables describes each column. The settings and the counts that belong to
    one measure, such as ``bins``, and a manifest's own columns are in the dict too, but are not
    declared here.

    Examples
    --------
    >>> import texgauge as tg
    >>> def is_measured(row: tg.EntropyRow) -> bool:
    ...     return row["status"] in ("ok", "estimated")
    """


@dataclass(frozen=True, kw_only=True)
class EntropyJob(RegionJob):
    """The fields, and those of `loading`, are the keywords of `measure_files`."""

    VALUES_SINCE = "0.2.0"

    measures: Mapping[str, Measure]
    scales: int = 1
    refined: bool = False
    patch: int | None = None
    keep_range: bool = False
    shuffled: bool = False
    #: The same settings on the command line, so that `groups` can say how to measure again.
    flags: str = ""

    @classmethod
    def of(cls, measure: str | Iterable[str], options: Mapping[str, Any], **keywords: Any) -> Self:
        """Make the job from the measures' `options` and the other `keywords` of `measure_files`."""
        measures = configured_all(measure, options)
        if keywords.get("keep_values") is not None:
            keywords["keep_values"] = as_range(keywords["keep_values"], "keep_values")
        flags = _as_flags(measures, options, keywords)
        if any(len(chosen.m) == 3 for chosen in measures.values()):  # Three sides mean a volume.
            keywords["volume"] = True
        elif keywords.get("volume"):
            measures = {name: chosen.on_volumes() for name, chosen in measures.items()}
        keywords["channel"] = as_channel(keywords.get("channel"))
        loading = {f.name: keywords.pop(f.name) for f in fields(LoadOptions) if f.name in keywords}
        cubic = any(spans_slices(chosen.m) for chosen in measures.values())
        return cls(
            measures=measures, loading=LoadOptions(**loading, cubic=cubic), flags=flags, **keywords
        )

    def __post_init__(self) -> None:
        super().__post_init__()
        for measure in self.measures.values():
            check_scales(measure, self.scales, self.refined)
        as_flag(self.shuffled, "shuffled")
        if self.patch and self.loading.cubic:
            raise ValueError("patches are flat; for templates that span slices, use templates=N")
        if self.patch is not None:
            as_int(self.patch, "patch", 2)

    @cached_property
    def columns(self) -> Columns:
        options = {_column(n): str if kind is tuple else kind for n, kind in option_kinds().items()}
        reported = {name: kind for m in MEASURES.values() for name, kind in m.reports.items()}
        return (
            declared_columns(_ResultCells)
            | options
            | declared_columns(_SettingCells)
            | reported
            | declared_columns(_ImageCells)
            | dict.fromkeys(self.carried.values(), str)
        )

    @cached_property
    def settings(self) -> Mapping[str, Any]:
        settings = asdict(self) | asdict(self.loading)
        del settings["loading"], settings["cubic"], settings["side_by_side"], settings["carried"]
        for name in ("region", "keep_values"):  # Without them, the hash is that of 0.2.0.
            if not settings[name]:
                del settings[name]
        return settings | {"flags": None, "order": list(self.measures)}

    def keeps_released_rows(self, entry: Entry) -> bool:
        paths = filter(None, (entry.path, entry.mask))
        return not (self.loading.spacing or entry.cells) and all(map(is_read_as_before, paths))

    def process(self, entry: Entry, page: Page) -> PageRows:
        mask = mask_of(entry)
        if self.keep_range:  # The range is that of all regions together.
            return PageRows(self._rows(entry, page, load_channels(page, mask, self.loading)))
        pieces = load_pieces(page, mask, self.loading)
        return PageRows([row for channels in pieces for row in self._rows(entry, page, channels)])

    def _rows(self, entry: Entry, page: Page, channels: Sequence[LoadedImage]) -> list[Row]:
        rows: list[Row] = []
        for index, image in enumerate(channels):
            with progress.step(index, len(channels)):
                rows += self._channel_rows(entry, page, image)
        return rows

    def _channel_rows(self, entry: Entry, page: Page, image: LoadedImage) -> Iterator[Row]:
        measures = self.measures
        if image.channel == JOINT:
            measures = {name: m.joined(len(image.stored)) for name, m in measures.items()}
        measuring = RegionMeasures(measures, self.scales, self.refined, self.patch, self.shuffled)
        whole = measuring.whole(image) if self.keep_range else None
        image_cells = self._page_cells(entry, page) | resampling_cells(page, image)
        image_remarks = remarks_on(page, image)
        for region, sizes, results in measuring.each_measured(
            image, *image.prepared_regions(), whole
        ):
            place = {"channel": image.channel, "region": region.name}
            place["region_class"] = region.category
            if region.problem is not None:
                failed = self.failed(entry, page, "bad_mask", region.problem)
                yield from (row | place for row in failed.rows)
            cells, remarks = image_cells | sizes | place, [region.note, *image_remarks]
            for name, by_scale in results.items():
                for scale, result in enumerate(by_scale, 1):
                    yield self._row(name, scale, result, remarks) | cells

    def failed(self, entry: Entry, page: Page | None, status: Failure, message: str) -> PageRows:
        result, cells = Result(math.nan, status, message=message), self._page_cells(entry, page)
        scales = range(1, self.scales + 1)
        return PageRows(
            [self._row(name, scale, result) | cells for name in self.measures for scale in scales]
        )

    def _page_cells(self, entry: Entry, page: Page | None) -> Row:
        return self.page_cells(entry, page) | {"source": entry.source, "flags": self.flags}

    @cached_property
    def _setting_cells(self) -> dict[str, Row]:
        """For each measure, the cells that are the same in all its rows."""
        shared = {key: _cell(key, self.settings.get(key)) for key in _SettingCells.__annotations__}
        shared["channel"] = self.loading.channel or "gray"
        by_measure = {}
        for name, measure in self.measures.items():
            cells = {_column(key): _cell(key, value) for key, value in asdict(measure).items()}
            if cells.get("tolerance") is not None:  # It takes the place of r.
                cells["r"] = None
            by_measure[name] = shared | cells
        return by_measure

    def _row(self, name: str, scale: int, result: Result, remarks: Sequence[str] = ()) -> Row:
        is_measured = result.status not in FAILURES
        if result.status == "empty_region" and self.loading.keep_values:
            remarks = ["keep_values may have left out all its pixels", *remarks]
        cells = {
            "measure": name,
            "scale": scale,
            "value": result.value,
            "error": result.error,
            "status": result.status,
            "windows": result.windows if is_measured else None,
            "levels_used": result.levels_used if is_measured else None,
            "message": "; ".join(filter(None, [result.message, *remarks])) or None,
            "outlier_share": 0.0 if is_measured else None,
            **result.details,
        }
        without_nan = {column: cell for column, cell in cells.items() if cell == cell}
        return self._setting_cells[name] | without_nan


def _as_flags(
    measures: Mapping[str, Measure], options: Mapping[str, Any], keywords: Mapping[str, Any]
) -> str:
    """Return the flags for the settings that differ from their defaults."""
    defaults = {f.name: f.default for f in (*fields(EntropyJob), *fields(LoadOptions))}
    changed = {
        name: value for name, value in keywords.items() if value not in (None, defaults[name])
    }
    for measure in measures.values():
        for option in fields(measure):
            if option.name in options and getattr(measure, option.name) != option.default:
                changed[option.name] = getattr(measure, option.name)
    return as_flags({"measure": ",".join(measures), **changed})


def _column(option: str) -> str:
    """The column ``error`` holds the bound that was reached, not the one that was asked for."""
    return "error_target" if option == "error" else option


def _cell(option: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return "x".join(map(str, value)) if option == "m" else "[{}, {}]".format(*value)
    return value
