"""Argument checks whose errors name the value and the remedy."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from texgauge.core.types import Array


def as_int(value: Any, name: str, low: int = 1, high: int | None = None) -> int:
    """Return a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name}={value!r} is not a whole number; pass an integer")
    if int(value) < low:
        raise ValueError(f"{name}={value} is too small; use {low} or more")
    if high is not None and int(value) > high:
        raise ValueError(f"{name}={value} is past the limit; use {high:,} or less")
    return int(value)


def as_real(
    value: Any, name: str, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> float:
    """Return a finite number from `low` to `high`; `strict` excludes both ends."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name}={value!r} is not a number; pass a float")
    number = float(value)
    inside = low < number < high if strict else low <= number <= high
    if not (inside and math.isfinite(number)):
        above, below = ("above", "below") if strict else ("at least", "at most")
        ends = [f"{w} {end:g}" for w, end in ((above, low), (below, high)) if math.isfinite(end)]
        wanted = " and ".join(ends) or "finite"
        raise ValueError(f"{name}={value} is out of range; use a number that is {wanted}")
    return number


def as_shape(value: Any, name: str, high: int | None = None) -> tuple[int, int]:
    """Return ``(rows, cols)`` from one positive integer or two."""
    sides = list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value, value]
    if len(sides) != 2:
        raise ValueError(f"{name}={value!r} is not a size; pass one integer or (rows, cols)")
    return as_int(sides[0], name, 1, high), as_int(sides[1], name, 1, high)


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    """Return `value` if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} is unknown; choose from {', '.join(choices)}")
    return value


def as_flag(value: Any, name: str) -> bool:
    """Return a truth value, refusing what merely converts to one."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name}={value!r} is not a switch; pass True or False")
    return bool(value)


def as_finite(value: Any, name: str, shape: tuple[int, ...], wanted: str) -> Array:
    """Check an array of finite numbers; −1 in `shape` is any length but 0."""
    try:
        numbers = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    fits = numbers.ndim == len(shape) and all(
        side in (-1, found) for side, found in zip(shape, numbers.shape, strict=True)
    )
    if not (fits and numbers.size and np.isfinite(numbers).all()):
        raise ValueError(f"{name}={value!r} is unusable; give finite numbers: {wanted}")
    return numbers
