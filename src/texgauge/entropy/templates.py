"""Templates: the blocks of pixels that every entropy compares, on images and on volumes.

The size `m` has a side for each axis of a prepared image: (rows, cols); (slices, rows, cols); or,
with the channels joined, (channels, slices, rows, cols). Callers give two or three numbers.

A template's pixels are its *coordinates*, and their number is its *depth*. Kernels read n templates
as *planes*: a ``(depth, n)`` array with a row for each coordinate.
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
from texgauge.entropy.image import PreparedImage

Sides = tuple[int, ...]

#: Tells a kernel that every position holds a template.
_NO_MASK = np.empty((0, 0), bool)


def as_sides(value: Any, name: str, high: int | None = None) -> Sides:
    """Check a size: one number or two for (rows, cols), or three for (slices, rows, cols)."""
    if not (isinstance(value, list | tuple) or np.ndim(value)) or len(value) == 2:
        return as_shape(value, name, high)
    if len(value) != 3:
        raise ValueError(
            f"{name}={value!r} is not a size; pass one integer, (rows, cols), or for a volume "
            "(slices, rows, cols)"
        )
    return tuple(as_int(side, name, 1, high) for side in value)


def spans_slices(m: Sides) -> bool:
    """Return whether a template of this size covers more than one slice."""
    return len(m) > 2 and m[-3] > 1


def growing_axes(m: Sides) -> tuple[bool, ...]:
    """Return, for each axis, whether templates grow along it.

    These are also the axes that `delay` spaces out and that scales coarsen: rows and columns;
    slices only if a template spans several; and never channels.
    """
    return (False, spans_slices(m), True, True)[-len(m) :]


def extent(m: Sides, delay: int, enlarged: bool) -> Sides:
    """Return how many pixels a template spans along each axis."""
    sides = zip(m, growing_axes(m), strict=True)
    return tuple((side + enlarged - 1) * delay + 1 if grows else side for side, grows in sides)


def check_size(m: Sides) -> None:
    """Raise `SettingError` if a template is larger than the stated limits."""
    if max(m[-3:]) > validation.MAX_M:
        raise SettingError(f"m={max(m[-3:])} is past the limit; use {validation.MAX_M} or less")
    if math.prod(m) > validation.MAX_M**2:
        raise SettingError(
            f"a template of {math.prod(m):,} values is past the limit of {validation.MAX_M**2:,}; "
            "use a smaller m"
        )


class Templates:
    """All the blocks of `m` pixels, `delay` apart, that lie wholly inside an image's region.

    With `enlarged`, blocks have grown by one, and their first `inner` coordinates are the block of
    `m`. A template is known by its number, in row order, or by its *start*: the flat index of its
    first pixel.

    Slices and channels count as further rows of one tall image, so that a template on several of
    them is one with distant rows. No kernel then needs to know of volumes.
    """

    #: Whether the measure must count for all that it reports, and not only for its value.
    complete = True

    def __init__(self, image: PreparedImage, m: Sides, delay: int, enlarged: bool = False) -> None:
        self.image, self.values = image, image.values.ravel()
        shape: tuple[int, ...] = image.values.shape
        self._height, self._stride = shape[-2:]
        self._layout = _layout(m, delay, enlarged, shape[1:])
        self.cells, self.offsets = self._layout[:2]
        self.inner, self.depth = math.prod(m), len(self.cells)
        rows = len(self.values) // self._stride
        #: How many rows a template reaches below its first, within a slice.
        self._reach = self._layout.places[-1][1]
        #: How many rows and columns of positions there are.
        self.grid = (max(rows - self.cells[-1][0], 0), max(self._stride - self.cells[-1][1], 0))
        #: Whether some of those rows would have templates that run on into the next slice.
        self._wraps = self.grid[0] > self._height - self._reach and self._reach > 0
        fitting_rows = self.grid[0]
        if self._wraps:
            fitting_rows -= self._reach * (self.grid[0] // self._height)
        self.count: int = fitting_rows * self.grid[1]
        if image.inside is not None and self.count:
            assert self.valid is not None
            self.count = int(np.count_nonzero(self.valid))
        self.pairs: int = self.count * (self.count - 1) // 2

    def from_planes(self, planes: PreparedImage) -> Self:
        """Return a subsample of these templates, given their `planes` as a prepared image."""
        subsample = type(self)(planes, (self.depth, 1), 1)
        subsample.inner = self.inner
        return subsample

    @cached_property
    def valid(self) -> Array | None:
        """A mask of the positions that hold a template, or `None` if all do."""
        if self.image.inside is not None and min(self.grid):
            inside = self.image.inside.reshape(-1, self._stride)
            valid = kernels.pairs.valid_positions(inside, self.offsets, self.grid)
        elif self._wraps:
            valid = np.ones(self.grid, bool)
        else:
            return None
        if self._wraps:
            valid[np.arange(len(valid)) % self._height >= self._height - self._reach] = False
        return valid

    def band(self, first: int, stop: int) -> Array:
        """Return the pixels under these rows of positions, for each slice that a template spans."""
        rows = self.values.reshape(-1, self._stride)
        parts = [rows[top + first : top + stop + self._reach] for top in self._layout.tops]
        return parts[0][None] if len(parts) == 1 else np.array(parts)

    def views(self, band: Array) -> list[Array]:
        """Return, for each coordinate, its values at all positions in an array shaped like a
        `band`.
        """
        rows, cols = band.shape[1] - self._reach, self.grid[1]
        return [band[s, r : r + rows, c : c + cols] for s, r, c in self._layout.places]

    def starts(self) -> Array:
        """Return the starts of all templates, as a new ``uint32`` array."""
        valid = _NO_MASK if self.valid is None else self.valid
        return kernels.pairs.valid_starts(valid, self.grid, self._stride, self.count)

    def planes(self, numbers: Array | None = None) -> Array:
        """Return the templates with these numbers, by default all, as a ``(depth, n)`` array."""
        if numbers is None:
            starts = self.starts()
        elif self.image.inside is None:
            if self._wraps:  # pass over the last rows of each slice
                per_slice = (self._height - self._reach) * self.grid[1]
                numbers = numbers + numbers // per_slice * (self._reach * self.grid[1])
            starts = kernels.pairs.starts_of(numbers, self.grid[1], self._stride)
        else:
            starts = self._valid_starts[numbers]
        return kernels.pairs.gather_planes(self.values, starts, self.offsets)

    def batches(self, size: int = 1 << 18) -> list[tuple[int, int]]:
        """Return spans of template numbers whose planes are small enough to hold in memory."""
        return spans(self.count, size * 4 // self.depth)

    @cached_property
    def _valid_starts(self) -> Array:
        return self.starts()


class _Layout(NamedTuple):
    """Where the coordinates of a template lie in an image of a given shape."""

    #: Each coordinate's row and column in a template, and its flat offset from the start.
    cells: list[tuple[int, int]]
    offsets: Array
    #: The first rows of the slices that it spans, and each coordinate's slice, row and column.
    tops: list[int]
    places: list[tuple[int, int, int]]


@lru_cache(maxsize=1024)
def _layout(m: Sides, delay: int, enlarged: bool, trailing_shape: Sides) -> _Layout:
    """Lay a template out on an image whose shape, without its first axis, is `trailing_shape`."""
    heights = [math.prod(trailing_shape[axis:-1]) for axis in range(len(m) - 2)]
    places = [
        (sum(map(int.__mul__, leading, heights)), row, col)
        for *leading, row, col in cells_of(m, delay, enlarged)
    ]
    tops = sorted({top for top, _, _ in places})
    pixels = [(top + row, col) for top, row, col in places]
    offsets = np.array([row * trailing_shape[-1] + col for row, col in pixels], np.int64)
    return _Layout(pixels, offsets, tops, [(tops.index(top), row, col) for top, row, col in places])


@lru_cache(maxsize=256)
def cells_of(m: Sides, delay: int, enlarged: bool = False) -> list[Sides]:
    """Return where a template's coordinates lie, in C order. Those that enlarge it come last."""
    grows = growing_axes(m)
    cells = product(
        *(range(side + (enlarged and grown)) for side, grown in zip(m, grows, strict=True))
    )
    ordered = sorted(cells, key=lambda cell: any(map(int.__eq__, cell, m)))
    steps = [delay if grown else 1 for grown in grows]
    return [tuple(map(int.__mul__, cell, steps)) for cell in ordered]
