"""The geometry of a moving window: where each window of an entropy map lies."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from texgauge.core.parallel import map_blocks, spans
from texgauge.core.types import Array, Box
from texgauge.entropy.image import PreparedImage
from texgauge.entropy.templates import Sides, Templates

#: Under this key, a quick map may mark the windows that must be measured on their own after all.
REMEASURE = "remeasure"


@dataclass(frozen=True)
class Windows:
    """The windows of a map. `positions`, `covered` and the maps by rows are for 2-D images only."""

    image_shape: Sides
    size: Sides
    step: Sides
    #: Every window takes the range, mean and deviation of the whole image.
    keep_range: bool
    #: The measure's further maps are wanted too, such as the dequantized one.
    complete: bool

    @property
    def shape(self) -> Sides:
        """The shape of the map."""
        sides = zip(self.image_shape, self.size, self.step, strict=True)
        return tuple((length - size) // step + 1 for length, size, step in sides)

    def box(self, place: Sequence[int]) -> Box:
        """Return the pixels under the window at this place in the map."""
        sides = zip(place, self.size, self.step, strict=True)
        return tuple(slice(at * step, at * step + size) for at, size, step in sides)

    def covered(self, rows: tuple[int, int], cols: tuple[int, int]) -> Box:
        """Return the pixels under all the windows in these spans of the map."""
        first, last = self.box((rows[0], cols[0])), self.box((rows[1] - 1, cols[1] - 1))
        return tuple(slice(a.start, b.stop) for a, b in zip(first, last, strict=True))

    def touching(self, inside: Array | None) -> Array:
        """Return the flat numbers of the windows that hold any pixel of a region."""
        if inside is None:
            return np.arange(math.prod(self.shape))
        for axis, (size, step) in enumerate(zip(self.size, self.step, strict=True)):
            starts = (slice(None),) * axis + (slice(None, None, step),)
            inside = np.asarray(sliding_window_view(inside, size, axis)[starts].any(axis=-1))
        return np.flatnonzero(inside)

    def framing(self, region: Box) -> tuple[Box, Box]:
        """Return a box of the map that has all windows on a box of the image, and a crop of the
        image whose own map is that box. The crop holds all of `region`.
        """
        places, pixels = [], []
        for span, size, step, count in zip(region, self.size, self.step, self.shape, strict=True):
            first = min(max((span.start - size) // step + 1, 0), span.start // step, count - 1)
            stop = max(min((span.stop - 1) // step + 1, count), first + 1)
            places.append(slice(first, stop))
            pixels.append(slice(first * step, max((stop - 1) * step + size, span.stop)))
        return tuple(places), tuple(pixels)

    def pieces(self, inside: Array) -> list[Box]:
        """Return boxes around the pieces of a 2-D region that lie a window or more apart."""
        from scipy import ndimage

        occupied = inside
        for axis, side in enumerate(self.size):
            occupied = np.logical_or.reduceat(occupied, range(0, inside.shape[axis], side), axis)
        return [
            tuple(slice(s.start * n, s.stop * n) for s, n in zip(piece, self.size, strict=True))
            for piece in ndimage.find_objects(ndimage.label(occupied, np.ones((3, 3)))[0])
        ]

    def positions(self, templates: Templates) -> tuple[int, int]:
        """Return how many rows and columns of templates fit in a window."""
        rows, cols = (self.size[a] - self.image_shape[a] + templates.grid[a] for a in (0, 1))
        return rows, cols

    def map_bands(self, row_of: Callable[[Array, Array], Array], image: PreparedImage) -> Array:
        """Call ``row_of(values, inside)`` on the band of pixels under each row of windows.

        The values are ``float64``, so that a kernel is compiled for one type only.
        """
        inside = np.ones(image.values.shape, bool) if image.inside is None else image.inside

        def row(numbers: Array) -> Array:
            band = slice(numbers[0], numbers[-1] + 1)
            return row_of(image.values[band].astype(np.float64, copy=False), inside[band])

        return self.map_rows(row, np.arange(len(inside)), self.size[0])

    def map_rows(self, row_of: Callable[[Array], Array], values: Array, height: int) -> Array:
        """Call `row_of` on the `height` rows of `values` under each row of windows."""

        def rows(span: tuple[int, int]) -> list[Array]:
            tops = range(span[0] * self.step[0], span[1] * self.step[0], self.step[0])
            return [row_of(values[top : top + height]) for top in tops]

        work = self.shape[1] * self.size[0] * self.size[1]
        blocks = map_blocks(rows, spans(self.shape[0], min(2**23 // work, self.shape[0] // 8)))
        return np.array([row for block in blocks for row in block])


def even_spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into about equal pieces of at most `size`."""
    return spans(count, math.ceil(count / math.ceil(count / max(size, 1))))
