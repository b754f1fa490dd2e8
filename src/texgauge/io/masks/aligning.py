"""Align a mask with a page of an image: by their positions in space, or else by their axes."""

import numpy as np

from texgauge.core.errors import BadMaskError
from texgauge.core.types import Array, PathName
from texgauge.io.files import ImageFile
from texgauge.io.masks.contours import PlacedContours
from texgauge.io.masks.reading import MaskFile
from texgauge.io.masks.segments import PlacedSegments
from texgauge.io.masks.structures import PlacedStructures
from texgauge.io.masks.volumes import BESIDE, MaskVolume, align_in_space
from texgauge.io.model import CHANNEL, SLICE, TIME, UNNAMED, Place, Series


class AlignedMask(MaskFile):
    """A mask file that gives its values, or its named regions, on the pixels of an image."""

    def __init__(self, path: PathName) -> None:
        super().__init__(path)
        #: The volume that was read last, under its time and channel.
        self._volume: tuple[Place, MaskVolume] | None = None
        #: The image series and `resample` of the last call. What follows holds only for those.
        self._bound_to: tuple[Series, bool] | None = None
        self._marks_beside: dict[Place, bool] = {}
        self._placed: PlacedStructures | None = None

    @property
    def has_structures(self) -> bool:
        """Whether it is a segmentation or a structure set, and not a mask of values."""
        return bool(self.series[0].segments or self.series[0].contours)

    def placed(
        self, image: ImageFile | None, page: int, shape: tuple[int, ...], resample: bool
    ) -> PlacedStructures:
        """Return its structures on the series that a page of the image belongs to."""
        if image is None:
            raise BadMaskError(
                "it holds regions in space, and an array has no position; pass the image as a file"
            )
        series = image.locate(page).series
        self._bind_to(series, resample)
        if self._placed is None:
            if contours := self.series[0].contours:
                self._placed = PlacedContours(contours, series, shape, resample)
            else:
                self._placed = PlacedSegments(self, image, series, shape, resample)
        return self._placed

    def aligned_values(
        self, image: ImageFile | None, page: int, shape: tuple[int, ...], resample: bool
    ) -> tuple[Array, Array | None]:
        """Return `values` on the grid of a page of this `shape`. `image` is None for an array."""
        if image is not None:
            series, _, number = image.locate(page)
            self._bind_to(series, resample)
            if self._marks_beside or align_in_space(self.series[0], series):
                return self._sample_volume(series, number, shape, resample), None
        values, opacity = self.values(self._matching_page(image, page))
        if values.shape[:2] == shape:
            return values, opacity
        rows, cols = values.shape[:2]
        same_aspect = abs(rows * shape[1] - cols * shape[0]) <= max(rows, cols, *shape)
        if not (resample and same_aspect):
            remedy = (
                "pass --resample-mask if it shows the same area"
                if same_aspect
                else "check the pair"
            )
            raise BadMaskError(f"it has shape {(rows, cols)} and the image {shape}; {remedy}")
        nearest = np.ix_(_nearest_indices(rows, shape[0]), _nearest_indices(cols, shape[1]))
        return values[nearest], None if opacity is None else opacity[nearest]

    def _bind_to(self, image: Series, resample: bool) -> None:
        """Forget what was worked out for another image."""
        bound = self._bound_to
        if bound is None or bound[0] is not image or bound[1] != resample:
            self._bound_to, self._marks_beside, self._placed = (image, resample), {}, None

    def _volume_for(self, image: Series, number: int) -> Place:
        """Return the time and channel of the mask's volume that serves a plane of the image."""
        mask = self.series[0]
        for axis in (TIME, CHANNEL, UNNAMED):
            if mask.length(axis) not in (1, image.length(axis)):
                raise BadMaskError(
                    f"its {axis} axis has {mask.length(axis)} steps and the image's "
                    f"{image.length(axis)}; give a mask without one, or with as many"
                )
        return _on_axes_of(mask, image.place(number))._replace(slice=None)

    def _sample_volume(
        self, image: Series, number: int, shape: tuple[int, ...], resample: bool
    ) -> Array:
        """Return the values of a mask with a position on a plane of the image."""
        place = self._volume_for(image, number)
        if self._volume is None or self._volume[0] != place:
            self._volume = place, self.read_volume(place)
        volume = self._volume[1]
        if place not in self._marks_beside:
            self._marks_beside[place] = bool(volume.values_beside(image, shape, resample))
        if self._marks_beside[place]:
            raise BadMaskError(BESIDE)
        return volume.sample(np.asarray(image.placement(number)), shape)

    def _matching_page(self, image: ImageFile | None, page: int) -> int:
        """Return the mask's page for a page of the image, matching their axes.

        A mask without a time or a channel axis serves every time and channel.
        """
        if self.pages == 1:
            return 0
        pages = image.pages if image else 1
        if image is not None and len(self.series) in (1, len(image.series)):
            series, series_number, number = image.locate(page)
            series_number = series_number if len(self.series) > 1 else 0
            mask, place = self.series[series_number], series.place(number)
            if all(mask.length(axis) in (1, series.length(axis)) for axis in Place._fields):
                if (
                    plane := self.plane_numbers[series_number].get(_on_axes_of(mask, place))
                ) is not None:
                    return self.page_of(series_number, plane)
            elif self.pages != pages:
                # Programs name the axis of a stack of masks at will, so it is matched by length.
                for axes in ((SLICE,), (UNNAMED,), (UNNAMED, TIME, SLICE), (TIME,), (CHANNEL,)):
                    lengths = [series.length(axis) for axis in axes]
                    named_slices = mask.length(SLICE) > 1 and series.length(SLICE) > 1
                    if len(mask) == np.prod(lengths) and (SLICE in axes or not named_slices):
                        indices = [getattr(place, axis) or 0 for axis in axes]
                        return self.page_of(
                            series_number, int(np.ravel_multi_index(indices, lengths))
                        )
        if self.pages != pages:
            raise BadMaskError(f"it has {self.pages} pages and the image has {pages}")
        return page


def _nearest_indices(old: int, new: int) -> Array:
    """Return the nearest of `old` pixels to the center of each of `new` that span the same."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _on_axes_of(mask: Series, place: Place) -> Place:
    """Drop from a place the axes that the mask lacks."""
    return Place(
        **{axis: index for axis, index in place._asdict().items() if mask.length(axis) > 1}
    )
