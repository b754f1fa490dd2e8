"""The templates of a field: where they are, and their pixels as planes."""

from functools import cached_property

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

    def __init__(
        self, field: Field, m: tuple[int, int], delay: int, enlarged: bool = False
    ) -> None:
        self.field = field
        self.values = field.values.ravel()
        height, self._stride = field.values.shape
        cells = [(r, c) for r in range(m[0] + enlarged) for c in range(m[1] + enlarged)]
        cells.sort(key=lambda cell: cell[0] == m[0] or cell[1] == m[1])
        self.inner, self.depth = m[0] * m[1], len(cells)
        self._cells = [(r * delay, c * delay) for r, c in cells]
        #: How many rows and columns of positions there are.
        self.grid = (
            max(height - (m[0] + enlarged - 1) * delay, 0),
            max(self._stride - (m[1] + enlarged - 1) * delay, 0),
        )
        self.count = self.grid[0] * self.grid[1]
        #: Which positions hold a template, or `None` for all.
        self.valid: Array | None = None
        if field.inside is not None and self.count:
            self.valid = np.ones(self.grid, bool)
            for view in self.views(field.inside):
                self.valid &= view
            self.count = int(np.count_nonzero(self.valid))

    @cached_property
    def offsets(self) -> Array:
        """Where each coordinate lies from a template's start."""
        return np.array([r * self._stride + c for r, c in self._cells], np.int64)

    @property
    def pairs(self) -> int:
        return self.count * (self.count - 1) // 2

    def views(self, image: Array) -> list[Array]:
        """For each coordinate, the pixels at all positions in `image`, or in a band of its rows."""
        rows = len(image) - self._cells[-1][0]
        return [image[r : r + rows, c : c + self.grid[1]] for r, c in self._cells]

    def starts(self) -> Array:
        """A new ``uint32`` array of all starts."""
        rows, cols = (np.arange(side, dtype=np.uint32) for side in self.grid)
        everywhere = rows[:, None] * np.uint32(self._stride) + cols
        return everywhere.ravel() if self.valid is None else everywhere[self.valid]

    def planes(self, numbers: Array | None = None) -> Array:
        """A ``(depth, n)`` array of the templates with these numbers; by default all."""
        if numbers is None:
            starts = self.starts().astype(np.int64)
        elif self.valid is None:
            starts = numbers + numbers // self.grid[1] * (self._stride - self.grid[1])
        else:
            starts = self._valid_starts[numbers].astype(np.int64)
        return kernels.gather.planes(self.values, starts, self.offsets)

    def batches(self, size: int = 1 << 18) -> list[tuple[int, int]]:
        """Spans of template numbers whose planes are small enough to hold."""
        return spans(self.count, size * 4 // self.depth)

    @cached_property
    def _valid_starts(self) -> Array:
        return self.starts()
