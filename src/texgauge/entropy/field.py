"""An image as all measures read it: exact levels where possible, and a ruler for them."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.gray import as_numbers
from texgauge.core.limits import check_pixels
from texgauge.core.threads import spans
from texgauge.core.types import Array
from texgauge.entropy import kernels

_CHUNK = 1 << 22
_MOST_STEPS = 65535


def exact(number: float) -> Fraction:
    """A setting as the decimal that was typed, so that 0.3 × 10 is not just under 3."""
    return Fraction(number) if float(number).is_integer() else Fraction(repr(float(number)))


@dataclass(frozen=True)
class Ruler:
    """How to read the values of a field. All but `origin` and `step` are in the field's units."""

    #: The pixel value is ``origin + step * value``.
    origin: Fraction
    step: Fraction
    #: The range: where it starts and how long it is.
    low: Fraction
    span: Fraction
    #: The relative doubt about `step`, for a grid that was found in floats.
    doubt: Fraction = Fraction(0)
    #: The mean and variance of a larger or finer image that this field stands for.
    moments: tuple[Fraction, Fraction] | None = None

    def moved(self, shift: Fraction | int, unit: Fraction | int) -> "Ruler":
        """The ruler for the values ``(value − shift) / unit``."""
        if (shift, unit) == (0, 1):
            return self
        moments = self.moments and ((self.moments[0] - shift) / unit, self.moments[1] / unit**2)
        origin, low = self.origin + self.step * shift, (self.low - shift) / unit
        return Ruler(origin, self.step * unit, low, self.span / unit, self.doubt, moments)


@dataclass(frozen=True)
class Field:
    """Values from 0 to `top`, and the region that counts. Values outside the region are harmless.

    Integer images, and floats on an even grid, are *discrete*: unsigned levels in the narrowest
    type, less their minimum and divided by their greatest common divisor. One picture therefore has
    one field, whatever its unit and offset. Other floats are ``float64``, scaled to within ±1.
    """

    values: Array
    inside: Array | None
    top: int
    ruler: Ruler

    @property
    def discrete(self) -> bool:
        return self.values.dtype.kind == "u"

    @property
    def narrow(self) -> bool:
        """Whether the levels fit in 16 bits, so that each can have its own counter."""
        return self.values.itemsize <= 2

    @cached_property
    def region(self) -> Array:
        """The values inside, flat."""
        return self.values.ravel() if self.inside is None else self.values[self.inside]

    @cached_property
    def histogram(self) -> Array:
        """For a narrow field, how many pixels inside have each level."""
        counts = np.zeros(self.top + 1, np.int64)
        for start, stop in spans(len(self.region), 16 * _CHUNK):
            kernels.grid.add_histogram(self.region[start:stop], counts)
        return counts

    @cached_property
    def moments(self) -> tuple[Fraction, Fraction]:
        """The mean and the population variance; exact for a narrow field."""
        if self.ruler.moments:
            return self.ruler.moments
        if not self.narrow:
            return Fraction(self.region.mean(dtype=float)), Fraction(self.region.var(dtype=float))
        levels, count = np.arange(self.top + 1), len(self.region)
        mean = Fraction(int(self.histogram @ levels), count)
        return mean, Fraction(int(self.histogram @ levels**2), count) - mean**2

    @cached_property
    def survey(self) -> tuple[int, bool]:
        """The number of levels in use, and whether a few stray pixels set most of the range."""
        few = max(len(self.region) // 1000, 1)
        if self.narrow:
            used = np.count_nonzero(self.histogram)
            ends = np.searchsorted(self.histogram.cumsum(), [few + 1, len(self.region) - few])
            whole = self.top
        else:
            ordered = np.sort(self.region)
            used = np.count_nonzero(ordered[1:] != ordered[:-1]) + 1
            ends = ordered[[few % len(ordered), (-1 - few) % len(ordered)]]
            whole = ordered[-1] - ordered[0]
        return int(used), bool(len(self.region) >= 100 and ends[1] - ends[0] < whole / 2)

    def within(self, distance: Fraction) -> int | float:
        """The largest difference of values that is within a distance in the field's units."""
        return (
            min(math.floor(distance), self.top)
            if self.discrete
            else float(min(distance, Fraction(2)))
        )

    def from_pixels(self, distance: float) -> Fraction:
        """A distance in pixel units, in the field's."""
        ruler = self.ruler
        if not self.discrete:
            return Fraction(distance) / ruler.step
        return exact(distance) / ruler.step * (1 + ruler.doubt)

    def pinned(self) -> "Field":
        """This field, with a ruler that hands its mean and variance on to derived fields."""
        return replace(self, ruler=replace(self.ruler, moments=self.moments))

    def part(self, box: tuple[slice, slice], inside: Array | None = None) -> "Field | None":
        """A region of this field that keeps its ruler; `None` if it is empty."""
        if self.inside is not None:
            inside = self.inside[box] if inside is None else inside & self.inside[box]
        return derive(self.values[box], inside, self.ruler)

    def quantized(self, levels: int) -> "Field":
        """The range cut into `levels` equal steps, with a new range of ``levels − 1``."""
        ruler = self.ruler
        if not ruler.span:
            return self
        width = ruler.span / levels
        if self.discrete:
            firsts = ceilings(ruler.low + width, width, levels - 1)
            firsts = np.maximum(firsts[firsts <= self.top], 0).astype(self.values.dtype)
            steps = np.searchsorted(firsts, self.values, "right")
        else:
            scaled = levels * (self.values - float(ruler.low)) / float(ruler.span)
            steps = np.clip(np.floor(scaled), 0, levels - 1)
        moved = ruler.moved(ruler.low, width)
        if moved.moments:  # flooring lowers the mean by half a step
            moved = replace(moved, moments=(moved.moments[0] - Fraction(1, 2), moved.moments[1]))
        field = derive(
            steps.astype(np.uint16), self.inside, replace(moved, span=Fraction(levels - 1))
        )
        assert field is not None
        return field


def ceilings(first: Fraction, step: Fraction, count: int) -> Array:
    """``ceil(first + i·step)`` for `count` values of i, in exact arithmetic."""
    below = math.lcm(first.denominator, step.denominator)
    start, stride = int(first * below), int(step * below)
    fits = max(abs(start) + abs(stride) * (count + 1), below) < 2**62
    numerators: Array = start + stride * np.arange(count, dtype=np.int64 if fits else object)
    return -(-numerators // below)


def as_image(image: ArrayLike, mask: ArrayLike | None = None) -> tuple[Array, Array | None]:
    """Check an image and a mask; returns the pixels, and what is inside or `None` for all."""
    pixels = as_numbers(image)
    if pixels.ndim != 2:
        remedy = "convert color with to_gray, or take one page" if pixels.ndim > 2 else "reshape it"
        raise ValueError(f"the image has shape {pixels.shape}, not (rows, cols); {remedy}")
    check_pixels(*pixels.shape)
    inside = None
    if mask is not None:
        marks = as_numbers(np.ma.filled(mask, 0), "mask")
        if marks.shape not in (pixels.shape, (*pixels.shape, 3)):
            raise ValueError(
                f"the mask has shape {marks.shape} and the image {pixels.shape}; make them equal"
            )
        inside = (marks != 0) & (marks == marks)
        inside = inside.any(axis=2) if inside.ndim == 3 else inside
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
    pixels, inside = _filled(pixels.view(np.uint8) if pixels.dtype == bool else pixels, inside)
    if value_range is not None:
        pixels = _clipped(pixels, *value_range)
    one = Fraction(1)
    unit = Ruler(0 * one, one, 0 * one, 0 * one)
    field = (
        _from_floats(pixels, inside, unit)
        if pixels.dtype.kind == "f"
        else _levels(pixels, inside, unit)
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


def derive(values: Array, inside: Array | None, ruler: Ruler) -> Field | None:
    """The field of values that `ruler` already describes; `None` if the region is empty."""
    if not values.size or (inside is not None and not inside.any()):
        return None
    values, inside = _filled(values, inside)
    if values.dtype.kind == "f":
        return Field(np.ascontiguousarray(values), inside, 0, ruler)
    return _levels(values, inside, ruler)


def bounding_box(inside: Array) -> tuple[slice, slice]:
    """The smallest rectangle around a region that is not empty."""
    rows, cols = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(cols[0], cols[-1] + 1)


def _filled(values: Array, inside: Array | None) -> tuple[Array, Array | None]:
    """Replace what is outside with a value from inside, so that it can never matter."""
    if inside is None or inside.all():
        return values, None
    inside = np.ascontiguousarray(inside)
    return np.where(inside, values, values[np.unravel_index(inside.argmax(), inside.shape)]), inside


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


def _levels(pixels: Array, inside: Array | None, ruler: Ruler) -> Field:
    least = pixels.min()
    # The difference may wrap around in a signed type, and is right when read as unsigned.
    levels = np.subtract(pixels, least, order="C").view(f"u{pixels.itemsize}")
    top = int(levels.max())
    levels = levels.astype(_level_type(top), copy=False)
    unit = int(kernels.grid.divisor(levels.ravel())) or 1
    if unit > 1:
        top //= unit
        levels = (levels // unit).astype(_level_type(top), copy=False)
    return Field(levels, inside, top, ruler.moved(int(least), unit))


def _level_type(top: int) -> Any:
    return np.uint8 if top < 2**8 else np.uint16 if top < 2**16 else np.uint64


def _from_floats(pixels: Array, inside: Array | None, ruler: Ruler) -> Field:
    values = pixels.astype(np.float64, order="C")
    flat = values.ravel()
    low, high = float(flat.min()), float(flat.max())
    size = max(-low, high)
    if low == high:
        return Field(np.zeros(values.shape, np.uint8), inside, 0, ruler.moved(exact(low), 1))
    # Below 2²⁴ not even float32 can have rounded a whole number.
    whole = size < 2**63 and all(
        (np.rint(flat[a:b]) == flat[a:b]).all() for a, b in [(0, 64), *spans(len(flat), _CHUNK)]
    )
    if whole and (size < 2**24 or (size < 2**53 and pixels.itemsize > 4)):
        return _levels(values.astype(np.int32 if size < 2**31 else np.int64), inside, ruler)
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
            levels = np.rint(values, out=values).astype(_level_type(steps))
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
