"""One result for a region from those of its equal patches.

Every measure at every scale, for one region of a page.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from texgauge.core import progress
from texgauge.core.regions import bounding_box, occupied_lines, patch_boxes
from texgauge.core.types import Array, Box, Row
from texgauge.entropy import kernels
from texgauge.entropy.base import Measure
from texgauge.entropy.image import Field
from texgauge.entropy.multiscale import by_scale
from texgauge.entropy.result import Result
from texgauge.entropy.subsample import shuffle, with_control
from texgauge.io.areas import Areas
from texgauge.io.masks.regions import Region


def mean_result(results: Sequence[Result]) -> Result:
    """The mean over the patches that have a value; its details count them."""
    defined = [result for result in results if not math.isnan(result.value)]
    counts = {"patches": len(results), "undefined_patches": len(results) - len(defined)}
    if not defined:
        return replace(results[0], details={**results[0].details, **counts})
    details = {}
    for name, first in defined[0].details.items():
        known = [value for r in defined if not math.isnan(value := r.details[name])]
        total = sum(known) if known else math.nan
        details[name] = total if isinstance(first, int) else total / max(len(known), 1)
    messages = dict.fromkeys(result.message for result in results if result.message)
    lead = [f"{counts['undefined_patches']} of {len(results)} patches have no value"]
    return Result(
        value=math.fsum(result.value for result in defined) / len(defined),
        status="estimated" if any(r.status == "estimated" for r in defined) else "ok",
        error=math.fsum(result.error for result in defined) / len(defined),
        windows=defined[0].windows,
        levels_used=round(sum(result.levels_used for result in defined) / len(defined)),
        message="; ".join([*lead[: counts["undefined_patches"]], *messages]),
        details=details | counts,
    )


@dataclass(frozen=True)
class RegionMeasures:
    """The settings that apply within a region."""

    measures: Mapping[str, Measure]
    scales: int
    refined: bool
    patch: int | None
    shuffled: bool

    def whole(self, areas: Areas) -> Field | None:
        """All the regions as one field, whose range and deviation each of them then takes."""
        field = self._any_measure.prepared(areas.pixels, _for(areas.pixels, areas.together()))
        return field and field.pinned()

    def measured(
        self, areas: Areas, region: Region, whole: Field | None
    ) -> tuple[Row, dict[str, list[Result]]]:
        """The cells that describe the region, and each measure's result at each scale."""
        values, inside = areas.pixels[_spatial(region.box)], region.inside
        shape = values.shape[-len(region.box) :]
        area = math.prod(shape) if inside is None else int(np.count_nonzero(inside))
        box: Any = None
        if inside is not None and area:
            scattered = self.scales == 1 and not self.patch and inside.size > 8 * area
            if scattered and inside.ndim == 2:
                box = occupied_lines(inside, self._any_measure.delay)
            else:
                box = bounding_box(inside)
            values, inside = values[_spatial(box)], np.ascontiguousarray(inside[box])
        if whole is None:
            field = self._any_measure.prepared(values, _for(values, inside))
        else:
            field = whole.part(_spatial(_within(region.box, box)), _for(values, inside))
        cells: Row = {"largest_square": min(shape[-2:]) if inside is None else _square(inside)}
        if not (self.patch and field):
            return cells | {"measured_share": area / areas.size}, self._results(field)
        boxes = _patch_boxes(np.ones(shape, bool) if inside is None else inside, self.patch)
        found = []
        for index, part in enumerate(self._patches(values, boxes, field, whole is not None)):
            with progress.step(index, len(boxes)):
                found.append(self._results(part))
        message = f"no patch of {self.patch} × {self.patch} fits; use a smaller patch"
        nothing = [Result(math.nan, "too_small", message=message)] * self.scales
        results = {
            name: [*map(mean_result, zip(*(own[name] for own in found), strict=True))] or nothing
            for name in self.measures
        }
        return cells | {"measured_share": len(boxes) * self.patch**2 / areas.size}, results

    def _results(self, field: Field | None) -> dict[str, list[Result]]:
        control, found = shuffle(field) if self.shuffled else None, {}
        for number, (name, measure) in enumerate(self.measures.items()):
            with progress.step(number, len(self.measures)):
                found[name] = by_scale(measure, field, self.scales, self.refined)
                if control:
                    controls = by_scale(measure, control, self.scales, self.refined)
                    found[name] = [*map(with_control, found[name], controls)]
        return found

    def _patches(
        self, values: Array, boxes: list[Box], field: Field, keep_range: bool
    ) -> Iterator[Field | None]:
        """A patch may be too small to tell its stray pixels, so it takes those of the region."""
        kept = (field.clean or field).inside
        for box in map(_spatial, boxes):
            if keep_range:
                yield field.part(box)
            else:
                strays = None if kept is None else ~kept[box]
                yield self._any_measure.prepared(values[box], None, strays)

    @property
    def _any_measure(self) -> Measure:
        """For the settings that all measures share."""
        return next(iter(self.measures.values()))


def _spatial(box: Any) -> Any:
    """An index that takes all joined channels too."""
    return ..., *box


def _for(values: Array, inside: Array | None) -> Array | None:
    """A region, for each of the joined channels too."""
    return (
        inside
        if inside is None or inside.ndim == values.ndim
        else np.broadcast_to(inside, values.shape)
    )


def _square(inside: Array) -> int:
    """The side of the largest square within any slice."""
    return max(map(kernels.grid.largest_square, inside if inside.ndim > 2 else [inside]), default=0)


def _patch_boxes(inside: Array, side: int) -> list[Box]:
    if inside.ndim == 2:
        return patch_boxes(inside, side)
    return [
        (slice(at, at + 1), *box) for at, own in enumerate(inside) for box in patch_boxes(own, side)
    ]


def _within(outer: Box, inner: Any) -> tuple[Any, ...]:
    """One index for ``image[outer][inner]``, where `inner` is slices or open index arrays."""
    if inner is None:
        return outer
    starts = [part.start or 0 for part in outer]
    return tuple(
        slice(start + part.start, start + part.stop) if isinstance(part, slice) else start + part
        for start, part in zip(starts, inner, strict=True)
    )
