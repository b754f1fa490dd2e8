"""NumPy's ``.npy`` files."""

from contextlib import ExitStack
from pathlib import Path

import numpy as np

from texgauge.core.limits import check_pixels
from texgauge.io.picture import Pages, from_samples


def open_pages(path: Path, resources: ExitStack) -> Pages:
    """A last axis of 1, 3 or 4 holds gray, RGB or RGBA; axes before the rows are pages."""
    array = np.load(path, mmap_mode="r", allow_pickle=False)
    if array.ndim < 2:
        raise ValueError(f"it holds an array of shape {array.shape}, not an image")
    if array.ndim == 2 or array.shape[-1] not in (1, 3, 4):
        array = array[..., None]
    check_pixels(*array.shape[-3:-1])
    stack = array.shape[:-3]
    return Pages(
        int(np.prod(stack)),
        lambda page: from_samples(np.array(array[np.unravel_index(page, stack)])),
    )
