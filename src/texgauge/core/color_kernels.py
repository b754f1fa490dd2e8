"""Compiled color conversions, in place on flat float planes.

The roots are Newton iterations without a division or a library call, so the loops vectorize.
"""

import numpy as np

from texgauge.core.jit import inline, kernel
from texgauge.core.types import Array

#: The bits of the float32 1, lowered to center the error of `_guess_power`.
_ONE = 1064992448.0
#: A pixel is gray if its linear channels differ by at most this, relative to their size.
_GRAY_RTOL = 1e-6


@inline
def _guess_power(value: float, power: float) -> float:
    """Return ``value ** power`` within 4 %, since a float's bits are nearly its logarithm."""
    bits = np.float32(value).view(np.int32)
    return np.float64(np.int32(_ONE + power * (bits - _ONE)).view(np.float32))


@inline
def _lab_f(ratio: float) -> float:
    """Return CIELAB's function f: a cube root, with a linear segment near zero."""
    root = _guess_power(ratio, -1 / 3)
    for _ in range(4):
        root += root * (1 - ratio * root * root * root) * (1 / 3)
    return ratio * root * root if ratio > 0.008856 else 7.787 * ratio + 16 / 116


@inline
def _lab_f_inverse(value: float) -> float:
    cube = value * value * value
    return cube if cube > 0.008856 else (value - 16 / 116) * (1 / 7.787)


@kernel
def decode_srgb(values: Array) -> None:
    """Convert sRGB values to linear light."""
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
def mix_channels(red: Array, green: Array, blue: Array, matrix: Array, lab: bool) -> None:
    """Multiply linear sRGB by `matrix`, in place. With `lab`, go on from relative XYZ to CIELAB."""
    xr, xg, xb = matrix[0, 0], matrix[0, 1], matrix[0, 2]
    yr, yg, yb = matrix[1, 0], matrix[1, 1], matrix[1, 2]
    zr, zg, zb = matrix[2, 0], matrix[2, 1], matrix[2, 2]
    for i in range(len(red)):
        r, g, b = red[i], green[i], blue[i]
        x, y, z = xr * r + xg * g + xb * b, yr * r + yg * g + yb * b, zr * r + zg * g + zb * b
        if lab:
            fx, fy, fz = _lab_f(x), _lab_f(y), _lab_f(z)
            gray = abs(r - g) + abs(b - g) <= _GRAY_RTOL * abs(g)
            x = 116 * fy - 16
            y = 0.0 if gray else 500 * (fx - fy)
            z = 0.0 if gray else 200 * (fy - fz)
        red[i], green[i], blue[i] = x, y, z


@kernel
def linear_from_lab(lightness: Array, a: Array, b: Array, matrix: Array) -> None:
    """Convert CIELAB to relative XYZ, and then by `matrix` to linear sRGB, in place."""
    rx, ry, rz = matrix[0, 0], matrix[0, 1], matrix[0, 2]
    gx, gy, gz = matrix[1, 0], matrix[1, 1], matrix[1, 2]
    bx, by, bz = matrix[2, 0], matrix[2, 1], matrix[2, 2]
    for i in range(len(lightness)):
        fy = (lightness[i] + 16) * (1 / 116)
        x, y, z = (
            _lab_f_inverse(fy + a[i] * 0.002),
            _lab_f_inverse(fy),
            _lab_f_inverse(fy - b[i] * 0.005),
        )
        lightness[i] = rx * x + ry * y + rz * z
        a[i] = gx * x + gy * y + gz * z
        b[i] = bx * x + by * y + bz * z


@kernel
def luma_of_floats(rgb: Array, thousandths: tuple[int, int, int], gray: Array) -> None:
    """Fill `gray` with the weighted sums of interleaved channels."""
    red, green, blue = thousandths
    for i in range(len(gray)):
        r, g, b = np.float64(rgb[3 * i]), np.float64(rgb[3 * i + 1]), np.float64(rgb[3 * i + 2])
        gray[i] = (r * red + g * green + b * blue) / 1000


@kernel
def luma_of_integers(rgb: Array, thousandths: tuple[int, int, int], gray: Array) -> None:
    """Do as `luma_of_floats` for up to 32 bits, which floats sum exactly, and round half up."""
    red, green, blue = thousandths
    for i in range(len(gray)):
        r, g, b = np.float64(rgb[3 * i]), np.float64(rgb[3 * i + 1]), np.float64(rgb[3 * i + 2])
        gray[i] = np.floor((r * red + g * green + b * blue + 500.5) * 0.001)
