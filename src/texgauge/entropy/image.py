"""Prepare an image for measuring: check it, clip it, and turn it into exact gray levels.

Every measure reads a `PreparedImage`. Integers, and floats that lie on an even grid, become levels
that start at 0, and a `LevelScale` says how those relate to the caller's pixel values.

This module also finds stray pixels: a hot or dead pixel, or a cosmic ray. In a region of N ≥ 400
pixels, they are at most max(1, N/1000) values that lie beyond all the others by more than a quarter
of the others' range, in clumps of at most two pixels.
"""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from texgauge.core.parallel import map_blocks, spans
from texgauge.core.regions import as_mask, as_volume_mask
from texgauge.core.types import Array
from texgauge.core.validation import as_array, as_int, as_numbers, check_pixels
from texgauge.entropy import kernels
from texgauge.entropy.outliers import Outliers, find_outliers

#: A smaller region has no stray pixels.
MIN_PIXELS_FOR_STRAYS = 400
#: A smaller region counts as all bulk.
MIN_PIXELS_FOR_BULK = 100
#: A region whose bulk spans more than the first share of its range has no stray pixels. Below the
#: second, a few pixels set the range.
BULK_WITHOUT_STRAYS, NARROW_BULK = 0.8, 0.5
#: Floats of a magnitude outside these are rescaled, since their squares could overflow.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-50, 1e50
#: Below this, not even float32 can have rounded a whole number.
MAX_SURE_WHOLE = 2**24

#: An exact number. Whole numbers stay `int` where they can, which is many times quicker.
Number = Fraction | int


class LevelScale(NamedTuple):
    """How the values of a prepared image relate to the caller's pixel values.

    All entries but `origin` and `step` are in the units of the prepared values.
    """

    #: The pixel value is ``origin + step * value``.
    origin: Number
    step: Number
    #: The range: where it starts and how long it is.
    low: Number
    span: Number
    #: The relative uncertainty of `step`, for a grid that was found in floats.
    step_rtol: Number = 0
    #: The mean and variance of a larger or finer image that this one stands for.
    moments: tuple[Fraction, Fraction] | None = None

    def rescaled(self, shift: Number, unit: Number) -> "LevelScale":
        """Return the scale for the values ``(value − shift) / unit``."""
        if (shift, unit) == (0, 1):
            return self
        moments = self.moments and ((self.moments[0] - shift) / unit, self.moments[1] / unit**2)
        low, span = Fraction(self.low - shift, unit), Fraction(self.span, unit)
        return LevelScale(
            self.origin + self.step * shift, self.step * unit, low, span, self.step_rtol, moments
        )


class ValueSummary(NamedTuple):
    """A summary of the values inside a region."""

    #: The number of distinct values.
    used: int
    #: The share of the range that is left without the outermost thousandth at each end.
    bulk: float
    #: Two rows: the lowest and the highest values, from the outermost inward.
    ends: Array


@dataclass(frozen=True)
class PreparedImage:
    """An image as the measures read it: values from 0 to `top`, and the region that counts.

    Integer images, and floats on an even grid, are *discrete*: unsigned levels in the narrowest
    type, less their minimum and divided by their greatest common divisor. One picture is therefore
    prepared alike, whatever its unit and offset. Other floats are ``float64``. Pixels outside the
    region hold a value from inside it, so they never matter.
    """

    values: Array
    #: The region as a mask, or `None` for the whole image.
    inside: Array | None
    #: The highest level; 0 if the image is not discrete.
    top: int
    level_scale: LevelScale
    #: The same image without its stray pixels, if it has any.
    clean: "PreparedImage | None" = None
    #: The floats behind two or three levels. Beside a fill value such as −3e38, all other pixels
    #: look like one level.
    floats: Array | None = None

    @property
    def discrete(self) -> bool:
        return self.values.dtype.kind == "u"

    @property
    def narrow(self) -> bool:
        """Whether the levels fit in 16 bits, so that each can have its own counter."""
        return self.values.itemsize <= 2

    @cached_property
    def region(self) -> Array:
        """The values inside the region, as a flat array."""
        return self.values.ravel() if self.inside is None else self.values[self.inside]

    @cached_property
    def histogram(self) -> Array:
        """The number of pixels inside at each level. The image must be `narrow`."""
        counts = np.zeros(self.top + 1, np.int64)
        for start, stop in spans(len(self.region), 1 << 26):
            kernels.pixels.add_histogram(self.region[start:stop], counts)
        return counts

    @cached_property
    def moments(self) -> tuple[Fraction, Fraction]:
        """The mean and the population variance, which are exact for a `narrow` image."""
        if self.level_scale.moments:
            return self.level_scale.moments
        if not self.narrow:
            mean = self.region.mean(dtype=float)
            parts = (self.region[a:b] - mean for a, b in spans(len(self.region), 1 << 16))
            squares = math.fsum(np.square(part, out=part).sum() for part in parts)
            return Fraction(mean), Fraction(squares / len(self.region))
        count, (total, squares) = len(self.region), kernels.pixels.sum_and_squares(self.region)
        return Fraction(total, count), Fraction(squares * count - total**2, count**2)

    @cached_property
    def summary(self) -> ValueSummary:
        count = len(self.region)
        n_ends = min(max_strays(count) + 1, count)
        if self.narrow:
            used, ends = kernels.pixels.used_and_ends(self.region, self.top, n_ends)
        else:
            ordered = _sorted(self.region)
            used = int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1
            ends = np.array([ordered[:n_ends], ordered[::-1][:n_ends]])
        (low, inner_low), (high, inner_high) = [(row[0], row[-1]) for row in ends.tolist()]
        has_tails = count >= MIN_PIXELS_FOR_BULK and high > low
        bulk = (inner_high - inner_low) / (high - low) if has_tails else 1.0
        return ValueSummary(used, bulk, ends)

    @cached_property
    def facts(self) -> dict[str, float]:
        """The entries of `Result.details` that describe the image, as if it had no stray pixels."""
        origin, step, low, span, *_ = self.level_scale
        if (origin, step) != (0, 1):
            low, span = origin + step * low, step * span
        return {
            "range_low": float(low),
            "range_high": float(low + span),
            "gray_steps": float(self.level_scale.span) if self.discrete else math.nan,
            "source_levels": float(self.summary.used),
            "bulk_share": self.summary.bulk,
            "strays": 0,
            "stray_shift": 0.0,
        }

    @cached_property
    def outliers(self) -> Outliers | None:
        """The region's far-off pixels, if it has any."""
        if self.floats is not None:
            region = self.floats.ravel() if self.inside is None else self.floats[self.inside]
            return find_outliers(region, np.array([region.min(), region.max()]), 0, 1)
        return find_outliers(self.region, self.summary.ends[:, 0], *self.level_scale[:2])

    def find_strays(self) -> Array | None:
        """Return a mask of the stray pixels, or `None` if there are none."""
        if len(self.region) < MIN_PIXELS_FOR_STRAYS or self.summary.bulk > BULK_WITHOUT_STRAYS:
            return None
        return _find_strays(self.values, self.inside, self.summary.ends)

    def max_difference(self, distance: Fraction) -> int | float:
        """Return the largest difference of two values that is at most `distance`."""
        if self.discrete:
            return min(math.floor(distance), self.top)
        return float(min(distance, Fraction(1e300)))

    def from_pixels(self, distance: float) -> Fraction:
        """Convert a distance from the caller's pixel units to those of `values`."""
        level_scale = self.level_scale
        if not self.discrete:
            return Fraction(distance) / level_scale.step
        return as_decimal(distance) / level_scale.step * (1 + level_scale.step_rtol)

    def with_fixed_moments(self) -> "PreparedImage":
        """Return a copy whose crops and coarser scales keep this image's mean and variance."""
        level_scale = self.level_scale._replace(moments=self.moments)
        return replace(
            self, level_scale=level_scale, clean=self.clean and self.clean.with_fixed_moments()
        )

    def crop(self, box: Any, inside: Array | None = None) -> "PreparedImage | None":
        """Return a part of the image on the same level scale, or `None` if its region is empty."""
        clean = self.clean and self.clean.crop(box, inside)
        if self.inside is not None:
            inside = self.inside[box] if inside is None else inside & self.inside[box]
        cropped = derive_image(self.values[box], inside, self.level_scale)
        return replace(cropped, clean=clean) if cropped and clean else cropped

    def quantized(self, levels: int) -> "PreparedImage":
        """Cut the range into `levels` equal steps. The new range is ``levels − 1`` long."""
        level_scale = self.level_scale
        if not level_scale.span:
            return self
        width = Fraction(level_scale.span, levels)
        if self.discrete:
            first_levels = ceilings(level_scale.low + width, width, levels - 1)
            first_levels = np.maximum(first_levels[first_levels <= self.top], 0).astype(
                self.values.dtype
            )
            steps = np.searchsorted(first_levels, self.values, "right")
        else:
            scaled = levels * (self.values - float(level_scale.low)) / float(level_scale.span)
            steps = np.clip(np.floor(scaled), 0, levels - 1)
        coarse_scale = level_scale.rescaled(level_scale.low, width)
        if coarse_scale.moments:  # flooring lowers the mean by half a step
            coarse_scale = coarse_scale._replace(
                moments=(coarse_scale.moments[0] - Fraction(1, 2), coarse_scale.moments[1])
            )
        quantized = derive_image(
            steps.astype(np.uint16), self.inside, coarse_scale._replace(span=levels - 1)
        )
        assert quantized is not None
        return quantized


def as_image(
    image: ArrayLike, mask: ArrayLike | None = None, axes: int = 2
) -> tuple[Array, Array | None]:
    """Check an image and its mask; with three `axes`, a volume.

    Return the pixels, and the region as a mask or `None` for all. NaN and masked pixels are
    outside.
    """
    image = as_array(image)
    pixels = as_numbers(image)
    if pixels.ndim != axes:
        wanted = "(rows, cols)" if axes == 2 else "(slices, rows, cols), as an m of three declares"
        remedy = "reshape it"
        if pixels.ndim > axes:
            remedy = "convert color with to_gray, or join it with channel_axis"
            if axes == 2:
                remedy += "; for a volume, give m three numbers, as (1, 2, 2)"
        raise ValueError(f"the image has shape {pixels.shape}, not {wanted}; {remedy}")
    check_pixels(*pixels.shape)
    inside = None
    if mask is not None:
        inside = as_mask(mask, pixels.shape) if axes == 2 else as_volume_mask(mask, pixels.shape)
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
    """Check an image of several channels, and return it as ``(channels, slices, rows, cols)``.

    The region comes second, as for `as_image`. A pixel that any channel lacks is outside in all.
    """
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
    masks = [inside for inside in insides if inside is not None]
    inside = np.broadcast_to(np.all(masks, axis=0), shape) if masks else None
    return np.reshape(planes, shape), inside


def prepare(
    pixels: Array, inside: Array | None, value_range: tuple[float, float] | None = None
) -> PreparedImage | None:
    """Prepare a checked image, clipped to `value_range`. Return `None` if its region is empty."""
    if not pixels.size or (inside is not None and not inside.any()):
        return None
    pixels, inside = fill_outside(pixels.view(np.uint8) if pixels.dtype == bool else pixels, inside)
    if value_range is not None:
        pixels = _clipped(pixels, *value_range)
    if pixels.dtype.kind == "f":
        image = _from_floats(pixels, inside)
    else:
        image = _from_integers(pixels, inside)
    if value_range is None:
        return image
    level_scale = image.level_scale
    low, high = ((as_decimal(end) - level_scale.origin) / level_scale.step for end in value_range)
    if level_scale.step_rtol:
        tolerance = level_scale.step_rtol * max(-low, high)
        low, high = _simplest_fraction(low, tolerance), _simplest_fraction(high, tolerance)
    return replace(image, level_scale=level_scale._replace(low=low, span=high - low))


def derive_image(
    values: Array, inside: Array | None, level_scale: LevelScale
) -> PreparedImage | None:
    """Prepare values that `level_scale` already describes. Return `None` if the region is empty."""
    if not values.size or (inside is not None and not inside.any()):
        return None
    values, inside = fill_outside(values, inside)
    if values.dtype.kind == "f":
        return PreparedImage(np.ascontiguousarray(values), inside, 0, level_scale)
    levels, top, least, unit = reduce_integers(values)
    return PreparedImage(levels, inside, top, level_scale.rescaled(least, unit))


def as_decimal(number: float) -> Fraction:
    """Return a setting as the decimal that was typed, so that 0.3 × 10 is not just under 3."""
    return Fraction(number) if float(number).is_integer() else Fraction(repr(float(number)))


def ceilings(first: Fraction, step: Fraction, count: int) -> Array:
    """Return ``ceil(first + i·step)`` for i in ``range(count)``, in exact arithmetic."""
    denominator = math.lcm(first.denominator, step.denominator)
    start, stride = int(first * denominator), int(step * denominator)
    fits = max(abs(start) + abs(stride) * (count + 1), denominator) < 2**62
    numerators: Array = start + stride * np.arange(count, dtype=np.int64 if fits else object)
    return -(-numerators // denominator)


def fill_outside(values: Array, inside: Array | None) -> tuple[Array, Array | None]:
    """Replace the pixels outside the region with one from inside, so that they can never matter."""
    if inside is None or inside.all():
        return values, None
    inside = np.ascontiguousarray(inside)
    return np.where(inside, values, values[np.unravel_index(inside.argmax(), inside.shape)]), inside


def reduce_integers(pixels: Array) -> tuple[Array, int, int, int]:
    """Turn integers into levels by taking out their minimum and their greatest common divisor.

    Return the levels, the highest level, the minimum and the divisor.
    """
    least, most = int(pixels.min()), int(pixels.max())
    top = most - least
    levels = np.empty(pixels.shape, level_type(top))
    # The difference may wrap around in a signed type, and is right when read as unsigned.
    unsigned = pixels.view(f"u{pixels.itemsize}")
    np.subtract(
        unsigned, unsigned.dtype.type(least % 256**pixels.itemsize), out=levels, casting="unsafe"
    )
    unit = int(kernels.pixels.divisor(levels.ravel())) or 1
    if unit > 1:
        top //= unit
        levels = (levels // unit).astype(level_type(top), copy=False)
    return levels, top, least, unit


def level_type(top: int) -> DTypeLike:
    """Return the narrowest unsigned type, of those that the kernels take, that holds `top`."""
    return np.uint8 if top < 2**8 else np.uint16 if top < 2**16 else np.uint64


def _from_integers(pixels: Array, inside: Array | None) -> PreparedImage:
    levels, top, least, unit = reduce_integers(pixels)
    return PreparedImage(levels, inside, top, LevelScale(least, unit, 0, top))


def _from_floats(pixels: Array, inside: Array | None) -> PreparedImage:
    """Prepare floats, as levels if they are whole numbers or lie on an even grid."""
    values = np.require(pixels, np.float64, ("C", "A", "W"))
    low, high, whole = kernels.pixels.float_range(values.ravel())
    magnitude = max(-low, high)
    if low == high:
        return PreparedImage(
            np.zeros(values.shape, np.uint8), inside, 0, LevelScale(as_decimal(low), 1, 0, 0)
        )
    if whole and (magnitude < MAX_SURE_WHOLE or (magnitude < 2**53 and pixels.itemsize > 4)):
        return _from_integers(values.astype(np.int32 if magnitude < 2**31 else np.int64), inside)
    unit: Number = 1
    if not MIN_MAGNITUDE < magnitude < MAX_MAGNITUDE:  # A power of two changes no digit.
        power = math.frexp(magnitude)[1]
        values, unit = np.ldexp(values, -power), Fraction(2) ** power
        low, high = math.ldexp(low, -power), math.ldexp(high, -power)
    steps, noise = kernels.pixels.find_grid(values.ravel(), low, high)
    start, span = Fraction(low), Fraction(high - low)
    if not steps:
        return PreparedImage(values, inside, 0, LevelScale(0, unit, start, span))
    levels = np.empty(values.shape, level_type(steps))
    kernels.pixels.to_levels(values.ravel(), low, steps / (high - low), levels.ravel())
    step_rtol = Fraction(noise / (high - low))
    level_scale = LevelScale(start * unit, span * unit / steps, 0, steps, step_rtol)
    floats = values if steps <= 2 and unit == 1 else None
    return PreparedImage(levels, inside, steps, level_scale, floats=floats)


def _clipped(pixels: Array, low: float, high: float) -> Array:
    """Clip to a range. Integers stay integers if the ends that cut them are whole."""
    least, most = pixels.min().item(), pixels.max().item()
    if low <= least and most <= high:
        return pixels
    if pixels.dtype.kind == "f":
        return np.clip(pixels, low, high)
    ends = (max(low, least), min(high, most))
    if ends[0] <= ends[1] and all(end == int(end) for end in ends):
        return np.clip(pixels, int(ends[0]), int(ends[1]))
    return np.clip(pixels.astype(np.float64), low, high)


def _simplest_fraction(number: Fraction, tolerance: Number) -> Fraction:
    """Return a fraction with a small denominator within `tolerance`, or else the number itself."""
    candidates = (number.limit_denominator(10**digits) for digits in range(5))
    return next((near for near in candidates if abs(near - number) <= tolerance), number)


def _sorted(values: Array) -> Array:
    """Return a sorted copy. The halves of a large array are sorted on two threads."""
    if len(values) < 1 << 21:
        return np.sort(values)
    ordered = np.partition(values, len(values) // 2)
    map_blocks(np.ndarray.sort, np.split(ordered, [len(values) // 2]))
    return ordered


def max_strays(pixels: int) -> int:
    """Return how many stray pixels a region of this size may have."""
    return max(pixels // 1000, 1)


def _find_strays(values: Array, inside: Array | None, ends: Array) -> Array | None:
    """Return a mask of the largest set of stray pixels, or `None` if there is none.

    The rows of `ends` are the region's lowest and highest values, from the outermost inward: one
    more of each than there may be strays.
    """
    lowest, highest = ends.astype(np.float64)
    most = len(lowest) - 1
    # Find the gaps that may be wide enough. The other pixels reach at least to the innermost
    # value of the far end.
    below = np.flatnonzero(4 * np.diff(lowest) > highest[-1] - lowest[1:]) + 1
    above = np.flatnonzero(-4 * np.diff(highest) > highest[1:] - lowest[-1]) + 1
    # Try each number of low and of high strays, the most first.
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
    """Return whether no clump has more than two pixels, so that each touches at most one other."""
    if marked.ndim == 4:  # joined channels are one pixel
        marked = np.asarray(marked.any(axis=0))
    places, padded = np.array(np.nonzero(marked)), np.pad(marked, 1)
    steps = np.ndindex((3,) * marked.ndim)
    around = sum(padded[*(places + np.array(step)[:, None])].astype(int) for step in steps)
    return bool(np.max(around) <= 2)
