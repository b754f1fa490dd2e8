"""Lay the segments of a DICOM segmentation, or of 3D Slicer's, on the planes of an image.

A DICOM segmentation is matched frame by frame, so the slices may have any spacing or tilt. On
another grid than the image's it is sampled as a volume, as Slicer's always is.
"""

from collections import defaultdict
from collections.abc import Container, Iterator
from functools import partial

import numpy as np

from texgauge.core.errors import BadMaskError
from texgauge.core.regions import bounding_box
from texgauge.core.types import Array
from texgauge.io.files import ImageFile
from texgauge.io.masks.reading import MaskFile
from texgauge.io.masks.structures import Patch, Structure
from texgauge.io.masks.volumes import BESIDE, MaskVolume, align_in_space, have_positions
from texgauge.io.model import SLICE, Series, normal_of

#: Positions within this share of a pixel count as equal.
_PIXEL_TOLERANCE = 0.2

#: For each slice of a mask: the planes of the image that it lies on, and the whole-numbered 2 × 3
#: matrix from its (column, row, 1) to theirs. A slice that is beside the image has no planes.
_Matches = dict[int, tuple[list[int], Array]]
_SAME_PIXELS = np.eye(2, 3, dtype=int)


class PlacedSegments:
    """The segments of a mask on one series of an image. Making one raises if its grid is wrong."""

    in_every_volume = True

    def __init__(
        self,
        file: MaskFile,
        image_file: ImageFile,
        image: Series,
        shape: tuple[int, ...],
        resample: bool,
    ) -> None:
        self._file, self._image, self._shape = file, image, shape
        mask, places = file.series[0], file.plane_numbers[0]
        #: For each plane of the image, the channel, the number and the matrix of the mask's planes.
        self._planes: dict[int, list[tuple[int, int, Array]]] = defaultdict(list)
        self._volumes: dict[int, MaskVolume] = {}
        beside: dict[int, set[float]] = defaultdict(set)
        matches = _matches(file, image_file, image, shape)
        if matches is None:
            for place in dict.fromkeys(place._replace(slice=None) for place in places):
                volume = file.cached(place, partial(file.read_volume, place))
                self._volumes[place.channel or 0] = volume
                beside[place.channel or 0] = volume.values_beside(image, shape, resample)
        else:
            for place, plane in places.items():
                if (match := matches.get(place.slice or 0)) is not None:
                    beside[place.channel or 0] |= self._values_beside(plane, *match)
                    for number in match[0]:
                        self._planes[number].append((place.channel or 0, plane, match[1]))
        self.structures = [
            Structure(
                segment.name,
                segment.category,
                BESIDE if segment.value in beside[segment.channel] else None,
                label=str(segment.number or segment.value),
            )
            for segment in mask.segments
        ]

    def patches(self, number: int, names: Container[str]) -> Iterator[tuple[str, Patch]]:
        """Yield the pixels that each segment of these `names` has on a plane."""
        by_channel = defaultdict(list)
        for segment in self._file.series[0].segments:
            if segment.name in names:
                by_channel[segment.channel].append(segment)
        for channel, values in self._layers(number, by_channel.keys()):
            for segment in by_channel[channel] if values.any() else ():
                if (inside := values == segment.value).any():
                    box = bounding_box(inside)
                    yield segment.name, Patch(box, inside[box].copy())

    def _layers(self, number: int, channels: Container[int]) -> Iterator[tuple[int, Array]]:
        """Yield the values of these channels of the mask on a plane of the image."""
        for channel, volume in self._volumes.items():
            if channel in channels:
                yield channel, volume.sample(np.asarray(self._image.placement(number)), self._shape)
        for channel, plane, matrix in self._planes.get(number, ()):
            if channel in channels:
                yield channel, self._moved(plane, matrix)[0]

    def _values_beside(self, plane: int, numbers: list[int], matrix: Array) -> set[float]:
        if numbers and self._is_whole_image(matrix):
            return set()
        lost = self._moved(plane, matrix)[1] if numbers else self._file.values(plane)[0]
        return set(np.unique(lost).tolist())

    def _is_whole_image(self, matrix: Array) -> bool:
        shape = self._file.series[0].plane_shape or self._shape
        return tuple(shape) == self._shape and np.array_equal(matrix, _SAME_PIXELS)

    def _moved(self, plane: int, matrix: Array) -> tuple[Array, Array]:
        """Return a plane of the mask on the image's pixels, and the values that miss them."""
        values = self._file.values(plane)[0]
        if self._is_whole_image(matrix):
            return values, values[:0]
        rows, cols = np.nonzero(values)
        x, y = matrix @ [cols, rows, np.ones_like(rows)]
        hits = (x >= 0) & (x < self._shape[1]) & (y >= 0) & (y < self._shape[0])
        moved, marked = np.zeros(self._shape, values.dtype), values[rows, cols]
        moved[y[hits], x[hits]] = marked[hits]
        return moved, marked[~hits]


def _matches(
    file: MaskFile, image_file: ImageFile, image: Series, shape: tuple[int, ...]
) -> _Matches | None:
    """Pair the slices of a mask with planes of the image. Return None if it must be sampled."""
    mask = file.series[0]
    planes = {place.slice or 0: plane for place, plane in file.plane_numbers[0].items()}
    if mask.drawn_on and have_positions(mask, image):
        return _by_position(mask, planes, image)
    if align_in_space(mask, image):
        return None
    has_same_size = file.values(0)[0].shape == shape
    if any(uid for uid, _ in mask.drawn_on) and any(image.instances):
        in_file = {uid for series in image_file.series for uid in series.instances}
        if in_file.isdisjoint(uid for uid, _ in mask.drawn_on):
            raise BadMaskError("it was drawn on another image than this one; check the pair")
        matches = _by_reference(mask, planes, image)
        if has_same_size or not matches:
            return matches
    # Without positions, the frames of a segmentation are in no known order.
    elif has_same_size and mask.length(SLICE) == len(image):
        if len(image) > 1 and mask.drawn_on and mask.placement(0) is None:
            raise BadMaskError("it has no position; measure the DICOM images that it was drawn on")
        return {depth: ([depth], _SAME_PIXELS) for depth in planes}
    raise BadMaskError("it or the image has no position, and their sizes differ; check the pair")


def _by_reference(mask: Series, planes: dict[int, int], image: Series) -> _Matches:
    """Pair each slice with the image and the frame that it names, or with all of its frames."""
    frames = defaultdict(list)
    for number, uid in enumerate(image.instances):
        frames[uid].append(number)
    matches = {}
    for depth, plane in planes.items():
        uid, frame = mask.drawn_on[plane]
        if numbers := frames.get(uid):
            matches[depth] = numbers if frame is None else numbers[frame : frame + 1], _SAME_PIXELS
    return matches


def _by_position(mask: Series, planes: dict[int, int], image: Series) -> _Matches | None:
    """Pair each slice with the planes at its position. Return None if it has another grid."""
    first = np.asarray(image.placement(0))
    # This gives columns, rows, and heights in widths of a pixel.
    width = np.linalg.norm(first[:, 0])
    to_image = np.linalg.inv(np.column_stack([first[:, :2], normal_of(first) * width]))
    origins = np.array([image.placement(n) for n in range(len(image))])[:, :, 2] @ to_image.T
    frames = to_image @ np.array([mask.placement(plane) for plane in planes.values()])
    axes = np.rint(frames[0, :, :2])
    drift = np.abs(frames[0, :, :2] - axes) @ mask.plane_shape[::-1]
    if drift.max() > _PIXEL_TOLERANCE or axes[2].any() or (np.abs(axes).sum(axis=0) != 1).any():
        return None
    heights, step = origins[:, 2], (mask.slice_spacing or 0) / width
    tolerance = _PIXEL_TOLERANCE * min(step or 1, 1)
    matches, nearest = {}, np.full(len(image), np.inf)
    for depth, (*corner, height) in zip(planes, frames[:, :, 2], strict=True):
        distances = np.abs(heights - height)
        nearest = np.minimum(nearest, distances)
        numbers = np.flatnonzero(distances < tolerance).tolist()
        if numbers:
            shifts = corner - origins[numbers, :2]
            if np.abs(shifts - np.rint(shifts[0])).max() > _PIXEL_TOLERANCE:
                return None
            matches[depth] = numbers, np.column_stack([axes[:2], np.rint(shifts[0])]).astype(int)
        elif heights.min() < height < heights.max():
            return None
        elif np.ptp(heights) > tolerance:  # One plane may be a slice of a larger scan.
            matches[depth] = [], _SAME_PIXELS
    # A mask of thicker slices reaches planes that it does not lie on.
    is_thicker = ((nearest >= tolerance) & (nearest < 0.75 * step)).any()
    is_own = not {uid for uid, _ in mask.drawn_on if uid}.isdisjoint(image.instances)
    return None if is_thicker and not is_own else matches
