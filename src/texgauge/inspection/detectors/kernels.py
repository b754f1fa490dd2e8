"""The compiled loops of the detectors, their calibration and tracing, each after its driver.

They are apart from their users, which import `parameters`, so that tuning compiles nothing again.
The kernels use plain loops and seldom allocate, since array operations are slow to compile.
Inner loops run along a row so that they vectorize. For the same reason computed indices are
unsigned, which spares the test for negative ones.
"""

from functools import cache

import numpy as np

from texgauge.core import parallel
from texgauge.core.jit import kernel
from texgauge.core.types import Array

#: The side of the patches of `patch_distances`.
PATCH = 4

#: The values of this many patches at a time stay in the first-level cache.
_RUN = 128
#: One block of work has this many rows of patches.
_STRIP = 64
#: Gaussians are cut off at this many deviations.
_TRUNCATE = 2.5
_F = np.float32


# Calibration


@kernel
def max_by_zone(responses: Array, zones: Array, out: Array) -> None:
    """Raise ``out[channel, zone]`` to the largest response of that channel in that zone."""
    for channel in range(len(responses)):
        for row in range(zones.shape[0]):
            for col in range(zones.shape[1]):
                if responses[channel, row, col] > out[channel, zones[row, col]]:
                    out[channel, zones[row, col]] = responses[channel, row, col]


def indices_above(responses: Array, zones: Array, limits: Array) -> Array:
    """Return the flat indices of the responses that are above ``limits[channel, zone]``."""
    indices = np.empty(responses.size, np.int64)
    count = _list_above(responses.ravel(), zones.ravel(), limits, limits.min(axis=1), indices)
    return indices[:count].copy()


@kernel
def _list_above(responses: Array, zones: Array, limits: Array, lowest: Array, out: Array) -> int:
    count = 0
    for channel in range(len(responses) // len(zones)):
        start, floor = channel * len(zones), lowest[channel]
        for cell in range(len(zones)):
            value = responses[np.uint64(start + cell)]
            if value > floor and value > limits[channel, zones[cell]]:
                out[count] = start + cell
                count += 1
    return count


@kernel
def add_rectangles(out: Array, places: Array, values: Array, height: float, width: float) -> None:
    """Add each value to a rectangle of `height` × `width` cells, and to one cell at least.

    The two rows of `places` hold the row and the column of each rectangle, in units of its size.
    """
    for k in range(len(values)):
        top, bottom = int(places[0, k] * height + 0.5), int((places[0, k] + 1) * height + 0.5)
        left, right = int(places[1, k] * width + 0.5), int((places[1, k] + 1) * width + 0.5)
        for row in range(top, min(max(bottom, top + 1), out.shape[0])):
            for col in range(left, min(max(right, left + 1), out.shape[1])):
                out[np.uint64(row), np.uint64(col)] += values[k]


# Whitening


def patch_distances(planes: Array, pattern: Array, probes: Array) -> Array:
    """Return the squared length of each patch times `pattern`, and times each of `probes`.

    There is a patch around each 2 × 2 square of pixels, moved inward at the edges. So the result
    is ``(1 + len(probes), rows // 2, cols // 2)``, with NaN for a patch that holds one. `pattern`
    must be lower triangular.
    """
    size = len(planes) * PATCH**2
    if pattern.shape != (size, size) or probes.shape[2:] != (size,):
        raise ValueError("the whitening does not fit its channels")
    out = np.empty((1 + len(probes), planes.shape[1] // 2, planes.shape[2] // 2), _F)

    def fill(strip: tuple[int, int]) -> None:
        _strip_distances(planes, pattern, probes, *strip, out)

    parallel.map_blocks(fill, parallel.spans(out.shape[1], _STRIP))
    return out


@kernel
def _strip_distances(
    planes: Array, pattern: Array, probes: Array, top: int, bottom: int, out: Array
) -> None:
    # Numba aligns what it allocates for whole vectors, which NumPy does not.
    work = np.empty((len(pattern) + 1, _RUN), _F)
    values, product = work[1:], work[0]
    for row in range(top, bottom):
        y = min(max(2 * row - 1, 0), planes.shape[1] - PATCH)
        for left in range(0, out.shape[2], _RUN):
            count = min(_RUN, out.shape[2] - left)
            for k in range(len(values)):
                channel, down, right = k // (PATCH * PATCH), k // PATCH % PATCH, k % PATCH
                _gather(planes[channel, y + down], left, right, count, values[k])
            for number in range(len(out)):
                matrix = probes[number - 1] if number else pattern
                _squared_lengths(matrix, values, product, out[number, row, left : left + count])


@kernel
def _gather(line: Array, left: int, right: int, count: int, out: Array) -> None:
    """Copy the pixel in column `right` of each of `count` patches, from patch number `left` on."""
    first, last = int(left == 0), min(count, (len(line) - PATCH + 1) // 2 + 1 - left)
    start = 2 * left - 1 + right
    for k in range(first, last):
        out[np.uint64(k)] = line[np.uint64(start + 2 * k)]
    if first:
        out[0] = line[right]
    if last < count:
        out[last] = line[len(line) - PATCH + right]


@kernel
def _squared_lengths(matrix: Array, values: Array, product: Array, out: Array) -> None:
    """Write the squared length of each column of ``matrix @ values``.

    A square matrix is taken as lower triangular.
    """
    for col in range(len(out)):
        out[col] = 0
    for row in range(len(matrix)):
        for col in range(len(out)):
            product[col] = 0
        for k in range(0, row + 1 if len(matrix) == len(values) else len(values), 4):
            p, q = matrix[row, k], matrix[row, k + 1]
            r, s = matrix[row, k + 2], matrix[row, k + 3]
            for col in range(len(out)):
                half = p * values[k, col] + q * values[k + 1, col]
                product[col] += half + (r * values[k + 2, col] + s * values[k + 3, col])
        for col in range(len(out)):
            out[col] += product[col] * product[col]


def max_pooled_roots(squares: Array, channels: Array, cell: int) -> Array:
    """Return the root of the largest local mean in each cell, for each of `channels`.

    A channel is the index of a plane of `squares`, and the radius of the square that is averaged.
    In a mean, NaN and all beyond the edges count as 0. A cell of only NaN gives −1.
    """
    rows, cols = squares.shape[1:]
    out = np.empty((len(channels), -(-rows // cell), -(-cols // cell)), _F)
    length = out.shape[2] * cell + 2 * int(channels[:, 1].max())

    def fill(strip: tuple[int, int]) -> None:
        _pool_strip(squares, channels, cell, *strip, np.empty((3, length), _F), out)

    parallel.map_blocks(fill, parallel.spans(rows, max(_STRIP, cell)))
    return out


@kernel
def _pool_strip(
    squares: Array, channels: Array, cell: int, top: int, bottom: int, work: Array, out: Array
) -> None:
    rows, cols = squares.shape[1], squares.shape[2]
    column_sums, sums, maxima = work[0], work[1], work[2]
    for channel in range(len(out)):
        plane, radius = squares[channels[channel, 0]], channels[channel, 1]
        share = _F(1 / ((2 * radius + 1) * (2 * radius + 1)))
        for row in range(top, bottom):
            for col in range(len(sums)):
                column_sums[col] = sums[col] = 0
            if row % cell == 0:
                for col in range(len(maxima)):
                    maxima[col] = -1
            for near in range(max(row - radius, 0), min(row + radius + 1, rows)):
                for col in range(cols):
                    value = plane[near, col]
                    column_sums[np.uint64(radius + col)] += value if value == value else _F(0)
            for step in range(2 * radius + 1):
                for col in range(cols):
                    sums[col] += column_sums[np.uint64(step + col)]
            for col in range(cols):
                mean = sums[col] * share if plane[row, col] == plane[row, col] else _F(-1)
                maxima[col] = mean if mean > maxima[col] else maxima[col]
            if (row + 1) % cell == 0 or row + 1 == rows:
                for col in range(out.shape[2]):
                    largest = _F(-1)
                    for lane in range(cell):
                        largest = max(largest, maxima[np.uint64(col * cell + lane)])
                    out[channel, row // cell, col] = np.sqrt(largest) if largest > 0 else largest


# Shapes


def nearest_squared_distances(codes: Array, memory: Array) -> Array:
    """Return the squared distance from each column of `codes` to the nearest row of `memory`.

    The number of rows of `codes` must be a multiple of 4.
    """
    nearest = np.full(codes.shape[1], np.inf, _F)
    _update_nearest(codes, np.ascontiguousarray(memory), np.empty_like(nearest), nearest)
    return nearest


@kernel
def _update_nearest(codes: Array, points: Array, sums: Array, nearest: Array) -> None:
    """Lower `nearest` to the squared distances of the columns of `codes` from the `points`."""
    for n in range(len(points)):
        for col in range(len(nearest)):
            sums[col] = 0
        for k in range(0, len(codes), 4):
            p, q, r, s = points[n, k], points[n, k + 1], points[n, k + 2], points[n, k + 3]
            for col in range(len(nearest)):
                a, b = codes[k, col] - p, codes[k + 1, col] - q
                c, d = codes[k + 2, col] - r, codes[k + 3, col] - s
                sums[col] += (a * a + b * b) + (c * c + d * d)
        for col in range(len(nearest)):
            nearest[col] = sums[col] if sums[col] < nearest[col] else nearest[col]


def farthest_points(codes: Array, count: int) -> tuple[Array, Array]:
    """Choose `count` columns, each the farthest from those before it (Gonzalez 1985).

    Returns their indices, and every column's squared distance to the nearest but the last of them.
    """
    chosen, nearest = np.zeros(count, np.int64), np.full(codes.shape[1], np.inf, _F)
    # Floats that are not negative sort as their bits do, and a maximum of integers vectorizes.
    bits = nearest.view(np.int32)
    _choose_farthest(codes, codes.T.copy(), np.empty_like(nearest), nearest, bits, chosen)
    return chosen, nearest


@kernel
def _choose_farthest(
    codes: Array, points: Array, sums: Array, nearest: Array, bits: Array, chosen: Array
) -> None:
    for step in range(1, len(chosen)):
        last = chosen[step - 1]
        _update_nearest(codes, points[last : last + 1], sums, nearest)
        largest, start = np.int32(-1), 0
        # Finding the run with the maximum first keeps the search for its place short.
        for first in range(0, len(bits), _RUN):
            in_run = np.int32(0)
            for col in range(min(_RUN, len(bits) - first)):
                in_run = max(in_run, bits[np.uint64(first + col)])
            if in_run > largest:
                largest, start = in_run, first
        chosen[step] = start
        while bits[chosen[step]] != largest:
            chosen[step] += 1


# Structure


def gradient_histograms(plane: Array, cell: int) -> Array:
    """Return ``(8, rows // cell, cols // cell)``: the mean gradient of each cell by direction.

    A gradient counts for the two directions next to its own. The edges of the plane have none.
    """
    out = np.zeros((8, len(plane) // cell, plane.shape[1] // cell), _F)
    angles = np.arange(8) * np.pi / 4
    line = np.zeros((2, plane.shape[1]), _F)
    _add_gradients(plane, np.cos(angles, dtype=_F), np.sin(angles, dtype=_F), cell, line, out)
    return out / _F(cell * cell)


@kernel
def _add_gradients(
    plane: Array, cosines: Array, sines: Array, cell: int, line: Array, out: Array
) -> None:
    floors, shares = line[0], line[1]
    for row in range(1, min(len(plane) - 1, out.shape[1] * cell)):
        above, middle, below = plane[row - 1], plane[row], plane[row + 1]
        for col in range(len(middle) - 2):
            x, y = middle[col + 2] - middle[col], below[col + 1] - above[col + 1]
            floors[col + 1] = np.sqrt(_F(0.5) * (x * x + y * y))
        for direction in range(len(out)):
            cosine, sine = cosines[direction], sines[direction]
            for col in range(len(middle) - 2):
                x, y = middle[col + 2] - middle[col], below[col + 1] - above[col + 1]
                share = cosine * x + sine * y - floors[col + 1]
                shares[col + 1] = _F(0) if share < 0 else share
            for col in range(out.shape[2]):
                for lane in range(cell):
                    out[direction, row // cell, col] += shares[np.uint64(col * cell + lane)]


# Tracing


def gaussian_smooth(planes: Array, sigma: float) -> Array:
    """Smooth each of ``(channels, rows, cols)`` planes; the values at the edges continue outward.

    On small float32 windows SciPy's `gaussian_filter` takes several times as long.
    """
    weights = _gaussian_weights(sigma)
    out, line = np.zeros(planes.shape, _F), np.empty(planes.shape[2] + len(weights) - 1, _F)
    _convolve(np.ascontiguousarray(planes, _F), weights, line, out)
    return out


@cache
def _gaussian_weights(sigma: float) -> Array:
    radius = round(_TRUNCATE * sigma)
    weights = np.exp(-0.5 * np.square(np.arange(-radius, radius + 1) / sigma))
    return np.asarray(weights / weights.sum(), _F)


@kernel
def _convolve(planes: Array, weights: Array, line: Array, out: Array) -> None:
    radius, rows, cols = len(weights) // 2, planes.shape[1], planes.shape[2]
    for channel in range(len(planes)):
        for row in range(rows):
            for col in range(len(line)):
                line[col] = 0
            for step in range(len(weights)):
                near, weight = min(max(row + step - radius, 0), rows - 1), weights[step]
                for col in range(cols):
                    line[np.uint64(radius + col)] += weight * planes[channel, near, col]
            for col in range(radius):
                line[col], line[radius + cols + col] = line[radius], line[radius + cols - 1]
            for step in range(len(weights)):
                weight = weights[step]
                for col in range(cols):
                    out[channel, row, col] += weight * line[np.uint64(step + col)]
