"""Where the windows of a map lie."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from texgauge.core.threads import map_blocks, spans
from texgauge.core.types import Array, Box
from texgauge.entropy.counting.templates import Templates
from texgauge.entropy.field import Field

#: Under this name a quick map may mark windows that must be measured on their own after all.
UNSURE = "unsure"


@dataclass(frozen=True)
class Windows:
    image_shape: tuple[int, int]
    size: tuple[int, int]
    step: tuple[int, int]
    #: Every window takes the range, mean and deviation of the whole image.
    keep_range: bool
    #: The measure's further maps are wanted too, such as the dequantized one.
    complete: bool

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the map."""
        rows, cols = ((self.image_shape[a] - self.size[a]) // self.step[a] + 1 for a in (0, 1))
        return rows, cols

    def box(self, row: int, col: int) -> Box:
        top, left = row * self.step[0], col * self.step[1]
        return slice(top, top + self.size[0]), slice(left, left + self.size[1])

    def positions(self, templates: Templates) -> tuple[int, int]:
        """How many rows and columns of templates fit in a window."""
        rows, cols = (self.size[a] - self.image_shape[a] + templates.grid[a] for a in (0, 1))
        return rows, cols

    def map_bands(self, row_of: Callable[[Array, Array], Array], field: Field) -> Array:
        """Apply `row_of` to the values under each row of windows, and to which are inside."""
        inside = np.ones(field.values.shape, bool) if field.inside is None else field.inside

        def row(numbers: Array) -> Array:
            band = slice(numbers[0], numbers[-1] + 1)
            return row_of(field.values[band], inside[band])

        return self.map_rows(row, np.arange(len(inside)), self.size[0])

    def map_rows(self, row_of: Callable[[Array], Array], values: Array, height: int) -> Array:
        """Apply `row_of` to the `height` rows of `values` under each row of windows."""

        def rows(span: tuple[int, int]) -> list[Array]:
            tops = range(span[0] * self.step[0], span[1] * self.step[0], self.step[0])
            return [row_of(values[top : top + height]) for top in tops]

        work = self.shape[1] * self.size[0] * self.size[1]
        blocks = map_blocks(rows, spans(self.shape[0], min(2**23 // work, self.shape[0] // 8)))
        return np.array([row for block in blocks for row in block])


def even_spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into about equal pieces of at most `size`."""
    return spans(count, math.ceil(count / math.ceil(count / max(size, 1))))
