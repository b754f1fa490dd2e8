"""From a caller's image and mask to a field: check, clip, and find the grid that floats lie on."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.arrays import as_array, as_numbers
from texgauge.core.checks import as_int
from texgauge.core.limits import check_pixels
from texgauge.core.masks import as_mask, as_volume_mask
from texgauge.core.types import Array
from texgauge.entropy import kernels
from texgauge.entropy.field import Field, Number, Ruler, exact, filled, level_type, reduced


def as_image(
    image: ArrayLike, mask: ArrayLike | None = None, axes: int = 2
) -> tuple[Array, Array | None]:
    """Check an image, or with three `axes` a volume, and its mask.

    Returns the pixels, and what is inside or `None` for all.
    """
    image = as_array(image)
    pixels = as_numbers(image)
    if pixels.ndim != axes:
        wanted = "(rows, cols)" if axes == 2 else "(slices, rows, cols), as an m of three declares"
        remedy = "reshape it"
        if pixels.ndim > axes:
            remedy = "convert color with to_gray, or join it with channel_axis"
            remedy += "; for a volume, give m three numbers, as (1, 2, 2)" * (axes == 2)
        raise ValueError(f"the image has shape {pixels.shape}, not {wanted}; {remedy}")
    check_pixels(*pixels.shape)
    inside = (
        None if mask is None else (as_mask if axes == 2 else as_volume_mask)(mask, pixels.shape)
    )
    outside = [np.ma.getmaskarray(image)] if isinstance(image, np.ma.MaskedArray) else []
    if pixels.dtype.kind == "f" and not np.isfinite(pixels).all():
        outside.append(np.isnan(pixels))
    for excluded in outside:
        inside = ~excluded if inside is None else inside & ~excluded
    if outside and pixels.dtype.kind == "f" and np.isinf(pixels[inside]).any():
        raise ValueError("the image holds infinity; set those pixels to NaN, or mask them")
    return pixels, inside


def as_channels(
    image: ArrayLike, mask: ArrayLike | None, axes: int, channel_axis: int
) -> tuple[Array, Array | None]:
    """`as_image`, as ``(channels, slices, rows, cols)``. What any channel lacks is outside."""
    image = as_array(image)
    if image.ndim != axes + 1 or not image.size:
        raise ValueError(
            f"the image has shape {image.shape}; with channel_axis and an m of {axes} sides it "
            f"needs {axes + 1} axes"
        )
    image = np.moveaxis(image, as_int(channel_axis, "channel_axis", -image.ndim, axes), 0)
    shape = len(image), *(1, *image.shape[1:])[-3:]
    check_pixels(*shape)
    planes, insides = zip(*(as_image(plane, mask, axes) for plane in image), strict=True)
    known = [inside for inside in insides if inside is not None]
    inside = np.broadcast_to(np.all(known, axis=0), shape) if known else None
    return np.reshape(planes, shape), inside


def prepare(
    pixels: Array, inside: Array | None, value_range: tuple[float, float] | None = None
) -> Field | None:
    """The field of a checked image, clipped to `value_range`; `None` if the region is empty."""
    if not pixels.size or (inside is not None and not inside.any()):
        return None
    pixels, inside = filled(pixels.view(np.uint8) if pixels.dtype == bool else pixels, inside)
    if value_range is not None:
        pixels = _clipped(pixels, *value_range)
    field = (
        _from_floats(pixels, inside) if pixels.dtype.kind == "f" else _from_integers(pixels, inside)
    )
    if value_range is None:
        return field
    ruler = field.ruler
    low, high = ((exact(end) - ruler.origin) / ruler.step for end in value_range)
    if ruler.doubt:
        low, high = (_simplest(end, ruler.doubt * max(-low, high)) for end in (low, high))
    return replace(field, ruler=ruler._replace(low=low, span=high - low))


def _from_integers(pixels: Array, inside: Array | None) -> Field:
    levels, top, least, unit = reduced(pixels)
    return Field(levels, inside, top, Ruler(least, unit, 0, top))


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


def _from_floats(pixels: Array, inside: Array | None) -> Field:
    values = np.require(pixels, np.float64, ("C", "A", "W"))
    low, high, whole = kernels.grid.extent(values.ravel())
    size = max(-low, high)
    if low == high:
        return Field(np.zeros(values.shape, np.uint8), inside, 0, Ruler(exact(low), 1, 0, 0))
    # Below 2²⁴ not even float32 can have rounded a whole number.
    if whole and (size < 2**24 or (size < 2**53 and pixels.itemsize > 4)):
        return _from_integers(values.astype(np.int32 if size < 2**31 else np.int64), inside)
    unit: Number = 1
    if not 1e-50 < size < 1e50:  # squares could overflow; a power of two changes no digit
        power = math.frexp(size)[1]
        values, unit = np.ldexp(values, -power), Fraction(2) ** power
        low, high = math.ldexp(low, -power), math.ldexp(high, -power)
    steps, noise = kernels.grid.find_grid(values.ravel(), low, high)
    start, span = Fraction(low), Fraction(high - low)
    if not steps:
        return Field(values, inside, 0, Ruler(0, unit, start, span))
    levels = np.empty(values.shape, level_type(steps))
    kernels.grid.to_levels(values.ravel(), low, steps / (high - low), levels.ravel())
    doubt = Fraction(noise / (high - low))
    return Field(levels, inside, steps, Ruler(start * unit, span * unit / steps, 0, steps, doubt))


def _simplest(number: Fraction, doubt: Number) -> Fraction:
    candidates = (number.limit_denominator(10**digits) for digits in range(5))
    return next((near for near in candidates if abs(near - number) <= doubt), number)
