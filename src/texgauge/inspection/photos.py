"""From an array or a file to the measurements that inspection needs of it."""

from collections.abc import Sequence
from typing import NamedTuple, Self, cast

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.color import quantize
from texgauge.core.types import Array, PathName, Source, is_path
from texgauge.inspection import capture
from texgauge.inspection import parameters as params
from texgauge.inspection.detectors import overall
from texgauge.inspection.framing import Flaw, Framing, Surface, UnusableError, is_16_bit
from texgauge.inspection.scene import Scene
from texgauge.io.loader import Page, load_color


class Photo(NamedTuple):
    """Gray or sRGB pixels, their own mask if any, and what is known of how they were taken."""

    pixels: ArrayLike
    mask: ArrayLike | None
    facts: capture.Facts

    @classmethod
    def read(
        cls, image: Source, framing: Framing, mask: Source | None = None, page: int | None = None
    ) -> Self:
        """Read one page of a file, or take an array."""
        return cls.of_page(Page.of(image, page, framing.loading.channel), framing, mask)

    @classmethod
    def of_page(cls, page: Page, framing: Framing, mask: Source | None) -> Self:
        """Take the framing's channel of a page, at its spacing. An array is not resampled."""
        pixels, inside = load_color(page, mask, framing.loading)
        if mask is None and inside is not None:
            # Resampling has marked the hidden pixels, and that must not pass for the image's mask.
            pixels, inside = np.where(inside[..., None], pixels, np.nan), None
        is_chosen = bool(framing.loading.channel or framing.loading.spacing)
        is_converted = pixels.dtype.kind == "f" and is_16_bit(page.picture.pixels)
        if framing.bits < 16 and is_converted and not page.picture.white and is_chosen:
            # The loader has made floats of them, and only integers are stretched to the depth.
            floats = np.ma.masked_invalid(pixels)
            pixels = np.ma.array(quantize(floats.filled(0), np.uint16), mask=floats.mask)
        if page.file is None:
            return cls(pixels, inside, {})
        quality = _jpeg_quality(page.file.path) if page.picture.lossy else capture.LOSSLESS
        facts = capture.file_facts(page.picture, quality)
        if framing.loading.spacing:
            facts["pixel_height"] *= page.shape[0] / pixels.shape[0]
            facts["pixel_width"] *= page.shape[1] / pixels.shape[1]
        return cls(pixels, inside, facts)


def _jpeg_quality(path: PathName) -> float | None:
    with open(path, "rb") as file:
        return capture.jpeg_quality(file)


def read_mask(mask: Source) -> ArrayLike:
    """Read a mask file that belongs to no image in particular. An array is returned as it is."""
    if not is_path(mask):
        return cast(ArrayLike, mask)
    return cast(Array, Page.of(mask).inside(mask))


class Observation(NamedTuple):
    """What is known of a surface before any detector has looked at it."""

    #: Those of the global tests.
    features: Array
    facts: capture.Facts
    #: The side of a square with the region's area, in pixels.
    side: float


class Measured(NamedTuple):
    """An observation, with the pixels and the sums that a heat map and a reason need."""

    sample: Observation
    surface: Surface
    scene: Scene
    sums: list[Array]
    flaws: Sequence[Flaw] = ()


def frame_facts(photo: Photo, framing: Framing) -> capture.Facts:
    """Return the facts of capture that are known before the surface is found."""
    corrected = capture.LIGHT if framing.gray_card else ()
    facts = {name: value for name, value in photo.facts.items() if name not in corrected}
    # Resampling rounds the size in pixels, so the size in millimeters is compared instead.
    spacing = framing.loading.spacing
    names = ("field_height", "field_width") if spacing else ("height", "width")
    sides = (float(side * (spacing or 1)) for side in np.shape(photo.pixels))
    return facts | dict(zip(names, sides, strict=False))


def measure(photo: Photo, framing: Framing) -> Measured:
    """Cut out the surface and describe it.

    Raises `UnusableError` for an image that is blank, clipped, or without a region.
    """
    surface, flaws = framing.cut(photo.pixels, photo.mask)
    planes, sums = overall.convert(surface.image)
    for tile in sums:
        tile[1 + framing.levels :] = 0
    features = overall.describe(sums)
    if features is None:
        raise UnusableError("its region is too small: it holds no 3 × 3 square")
    if overall.pixel_std(features) < params.BLANK_DELTA_E:
        raise UnusableError("it is blank")
    scene = Scene(surface.image, planes)
    facts = frame_facts(photo, framing)
    side = float(np.sqrt(surface.area))
    if framing.part in ("find", "faint") and photo.mask is None and not flaws:
        facts["part_size"] = side
    if framing.part == "web" and photo.mask is None:
        length = scene.shape[0 if framing.edges[0] in ("left", "right") else 1]
        facts["web_width"] = surface.area / length
    if framing.belt and photo.mask is None:
        facts["web_width"] = framing.belt.width_of(surface.region(np.shape(photo.pixels)[:2]))
    return Measured(Observation(features, facts, side), surface, scene, sums, flaws)


def scene_of(photo: Photo, framing: Framing) -> Scene:
    """Return only the scene of `measure`, for a photo that is known to be usable."""
    image = framing.surface(photo.pixels, photo.mask).image
    return Scene(image, overall.lab_planes(image))
