"""Textures on a page or in a figure, in their true colors and contrast."""

import numpy as np
from matplotlib.axes import Axes

from texgauge.core.color import ColorImage, Crop
from texgauge.core.text import printable
from texgauge.core.types import Array
from texgauge.report.page import literal

_SAMPLES = 4  # averaged along each side of a thumbnail's pixel, at most


def thumbnail(image: ColorImage, side: int) -> Array:
    """The whole image as sRGB floats, at most `side` across, and white outside its region."""
    shrink = -(-max(image.pixels.shape[:2]) // side)
    stride = -(-shrink // _SAMPLES)
    every = slice(None, None, stride)
    pixels: Array = np.clip(np.nan_to_num(Crop(image, (every, every)).srgb(), nan=1), 0, 1)
    for axis in (0, 1):
        length = pixels.shape[axis]
        starts = np.arange(0, length, -(-shrink // stride))
        counts = np.expand_dims(np.diff(starts, append=length), (1 - axis, 2))
        pixels = np.add.reduceat(pixels, starts, axis) / counts
    return pixels


def draw(axes: Axes, pixels: Array, title: str, name: str) -> None:
    """Show a thumbnail, with a file's name below it; a long name loses its start."""
    axes.imshow(pixels)
    shown = printable(name)
    axes.set_title(title, fontsize=10)
    axes.set_xlabel(literal(shown if len(shown) <= 26 else f"…{shown[-25:]}"), fontsize=8)
    axes.set(xticks=[], yticks=[])
