"""Validated color images, and conversion between sRGB, CIELAB, CIE RGB and a sensor's RGB.

Nothing is clipped. The constants are scikit-image's, so `to_lab` equals its `rgb2lab` to rounding,
except that a gray pixel has a = b = 0 here, and up to 0.005 there.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from texgauge import glossary
from texgauge.core import parallel
from texgauge.core.regions import as_mask
from texgauge.core.types import Array, Box
from texgauge.core.validation import as_array, as_floats, one_of

Value = TypeVar("Value")

SPACES = ("lab", "ciergb", "sensor")

XYZ_FROM_SRGB = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
#: CIE 1931 primaries, scaled so that equal-energy white is (1, 1, 1).
XYZ_FROM_CIERGB = np.array([[0.49, 0.31, 0.20], [0.17697, 0.81240, 0.01063], [0.0, 0.01, 0.99]])
D65 = np.array([0.95047, 1.0, 1.08883])

_RELATIVE_XYZ = XYZ_FROM_SRGB / D65[:, None]
_BLOCK = 1 << 14  # This many pixels are converted at once, so that they stay in cache.
#: The range in which floats are accepted as sRGB. The curve's slope below 0 is 12.92, so Adobe
#: RGB's green has a red of −5, and the greens of wider gamuts have less.
_LOWEST, _HIGHEST = -20.0, 3.0


class ColorImage:
    """A checked sRGB image and its region, which computes each conversion once.

    `image` is ``(rows, cols)`` gray or ``(rows, cols, 3)``; integers span their type's range and
    floats 0 to 1. Pixels that are NaN, masked, or zero in `mask` are outside the region.
    """

    def __init__(self, image: ArrayLike, mask: ArrayLike | None = None) -> None:
        image = as_array(image)
        #: The pixels as ``(rows, cols, 3)``, in their original type.
        self.pixels = _as_channels(image)
        #: Boolean ``(rows, cols)``, or None when every pixel is inside.
        self.inside = _region(image, self.pixels, mask)
        _check_scale(self.pixels, self.inside)
        self._results: dict[Hashable, Any] = {}

    def cached(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """Return ``compute()``, cached under `key` so that descriptors can share it."""
        if key not in self._results:
            self._results[key] = compute()
        return cast(Value, self._results[key])

    def clear_cache(self) -> None:
        """Empty the cache of `cached`."""
        self._results.clear()

    def planes(self, space: str = "lab", matrix: ArrayLike | None = None) -> Array:
        """Return the image in `space` as ``(3, rows, cols)`` floats, 0 outside the region.

        The array is shared between callers, who must not change it.
        """
        mix = mixing_matrix(space, matrix)

        def convert() -> Array:
            planes = np.empty((3, *self.pixels.shape[:2]))
            self._convert(mix, space == "lab", planes, 0.0)
            return planes

        return self.cached((space, mix.tobytes()), convert)

    def mean(self, space: str = "lab", matrix: ArrayLike | None = None) -> Array:
        """Return the mean color of the region in `space`."""
        planes = self.planes(space, matrix)
        count = planes[0].size if self.inside is None else np.count_nonzero(self.inside)
        return np.asarray(planes.reshape(3, -1).sum(axis=1) / count)

    def converted(self, space: str = "lab", matrix: ArrayLike | None = None) -> Array:
        """Return a new ``(rows, cols, 3)`` array in `space`, NaN outside the region."""
        result = np.empty(self.pixels.shape)
        self._convert(mixing_matrix(space, matrix), space == "lab", result.transpose(2, 0, 1))
        return result

    def srgb(self) -> Array:
        """Return a new ``(rows, cols, 3)`` array of sRGB floats, NaN outside the region."""
        result = np.array(_unit_floats(self.pixels), order="C")
        if self.inside is not None:
            result[~self.inside] = np.nan
        return result

    def _convert(self, mix: Array, lab: bool, planes: Array, outside: float = np.nan) -> None:
        """Write the converted image into `planes`, with the value `outside` beyond the region."""
        from texgauge.core.color_kernels import mix_channels

        rows, cols = self.pixels.shape[:2]

        def convert_rows(span: tuple[int, int]) -> None:
            part = slice(*span)
            linear = linear_light(self.pixels[part].transpose(2, 0, 1))
            red, green, blue = linear.reshape(3, -1)
            mix_channels(red, green, blue, mix, lab)
            if self.inside is not None:
                linear[:, ~self.inside[part]] = outside
            planes[:, part] = linear

        parallel.map_blocks(convert_rows, parallel.spans(rows, _BLOCK // cols))


class Crop(ColorImage):
    """A view of a box in a `ColorImage`, which is not validated again."""

    def __init__(self, image: ColorImage, box: Box) -> None:
        self.pixels, self._results = image.pixels[box], {}
        inside = None if image.inside is None else image.inside[box]
        self.inside = None if inside is None or inside.all() else np.ascontiguousarray(inside)


@glossary.documented(glossary.IN_COLOR)
def to_lab(image: ArrayLike) -> Array:
    """Convert sRGB to CIELAB (D65, 2° observer) [1]_, without clipping.

    Returns
    -------
    numpy.ndarray
        ``(rows, cols, 3)`` floats, with L from 0 to 100, and NaN outside the region.

    Raises
    ------
    ValueError
        If the shape is neither gray nor color, or the values are on another scale than their
        type's.
    TypeError
        If the image is not real numbers.

    References
    ----------
    .. [1] IEC 61966-2-1, for sRGB; CIE 15, *Colorimetry*, for CIELAB.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.to_lab([[[1.0, 1.0, 1.0], [1.0, 0.0, 0.0]]]).round(2).tolist()
    [[[100.0, 0.0, 0.0], [53.24, 80.09, 67.2]]]
    """
    return ColorImage(image).converted("lab")


@glossary.documented(glossary.IN_COLOR)
def to_space(image: ArrayLike, space: str, matrix: ArrayLike | None = None) -> Array:
    """Convert sRGB to one of the spaces that descriptors work in.

    Returns
    -------
    numpy.ndarray
        ``(rows, cols, 3)`` floats, NaN outside the region. In the linear spaces, white is near 1.

    Raises
    ------
    ValueError
        If the space or matrix is unusable, the shape is neither gray nor color, or the values are
        on another scale than their type's.
    TypeError
        If the image is not real numbers.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.to_space([[0.5]], "sensor").round(3).tolist()
    [[[0.214, 0.214, 0.214]]]
    """
    return ColorImage(image).converted(space, matrix)


@glossary.documented()
def from_lab(lab: ArrayLike) -> Array:
    """Convert CIELAB (D65, 2° observer) to sRGB [1]_, without clipping.

    Parameters
    ----------
    lab : array_like
        ``(..., 3)``, with L from 0 to 100.

    Returns
    -------
    numpy.ndarray
        Floats of the same shape, which leave 0..1 outside the gamut.

    Raises
    ------
    ValueError
        If the last axis is not 3 long.

    References
    ----------
    .. [1] IEC 61966-2-1, for sRGB; CIE 15, *Colorimetry*, for CIELAB.

    Examples
    --------
    >>> import texgauge as tg
    >>> tg.from_lab([50, 0, 0]).round(3).tolist()
    [0.466, 0.466, 0.466]
    """
    colors = as_floats(lab)
    if colors.shape[-1:] != (3,):
        raise ValueError(f"CIELAB of shape {colors.shape} has no last axis of 3; pass (..., 3)")
    flat = colors.reshape(-1, 3)
    result = np.empty(flat.shape)
    from texgauge.core.color_kernels import linear_from_lab

    unmix = np.linalg.inv(_RELATIVE_XYZ)
    for start, stop in parallel.spans(len(flat), _BLOCK):
        planes = np.array(flat[start:stop].T, order="C")
        linear_from_lab(planes[0], planes[1], planes[2], unmix)
        result[start:stop] = encode_srgb(planes).T
    return result.reshape(colors.shape)


def encode_srgb(linear: Array) -> Array:
    """Apply the sRGB curve to linear light; below 0.0031308, negatives included, it is a line."""
    encoded: Array = np.maximum(linear, 0.0031308)
    encoded **= 1 / 2.4
    encoded *= 1.055
    encoded -= 0.055
    np.multiply(linear, 12.92, out=encoded, where=linear <= 0.0031308)
    return encoded


def quantize(image: Array, dtype: type[np.uint8] | type[np.uint16] = np.uint8) -> Array:
    """Clip floats to 0..1 and round them to the levels of an unsigned type."""
    return np.asarray(np.rint(np.clip(image, 0, 1) * np.iinfo(dtype).max).astype(dtype))


def mixing_matrix(space: str, matrix: ArrayLike | None = None) -> Array:
    """Return the matrix from linear sRGB to `space`; for ``lab``, to XYZ relative to white."""
    one_of(space, "space", SPACES)
    if matrix is None:
        return _standard_matrix(space)
    if space != "sensor":
        raise ValueError(f"a matrix has no meaning in space={space!r}; use space='sensor'")
    from_xyz = np.asarray(matrix, dtype=np.float64)
    if (
        from_xyz.shape != (3, 3)
        or not np.isfinite(from_xyz).all()
        or np.linalg.matrix_rank(from_xyz) < 3
    ):
        raise ValueError(f"matrix={from_xyz.tolist()} is unusable; pass an invertible 3 × 3 matrix")
    return np.asarray(from_xyz @ XYZ_FROM_SRGB)


@cache
def _standard_matrix(space: str) -> Array:
    ciergb = np.linalg.solve(XYZ_FROM_CIERGB, XYZ_FROM_SRGB)
    return np.asarray({"lab": _RELATIVE_XYZ, "ciergb": ciergb, "sensor": np.eye(3)}[space])


def _as_channels(image: ArrayLike) -> Array:
    """Return a gray or color image as ``(rows, cols, 3)``, or raise if it is neither."""
    pixels = np.asarray(image)
    if pixels.dtype.kind not in "buif":
        raise TypeError(
            f"an image of type {pixels.dtype} is not real numbers; pass an array of integers or "
            "floats, such as read_image returns"
        )
    if pixels.ndim == 2:
        pixels = np.broadcast_to(pixels[..., None], (*pixels.shape, 3))
    if pixels.ndim != 3 or pixels.shape[2] != 3 or pixels.size == 0:
        raise ValueError(
            f"an array of shape {np.shape(image)} is not an image; pass (rows, cols) or "
            "(rows, cols, 3), with channels last and no alpha"
        )
    return pixels


def _region(image: ArrayLike, pixels: Array, mask: ArrayLike | None) -> Array | None:
    """Return where the pixels are neither masked nor NaN, or None if that is everywhere."""
    outside = []
    if isinstance(image, np.ma.MaskedArray):
        outside.append(np.atleast_3d(np.ma.getmaskarray(image)).any(axis=2))
    if pixels.dtype.kind == "f" and np.isnan(pixels.min()):
        outside.append(np.isnan(pixels).any(axis=2))
    if mask is not None:
        outside.append(~as_mask(mask, pixels.shape[:2]))
    if not any(part.any() for part in outside):
        return None
    return np.ascontiguousarray(~np.logical_or.reduce(outside))


def _check_scale(pixels: Array, inside: Array | None) -> None:
    """Raise if the values are plainly on another scale than their type implies."""
    kind, size = pixels.dtype.kind, pixels.dtype.itemsize
    if kind == "b" or size == 1 or (kind, size) == ("u", 2):
        return
    values = pixels if inside is None else pixels[inside]
    if values.size == 0:
        return
    low, high = values.min(), values.max()
    if kind == "f" and (low < _LOWEST or high > _HIGHEST):
        raise ValueError(
            f"the image spans {low:g} to {high:g}, but sRGB floats span 0 to 1; divide 8-bit "
            "values by 255 and 16-bit values by 65535, and convert CIELAB with from_lab"
        )
    # Such values, spread over a wide type's range, would be one flat color.
    if kind != "f" and max(-int(low), int(high)) <= (255 if size == 2 else 65535):
        raise ValueError(
            f"the image is {pixels.dtype.name} but spans only {low} to {high}, and integers span "
            "their type's range; convert it with astype('uint8') or astype('uint16'), or to "
            "floats from 0 to 1"
        )


def _unit_floats(pixels: Array) -> Array:
    """Return ``float64`` values, with an integer type's range mapped to 0..1."""
    if pixels.dtype.kind in "bf":
        return np.asarray(pixels, dtype=np.float64)
    limits = np.iinfo(pixels.dtype)
    return (pixels.astype(np.float64) - limits.min) / (float(limits.max) - limits.min)


def linear_light(pixels: Array) -> Array:
    """Convert sRGB values to linear light, as a new contiguous array."""
    if pixels.dtype == np.uint8:
        return np.take(_linear_levels(), np.ascontiguousarray(pixels))
    values = np.array(_unit_floats(pixels), order="C")
    from texgauge.core.color_kernels import decode_srgb

    decode_srgb(values.reshape(-1))
    return values


@cache
def _linear_levels() -> Array:
    return linear_light(np.arange(256) / 255)
