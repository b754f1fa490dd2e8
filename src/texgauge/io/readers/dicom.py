"""Read DICOM files, and folders of slices, through pydicom.

This module sorts files into series, and `dicom_frames` reads each file. Only geometry, pixels and
the names of regions leave the two, so that no field can identify a patient.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from texgauge.core.types import Array
from texgauge.core.validation import check_pages
from texgauge.io.model import Picture, Series, distinct, normal_of
from texgauge.io.readers.dicom_frames import (
    DAMAGED_HEADER,
    count_frames,
    file_series,
    frame_layout,
    placement_of,
    read_header,
    redact_errors,
)
from texgauge.io.readers.dicom_regions import holds_regions, region_series
from texgauge.io.readers.formats import dicom_files


class _Slice(NamedTuple):
    path: Path
    data: Any
    placement: Array


def open_series(path: Path, resources: ExitStack) -> list[Series]:
    """Return a plane for each frame or file, with MONOCHROME1 inverted and the rescale applied."""
    if path.is_dir():
        return _open_folder(path)
    data = read_header(path)
    return [region_series(data) if holds_regions(data) else file_series(path, data)]


def _open_folder(folder: Path) -> list[Series]:
    """Return a series for each scan in a folder.

    Structure sets, reports and copies of a slice are skipped. A damaged file is refused.
    """
    paths = dicom_files(folder)
    check_pages(len(paths))
    scans: dict[object, dict[object, _Slice]] = defaultdict(dict)
    numbered: list[tuple[int, Series]] = []
    for path in paths:
        try:
            data = read_header(path)
            with redact_errors(DAMAGED_HEADER):
                if not _is_image(data):
                    continue
            if (placement := _slice_placement(data)) is None:
                numbered.append((_integer_field(data), file_series(path, data)))
                continue
        except ValueError as error:
            raise ValueError(f"{path.name}: {error}") from None
        # One series number may hold several stacks, such as the three views of a localizer.
        orientation = tuple((placement[:, :2].round(2) + 0.0).ravel())
        scan = data.get("SeriesInstanceUID"), data.Rows, data.Columns, orientation
        instance = data.get("SOPInstanceUID") or path, tuple(placement[:, 2])
        scans[scan].setdefault(instance, _Slice(path, data, placement))
    numbered += [_stack_slices(slices.values()) for slices in scans.values()]
    if not numbered:
        raise ValueError(
            "it holds no DICOM image; a structure set or segmentation goes after --mask"
        )
    numbered.sort(key=lambda pair: pair[0])
    # A series' description is free text, which may name the patient.
    names = distinct([str(number) for number, _ in numbered])
    return [replace(series, name=name) for (_, series), name in zip(numbered, names, strict=True)]


def holds_slices(paths: Iterable[str]) -> bool:
    """Return whether the first image among these DICOM files is one slice of a scan."""
    for path in paths:
        with suppress(OSError, ValueError), redact_errors(DAMAGED_HEADER):
            if _is_image(data := read_header(Path(path))):
                return _slice_placement(data) is not None
    return False


def _is_image(data: Any) -> bool:
    """Return whether a file is an image, even if it was cut short before it states its size.

    Such a file still has the SOP class of an image, or has none at all.
    """
    sop_class = data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID")
    return not holds_regions(data) and (
        "Rows" in data or not sop_class or "Image" in sop_class.name
    )


def _slice_placement(data: Any) -> Array | None:
    """Return the placement of a file that holds one slice, and None for any other."""
    frames = count_frames(data)
    with redact_errors(DAMAGED_HEADER):
        return placement_of(data, 0) if frames == 1 else None


def _integer_field(data: Any, name: str = "SeriesNumber") -> int:
    with redact_errors(DAMAGED_HEADER):
        return int(data.get(name) or 0)


def _stack_slices(unsorted: Iterable[_Slice]) -> tuple[int, Series]:
    """Sort slices into a series by position, and return it after its series number.

    Slices at one position are time points or echoes, in the order of their instance numbers.
    """
    slices = list(unsorted)
    normal = normal_of(slices[0].placement)
    slices.sort(
        key=lambda item: (
            round(float(item.placement[:, 2] @ normal), 4),
            _integer_field(item.data, "InstanceNumber"),
        )
    )
    header, placements = slices[0].data, [file.placement for file in slices]
    paths = [file.path for file in slices]

    def read(number: int) -> Picture:
        try:  # The header is read anew, since a kept one would keep its pixels.
            return file_series(paths[number], read_header(paths[number])).read(0)
        except ValueError as error:
            raise ValueError(f"{paths[number].name}: {error}") from None

    with redact_errors(DAMAGED_HEADER):
        return _integer_field(header), Series(
            read,
            **frame_layout(header, placements),
            placement=placements.__getitem__,
            frame=header.get("FrameOfReferenceUID") or None,
            files=[path.name for path in paths],
            instances=[file.data.get("SOPInstanceUID") for file in slices],
        )
