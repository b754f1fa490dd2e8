"""Entropy of coarser and coarser versions of an image."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core import progress
from texgauge.core.parallel import limited
from texgauge.core.types import Array
from texgauge.core.validation import MAX_SCALES, as_flag, as_int
from texgauge.entropy.base import Measure
from texgauge.entropy.image import Field, derive
from texgauge.entropy.registry import configured
from texgauge.entropy.result import Result, UndefinedEntropyWarning
from texgauge.entropy.templates import extending


@glossary.documented(glossary.MEASURING)
def multiscale_entropy(
    image: ArrayLike,
    measure: str = "distribution",
    *,
    scales: int = 5,
    refined: bool = False,
    mask: ArrayLike | None = None,
    channel_axis: int | None = None,
    threads: int | None = None,
    **options: Any,
) -> Array:
    """An entropy of coarser and coarser versions of an image.

    Scale s measures the means of s × s blocks, keeping the range, mean and deviation, and so the
    tolerance, of scale 1. The blocks are cubes if the templates span slices. Block means have finer
    levels than pixels, which raises distribution entropy unless it is dequantized or ``levels`` is
    set.

    Returns
    -------
    numpy.ndarray
        A value or NaN for each scale. The first is the plain measure.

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
        For each scale that has no value.

    Examples
    --------
    >>> import texgauge as tg
    >>> from skimage.data import grass
    >>> tg.multiscale_entropy(grass()[:100, :100], "sample", scales=2).round(3).tolist()
    [4.423, 5.587]
    """
    chosen, pixels, inside = configured(measure, **options).read(image, mask, channel_axis)
    check_scales(chosen, scales, refined)
    with limited(threads):
        results = by_scale(
            chosen,
            chosen.field(pixels, inside, complete=False),
            scales,
            refined,
            complete=False,
        )
    for scale, result in enumerate(results, 1):
        if math.isnan(result.value):
            message = f"scale {scale} is {result.status}: {result.message}"
            warnings.warn(message, UndefinedEntropyWarning, stacklevel=2)
    return np.array([result.value for result in results])


def check_scales(measure: Measure, scales: int, refined: bool) -> None:
    as_int(scales, "scales", 1, MAX_SCALES)
    if as_flag(refined, "refined") and getattr(measure, "binning", None) == "observed":
        raise ValueError("refined pools counts in fixed bins; use binning='range' or 'dequantized'")


def by_scale(
    measure: Measure, field: Field | None, scales: int, refined: bool, *, complete: bool = True
) -> list[Result]:
    """The result at each scale."""
    results = []
    pinned = field.pinned() if field and scales > 1 else None
    for scale in range(1, scales + 1):
        with progress.step(scale - 1, scales):
            if pinned is None or scale == 1:
                results.append(measure.of_fields([field], complete=complete))
                continue
            sides = [scale if own else 1 for own in extending(measure.m)]
            corners = product(*(range(side if refined else 1) for side in sides))
            coarse = [_with_clean(pinned, sides, corner) for corner in corners]
            if any(coarse):
                results.append(measure.of_fields(coarse, complete=complete))
            else:
                block = " × ".join(str(side) for side in sides if side > 1)
                message = f"no block of {block} fits; use fewer scales or a larger region"
                results.append(Result(math.nan, "too_small", message=message))
    return results


def _with_clean(field: Field, sides: Sequence[int], corner: Sequence[int]) -> Field | None:
    """Stray pixels are those of scale 1, since a block's mean would hide them."""
    coarse, clean = (
        _coarse(field, sides, corner),
        field.clean and _coarse(field.clean, sides, corner),
    )
    return replace(coarse, clean=clean) if coarse and clean else coarse


def _coarse(field: Field, sides: Sequence[int], corner: Sequence[int]) -> Field | None:
    """Block sums, which stay in integers; a block counts if all its pixels do."""

    def sums(values: Array, dtype: Any) -> Array:
        for axis, (side, start) in enumerate(zip(sides, corner, strict=True)):
            lines = np.moveaxis(values, axis, 0)[start:]
            stop = len(lines) // side * side
            total = lines[:stop:side].astype(dtype) if side > 1 else lines
            for shift in range(1, side):
                total += lines[shift:stop:side]
            values = np.moveaxis(total, 0, axis)
        return np.ascontiguousarray(values)

    area = math.prod(sides)
    inside = None if field.inside is None else sums(field.inside, np.uint32) == area
    if field.discrete and field.top * area < 2**64:
        dtype = np.promote_types(np.min_scalar_type(field.top * area), field.values.dtype)
        return derive(sums(field.values, dtype), inside, field.ruler.moved(0, Fraction(1, area)))
    unit = 2**64 if field.discrete else 1
    return derive(sums(field.values, float) / (area * unit), inside, field.ruler.moved(0, unit))
