"""Read the frames of one DICOM file through pydicom.

Section numbers refer to the DICOM standard.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from texgauge.core.types import Array, Spacing
from texgauge.core.validation import check_pages, check_pixels
from texgauge.io.model import (
    SLICE,
    TIME,
    TO_RAS,
    UNNAMED,
    Picture,
    Series,
    from_samples,
    normal_of,
)

DAMAGED_HEADER = "its DICOM header is damaged"
_CENTIMETERS = 3  # the code of an ultrasound region's unit
#: An entry of `warnings.filters`, for what pydicom says in its own name or in ours.
_SILENCE = ("ignore", None, Warning, re.compile(r"pydicom|texgauge\.io\.readers"), 0)


def read_header(path: Path) -> Any:
    """Parse a DICOM file. Its pixels are read only when they are needed."""
    with redact_errors(DAMAGED_HEADER):
        data = pydicom.dcmread(path, force=True, defer_size="16 KB")
        if "TransferSyntaxUID" not in data.file_meta:  # files from before the 1993 standard
            data.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        return data


def count_frames(data: Any) -> int:
    """Return the number of frames, after checking that they are within the limits."""
    with redact_errors(DAMAGED_HEADER):
        rows, cols = int(data.get("Rows") or 0), int(data.get("Columns") or 0)
        frames = int(data.get("NumberOfFrames") or 1)
    if not rows * cols:
        raise ValueError("this DICOM file holds no image")
    check_pixels(rows, cols)
    check_pages(frames)
    return frames


def file_series(path: Path, data: Any) -> Series:
    """Return the frames of one file as a series."""
    frames = count_frames(data)
    with redact_errors(DAMAGED_HEADER):
        placements = [placement_of(data, frame) for frame in range(frames)]
        return Series(
            partial(_read_frame, path, data, frames),
            **frame_layout(data, placements),
            placement=placements.__getitem__,
            frame=data.get("FrameOfReferenceUID") or None,
            instances=[data.get("SOPInstanceUID")] * frames,
        )


def frame_layout(data: Any, placements: Sequence[Array | None]) -> dict[str, Any]:
    """Return the fields of `Series` that arrange frames on axes.

    Frames at different positions are slices, and those at one position are time points.
    """
    frames = len(placements)
    measures = functional_group(data, 0, "PixelMeasuresSequence")
    step = abs(float(measures.get("SpacingBetweenSlices") or 0)) or None
    known = [placement for placement in placements if placement is not None]
    if len(known) < frames or frames == 1:
        timed = any(name in data for name in ("FrameTime", "FrameTimeVector", "CineRate"))
        axis = TIME if timed else SLICE if step else UNNAMED
        return {"axes": [(axis, frames)], "slice_spacing": step}
    slice_at: dict[tuple[float, ...], int] = {}
    origins = [tuple(placement[:, 2].round(2)) for placement in known]
    slices = [slice_at.setdefault(origin, len(slice_at)) for origin in origins]
    visits, present = [0] * len(slice_at), []
    for slice_number in slices:
        present.append(visits[slice_number] * len(slice_at) + slice_number)
        visits[slice_number] += 1
    if len(slice_at) > 1:
        normal = normal_of(known[0])
        by_slice = dict(zip(slices, known, strict=True))
        heights = np.sort([placement[:, 2] @ normal for placement in by_slice.values()])
        step = float(f"{np.median(np.diff(heights)):.6g}") or None
    axes = [(TIME, max(visits)), (SLICE, len(slice_at))]
    return {"axes": axes, "present": present, "slice_spacing": step}


def _read_frame(path: Path, data: Any, frames: int, frame: int) -> Picture:
    syntax = data.file_meta.TransferSyntaxUID
    encoding = syntax.name if syntax.is_transfer_syntax else "a private encoding"
    with redact_errors(f"its pixels ({encoding}) are cut short, damaged or have no decoder"):
        values = _decode(path, data, frames, frame)
        maximum = padding = None
        if data.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, data)[..., :3]
        elif values.ndim == 3:
            maximum = 2**data.BitsStored - 1
        else:
            padding = _padding(data, values)
            if data.PhotometricInterpretation == "MONOCHROME1":
                values = (2**data.BitsStored - 1 if values.dtype.kind == "u" else -1) - values
            rescale = functional_group(data, frame, "PixelValueTransformationSequence")
            values = apply_modality_lut(values, rescale)[..., None]
        return from_samples(
            values,
            maximum=maximum,
            spacing=_spacing(data, frame),
            annotated=data.get("BurnedInAnnotation") == "YES",
            excluded=padding,
            exclusion="padding",
        )


def _decode(path: Path, data: Any, frames: int, frame: int) -> Array:
    syntax = data.file_meta.TransferSyntaxUID
    if syntax == pydicom.uid.JPEGExtended12Bit and data.BitsStored > 8:  # GDCM has no decoder
        encoded = get_frame(data.PixelData, frame, number_of_frames=frames)
        if not encoded.rstrip(b"\0\xff").endswith(b"\xff\xd9"):  # libjpeg would pad it
            raise ValueError
        return np.asarray(imagecodecs.jpeg8_decode(encoded))
    # Given the path, pydicom reads one frame instead of all of them.
    seekable = frames > 1 and data.preamble is not None and not syntax.is_deflated
    return pixel_array(path if seekable else data, index=frame)


def _padding(data: Any, stored: Array) -> Array | None:
    """Return where the stored values are the padding value or in its range (PS3.3, C.7.5.1.1.2)."""
    prefix = {"f4": "Float", "f8": "DoubleFloat"}.get(stored.dtype.str[1:], "")
    ends = [data.get(f"{prefix}PixelPadding{name}") for name in ("Value", "RangeLimit")]
    if ends[0] is None:
        return None
    ends = [int.from_bytes(e, "little") if isinstance(e, bytes) else e for e in ends]
    limits = np.array([end for end in ends if end is not None])
    if stored.dtype == np.int16:  # some scanners write the unsigned twin of a negative number
        limits = limits.astype(np.int16)
    return np.asarray((stored >= limits.min()) & (stored <= limits.max()))


def functional_group(data: Any, frame: int, name: str) -> Any:
    """Return a frame's attributes `name`: from its own group, the shared one, or the top level."""
    per_frame = data.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    for group in (*per_frame, *data.get("SharedFunctionalGroupsSequence", [])):
        if group.get(name):
            return group[name][0]
    return data


def _spacing(data: Any, frame: int) -> Spacing | None:
    """Return the pixel size that a frame states, or else that of its ultrasound regions."""
    stated = (
        functional_group(data, frame, "PixelMeasuresSequence").get("PixelSpacing")
        or data.get("ImagerPixelSpacing")
        or data.get("NominalScannedPixelSpacing")
    )
    if stated:
        size = float(stated[0]), float(stated[1])
    else:
        sizes = {
            (round(abs(region.PhysicalDeltaY) * 10, 9), round(abs(region.PhysicalDeltaX) * 10, 9))
            for region in data.get("SequenceOfUltrasoundRegions", [])
            if region.get("PhysicalUnitsXDirection") == _CENTIMETERS
            and region.get("PhysicalUnitsYDirection") == _CENTIMETERS
        }
        if len(sizes) != 1:  # Regions at different zooms have no one size.
            return None
        size = sizes.pop()
    return size if min(size) > 0 else None


def placement_of(data: Any, frame: int) -> Array | None:
    """Return a frame's `Series.placement`, or None if the file does not state it."""
    axes = functional_group(data, frame, "PlaneOrientationSequence").get("ImageOrientationPatient")
    position = functional_group(data, frame, "PlanePositionSequence")
    origin, spacing = position.get("ImagePositionPatient"), _spacing(data, frame)
    offsets = np.ravel(data.get("GridFrameOffsetVector") or [0]).astype(float)
    if not (axes and origin and spacing) or (position is data and frame >= len(offsets)):
        return None
    directions = np.reshape(np.array(axes, float), (2, 3))
    corner = np.array(origin, float)
    if position is data:
        corner += np.cross(*directions) * (offsets[frame] - offsets[0])
    left_posterior_superior = np.column_stack([directions.T * spacing[::-1], corner])
    return np.asarray(left_posterior_superior * TO_RAS[:, None])


@contextmanager
def redact_errors(problem: str) -> Iterator[None]:
    """Silence pydicom's warnings, and replace its errors by ``ValueError(problem)``.

    Both quote the values of fields, which may identify the patient.
    """
    # `catch_warnings` restores the whole list of filters, which goes wrong when threads overlap.
    filters: Any = warnings.filters
    filters.insert(0, _SILENCE)
    try:
        yield
    except MemoryError:
        raise
    except Exception:
        raise ValueError(problem) from None
    finally:
        with suppress(ValueError):  # The caller may have reset the filters meanwhile.
            filters.remove(_SILENCE)
