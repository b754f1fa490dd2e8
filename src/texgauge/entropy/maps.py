"""Entropy maps: a measure in a moving window, and where the map lies on its image and in space.

A measure may compute a whole map at once, in `Measure.quick_map`. Otherwise each window is measured
on its own, with the same result.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core import progress
from texgauge.core.parallel import limited, map_blocks, spans
from texgauge.core.regions import bounding_box
from texgauge.core.types import Array, Box, Shape
from texgauge.core.validation import as_flag
from texgauge.entropy import kernels
from texgauge.entropy.base import Measure
from texgauge.entropy.image import MIN_PIXELS_FOR_STRAYS, PreparedImage, prepare
from texgauge.entropy.outliers import Outliers
from texgauge.entropy.registry import configured
from texgauge.entropy.result import UndefinedEntropyWarning
from texgauge.entropy.templates import Sides, as_sides, extent, spans_slices
from texgauge.entropy.windows import REMEASURE, Windows


@glossary.documented(glossary.MEASURING)
def entropy_map(
    image: ArrayLike,
    measure: str = "distribution",
    *,
    window: Shape = 32,
    step: Shape = 1,
    keep_range: bool = True,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
    **options: Any,
) -> Array:
    """An entropy in a moving window: where the irregularity lies.

    Returns
    -------
    numpy.ndarray
        Floats, with an axis for each of the image's in space. Element ``[i, j]`` is the measure of
        ``image[i*step : i*step + window, j*step : j*step + window]``, or NaN. It is on the scale of
        the whole image unless `keep_range` is false.

    Raises
    ------
    ValueError
        If a setting is out of range, the shapes of image, mask and `m` do not agree, or the region
        holds infinity.
    TypeError
        If the image is not real numbers, or a setting has the wrong type.

    Warns
    -----
    UndefinedEntropyWarning
        If windows have no value, and no mask explains that.

    See Also
    --------
    map_file : The same of a file, with figures.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage.data import grass
    >>> tg.entropy_map(grass()[:64, :96], window=32, step=16).shape
    (3, 5)
    """
    chosen = configured(measure, **options)
    with limited(threads):
        values = all_maps(
            image, chosen, window, step, keep_range, mask, channel_axis=channel_axis, complete=False
        )["value"]
    missing = int(np.count_nonzero(np.isnan(values)))
    if missing == values.size or (missing and chosen.read(image, mask, channel_axis)[2] is None):
        warnings.warn(
            f"{missing:,} of {values.size:,} windows have no value; use a larger window, a smaller "
            "m, or the remedy that measure() gives for one of them",
            UndefinedEntropyWarning,
            stacklevel=2,
        )
    return values


class SharedScale(NamedTuple):
    """The range, mean and variance of an image, in the units of its pixels."""

    low: Fraction
    high: Fraction
    mean: Fraction
    variance: Fraction

    @classmethod
    def of(cls, image: PreparedImage) -> SharedScale:
        (origin, step, low, span, *_), (mean, variance) = image.level_scale, image.moments
        ends = (Fraction(origin + step * x) for x in (low, low + span, mean))
        return cls(next(ends), next(ends), next(ends), variance * step**2)

    def applied(self, part: PreparedImage | None) -> PreparedImage | None:
        """Return a part of the image as if it had been cropped from the prepared whole."""
        if part is None:
            return None
        origin, step = part.level_scale[:2]
        scale = part.level_scale._replace(
            low=(self.low - origin) / step,
            span=(self.high - self.low) / step,
            moments=((self.mean - origin) / step, self.variance / step**2),
        )
        return replace(part, level_scale=scale)


def window_sides(value: Shape, name: str, m: Sides) -> Sides:
    """Check a window or a step, and return it with a side for each spatial axis of `m`.

    On a volume, one number stands for a cube if the templates span slices, and else for a square.
    """
    sides = as_sides(value, name)
    if len(sides) > len(m):
        raise ValueError(f"{name}={value!r} is for a volume; give m three numbers too")
    if len(sides) == len(m):
        return sides
    if spans_slices(m) and not isinstance(value, SupportsIndex):
        raise ValueError(f"{name}={value!r} lacks the slices; pass (slices, rows, cols)")
    return sides[0] if spans_slices(m) else 1, *sides


def all_maps(
    image: ArrayLike,
    measure: Measure,
    window: Shape,
    step: Shape,
    keep_range: bool | SharedScale = True,
    mask: ArrayLike | None = None,
    *,
    channel_axis: int | None = None,
    complete: bool = True,
    on_outliers: Callable[[Outliers], object] | None = None,
) -> dict[str, Array]:
    """Return the map of ``value`` and, if `complete`, those of the measure's `mapped` entries.

    `on_outliers` is called if outliers set the scale that the windows share. For a tile,
    `keep_range` is the scale of the whole.
    """
    axes = len(measure.m)
    size, stride = window_sides(window, "window", measure.m), window_sides(step, "step", measure.m)
    measure, pixels, inside = measure.read(image, mask, channel_axis)
    shape = pixels.shape[-axes:]
    if any(side > length for side, length in zip(size, shape, strict=True)):
        raise ValueError(f"window={window} is larger than the image, {shape}; use a smaller one")
    joined = pixels.shape[:-axes]
    shared = keep_range if isinstance(keep_range, SharedScale) else None
    keep_range = shared is not None or as_flag(keep_range, "keep_range")
    windows = Windows(
        pixels.shape, joined + size, (1,) * len(joined) + stride, keep_range, complete
    )
    names = "value", *(measure.mapped if complete else ())
    maps = np.full((len(names), *windows.shape), np.nan)
    by_name = dict(zip(names, maps.reshape(-1, *windows.shape[-axes:]), strict=True))
    if inside is not None and inside.any():  # The rest of the image costs nothing more.
        places, box = windows.framing(bounding_box(inside))
        pixels, inside, maps = pixels[box], inside[box], maps[:, *places]
        windows = replace(windows, image_shape=pixels.shape)
    if shared:
        whole = shared.applied(prepare(pixels, inside, measure.value_range))
    else:
        whole = measure.prepare(pixels, inside) if keep_range else None
    if whole and on_outliers:
        counted = (measure.robust_value and whole.clean) or whole
        if outliers := measure.scaling_outliers(counted):
            on_outliers(outliers)
    fixed = whole and whole.with_fixed_moments()
    _Mapping(measure, names, pixels, inside, windows, fixed).fill(maps)
    return by_name


@dataclass(frozen=True)
class _Mapping:
    """The work of mapping one image or volume with one measure."""

    measure: Measure
    #: What is mapped: ``value``, and perhaps entries of the measure's details.
    names: tuple[str, ...]
    pixels: Array
    inside: Array | None
    windows: Windows
    #: The image whose range, mean and deviation the windows keep, if they do.
    whole: PreparedImage | None

    def fill(self, maps: Array) -> None:
        """Fill an array of shape ``(names, *windows.shape)``, which is NaN so far."""
        windows, inside = self.windows, self.inside
        if len(windows.size) == 3 and windows.size[0] == 1:
            for at in range(windows.shape[0]):
                with progress.step(at, windows.shape[0]):
                    self._slice(at * windows.step[0]).fill(maps[:, at])
            return
        if inside is None or inside.ndim != 2:
            return self._fill_all(maps)
        framed = [windows.framing(piece) for piece in windows.pieces(inside)]
        if 2 * sum(inside[box].size for _, box in framed) > inside.size:
            return self._fill_all(maps)
        for number, (places, box) in enumerate(framed):
            with progress.step(number, len(framed)):
                self._cropped(box)._fill_all(maps[:, *places])

    def _cropped(self, box: Box) -> _Mapping:
        assert self.inside is not None
        pixels = self.pixels[box]
        windows = replace(self.windows, image_shape=pixels.shape)
        whole = self.whole and self.whole.crop(box)
        return _Mapping(self.measure, self.names, pixels, self.inside[box], windows, whole)

    def _fill_all(self, maps: Array) -> None:
        measure, windows = self.measure, self.windows
        reach = extent(measure.m, measure.delay, measure.enlarged)
        count = math.prod(
            max(side - needed + 1, 0) for side, needed in zip(windows.size, reach, strict=True)
        )
        if (
            not measure.fits(windows.size)
            or measure.shortage(count)
            or (windows.keep_range and not self.whole)
        ):
            return
        pending = None
        if len(windows.size) == 2 and not measure.templates:
            pending = self._fill_quickly(maps)
        if pending is None:
            pending = windows.touching(self.inside)

        def measure_windows(span: tuple[int, int]) -> None:
            places = np.unravel_index(pending[slice(*span)], windows.shape)
            for place in np.transpose(places).tolist():
                image = self._prepare_window(windows.box(place))
                result = measure.of_prepared([image], complete=len(maps) > 1)
                maps[:, *place] = [getattr(result, name) for name in self.names]

        # Small windows spend their time in Python, where a second thread only gets in the way.
        with limited(1 if count < 400 else None):
            map_blocks(measure_windows, spans(len(pending), 2**15 // count))

    def _slice(self, at: int) -> _Mapping:
        """Return the work for one slice, which is an image and so has quick maps."""
        shape, size, step = (sides[1:] for sides in astuple(self.windows)[:3])
        return _Mapping(
            replace(self.measure, m=self.measure.m[1:]),
            self.names,
            self.pixels[at],
            None if self.inside is None else self.inside[at],
            replace(self.windows, image_shape=shape, size=size, step=step),
            self.whole and self.whole.crop(at),
        )

    def _prepare_window(self, box: Box) -> PreparedImage | None:
        if self.whole:
            return self.whole.crop(box)
        inside = None if self.inside is None else self.inside[box]
        return self.measure.prepare_cropped(self.pixels[box], inside, complete=len(self.names) > 1)

    def _fill_quickly(self, maps: Array) -> Array | None:
        """Fill `maps` from the measure's quick map, and return the windows that are still to
        measure.

        Return `None` if there is no quick map.
        """
        measure, windows, names = self.measure, self.windows, self.names
        image = self.whole or prepare(self.pixels, self.inside, measure.value_range)
        if image is None or not (quick := measure.quick_map(image, windows)):
            return None
        maps[:] = np.array([quick[name] for name in names]) + 0.0
        pending = np.flatnonzero(quick.get(REMEASURE, False))
        robust = [
            n for n in names if n in measure.robust or (n == "value" and measure.robust_value)
        ]
        if not self.whole and (robust or measure.drop_strays):
            return np.union1d(pending, _maybe_with_strays(image, windows))
        if not (image.clean and robust):
            return pending
        if not (clean := measure.quick_map(image.clean, windows)):
            return None
        maps[[names.index(name) for name in robust]] = [clean[name] + 0.0 for name in robust]
        return np.union1d(pending, np.flatnonzero(clean.get(REMEASURE, False)))


def _maybe_with_strays(image: PreparedImage, windows: Windows) -> Array:
    """Return the flat numbers of the windows that may have stray pixels of their own."""
    if math.prod(windows.size) < MIN_PIXELS_FOR_STRAYS:
        return np.empty(0, int)
    row = partial(
        kernels.windows.stray_row,
        width=windows.size[1],
        step=windows.step[1],
        min_pixels=MIN_PIXELS_FOR_STRAYS,
    )
    return np.flatnonzero(windows.map_bands(row, image))


class MappedChannel(NamedTuple):
    """One channel of an image or a volume, or joined ones along a first axis, and its maps."""

    channel: str
    image: Array
    inside: Array | None
    #: Millimeters between slices, rows and columns of `image`, as far as they are known.
    sizes: Sequence[float | None]
    #: 3 × 4, from (column, row, slice, 1) as they are stored to RAS millimeters.
    affine: Array | None
    #: Identifying text is burned into the pixels.
    annotated: bool
    maps: dict[str, Array]
    #: 4 × 4, from (column, row, slice, 1) of `image` to those as they are stored.
    to_stored: Array = np.eye(4)
    #: The rows and columns that were mapped, if `image` is only an overview of those.
    frame: tuple[int, ...] = ()


def centers(window: Sequence[int], step: Sequence[int], shape: Sequence[int]) -> list[Array]:
    """Return, for each axis, where the middles of a map's windows lie in the image."""
    sides = zip(window, step, shape, strict=True)
    return [(size - 1) / 2 + stride * np.arange(count) for size, stride, count in sides]


def map_to_stored(mapped: MappedChannel, window: Sequence[int], step: Sequence[int]) -> Array:
    """Return the 4 × 4 affine from a map's (column, row, slice) to its window's stored middle."""
    map_to_image = np.diag([*(1, *step)[:-4:-1], 1.0])
    map_to_image[:3, 3] = (np.array((1, *window)[:-4:-1]) - 1) / 2
    return np.asarray(mapped.to_stored @ map_to_image)


def map_affine(mapped: MappedChannel, window: Sequence[int], step: Sequence[int]) -> Array:
    """Return the 4 × 4 affine from a map's (column, row, slice) to its window's middle in space."""
    sizes = [*(size or 1.0 for size in reversed(mapped.sizes)), 1]
    stored_to_space = np.diag(sizes / mapped.to_stored.diagonal())
    if mapped.affine is not None:
        stored_to_space[:3] = mapped.affine
    return np.asarray(stored_to_space @ map_to_stored(mapped, window, step))
