"""A folder of DICOM slices, as one series of planes for each scan in it."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from texgauge.core.types import Array
from texgauge.core.validation import check_pages
from texgauge.io.model import Picture, Series, distinct, normal_of
from texgauge.io.readers.dicom import drawn, planes
from texgauge.io.readers.formats import dicom_files


class _Slice(NamedTuple):
    path: Path
    data: Any
    placement: Array


def open_folder(folder: Path) -> list[Series]:
    """Structure sets, reports and copies of a slice are passed over; a damaged file is refused."""
    paths = dicom_files(folder)
    check_pages(len(paths))
    scans: dict[object, dict[object, _Slice]] = defaultdict(dict)
    found: list[tuple[int, Series]] = []
    for path in paths:
        try:
            data = planes.header(path)
            with planes.discreetly(planes.DAMAGED):
                if not _is_image(data):
                    continue
            if (placement := _slice_placement(data)) is None:
                found.append((_number(data), planes.series_of(path, data)))
                continue
        except ValueError as error:
            raise ValueError(f"{path.name}: {error}") from None
        # One series number may hold several stacks, such as the three views of a localizer.
        facing = tuple((placement[:, :2].round(2) + 0.0).ravel())
        scan = data.get("SeriesInstanceUID"), data.Rows, data.Columns, facing
        own = data.get("SOPInstanceUID") or path, tuple(placement[:, 2])
        scans[scan].setdefault(own, _Slice(path, data, placement))
    found += [_stacked(slices.values()) for slices in scans.values()]
    if not found:
        raise ValueError(
            "it holds no DICOM image; a structure set or segmentation goes after --mask"
        )
    found.sort(key=lambda each: each[0])
    # A series' description is free text, which may name the patient.
    names = distinct([str(number) for number, _ in found])
    return [replace(series, name=name) for (_, series), name in zip(found, names, strict=True)]


def holds_slices(paths: Iterable[str]) -> bool:
    """Whether the first image among these DICOM files is one slice of a scan."""
    for path in paths:
        with suppress(OSError, ValueError), planes.discreetly(planes.DAMAGED):
            if _is_image(data := planes.header(Path(path))):
                return _slice_placement(data) is not None
    return False


def _is_image(data: Any) -> bool:
    """A file that was cut before its size still says that it is one, or says nothing at all."""
    kind = data.get("SOPClassUID") or data.file_meta.get("MediaStorageSOPClassUID")
    return not drawn.is_drawn(data) and ("Rows" in data or not kind or "Image" in kind.name)


def _slice_placement(data: Any) -> Array | None:
    frames = planes.frames_of(data)
    with planes.discreetly(planes.DAMAGED):
        return planes.placement_of(data, 0) if frames == 1 else None


def _number(data: Any, name: str = "SeriesNumber") -> int:
    with planes.discreetly(planes.DAMAGED):
        return int(data.get(name) or 0)


def _stacked(given: Iterable[_Slice]) -> tuple[int, Series]:
    """By position. Slices in one place are times or echoes, in the order they were made."""
    slices = list(given)
    normal = normal_of(slices[0].placement)
    slices.sort(
        key=lambda s: (
            round(float(s.placement[:, 2] @ normal), 4),
            _number(s.data, "InstanceNumber"),
        )
    )
    first, placements = slices[0].data, [each.placement for each in slices]
    paths = [each.path for each in slices]

    def read(number: int) -> Picture:
        try:  # from a header of its own, so that the pixels are not kept
            return planes.series_of(paths[number], planes.header(paths[number])).read(0)
        except ValueError as error:
            raise ValueError(f"{paths[number].name}: {error}") from None

    with planes.discreetly(planes.DAMAGED):
        return _number(first), Series(
            read,
            **planes.layout(first, placements),
            placement=placements.__getitem__,
            frame=first.get("FrameOfReferenceUID") or None,
            files=[path.name for path in paths],
        )
