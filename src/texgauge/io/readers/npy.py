"""Read NumPy's ``.npy`` files."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from texgauge.core.validation import check_pixels
from texgauge.io.model import UNNAMED, Picture, Series, from_samples


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return one series. A last axis of 1, 3 or 4 is gray, RGB or RGBA; others have no names."""
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim < 2:
        raise ValueError(
            f"it holds an array of shape {array.shape}, not an image; save one of two or more axes"
        )
    if array.ndim == 2 or array.shape[-1] not in (1, 3, 4):
        array = array[..., None]
    check_pixels(*array.shape[-3:-1])
    stack = array.shape[:-3]

    def read(number: int) -> Picture:
        samples = np.array(array[np.unravel_index(number, stack)])
        return from_samples(samples, ambiguous_alpha=array.itemsize > 1)

    return [Series(read, [(UNNAMED, length) for length in stack])]
