"""Bring templates into the layout that the pair kernels read."""

import numpy as np

from texgauge.core.jit import kernel
from texgauge.core.simd import prefetch
from texgauge.core.types import Array


@kernel
def fitting(inside: Array, offsets: Array, grid: tuple[int, int]) -> Array:
    """Which positions have all their coordinates `inside`."""
    valid, flat = np.ones(grid, np.bool_), inside.ravel()
    for row in range(grid[0]):
        for offset in offsets:
            own, line = valid[row], flat[row * inside.shape[1] + offset :]
            for col in range(grid[1]):
                own[col] &= line[col]
    return valid


@kernel
def starts(valid: Array, grid: tuple[int, int], stride: int, count: int) -> Array:
    """The flat index of each of the `count` valid positions; all are, if `valid` is empty."""
    out, used = np.empty(count + 1, np.uint32), np.uint64(0)
    for row in range(grid[0]):
        for col in range(grid[1]):
            out[used] = row * stride + col
            used += np.uint64(valid[row, col] if valid.size else True)
    return out[:count]


@kernel
def starts_of(numbers: Array, across: int, stride: int) -> Array:
    """The flat indices of these positions, of which there are `across` in a row."""
    out = np.empty(len(numbers), np.uint32)
    for i, number in enumerate(numbers):
        out[i] = number + np.int32((number + 0.5) / across) * (stride - across)
    return out


@kernel
def planes(values: Array, starts: Array, offsets: Array) -> Array:
    """Row c holds coordinate c of each template: ``values[starts + offsets[c]]``."""
    out = np.empty((len(offsets), len(starts)), values.dtype)
    for i, start in enumerate(starts):
        soon = starts[np.uint64(min(i + 64, len(starts) - 1))]
        for c, offset in enumerate(offsets):
            prefetch(values, soon + offset)
            out[np.uint64(c), np.uint64(i)] = values[np.uint64(start + offset)]
    return out


@kernel
def interleaved(planes: Array, order: Array) -> Array:
    """``planes[:, order].T``, flat."""
    out = np.empty((len(order), len(planes)), planes.dtype)
    for c, plane in enumerate(planes):
        for i, number in enumerate(order):
            out[i, c] = plane[number]
    return out.ravel()


@kernel
def shuffled(first: int, length: int, count: int, keys: Array) -> Array:
    """`length` places, from `first` and wrapping around, of a random order of ``range(count)``.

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
