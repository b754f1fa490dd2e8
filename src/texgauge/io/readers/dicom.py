"""DICOM, through pydicom. Only geometry and pixels leave this file, never a patient field."""

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from texgauge.core.limits import check_pages, check_pixels
from texgauge.core.types import Array
from texgauge.io.picture import Pages, Picture, from_samples


def open_pages(path: Path, resources: ExitStack) -> Pages:
    """A page per frame, with MONOCHROME1 inverted and the modality rescale applied."""
    with _discreetly("its DICOM header is damaged"):
        data = pydicom.dcmread(path, force=True, defer_size="1 MB")
        if "TransferSyntaxUID" not in data.file_meta:  # files from before the 1993 standard
            data.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        rows, cols = int(data.get("Rows") or 0), int(data.get("Columns") or 0)
        frames = int(data.get("NumberOfFrames") or 1)
    if not rows * cols:
        raise ValueError("this DICOM file holds no image")
    check_pixels(rows, cols)
    check_pages(frames)
    return Pages(frames, lambda frame: _read(path, data, frame, frames))


def _read(path: Path, data: Any, frame: int, frames: int) -> Picture:
    syntax = data.file_meta.TransferSyntaxUID
    encoding = syntax.name if syntax.is_transfer_syntax else "a private encoding"
    with _discreetly(f"its pixels ({encoding}) are cut short, damaged or have no decoder"):
        # Given the path, pydicom reads one frame instead of all of them.
        seekable = frames > 1 and data.preamble is not None and not syntax.is_deflated
        values = pixel_array(path if seekable else data, index=frame)
        maximum = None
        if data.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, data)[..., :3]
        elif values.ndim == 3:
            maximum = 2**data.BitsStored - 1
        else:
            if data.PhotometricInterpretation == "MONOCHROME1":
                values = (2**data.BitsStored - 1 if values.dtype.kind == "u" else -1) - values
            rescale = _group(data, frame, "PixelValueTransformationSequence")
            values = apply_modality_lut(values, rescale)[..., None]
        measures = _group(data, frame, "PixelMeasuresSequence")
        given = measures.get("PixelSpacing") or data.get("ImagerPixelSpacing")
        spacing = (float(given[0]), float(given[1])) if given else None
        placement = _placement(data, frame, spacing)
        annotated = data.get("BurnedInAnnotation") == "YES"
    return from_samples(
        values, maximum=maximum, spacing=spacing, placement=placement, annotated=annotated
    )


def _group(data: Any, frame: int, name: str) -> Any:
    """Where a frame keeps some attributes: its own group, the shared one, or the top level."""
    own = data.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    for group in (*own, *data.get("SharedFunctionalGroupsSequence", [])):
        if group.get(name):
            return group[name][0]
    return data


def _placement(data: Any, frame: int, spacing: tuple[float, float] | None) -> Array | None:
    axes = _group(data, frame, "PlaneOrientationSequence").get("ImageOrientationPatient")
    position = _group(data, frame, "PlanePositionSequence")
    origin = position.get("ImagePositionPatient")
    if not (axes and origin and spacing) or (frame and position is data):
        return None
    steps = np.reshape(np.array(axes, float), (2, 3)).T * spacing[::-1]
    left_posterior_superior = np.column_stack([steps, np.array(origin, float)])
    return np.asarray(left_posterior_superior * [[-1], [-1], [1]])


@contextmanager
def _discreetly(problem: str) -> Iterator[None]:
    """pydicom quotes field values in its warnings and errors, so neither is passed on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        except MemoryError:
            raise
        except Exception:
            raise ValueError(problem) from None
