"""Count over pairs of templates, for any type and any m.

Each kernel takes two sets of planes, and *lines* of the pairs to count. A line is one template on
the left against a run on the right, or a run against a run. Its distances fill a small buffer.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.simd import (
    LANES,
    ceiling,
    gap,
    larger,
    like,
    multiply_add,
    read,
    smaller,
    splat,
    write,
)
from texgauge.core.types import Array

#: The longest line.
LINE = 1024


@kernel
def shifted_lines(width: int, shifts: int, longest: int) -> Array:
    """The lines that pair ``left[:, i]`` with ``right[:, i + shift]``.

    A line is (index in `left`, index in `right`, length, whether the left index moves too).
    """
    moves = shifts < min(width, LINE // 4)
    many, along = (shifts, width) if moves else (width, shifts)
    pieces = (along + longest - 1) // longest
    size = ((along - 1) // (pieces * LANES) + 1) * LANES
    pieces = (along + size - 1) // size
    out = np.empty((pieces * many, 4), np.int64)
    for line in range(len(out)):
        first, other = line // many * size, line % many
        out[line, 0], out[line, 1] = first if moves else other, first + other
        out[line, 2], out[line, 3] = min(size, along - first), moves
    return out


@kernel
def triangle_lines(count: int) -> Array:
    """The lines of all pairs within one set, of at most `LINE` + 1 templates."""
    out = np.zeros((count - 1, 4), np.int64)
    for i in range(count - 1):
        out[i, 0], out[i, 1], out[i, 2] = i, i + 1, count - 1 - i
    return out


@inline
def distances(
    left: Array, right: Array, planes: tuple[int, int], lines: Array, line: int, out: Array
) -> int:
    """Write a line's Chebyshev distances over a range of planes to `out`; returns their number."""
    a, b, size, moves = lines[line, 0], lines[line, 1], lines[line, 2], lines[line, 3]
    first, end = planes[0], planes[1] - 1
    if size < LANES:
        for i in range(size):
            found = gap(left[first, a + i * moves], right[first, b + i])
            for c in range(first + 1, end + 1):
                found = larger(found, gap(left[c, a + i * moves], right[c, b + i]))
            out[i] = found
        return size  # type: ignore[no-any-return]
    # The last pass takes five planes if that many are left. Passing the flags as constants lets
    # the compiler make a loop for each case.
    c = first
    while c <= end:
        five = end == c + 4
        if moves:
            _pass(left, right, (c, end, c > first), (a, b, size), out, True, five)
        elif five:
            _pass(left, right, (c, end, c > first), (a, b, size), out, False, True)
        else:
            _pass(left, right, (c, end, c > first), (a, b, size), out, False, False)
        c += 4 + five
    return size  # type: ignore[no-any-return]


@inline
def _pass(
    left: Array,
    right: Array,
    planes: tuple[int, int, bool],
    line: tuple[int, int, int],
    out: Array,
    moves: bool,
    five: bool,
) -> None:
    """Four or five planes from the first, of which those past the last repeat that."""
    (c, end, later), (a, b, size), wide, wider = planes, line, left.shape[1], right.shape[1]
    d, e, f = min(c + 1, end), min(c + 2, end), min(c + 3, end)
    p, q, r, s = splat(left[c, a]), splat(left[d, a]), splat(left[e, a]), splat(left[f, a])
    t = splat(left[end, a])
    for start in range(0, size, LANES):
        i = min(start, size - LANES)  # the last vector overlaps the one before
        x, y = a + i, b + i
        if moves:
            p, q = read(left, c * wide + x), read(left, d * wide + x)
            r, s = read(left, e * wide + x), read(left, f * wide + x)
            t = read(left, end * wide + x)
        one = larger(gap(p, read(right, c * wider + y)), gap(q, read(right, d * wider + y)))
        two = larger(gap(r, read(right, e * wider + y)), gap(s, read(right, f * wider + y)))
        if five:
            one = larger(one, gap(t, read(right, end * wider + y)))
        if later:
            two = larger(two, read(out, i))
        write(out, i, larger(one, two))


@inline
def _tally(codes: Array, length: int, counts: Array) -> None:
    # Neighbors often have one code. Separate rows keep them from waiting on each other.
    last, size = len(counts) - 1, np.uint64(length)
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
def count_levels(left: Array, right: Array, lines: Array, counts: Array) -> None:
    """Add each 8- or 16-bit distance d to column d of `counts`, which has 1, 2 or 4 rows."""
    found = np.empty(LINE, left.dtype)
    for line in range(len(lines)):
        _tally(found, distances(left, right, (0, len(left)), lines, line, found), counts)


@kernel
def count_scaled(
    left: Array,
    right: Array,
    lines: Array,
    counts: Array,
    origin: float,
    scale: float,
    offset: float,
) -> None:
    """Add each float distance d to column ``ceil((d − origin)·scale + offset)``, or the nearest."""
    found, codes = np.full(LINE, origin), np.empty(LINE, np.uint32)
    top = splat(np.uint32(counts.shape[1] - 1))
    for line in range(len(lines)):
        size = distances(left, right, (0, len(left)), lines, line, found)
        for i in range(0, size, LANES):
            distance = read(found, i) - splat(origin) if origin else read(found, i)
            column = ceiling(distance * splat(scale) + splat(offset))
            if scale < 0:
                column = larger(column, splat(0.0))
            write(codes, i, smaller(like(column, codes), top))
        _tally(codes, size, counts)


@kernel
def count_binned(
    left: Array, right: Array, lines: Array, counts: Array, scale: float, offsets: Array
) -> None:
    """Add each whole distance d to the column that is the sum, over the one or two `offsets`, of
    ``floor(d·scale + offset)``, or to the last."""
    found, codes = np.zeros(LINE, left.dtype), np.empty(LINE, np.uint32)
    top = splat(np.uint32(counts.shape[1] - 1))
    first, second, both = splat(offsets[0]), splat(offsets[-1]), len(offsets) > 1
    for line in range(len(lines)):
        size = distances(left, right, (0, len(left)), lines, line, found)
        for i in range(0, size, LANES):
            distance = like(read(found, i), offsets)
            column = like(multiply_add(distance, splat(scale), first), codes)
            if both:
                column = column + like(multiply_add(distance, splat(scale), second), codes)
            write(codes, i, smaller(column, top))
        _tally(codes, size, counts)


@kernel
def count_between(
    left: Array, right: Array, lines: Array, counts: Array, limits: Array, guesses: Array, bits: int
) -> None:
    """Add each 64-bit distance d to the first column whose limit is at least d.

    The search starts from ``guesses[d >> bits]``.
    """
    found = np.empty(LINE, np.uint64)
    for line in range(len(lines)):
        for i in range(distances(left, right, (0, len(left)), lines, line, found)):
            cell = np.uint64(guesses[found[i] >> np.uint64(bits)])
            while found[i] > limits[cell]:
                cell += np.uint64(1)
            counts[0, cell] += 1


@kernel
def count_close(
    left: Array, right: Array, lines: Array, tolerance: Any, needed: Any, votes: Array
) -> int:
    """The pairs in which at least `needed` coordinates differ by `tolerance` or less.

    `tolerance` has the type of the planes, and `needed` that of the buffer `votes`.
    """
    found, end = 0, len(left) - 1
    for line in lines:
        a, b, size = np.uint64(line[0]), np.uint64(line[1]), np.uint64(line[2])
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
