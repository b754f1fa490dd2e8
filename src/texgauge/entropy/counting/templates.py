"""The templates of a field: where they are, and their pixels as planes."""

import math
from functools import cached_property, lru_cache
from typing import NamedTuple, Self

import numpy as np

from texgauge.core.threads import spans
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.counting import blocks
from texgauge.entropy.counting.blocks import Sides
from texgauge.entropy.field import Field


class _Layout(NamedTuple):
    #: Each coordinate's row and column in a template, and how far it lies from the start.
    cells: list[tuple[int, int]]
    offsets: Array
    #: The first rows of the slices that it spans, and each coordinate's slice, row and column.
    tops: list[int]
    places: list[tuple[int, int, int]]


class Templates:
    """Every block of `m` pixels, `delay` apart, whose pixels all lie inside the field's region.

    With `enlarged`, blocks have grown by one, and their first `inner` coordinates are the block of
    `m`. A template is known by its number, in row order, or by its *start*: the flat index of its
    first pixel.

    Slices and channels count as further rows of one tall image, so that a template on several of
    them is one with distant rows. No kernel then needs to know of volumes.
    """

    #: Whether all that a measure reports is wanted of them, and not only its value.
    complete = True

    def __init__(self, field: Field, m: Sides, delay: int, enlarged: bool = False) -> None:
        self.field, self.values = field, field.values.ravel()
        shape: tuple[int, ...] = field.values.shape
        self._height, self._stride = shape[-2:]
        self._layout = _layout(m, delay, enlarged, shape[1:])
        self.cells, self.offsets = self._layout[:2]
        self.inner, self.depth = math.prod(m), len(self.cells)
        rows, self._reach = len(self.values) // self._stride, self._layout.places[-1][1]
        #: How many rows and columns of positions there are.
        self.grid = (max(rows - self.cells[-1][0], 0), max(self._stride - self.cells[-1][1], 0))
        #: Whether some of those rows would have templates that run on into the next slice.
        self._wraps = self.grid[0] > self._height - self._reach and self._reach > 0
        fitting = self.grid[0] - self._reach * (self.grid[0] // self._height) * self._wraps
        self.count: int = fitting * self.grid[1]
        if field.inside is not None and self.count:
            assert self.valid is not None
            self.count = int(np.count_nonzero(self.valid))
        self.pairs: int = self.count * (self.count - 1) // 2

    def drawn(self, field: Field) -> Self:
        """Templates like these, of a field whose rows are the `planes` of some of them."""
        drawn = type(self)(field, (self.depth, 1), 1)
        drawn.inner = self.inner
        return drawn

    @cached_property
    def valid(self) -> Array | None:
        """Which positions hold a template, or `None` for all."""
        if self.field.inside is not None and min(self.grid):
            inside = self.field.inside.reshape(-1, self._stride)
            valid = kernels.gather.fitting(inside, self.offsets, self.grid)
        elif self._wraps:
            valid = np.ones(self.grid, bool)
        else:
            return None
        if self._wraps:
            valid[np.arange(len(valid)) % self._height >= self._height - self._reach] = False
        return valid

    def band(self, first: int, stop: int) -> Array:
        """For each slice that a template spans, the pixels under these rows of positions."""
        rows = self.values.reshape(-1, self._stride)
        parts = [rows[top + first : top + stop + self._reach] for top in self._layout.tops]
        return parts[0][None] if len(parts) == 1 else np.array(parts)

    def views(self, band: Array) -> list[Array]:
        """For each coordinate, its values at all positions in an array like a `band`."""
        rows, cols = band.shape[1] - self._reach, self.grid[1]
        return [band[s, r : r + rows, c : c + cols] for s, r, c in self._layout.places]

    def starts(self) -> Array:
        """A new ``uint32`` array of all starts."""
        valid = _NONE if self.valid is None else self.valid
        return kernels.gather.starts(valid, self.grid, self._stride, self.count)

    def planes(self, numbers: Array | None = None) -> Array:
        """A ``(depth, n)`` array of the templates with these numbers; by default all."""
        if numbers is None:
            starts = self.starts()
        elif self.field.inside is None:
            if self._wraps:  # pass over the last rows of each slice
                own = (self._height - self._reach) * self.grid[1]
                numbers = numbers + numbers // own * (self._reach * self.grid[1])
            starts = kernels.gather.starts_of(numbers, self.grid[1], self._stride)
        else:
            starts = self._valid_starts[numbers]
        return kernels.gather.planes(self.values, starts, self.offsets)

    def batches(self, size: int = 1 << 18) -> list[tuple[int, int]]:
        """Spans of template numbers whose planes are small enough to hold."""
        return spans(self.count, size * 4 // self.depth)

    @cached_property
    def _valid_starts(self) -> Array:
        return self.starts()


_NONE = np.empty((0, 0), bool)


@lru_cache(maxsize=1024)
def _layout(m: Sides, delay: int, enlarged: bool, later: Sides) -> _Layout:
    """`later` is the field's shape without its first axis."""
    heights = [math.prod(later[axis:-1]) for axis in range(len(m) - 2)]
    found = [
        (sum(map(int.__mul__, leading, heights)), row, col)
        for *leading, row, col in blocks.cells(m, delay, enlarged)
    ]
    tops = sorted({top for top, _, _ in found})
    cells = [(top + row, col) for top, row, col in found]
    offsets = np.array([row * later[-1] + col for row, col in cells], np.int64)
    return _Layout(cells, offsets, tops, [(tops.index(top), row, col) for top, row, col in found])
