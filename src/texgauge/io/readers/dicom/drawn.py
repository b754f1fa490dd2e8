"""Regions that were drawn on a scan: structure sets, and segmentations."""

from collections import defaultdict
from typing import Any

import numpy as np
from pydicom.pixels.utils import pixel_array

from texgauge.core.types import Array
from texgauge.core.validation import check_pages
from texgauge.io.model import (
    CHANNEL,
    SLICE,
    TO_RAS,
    Contour,
    Picture,
    Segment,
    Series,
    distinct,
    normal_of,
)
from texgauge.io.readers.dicom import planes


def is_drawn(data: Any) -> bool:
    return "StructureSetROISequence" in data or data.get("Modality") in ("RTSTRUCT", "SEG")


def open_drawn(data: Any) -> Series:
    return _segmentation(data) if data.get("Modality") == "SEG" else _structure_set(data)


def _structure_set(data: Any) -> Series:
    def read(number: int) -> Picture:
        raise ValueError("it is a structure set, and no image; pass it as a mask")

    with planes.discreetly("its structure set is damaged or cut short"):
        rois = {int(roi.ROINumber): roi for roi in data.StructureSetROISequence}
        titles = [str(roi.get("ROIName") or number) for number, roi in rois.items()]
        names, contours = dict(zip(rois, distinct(titles), strict=True)), []
        if "RTROIObservationsSequence" not in data and len(data.ROIContourSequence) < len(rois):
            raise ValueError
        for region in data.ROIContourSequence:
            number = int(region.ReferencedROINumber)
            frame = rois[number].get("ReferencedFrameOfReferenceUID") or None
            for each in region.get("ContourSequence", []):
                if each.ContourGeometricType.startswith("CLOSED"):
                    points = np.array(each.ContourData, float).reshape(
                        each.NumberOfContourPoints, 3
                    )
                    contours.append(Contour(names[number], frame, points * TO_RAS))
    if not contours:
        raise ValueError("its structure set holds no closed contour")
    return Series(read, contours=contours)


def _segmentation(data: Any) -> Series:
    """A channel for each segment, on all slices from the first to the last; frames may skip."""
    count = planes.frames_of(data)
    with planes.discreetly("its segmentation is damaged, or has no position"):
        placements = np.array([planes.placement_of(data, frame) for frame in range(count)], float)
        slices, step = _slices(data, placements)
        numbers = [int(each.SegmentNumber) for each in data.SegmentSequence]
        names = distinct(
            [str(s.get("SegmentLabel") or s.SegmentNumber) for s in data.SegmentSequence]
        )
        frames: dict[tuple[int, int], list[int]] = defaultdict(list)
        if labeled := data.get("SegmentationType") == "LABELMAP":
            segments = [Segment(n, 0, k) for n, k in zip(names, numbers, strict=True) if k]
        else:
            segments = [Segment(name, at, 1) for at, name in enumerate(names)]
        for frame, at in enumerate(slices.tolist()):
            own = planes.group(data, frame, "SegmentIdentificationSequence")
            frames[0 if labeled else numbers.index(own.ReferencedSegmentNumber), at].append(frame)
        half = int(data.get("MaximumFractionalValue") or 1) / 2
    depth, first = int(slices.max()) + 1, placements[slices.argmin()]
    check_pages(depth * (channels := 1 if labeled else len(numbers)))
    normal = normal_of(first)
    if np.abs(placements[:, :, 2] - np.outer(slices * step, normal) - first[:, 2]).max() > step / 5:
        raise ValueError(
            "its frames are tiles, or are not evenly spaced; save it on the scan's grid"
        )

    def read(number: int) -> Picture:
        values = np.zeros((data.Rows, data.Columns), np.uint16 if labeled else np.uint8)
        with planes.discreetly("its segmentation's pixels are cut short or damaged"):
            for frame in frames.get(divmod(number, depth), ()):
                found = pixel_array(data, index=frame)
                values = np.maximum(values, found if labeled else found > half)
        return Picture(values)

    return Series(
        read,
        [(CHANNEL, channels), (SLICE, depth)],
        slice_spacing=step,
        placement=lambda number: first + np.outer(normal * step * (number % depth), [0, 0, 1]),
        frame=data.get("FrameOfReferenceUID") or None,
        segments=segments,
    )


def _slices(data: Any, placements: Array) -> tuple[Array, float]:
    """The slice of each frame, and the millimeters between slices."""
    heights = placements[:, :, 2] @ normal_of(placements[0])
    heights -= heights.min()
    measures = planes.group(data, 0, "PixelMeasuresSequence")
    stated = float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0)
    gaps = np.diff(np.unique(heights.round(2)))
    step = float(gaps.min()) if len(gaps) else abs(stated) or 1.0
    if stated > 0 and step > 1.5 * stated and abs(step / stated - round(step / stated)) < 0.05:
        step = stated  # no two marked slices are neighbors
    slices = np.rint(heights / step).astype(int)
    return slices, float(heights.max() / slices.max()) if slices.max() else step
