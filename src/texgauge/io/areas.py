"""From the gray values and regions of a page or a volume to the pieces of it that are measured."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texgauge.core.errors import SettingError, UnreadableError
from texgauge.core.regions import area_means, eroded, shrunk
from texgauge.core.types import Array, Box
from texgauge.io.masks.regions import Region, Regions

_UNEQUAL = 1.5  # a voxel's longest side over its shortest, up to which it counts as a cube


def check_cubic(sizes: Sequence[float | None], remedy: str) -> None:
    """Refuse voxels too unequal for templates that span slices; `remedy` leads up to a size."""
    known = [size for size in sizes if size]
    if len(known) == 3 and max(known) > _UNEQUAL * min(known):
        raise SettingError(
            "its voxels are {:.3g} × {:.3g} × {:.3g} mm, too unequal for ".format(*known)
            + f"templates that span slices; {remedy} {max(known):g}, or use flat ones"
        )


def resampled_shape(
    shape: Sequence[int], sizes: Sequence[float | None], wanted: float | None, cubes: bool
) -> tuple[int, ...]:
    """For pixels or voxels of these `sizes` in millimeters, at the `wanted` size.

    `cubes` says that templates span slices. If they do not, coarser slices stay as they are.
    """
    if wanted is None:
        if cubes:
            check_cubic(sizes, "pass --spacing")
        return tuple(shape)
    needed = sizes if cubes else sizes[-2:]
    if not all(needed):
        what = "pixel size" if not all(sizes[-2:]) else "distance between slices"
        raise SettingError(f"spacing needs the {what}, and this file states none; leave it out")
    if (largest := max(size or 0 for size in needed)) > 1.01 * wanted:
        kind = "voxels" if cubes else "pixels"
        raise SettingError(f"its {kind} are {largest:g} mm; use a spacing of at least that")
    sides = zip(shape, sizes, strict=True)
    return tuple(min(max(round(side * (mm or wanted) / wanted), 1), side) for side, mm in sides)


@dataclass(frozen=True)
class Areas:
    """One channel, or joined ones along a first axis, and its regions one at a time."""

    image: Array
    regions: Regions
    #: In space: the shape of the whole, and the one that it is resampled to.
    shape: tuple[int, ...]
    resampled: tuple[int, ...]
    erode: int = 0
    #: Where `image` begins, if it is only the part of the whole that holds the regions.
    corner: tuple[int, ...] = (0, 0, 0)

    @cached_property
    def pixels(self) -> Array:
        values = np.asarray(self.image)
        if self.resampled == self.shape:
            return values
        values = values if self._known is None else np.where(self._known, values, 0)
        return area_means(values, values.shape[: -len(self.shape)] + self.resampled)

    @property
    def size(self) -> int:
        """The pixels of the whole, once resampled."""
        return math.prod(self.resampled)

    def each(self) -> tuple[int, Iterator[Region]]:
        """The number of regions, and each without what is not specimen, resampled and eroded."""
        count, regions = self.regions.each()
        return count, map(self._prepared, regions)

    def together(self) -> Array:
        """Where any region is."""
        inside = np.zeros(self._own_shape, bool)
        for region in self.each()[1]:
            inside[region.box] |= True if region.inside is None else region.inside
        return inside

    @property
    def _own_shape(self) -> tuple[int, ...]:
        return self.pixels.shape[-len(self.shape) :]

    def _within(self, box: Box) -> Box:
        """A box of the whole, as one of `image`."""
        box = (slice(None),) * (len(self.shape) - len(box)) + box
        return tuple(
            part
            if not start or part.start is None
            else slice(part.start - start, part.stop - start)
            for part, start in zip(box, self.corner, strict=False)
        )

    def _prepared(self, region: Region) -> Region:
        box, inside = self._within(region.box), region.inside
        if inside is not None and not inside.size:
            return region._replace(box=(slice(0, 0),) * len(box))
        if self._known is not None:
            inside = self._known[box] if inside is None else self._known[box] & inside
        if inside is None:
            inside = np.ones(self._own_shape, bool) if self.erode else None
        elif self.resampled != self.shape:
            box, inside = shrunk(box, inside, self.shape, self.resampled)
        if inside is not None and self.erode and inside.size:
            flat = self.resampled[:-2] == (1,)  # a volume of one slice has no rim above and below
            inside = eroded(inside[0], self.erode)[None] if flat else eroded(inside, self.erode)
        return region._replace(box=box, inside=inside)

    @cached_property
    def _known(self) -> Array | None:
        """Where every channel has a value, if not everywhere."""
        values, hidden = np.asarray(self.image), np.ma.getmask(self.image)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            inside = True if self.regions.inside is None else self.regions.inside
            if ((np.isinf(values) & ~hidden)[..., *self._within(self.regions.box)] & inside).any():
                raise UnreadableError(
                    "the image holds infinity; set those pixels to NaN, or mask them"
                )
            hidden = hidden | ~np.isfinite(values)
        if not hidden.any():
            return None
        return np.asarray(~(hidden.any(axis=0) if hidden.ndim > len(self.shape) else hidden))
