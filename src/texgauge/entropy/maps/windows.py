"""Where the windows of a map lie."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from texgauge.core.threads import map_blocks, spans
from texgauge.core.types import Array, Box
from texgauge.entropy.counting.templates import Templates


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

    def map_rows(self, row_of: Callable[[Array], Array], values: Array, height: int) -> Array:
        """Apply `row_of` to the `height` rows of `values` under each row of windows."""

        def rows(span: tuple[int, int]) -> list[Array]:
            tops = range(span[0] * self.step[0], span[1] * self.step[0], self.step[0])
            return [row_of(values[top : top + height]) for top in tops]

        work = self.shape[1] * self.size[0] * self.size[1]
        blocks = map_blocks(rows, spans(self.shape[0], 2**23 // work))
        return np.array([row for block in blocks for row in block])
