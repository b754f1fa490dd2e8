"""The loops of `whitening`. Each runs along a row of patches, so that it vectorizes."""

import numpy as np

from texgauge.core import parallel
from texgauge.core.jit import kernel
from texgauge.core.types import Array

PATCH = 4

_RUN = 128  # patches at a time, whose values stay in the first cache
_STRIP = 64  # rows of patches in a block of work
_F = np.float32


def distances(planes: Array, pattern: Array, probes: Array) -> Array:
    """For each patch: its squared length times `pattern`, and times each of `probes`.

    There is a patch around each 2 × 2 square of pixels, moved inward at the edges, so the result
    is ``(1 + len(probes), rows // 2, cols // 2)``; NaN for a patch that holds one. `pattern` is a
    lower triangle.
    """
    size = len(planes) * PATCH**2
    if pattern.shape != (size, size) or probes.shape[2:] != (size,):
        raise ValueError("the whitening does not fit its channels")
    found = np.empty((1 + len(probes), planes.shape[1] // 2, planes.shape[2] // 2), np.float32)
    parallel.map_blocks(
        lambda strip: _distances(planes, pattern, probes, *strip, found),
        parallel.spans(found.shape[1], _STRIP),
    )
    return found


def pooled(squares: Array, channels: Array, cell: int) -> Array:
    """The root of the largest mean in each cell, for each of `channels`.

    A channel is a plane of `squares`, and how far a square of its values reaches from its middle.
    In a mean, NaN and all beyond the edges count as 0. A cell of only NaN gives −1.
    """
    rows, cols = squares.shape[1:]
    tops = np.empty((len(channels), -(-rows // cell), -(-cols // cell)), np.float32)
    parallel.map_blocks(
        lambda strip: _pool(squares, channels, cell, *strip, tops),
        parallel.spans(rows, max(_STRIP, cell)),
    )
    return tops


@kernel
def _distances(
    planes: Array, pattern: Array, probes: Array, top: int, bottom: int, found: Array
) -> None:
    values, partial = np.empty((len(pattern), _RUN), _F), np.empty(_RUN, _F)
    for row in range(top, bottom):
        y = min(max(2 * row - 1, 0), planes.shape[1] - PATCH)
        for left in range(0, found.shape[2], _RUN):
            count = min(_RUN, found.shape[2] - left)
            for at in range(len(values)):
                channel, down, right = at // PATCH**2, at // PATCH % PATCH, at % PATCH
                _gather(planes[channel, y + down], left, right, count, values[at])
            for number in range(len(found)):
                matrix = probes[number - 1] if number else pattern
                _add_squares(matrix, values, partial, found[number, row, left : left + count])


@kernel
def _gather(line: Array, left: int, right: int, count: int, into: Array) -> None:
    """One pixel of each of `count` patches."""
    first, last = int(left == 0), min(count, (len(line) - PATCH + 1) // 2 + 1 - left)
    start = 2 * left - 1 + right
    for at in range(first, last):
        into[np.uint64(at)] = line[np.uint64(start + 2 * at)]
    if first:
        into[0] = line[right]
    if last < count:
        into[last] = line[len(line) - PATCH + right]


@kernel
def _add_squares(matrix: Array, values: Array, partial: Array, total: Array) -> None:
    """The squared length of ``matrix @ values`` for each column; a square matrix is a triangle."""
    total[:] = 0
    for row in range(len(matrix)):
        partial[:] = 0
        for k in range(0, row + 1 if len(matrix) == len(values) else len(values), 4):
            p, q, r, s = (
                matrix[row, k],
                matrix[row, k + 1],
                matrix[row, k + 2],
                matrix[row, k + 3],
            )
            for at in range(len(total)):
                one = p * values[k, at] + q * values[k + 1, at]
                partial[at] += one + (r * values[k + 2, at] + s * values[k + 3, at])
        for at in range(len(total)):
            total[at] += partial[at] * partial[at]


@kernel
def _pool(squares: Array, channels: Array, cell: int, top: int, bottom: int, tops: Array) -> None:
    rows, cols = squares.shape[1:]
    widest = channels[:, 1].max()
    down, across = np.zeros(cols + 2 * widest, _F), np.empty(cols, _F)
    best = np.full(tops.shape[2] * cell, -1, _F)
    for number in range(len(tops)):
        plane, reach = squares[channels[number, 0]], channels[number, 1]
        share = _F(1 / (2 * reach + 1) ** 2)
        for row in range(top, bottom):
            down[:] = 0
            across[:] = 0
            for near in range(max(row - reach, 0), min(row + reach + 1, rows)):
                for col in range(cols):
                    value = plane[near, col]
                    down[np.uint64(widest + col)] += value if value == value else _F(0)
            for step in range(widest - reach, widest + reach + 1):
                for col in range(cols):
                    across[col] += down[np.uint64(step + col)]
            for col in range(cols):
                mean = across[col] * share if plane[row, col] == plane[row, col] else _F(-1)
                best[col] = mean if mean > best[col] else best[col]
            if (row + 1) % cell == 0 or row + 1 == rows:
                for col in range(tops.shape[2]):
                    largest = _F(-1)
                    for lane in range(cell):
                        largest = max(largest, best[np.uint64(col * cell + lane)])
                    tops[number, row // cell, col] = np.sqrt(largest) if largest > 0 else largest
                best[:] = -1
