"""Fill the contours of a structure set on the planes of an image."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from texgauge.core.errors import BadMaskError
from texgauge.core.types import Array
from texgauge.io.model import Contour, Series, normal_of

_SLACK = 0.2  # of the distance between slices


class PlacedContours:
    """A pixel is inside a contour if its center is. A contour within another is a hole."""

    def __init__(
        self, contours: Sequence[Contour], image: Series, shape: tuple[int, ...], resample: bool
    ) -> None:
        own = [
            each
            for each in contours
            if not (each.frame and image.frame) or each.frame == image.frame
        ]
        if not own:
            raise BadMaskError(
                "it lies in another frame of reference than the image; check the pair"
            )
        placements = [image.placement(number) for number in range(len(image))]
        if any(each is None for each in placements):
            raise BadMaskError("it holds contours in space, and the image has no position there")
        self._shape, slack = shape, 0.5 if resample else _SLACK
        origins = np.array([np.asarray(each)[:, 2] for each in placements])
        across, down, _ = np.asarray(placements[0]).T
        self._normal = normal_of(np.asarray(placements[0]))
        self._onto = np.linalg.inv(np.column_stack([across, down, self._normal]))
        heights = np.unique((origins @ self._normal).round(3))
        step = float(np.diff(heights).min()) if len(heights) > 1 else image.slice_spacing or 1.0
        self._planes: dict[float, list[Contour]] = defaultdict(list)
        for contour in own:
            along = contour.points @ self._normal
            nearest = np.abs(heights - along.mean()).argmin()
            if np.ptp(along) > 2 * _SLACK * step:
                raise BadMaskError("it was drawn on planes in another direction than the image's")
            gap = abs(heights[nearest] - along.mean()) / step
            if gap > slack and len(heights) > 1:
                raise BadMaskError(
                    "it marks planes beside the image, so it may belong to another; check the pair"
                    if gap > 0.5
                    else "it was drawn between the image's slices; if the two belong together, "
                    "pass --resample-mask"
                )
            if gap <= slack:  # one plane may be a slice of a larger scan
                self._planes[float(heights[nearest])].append(contour)
        spots = (np.vstack([each.points for each in own]) - origins[0]) @ self._onto[:2].T
        if len(heights) > 1 and not ((spots > -1) & (spots < shape[::-1])).all(axis=1).any():
            raise BadMaskError(
                "it lies beside the image, so it may belong to another; check the pair"
            )

    def filled(self, placement: Array) -> dict[str, Array]:
        """Each region that has a contour on this plane."""
        from skimage.draw import polygon

        height = float(np.round(placement[:, 2] @ self._normal, 3))
        levels: dict[str, float] = {}
        found: dict[str, Array] = {}
        near = sorted(
            self._planes.get(height, ()), key=lambda c: abs(c.points[0] @ self._normal - height)
        )
        for name, _, points in near:
            level = float(points[0] @ self._normal)
            if abs(level - levels.setdefault(name, level)) < 0.05:  # not of a farther plane
                cols, rows, _ = self._onto @ (points - placement[:, 2]).T
                inside = found.setdefault(name, np.zeros(self._shape, bool))
                inside[polygon(rows.round(6), cols.round(6), self._shape)] ^= True
        return found
