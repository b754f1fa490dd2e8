"""Entropy in a moving window.

Where a map lies on its image and in space.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core import progress
from texgauge.core.parallel import limited, map_blocks, spans
from texgauge.core.types import Array, Box, Shape
from texgauge.core.validation import as_flag
from texgauge.entropy import kernels
from texgauge.entropy.base import Measure
from texgauge.entropy.image import FEWEST_PIXELS, Field, prepare
from texgauge.entropy.registry import configured
from texgauge.entropy.result import UndefinedEntropyWarning
from texgauge.entropy.templates import Sides, as_sides, extent, spans_slices
from texgauge.entropy.windows import UNSURE, Windows


@glossary.documented(glossary.MEASURING)
def entropy_map(
    image: ArrayLike,
    measure: str = "distribution",
    *,
    window: Shape = 32,
    step: Shape = 1,
    keep_range: bool = False,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
    **options: Any,
) -> Array:
    """An entropy in a moving window: where the irregularity lies.

    Parameters
    ----------
    keep_range : bool
        Every window uses the range, mean and deviation of the whole image, so that one of little
        contrast reads low.

    Returns
    -------
    numpy.ndarray
        Floats, with an axis for each of the image's in space. Element ``[i, j]`` is the measure of
        ``image[i*step : i*step + window, j*step : j*step + window]``, or NaN.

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
    missing = int(np.isnan(values).sum())
    if missing == values.size or (missing and chosen.read(image, mask, channel_axis)[2] is None):
        warnings.warn(
            f"{missing:,} of {values.size:,} windows have no value; use a larger window, a smaller "
            "m, or the remedy that measure() gives for one of them",
            UndefinedEntropyWarning,
            stacklevel=2,
        )
    return values


def window_sides(value: Shape, name: str, m: Sides) -> Sides:
    """A window or a step, with a side for each spatial axis of `m`.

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
    keep_range: bool = False,
    mask: ArrayLike | None = None,
    *,
    channel_axis: int | None = None,
    complete: bool = True,
) -> dict[str, Array]:
    """The map of ``value`` and, if `complete`, those of the measure's `mapped` entries."""
    axes = len(measure.m)
    size, stride = window_sides(window, "window", measure.m), window_sides(step, "step", measure.m)
    measure, pixels, inside = measure.read(image, mask, channel_axis)
    if any(map(int.__gt__, size, shape := pixels.shape[-axes:])):
        raise ValueError(f"window={window} is larger than the image, {shape}; use a smaller one")
    joined = pixels.shape[:-axes]
    keep_range = as_flag(keep_range, "keep_range")
    windows = Windows(
        pixels.shape, joined + size, (1,) * len(joined) + stride, keep_range, complete
    )
    whole = measure.prepared(pixels, inside) if keep_range else None
    mapping = _Mapping(measure, pixels, inside, windows, whole and whole.pinned())
    maps = mapping.maps().reshape(-1, *windows.shape[-axes:])
    return dict(zip(mapping.names, maps, strict=True))


@dataclass(frozen=True)
class _Mapping:
    measure: Measure
    pixels: Array
    inside: Array | None
    windows: Windows
    #: The field whose range, mean and deviation the windows keep, if they do.
    whole: Field | None

    @property
    def names(self) -> tuple[str, ...]:
        return "value", *(self.measure.mapped if self.windows.complete else ())

    def maps(self) -> Array:
        """``(names, *windows.shape)``."""
        measure, windows = self.measure, self.windows
        maps = np.full((len(self.names), *windows.shape), np.nan)
        reach = extent(measure.m, measure.delay, measure.enlarged)
        count = math.prod(
            max(side - own + 1, 0) for side, own in zip(windows.size, reach, strict=True)
        )
        if (
            not measure.fits(windows.size)
            or measure.shortage(count)
            or (windows.keep_range and not self.whole)
        ):
            return maps
        if len(windows.size) == 3 and windows.size[0] == 1:
            for at in range(windows.shape[0]):
                with progress.step(at, windows.shape[0]):
                    maps[:, at] = self._slice(at * windows.step[0]).maps()
            return maps
        pending = self._quickly(maps) if len(windows.size) == 2 and not measure.templates else None
        if pending is None:
            pending = windows.touching(self.inside)

        def measure_windows(span: tuple[int, int]) -> None:
            for place in np.transpose(
                np.unravel_index(pending[slice(*span)], windows.shape)
            ).tolist():
                result = measure.of_fields(
                    [self._field(windows.box(place))], complete=len(maps) > 1
                )
                maps[:, *place] = [getattr(result, name) for name in self.names]

        # Small windows spend their time in Python, where a second thread only gets in the way.
        with limited(1 if count < 400 else None):
            map_blocks(measure_windows, spans(len(pending), 2**15 // count))
        return maps

    def _slice(self, at: int) -> _Mapping:
        """Windows within one slice are those of an image, and have its quick ways."""
        shape, size, step = (sides[1:] for sides in astuple(self.windows)[:3])
        return _Mapping(
            replace(self.measure, m=self.measure.m[1:]),
            self.pixels[at],
            None if self.inside is None else self.inside[at],
            replace(self.windows, image_shape=shape, size=size, step=step),
            self.whole and self.whole.part(at),
        )

    def _field(self, box: Box) -> Field | None:
        if self.whole:
            return self.whole.part(box)
        inside = None if self.inside is None else self.inside[box]
        return self.measure.field(self.pixels[box], inside, complete=len(self.names) > 1)

    def _quickly(self, maps: Array) -> Array | None:
        """Fill `maps` at once, if the measure can; returns the windows to measure after all."""
        measure, windows, names = self.measure, self.windows, self.names
        field = self.whole or prepare(self.pixels, self.inside, measure.value_range)
        if field is None or not (quick := measure.quick_map(field, windows)):
            return None
        maps[:] = np.array([quick[name] for name in names]) + 0.0
        pending = np.flatnonzero(quick.get(UNSURE, False))
        robust = [
            n for n in names if n in measure.robust or (n == "value" and measure.robust_value)
        ]
        if not self.whole and (robust or measure.drop_strays):
            return np.union1d(pending, _maybe_with_strays(field, windows))
        if not (field.clean and robust):
            return pending
        if not (clean := measure.quick_map(field.clean, windows)):
            return None
        maps[[names.index(name) for name in robust]] = [clean[name] + 0.0 for name in robust]
        return np.union1d(pending, np.flatnonzero(clean.get(UNSURE, False)))


def _maybe_with_strays(field: Field, windows: Windows) -> Array:
    """The flat numbers of the windows that may have stray pixels of their own."""
    if math.prod(windows.size) < FEWEST_PIXELS:
        return np.empty(0, int)
    row = partial(
        kernels.windows.stray_row, width=windows.size[1], step=windows.step[1], fewest=FEWEST_PIXELS
    )
    return np.flatnonzero(windows.map_bands(row, field))


class MappedChannel(NamedTuple):
    """One channel of an image or a volume, or joined ones along a first axis, and its maps."""

    channel: str
    image: Array
    inside: Array | None
    #: Millimeters between slices, rows and columns, as far as they are known.
    sizes: Sequence[float | None]
    #: 3 × 4, from (column, row, slice, 1) to RAS millimeters.
    affine: Array | None
    #: Identifying text is burned into the pixels.
    annotated: bool
    maps: dict[str, Array]


def centers(window: Sequence[int], step: Sequence[int], shape: Sequence[int]) -> list[Array]:
    """For each axis, where the middles of a map's windows lie in the image."""
    sides = zip(window, step, shape, strict=True)
    return [(size - 1) / 2 + stride * np.arange(count) for size, stride, count in sides]


def map_affine(mapped: MappedChannel, window: Sequence[int], step: Sequence[int]) -> Array:
    """4 × 4, from a map's (column, row, slice) to the middle of its window in space."""
    onto = np.diag([*(1.0, *step)[:-4:-1], 1])
    onto[:3, 3] = (np.array((1, *window)[:-4:-1]) - 1) / 2
    scan = np.diag([*(size or 1.0 for size in reversed(mapped.sizes)), 1])
    if mapped.affine is not None:
        scan[:3] = mapped.affine
    return np.asarray(scan @ onto)
