"""Distribution entropy maps of 8- and 16-bit data, by updating counts as the window moves."""

import math
from itertools import product

import numpy as np

from texgauge.core import progress
from texgauge.core.parallel import map_blocks
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.templates import Templates
from texgauge.entropy.windows import Windows, even_spans


def updating_is_quicker(templates: Templates, windows: Windows) -> bool:
    """Whether updating is possible, and quicker than measuring each window afresh.

    The costs count the kernels' loops, with rough weights. Both ways give the same map.
    """
    field, count = templates.field, math.prod(windows.positions(templates))
    span = field.ruler.span
    if not field.narrow or max(span.numerator, span.denominator) > 2**32 or count > 65536:
        return False
    levels = field.top + 1
    updates = math.prod(windows.step) * 8 * count * (1 + levels / 2**14) + 4 * levels
    return updates < count**2 / 2 + 5e5  # the constant is what a call costs in Python


def sliding_maps(
    templates: Templates, windows: Windows, bins: int, fixed: bool, fewest: int
) -> Array:
    """The plain and the dequantized map, in nats.

    With `fixed`, windows take the field's range. The second map is made only if `fewest`, the
    number of levels that it needs, is not 0.
    """
    field, size = templates.field, windows.positions(templates)
    span = field.ruler.span.as_integer_ratio() if fixed else (0, 0)
    inside = np.ones(field.values.shape, bool) if field.inside is None else field.inside
    valid = np.ones(templates.grid, bool) if templates.valid is None else templates.valid
    (down, across), maps = windows.step, np.empty((2, *windows.shape))

    def tile(where: tuple[tuple[int, int], tuple[int, int]]) -> None:
        (top, _), (left, right) = where
        box = windows.covered(*where)
        pixels, counted = field.values[box].copy(), inside[box].copy()
        places = tuple(slice(box[a].start, box[a].stop - windows.size[a] + size[a]) for a in (0, 1))
        planes = np.array([view[places] for view in templates.views(field.values[None])])
        present = valid[places].copy()
        changes = np.zeros((present.shape[1] + 1, field.top + 2), np.int32)
        for row in range(len(present)):
            first = row - size[0] + 1
            if first > 0:
                kernels.sliding.update(planes, present, first - 1, first, row, size[1], -1, changes)
            kernels.sliding.update(planes, present, row, max(first, 0), row, size[1], 1, changes)
            if first >= 0 and first % down == 0:
                band = slice(first, first + windows.size[0])
                maps[:, top + first // down, left:right] = kernels.sliding.distribution_row(
                    changes,
                    pixels[band],
                    counted[band],
                    present[first : row + 1].sum(axis=0),
                    (windows.size[1], size[1], across),
                    (bins, fewest),
                    span,
                )
            progress.report(row / len(present))

    # Tiles overlap by a window, so they are several windows large, as far as memory allows.
    width = min(8 * size[1], max(2**22 // (field.top + 1), size[1]))
    heights = even_spans(windows.shape[0], max(max(6 * size[0], 64) // down, windows.shape[0] // 4))
    map_blocks(tile, list(product(heights, even_spans(windows.shape[1], max(width, 64) // across))))
    return maps
