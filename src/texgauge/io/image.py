"""A loaded image: the pixels of one channel, with their regions and their geometry."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from texgauge.core import validation
from texgauge.core.errors import SettingError, UnreadableError
from texgauge.core.regions import erode_region, resample, resample_box, resample_region
from texgauge.core.types import Array, Box
from texgauge.io.masks.regions import Region, Regions
from texgauge.io.model import stated_length

#: A voxel counts as a cube while its longest side is at most this many times its shortest.
_MAX_ANISOTROPY = 1.5

#: Pixels that are at most this many times the spacing are not worth interpolating.
_NEARLY_EQUAL = 1.01

#: Millimeters between slices, rows and columns, each as far as it is known.
VoxelSize = Sequence[float | None]


def resampled_shape(
    shape: Sequence[int], sizes: VoxelSize, spacing: float | None, cubic: bool, channels: int = 1
) -> tuple[int, ...]:
    """Return the shape that pixels or voxels of these `sizes` get at `spacing` millimeters.

    `cubic` says that the work spans slices. If it does not, coarser slices stay as they are. The
    result must be within the size limit for all the `channels` that are held together.
    """
    if spacing is None:
        known = [size for size in sizes if size]
        if cubic and len(known) == 3 and max(known) > _MAX_ANISOTROPY * min(known):
            raise SettingError(
                "its voxels are {:.3g} × {:.3g} × {:.3g} mm, too unequal for ".format(*known)
                + f"templates that span slices; pass --spacing {max(known):g}, or use flat ones"
            )
        return tuple(shape)
    needed = sizes if cubic else sizes[-2:]
    if not all(needed):
        what = "pixel size" if not all(sizes[-2:]) else "distance between slices"
        raise SettingError(f"spacing needs the {what}, and this file states none; leave it out")
    lengths = []
    for axis, (side, size) in enumerate(zip(shape, sizes, strict=True), -len(shape)):
        factor = (size or spacing) / spacing
        may_grow = factor > _NEARLY_EQUAL and side > 1 and (cubic or axis >= -2)
        lengths.append(max(side * (factor if may_grow else min(factor, 1)), 1))
    if math.prod(lengths) > max(validation.MAX_PIXELS / channels, math.prod(shape)):
        raise SettingError(
            f"spacing={spacing:g} would enlarge it past the limit of "
            f"{validation.MAX_PIXELS // 10**6:,} million pixels; its own are "
            f"{max(size or 0 for size in needed):g} mm, so use a spacing nearer to that"
        )
    return tuple(map(round, lengths))


@dataclass(frozen=True)
class LoadedImage:
    """One channel of a page or a volume, or several channels along a first axis."""

    #: The values as they were read, masked where the file says that there is no specimen.
    stored: Array
    regions: Regions
    #: The shape in space of the whole image, and the one that it is resampled to.
    shape: tuple[int, ...]
    resampled: tuple[int, ...]
    #: The width of the rim that each region loses, in resampled pixels.
    erode: int = 0
    #: Where `stored` begins, if it is only the part of the whole that holds the regions.
    corner: tuple[int, ...] = (0, 0, 0)
    channel: str = "gray"
    #: A remark for the rows, such as that color was converted to gray.
    note: str = ""
    #: Whether resampled `pixels` cover only the box around the regions.
    cropped: bool = False
    #: Whether `stored` and `regions` are already on the resampled grid, as those of a slide are.
    on_grid: bool = False

    @cached_property
    def pixels(self) -> Array:
        """The values, resampled."""
        values = np.asarray(self.stored)
        if not self._needs_resampling:
            return values
        values = values if self._valid is None else np.where(self._valid, values, 0)
        return resample(values, self.resampled, self._resampled_box)

    @property
    def size(self) -> int:
        """The number of pixels of the whole image, once resampled."""
        return math.prod(self.resampled)

    @property
    def enlargement(self) -> float:
        """The largest factor by which an axis is interpolated, or 1."""
        return max(1.0, *(new / old for old, new in zip(self.shape, self.resampled, strict=True)))

    def prepared_regions(self) -> tuple[int, Iterator[Region]]:
        """Return the number of regions, and each one's valid pixels, resampled and eroded."""
        count, regions = self.regions.split()
        return count, map(self.prepared, regions)

    def union_mask(self) -> Array:
        """Return a mask of `pixels` that is true in any region."""
        inside = np.zeros(self._pixels_shape, bool)
        for region in self.prepared_regions()[1]:
            inside[region.box] |= True if region.inside is None else region.inside
        return inside

    def resampled_sizes(self, sizes: VoxelSize) -> VoxelSize:
        """Return the voxel size of `pixels`, from that of the file."""
        factors = self.to_stored.diagonal()[2::-1].tolist()
        return [
            size if factor == 1 else stated_length(size, factor)
            for size, factor in zip(sizes, factors, strict=True)
        ]

    @cached_property
    def origin(self) -> tuple[int, ...]:
        """The slice, row and column of the resampled image at which `pixels` begin."""
        if not self._needs_resampling:
            return (0, *self.corner)[-3:]
        return (0, *(span.start for span in self._resampled_box))[-3:]

    @cached_property
    def to_stored(self) -> Array:
        """The 4 × 4 affine from (column, row, slice) of the resampled image to those as stored."""
        factors = np.ones(3)
        factors[: len(self.shape)] = np.divide(self.shape, self.resampled)[::-1]
        affine = np.diag([*factors, 1])
        affine[:3, 3] = (factors - 1) / 2
        return affine

    @cached_property
    def _resampled_box(self) -> Box:
        """The part of the resampled image that `pixels` holds."""
        box = self._stored_box(self.regions.box if self.cropped else ())
        return resample_box(box, self.shape, self.resampled)

    @property
    def _needs_resampling(self) -> bool:
        return self.resampled != self.shape and not self.on_grid

    @property
    def _pixels_shape(self) -> tuple[int, ...]:
        return self.pixels.shape[-len(self.shape) :]

    def _stored_box(self, box: Box) -> Box:
        """Translate a box of the whole image into one of `stored`."""
        box = (slice(None),) * (len(self.shape) - len(box)) + box
        return tuple(
            part
            if not start or part.start is None
            else slice(part.start - start, part.stop - start)
            for part, start in zip(box, self.corner, strict=False)
        )

    def prepared(self, region: Region) -> Region:
        """Return a region of the whole image as its valid `pixels`, resampled and eroded."""
        if region.problem is not None:
            return region._replace(box=(slice(0, 0),) * len(self.shape), inside=None)
        box, inside = self._stored_box(region.box), region.inside
        if inside is not None and not inside.size:
            return region._replace(box=(slice(0, 0),) * len(box))
        if self._valid is not None:
            inside = self._valid[box] if inside is None else self._valid[box] & inside
        if inside is None:
            inside = np.ones(self._pixels_shape, bool) if self.erode else None
        elif self._needs_resampling:
            box, inside = resample_region(box, inside, self.shape, self.resampled)
            box = tuple(
                slice(span.start - held.start, span.stop - held.start)
                for span, held in zip(box, self._resampled_box, strict=True)
            )
        if inside is not None and self.erode and inside.size:
            flat = self.resampled[:-2] == (1,)  # A volume of one slice has no rim above and below.
            inside = (
                erode_region(inside[0], self.erode)[None]
                if flat
                else erode_region(inside, self.erode)
            )
        return region._replace(box=box, inside=inside)

    @cached_property
    def _valid(self) -> Array | None:
        """Where every channel has a value, or `None` if that is everywhere."""
        values, hidden = np.asarray(self.stored), np.ma.getmask(self.stored)
        if values.dtype.kind == "f" and not np.isfinite(values).all():
            inside = True if self.regions.inside is None else self.regions.inside
            infinite = (np.isinf(values) & ~hidden)[..., *self._stored_box(self.regions.box)]
            if (infinite & inside).any():
                raise UnreadableError(
                    "the image holds infinity; set those pixels to NaN, or mask them"
                )
            hidden = hidden | ~np.isfinite(values)
        if not hidden.any():
            return None
        return np.asarray(~(hidden.any(axis=0) if hidden.ndim > len(self.shape) else hidden))
