"""Make regions comparable: match their spacing, drop their rim, measure equal patches."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from texgauge.core.types import Array, Box
from texgauge.entropy.result import Result


def eroded(inside: Array, rim: int) -> Array:
    """The pixels more than `rim` pixels from the outside, which includes all beyond the edges."""
    from scipy import ndimage

    out = np.empty_like(inside)
    padded = np.pad(inside, 1)
    height = max(2**22 // inside.shape[1], 4 * rim)  # in bands, as the transform takes much memory
    for top in range(0, len(inside), height):
        first = max(top - rim, 0)
        distance = ndimage.distance_transform_edt(padded[first : top + height + rim + 2])
        band = out[top : top + height]
        band[:] = distance[top - first + 1 :][: len(band), 1:-1] > rim
    return out


def area_means(values: Array, shape: Sequence[int]) -> Array:
    """Resample to a smaller `shape`; each new pixel is the mean of the area that it covers."""
    from skimage.transform import resize_local_mean

    return np.asarray(resize_local_mean(values.astype(np.float64), shape, preserve_range=True))


def patch_boxes(inside: Array, side: int) -> list[Box]:
    """Squares that lie wholly inside and do not overlap, placed greedily in row order."""
    boxes = []
    free = np.zeros(inside.shape[1], np.int64)  # how far up each column is inside and unused
    for row, line in enumerate(inside, 1):
        free = (free + 1) * line
        tall = np.concatenate([[False], free >= side, [False]])
        for start, stop in np.flatnonzero(tall[1:] != tall[:-1]).reshape(-1, 2).tolist():
            for col in range(start, stop - side + 1, side):
                boxes.append((slice(row - side, row), slice(col, col + side)))
                free[col : col + side] = 0
    return boxes


def mean_result(results: Sequence[Result]) -> Result:
    """The mean over the patches that have a value; its details count them."""
    defined = [result for result in results if not math.isnan(result.value)]
    counts = {"patches": len(results), "undefined_patches": len(results) - len(defined)}
    if not defined:
        return replace(results[0], details={**results[0].details, **counts})
    details = {}
    for name, first in defined[0].details.items():
        known = [value for r in defined if not math.isnan(value := r.details[name])]
        total = sum(known) if known else math.nan
        details[name] = total if isinstance(first, int) else total / max(len(known), 1)
    messages = dict.fromkeys(result.message for result in results if result.message)
    lead = [f"{counts['undefined_patches']} of {len(results)} patches have no value"]
    return Result(
        value=math.fsum(result.value for result in defined) / len(defined),
        status="estimated" if any(r.status == "estimated" for r in defined) else "ok",
        error=math.fsum(result.error for result in defined) / len(defined),
        windows=defined[0].windows,
        levels_used=round(sum(result.levels_used for result in defined) / len(defined)),
        message="; ".join([*lead[: counts["undefined_patches"]], *messages]),
        details=details | counts,
    )
