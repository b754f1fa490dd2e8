"""NIfTI, through nibabel."""

import gzip
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from texgauge.core.limits import check_pixels
from texgauge.io.picture import Pages, Picture, from_samples

_MILLIMETERS = {"meter": 1000.0, "micron": 0.001}


def open_pages(path: Path, resources: ExitStack) -> Pages:
    """A page per slice along the third axis, volume after volume. The first axis is columns."""
    stream: Any = resources.enter_context(path.open("rb"))
    if stream.peek(2)[:2] == b"\x1f\x8b":
        stream = resources.enter_context(gzip.GzipFile(fileobj=stream))
    second = stream.peek(8)[4:7] == b"n+2"
    volume = (nibabel.Nifti2Image if second else nibabel.Nifti1Image).from_stream(stream)
    check_pixels(volume.shape[1], volume.shape[0])
    return Pages(int(np.prod(volume.shape[2:])), lambda page: _read(volume, page))


def _read(volume: Any, page: int) -> Picture:
    index = tuple(map(int, np.unravel_index(page, volume.shape[2:], order="F")))
    values = np.array(volume.dataobj[(slice(None), slice(None), *index)]).T
    header = volume.header
    unit = _MILLIMETERS.get(header.get_xyzt_units()[0], 1.0)
    across, down = (float(f"{zoom * unit:.7g}") for zoom in header.get_zooms()[:2])
    placement = None
    if header["sform_code"] or header["qform_code"]:
        origin = volume.affine @ (0, 0, index[0] if index else 0, 1)
        placement = np.column_stack([volume.affine[:3, :2], origin[:3]]) * unit
    samples = structured_to_unstructured(values) if values.dtype.names else values[..., None]
    return from_samples(samples, spacing=(down, across), placement=placement)
