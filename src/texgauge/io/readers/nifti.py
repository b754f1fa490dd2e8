"""Read NIfTI-1 and NIfTI-2 files through nibabel."""

import gzip
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from texgauge.core.types import Array
from texgauge.io.model import CHANNEL, TIME, UNNAMED, Series, normal_of, stated_length
from texgauge.io.readers.axes import scan_series

#: The millimeters for each code in the low three bits of ``xyzt_units``. 0 is unknown.
_UNITS = {0: 1.0, 1: 1000.0, 2: 1.0, 3: 0.001}


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return one series. The fourth axis is time, and the fifth holds the values of one voxel."""
    stream: Any = resources.enter_context(path.open("rb"))
    if stream.peek(2)[:2] == b"\x1f\x8b":
        stream = resources.enter_context(gzip.GzipFile(fileobj=stream))
    is_version_2 = stream.peek(8)[4:7] == b"n+2"
    volume = (nibabel.Nifti2Image if is_version_2 else nibabel.Nifti1Image).from_stream(stream)
    header = volume.header
    if (unit := _UNITS.get(int(header["xyzt_units"]) & 7)) is None:
        raise ValueError(
            f"its header has the invalid unit code {header['xyzt_units']}, so the size of its "
            "voxels is unknown; set xyzt_units to 2 for millimeters, or to 3 for micrometers"
        )
    steps = [stated_length(size, unit) or 0.0 for size in _voxel_size(header)]
    affine = volume.affine[:3] * unit if header["sform_code"] or header["qform_code"] else None
    return [scan_series(volume.dataobj, steps, affine, (TIME, CHANNEL, UNNAMED, UNNAMED))]


def _voxel_size(header: Any) -> Array:
    """Return the steps of the sform, which places the voxels, or else those of ``pixdim``.

    An sform with steps of exactly 1 along the axes is what programs write if they know none.
    """
    pixdim, sform = header["pixdim"][1:4].astype(float), header.get_sform()[:3, :3]
    if not header["sform_code"] or np.array_equal(np.abs(sform), np.eye(3)):
        return np.asarray(pixdim)
    steps = np.linalg.norm(sform, axis=0)
    steps[2] = abs(sform[:, 2] @ normal_of(sform))  # A tilted gantry shears the third axis.
    # Where the two agree, `pixdim` is free of the rounding noise of a rotation.
    differs = (steps > 0) & ~np.isclose(steps, pixdim, rtol=1e-4, atol=0)
    return np.asarray(np.where(differs, steps, pixdim))
