"""Compiled color conversions, in place on flat float planes.

The roots are Newton iterations without a division or a library call, so the loops vectorize.
"""

from typing import Any

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.types import Array

_ONE = 1064992448.0  # the bits of float32 1, lowered to center the error of the first guess
_GRAY = 1e-6  # linear channels this close, relative to their size, are equal but for rounding


@inline
def _guess_power(value: float, power: float) -> Any:
    """``value ** power`` within 4 %: the bits of a float are nearly its logarithm."""
    bits = np.float32(value).view(np.int32)
    return np.float64(np.int32(_ONE + power * (bits - _ONE)).view(np.float32))


@inline
def _compress(ratio: float) -> Any:
    """CIELAB's cube root, with its linear toe."""
    root = _guess_power(ratio, -1 / 3)
    for _ in range(4):
        root += root * (1 - ratio * root * root * root) * (1 / 3)
    return ratio * root * root if ratio > 0.008856 else 7.787 * ratio + 16 / 116


@inline
def _expand(value: float) -> float:
    cube = value * value * value
    return cube if cube > 0.008856 else (value - 16 / 116) * (1 / 7.787)


@kernel
def decode_srgb(values: Array) -> None:
    """sRGB to linear light."""
    for i in range(len(values)):
        value = values[i]
        base = (value + 0.055) * (1 / 1.055)
        root = _guess_power(base, -1 / 5)
        for _ in range(4):
            square = root * root
            root += root * (1 - base * square * square * root) * (1 / 5)
        power = base * root  # base ** 0.8
        values[i] = power * power * power if value > 0.04045 else value * (1 / 12.92)


@kernel
def mix_channels(first: Array, second: Array, third: Array, matrix: Array, lab: bool) -> None:
    """Multiply linear sRGB by `matrix`; with `lab`, go on from relative XYZ to CIELAB."""
    xr, xg, xb, yr, yg, yb, zr, zg, zb = matrix.ravel()
    for i in range(len(first)):
        r, g, b = first[i], second[i], third[i]
        x, y, z = xr * r + xg * g + xb * b, yr * r + yg * g + yb * b, zr * r + zg * g + zb * b
        if lab:
            fx, fy, fz = _compress(x), _compress(y), _compress(z)
            gray = abs(r - g) + abs(b - g) <= _GRAY * abs(g)
            x = 116 * fy - 16
            y = 0.0 if gray else 500 * (fx - fy)
            z = 0.0 if gray else 200 * (fy - fz)
        first[i], second[i], third[i] = x, y, z


@kernel
def linear_from_lab(first: Array, second: Array, third: Array, matrix: Array) -> None:
    """CIELAB to relative XYZ, and through `matrix` to linear sRGB."""
    rx, ry, rz, gx, gy, gz, bx, by, bz = matrix.ravel()
    for i in range(len(first)):
        fy = (first[i] + 16) * (1 / 116)
        x, y, z = _expand(fy + second[i] * 0.002), _expand(fy), _expand(fy - third[i] * 0.005)
        first[i] = rx * x + ry * y + rz * z
        second[i] = gx * x + gy * y + gz * z
        third[i] = bx * x + by * y + bz * z
