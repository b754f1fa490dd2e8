"""Checks of arguments and images, and the package's limits on size.

Every error names the value and the remedy. Work that is past a limit is refused from a header or an
argument, before it starts.
"""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from texgauge.core.types import Array

MAX_PIXELS = 1_000_000_000
MAX_PAGES = 100_000
MAX_M = 32
MAX_BINS = 1 << 20
MAX_LEVELS = 1 << 16
MAX_SCALES = 256

#: Pillow's modes whose numbers are neither gray values nor sRGB.
_CODED_MODES = ("P", "PA", "LA", "RGBA", "CMYK", "YCbCr", "HSV", "LAB")


def as_int(value: Any, name: str, low: int = 1, high: int | None = None) -> int:
    """Return a whole number from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name}={value!r} is not a whole number; pass an integer")
    if int(value) < low:
        raise ValueError(f"{name}={value} is too small; use {low} or more")
    if high is not None and int(value) > high:
        raise ValueError(f"{name}={value} is past the limit; use {high:,} or less")
    return int(value)


def as_real(
    value: Any, name: str, low: float = -math.inf, high: float = math.inf, *, strict: bool = False
) -> float:
    """Return a finite number from `low` to `high`; `strict` excludes both ends."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name}={value!r} is not a number; pass a float")
    number = float(value)
    inside = low < number < high if strict else low <= number <= high
    if not (inside and math.isfinite(number)):
        above, below = ("above", "below") if strict else ("at least", "at most")
        ends = [
            f"{word} {end:g}" for word, end in ((above, low), (below, high)) if math.isfinite(end)
        ]
        wanted = " and ".join(ends) or "finite"
        raise ValueError(f"{name}={value} is out of range; use a number that is {wanted}")
    return number


def as_range(value: Any, name: str) -> tuple[float, float]:
    """Check a pair (low, high). Integers stay integers, so that large ones stay exact."""
    if np.shape(value) != (2,):
        raise ValueError(f"{name}={value!r} is not a range; pass (low, high)")
    low, high = (int(v) if isinstance(v, int | np.integer) else as_real(v, name) for v in value)
    if not low < high:
        raise ValueError(f"{name}={value!r} is empty; put the lower end first")
    return low, high


def as_shape(value: Any, name: str, high: int | None = None) -> tuple[int, int]:
    """Return ``(rows, cols)`` from one positive integer or two."""
    sides = list(value) if isinstance(value, list | tuple) or np.ndim(value) else [value, value]
    if len(sides) != 2:
        raise ValueError(f"{name}={value!r} is not a size; pass one integer or (rows, cols)")
    return as_int(sides[0], name, 1, high), as_int(sides[1], name, 1, high)


def one_of(value: Any, name: str, choices: Collection[str]) -> str:
    """Return `value` if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name}={value!r} is unknown; choose from {', '.join(choices)}")
    return value


def as_names(names: str | int | Iterable[str | int] | None) -> tuple[str, ...]:
    """Return no, one or several names or numbers as text, each once."""
    if names is None:
        return ()
    listed = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return tuple(dict.fromkeys(str(name).strip() for name in listed))


def as_flag(value: Any, name: str) -> bool:
    """Return a truth value, refusing what merely converts to one."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name}={value!r} is not a switch; pass True or False")
    return bool(value)


def as_finite(value: Any, name: str, shape: tuple[int, ...], wanted: str) -> Array:
    """Check an array of finite numbers; −1 in `shape` is any length but 0."""
    try:
        numbers = np.array(value, dtype=np.float64)
    except (TypeError, ValueError):
        numbers = np.empty(0)
    fits = numbers.ndim == len(shape) and all(
        side in (-1, length) for side, length in zip(shape, numbers.shape, strict=True)
    )
    if not (fits and numbers.size and np.isfinite(numbers).all()):
        raise ValueError(f"{name}={value!r} is unusable; give finite numbers: {wanted}")
    return numbers


def check_pixels(*sides: int) -> None:
    """Refuse an image or a volume of more than `MAX_PIXELS`."""
    if math.prod(sides) > MAX_PIXELS:
        size, limit = " × ".join(f"{side:,}" for side in sides), MAX_PIXELS // 10**6
        if len(sides) > 2:
            raise ValueError(
                f"{size} voxels is past the limit of {limit:,} million; crop the volume"
            )
        raise ValueError(
            f"{size} pixels is past the limit of {limit:,} megapixels; save it as a tiled TIFF, "
            "and draw a region or pass --spacing"
        )


def check_pages(pages: int) -> None:
    """Refuse a file of more than `MAX_PAGES`."""
    if pages > MAX_PAGES:
        raise ValueError(f"{pages:,} pages is past the limit of {MAX_PAGES:,}; split the file")


def as_array(image: Any) -> Array:
    """Convert any kind of image to a plain or a masked array.

    `np.asarray` would drop the mask of a Dask array, and give the palette indices of a Pillow image
    in place of its colors.
    """
    if isinstance(image, np.ndarray):
        return image
    if hasattr(image, "__dask_graph__"):
        image = image.compute()
    if hasattr(image, "getpalette") and image.mode in _CODED_MODES:
        samples = np.asarray(image.convert("RGBA"))
        gray = (samples[..., :2] == samples[..., 1:3]).all()
        return mask_pixels(samples[..., 0] if gray else samples[..., :3], samples[..., 3] == 0)
    if isinstance(image, list | tuple) and any(map(np.ma.isMaskedArray, image)):
        image = np.ma.asarray(image)
    array: Array = np.asanyarray(image)
    return array


def as_numbers(image: Any, name: str = "image") -> Array:
    """Return a plain array of real numbers in native byte order, without any mask."""
    pixels = np.asarray(as_array(image))
    if pixels.dtype.kind not in "buif":
        remedy = "read files with read_image" if pixels.dtype.kind in "USO" else "convert it"
        raise TypeError(f"the {name} has type {pixels.dtype}, not real numbers; {remedy}")
    return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)


def as_floats(image: Any) -> Array:
    """Return ``float64`` values, with NaN for those that are masked."""
    return np.asarray(np.ma.filled(as_array(image).astype(np.float64, copy=False), np.nan))


def mask_pixels(pixels: Array, hidden: Array | None) -> Array:
    """Mask gray or color pixels where `hidden` is true. If it is nowhere, return them unchanged."""
    if hidden is None or not hidden.any():
        return pixels
    if pixels.ndim == 3:
        hidden = np.repeat(hidden[..., None], pixels.shape[2], axis=2)
    return np.ma.array(pixels, mask=hidden)
