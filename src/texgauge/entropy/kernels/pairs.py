"""Count over pairs of templates, for any type and any m.

Each kernel takes two sets of planes, and pairs ``left[:, i]`` with ``right[:, i + shift]`` for
every shift that fits. It goes through them in *lines* that fill a small buffer in a loop that
vectorizes: one template against many shifts or, if there are few shifts, many templates at one.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.types import Array
from texgauge.entropy.kernels.vectors import gap

LINE = 2048


@inline
def larger(a: Any, b: Any) -> Any:
    return a if a > b else b  # max() would also test for NaN


@kernel
def lines(left: Array, right: Array, size: int) -> Array:
    """Rows of (index in `left`, index in `right`, length, whether the left index moves too)."""
    width = left.shape[1]
    shifts = right.shape[1] - width + 1
    moves = shifts < min(width, size // 4)
    many, along = (shifts, width) if moves else (width, shifts)
    out = np.empty(((along + size - 1) // size * many, 4), np.uint64)
    for line in range(len(out)):
        first, other = line // many * size, line % many
        out[line, 0], out[line, 1] = first if moves else other, first + other
        out[line, 2], out[line, 3] = min(size, along - first), moves
    return out


@kernel
def distances(left: Array, right: Array, line: Array, out: Array) -> None:
    """Write the Chebyshev distances of a line to the start of `out`, four planes a pass."""
    a, b, size, end = line[0], line[1], line[2], len(left) - 1
    for c in range(0, len(left), 4):
        d, e, f = min(c + 1, end), min(c + 2, end), min(c + 3, end)
        if line[3]:
            for i in range(size):
                x, y = a + i, b + i
                one = larger(gap(left[c, x], right[c, y]), gap(left[d, x], right[d, y]))
                two = larger(gap(left[e, x], right[e, y]), gap(left[f, x], right[f, y]))
                out[i] = larger(larger(one, two), out[i]) if c else larger(one, two)
        else:
            p, q, r, s = left[c, a], left[d, a], left[e, a], left[f, a]
            for i in range(size):
                one = larger(gap(p, right[c, b + i]), gap(q, right[d, b + i]))
                two = larger(gap(r, right[e, b + i]), gap(s, right[f, b + i]))
                out[i] = larger(larger(one, two), out[i]) if c else larger(one, two)


@inline
def _tally(codes: Array, size: Any, counts: Array) -> None:
    # Neighbors often have one code. Separate rows keep them from waiting on each other.
    last = len(counts) - 1
    one, two, three, four = counts[0], counts[1 & last], counts[2 & last], counts[3 & last]
    quarter = size >> np.uint64(2)
    half = quarter + quarter
    for i in range(quarter):
        p, q, r, s = codes[i], codes[i + quarter], codes[i + half], codes[i + half + quarter]
        one[p] += 1
        two[q] += 1
        three[r] += 1
        four[s] += 1
    for i in range(half + half, size):
        one[codes[i]] += 1


@kernel
def count_levels(left: Array, right: Array, counts: Array) -> None:
    """Add each 8- or 16-bit distance d to column d of `counts`, which has 1 or 4 rows."""
    found = np.empty(LINE, left.dtype)
    for line in lines(left, right, len(found)):
        distances(left, right, line, found)
        _tally(found, line[2], counts)


@kernel
def count_scaled(
    left: Array, right: Array, counts: Array, origin: float, scale: float, offset: float
) -> None:
    """Add each float distance d to column ``ceil((d − origin)·scale + offset)``, or the nearest."""
    found, codes = np.empty(LINE), np.empty(LINE, np.uint32)
    top = float(counts.shape[1] - 1)
    for line in lines(left, right, len(found)):
        distances(left, right, line, found)
        for i in range(line[2]):
            code = larger(np.ceil((found[i] - origin) * scale + offset), 0.0)
            codes[i] = np.int32(code if code < top else top)
        _tally(codes, line[2], counts)


@kernel
def count_between(
    left: Array, right: Array, counts: Array, limits: Array, guesses: Array, bits: int
) -> None:
    """Add each 64-bit distance d to the first column whose limit is at least d.

    The search starts from ``guesses[d >> bits]``.
    """
    found = np.empty(LINE, np.uint64)
    for line in lines(left, right, len(found)):
        distances(left, right, line, found)
        for i in range(line[2]):
            cell = np.uint64(guesses[found[i] >> np.uint64(bits)])
            while found[i] > limits[cell]:
                cell += np.uint64(1)
            counts[0, cell] += 1


@kernel
def count_close(left: Array, right: Array, tolerance: Any, needed: Any, votes: Array) -> int:
    """The pairs in which at least `needed` coordinates differ by `tolerance` or less.

    `tolerance` has the type of the planes, and `needed` that of the buffer `votes`.
    """
    found, end = 0, len(left) - 1
    for line in lines(left, right, len(votes)):
        a, b, size = line[0], line[1], line[2]
        for i in range(size):
            votes[i] = 0
        for c in range(0, len(left), 2):
            d, counted = min(c + 1, end), c < end
            if line[3]:
                for i in range(size):
                    one = gap(left[c, a + i], right[c, b + i]) <= tolerance
                    two = gap(left[d, a + i], right[d, b + i]) <= tolerance
                    votes[i] += np.uint8(one) + np.uint8(two & counted)
            else:
                p, q = left[c, a], left[d, a]
                for i in range(size):
                    one = gap(p, right[c, b + i]) <= tolerance
                    two = gap(q, right[d, b + i]) <= tolerance
                    votes[i] += np.uint8(one) + np.uint8(two & counted)
        passed = np.uint16(0)
        for i in range(size):
            passed = np.uint16(passed + (votes[i] >= needed))
        found += passed  # type: ignore[assignment]
    return found


@kernel
def closest(planes: Array, first: int, stop: int, best: Any) -> Any:
    """`best`, or a smaller distance from one of these templates to a later one.

    The templates are sorted by their first coordinate, which bounds the search.
    """
    for i in range(first, stop):
        for j in range(i + 1, planes.shape[1]):
            distance = gap(planes[0, i], planes[0, j])
            if distance >= best:
                break
            for c in range(1, len(planes)):
                distance = larger(distance, gap(planes[c, i], planes[c, j]))
                if distance >= best:
                    break
            best = min(best, distance)
    return best
