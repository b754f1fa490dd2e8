"""Read DICOM files, and folders of slices, through pydicom.

This module opens files and folders, `dicom_frames` reads each file, and `dicom_stacks` sorts frames
into volumes. Only geometry, pixels, the numbers of a sequence and the names of regions leave the
three, so that no field can identify a patient.
"""

from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from texgauge.core.validation import check_pages
from texgauge.io.model import Picture, Series, distinct
from texgauge.io.readers.dicom_frames import (
    DAMAGED_HEADER,
    Frame,
    count_frames,
    placed_frames,
    placement_of,
    read_frame,
    read_header,
    redact_errors,
    unplaced_series,
)
from texgauge.io.readers.dicom_regions import holds_regions, region_series
from texgauge.io.readers.dicom_stacks import stack_frames
from texgauge.io.readers.formats import dicom_files


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return a plane for each frame or file, with MONOCHROME1 inverted and the rescale applied."""
    if path.is_dir():
        return _open_folder(path)
    data = read_header(path)
    if holds_regions(data):
        return [region_series(data)]
    if not (frames := placed_frames(path, data)):
        return [unplaced_series(path, data)]
    with redact_errors(DAMAGED_HEADER):
        stacks = stack_frames(frames, lambda f: read_frame(path, data, f.number, f.tile))
    return [series for _, series in stacks]


def _open_folder(folder: Path) -> list[Series]:
    """Return a series for each scan in a folder.

    Structure sets, reports and copies of a slice are skipped. A damaged file is refused.
    """
    paths = dicom_files(folder)
    check_pages(len(paths))
    frames: list[Frame] = []
    numbered: list[tuple[int, Series]] = []
    for path in paths:
        try:
            data = read_header(path)
            with redact_errors(DAMAGED_HEADER):
                if not _is_image(data):
                    continue
            if placed := placed_frames(path, data):
                frames += placed
            else:
                numbered.append((_series_number(data), unplaced_series(path, data)))
        except ValueError as error:
            raise ValueError(f"{path.name}: {error}") from None
        check_pages(len(frames))
    with redact_errors(DAMAGED_HEADER):
        stacks = stack_frames(frames, _read_in_folder)
    numbered += [(_series_number(planes[0].data), series) for planes, series in stacks]
    if not numbered:
        raise ValueError(
            "it holds no DICOM image; a structure set or segmentation goes after --mask"
        )
    numbered.sort(key=lambda pair: pair[0])
    # A series' description is free text, which may name the patient.
    names = distinct([str(number) for number, _ in numbered])
    return [replace(series, name=name) for (_, series), name in zip(numbered, names, strict=True)]


def _read_in_folder(frame: Frame) -> Picture:
    try:  # The header of a slice is read anew, since a kept one would keep its pixels.
        data = frame.data if count_frames(frame.data) > 1 else read_header(frame.path)
        return read_frame(frame.path, data, frame.number, frame.tile)
    except ValueError as error:
        raise ValueError(f"{frame.path.name}: {error}") from None


def holds_slices(paths: Iterable[str]) -> bool:
    """Return whether any of these DICOM files is one slice of a scan."""
    for path in paths:
        with suppress(OSError, ValueError), redact_errors(DAMAGED_HEADER):
            data = read_header(Path(path))
            if _is_image(data) and count_frames(data) == 1 and placement_of(data, 0) is not None:
                return True
    return False


def _is_image(data: Any) -> bool:
    """Return whether a file is an image, even if it was cut short before it states its size.

    Such a file still has the SOP class of an image, or has none at all.
    """
    sop_class = data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID")
    return not holds_regions(data) and (
        "Rows" in data or not sop_class or "Image" in sop_class.name
    )


def _series_number(data: Any) -> int:
    with redact_errors(DAMAGED_HEADER):
        return int(data.get("SeriesNumber") or 0)
