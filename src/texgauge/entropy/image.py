"""Stray pixels: a hot or dead pixel, or a cosmic ray.

In a region of N ≥ 400 pixels they are at most max(1, N/1000) values that lie beyond all the others
by more than a quarter of the others' range, in clumps of at most two pixels.

An image as all measures read it: exact levels where possible, and a ruler for them.

From a caller's image and mask to a field: check, clip, and find the grid that floats lie on.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.parallel import map_blocks, spans
from texgauge.core.regions import as_mask, as_volume_mask
from texgauge.core.types import Array
from texgauge.core.validation import as_array, as_int, as_numbers, check_pixels
from texgauge.entropy import kernels

FEWEST_PIXELS = 400


def most_strays(pixels: int) -> int:
    return max(pixels // 1000, 1)


def find_strays(values: Array, inside: Array | None, ends: Array) -> Array | None:
    """Where the largest such set is, if there is one.

    The rows of `ends` are the region's lowest and highest values, from the outermost inward: one
    more of each than there may be strays.
    """
    lowest, highest = ends.astype(np.float64)
    most = len(lowest) - 1
    # The others reach at least to the innermost value of the far end.
    below = np.flatnonzero(4 * np.diff(lowest) > highest[-1] - lowest[1:]) + 1
    above = np.flatnonzero(-4 * np.diff(highest) > highest[1:] - lowest[-1]) + 1
    for low, high in sorted(product([0, *below], [0, *above]), key=sum, reverse=True)[:-1]:
        gaps = [lowest[low] - lowest[low - 1]] if low else []
        gaps += [highest[high - 1] - highest[high]] if high else []
        if low + high <= most and 4 * min(gaps) > highest[high] - lowest[low]:
            strays = (values < ends[0, low]) | (values > ends[1, high])
            if inside is not None:
                strays &= inside
            if _are_apart(strays):
                return np.asarray(strays)
    return None


def _are_apart(marked: Array) -> bool:
    """Whether no clump has more than two pixels: each then touches at most one other."""
    if marked.ndim == 4:  # joined channels are one pixel
        marked = np.asarray(marked.any(axis=0))
    places, padded = np.array(np.nonzero(marked)), np.pad(marked, 1)
    steps = np.ndindex((3,) * marked.ndim)
    around = sum(padded[*(places + np.array(step)[:, None])].astype(int) for step in steps)
    return bool(np.max(around) <= 2)


#: Exact; whole numbers stay `int` where they can, which is many times quicker.
Number = Fraction | int


def exact(number: float) -> Fraction:
    """A setting as the decimal that was typed, so that 0.3 × 10 is not just under 3."""
    return Fraction(number) if float(number).is_integer() else Fraction(repr(float(number)))


class Ruler(NamedTuple):
    """How to read the values of a field. All but `origin` and `step` are in the field's units."""

    #: The pixel value is ``origin + step * value``.
    origin: Number
    step: Number
    #: The range: where it starts and how long it is.
    low: Number
    span: Number
    #: The relative doubt about `step`, for a grid that was found in floats.
    doubt: Number = 0
    #: The mean and variance of a larger or finer image that this field stands for.
    moments: tuple[Fraction, Fraction] | None = None

    def moved(self, shift: Number, unit: Number) -> "Ruler":
        """The ruler for the values ``(value − shift) / unit``."""
        if (shift, unit) == (0, 1):
            return self
        moments = self.moments and ((self.moments[0] - shift) / unit, self.moments[1] / unit**2)
        low, span = Fraction(self.low - shift, unit), Fraction(self.span, unit)
        return Ruler(
            self.origin + self.step * shift, self.step * unit, low, span, self.doubt, moments
        )


class Usage(NamedTuple):
    """What the values in use say of a field."""

    used: int
    #: The share of the range that is left without the outermost thousandth at each end.
    bulk: float
    #: As `find_strays` takes them.
    ends: Array


@dataclass(frozen=True)
class Field:
    """Values from 0 to `top`, and the region that counts. Values outside the region are harmless.

    Integer images, and floats on an even grid, are *discrete*: unsigned levels in the narrowest
    type, less their minimum and divided by their greatest common divisor. One picture therefore has
    one field, whatever its unit and offset. Other floats are ``float64``.
    """

    values: Array
    inside: Array | None
    top: int
    ruler: Ruler
    #: The same without its stray pixels, if it has any.
    clean: "Field | None" = None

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
        for start, stop in spans(len(self.region), 1 << 26):
            kernels.grid.add_histogram(self.region[start:stop], counts)
        return counts

    @cached_property
    def moments(self) -> tuple[Fraction, Fraction]:
        """The mean and the population variance; exact for a narrow field."""
        if self.ruler.moments:
            return self.ruler.moments
        if not self.narrow:
            mean = self.region.mean(dtype=float)
            parts = (self.region[a:b] - mean for a, b in spans(len(self.region), 1 << 16))
            squares = math.fsum(np.square(part, out=part).sum() for part in parts)
            return Fraction(mean), Fraction(squares / len(self.region))
        count, (total, squares) = len(self.region), kernels.grid.sums(self.region)
        return Fraction(total, count), Fraction(squares * count - total**2, count**2)

    @cached_property
    def survey(self) -> Usage:
        count = len(self.region)
        few = min(most_strays(count) + 1, count)
        if self.narrow:
            used, ends = kernels.grid.used_and_ends(self.region, self.top, few)
        else:
            ordered = _sorted(self.region)
            used = int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1
            ends = np.array([ordered[:few], ordered[::-1][:few]])
        (low, inner_low), (high, inner_high) = [(own[0], own[-1]) for own in ends.tolist()]
        bulk = (inner_high - inner_low) / (high - low) if count >= 100 and high > low else 1.0
        return Usage(used, bulk, ends)

    @cached_property
    def facts(self) -> dict[str, float]:
        """What every complete result says of the field, as if it had no stray pixels."""
        origin, step, low, span, *_ = self.ruler
        if (origin, step) != (0, 1):
            low, span = origin + step * low, step * span
        return {
            "range_low": float(low),
            "range_high": float(low + span),
            "gray_steps": float(self.ruler.span) if self.discrete else math.nan,
            "source_levels": float(self.survey.used),
            "bulk_share": self.survey.bulk,
            "strays": 0,
            "stray_shift": 0.0,
        }

    def find_strays(self) -> Array | None:
        """Where its stray pixels are, if it has any."""
        if len(self.region) < FEWEST_PIXELS or self.survey.bulk > 0.8:
            return None
        return find_strays(self.values, self.inside, self.survey.ends)

    def within(self, distance: Fraction) -> int | float:
        """The largest difference of values that is within a distance in the field's units."""
        return (
            min(math.floor(distance), self.top)
            if self.discrete
            else float(min(distance, Fraction(1e300)))
        )

    def from_pixels(self, distance: float) -> Fraction:
        """A distance in pixel units, in the field's."""
        ruler = self.ruler
        if not self.discrete:
            return Fraction(distance) / ruler.step
        return exact(distance) / ruler.step * (1 + ruler.doubt)

    def pinned(self) -> "Field":
        """This field, with a ruler that hands its mean and variance on to derived fields."""
        ruler = self.ruler._replace(moments=self.moments)
        return replace(self, ruler=ruler, clean=self.clean and self.clean.pinned())

    def part(self, box: Any, inside: Array | None = None) -> "Field | None":
        """A region of this field that keeps its ruler; `None` if it is empty."""
        clean = self.clean and self.clean.part(box, inside)
        if self.inside is not None:
            inside = self.inside[box] if inside is None else inside & self.inside[box]
        field = derive(self.values[box], inside, self.ruler)
        return replace(field, clean=clean) if field and clean else field

    def quantized(self, levels: int) -> "Field":
        """The range cut into `levels` equal steps, with a new range of ``levels − 1``."""
        ruler = self.ruler
        if not ruler.span:
            return self
        width = Fraction(ruler.span, levels)
        if self.discrete:
            firsts = ceilings(ruler.low + width, width, levels - 1)
            firsts = np.maximum(firsts[firsts <= self.top], 0).astype(self.values.dtype)
            steps = np.searchsorted(firsts, self.values, "right")
        else:
            scaled = levels * (self.values - float(ruler.low)) / float(ruler.span)
            steps = np.clip(np.floor(scaled), 0, levels - 1)
        moved = ruler.moved(ruler.low, width)
        if moved.moments:  # flooring lowers the mean by half a step
            moved = moved._replace(moments=(moved.moments[0] - Fraction(1, 2), moved.moments[1]))
        field = derive(steps.astype(np.uint16), self.inside, moved._replace(span=levels - 1))
        assert field is not None
        return field


def _sorted(values: Array) -> Array:
    """A sorted copy; the halves of a large one are sorted side by side."""
    if len(values) < 1 << 21:
        return np.sort(values)
    ordered = np.partition(values, len(values) // 2)
    map_blocks(np.ndarray.sort, np.split(ordered, [len(values) // 2]))
    return ordered


def ceilings(first: Fraction, step: Fraction, count: int) -> Array:
    """``ceil(first + i·step)`` for `count` values of i, in exact arithmetic."""
    below = math.lcm(first.denominator, step.denominator)
    start, stride = int(first * below), int(step * below)
    fits = max(abs(start) + abs(stride) * (count + 1), below) < 2**62
    numerators: Array = start + stride * np.arange(count, dtype=np.int64 if fits else object)
    return -(-numerators // below)


def derive(values: Array, inside: Array | None, ruler: Ruler) -> Field | None:
    """The field of values that `ruler` already describes; `None` if the region is empty."""
    if not values.size or (inside is not None and not inside.any()):
        return None
    values, inside = filled(values, inside)
    if values.dtype.kind == "f":
        return Field(np.ascontiguousarray(values), inside, 0, ruler)
    levels, top, least, unit = reduced(values)
    return Field(levels, inside, top, ruler.moved(least, unit))


def filled(values: Array, inside: Array | None) -> tuple[Array, Array | None]:
    """Replace what is outside with a value from inside, so that it can never matter."""
    if inside is None or inside.all():
        return values, None
    inside = np.ascontiguousarray(inside)
    return np.where(inside, values, values[np.unravel_index(inside.argmax(), inside.shape)]), inside


def reduced(pixels: Array) -> tuple[Array, int, int, int]:
    """Integers as levels; the highest level; and the minimum and divisor that were taken out."""
    least, most = int(pixels.min()), int(pixels.max())
    top = most - least
    levels = np.empty(pixels.shape, level_type(top))
    # The difference may wrap around in a signed type, and is right when read as unsigned.
    unsigned = pixels.view(f"u{pixels.itemsize}")
    np.subtract(
        unsigned, unsigned.dtype.type(least % 256**pixels.itemsize), out=levels, casting="unsafe"
    )
    unit = int(kernels.grid.divisor(levels.ravel())) or 1
    if unit > 1:
        top //= unit
        levels = (levels // unit).astype(level_type(top), copy=False)
    return levels, top, least, unit


def level_type(top: int) -> Any:
    return np.uint8 if top < 2**8 else np.uint16 if top < 2**16 else np.uint64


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
