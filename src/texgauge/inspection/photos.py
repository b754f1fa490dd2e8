"""From an array or a file to the numbers that inspection needs of it."""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core.color import ColorImage
from texgauge.core.errors import UnreadableError
from texgauge.core.types import Array
from texgauge.inspection import capture
from texgauge.inspection.detectors import overall, tiles
from texgauge.inspection.detectors.base import Scene
from texgauge.inspection.framing import Framing, Surface, UnusableError
from texgauge.inspection.web import SIDES
from texgauge.io.color import as_srgb
from texgauge.io.loader import Page, Source

_BLANK = 0.1  # a surface whose pixels deviate by less than this ΔE shows nothing


class Photo(NamedTuple):
    """Gray or sRGB pixels, their own mask if any, and what is known of how they were taken."""

    pixels: ArrayLike
    mask: ArrayLike | None
    facts: capture.Facts

    @classmethod
    def of_page(cls, page: Page, mask: Source | None) -> Self:
        if page.file is None:
            return cls(page.picture.pixels, page.inside(mask), {})
        try:
            pixels = as_srgb(page.picture)
            ColorImage(pixels)  # values on another scale are the file's fault, not the caller's
        except ValueError as error:
            raise UnreadableError(f"cannot read the colors of {page.file.path}: {error}") from error
        return cls(pixels, page.inside(mask), capture.file_facts(page.file.path, page.picture))


class Observation(NamedTuple):
    """What is known of a surface before any detector has looked at it."""

    features: Array
    facts: capture.Facts
    #: The side of a square with the region's area, in pixels.
    side: float


class Measured(NamedTuple):
    """A sample, with what a heat map and an explanation need."""

    sample: Observation
    surface: Surface
    scene: Scene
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
    if framing.part == "web" and photo.mask is None:
        facts["web_width"] = surface.area / planes.shape[1 if framing.edges[0] in SIDES[:2] else 2]
    scene = Scene(surface.image, planes)
    return Measured(Observation(features, facts, side), surface, scene, sums)
