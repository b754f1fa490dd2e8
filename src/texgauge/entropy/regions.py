"""Measure one region of a page: every measure at every scale, whole or in equal patches."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texgauge.core import progress
from texgauge.core.regions import bounding_box, occupied_lines, patch_boxes
from texgauge.core.types import Array, Box, Row
from texgauge.entropy import kernels
from texgauge.entropy.base import Measure
from texgauge.entropy.image import PreparedImage
from texgauge.entropy.multiscale import by_scale
from texgauge.entropy.result import Result
from texgauge.entropy.subsample import shuffle, with_control
from texgauge.io.image import LoadedImage
from texgauge.io.masks.regions import Region

#: Fewer regions than this are not worth compiling a kernel that measures them together.
_MANY_REGIONS = 16
#: A region whose box has more pixels is measured on its own.
_SMALL_BOX = 4096


@dataclass(frozen=True)
class RegionMeasures:
    """The measures, and the settings that apply within a region."""

    measures: Mapping[str, Measure]
    scales: int
    refined: bool
    patch: int | None
    shuffled: bool

    def whole(self, loaded: LoadedImage) -> PreparedImage | None:
        """Prepare all the regions as one image, whose range and deviation each then takes."""
        image = self._any_measure.prepare(
            loaded.pixels, _broadcast_mask(loaded.pixels, loaded.union_mask())
        )
        return image and image.with_fixed_moments()

    def each_measured(
        self,
        loaded: LoadedImage,
        count: int,
        regions: Iterator[Region],
        whole: PreparedImage | None,
    ) -> Iterator[tuple[Region, Row, dict[str, list[Result]]]]:
        """Yield each of `count` regions with what `measured` returns; with nothing if it is faulty.

        Many small regions are first offered to the measures together.
        """
        is_plain = self.scales == 1 and not (self.patch or self.shuffled or whole)
        offer = is_plain and count >= _MANY_REGIONS and loaded.pixels.ndim == 2
        done = 0
        while batch := _next_batch(regions):
            quick = self._quick_results(loaded, batch) if offer else {}
            for index, region in enumerate(batch):
                if index in quick and region.inside is not None:
                    area = int(np.count_nonzero(region.inside))
                    cells: Row = {"largest_square": _largest_square(region.inside)}
                    yield region, cells | {"measured_share": area / loaded.size}, quick[index]
                elif region.problem is not None:
                    yield region, {}, {}
                else:
                    with progress.step(done + index, count):
                        measured = self.measured(loaded, region, whole)
                    yield region, *measured
            done += len(batch)
            progress.report(done / count)

    def _quick_results(
        self, loaded: LoadedImage, regions: Sequence[Region]
    ) -> dict[int, dict[str, list[Result]]]:
        """Return, by their index, the results of the small regions that all measures can give."""
        small = {
            index: (loaded.pixels[region.box], region.inside)
            for index, region in enumerate(regions)
            if region.inside is not None and 0 < region.inside.size <= _SMALL_BOX
        }
        found: dict[int, dict[str, list[Result]]] = {index: {} for index in small}
        for name, measure in self.measures.items():
            if found:
                with progress.listening(None):
                    results = measure.quick_regions([small[index] for index in found])
                pairs = zip(found, results, strict=True)
                found = {index: found[index] | {name: [r]} for index, r in pairs if r is not None}
        return found

    def measured(
        self, loaded: LoadedImage, region: Region, whole: PreparedImage | None
    ) -> tuple[Row, dict[str, list[Result]]]:
        """Return the region's table cells, and each measure's result at each scale."""
        values, inside = loaded.pixels[_with_channels(region.box)], region.inside
        shape = values.shape[-len(region.box) :]
        area = math.prod(shape) if inside is None else int(np.count_nonzero(inside))
        box: Any = None
        if inside is not None and area:
            # A sparse region keeps only the rows and columns that it needs.
            scattered = self.scales == 1 and not self.patch and inside.size > 8 * area
            if scattered and inside.ndim == 2:
                box = occupied_lines(inside, self._any_measure.delay)
            else:
                box = bounding_box(inside)
            values, inside = values[_with_channels(box)], np.ascontiguousarray(inside[box])
        if whole is None:
            image = self._any_measure.prepare(values, _broadcast_mask(values, inside))
        else:
            image = whole.crop(
                _with_channels(_compose(region.box, box)), _broadcast_mask(values, inside)
            )
        cells: Row = {
            "largest_square": min(shape[-2:]) if inside is None else _largest_square(inside)
        }
        if self.patch and image:
            boxes = _patch_boxes(np.ones(shape, bool) if inside is None else inside, self.patch)
            area = len(boxes) * self.patch**2
            patches = self._patches(values, boxes, image, whole is not None)
            results = self._mean_results(patches, len(boxes))
        else:
            results = self._results(image)
        if image:
            for name, measure in self.measures.items():
                results[name] = [measure.with_outliers(r, whole or image) for r in results[name]]
        return cells | {"measured_share": area / loaded.size}, results

    def _mean_results(
        self, patches: Iterable[PreparedImage | None], count: int
    ) -> dict[str, list[Result]]:
        if not count:
            message = f"no patch of {self.patch} × {self.patch} fits; use a smaller patch"
            too_small = Result(math.nan, "too_small", message=message)
            return {name: [too_small] * self.scales for name in self.measures}
        by_patch = []
        for index, patch in enumerate(patches):
            with progress.step(index, count):
                by_patch.append(self._results(patch))
        means = {}
        for name in self.measures:
            per_scale = zip(*(results[name] for results in by_patch), strict=True)
            means[name] = [*map(mean_result, per_scale)]
        return means

    def _results(self, image: PreparedImage | None) -> dict[str, list[Result]]:
        control = shuffle(image) if self.shuffled else None
        results = {}
        for number, (name, measure) in enumerate(self.measures.items()):
            with progress.step(number, len(self.measures)):
                results[name] = by_scale(measure, image, self.scales, self.refined)
                if control:
                    controls = by_scale(measure, control, self.scales, self.refined)
                    results[name] = [*map(with_control, results[name], controls)]
        return results

    def _patches(
        self, values: Array, boxes: list[Box], image: PreparedImage, keep_range: bool
    ) -> Iterator[PreparedImage | None]:
        """Prepare each patch with the region's stray pixels; it may be too small to tell any."""
        kept = (image.clean or image).inside
        for box in map(_with_channels, boxes):
            if keep_range:
                yield image.crop(box)
            else:
                strays = None if kept is None else ~kept[box]
                yield self._any_measure.prepare(values[box], None, strays)

    @property
    def _any_measure(self) -> Measure:
        """One of the measures, for the settings that all of them share."""
        return next(iter(self.measures.values()))


def _next_batch(regions: Iterator[Region]) -> list[Region]:
    """Take regions until their masks fill about a megabyte."""
    batch, size = [], 0
    for region in regions:
        batch.append(region)
        size += 1 if region.inside is None else region.inside.size
        if size > 1 << 20:
            break
    return batch


def mean_result(results: Sequence[Result]) -> Result:
    """Return the mean over the patches that have a value. Its details count the patches."""
    defined = [result for result in results if not math.isnan(result.value)]
    n_undefined = len(results) - len(defined)
    counts = {"patches": len(results), "undefined_patches": n_undefined}
    if not defined:
        return replace(results[0], details={**results[0].details, **counts})
    details = {}
    for name, example in defined[0].details.items():  # counts are added, and the others averaged
        known = [result.details[name] for result in defined if not math.isnan(result.details[name])]
        total = sum(known) if known else math.nan
        details[name] = total if isinstance(example, int) else total / max(len(known), 1)
    messages = [f"{n_undefined} of {len(results)} patches have no value"] if n_undefined else []
    messages += dict.fromkeys(result.message for result in results if result.message)
    return Result(
        value=math.fsum(result.value for result in defined) / len(defined),
        status="estimated" if any(result.status == "estimated" for result in defined) else "ok",
        error=math.fsum(result.error for result in defined) / len(defined),
        windows=defined[0].windows,
        levels_used=round(sum(result.levels_used for result in defined) / len(defined)),
        message="; ".join(messages),
        details=details | counts,
    )


def _with_channels(box: Any) -> Any:
    """Extend a spatial index so that it takes all joined channels too."""
    return ..., *box


def _broadcast_mask(values: Array, inside: Array | None) -> Array | None:
    """Repeat a region for each of the joined channels."""
    if inside is None or inside.ndim == values.ndim:
        return inside
    return np.broadcast_to(inside, values.shape)


def _largest_square(inside: Array) -> int:
    """Return the side of the largest square that lies in the region within one slice."""
    return max(
        map(kernels.pixels.largest_square, inside if inside.ndim > 2 else [inside]), default=0
    )


def _patch_boxes(inside: Array, side: int) -> list[Box]:
    if inside.ndim == 2:
        return patch_boxes(inside, side)
    return [
        (slice(at, at + 1), *box)
        for at, plane in enumerate(inside)
        for box in patch_boxes(plane, side)
    ]


def _compose(outer: Box, inner: Any) -> tuple[Any, ...]:
    """Return one index for ``image[outer][inner]``. `inner` is slices or open index arrays."""
    if inner is None:
        return outer
    starts = [part.start or 0 for part in outer]
    return tuple(
        slice(start + part.start, start + part.stop) if isinstance(part, slice) else start + part
        for start, part in zip(starts, inner, strict=True)
    )
