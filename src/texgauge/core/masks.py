"""What the values of a mask mean, for arrays and files alike."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from texgauge.core.arrays import as_array, as_numbers
from texgauge.core.types import Array


def as_mask(mask: Any, shape: Sequence[int] | None = None) -> Array:
    """Where a gray or color mask is inside, as booleans, for an image of this `shape`.

    Inside is what is not zero, NaN or masked. A plateau with a soft rim is cut at half its height.
    """
    values = as_array(mask)
    fits = values.ndim == 2 or values.shape[2:] == (3,)
    if not fits or (shape is not None and values.shape[:2] != tuple(shape)):
        wanted = f"and the image {tuple(shape)}" if shape else "in place of (rows, cols)"
        raise ValueError(f"the mask has shape {values.shape} {wanted}; make them equal")
    if getattr(mask, "mode", None) == "P" and strength(values).all() and np.any(mask):
        return np.asarray(np.asarray(mask) != 0)  # a palette without black: index 0 is outside
    return _inside(strength(values))


def as_volume_mask(mask: Any, shape: Sequence[int]) -> Array:
    """`as_mask` for a volume. The mask of one slice serves all."""
    values = as_array(mask)
    if values.shape == tuple(shape[1:]):
        return np.broadcast_to(as_mask(mask), shape)
    if values.shape != tuple(shape):
        raise ValueError(
            f"the mask has shape {values.shape} and the volume {tuple(shape)}; make them equal"
        )
    return _inside(strength(values.reshape(-1, shape[-1])).reshape(shape))


def _inside(height: Array) -> Array:
    return np.asarray(height > height.max() / 2 if is_soft(height) else height != 0)


def is_color(pixels: Array, color: Any) -> Array:
    """Where gray or color pixels have this value."""
    same = np.asarray(pixels) == (color if pixels.ndim == 3 else np.ravel(color)[0])
    return np.asarray(same.all(axis=2) if same.ndim == 3 else same)


def strength(values: Array) -> Array:
    """One number for each pixel of a mask, which is zero for black, NaN and masked ones."""
    numbers = as_numbers(np.ma.filled(values, 0), "mask")
    if numbers.dtype.kind == "f":
        numbers = np.nan_to_num(numbers)
    if numbers.ndim == 3:
        return np.asarray((np.abs(numbers) if numbers.dtype.kind == "f" else numbers).max(axis=2))
    return numbers


def is_soft(height: Array) -> bool:
    """Whether a mask is a plateau with a blurred or antialiased rim.

    Labels are not: their values fill areas. Nor is an image that was set to zero outside a
    region: it has no plateau, or it drops to zero at once and has texture within.
    """
    if height.ndim == 3 and height.dtype != bool and height.size:
        height = height[height.sum(axis=(1, 2)).argmax()]  # a volume goes by its fullest slice
    if height.dtype == bool or min(height.shape) < 3 or (peak := height.max()) <= 0:
        return False
    upper = height > peak / 2
    if not ((height > 0) & ~upper).any() or (peak < 32 and (height % 1 == 0).all()):
        return False
    level = float(np.median(height[upper]))
    if np.mean(height[upper] > 0.9 * peak) < 0.25 and np.mean(height[upper] == level) < 0.5:
        return False
    from scipy import ndimage

    marked = height > peak / 100
    if not _on_ramps(height, (height > 0) & (height < peak)):
        return False
    core = height[ndimage.binary_erosion(marked, iterations=3, border_value=1)]
    if not core.size or np.mean(np.abs(core - level) <= 0.02 * level) >= 0.95:  # a thin rim
        return True
    edge = height[marked & ~ndimage.binary_erosion(marked, border_value=1)]
    foot = marked & ~upper
    around = np.ones((3, 3), bool)
    around[1, 1] = False
    bumps = height > ndimage.maximum_filter(height.astype(np.float32), footprint=around)
    gentle = edge.size and np.quantile(edge, 0.9) < peak / 4
    return bool(gentle and np.count_nonzero(bumps & foot) <= 0.002 * np.count_nonzero(foot))


def _on_ramps(height: Array, between: Array) -> bool:
    """Whether most of the values `between` zero and the peak lie between their neighbors."""
    ramp = np.zeros(height.shape, bool)
    for values, found in ((height, ramp), (height.T, ramp.T)):
        rising, falling = values[1:] > values[:-1], values[1:] < values[:-1]
        found[1:-1] |= (rising[1:] & rising[:-1]) | (falling[1:] & falling[:-1])
    _, which, areas = np.unique(height[between], return_inverse=True, return_counts=True)
    return bool(np.mean(np.bincount(which, ramp[between]) > areas / 2) > 0.4)
