"""Write images and volumes as TIFF, PNG, NumPy or NIfTI files."""

import gzip
import importlib.util
from collections.abc import Sequence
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


def write_npy(path: PathName, array: Array, *, overwrite: bool = False) -> None:
    """Write an array at full precision."""
    with atomic(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        np.save(file, array)


def write_imagej(
    path: PathName,
    channels: Array,
    names: Sequence[str],
    sizes: Sequence[float | None],
    to_source: Array,
    *,
    overwrite: bool = False,
) -> None:
    """Write images or volumes, by channel, as an ImageJ hyperstack that lies over its source.

    `sizes` are the millimeters between slices, rows and columns; where one is unknown, the unit is
    the source's pixel. `to_source` is the 4 × 4 affine from (column, row, slice) to the source's.
    """
    # ImageJ has no double precision, and stores the channels of each slice together.
    planes = channels.reshape(len(channels), -1, *channels.shape[-2:]).swapaxes(0, 1)
    steps, starts = to_source.diagonal()[:3], to_source[:3, 3]
    depth, height, width = sizes
    unit, per_mm = _imagej_unit([size for size in sizes if size])
    # The origin is the source's, in the new pixels. ImageJ measures x and y from the corner of the
    # first pixel, and z from the middle of the first slice.
    origin = (np.array([0.5, 0.5, 0]) * (steps - 1) - starts) / steps
    metadata = {
        "axes": "ZCYX",
        "unit": unit if height and width else "pixel",
        "zunit": unit if depth else "pixel",
        "spacing": float(depth * per_mm if depth else steps[2]),
        **dict(zip(("xorigin", "yorigin", "zorigin"), origin.tolist(), strict=True)),
    }
    if len(names) > 1:
        metadata |= {"Labels": [*names] * len(planes), "mode": "grayscale"}
    across, down = (width * per_mm, height * per_mm) if height and width else steps[:2].tolist()
    with atomic(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        tifffile.imwrite(
            file,
            planes.astype(np.float32),
            imagej=True,
            resolution=(1 / across, 1 / down),
            metadata=metadata,
        )


def _imagej_unit(sizes: Sequence[float]) -> tuple[str, float]:
    """Return a unit for these millimeters, and how many of it make a millimeter.

    No size is exactly one unit, since a TIFF's resolution of 1 commonly means that it has none.
    """
    units = [("mm", 1.0)] * (min(sizes, default=1) >= 0.05) + [("micron", 1e3)]
    fitting = (unit for unit in units if not np.isclose(np.multiply(sizes, unit[1]), 1).any())
    return next(fitting, ("nm", 1e6))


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
