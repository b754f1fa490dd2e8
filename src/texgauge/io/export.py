"""Write images and volumes as TIFF, PNG, NumPy or NIfTI files."""

import gzip
import importlib.util
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile

from texgauge.core.color import quantize
from texgauge.core.text import needs_extra
from texgauge.core.types import Array, PathName
from texgauge.io.output import atomic


def check_format(path: PathName, bits: int | None) -> int | None:
    """Return the bits per sample to write, or None for floats. A PNG has 16 unless told 8."""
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


def write_array(path: PathName, array: Array, *, overwrite: bool = False) -> None:
    """Write a gray image, or a stack of them, at full precision, as ``.npy`` or else TIFF."""
    with atomic(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        if draft.suffix.lower() == ".npy":
            np.save(file, array)
        else:
            tifffile.imwrite(file, array, photometric="minisblack")


def require_nifti() -> None:
    """Raise if the library that writes NIfTI is not installed."""
    if not importlib.util.find_spec("nibabel"):
        raise ValueError(needs_extra("writing NIfTI needs", "medical"))


def write_nifti(path: PathName, channels: Array, affine: Array, *, overwrite: bool = False) -> None:
    """Write images or volumes, by channel. The file holds only their values and position."""
    import nibabel

    voxels = channels.reshape(len(channels), -1, *channels.shape[-2:]).T.astype(np.float32)
    scan = nibabel.Nifti1Image(
        voxels[..., None, :] if len(channels) > 1 else voxels[..., 0], affine
    )
    scan.header.set_xyzt_units("mm")
    scan.set_qform(affine, "aligned")
    with atomic(path, overwrite=overwrite) as draft:
        data = scan.to_bytes()
        draft.write_bytes(
            gzip.compress(data, 3, mtime=0) if draft.suffix.lower() == ".gz" else data
        )
