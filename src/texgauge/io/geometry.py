"""Lengths and directions, as files state them."""

import math

import numpy as np

from texgauge.core.types import Array, Spacing

#: From DICOM's and ITK's left, posterior and superior to right, anterior and superior.
TO_RAS = np.array([-1, -1, 1])


def stated_length(size: float | None, unit: float = 1.0) -> float | None:
    """In millimeters, from a size in `unit` millimeters, without the noise of a file's floats."""
    return float(f"{abs(size) * unit:.7g}") if size and math.isfinite(size) else None


def as_spacing(rows: float | None, cols: float | None) -> Spacing | None:
    """The size of a pixel, if both its sides are known."""
    return (rows, cols) if rows and cols else None


def normal_of(placement: Array) -> Array:
    """The unit vector at right angles to a plane; see `Series.placement`."""
    normal = np.cross(placement[:, 0], placement[:, 1])
    return np.asarray(normal / (np.linalg.norm(normal) or 1))
