"""Every measure at every scale, for one region of a page."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from texgauge.core import progress
from texgauge.core.regions import bounding_box, occupied_lines, patch_boxes
from texgauge.core.types import Array, Box, Row
from texgauge.entropy import kernels
from texgauge.entropy.areas import Areas
from texgauge.entropy.base import Measure
from texgauge.entropy.field import Field
from texgauge.entropy.multiscale import by_scale
from texgauge.entropy.patches import mean_result
from texgauge.entropy.result import Result
from texgauge.io.masks.regions import EVERYTHING, Region


@dataclass(frozen=True)
class RegionMeasures:
    """The settings that apply within a region."""

    measures: Mapping[str, Measure]
    scales: int
    refined: bool
    patch: int | None

    def whole(self, areas: Areas) -> Field | None:
        """All the regions as one field, whose range and deviation each of them then takes."""
        field = self._any_measure.prepared(areas.pixels, areas.together())
        return field and field.pinned()

    def measured(
        self, pixels: Array, region: Region, whole: Field | None
    ) -> tuple[Row, dict[str, list[Result]]]:
        """The cells that describe the region, and each measure's result at each scale."""
        values, inside = pixels[region.box], region.inside
        area = values.size if inside is None else int(np.count_nonzero(inside))
        box: Any = EVERYTHING
        if inside is not None and area:
            scattered = self.scales == 1 and not self.patch and inside.size > 8 * area
            box = (
                occupied_lines(inside, self._any_measure.delay)
                if scattered
                else bounding_box(inside)
            )
            values, inside = values[box], np.ascontiguousarray(inside[box])
        square = min(values.shape) if inside is None else kernels.grid.largest_square(inside)
        if whole is None:
            field = self._any_measure.prepared(values, inside)
        else:
            field = whole.part(_within(region.box, box), inside)
        fields = (
            self._patches(values, inside, field, whole is not None)
            if self.patch and field
            else [field]
        )
        found: dict[str, list[list[Result]]] = {name: [] for name in self.measures}
        steps = len(found) * (max(area // self.patch**2, 1) if self.patch else 1)
        for index, part in enumerate(fields):
            for number, (name, measure) in enumerate(self.measures.items()):
                with progress.step(index * len(found) + number, steps):
                    found[name].append(by_scale(measure, part, self.scales, self.refined))
        if not (self.patch and field):
            results = {name: own[0] for name, own in found.items()}
        elif count := len(next(iter(found.values()))):
            area = count * self.patch**2
            results = {n: [*map(mean_result, zip(*own, strict=True))] for n, own in found.items()}
        else:
            message = f"no patch of {self.patch} × {self.patch} fits; use a smaller patch"
            nothing = [Result(math.nan, "too_small", message=message)] * self.scales
            area, results = 0, dict.fromkeys(found, nothing)
        return {"measured_share": area / pixels.size, "largest_square": square}, results

    def _patches(
        self, values: Array, inside: Array | None, field: Field, keep_range: bool
    ) -> Iterator[Field | None]:
        """A patch may be too small to tell its stray pixels, so it takes those of the region."""
        assert self.patch is not None
        kept = (field.clean or field).inside
        for box in patch_boxes(
            np.ones(values.shape, bool) if inside is None else inside, self.patch
        ):
            if keep_range:
                yield field.part(box)
            else:
                yield self._any_measure.prepared(
                    values[box], None, None if kept is None else ~kept[box]
                )

    @property
    def _any_measure(self) -> Measure:
        """For the settings that all measures share."""
        return next(iter(self.measures.values()))


def _within(outer: Box, inner: Any) -> tuple[Any, ...]:
    """One index for ``image[outer][inner]``, where `inner` is slices or open index arrays."""
    starts = [part.start or 0 for part in outer]
    if inner is EVERYTHING:
        return outer
    return tuple(
        slice(start + part.start, start + part.stop) if isinstance(part, slice) else start + part
        for start, part in zip(starts, inner, strict=True)
    )
