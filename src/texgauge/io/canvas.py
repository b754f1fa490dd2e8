"""A page at some spacing, of which any box can be read without the rest."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from texgauge.core.errors import SettingError, UnreadableError
from texgauge.core.parallel import spans
from texgauge.core.regions import area_weights, without_noise
from texgauge.core.types import Array, Box
from texgauge.core.validation import MAX_PIXELS
from texgauge.io.image import VoxelSize, resampled_shape
from texgauge.io.masks.regions import Region
from texgauge.io.model import Level, Picture

#: Pixels this near to a spacing are taken as they are, since resampling would only blur them.
NEAR = 1.03
#: A level is read in blocks of about this side when it is resampled.
_BLOCK = 1536
#: Regions are read together while their box has at most this many pixels. It has a margin, in which
#: their masks can be perturbed.
_PIECE, _MARGIN = 1 << 19, 2


@dataclass(frozen=True)
class Canvas:
    """The grid of pixels that a spacing gives, and the coarsest level that can fill it."""

    shape: tuple[int, ...]
    level: Level

    @classmethod
    def of(cls, levels: Sequence[Level], sizes: VoxelSize, spacing: float | None) -> Canvas:
        full = levels[0].shape
        if spacing is None:
            return cls(full, levels[0])
        if (coarsest := max(size or 0 for size in sizes[-2:])) > NEAR * spacing:
            raise SettingError(
                f"its pixels are {coarsest:g} mm, too coarse for a spacing of {spacing:g} mm; use "
                "at least their own"
            )
        grid = np.minimum(resampled_shape(full, sizes[-2:], max(spacing, coarsest), False), full)
        fine_enough = [level for level in levels if (grid <= NEAR * np.array(level.shape)).all()]
        level = min(fine_enough, key=lambda level: level.shape)
        if (level.shape <= NEAR * grid).all():
            return cls(level.shape, level)
        return cls(tuple(np.minimum(grid, level.shape).tolist()), level)

    @classmethod
    def overview(cls, levels: Sequence[Level], side: int) -> Canvas:
        """Return a canvas whose longer side is about `side`, or the page's own if that is less."""
        return cls.of(levels, (1, 1), max(max(levels[0].shape) / side, 1))

    def tiles(self, side: int) -> list[Box]:
        rows, cols = ([slice(*span) for span in spans(length, side)] for length in self.shape)
        return list(product(rows, cols))

    def read(self, box: Box, convert: Callable[[Picture], Sequence[Array]]) -> list[Array]:
        """Return the arrays that `convert` makes of a box. Resampled ones are NaN where masked."""
        box = tuple(
            slice(*part.indices(side)[:2]) for part, side in zip(box, self.shape, strict=True)
        )
        size = [part.stop - part.start for part in box]
        if math.prod(size) > MAX_PIXELS:
            raise UnreadableError(
                f"{size[0]:,} × {size[1]:,} pixels is past the limit of {MAX_PIXELS // 10**6:,} "
                "megapixels at once; draw a region, or pass a coarser --spacing"
            )
        if self.shape == self.level.shape:
            return list(convert(self.level.read(box)))
        results: list[Array] = []
        for (rows, down, source_rows), (cols, across, source_cols) in product(
            *map(self._blocks, (0, 1), box)
        ):
            for at, image in enumerate(convert(self.level.read((source_rows, source_cols)))):
                values = np.ma.filled(image.astype(np.float64, copy=False), np.nan)
                values = (down @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
                values = np.moveaxis(values, 1, 0)
                values = (across @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:])
                if at == len(results):
                    results.append(np.empty((*size, *values.shape[2:])))
                results[at][rows, cols] = without_noise(np.moveaxis(values, 0, 1))
        return results

    def _blocks(self, axis: int, span: slice) -> Iterator[tuple[slice, Array, slice]]:
        """Yield parts of a span, each with the weights and the span of the pixels that make it."""
        old, new = self.level.shape[axis], self.shape[axis]
        for start, stop in spans(span.stop - span.start, _BLOCK * new // old):
            part = slice(span.start + start, span.start + stop)
            yield slice(start, stop), *area_weights(old, new, part)


def pieces_of(
    regions: Sequence[Region], grid: Sequence[int], apart: bool = True
) -> Iterator[tuple[Box, list[Region]]]:
    """Yield boxes of a grid, each with the run of regions that it holds, or one box for all."""
    run: list[Region] = []
    corners = None
    for region in regions:
        own = np.array([[part.start or 0, part.stop or 0] for part in region.box]).T
        if (own[1] > own[0]).all():  # An empty or faulty region needs no pixels.
            own = (own + np.array([[-_MARGIN], [_MARGIN]])).clip(0, grid)
            both = own if corners is None else np.sort([*corners, *own], axis=0)[[0, -1]]
            if apart and corners is not None and np.prod(both[1] - both[0]) > _PIECE:
                yield tuple(map(slice, *corners.tolist())), run
                run, both = [], own
            corners = both
        run.append(region)
    yield (slice(0, 1),) * 2 if corners is None else tuple(map(slice, *corners.tolist())), run
