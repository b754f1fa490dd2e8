"""Sort whole numbers inside a kernel, several times quicker than Numba's own sort."""

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.types import Array

_FEW = 24


@kernel
def sort(keys: Array) -> Array:
    """Sort ``int64`` keys in place, and return where each came from.

    Two counting passes order the leading bits. What they leave tied is done again, or by insertion.
    """
    order = np.arange(len(keys), dtype=np.uint32)
    spare_keys, spare_order = np.empty_like(keys), np.empty_like(order)
    waiting = [(0, len(keys))]
    while waiting:
        first, stop = waiting.pop()
        own, whence = keys[first:stop], order[first:stop]
        low = high = own[0]
        for key in own:
            low, high = min(low, key), max(high, key)
        needed = _bit_length(high - low)
        bits = min((needed + 1) // 2, _bit_length(len(own)) // 2 + 3, 11)
        shift = max(needed - 2 * bits, 0)
        _pass(own, whence, spare_keys, spare_order, low, shift, bits)
        _pass(spare_keys[: len(own)], spare_order, own, whence, low, shift + bits, bits)
        start = 0
        for i in range(1, len(own) + 1 if shift else 0):
            if i == len(own) or (own[i] - low) >> shift != (own[start] - low) >> shift:
                if i - start > _FEW:
                    waiting.append((first + start, first + i))
                elif i - start > 1:
                    _insertion(own, whence, start, i)
                start = i
    return order


@inline
def _bit_length(number: int) -> int:
    bits = 0
    while number >> bits:
        bits += 1
    return bits


@kernel
def _pass(
    keys: Array, order: Array, to_keys: Array, to_order: Array, low: int, shift: int, bits: int
) -> None:
    free, mask = np.zeros((1 << bits) + 1, np.uint32), (1 << bits) - 1
    for key in keys:
        free[np.uint64(((key - low) >> shift & mask) + 1)] += 1
    for digit in range(mask):
        free[digit + 1] += free[digit]
    for i in range(np.uint64(len(keys))):
        digit = np.uint64((keys[i] - low) >> shift & mask)  # type: ignore[assignment]
        place = free[digit]
        to_keys[place], to_order[place], free[digit] = keys[i], order[i], place + 1


@inline
def _insertion(keys: Array, order: Array, first: int, stop: int) -> None:
    for i in range(first + 1, stop):
        key, whence, j = keys[i], order[i], i
        while j > first and keys[j - 1] > key:
            keys[j], order[j] = keys[j - 1], order[j - 1]
            j -= 1
        keys[j], order[j] = key, whence
