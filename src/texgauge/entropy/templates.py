"""The shape of a template, on images, volumes and joint channels.

`m` has a side for each axis of a field: (rows, cols); (slices, rows, cols); or, with the channels
joined, (channels, slices, rows, cols). Callers give two or three numbers.

The templates of a field: where they are, and their pixels as planes.
"""

import math
from functools import cached_property, lru_cache
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np

from texgauge.core import validation
from texgauge.core.errors import SettingError
from texgauge.core.parallel import spans
from texgauge.core.types import Array
from texgauge.core.validation import as_int, as_shape
from texgauge.entropy import kernels
from texgauge.entropy.image import Field

Sides = tuple[int, ...]


def as_sides(value: Any, name: str, high: int | None = None) -> Sides:
    """One number for (rows, cols), or two, or three for (slices, rows, cols)."""
    if not (isinstance(value, list | tuple) or np.ndim(value)) or len(value) == 2:
        return as_shape(value, name, high)
    if len(value) != 3:
        raise ValueError(
            f"{name}={value!r} is not a size; pass one integer, (rows, cols), or for a volume "
            "(slices, rows, cols)"
        )
    return tuple(as_int(side, name, 1, high) for side in value)


def spans_slices(m: Sides) -> bool:
    return len(m) > 2 and m[-3] > 1


def extending(m: Sides) -> tuple[bool, ...]:
    """The axes that templates grow along, that `delay` spaces out, and that scales coarsen.

    Those are rows and columns; slices only if a template spans several; and never channels.
    """
    return (False, spans_slices(m), True, True)[-len(m) :]


def extent(m: Sides, delay: int, enlarged: bool) -> Sides:
    """How many pixels a template spans along each axis."""
    sides = zip(m, extending(m), strict=True)
    return tuple((side + enlarged - 1) * delay + 1 if own else side for side, own in sides)


def check_size(m: Sides) -> None:
    if max(m[-3:]) > validation.MAX_M:
        raise SettingError(f"m={max(m[-3:])} is past the limit; use {validation.MAX_M} or less")
    if math.prod(m) > validation.MAX_M**2:
        raise SettingError(
            f"a template of {math.prod(m):,} values is past the limit of {validation.MAX_M**2:,}; "
            "use a smaller m"
        )


@lru_cache(maxsize=256)
def cells(m: Sides, delay: int, enlarged: bool) -> list[Sides]:
    """Where each value of a template lies, in C order; those that enlarge it come last."""
    grows = extending(m)
    found = product(*(range(side + (enlarged and own)) for side, own in zip(m, grows, strict=True)))
    ordered = sorted(found, key=lambda cell: any(map(int.__eq__, cell, m)))
    steps = [delay if own else 1 for own in grows]
    return [tuple(map(int.__mul__, cell, steps)) for cell in ordered]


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
        for *leading, row, col in cells(m, delay, enlarged)
    ]
    tops = sorted({top for top, _, _ in found})
    pixels = [(top + row, col) for top, row, col in found]
    offsets = np.array([row * later[-1] + col for row, col in pixels], np.int64)
    return _Layout(pixels, offsets, tops, [(tops.index(top), row, col) for top, row, col in found])
