"""Read the regions that were drawn on a scan: DICOM structure sets and segmentations."""

from collections import defaultdict
from contextlib import suppress
from typing import Any

import numpy as np
from pydicom.pixels.utils import pixel_array

from texgauge.core.types import Array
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
        categories = {
            observation.get("ReferencedROINumber"): observation.get("RTROIInterpretedType") or None
            for observation in data.get("RTROIObservationsSequence", [])
        }
        common_frame = _common_frame(data)
        for region in data.ROIContourSequence:
            number = int(region.ReferencedROINumber)
            stated = rois[number].get("ReferencedFrameOfReferenceUID"), common_frame
            frames, category = frozenset(filter(None, stated)), categories.get(number)
            for contour in region.get("ContourSequence", []):
                kind = contour.get("ContourGeometricType") or "CLOSED_PLANAR"
                if kind.startswith("CLOSED"):
                    points, xor = _points(contour), kind.endswith("XOR")
                    contours.append(Contour(names[number], frames, points, category, xor))
    if not contours:
        raise ValueError("its structure set holds no closed contour")
    return Series(read, contours=contours)


def _common_frame(data: Any) -> str | None:
    """Return the frame of reference of a structure set that names only one for itself.

    Anonymizers may replace that one and the images', and leave the old one on each region.
    """
    listed = data.get("ReferencedFrameOfReferenceSequence", [])
    frames = {item.get("FrameOfReferenceUID") for item in listed}
    if not frames:
        used = {roi.get("ReferencedFrameOfReferenceUID") for roi in data.StructureSetROISequence}
        frames = {data.get("FrameOfReferenceUID")} - used
    return frames.pop() if len(frames) == 1 else None


def _points(contour: Any) -> Array:
    """Return the points of a contour in RAS, or none if they are damaged."""
    with suppress(ValueError), redact_errors("its contour is damaged"):
        points = np.array(contour.ContourData, float).reshape(contour.NumberOfContourPoints, 3)
        if np.isfinite(points).all():
            return np.asarray(points * TO_RAS)
    return np.empty((0, 3))


def _segmentation(data: Any) -> Series:
    """Return a channel for each segment, or one for a label map, with the planes that it stores.

    The file may leave out the frames that are empty.
    """
    count = count_frames(data)
    with redact_errors("its segmentation is damaged"):
        is_label_map = data.get("SegmentationType") == "LABELMAP"
        segments = _segments(data, is_label_map)
        channels = [0] * count
        if len(segments) > 1 and not is_label_map:
            channel_of = {segment.number: segment.channel for segment in segments}
            for frame in range(count):
                identity = functional_group(data, frame, "SegmentIdentificationSequence")
                channels[frame] = channel_of[identity.ReferencedSegmentNumber]
        placements = [placement_of(data, frame) for frame in range(count)]
        sources = [_source_image(data, frame) for frame in range(count)]
        measures = functional_group(data, 0, "PixelMeasuresSequence")
        stated = float(measures.get("SpacingBetweenSlices") or measures.get("SliceThickness") or 0)
        half = int(data.get("MaximumFractionalValue") or 1) / 2
    if all(placement is not None for placement in placements):
        slices, step = _slice_numbers(np.array(placements), abs(stated))
    else:
        numbers = {source: number for number, source in enumerate(dict.fromkeys(sources))}
        slices, step, placements = [numbers[source] for source in sources], None, [None] * count
        if len({*zip(channels, slices, strict=True)}) < count:
            raise ValueError("its frames state neither a position nor the image that each is on")
    depth, by_plane = max(slices) + 1, defaultdict(list)
    for frame, (channel, slice_number) in enumerate(zip(channels, slices, strict=True)):
        by_plane[channel * depth + slice_number].append(frame)
    present = sorted(by_plane)
    frames = [by_plane[plane] for plane in present]

    def read(number: int) -> Picture:
        with redact_errors("its segmentation's pixels are cut short or damaged"):
            stored = np.max([_decode(data, frame) for frame in frames[number]], axis=0)
        return Picture(stored if is_label_map else (stored > half).view(np.uint8))

    return Series(
        read,
        [(CHANNEL, 1 if is_label_map else len(segments)), (SLICE, depth)],
        present,
        slice_spacing=step,
        placement=lambda number: placements[frames[number][0]],
        frame=data.get("FrameOfReferenceUID") or None,
        plane_shape=(data.Rows, data.Columns),
        segments=segments,
        drawn_on=[sources[first] for first, *_ in frames],
    )


def _decode(data: Any, frame: int) -> Array:
    if data.BitsAllocated > 1 or data.file_meta.TransferSyntaxUID.is_encapsulated:
        return pixel_array(data, index=frame)
    # Frames of single bits follow each other without padding. pydicom 3.0 cannot decode one
    # that begins within a byte.
    size = data.Rows * data.Columns
    start, skipped = divmod(frame * size, 8)
    packed = np.frombuffer(data.PixelData, np.uint8, (skipped + size + 7) // 8, start)
    return np.unpackbits(packed, bitorder="little")[skipped:][:size].reshape(data.Rows, -1)


def _segments(data: Any, is_label_map: bool) -> list[Segment]:
    if not (is_label_map or data.get("SegmentSequence")):
        frames = range(count_frames(data))
        groups = (functional_group(data, n, "SegmentIdentificationSequence") for n in frames)
        numbers = sorted({int(group.get("ReferencedSegmentNumber", 1)) for group in groups})
        return [Segment(str(number), channel, 1, number) for channel, number in enumerate(numbers)]
    # In a label map, the segment 0 describes the background.
    items = [item for item in data.SegmentSequence if item.SegmentNumber or not is_label_map]
    names = distinct([str(item.get("SegmentLabel") or item.SegmentNumber) for item in items])
    segments = []
    for index, (name, item) in enumerate(zip(names, items, strict=True)):
        number, codes = int(item.SegmentNumber), item.get("SegmentedPropertyTypeCodeSequence")
        channel, value = (0, number) if is_label_map else (index, 1)
        category = codes[0].get("CodeMeaning") if codes else None
        segments.append(Segment(name, channel, value, number, category))
    return segments


def _source_image(data: Any, frame: int) -> tuple[str | None, int | None]:
    """Return the image, and its frame from 0, that a frame was drawn on, if it names just one."""
    images = functional_group(data, frame, "DerivationImageSequence").get("SourceImageSequence")
    if not images or len(images) > 1 or images[0].get("SpatialLocationsPreserved") == "NO":
        return None, None
    number = images[0].get("ReferencedFrameNumber")
    return images[0].get("ReferencedSOPInstanceUID"), int(number) - 1 if number else None


def _slice_numbers(placements: Array, stated_step: float) -> tuple[list[int], float | None]:
    """Return the slice of each frame, counting those left out, and the step in millimeters."""
    pixel = np.linalg.norm(placements[0, :, 0])
    heights = placements[:, :, 2] @ normal_of(placements[0])
    order = np.argsort(heights)
    gaps, changes = np.diff(heights[order]), np.abs(np.diff(placements[order], axis=0))
    is_new = gaps > pixel / 20
    if (changes[~is_new] > pixel / 5).any() or (changes[:, :, :2] > pixel / 100).any():
        raise ValueError("its frames are tiles, or lie in several directions; save it as one stack")
    step = float(gaps[is_new].min()) if is_new.any() else stated_step
    if stated_step and (steps := step / stated_step) > 1.5 and abs(steps - round(steps)) < 0.05:
        step = stated_step  # No two stored slices are neighbors.
    slices = np.zeros(len(order), int)
    slices[order[1:]] = np.cumsum(is_new * np.rint(gaps / (step or 1)))
    return slices.tolist(), step or None
