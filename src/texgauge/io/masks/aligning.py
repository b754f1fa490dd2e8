"""Align a mask with a page of an image: by their positions in space, or else by their axes."""

from functools import cached_property

import numpy as np

from texgauge.core.errors import BadMaskError
from texgauge.core.types import Array, PathName
from texgauge.io.files import ImageFile
from texgauge.io.masks.contours import PlacedContours
from texgauge.io.masks.reading import MaskFile
from texgauge.io.masks.volumes import MaskVolume, is_identity
from texgauge.io.model import CHANNEL, SLICE, TIME, UNNAMED, Place, Series


class AlignedMask(MaskFile):
    """A mask file that gives its values on the pixels of an image."""

    def __init__(self, path: PathName) -> None:
        super().__init__(path)
        #: The volumes that were read, by time and channel. Only a segmentation keeps more than one.
        self._volumes: dict[Place, MaskVolume] = {}
        #: The image series and `resample` of the last call, and why each volume does not fit that.
        self._bound_to: tuple[Series, bool] | None = None
        self._mismatches: dict[Place, str | None] = {}
        self._contours: PlacedContours | None = None

    @cached_property
    def names(self) -> list[str]:
        """The names of its segments or contoured regions, in order. A mask of values has none."""
        mask = self.series[0]
        return list(dict.fromkeys(region.name for region in mask.segments or mask.contours))

    def named_regions(
        self, image: ImageFile | None, page: int, shape: tuple[int, ...], resample: bool
    ) -> dict[str, Array]:
        """For a mask with `names`, return the regions that have any pixel on this page."""
        mask = self.series[0]
        if image is None:
            raise BadMaskError("it holds regions in space, and an array has no position")
        series, _, number = image.locate(page)
        self._bind_to(series, resample)
        if mask.contours:
            if self._contours is None:
                self._contours = PlacedContours(mask.contours, series, shape, resample)
            return self._contours.filled(np.asarray(series.placement(number)))
        layers = {}
        for channel in {segment.channel for segment in mask.segments}:
            volume = _on_axes_of(mask, Place(channel=channel))._replace(time=None, slice=None)
            if self._has_position(series):
                layers[channel] = self._sample_volume(series, number, volume, shape, resample)
            elif (mask.length(SLICE), self.values(0)[0].shape) == (len(series), shape):
                place = _on_axes_of(mask, volume._replace(slice=number))
                layers[channel] = self.values(self._plane_numbers[0][place])[0]
            else:
                raise BadMaskError("it or the image has no position, and their sizes differ")
        used = {channel for channel, layer in layers.items() if layer.any()}
        regions = (
            (s.name, layers[s.channel] == s.value) for s in mask.segments if s.channel in used
        )
        return {name: inside for name, inside in regions if inside.any()}

    def aligned_values(
        self, image: ImageFile | None, page: int, shape: tuple[int, ...], resample: bool
    ) -> tuple[Array, Array | None]:
        """Return `values` on the grid of a page of this `shape`. `image` is None for an array."""
        if image is not None:
            series, _, number = image.locate(page)
            if self._bind_to(series, resample) or self._has_position(series):
                volume = self._volume_for(series, number)
                return self._sample_volume(series, number, volume, shape, resample), None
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

    def _has_position(self, image: Series) -> bool:
        """Return whether both have a position in space. Raise if the two cannot be compared."""
        mask = self.series[0]
        if any(
            series.placement(end) is None
            for series in (image, mask)
            for end in (0, len(series) - 1)
        ):
            return False
        if image.frame and mask.frame and image.frame != mask.frame:
            raise BadMaskError(
                "it lies in another frame of reference than the image; check the pair"
            )
        if is_identity(mask) and not is_identity(image):
            raise BadMaskError(
                "its affine is the identity and the image's is not, so its position was lost; "
                "save it with the affine of the image that it was drawn on"
            )
        return not is_identity(mask)

    def _bind_to(self, image: Series, resample: bool) -> bool:
        """Forget the checks against other images. Return whether this one has been checked."""
        if (
            self._bound_to is None
            or self._bound_to[0] is not image
            or self._bound_to[1] != resample
        ):
            self._bound_to, self._mismatches, self._contours = (image, resample), {}, None
        return bool(self._mismatches)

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
        self, image: Series, number: int, volume: Place, shape: tuple[int, ...], resample: bool
    ) -> Array:
        """Return the values of one of the mask's volumes on a plane of the image."""
        mask = self.series[0]
        if volume not in self._volumes:
            if not mask.segments:
                self._volumes.clear()
            places = self._plane_numbers[0].items()
            numbers = [plane for place, plane in places if place._replace(slice=None) == volume]
            self._volumes[volume] = MaskVolume(
                mask, numbers, (self.values(plane)[0] for plane in numbers)
            )
        if volume not in self._mismatches:
            self._mismatches[volume] = self._volumes[volume].mismatch(image, shape, resample)
        if mismatch := self._mismatches[volume]:
            raise BadMaskError(mismatch)
        return self._volumes[volume].sample(np.asarray(image.placement(number)), shape)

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
                    plane := self._plane_numbers[series_number].get(_on_axes_of(mask, place))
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

    @cached_property
    def _plane_numbers(self) -> list[dict[Place, int]]:
        """For each of its series, the number of the plane at each place."""
        return [
            {series.place(number): number for number in range(len(series))}
            for series in self.series
        ]


def _nearest_indices(old: int, new: int) -> Array:
    """Return the nearest of `old` pixels to the center of each of `new` that span the same."""
    return (2 * np.arange(new) + 1) * old // (2 * new)


def _on_axes_of(mask: Series, place: Place) -> Place:
    """Drop from a place the axes that the mask lacks."""
    return Place(
        **{axis: index for axis, index in place._asdict().items() if mask.length(axis) > 1}
    )
