"""The shape of a template, on images, volumes and joint channels.

`m` has a side for each axis of a field: (rows, cols); (slices, rows, cols); or, with the channels
joined, (channels, slices, rows, cols). Callers give two or three numbers.
"""

import math
from functools import lru_cache
from itertools import product
from typing import Any

import numpy as np

from texgauge.core import limits
from texgauge.core.checks import as_int, as_shape
from texgauge.core.errors import SettingError

Sides = tuple[int, ...]


def as_sides(value: Any, name: str, high: int | None = None) -> Sides:
    """One number for (rows, cols), or two, or three for (slices, rows, cols)."""
    if not (isinstance(value, list | tuple) or np.ndim(value)) or len(value) == 2:
        return as_shape(value, name, high)
    if len(value) != 3:
        raise ValueError(
            f"{name}={value!r} is not a size; pass one integer, (rows, cols), or for a volume "
            "(slices, rows, cols)"
        )
    return tuple(as_int(side, name, 1, high) for side in value)


def spans_slices(m: Sides) -> bool:
    return len(m) > 2 and m[-3] > 1


def extending(m: Sides) -> tuple[bool, ...]:
    """The axes that templates grow along, that `delay` spaces out, and that scales coarsen.

    Those are rows and columns; slices only if a template spans several; and never channels.
    """
    return (False, spans_slices(m), True, True)[-len(m) :]


def extent(m: Sides, delay: int, enlarged: bool) -> Sides:
    """How many pixels a template spans along each axis."""
    sides = zip(m, extending(m), strict=True)
    return tuple((side + enlarged - 1) * delay + 1 if own else side for side, own in sides)


def check_size(m: Sides) -> None:
    if max(m[-3:]) > limits.MAX_M:
        raise SettingError(f"m={max(m[-3:])} is past the limit; use {limits.MAX_M} or less")
    if math.prod(m) > limits.MAX_M**2:
        raise SettingError(
            f"a template of {math.prod(m):,} values is past the limit of {limits.MAX_M**2:,}; "
            "use a smaller m"
        )


@lru_cache(maxsize=256)
def cells(m: Sides, delay: int, enlarged: bool) -> list[Sides]:
    """Where each value of a template lies, in C order; those that enlarge it come last."""
    grows = extending(m)
    found = product(*(range(side + (enlarged and own)) for side, own in zip(m, grows, strict=True)))
    ordered = sorted(found, key=lambda cell: any(map(int.__eq__, cell, m)))
    steps = [delay if own else 1 for own in grows]
    return [tuple(map(int.__mul__, cell, steps)) for cell in ordered]
