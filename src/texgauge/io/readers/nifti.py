"""Read NIfTI-1 and NIfTI-2 files through nibabel."""

import gzip
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import nibabel

from texgauge.io.model import CHANNEL, TIME, UNNAMED, Series, stated_length
from texgauge.io.readers.axes import scan_series

_MILLIMETERS = {"meter": 1000.0, "micron": 0.001}


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return one series. The fourth axis is time, and the fifth holds the values of one voxel."""
    stream: Any = resources.enter_context(path.open("rb"))
    if stream.peek(2)[:2] == b"\x1f\x8b":
        stream = resources.enter_context(gzip.GzipFile(fileobj=stream))
    is_version_2 = stream.peek(8)[4:7] == b"n+2"
    volume = (nibabel.Nifti2Image if is_version_2 else nibabel.Nifti1Image).from_stream(stream)
    header = volume.header
    unit = _MILLIMETERS.get(header.get_xyzt_units()[0], 1.0)
    steps = [stated_length(zoom, unit) or 0.0 for zoom in header["pixdim"][1:4]]
    affine = volume.affine[:3] * unit if header["sform_code"] or header["qform_code"] else None
    return [scan_series(volume.dataobj, steps, affine, (TIME, CHANNEL, UNNAMED, UNNAMED))]
