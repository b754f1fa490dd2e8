"""Put a mask onto a page of an image: by their positions in space, or else by their axes."""

from functools import cached_property

import numpy as np

from texgauge.core.errors import BadMaskError
from texgauge.core.types import Array
from texgauge.io.images import ImageFile
from texgauge.io.masks.reading import MaskFile
from texgauge.io.masks.volumes import MaskVolume, is_identity
from texgauge.io.series import CHANNEL, SLICE, TIME, UNNAMED, Place, Series


class AlignedMask(MaskFile):
    """A mask file that gives its values on the pixels of an image."""

    #: The volume used last, and its time and channel.
    _volume: MaskVolume
    _moment: Place | None = None
    #: The series that it was last held against, and why it does not fit that.
    _image: Series | None = None
    _resample = False
    _misfit: str | None = None

    def onto(
        self, image: ImageFile | None, page: int, shape: tuple[int, ...], resample: bool
    ) -> tuple[Array, Array | None]:
        """`values`, for a page of this `shape`; `image` is `None` for an array."""
        if image is not None and self._has_position(series := image.locate(page).series):
            return self._placed(series, image.locate(page).number, shape, resample), None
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

    def _placed(self, image: Series, number: int, shape: tuple[int, ...], resample: bool) -> Array:
        mask, place = self.series[0], image.place(number)
        for axis in (TIME, CHANNEL, UNNAMED):
            if mask.length(axis) not in (1, image.length(axis)):
                raise BadMaskError(
                    f"its {axis} axis has {mask.length(axis)} steps and the image's "
                    f"{image.length(axis)}; give a mask without one, or with as many"
                )
        moment = _on_axes_of(mask, place)._replace(slice=None)
        placement = image.placement(number)
        assert placement is not None
        if self._moment != moment:
            numbers = [
                at for spot, at in self._numbers[0].items() if spot._replace(slice=None) == moment
            ]
            self._volume = MaskVolume(mask, numbers, (self.values(at)[0] for at in numbers))
            self._moment, self._image = moment, None
        if self._image is not image or self._resample != resample:
            self._misfit = self._volume.misfit(image, shape, resample)
            self._image, self._resample = image, resample
        if self._misfit:
            raise BadMaskError(self._misfit)
        return self._volume.sample(placement, shape)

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
