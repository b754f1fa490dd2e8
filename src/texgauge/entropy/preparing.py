"""From a caller's image and mask to a field: check, clip, and find the grid that floats lie on."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.arrays import as_array, as_numbers
from texgauge.core.limits import check_pixels
from texgauge.core.masks import as_mask
from texgauge.core.threads import spans
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.field import Field, Ruler, as_levels, exact, filled, level_type

_MOST_STEPS = 65535


def as_image(image: ArrayLike, mask: ArrayLike | None = None) -> tuple[Array, Array | None]:
    """Check an image and a mask; returns the pixels, and what is inside or `None` for all."""
    image = as_array(image)
    pixels = as_numbers(image)
    if pixels.ndim != 2:
        remedy = "convert color with to_gray, or take one page" if pixels.ndim > 2 else "reshape it"
        raise ValueError(f"the image has shape {pixels.shape}, not (rows, cols); {remedy}")
    check_pixels(*pixels.shape)
    inside = None if mask is None else as_mask(mask, pixels.shape)
    outside = [np.ma.getmaskarray(image)] if isinstance(image, np.ma.MaskedArray) else []
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        outside.append(np.isnan(pixels))
    for excluded in outside:
        inside = ~excluded if inside is None else inside & ~excluded
    if outside and pixels.dtype.kind == "f" and np.isinf(pixels[inside]).any():
        raise ValueError("the image holds infinity; set those pixels to NaN, or mask them")
    return pixels, inside


def prepare(
    pixels: Array, inside: Array | None, value_range: tuple[float, float] | None = None
) -> Field | None:
    """The field of a checked image, clipped to `value_range`; `None` if the region is empty."""
    if not pixels.size or (inside is not None and not inside.any()):
        return None
    pixels, inside = filled(pixels.view(np.uint8) if pixels.dtype == bool else pixels, inside)
    if value_range is not None:
        pixels = _clipped(pixels, *value_range)
    one = Fraction(1)
    unit = Ruler(0 * one, one, 0 * one, 0 * one)
    field = (
        _from_floats(pixels, inside, unit)
        if pixels.dtype.kind == "f"
        else as_levels(pixels, inside, unit)
    )
    ruler = field.ruler
    if value_range is None:
        low, high = (0, field.top) if field.discrete else (field.values.min(), field.values.max())
        low, span = Fraction(low), Fraction(high - low)
    else:
        low, high = ((exact(end) - ruler.origin) / ruler.step for end in value_range)
        if ruler.doubt:
            low, high = (_simplest(end, ruler.doubt * max(-low, high)) for end in (low, high))
        span = high - low
    return replace(field, ruler=replace(ruler, low=low, span=span))


def _clipped(pixels: Array, low: float, high: float) -> Array:
    least, most = pixels.min().item(), pixels.max().item()
    if low <= least and most <= high:
        return pixels
    if pixels.dtype.kind == "f":
        return np.clip(pixels, low, high)
    ends = (max(low, least), min(high, most))
    if ends[0] <= ends[1] and all(end == int(end) for end in ends):
        return np.clip(pixels, int(ends[0]), int(ends[1]))
    return np.clip(pixels.astype(np.float64), low, high)


def _from_floats(pixels: Array, inside: Array | None, ruler: Ruler) -> Field:
    values = pixels.astype(np.float64, order="C")
    flat = values.ravel()
    low, high = float(flat.min()), float(flat.max())
    size = max(-low, high)
    if low == high:
        return Field(np.zeros(values.shape, np.uint8), inside, 0, ruler.moved(exact(low), 1))
    # Below 2²⁴ not even float32 can have rounded a whole number.
    whole = size < 2**63 and all(
        (np.rint(flat[a:b]) == flat[a:b]).all() for a, b in [(0, 64), *spans(len(flat), 1 << 22)]
    )
    if whole and (size < 2**24 or (size < 2**53 and pixels.itemsize > 4)):
        return as_levels(values.astype(np.int32 if size < 2**31 else np.int64), inside, ruler)
    # A power of two changes no digit, and keeps differences and squares from overflowing.
    power = math.frexp(size)[1]
    np.ldexp(values, -power, out=values)
    low, high, size = (math.ldexp(number, -power) for number in (low, high, size))
    ruler = ruler.moved(0, Fraction(2) ** power)
    # Values may have been rounded to float32 at some point, whatever their type is now.
    for noise in (2**-22 * size, 2**-49 * size):
        most = min(int(0.1 * (high - low) / noise), _MOST_STEPS)
        if steps := kernels.grid.steps(flat, low, high, noise, most):
            values -= low
            values *= steps / (high - low)
            levels = np.rint(values, out=values).astype(level_type(steps))
            ruler = ruler.moved(Fraction(low), Fraction(high - low) / steps)
            return Field(
                levels, inside, steps, replace(ruler, doubt=Fraction(noise / (high - low)))
            )
        if most == _MOST_STEPS:
            break
    return Field(values, inside, 0, ruler)


def _simplest(number: Fraction, doubt: Fraction) -> Fraction:
    candidates = (number.limit_denominator(10**digits) for digits in range(5))
    return next((near for near in candidates if abs(near - number) <= doubt), number)
