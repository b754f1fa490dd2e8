"""The templates of a field: where they are, and their pixels as planes."""

from functools import cached_property, lru_cache

import numpy as np

from texgauge.core.threads import spans
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.field import Field


class Templates:
    """Every block of `m` pixels, `delay` apart, whose pixels all lie inside the field's region.

    With `enlarged`, blocks have one more row and column, and their first `inner` coordinates are
    the block of `m`. A template is known by its number, in row order, or by its *start*: the flat
    index of its first pixel.
    """

    #: Whether all that a measure reports is wanted of them, and not only its value.
    complete = True

    def __init__(
        self, field: Field, m: tuple[int, int], delay: int, enlarged: bool = False
    ) -> None:
        self.field, self.values = field, field.values.ravel()
        height, self._stride = field.values.shape
        #: Each coordinate's row and column in a template, and how far it lies from the start.
        self.cells, self.offsets = _layout(m, delay, enlarged, self._stride)
        self.inner, self.depth = m[0] * m[1], len(self.cells)
        #: How many rows and columns of positions there are.
        self.grid = (max(height - self.cells[-1][0], 0), max(self._stride - self.cells[-1][1], 0))
        self.count = self.grid[0] * self.grid[1]
        #: Which positions hold a template, or `None` for all.
        self.valid: Array | None = None
        if field.inside is not None and self.count:
            self.valid = kernels.gather.fitting(field.inside, self.offsets, self.grid)
            self.count = int(np.count_nonzero(self.valid))
        self.pairs = self.count * (self.count - 1) // 2

    def views(self, image: Array) -> list[Array]:
        """For each coordinate, the pixels at all positions in `image`, or in a band of its rows."""
        rows = len(image) - self.cells[-1][0]
        return [image[r : r + rows, c : c + self.grid[1]] for r, c in self.cells]

    def starts(self) -> Array:
        """A new ``uint32`` array of all starts."""
        valid = _NONE if self.valid is None else self.valid
        return kernels.gather.starts(valid, self.grid, self._stride, self.count)

    def planes(self, numbers: Array | None = None) -> Array:
        """A ``(depth, n)`` array of the templates with these numbers; by default all."""
        if numbers is None:
            starts = self.starts()
        elif self.valid is None:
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
def _layout(
    m: tuple[int, int], delay: int, enlarged: bool, stride: int
) -> tuple[list[tuple[int, int]], Array]:
    cells = [(r, c) for r in range(m[0] + enlarged) for c in range(m[1] + enlarged)]
    cells.sort(key=lambda cell: cell[0] == m[0] or cell[1] == m[1])
    cells = [(r * delay, c * delay) for r, c in cells]
    return cells, np.array([r * stride + c for r, c in cells], np.int64)
