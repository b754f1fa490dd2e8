"""Rasterize the contours of a DICOM structure set on the planes of an image."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from texgauge.core.errors import BadMaskError
from texgauge.core.types import Array
from texgauge.io.model import Contour, Series, normal_of

#: A contour lies on a slice if it is within this share of the distance between slices.
_SLICE_TOLERANCE = 0.2


class PlacedContours:
    """Contours sorted onto the slices of an image. Making one raises if they do not fit it.

    A pixel is inside a contour if its center is. A contour within another is a hole.
    """

    def __init__(
        self, contours: Sequence[Contour], image: Series, shape: tuple[int, ...], resample: bool
    ) -> None:
        in_frame = [
            contour
            for contour in contours
            if not (contour.frame and image.frame) or contour.frame == image.frame
        ]
        if not in_frame:
            raise BadMaskError(
                "it lies in another frame of reference than the image; check the pair"
            )
        placements = [image.placement(number) for number in range(len(image))]
        if any(placement is None for placement in placements):
            raise BadMaskError("it holds contours in space, and the image has no position there")
        self._shape, tolerance = shape, 0.5 if resample else _SLICE_TOLERANCE
        origins = np.array([np.asarray(placement)[:, 2] for placement in placements])
        across, down, _ = np.asarray(placements[0]).T
        self._normal = normal_of(np.asarray(placements[0]))
        self._to_pixels = np.linalg.inv(np.column_stack([across, down, self._normal]))
        heights = np.unique((origins @ self._normal).round(3))
        step = float(np.diff(heights).min()) if len(heights) > 1 else image.slice_spacing or 1.0
        self._planes: dict[float, list[Contour]] = defaultdict(list)
        for contour in in_frame:
            point_heights = contour.points @ self._normal
            nearest = np.abs(heights - point_heights.mean()).argmin()
            if np.ptp(point_heights) > 2 * _SLICE_TOLERANCE * step:
                raise BadMaskError("it was drawn on planes in another direction than the image's")
            gap = abs(heights[nearest] - point_heights.mean()) / step
            if gap > tolerance and len(heights) > 1:
                raise BadMaskError(
                    "it marks planes beside the image, so it may belong to another; check the pair"
                    if gap > 0.5
                    else "it was drawn between the image's slices; if the two belong together, "
                    "pass --resample-mask"
                )
            if gap <= tolerance:  # one plane may be a slice of a larger scan
                self._planes[float(heights[nearest])].append(contour)
        points = (
            np.vstack([contour.points for contour in in_frame]) - origins[0]
        ) @ self._to_pixels[:2].T
        if len(heights) > 1 and not ((points > -1) & (points < shape[::-1])).all(axis=1).any():
            raise BadMaskError(
                "it lies beside the image, so it may belong to another; check the pair"
            )

    def filled(self, placement: Array) -> dict[str, Array]:
        """Return the mask of each region that has a contour on this plane."""
        from skimage.draw import polygon

        height = float(np.round(placement[:, 2] @ self._normal, 3))
        levels: dict[str, float] = {}
        regions: dict[str, Array] = {}
        nearest_first = sorted(
            self._planes.get(height, ()), key=lambda c: abs(c.points[0] @ self._normal - height)
        )
        for name, _, points in nearest_first:
            level = float(points[0] @ self._normal)
            # If a region was drawn on several planes near this one, only the nearest counts.
            if abs(level - levels.setdefault(name, level)) < 0.05:
                cols, rows, _ = self._to_pixels @ (points - placement[:, 2]).T
                inside = regions.setdefault(name, np.zeros(self._shape, bool))
                inside[polygon(rows.round(6), cols.round(6), self._shape)] ^= True
        return regions
