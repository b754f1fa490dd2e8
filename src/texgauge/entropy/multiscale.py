"""Multiscale entropy: the entropy of coarser and coarser versions of an image."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from texgauge import glossary
from texgauge.core import progress
from texgauge.core.parallel import limited
from texgauge.core.types import Array
from texgauge.core.validation import MAX_SCALES, as_flag, as_int
from texgauge.entropy.base import Measure
from texgauge.entropy.image import PreparedImage, derive_image
from texgauge.entropy.registry import configured
from texgauge.entropy.result import Result, UndefinedEntropyWarning
from texgauge.entropy.templates import growing_axes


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
        prepared = chosen.prepare_cropped(pixels, inside, complete=False)
        results = by_scale(chosen, prepared, scales, refined, complete=False)
    for scale, result in enumerate(results, 1):
        if math.isnan(result.value):
            message = f"scale {scale} is {result.status}: {result.message}"
            warnings.warn(message, UndefinedEntropyWarning, stacklevel=2)
    return np.array([result.value for result in results])


def check_scales(measure: Measure, scales: int, refined: bool) -> None:
    """Raise if `scales` or `refined` is wrong, or does not suit the measure."""
    as_int(scales, "scales", 1, MAX_SCALES)
    if as_flag(refined, "refined") and getattr(measure, "binning", None) == "observed":
        raise ValueError("refined pools counts in fixed bins; use binning='range' or 'dequantized'")


def by_scale(
    measure: Measure,
    image: PreparedImage | None,
    scales: int,
    refined: bool,
    *,
    complete: bool = True,
) -> list[Result]:
    """Return the result at each scale. With `refined`, counts are pooled over all block offsets."""
    if scales == 1:
        return [measure.of_prepared([image], complete=complete)]
    results = []
    finest = image and image.with_fixed_moments()
    for scale in range(1, scales + 1):
        with progress.step(scale - 1, scales):
            if finest is None or scale == 1:
                results.append(measure.of_prepared([image], complete=complete))
                continue
            sides = [scale if grows else 1 for grows in growing_axes(measure.m)]
            corners = product(*(range(side if refined else 1) for side in sides))
            coarse = [_coarsen(finest, sides, corner) for corner in corners]
            if any(coarse):
                results.append(measure.of_prepared(coarse, complete=complete))
            else:
                block = " × ".join(str(side) for side in sides if side > 1)
                message = f"no block of {block} fits; use fewer scales or a larger region"
                results.append(Result(math.nan, "too_small", message=message))
    return results


def _coarsen(
    image: PreparedImage, sides: Sequence[int], corner: Sequence[int]
) -> PreparedImage | None:
    """Coarsen an image and its clean version alike, since block means would hide stray pixels."""
    coarse = _block_means(image, sides, corner)
    clean = image.clean and _block_means(image.clean, sides, corner)
    return replace(coarse, clean=clean) if coarse and clean else coarse


def _block_means(
    image: PreparedImage, sides: Sequence[int], corner: Sequence[int]
) -> PreparedImage | None:
    """Return the means of the blocks that start at `corner`.

    Levels are kept as sums on a finer level scale, so that they stay integers. A block is inside if
    all its pixels are.
    """

    def sums(values: Array, dtype: DTypeLike) -> Array:
        for axis, (side, start) in enumerate(zip(sides, corner, strict=True)):
            lines = np.moveaxis(values, axis, 0)[start:]
            stop = len(lines) // side * side
            total = lines[:stop:side].astype(dtype) if side > 1 else lines
            for shift in range(1, side):
                total += lines[shift:stop:side]
            values = np.moveaxis(total, 0, axis)
        return np.ascontiguousarray(values)

    area = math.prod(sides)
    inside = None if image.inside is None else sums(image.inside, np.uint32) == area
    if image.discrete and image.top * area < 2**64:
        dtype = np.promote_types(np.min_scalar_type(image.top * area), image.values.dtype)
        return derive_image(
            sums(image.values, dtype), inside, image.level_scale.rescaled(0, Fraction(1, area))
        )
    unit = 2**64 if image.discrete else 1
    return derive_image(
        sums(image.values, float) / (area * unit), inside, image.level_scale.rescaled(0, unit)
    )
