"""Entropy in a moving window."""

import math
import warnings
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.checks import as_flag, as_shape
from texgauge.core.threads import limited, map_blocks, spans
from texgauge.core.types import Array, Shape
from texgauge.entropy import kernels
from texgauge.entropy.base import Measure
from texgauge.entropy.field import Field
from texgauge.entropy.maps.windows import UNSURE, Windows
from texgauge.entropy.preparing import as_image, prepare
from texgauge.entropy.registry import configured
from texgauge.entropy.result import UndefinedEntropyWarning
from texgauge.entropy.strays import FEWEST_PIXELS


def entropy_map(
    image: ArrayLike,
    measure: str = "distribution",
    *,
    window: Shape = 32,
    step: Shape = 1,
    keep_range: bool = False,
    mask: ArrayLike | None = None,
    threads: int | None = None,
    **options: Any,
) -> Array:
    """Where in a gray image the irregularity lies, as a float array.

    Element ``[i, j]`` is the measure of ``image[i*step : i*step + window, j*step : j*step +
    window]`` with these `options`. With `keep_range`, every window uses the range, mean and
    deviation of the whole image, so that a window of little contrast reads low. A window without a
    value is NaN.

    >>> from skimage.data import grass
    >>> entropy_map(grass()[:64, :96], window=32, step=16).shape
    (3, 5)
    """
    chosen = configured(measure, **options)
    with limited(threads):
        values = all_maps(image, chosen, window, step, keep_range, mask, complete=False)["value"]
    missing = int(np.isnan(values).sum())
    if missing == values.size or (missing and as_image(image, mask)[1] is None):
        warnings.warn(
            f"{missing:,} of {values.size:,} windows have no value; use a larger window, a smaller "
            "m, or the remedy that measure() gives for one of them",
            UndefinedEntropyWarning,
            stacklevel=2,
        )
    return values


def all_maps(
    image: ArrayLike,
    measure: Measure,
    window: Shape,
    step: Shape,
    keep_range: bool = False,
    mask: ArrayLike | None = None,
    *,
    complete: bool = True,
) -> dict[str, Array]:
    """The map of ``value`` and, if `complete`, those of the measure's `mapped` entries."""
    pixels, inside = as_image(image, mask)
    size, shape = as_shape(window, "window"), (pixels.shape[0], pixels.shape[1])
    if size[0] > shape[0] or size[1] > shape[1]:
        raise ValueError(f"window={window} is larger than the image, {shape}; use a smaller one")
    windows = Windows(
        shape, size, as_shape(step, "step"), as_flag(keep_range, "keep_range"), complete
    )
    names = ("value", *(measure.mapped if complete else ()))
    field = (
        measure.prepared(pixels, inside)
        if keep_range
        else prepare(pixels, inside, measure.value_range)
    )
    fitting = (
        windows.positions(measure.templates(field)) if field and measure.fits(size) else (0, 0)
    )
    if field is None or measure.shortage(math.prod(fitting)):
        return {name: np.full(windows.shape, np.nan) for name in names}
    whole = field.pinned() if keep_range else field
    robust = [n for n in names if n in measure.robust or (n == "value" and measure.robust_value)]
    if quick := measure.quick_map(whole, windows):
        maps = np.array([quick[name] for name in names]) + 0.0
        pending = np.flatnonzero(quick.get(UNSURE, False))
        if keep_range and whole.clean and robust:
            if clean := measure.quick_map(whole.clean, windows):
                pending = np.union1d(pending, np.flatnonzero(clean.get(UNSURE, False)))
                maps[[names.index(name) for name in robust]] = [
                    clean[name] + 0.0 for name in robust
                ]
            else:
                pending = np.arange(maps[0].size)
        elif not keep_range and (robust or measure.drop_strays):
            pending = np.union1d(pending, _maybe_with_strays(field, windows))
    else:
        maps, pending = np.empty((len(names), *windows.shape)), np.arange(math.prod(windows.shape))

    def measure_windows(span: tuple[int, int]) -> None:
        for row, col in (
            divmod(number, windows.shape[1]) for number in pending[slice(*span)].tolist()
        ):
            box = windows.box(row, col)
            if keep_range:
                part = whole.part(box)
            else:
                part = measure.field(
                    pixels[box], None if inside is None else inside[box], complete=len(names) > 1
                )
            result = measure.of_fields([part], complete=len(names) > 1)
            maps[:, row, col] = [getattr(result, name) for name in names]

    # Small windows spend their time in Python, where a second thread only gets in the way.
    with limited(1 if math.prod(fitting) < 400 else None):
        map_blocks(measure_windows, spans(len(pending), 2**15 // math.prod(fitting)))
    return dict(zip(names, maps, strict=True))


def _maybe_with_strays(field: Field, windows: Windows) -> Array:
    """The flat numbers of the windows that may have stray pixels of their own."""
    if math.prod(windows.size) < FEWEST_PIXELS:
        return np.empty(0, int)
    row = partial(
        kernels.windows.stray_row, width=windows.size[1], step=windows.step[1], fewest=FEWEST_PIXELS
    )
    return np.flatnonzero(windows.map_bands(row, field))
