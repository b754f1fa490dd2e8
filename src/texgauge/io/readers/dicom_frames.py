"""Read the frames of one DICOM file through pydicom.

Section numbers refer to the DICOM standard.
"""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pydicom
from pydicom.encaps import get_frame
from pydicom.pixels.processing import apply_color_lut, apply_modality_lut
from pydicom.pixels.utils import pixel_array

from texgauge.core.types import Array, Box, Spacing
from texgauge.core.validation import check_pages, check_pixels
from texgauge.io.model import SLICE, TIME, TO_RAS, UNNAMED, Picture, Series, from_samples
from texgauge.io.readers import deep_jpeg

DAMAGED_HEADER = "its DICOM header is damaged"
_CENTIMETERS = 3  # the code of an ultrasound region's unit
#: An entry of `warnings.filters`, for what pydicom says in its own name or in ours.
_SILENCE = ("ignore", None, Warning, re.compile(r"pydicom|texgauge\.io\.readers"), 0)


class Frame(NamedTuple):
    """A plane that has a position: a frame of a file, or a tile of a mosaic."""

    path: Path
    data: Any
    #: The number of the frame in its file.
    number: int
    placement: Array
    tile: Box | None = None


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


def placed_frames(path: Path, data: Any) -> list[Frame]:
    """Return the planes of a file, or none unless each has a position."""
    count, frames = count_frames(data), []
    with redact_errors(DAMAGED_HEADER):
        for number in range(count):
            if (placement := placement_of(data, number)) is None:
                return []
            frames.append(Frame(path, data, number, placement))
        return _tiles(frames[0]) if _is_mosaic(data) else frames


def _is_mosaic(data: Any) -> bool:
    return "MOSAIC" in (data.get("ImageType") or ())


def _tiles(mosaic: Frame) -> list[Frame]:
    """Return the slices of a Siemens mosaic, or none if its private header is gone or unfit."""
    from nibabel.nicom import csareader, dicomwrappers

    nicom: Any = dicomwrappers
    try:
        wrapper = nicom.MosaicWrapper(mosaic.data)
    except (nicom.WrapperError, csareader.CSAError):
        return []
    rows, cols, count = wrapper.image_shape
    if mosaic.data.Rows % wrapper.mosaic_size or mosaic.data.Columns % wrapper.mosaic_size:
        return []
    check_pages(count)
    tiles = []
    for number, (down, across) in enumerate(np.ndindex(2 * (wrapper.mosaic_size,))):
        placement = mosaic.placement.copy()
        placement[:, 2] = wrapper.affine[:3] @ [0, 0, number, 1] * TO_RAS
        tile = np.s_[down * rows : (down + 1) * rows, across * cols : (across + 1) * cols]
        tiles.append(mosaic._replace(placement=placement, tile=tile))
    return tiles[:count]


def unplaced_series(path: Path, data: Any) -> Series:
    """Return the frames of a file that states no position for them."""
    frames = count_frames(data)
    with redact_errors(DAMAGED_HEADER):
        step = stated_step(data)
        timed = any(name in data for name in ("FrameTime", "FrameTimeVector", "CineRate"))
        return Series(
            partial(read_frame, path, data),
            [(TIME if timed else SLICE if step else UNNAMED, frames)],
            slice_spacing=step,
            frame=data.get("FrameOfReferenceUID") or None,
            instances=[data.get("SOPInstanceUID")] * frames,
        )


def stated_step(data: Any) -> float | None:
    """Return the millimeters between slices that a file states."""
    measures = functional_group(data, 0, "PixelMeasuresSequence")
    return abs(float(measures.get("SpacingBetweenSlices") or 0)) or None


def read_frame(path: Path, data: Any, frame: int, tile: Box | None = None) -> Picture:
    """Decode a frame, or one tile of it."""
    with redact_errors(DAMAGED_HEADER):
        is_whole_mosaic = tile is None and _is_mosaic(data)
    if is_whole_mosaic:
        raise ValueError(
            "it is a Siemens mosaic of many slices, without a private header that says where "
            "they lie; export it unchanged, or as single slices"
        )
    syntax = data.file_meta.TransferSyntaxUID
    encoding = syntax.name if syntax.is_transfer_syntax else "a private encoding"
    with redact_errors(f"its pixels ({encoding}) are cut short, damaged or have no decoder"):
        values = _decode(path, data, count_frames(data), frame)[tile or ()]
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
        return deep_jpeg.decode(get_frame(data.PixelData, frame, number_of_frames=frames))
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
