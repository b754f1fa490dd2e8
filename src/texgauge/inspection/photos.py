"""From an array or a file to the numbers that inspection needs of it."""

import os
from collections.abc import Iterator
from typing import NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.color import ColorImage
from texgauge.core.types import Array, PathName
from texgauge.inspection import capture
from texgauge.inspection.detectors import local, overall, tiles
from texgauge.inspection.framing.surface import Framing, Surface, UnusableError
from texgauge.io.color import as_srgb
from texgauge.io.images import UnreadableError, open_image
from texgauge.io.masks.reading import read_regions
from texgauge.io.picture import Picture

#: An array, or the path of a file that holds one.
Source: TypeAlias = ArrayLike | PathName

_BLANK = 0.1  # a surface whose pixels deviate by less than this ΔE shows nothing


class BadMaskError(ValueError):
    """An image's mask is missing, or does not fit it."""


class Photo(NamedTuple):
    """Gray or sRGB pixels, their own mask if any, and what is known of how they were taken."""

    pixels: ArrayLike
    mask: ArrayLike | None
    facts: capture.Facts

    @classmethod
    def of_page(
        cls, path: PathName, picture: Picture, mask: Source | None, page: int = 0, pages: int = 1
    ) -> Self:
        try:
            pixels = as_srgb(picture)
            ColorImage(pixels)  # values on another scale are the file's fault, not the caller's
        except ValueError as error:
            raise UnreadableError(f"cannot read the colors of {path}: {error}") from error
        return cls(pixels, _mask_for(picture, mask, page, pages), capture.file_facts(path, picture))

    @classmethod
    def of(cls, image: Source, mask: Source | None = None, page: int | None = None) -> Self:
        if isinstance(image, str | os.PathLike):
            with open_image(image) as file:
                return cls.of_page(image, file.read(page), mask, page or 0, file.pages)
        return cls(image, _mask_for(Picture(np.asarray(image)), mask, 0, 1), {})


def pages_of(image: Source, mask: Source | None) -> Iterator[Photo]:
    """Every page of a file, or the one array."""
    if not isinstance(image, str | os.PathLike):
        yield Photo.of(image, mask)
        return
    with open_image(image) as file:
        for page in range(file.pages):
            yield Photo.of_page(image, file.read(page), mask, page, file.pages)


def _mask_for(picture: Picture, mask: Source | None, page: int, pages: int) -> ArrayLike | None:
    if not isinstance(mask, str | os.PathLike):
        return mask
    try:
        return next(read_regions(mask, picture, page, pages)).inside
    except (OSError, ValueError) as error:
        raise BadMaskError(str(error)) from error


class Observation(NamedTuple):
    """All that is kept of an image to learn from it or to score it."""

    features: Array
    peaks: Array
    facts: capture.Facts
    #: The side of a square with the region's area, in pixels.
    side: float


class Measured(NamedTuple):
    """A sample, with what a heat map and an explanation need."""

    sample: Observation
    surface: Surface
    levels: list[local.Level]
    sums: list[Array]


def frame_facts(photo: Photo, framing: Framing) -> capture.Facts:
    """The facts of capture that are known before the surface is."""
    corrected = capture.LIGHT if framing.gray_card else ()
    sides = zip(("height", "width"), map(float, np.shape(photo.pixels)), strict=False)
    return {name: v for name, v in photo.facts.items() if name not in corrected} | dict(sides)


def measure(photo: Photo, framing: Framing) -> Measured:
    """Raises `UnusableError` for an image that is blank, clipped, or without a region."""
    surface = framing.surface(photo.pixels, photo.mask)
    planes, sums = tiles.convert(surface.image)
    if (features := overall.describe(sums)) is None:
        raise UnusableError("its region is too small: it holds no 3 × 3 square")
    if overall.deviation(features) < _BLANK:
        raise UnusableError("it is blank")
    facts = frame_facts(photo, framing)
    side = float(np.sqrt(surface.area))
    if framing.part == "find" and photo.mask is None:
        facts["part_size"] = side
    levels = local.scan(planes)
    return Measured(Observation(features, local.peaks(levels), facts, side), surface, levels, sums)
