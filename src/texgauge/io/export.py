"""Write a float image as it is, or as integers with an account of what was clipped."""

from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from texgauge.core.color import quantize
from texgauge.core.types import Array, PathName
from texgauge.io.output import atomic


def check_format(path: PathName, bits: int | None) -> int | None:
    """The integer depth to write, or None for floats; a PNG holds 16 bits unless told 8."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".tif", ".tiff", ".npy", ".png"):
        raise ValueError(f"cannot write {path} without loss; end the name in .tif, .npy or .png")
    if bits not in (None, 8, 16):
        raise ValueError(f"bits={bits} is not supported; use 8 or 16, or leave it out")
    return bits or (16 if suffix == ".png" else None)


def export(
    path: PathName, image: Array, bits: int | None = None, *, overwrite: bool = False
) -> float:
    """Write gray or RGB floats; with `bits`, 0..1 spans the integers.

    Returns the share of pixels in which a channel was clipped, by more than rounding moves it.
    """
    bits, clipped = check_format(path, bits), 0.0
    if bits:
        outside = np.abs(image - 0.5) > 0.5 + 0.5 / (2**bits - 1)
        clipped = float(np.atleast_3d(outside).any(axis=2).mean())
        image = quantize(image, np.uint8 if bits == 8 else np.uint16)
    suffix, image = Path(path).suffix.lower(), np.ascontiguousarray(image)
    with atomic(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        if suffix == ".png":
            file.write(imagecodecs.png_encode(image))
        elif suffix == ".npy":
            np.save(file, image)
        else:
            tifffile.imwrite(file, image, photometric="rgb" if image.ndim == 3 else "minisblack")
    return clipped
