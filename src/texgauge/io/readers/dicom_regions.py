"""Read the regions that were drawn on a scan: DICOM structure sets and segmentations."""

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
from texgauge.io.readers.dicom_frames import (
    count_frames,
    functional_group,
    placement_of,
    redact_errors,
)


def holds_regions(data: Any) -> bool:
    """Return whether a file is a structure set (RTSTRUCT) or a segmentation (SEG)."""
    return "StructureSetROISequence" in data or data.get("Modality") in ("RTSTRUCT", "SEG")


def region_series(data: Any) -> Series:
    """Return a segmentation or a structure set as a series."""
    return _segmentation(data) if data.get("Modality") == "SEG" else _structure_set(data)


def _structure_set(data: Any) -> Series:
    def read(number: int) -> Picture:
        raise ValueError("it is a structure set, and no image; pass it as a mask")

    with redact_errors("its structure set is damaged or cut short"):
        rois = {int(roi.ROINumber): roi for roi in data.StructureSetROISequence}
        titles = [str(roi.get("ROIName") or number) for number, roi in rois.items()]
        names, contours = dict(zip(rois, distinct(titles), strict=True)), []
        # The observations follow the contours, so a file without them may have been cut short.
        if "RTROIObservationsSequence" not in data and len(data.ROIContourSequence) < len(rois):
            raise ValueError
        for region in data.ROIContourSequence:
            number = int(region.ReferencedROINumber)
            frame = rois[number].get("ReferencedFrameOfReferenceUID") or None
            for contour in region.get("ContourSequence", []):
                if contour.ContourGeometricType.startswith("CLOSED"):
                    points = np.array(contour.ContourData, float).reshape(
                        contour.NumberOfContourPoints, 3
                    )
                    contours.append(Contour(names[number], frame, points * TO_RAS))
    if not contours:
        raise ValueError("its structure set holds no closed contour")
    return Series(read, contours=contours)


def _segmentation(data: Any) -> Series:
    """Return a channel for each segment, on all slices from the first marked one to the last.

    The file may leave out the frames that are empty.
    """
    count = count_frames(data)
    with redact_errors("its segmentation is damaged, or has no position"):
        placements = np.array([placement_of(data, frame) for frame in range(count)], float)
        slices, step = _slice_numbers(data, placements)
        numbers = [int(segment.SegmentNumber) for segment in data.SegmentSequence]
        names = distinct(
            [str(s.get("SegmentLabel") or s.SegmentNumber) for s in data.SegmentSequence]
        )
        frames: dict[tuple[int, int], list[int]] = defaultdict(list)
        if labeled := data.get("SegmentationType") == "LABELMAP":
            labels = zip(names, numbers, strict=True)
            segments = [Segment(name, 0, label) for name, label in labels if label]
        else:
            segments = [Segment(name, channel, 1) for channel, name in enumerate(names)]
        for frame, slice_number in enumerate(slices.tolist()):
            identity = functional_group(data, frame, "SegmentIdentificationSequence")
            channel = 0 if labeled else numbers.index(identity.ReferencedSegmentNumber)
            frames[channel, slice_number].append(frame)
        half = int(data.get("MaximumFractionalValue") or 1) / 2
    depth, lowest = int(slices.max()) + 1, placements[slices.argmin()]
    channels = 1 if labeled else len(numbers)
    check_pages(depth * channels)
    normal = normal_of(lowest)
    if (
        np.abs(placements[:, :, 2] - np.outer(slices * step, normal) - lowest[:, 2]).max()
        > step / 5
    ):
        raise ValueError(
            "its frames are tiles, or are not evenly spaced; save it on the scan's grid"
        )

    def read(number: int) -> Picture:
        values = np.zeros((data.Rows, data.Columns), np.uint16 if labeled else np.uint8)
        with redact_errors("its segmentation's pixels are cut short or damaged"):
            for frame in frames.get(divmod(number, depth), ()):
                stored = pixel_array(data, index=frame)
                values = np.maximum(values, stored if labeled else stored > half)
        return Picture(values)

    return Series(
        read,
        [(CHANNEL, channels), (SLICE, depth)],
        slice_spacing=step,
        placement=lambda number: lowest + np.outer(normal * step * (number % depth), [0, 0, 1]),
        frame=data.get("FrameOfReferenceUID") or None,
        segments=segments,
    )


def _slice_numbers(data: Any, placements: Array) -> tuple[Array, float]:
    """Return the slice of each frame, and the millimeters between slices."""
    heights = placements[:, :, 2] @ normal_of(placements[0])
    heights -= heights.min()
    measures = functional_group(data, 0, "PixelMeasuresSequence")
    stated = float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0)
    gaps = np.diff(np.unique(heights.round(2)))
    step = float(gaps.min()) if len(gaps) else abs(stated) or 1.0
    if stated > 0 and step > 1.5 * stated and abs(step / stated - round(step / stated)) < 0.05:
        step = stated  # No two marked slices are neighbors.
    slices = np.rint(heights / step).astype(int)
    return slices, float(heights.max() / slices.max()) if slices.max() else step
