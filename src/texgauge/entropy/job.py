"""Files to rows: one for each channel, region, measure and scale of a page."""

import math
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace
from functools import cached_property, partial
from typing import Any, Self

from texgauge.batch.pages import FAILURES
from texgauge.batch.study import Job
from texgauge.core import progress
from texgauge.core.text import as_flags, as_read_back
from texgauge.core.types import PathName, Row
from texgauge.core.validation import as_flag, as_int, as_real
from texgauge.entropy.base import Measure
from texgauge.entropy.multiscale import check_scales
from texgauge.entropy.regions import RegionMeasures
from texgauge.entropy.registry import MEASURES, configured_all, option_kinds
from texgauge.entropy.result import Result
from texgauge.entropy.subsample import CONTROLS
from texgauge.entropy.templates import spans_slices
from texgauge.io.areas import Areas, resampled_shape
from texgauge.io.channels import JOINT, View, as_channel, chosen_pages, whereabouts
from texgauge.io.discovery import Entry, mask_of
from texgauge.io.files import ImageFile
from texgauge.io.loader import Page
from texgauge.io.masks.regions import Regions, read_regions
from texgauge.io.stacks import Stack, stacks_of
from texgauge.io.tables import Columns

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
    "series": str,
    "time": int,
    "slice": int,
    "measured_share": float,
    **dict.fromkeys(CONTROLS, float),
}
_PAGE_COLUMNS = {
    "range_low": float,
    "range_high": float,
    "gray_step": float,
    "gray_steps": float,
    "source_levels": float,
    "bulk_share": float,
    "strays": int,
    "stray_shift": float,
    "largest_square": int,
    "patches": int,
    "undefined_patches": int,
    "row_spacing": float,
    "col_spacing": float,
    "slice_spacing": float,
    "first_page": int,
    "source": str,
    "flags": str,
}
_JOB_COLUMNS = {
    "channel": str,
    "mask": str,
    "invert_mask": bool,
    "resample_mask": bool,
    "patch": int,
    "erode": int,
    "spacing": float,
    "keep_range": bool,
    "refined": bool,
    "volume": bool,
}


@dataclass(frozen=True, kw_only=True)
class EntropyJob(Job):
    """See `measure_files` for the settings."""

    measures: Mapping[str, Measure]
    scales: int = 1
    refined: bool = False
    channel: str | None = None
    mask: PathName | None = None
    masks: PathName | None = None
    manifest: PathName | None = None
    labels: bool = False
    invert_mask: bool = False
    resample_mask: bool = False
    patch: int | None = None
    erode: int = 0
    spacing: float | None = None
    keep_range: bool = False
    volume: bool = False
    shuffled: bool = False
    #: The same settings on the command line, so that `groups` can say how to measure again.
    flags: str = ""

    @classmethod
    def of(cls, measure: str | Iterable[str], **options: Any) -> Self:
        """The job for these measures, from its own options and theirs."""
        own = {f.name: options.pop(f.name) for f in fields(cls) if f.name in options}
        measures = configured_all(measure, options)
        typed = {
            f.name: own[f.name] for f in fields(cls) if own.get(f.name) not in (None, f.default)
        }
        for each in measures.values():
            typed |= {
                f.name: v
                for f in fields(each)
                if (v := getattr(each, f.name)) != f.default and f.name in options
            }
        if any(len(each.m) == 3 for each in measures.values()):  # three sides declare a volume
            own["volume"] = True
        elif own.get("volume"):
            measures = {name: each.on_volumes() for name, each in measures.items()}
        own["flags"] = as_flags({"measure": ",".join(measures), **typed})
        own |= {n: os.path.abspath(own[n]) for n in ("mask", "masks", "manifest") if own.get(n)}
        own["channel"] = as_channel(own.get("channel"))
        return cls(measures=measures, **own)

    def __post_init__(self) -> None:
        for measure in self.measures.values():
            check_scales(measure, self.scales, self.refined)
        as_int(self.erode, "erode", 0)
        for name in ("volume", "shuffled"):
            as_flag(getattr(self, name), name)
        if self.patch and self._cubes:
            raise ValueError("patches are flat; for templates that span slices, use templates=N")
        if self.patch is not None:
            as_int(self.patch, "patch", 2)
        if self.spacing is not None:
            as_real(self.spacing, "spacing", 0, strict=True)
        for name in ("labels", "invert_mask", "resample_mask"):
            if as_flag(getattr(self, name), name) and not (
                self.mask or self.masks or self.manifest
            ):
                raise ValueError(f"{name} needs masks; give mask, masks or manifest")
        if self.labels and self.invert_mask:
            raise ValueError("what is outside a mask has no labels; choose labels or invert_mask")

    @cached_property
    def columns(self) -> Columns:
        reported = {name: kind for m in MEASURES.values() for name, kind in m.reports.items()}
        options = {_column(n): str if kind is tuple else kind for n, kind in option_kinds().items()}
        return _RESULT_COLUMNS | options | _JOB_COLUMNS | reported | _PAGE_COLUMNS

    @property
    def settings(self) -> Mapping[str, Any]:
        return {**asdict(self), "flags": None, "order": list(self.measures)}

    def mask_cell(self, entry: Entry) -> str | None:
        if entry.mask is None:
            return None
        start = os.path.dirname(self.manifest or entry.mask)
        return as_read_back(entry.mask.removeprefix(os.path.join(start, "")))

    @property
    def reads_stacks(self) -> bool:
        return self.volume or self.channel == JOINT

    def pages(self, file: ImageFile) -> Sequence[int]:
        return [*self._stacks(file)] if self.reads_stacks else chosen_pages(file, self.channel)

    def page_of(self, row: Row) -> int:
        return int(row["first_page" if row["page"] is None else "page"])

    def areas(self, entry: Entry, page: Page) -> Iterator[tuple[View, Areas]]:
        """Each chosen channel of a page, or of the stack that it begins, with its regions."""
        mask = mask_of(entry)
        options = {
            "labels": self.labels,
            "invert": self.invert_mask,
            "resample": self.resample_mask,
        }
        if not self.reads_stacks:
            views, regions = list(page.views(self.channel)), page.regions(mask, **options)
            resampled = resampled_shape(page.shape, page.sizes[1:], self.spacing, False)
            yield from (
                (v, Areas(v.image, regions, page.shape, resampled, self.erode)) for v in views
            )
            return
        assert page.file is not None
        # A copy, so that the pixels which it caches are freed with it.
        stack = replace(self._stacks(page.file)[page.number])
        stack.check()
        resampled = resampled_shape(stack.shape, page.sizes, self.spacing, self._cubes)
        regions = (
            read_regions(mask, page.shape, page.file, stack.pages[0], **options)
            if mask
            else Regions()
        )
        # Only what the regions cover is read, unless all of it decides the grid to resample to.
        box = regions.box if mask and resampled == stack.shape else (slice(None),) * 3
        corner = tuple(part.start or 0 for part in box)
        for view in stack.views(box):
            yield view, Areas(view.image, regions, stack.shape, resampled, self.erode, corner)

    def _stacks(self, file: ImageFile) -> dict[int, Stack]:
        return file.once(
            (self.channel, self.volume), partial(stacks_of, file, self.channel, self.volume)
        )

    @property
    def _cubes(self) -> bool:
        return any(spans_slices(measure.m) for measure in self.measures.values())

    def answer(self, entry: Entry, page: Page) -> list[Row]:
        rows, picture, channels = [], page.picture, list(self.areas(entry, page))
        excluded = picture.excluded is not None and picture.excluded.any()
        notes = [f"{picture.exclusion} is left out"] * bool(excluded)
        for at, (view, areas) in enumerate(channels):
            measures = self.measures
            if view.channel == JOINT:
                measures = {name: own.joined(len(view.image)) for name, own in measures.items()}
            within = RegionMeasures(measures, self.scales, self.refined, self.patch, self.shuffled)
            shared = self._page_cells(entry, page) | {"channel": view.channel}
            whole = within.whole(areas) if self.keep_range else None
            count, regions = areas.each()
            for index, region in enumerate(regions):
                with progress.step(at * count + index, len(channels) * count):
                    sizes, found = within.measured(areas, region, whole)
                cells = shared | sizes | {"region": region.name}
                remarks = [region.note, view.note, *notes]
                rows += [
                    self._row(name, scale, result, remarks) | cells
                    for name, results in found.items()
                    for scale, result in enumerate(results, 1)
                ]
        return rows

    def failed(self, entry: Entry, page: Page | None, status: str, message: str) -> list[Row]:
        result, cells = Result(math.nan, status, message=message), self._page_cells(entry, page)
        scales = range(1, self.scales + 1)
        return [
            self._row(name, scale, result) | cells for name in self.measures for scale in scales
        ]

    def _page_cells(self, entry: Entry, page: Page | None) -> Row:
        cells: Row = {"mask": self.mask_cell(entry), "source": entry.source, "flags": self.flags}
        if page is None or page.file is None:
            return cells
        between, *within = page.sizes
        if self.spacing and all(within):
            within = [self.spacing] * 2
            between = max(between, self.spacing) if between and self.volume else between
        cells |= {"slice_spacing": between, "row_spacing": within[0], "col_spacing": within[1]}
        cells |= whereabouts(page.file, page.number)
        return cells | (
            {"page": None, "slice": None, "first_page": page.number} if self.volume else {}
        )

    @cached_property
    def _setting_cells(self) -> dict[str, Row]:
        own = {name: getattr(self, name) for name in _JOB_COLUMNS if name != "mask"}
        own["channel"] = self.channel or "gray"
        cells = {
            name: own | {_column(key): _cell(key, value) for key, value in asdict(measure).items()}
            for name, measure in self.measures.items()
        }
        for row in cells.values():
            if row.get("tolerance") is not None:  # it takes the place of r
                row["r"] = None
        return cells

    def _row(self, name: str, scale: int, result: Result, remarks: Sequence[str] = ()) -> Row:
        measured = result.status not in FAILURES
        cells = {
            "measure": name,
            "scale": scale,
            "value": result.value,
            "error": result.error,
            "status": result.status,
            "windows": result.windows if measured else None,
            "levels_used": result.levels_used if measured else None,
            "message": "; ".join(filter(None, [result.message, *remarks])) or None,
            **result.details,
        }
        return self._setting_cells[name] | {k: v for k, v in cells.items() if v == v}


def _column(option: str) -> str:
    """The column ``error`` holds the bound that was reached, not the one that was asked for."""
    return "error_target" if option == "error" else option


def _cell(option: str, value: Any) -> Any:
    if isinstance(value, tuple):
        return "x".join(map(str, value)) if option == "m" else "[{}, {}]".format(*value)
    return value
