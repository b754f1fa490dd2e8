"""Gather templates into planes, and take the Chebyshev distances between pairs of them.

A pair kernel takes two sets of planes, and the *lines* of pairs to count. A line is one template on
the left against a run on the right, or a run against a run. It is stored as a row of four numbers:
the index on the left, the index on the right, its length, and whether the left index moves too. Its
distances fill a small buffer.
"""

import numpy as np

from texgauge.core.jit import force_inline, kernel
from texgauge.core.simd import LANES, gap, larger, prefetch, read, splat, write
from texgauge.core.types import Array

#: The most pairs in a line.
LINE = 1024


@kernel
def valid_positions(inside: Array, offsets: Array, grid: tuple[int, int]) -> Array:
    """Return which positions have all their coordinates `inside`."""
    valid, flat = np.ones(grid, np.bool_), inside.ravel()
    for row in range(grid[0]):
        for offset in offsets:
            valid_row, line = valid[row], flat[row * inside.shape[1] + offset :]
            for col in range(grid[1]):
                valid_row[col] &= line[col]
    return valid


@kernel
def valid_starts(valid: Array, grid: tuple[int, int], stride: int, count: int) -> Array:
    """Return the flat index of each of the `count` valid positions; of all if `valid` is empty."""
    out, used = np.empty(count + 1, np.uint32), np.uint64(0)
    for row in range(grid[0]):
        for col in range(grid[1]):
            out[used] = row * stride + col
            used += np.uint64(valid[row, col] if valid.size else True)
    return out[:count]


@kernel
def starts_of(numbers: Array, across: int, stride: int) -> Array:
    """Return the flat indices of these positions, of which there are `across` in a row."""
    out = np.empty(len(numbers), np.uint32)
    for i, number in enumerate(numbers):
        out[i] = number + np.int32((number + 0.5) / across) * (stride - across)
    return out


@kernel
def gather_planes(values: Array, starts: Array, offsets: Array) -> Array:
    """Return the planes of templates: row c is ``values[starts + offsets[c]]``."""
    out = np.empty((len(offsets), len(starts)), values.dtype)
    for i, start in enumerate(starts):
        soon = starts[np.uint64(min(i + 64, len(starts) - 1))]
        for c, offset in enumerate(offsets):
            prefetch(values, soon + offset)
            out[np.uint64(c), np.uint64(i)] = values[np.uint64(start + offset)]
    return out


@kernel
def permuted_range(first: int, length: int, count: int, keys: Array) -> Array:
    """Return `length` places of a random order of ``range(count)``, from `first` and wrapping.

    The order is a Feistel network on two digits, so any part of it can be had without storing the
    whole. `keys` holds a random digit for each round and digit; its width squared is at least
    `count`.
    """
    radix = keys.shape[1]
    out = np.empty(length, np.int64)
    place = first % count
    major, minor = divmod(place, radix)
    for i in range(length):
        high, low = major, minor
        while True:
            for key in range(4):
                mixed = high + np.int64(keys[key, np.uint64(low)])
                high, low = low, mixed - radix * (mixed >= radix)
            out[i] = high * radix + low
            if out[i] < count:
                break
        place, minor = place + 1, minor + 1
        if place == count:
            place = major = minor = 0
        elif minor == radix:
            major, minor = major + 1, 0
    return out


@kernel
def floyd_draws(words: Array, count: int, size: int, draws: int) -> Array:
    """Return sorted rows of `size` of the numbers below `count`, from random 32-bit `words`.

    They are those of NumPy's ``Generator.choice``, which takes ten times as long for each: Floyd's
    sampling, on Lemire's bounded integers.
    """
    out, chosen, used = np.empty((draws, size + 1), np.uint32), np.zeros(count, np.bool_), 0
    for draw in range(draws):
        for bound in range(count - size + 1, count + 1):
            product = np.int64(words[used]) * bound
            used += 1
            while product & 0xFFFFFFFF < bound and product & 0xFFFFFFFF < 2**32 % bound:
                product = np.int64(words[used]) * bound
                used += 1
            chosen[bound - 1 if chosen[product >> 32] else product >> 32] = True
        filled = 0
        for number in range(count):
            out[draw, filled] = number
            filled += chosen[number]
            chosen[number] = False
    return out[:, :size]


@kernel
def shifted_lines(width: int, shifts: int, longest: int) -> Array:
    """Return the lines that pair ``left[:, i]`` with ``right[:, i + shift]``."""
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
    """Return the lines of all pairs within one set, of at most `LINE` + 1 templates."""
    out = np.zeros((count - 1, 4), np.int64)
    for i in range(count - 1):
        out[i, 0], out[i, 1], out[i, 2] = i, i + 1, count - 1 - i
    return out


@force_inline
def line_distances(
    left: Array, right: Array, planes: tuple[int, int], lines: Array, line: int, out: Array
) -> int:
    """Write a line's Chebyshev distances over a range of planes to `out`; return their number."""
    a, b, size, moves = lines[line, 0], lines[line, 1], lines[line, 2], lines[line, 3]
    first, end = planes[0], planes[1] - 1
    if size < LANES:
        for i in range(size):
            distance = gap(left[first, a + i * moves], right[first, b + i])
            for c in range(first + 1, end + 1):
                distance = larger(distance, gap(left[c, a + i * moves], right[c, b + i]))
            out[i] = distance
        return size  # type: ignore[no-any-return]
    # The last pass takes five planes if that many are left. Passing the flags as constants lets
    # the compiler make a loop for each case.
    c = first
    while c <= end:
        five = end == c + 4
        if moves:
            _vector_pass(left, right, (c, end, c > first), (a, b, size), out, True, five)
        elif five:
            _vector_pass(left, right, (c, end, c > first), (a, b, size), out, False, True)
        else:
            _vector_pass(left, right, (c, end, c > first), (a, b, size), out, False, False)
        c += 4 + five
    return size  # type: ignore[no-any-return]


@force_inline
def _vector_pass(
    left: Array,
    right: Array,
    planes: tuple[int, int, bool],
    line: tuple[int, int, int],
    out: Array,
    moves: bool,
    five: bool,
) -> None:
    """Take the distances over four or five planes. Those past the last plane repeat it."""
    (c, end, accumulate), (a, b, size), left_width, right_width = (
        planes,
        line,
        left.shape[1],
        right.shape[1],
    )
    d, e, f = min(c + 1, end), min(c + 2, end), min(c + 3, end)
    p, q, r, s = splat(left[c, a]), splat(left[d, a]), splat(left[e, a]), splat(left[f, a])
    t = splat(left[end, a])
    for start in range(0, size, LANES):
        i = min(start, size - LANES)  # the last vector overlaps the one before
        x, y = a + i, b + i
        if moves:
            p, q = read(left, c * left_width + x), read(left, d * left_width + x)
            r, s = read(left, e * left_width + x), read(left, f * left_width + x)
            t = read(left, end * left_width + x)
        one = larger(
            gap(p, read(right, c * right_width + y)), gap(q, read(right, d * right_width + y))
        )
        two = larger(
            gap(r, read(right, e * right_width + y)), gap(s, read(right, f * right_width + y))
        )
        if five:
            one = larger(one, gap(t, read(right, end * right_width + y)))
        if accumulate:
            two = larger(two, read(out, i))
        write(out, i, larger(one, two))


@force_inline
def add_to_counts(codes: Array, length: int, counts: Array) -> None:
    """Count each code in its column of `counts`, which has 1, 2 or 4 rows."""
    # Neighbors often have the same code. Separate rows keep them from waiting on each other.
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
