"""Decide which pixels of a photograph are the surface, and correct their light by a gray card.

`part_finder` finds a part on a plain background, `strip` a board on a belt, and `web` a web beside
a backdrop. `layout` aligns a part with the holes and pieces of good ones.
"""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core import parallel
from texgauge.core.color import ColorImage, Crop, encode_srgb
from texgauge.core.regions import as_mask, bounding_box
from texgauge.core.types import Array, Box
from texgauge.core.validation import as_array, as_int
from texgauge.descriptors.pyramid import LEVELS
from texgauge.inspection import parameters as params
from texgauge.inspection.layout import Layout, count_missing
from texgauge.inspection.part_finder import Outline, find_faint_part, find_foreground
from texgauge.inspection.scene import upsample_nearest
from texgauge.inspection.strip import Belt
from texgauge.inspection.web import Side, find_web
from texgauge.io.loader import LoadOptions

#: The ways to tell the surface from its surroundings, and the words for each.
Method = Literal["frame", "find", "faint", "web", "strip", "panel", "mask", "masks"]
METHODS: dict[Method, str] = {
    "frame": "the whole frame",
    "find": "the part, found on its plain background",
    "faint": "the part, which is faint on its background",
    "panel": "the whole frame, as a panel with a label",
    "web": "the web, without its backdrop and selvage",
    "strip": "the board or strip, without its belt",
    "mask": "the stored mask",
    "masks": "each image's own mask",
}

#: Clipping is judged on a grid of at most this many pixels a side.
_CLIPPING_GRID = 256
#: The two lowest and the two highest 8-bit levels count as clipped.
_BLACK, _WHITE = 1.5 / 255, 253.5 / 255
#: Values past the camera's supposed white are kept up to this many times that white. `ColorImage`
#: would take much higher floats for another scale.
_HEADROOM = 2.5


class UnusableError(ValueError):
    """An image shows no surface that could be judged."""


class MisfitError(UnusableError):
    """The stored mask, crop or gray card does not fit an image."""


class Rectangle(NamedTuple):
    """A box in pixels, on the upright image.

    Attributes
    ----------
    x : int
        Of its first column, from the left.
    y : int
        Of its first row, from the top.
    width : int
        Its columns.
    height : int
        Its rows.

    Examples
    --------
    >>> import texgauge as tg
    >>> x, y, width, height = tg.Rectangle(10, 20, 6, 4)
    >>> x + width
    16
    """

    x: int
    y: int
    width: int
    height: int

    @classmethod
    def of(cls, value: Sequence[int] | None, name: str) -> Self | None:
        """Check the argument `name`, which is four numbers or None."""
        if value is None:
            return None
        if np.shape(value) != (4,):
            raise ValueError(f"{name}={value!r} is not a rectangle; pass (x, y, width, height)")
        fields = zip(value, cls._fields, (0, 0, 1, 1), strict=True)
        return cls(*(as_int(number, f"{name} {label}", low) for number, label, low in fields))

    def box(self, image: ColorImage, name: str) -> Box:
        """Return its rows and columns, or raise `MisfitError` if it reaches beyond the image."""
        rows, cols = image.pixels.shape[:2]
        if self.x + self.width > cols or self.y + self.height > rows:
            raise MisfitError(f"{name} at {self} does not fit its {cols} × {rows} pixels")
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def __str__(self) -> str:
        return ",".join(map(str, self))


class PackedMask(NamedTuple):
    """A compressed mask, small enough to store and to send to workers with every task."""

    shape: tuple[int, int]
    data: bytes

    @classmethod
    def of(cls, mask: ArrayLike) -> Self:
        inside = as_mask(mask)
        return cls(inside.shape, zlib.compress(np.packbits(inside).tobytes()))

    def unpacked(self) -> Array:
        bits = np.unpackbits(np.frombuffer(zlib.decompress(self.data), np.uint8))
        return bits[: self.shape[0] * self.shape[1]].reshape(self.shape).view(bool)


class Surface(NamedTuple):
    """The inspected region, cut to its bounding box, and where that box is in the frame."""

    image: ColorImage
    box: Box

    @property
    def area(self) -> int:
        """The number of pixels in the region."""
        inside = self.image.inside
        return self.image.pixels[..., 0].size if inside is None else int(np.count_nonzero(inside))

    def region(self, shape: tuple[int, ...]) -> Array:
        """Return the mask of the region in a frame of this shape."""
        region = np.zeros(shape, bool)
        region[self.box] = True if self.image.inside is None else self.image.inside
        return region


class Flaw(NamedTuple):
    """A place in the frame where a part lacks a feature of good parts."""

    kind: str
    box: Box
    #: Its pixels within the box.
    mask: Array
    #: The CIELAB of those pixels, and of the pixels around them.
    color: Array
    surroundings: Array

    @classmethod
    def of(cls, kind: str, mask: Array, area: Surface) -> Self:
        """Measure a `mask` that covers the area that was searched."""
        box = bounding_box(mask)
        window = tuple(slice(max(span.start - 2, 0), span.stop + 2) for span in box)
        lab, inside = np.nan_to_num(Crop(area.image, window).planes("lab")), mask[window]
        around = inside if inside.all() else ~inside
        color, surroundings = (np.median(lab[:, place], axis=1) for place in (inside, around))
        return cls(kind, _moved(box, area.box), mask[box], color, surroundings)


@dataclass(frozen=True)
class Framing:
    """The choices that a reference stores, so that every image is cut as its samples were."""

    part: Method = "frame"
    mask: PackedMask | None = None
    crop: Rectangle | None = None
    gray_card: Rectangle | None = None
    #: The linear sRGB of the card on the samples.
    card_color: tuple[float, ...] | None = None
    #: Whether the samples' parts were found to be convex.
    convex: bool = False
    #: The outline of the samples' parts, if they all have the same.
    outline: Outline | None = None
    #: The areas of the pieces, from the largest down, if the samples' parts have several.
    pieces: tuple[float, ...] = ()
    #: Their holes and further pieces, as far as those are in the same places.
    layout: Layout | None = None
    #: The global tests use this many levels of the pyramid. Between holes, coarse ones come and go.
    levels: int = LEVELS
    #: The sides of the frame where a web has its edges.
    edges: tuple[Side, ...] = ()
    #: The belt under a strip.
    belt: Belt | None = None
    #: How many bits of its 16-bit pixels the camera fills.
    bits: int = 16
    #: Whether values past those bits are cut off, as they are in references before format 3.
    clips_past_bits: bool = False
    #: The channel and the spacing at which images are read.
    loading: LoadOptions = field(default_factory=LoadOptions)

    def __str__(self) -> str:
        words = METHODS[self.part]
        if self.crop:
            words = "the crop" if self.part == "frame" else f"{words}, within the crop"
            words += f" {self.crop}"
        if self.loading.channel:
            words += f", in channel {self.loading.channel}"
        if self.loading.spacing:
            words += f", resampled to {self.loading.spacing:g} mm"
        if self.bits < 16:
            words += f", as {self.bits}-bit data"
        if self.gray_card:
            words += f", corrected by the gray card at {self.gray_card}"
        return words

    def surface(self, pixels: ArrayLike, mask: ArrayLike | None = None) -> Surface:
        """Cut the surface out of an image, or raise `UnusableError`."""
        return self.cut(pixels, mask)[0]

    def cut(self, pixels: ArrayLike, mask: ArrayLike | None = None) -> tuple[Surface, list[Flaw]]:
        """Return the surface of an image, and the features of good parts that it lacks.

        The image's own `mask` takes the place of the stored one, and of the search for the part.
        """
        pixels = self.stretch_bits(pixels)
        flaws: list[Flaw] = []
        if self.part == "panel" and mask is None and (self.layout or self.pieces):
            flaws = self._find_part(*self.search_area(ColorImage(pixels)))[1]
        if mask is None and self.mask is not None:
            mask, shape = self.mask.unpacked(), np.shape(pixels)[:2]
            if len(shape) == 2 and mask.shape != shape:
                raise MisfitError(f"its shape is {shape} and the mask's {mask.shape}")
        image = ColorImage(pixels, mask)
        gains = None
        if self.gray_card:
            gains = np.divide(self.card_color or np.nan, self.measure_card(ColorImage(pixels)))
        image, box = self.search_area(image)

        if self.part in ("find", "faint", "web", "strip") and mask is None:
            if self.belt:
                part = self.belt.find_strip(image)
            elif self.part == "web":
                part = find_web(image, self.edges)
            elif self.part == "faint":
                part = find_faint_part(image)
            else:
                part, flaws = self._find_part(image, box)
            if part is None:
                raise UnusableError("no part was found on a plain background")
            image.inside = part if image.inside is None else part & image.inside
        if image.inside is not None:
            if not image.inside.any():
                raise UnusableError("its region is empty")
            tight = bounding_box(image.inside)
            image, box = Crop(image, tight), _moved(tight, box)
        _refuse_clipped(image, "it", np.all, 0.5)
        return Surface(image if gains is None else _relight(image, gains), box), flaws

    def _find_part(self, image: ColorImage, box: Box) -> tuple[Array | None, list[Flaw]]:
        """Return the region of a part on a plain background, and its flaws."""
        part = find_foreground(image, min(self.pieces, default=np.inf) / params.PIECE_AREA_RATIO)
        if part is None:
            return None, []

        def full_size(mask: Array) -> Array:
            return upsample_nearest(mask, part.step, image.pixels.shape[:2])

        region, flaws = part.region(self.convex, self.outline), []
        if self.layout:
            holes, wrong = self.layout.compare(part)
            region &= ~holes
            if not all(mask.any() for _, mask in wrong):
                raise UnusableError("some of the part is missing, or lies beyond the frame")
            flaws = [Flaw.of(kind, full_size(mask), Surface(image, box)) for kind, mask in wrong]
        if self.pieces and not flaws and (missing := count_missing(part.mask, self.pieces)):
            raise UnusableError(f"the part is missing {missing} of its {len(self.pieces)} pieces")
        return full_size(region), flaws

    def stretch_bits(self, pixels: ArrayLike) -> ArrayLike:
        """Stretch 16-bit pixels so that the camera's white is that of the type. Others stay.

        If any are brighter than that white, the result is floats, of which those are above 1.
        """
        if self.bits == 16:
            return pixels
        values = as_array(pixels)
        if not is_16_bit(values):
            return pixels
        if np.mean(values[::8, ::8] >> self.bits > 0) > 0.5:
            raise UnusableError(self.past_bits(values))
        if self.clips_past_bits or not self.past_bits(values):
            stretched: Array = np.minimum(values, 2**self.bits - 1) << (16 - self.bits)
        else:
            stretched = np.minimum(values * np.float32(2 ** (16 - self.bits) / 65535), _HEADROOM)
        return stretched

    def past_bits(self, pixels: ArrayLike) -> str:
        """Return a sentence if an image shows that the camera has more bits, and else no text."""
        if self.bits == 16 or not is_16_bit(values := as_array(pixels)):
            return ""
        if (largest := int(np.ma.filled(values, 0).max(initial=0))) < 2**self.bits:
            return ""
        return (
            f"its values reach {largest:,}, past the {self.bits} bits that were taken for the "
            "camera's depth; learn again with the true depth (bits=, or --bits)"
        )

    def search_area(self, image: ColorImage) -> Surface:
        """Take the gray card out of an image's region, and return the crop of that image."""
        rows, cols = image.pixels.shape[:2]
        if self.gray_card:
            if image.inside is None:
                image.inside = np.ones((rows, cols), bool)
            image.inside[self.gray_card.box(image, "the gray card")] = False
        box = self.crop.box(image, "the crop") if self.crop else (slice(0, rows), slice(0, cols))
        return Surface(Crop(image, box), box)

    def measure_card(self, image: ColorImage) -> Array:
        """Return the mean linear sRGB of the gray card."""
        assert self.gray_card
        card = Crop(image, self.gray_card.box(image, "the gray card"))
        if card.inside is not None and not card.inside.any():
            raise UnusableError("its gray card is transparent")
        _refuse_clipped(card, "its gray card", np.any, 0.1)
        return card.mean("sensor")


def _moved(box: Box, within: Box) -> Box:
    """Return where in the frame a box lies that is given `within` another."""
    (rows, cols), (top, left) = box, (span.start for span in within)
    return slice(top + rows.start, top + rows.stop), slice(left + cols.start, left + cols.stop)


def is_16_bit(pixels: Array) -> bool:
    return (pixels.dtype.kind, pixels.dtype.itemsize) == ("u", 2)


def _refuse_clipped(
    image: ColorImage, name: str, all_or_any: Callable[..., Array], max_share: float
) -> None:
    """Raise if too many pixels are white, or black, in `all_or_any` of their channels."""
    rows, cols = (slice(None, None, -(-n // _CLIPPING_GRID)) for n in image.pixels.shape[:2])
    sampled = Crop(image, (rows, cols))
    if all_or_any is np.all and sampled.pixels.dtype == np.uint8:
        green = sampled.pixels[..., 1]  # one channel is enough to clear nearly every photograph
        green = green if sampled.inside is None else green[sampled.inside]
        if np.count_nonzero((green < 2) | (green > 253)) <= max_share * green.size:
            return
    colors = sampled.srgb().reshape(-1, 3)
    if sampled.inside is not None:
        colors = colors[sampled.inside.ravel()]
    for fault, clipped in (("saturated", colors > _WHITE), ("black", colors < _BLACK)):
        share = all_or_any(clipped, axis=1).mean() if clipped.any() else 0
        if share > max_share:
            raise UnusableError(f"{name} is {fault} in {share:.0%} of its pixels")


def _relight(image: ColorImage, gains: Array) -> ColorImage:
    """Return the image under another light, with each linear channel multiplied by its gain."""
    pixels = np.empty(image.pixels.shape, np.float32)

    def relight_rows(span: tuple[int, int]) -> None:
        linear = Crop(image, (slice(*span), slice(None))).planes("sensor")
        pixels[slice(*span)] = encode_srgb(linear.transpose(1, 2, 0) * gains).clip(-2, 3)

    parallel.map_blocks(relight_rows, parallel.spans(len(pixels), (1 << 18) // pixels[0].size))
    return ColorImage(pixels, image.inside)
