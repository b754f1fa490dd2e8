"""Put a mask onto a page of an image: by their positions in space, or else by their axes."""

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
        #: By time and channel; one at a time, but for the layers of a segmentation.
        self._volumes: dict[Place, MaskVolume] = {}
        #: The series that it was last held against, and why each volume does not fit that.
        self._against: tuple[Series, bool] | None = None
        self._misfits: dict[Place, str | None] = {}
        self._contours: PlacedContours | None = None

    @cached_property
    def names(self) -> list[str]:
        """Of its segments or contoured regions, in order; none for a mask of values."""
        own = self.series[0]
        return list(dict.fromkeys(each.name for each in own.segments or own.contours))

    def drawn(
        self, image: ImageFile | None, page: int, shape: tuple[int, ...], resample: bool
    ) -> dict[str, Array]:
        """For a mask with `names`: the regions that have any pixel on this page."""
        mask = self.series[0]
        if image is None:
            raise BadMaskError("it holds regions in space, and an array has no position")
        series, _, number = image.locate(page)
        self._hold_against(series, resample)
        if mask.contours:
            self._contours = self._contours or PlacedContours(
                mask.contours, series, shape, resample
            )
            return self._contours.filled(np.asarray(series.placement(number)))
        layers = {}
        for channel in {each.channel for each in mask.segments}:
            moment = _on_axes_of(mask, Place(channel=channel))._replace(time=None, slice=None)
            if self._has_position(series):
                layers[channel] = self._placed(series, number, moment, shape, resample)
            elif (mask.length(SLICE), self.values(0)[0].shape) == (len(series), shape):
                spot = _on_axes_of(mask, moment._replace(slice=number))
                layers[channel] = self.values(self._numbers[0][spot])[0]
            else:
                raise BadMaskError("it or the image has no position, and their sizes differ")
        used = {channel for channel, layer in layers.items() if layer.any()}
        found = ((s.name, layers[s.channel] == s.value) for s in mask.segments if s.channel in used)
        return {name: inside for name, inside in found if inside.any()}

    def onto(
        self, image: ImageFile | None, page: int, shape: tuple[int, ...], resample: bool
    ) -> tuple[Array, Array | None]:
        """`values`, for a page of this `shape`; `image` is `None` for an array."""
        if image is not None:
            series, _, number = image.locate(page)
            if self._hold_against(series, resample) or self._has_position(series):
                return self._placed(
                    series, number, self._moment(series, number), shape, resample
                ), None
        values, opacity = self.values(self._matching_page(image, page))
        if values.shape[:2] == shape:
            return values, opacity
        rows, cols = values.shape[:2]
        alike = abs(rows * shape[1] - cols * shape[0]) <= max(rows, cols, *shape)
        if not (resample and alike):
            remedy = "pass --resample-mask if it shows the same area" if alike else "check the pair"
            raise BadMaskError(f"it has shape {(rows, cols)} and the image {shape}; {remedy}")
        nearest = np.ix_(
            *(
                (2 * np.arange(new) + 1) * old // (2 * new)
                for old, new in zip((rows, cols), shape, strict=True)
            )
        )
        return values[nearest], None if opacity is None else opacity[nearest]

    def _has_position(self, image: Series) -> bool:
        mask = self.series[0]
        if any(each.placement(at) is None for each in (image, mask) for at in (0, len(each) - 1)):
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

    def _hold_against(self, image: Series, resample: bool) -> bool:
        """Returns whether a volume of it is already in place on this series."""
        if self._against is None or self._against[0] is not image or self._against[1] != resample:
            self._against, self._misfits, self._contours = (image, resample), {}, None
        return bool(self._misfits)

    def _moment(self, image: Series, number: int) -> Place:
        """Its time and channel for a plane of the image."""
        mask = self.series[0]
        for axis in (TIME, CHANNEL, UNNAMED):
            if mask.length(axis) not in (1, image.length(axis)):
                raise BadMaskError(
                    f"its {axis} axis has {mask.length(axis)} steps and the image's "
                    f"{image.length(axis)}; give a mask without one, or with as many"
                )
        return _on_axes_of(mask, image.place(number))._replace(slice=None)

    def _placed(
        self, image: Series, number: int, moment: Place, shape: tuple[int, ...], resample: bool
    ) -> Array:
        mask = self.series[0]
        if moment not in self._volumes:
            if not mask.segments:
                self._volumes.clear()
            spots = self._numbers[0].items()
            numbers = [at for spot, at in spots if spot._replace(slice=None) == moment]
            self._volumes[moment] = MaskVolume(
                mask, numbers, (self.values(at)[0] for at in numbers)
            )
        if moment not in self._misfits:
            self._misfits[moment] = self._volumes[moment].misfit(image, shape, resample)
        if misfit := self._misfits[moment]:
            raise BadMaskError(misfit)
        return self._volumes[moment].sample(np.asarray(image.placement(number)), shape)

    def _matching_page(self, image: ImageFile | None, page: int) -> int:
        """A mask without time or channel axes serves every time and channel."""
        if self.pages == 1:
            return 0
        pages = image.pages if image else 1
        if image is not None and len(self.series) in (1, len(image.series)):
            series, at, number = image.locate(page)
            at = at if len(self.series) > 1 else 0
            mask, place = self.series[at], series.place(number)
            if all(mask.length(axis) in (1, series.length(axis)) for axis in Place._fields):
                if (found := self._numbers[at].get(_on_axes_of(mask, place))) is not None:
                    return self.page_of(at, found)
            elif self.pages != pages:
                # Programs name the axis of a stack of masks at will, so its length must tell.
                for axes in ((SLICE,), (UNNAMED,), (UNNAMED, TIME, SLICE), (TIME,), (CHANNEL,)):
                    lengths = [series.length(axis) for axis in axes]
                    named_slices = mask.length(SLICE) > 1 and series.length(SLICE) > 1
                    if len(mask) == np.prod(lengths) and (SLICE in axes or not named_slices):
                        spot = [getattr(place, axis) or 0 for axis in axes]
                        return self.page_of(at, int(np.ravel_multi_index(spot, lengths)))
        if self.pages != pages:
            raise BadMaskError(f"it has {self.pages} pages and the image has {pages}")
        return page

    @cached_property
    def _numbers(self) -> list[dict[Place, int]]:
        return [{each.place(number): number for number in range(len(each))} for each in self.series]


def _on_axes_of(mask: Series, place: Place) -> Place:
    return Place(**{axis: at for axis, at in place._asdict().items() if mask.length(axis) > 1})
