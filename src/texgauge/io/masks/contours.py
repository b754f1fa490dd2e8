"""Rasterize the contours of a DICOM structure set on the planes of an image."""

from collections import defaultdict
from collections.abc import Container, Iterator, Sequence

import numpy as np

from texgauge.core.errors import BadMaskError
from texgauge.core.types import Array
from texgauge.io.masks.polygons import as_polygon, fill, fill_even_odd
from texgauge.io.masks.structures import Patch, Structure, part_of, union_of
from texgauge.io.masks.volumes import OTHER_FRAME
from texgauge.io.model import Contour, Series, normal_of

#: A contour lies on a slice if it is within this share of the distance between slices.
_SLICE_TOLERANCE = 0.2
#: Rounding its millimeters to two decimals moves a point by less than this share of a pixel.
_PIXEL_TOLERANCE = 0.02


class PlacedContours:
    """The structures of a structure set, with their contours sorted onto the slices of an image."""

    in_every_volume = True

    def __init__(
        self, contours: Sequence[Contour], image: Series, shape: tuple[int, ...], resample: bool
    ) -> None:
        placements = [image.placement(number) for number in range(len(image))]
        if any(placement is None for placement in placements):
            raise BadMaskError(
                "it holds contours in space, and the image has no position there; measure the "
                "scan that it was drawn on"
            )
        self._image, self._shape = image, shape
        self._tolerance = 0.5 if resample else _SLICE_TOLERANCE
        self._origins = np.array(placements)[:, :, 2]
        first = np.asarray(placements[0])
        self._normal = normal_of(first)
        self._to_pixels = np.linalg.inv(np.column_stack([first[:, :2], self._normal]))[:2]
        self._heights, self._first_planes, self._slice_of = np.unique(
            (self._origins @ self._normal).round(3), return_index=True, return_inverse=True
        )
        gaps = np.diff(self._heights)
        self._step = float(gaps.min()) if len(gaps) else image.slice_spacing or 1.0
        by_name = defaultdict(list)
        for contour in contours:
            by_name[contour.name].append(contour)
        #: For each structure that fits, its contours on each slice.
        self._contours: dict[str, dict[int, list[Contour]]] = {}
        self.structures = []
        for name, group in by_name.items():
            problem = None
            try:
                self._contours[name] = self._by_slice(group)
            except BadMaskError as error:
                problem = str(error)
            self.structures.append(Structure(name, group[0].category, problem))

    def patches(self, number: int, names: Container[str]) -> Iterator[tuple[str, Patch]]:
        """Yield the pixels that each structure of these `names` has on a plane."""
        for name, by_slice in self._contours.items():
            if name in names and (contours := by_slice.get(self._slice_of[number])):
                rings = [_snapped(self._in_pixels(contour, number)) for contour in contours]
                is_xor = any(contour.xor for contour in contours)
                patch = (_fill_xor if is_xor else _fill_nested)(rings, self._shape)
                if patch.inside.any():
                    yield name, patch

    def _in_pixels(self, contour: Contour, number: int) -> Array:
        return np.asarray((contour.points - self._origins[number]) @ self._to_pixels.T)

    def _by_slice(self, contours: list[Contour]) -> dict[int, list[Contour]]:
        """Sort one structure's contours onto the slices. Raise if they do not fit the image."""
        frame, frames = self._image.frame, contours[0].frames
        if frame and frames and frame not in frames:
            raise BadMaskError(OTHER_FRAME)
        is_stack = len(self._heights) > 1  # One plane may be a slice of a larger scan.
        offsets, overlaps = defaultdict(list), False
        for contour in contours:
            if not len(contour.points):
                raise BadMaskError("one of its contours is damaged; export it again")
            heights = contour.points @ self._normal
            if np.ptp(heights) > 2 * _SLICE_TOLERANCE * self._step:
                raise BadMaskError(
                    "it was drawn on planes in another direction than the image's; measure the "
                    "series that it was drawn on"
                )
            nearest = int(np.abs(self._heights - heights.mean()).argmin())
            offset = heights.mean() - self._heights[nearest]
            if (gap := abs(offset) / self._step) <= self._tolerance:
                offsets[nearest].append((offset, contour))
            elif is_stack:
                raise BadMaskError(
                    "it marks planes beside the image, so it may belong to another; check the pair"
                    if gap > 0.5
                    else "it was drawn between the image's slices; if the two belong together, "
                    "pass --resample-mask"
                )
            if is_stack and not overlaps:
                ring = self._in_pixels(contour, self._first_planes[nearest])
                overlaps = ((ring.max(axis=0) > -1) & (ring.min(axis=0) < self._shape[::-1])).all()
        if is_stack and not overlaps:
            raise BadMaskError(
                "it lies beside the image, so it may belong to another; check the pair"
            )
        by_slice = {}
        for nearest, pairs in offsets.items():
            # If it was drawn on several planes near one slice, only the nearest counts.
            least = min((offset for offset, _ in pairs), key=abs)
            by_slice[nearest] = [contour for offset, contour in pairs if abs(offset - least) < 0.05]
        return by_slice


def _snapped(ring: Array) -> Array:
    """Undo the rounding of a ring that was traced through pixel centers."""
    centers = np.rint(ring)
    return centers if np.abs(ring - centers).max() < _PIXEL_TOLERANCE else ring.round(6)


def _fill_nested(rings: list[Array], shape: tuple[int, ...]) -> Patch:
    """Return the union of rings, in which a ring within another is a hole, and so on.

    A repeated ring counts once. The pixels on any outline, a hole's too, are inside.
    """
    if len(rings) == 1:
        return fill(rings[0], shape)
    import shapely

    areas = shapely.make_valid([as_polygon(ring) for ring in rings])
    grown = shapely.buffer(areas, _PIXEL_TOLERANCE, quad_segs=2)
    covers = np.eye(len(rings), dtype=bool)
    covers[*shapely.STRtree(areas).query(grown, predicate="covers")] = True
    holds = covers & ~covers.T
    depths = np.zeros(len(rings), int)
    for inner in np.argsort(holds.sum(axis=0)):
        depths[inner] = depths[holds[:, inner]].max(initial=-1) + 1
    solids = []
    for outer in np.flatnonzero(depths % 2 == 0):
        is_hole = holds[outer] & (depths == depths[outer] + 1)
        holes = [fill(rings[inner], shape, outline=False) for inner in np.flatnonzero(is_hole)]
        solid = union_of([fill(rings[outer], shape), *holes])
        for hole in holes:
            if hole.inside.size:
                part_of(solid, hole.box)[...] &= ~hole.inside
        solids.append(solid)
    return union_of(solids)


def _fill_xor(rings: list[Array], shape: tuple[int, ...]) -> Patch:
    """Return the pixels that an odd number of rings hold, and those on any outline."""
    patches = [fill_even_odd(rings, shape)]
    for ring in rings:
        box, inside = fill(ring, shape)
        patches.append(Patch(box, inside & ~fill(ring, shape, outline=False).inside))
    return union_of(patches)
