"""The planes of one DICOM file."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import pydicom
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from texgauge.core.types import Array
from texgauge.core.validation import check_pages, check_pixels
from texgauge.io.model import SLICE, TIME, TO_RAS, UNNAMED, Picture, Series, from_samples, normal_of

DAMAGED = "its DICOM header is damaged"
_CENTIMETERS = 3  # the code of an ultrasound region's unit


def header(path: Path) -> Any:
    """Pixels are read when they are needed."""
    with discreetly(DAMAGED):
        data = pydicom.dcmread(path, force=True, defer_size="16 KB")
        if "TransferSyntaxUID" not in data.file_meta:  # files from before the 1993 standard
            data.file_meta.TransferSyntaxUID = pydicom.uid.ImplicitVRLittleEndian
        return data


def frames_of(data: Any) -> int:
    """Their number, once their size is known to be within the limits."""
    with discreetly(DAMAGED):
        rows, cols = int(data.get("Rows") or 0), int(data.get("Columns") or 0)
        frames = int(data.get("NumberOfFrames") or 1)
    if not rows * cols:
        raise ValueError("this DICOM file holds no image")
    check_pixels(rows, cols)
    check_pages(frames)
    return frames


def series_of(path: Path, data: Any) -> Series:
    frames = frames_of(data)
    with discreetly(DAMAGED):
        placements = [placement_of(data, frame) for frame in range(frames)]
        return Series(
            partial(_read, path, data, frames),
            **layout(data, placements),
            placement=placements.__getitem__,
            frame=data.get("FrameOfReferenceUID") or None,
        )


def layout(data: Any, placements: Sequence[Array | None]) -> dict[str, Any]:
    """Frames in different places are slices, and those in one place are times."""
    frames = len(placements)
    measures = group(data, 0, "PixelMeasuresSequence")
    step = abs(float(measures.get("SpacingBetweenSlices") or 0)) or None
    known = [placement for placement in placements if placement is not None]
    if len(known) < frames or frames == 1:
        timed = any(name in data for name in ("FrameTime", "FrameTimeVector", "CineRate"))
        axis = TIME if timed else SLICE if step else UNNAMED
        return {"axes": [(axis, frames)], "slice_spacing": step}
    numbers: dict[tuple[float, ...], int] = {}
    slices = [numbers.setdefault(tuple(each[:, 2].round(2)), len(numbers)) for each in known]
    visits, present = [0] * len(numbers), []
    for at in slices:
        present.append(visits[at] * len(numbers) + at)
        visits[at] += 1
    if len(numbers) > 1:
        normal = normal_of(known[0])
        heights = np.sort(
            [each[:, 2] @ normal for each in dict(zip(slices, known, strict=True)).values()]
        )
        step = float(f"{np.median(np.diff(heights)):.6g}") or None
    axes = [(TIME, max(visits)), (SLICE, len(numbers))]
    return {"axes": axes, "present": present, "slice_spacing": step}


def _read(path: Path, data: Any, frames: int, frame: int) -> Picture:
    syntax = data.file_meta.TransferSyntaxUID
    encoding = syntax.name if syntax.is_transfer_syntax else "a private encoding"
    with discreetly(f"its pixels ({encoding}) are cut short, damaged or have no decoder"):
        values = _decoded(path, data, frames, frame)
        maximum = padding = None
        if data.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, data)[..., :3]
        elif values.ndim == 3:
            maximum = 2**data.BitsStored - 1
        else:
            padding = _padding(data, values)
            if data.PhotometricInterpretation == "MONOCHROME1":
                values = (2**data.BitsStored - 1 if values.dtype.kind == "u" else -1) - values
            rescale = group(data, frame, "PixelValueTransformationSequence")
            values = apply_modality_lut(values, rescale)[..., None]
        return from_samples(
            values,
            maximum=maximum,
            spacing=_spacing(data, frame),
            annotated=data.get("BurnedInAnnotation") == "YES",
            excluded=padding,
            exclusion="padding",
        )


def _decoded(path: Path, data: Any, frames: int, frame: int) -> Array:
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
    """Where the stored values are the padding value, or in its range (PS3.3, C.7.5.1.1.2)."""
    prefix = {"f4": "Float", "f8": "DoubleFloat"}.get(stored.dtype.str[1:], "")
    ends = [data.get(f"{prefix}PixelPadding{name}") for name in ("Value", "RangeLimit")]
    if ends[0] is None:
        return None
    ends = [int.from_bytes(e, "little") if isinstance(e, bytes) else e for e in ends]
    limits = np.array([end for end in ends if end is not None])
    if stored.dtype == np.int16:  # some scanners write the unsigned twin of a negative number
        limits = limits.astype(np.int16)
    return np.asarray((stored >= limits.min()) & (stored <= limits.max()))


def group(data: Any, frame: int, name: str) -> Any:
    """Where a frame keeps some attributes: its own group, the shared one, or the top level."""
    own = data.get("PerFrameFunctionalGroupsSequence", [])[frame : frame + 1]
    for each in (*own, *data.get("SharedFunctionalGroupsSequence", [])):
        if each.get(name):
            return each[name][0]
    return data


def _spacing(data: Any, frame: int) -> tuple[float, float] | None:
    stated = (
        group(data, frame, "PixelMeasuresSequence").get("PixelSpacing")
        or data.get("ImagerPixelSpacing")
        or data.get("NominalScannedPixelSpacing")
    )
    sizes = (
        {(float(stated[0]), float(stated[1]))}
        if stated
        else {
            (round(abs(region.PhysicalDeltaY) * 10, 9), round(abs(region.PhysicalDeltaX) * 10, 9))
            for region in data.get("SequenceOfUltrasoundRegions", [])
            if region.get("PhysicalUnitsXDirection") == _CENTIMETERS
            and region.get("PhysicalUnitsYDirection") == _CENTIMETERS
        }
    )
    size = sizes.pop() if len(sizes) == 1 else (0, 0)  # regions at different zooms have no one size
    return size if min(size) > 0 else None


def placement_of(data: Any, frame: int) -> Array | None:
    axes = group(data, frame, "PlaneOrientationSequence").get("ImageOrientationPatient")
    position = group(data, frame, "PlanePositionSequence")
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
def discreetly(problem: str) -> Iterator[None]:
    """pydicom quotes field values in its warnings and errors, so neither is passed on."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            yield
        except MemoryError:
            raise
        except Exception:
            raise ValueError(problem) from None
