"""From a page's gray values and regions to the pieces of it that are measured."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texgauge.core.errors import SettingError, UnreadableError
from texgauge.core.regions import area_means, eroded, shrunk
from texgauge.core.types import Array
from texgauge.io.masks.regions import Region, Regions


@dataclass(frozen=True)
class Areas:
    """One channel of a page, at the wanted pixel size, and its regions one at a time."""

    image: Array
    regions: Regions
    #: The file's own pixel size, and the wanted one.
    spacing: tuple[float, float] | None = None
    wanted: float | None = None
    erode: int = 0

    @cached_property
    def pixels(self) -> Array:
        values = np.asarray(self.image)
        if self._shape == values.shape:
            return values
        return area_means(
            values if self._known is None else np.where(self._known, values, 0), self._shape
        )

    def each(self) -> tuple[int, Iterator[Region]]:
        """The number of regions, and each without what is not specimen, resampled and eroded."""
        count, regions = self.regions.each()
        return count, map(self._prepared, regions)

    def together(self) -> Array:
        """Where any region is."""
        inside = np.zeros(self._shape, bool)
        for region in self.each()[1]:
            inside[region.box] |= True if region.inside is None else region.inside
        return inside

    def _prepared(self, region: Region) -> Region:
        box, inside = region.box, region.inside
        if self._known is not None:
            inside = self._known[box] if inside is None else self._known[box] & inside
        if inside is None:
            inside = np.ones(self._shape, bool) if self.erode else None
        elif self._shape != self.image.shape:
            box, inside = shrunk(box, inside, self.image.shape, self._shape)
        if inside is not None and self.erode and inside.size:
            inside = eroded(inside, self.erode)
        return region._replace(box=box, inside=inside)

    @cached_property
    def _known(self) -> Array | None:
        """Where there is a value, if not everywhere."""
        values, hidden = np.asarray(self.image), np.ma.getmask(self.image)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            inside = True if self.regions.inside is None else self.regions.inside
            if (np.isinf(values) & ~hidden & inside).any():
                raise UnreadableError(
                    "the image holds infinity; set those pixels to NaN, or mask them"
                )
            hidden = hidden | ~np.isfinite(values)
        return np.asarray(~hidden) if hidden.any() else None

    @cached_property
    def _shape(self) -> tuple[int, ...]:
        if self.wanted is None:
            return self.image.shape
        if self.spacing is None:
            raise SettingError(
                "spacing needs the pixel size, and this file states none; leave it out"
            )
        if max(self.spacing) > 1.01 * self.wanted:
            raise SettingError(
                f"its pixels are {max(self.spacing):g} mm; use a spacing of at least that"
            )
        sides = zip(self.image.shape, self.spacing, strict=True)
        return tuple(min(max(round(side * mm / self.wanted), 1), side) for side, mm in sides)
