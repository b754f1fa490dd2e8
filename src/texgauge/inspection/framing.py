"""Which pixels of a photograph are the surface, and the correction from a gray card."""

from __future__ import annotations

import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from texgauge.core import parallel
from texgauge.core.color import ColorImage, Crop, encode_srgb
from texgauge.core.regions import as_mask, bounding_box
from texgauge.core.types import Array, Box
from texgauge.core.validation import as_array, as_int
from texgauge.inspection.part_finder import Outline, find_part
from texgauge.inspection.web import find_web

#: How the surface is told from its surroundings, and the words for that.
PARTS = {
    "frame": "the whole frame",
    "find": "the part, found on its plain background",
    "web": "the web, without its backdrop and selvage",
    "mask": "the stored mask",
    "masks": "each image's own mask",
}

_SAMPLED = 256  # pixels a side that tell whether an image is clipped
_DARKEST, _LIGHTEST = 1.5 / 255, 253.5 / 255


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
    def of(cls, value: Any, name: str) -> Self | None:
        if value is None:
            return None
        if np.shape(value) != (4,):
            raise ValueError(f"{name}={value!r} is not a rectangle; pass (x, y, width, height)")
        fields = zip(value, cls._fields, (0, 0, 1, 1), strict=True)
        return cls(*(as_int(number, f"{name} {field}", low) for number, field, low in fields))

    def box(self, image: ColorImage, name: str) -> Box:
        rows, cols = image.pixels.shape[:2]
        if self.x + self.width > cols or self.y + self.height > rows:
            raise MisfitError(f"{name} at {self} does not fit its {cols} × {rows} pixels")
        return slice(self.y, self.y + self.height), slice(self.x, self.x + self.width)

    def __str__(self) -> str:
        return ",".join(map(str, self))


class PackedMask(NamedTuple):
    """A mask small enough to store, and to send to workers with every task."""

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
    """The region, cut to its bounding box, and where that is in the frame."""

    image: ColorImage
    box: Box

    @property
    def area(self) -> int:
        """In pixels."""
        inside = self.image.inside
        return self.image.pixels[..., 0].size if inside is None else int(np.count_nonzero(inside))

    def region(self, shape: tuple[int, ...]) -> Array:
        """Its pixels in a frame of this shape."""
        region = np.zeros(shape, bool)
        region[self.box] = True if self.image.inside is None else self.image.inside
        return region


@dataclass(frozen=True)
class Framing:
    """The choices that a reference stores, so that every image is cut as its samples were."""

    part: str = "frame"
    mask: PackedMask | None = None
    crop: Rectangle | None = None
    gray_card: Rectangle | None = None
    #: The linear sRGB of the card on the samples.
    card_color: tuple[float, ...] | None = None
    #: Whether the samples' parts were found to be convex.
    convex: bool = False
    #: Their outline, if they all have the same.
    outline: Outline | None = None
    #: The sides of the frame where a web has its edges.
    edges: tuple[str, ...] = ()
    #: How many bits of its 16-bit pixels the camera fills.
    bits: int = 16

    def __str__(self) -> str:
        words = PARTS[self.part]
        if self.crop:
            words = "the crop" if self.part == "frame" else f"{words}, within the crop"
            words += f" {self.crop}"
        words += f", as {self.bits}-bit data" if self.bits < 16 else ""
        return words + (
            f", corrected by the gray card at {self.gray_card}" if self.gray_card else ""
        )

    def surface(self, pixels: ArrayLike, mask: ArrayLike | None = None) -> Surface:
        """Cut an image; its own `mask` takes the place of the stored one and of the search."""
        pixels = self.exposed(pixels)
        if mask is None and self.mask is not None:
            mask = self.mask.unpacked()
            if mask.shape != (shape := np.shape(pixels)[:2]) and len(shape) == 2:
                raise MisfitError(f"its shape is {shape} and the mask's {mask.shape}")
        image = ColorImage(pixels, mask)
        rows, cols = image.pixels.shape[:2]
        gains = None
        if self.gray_card:
            gains = np.divide(self.card_color or np.nan, self.card(ColorImage(pixels)))
            image.inside = self.without_card(image)
        box = self.crop.box(image, "the crop") if self.crop else (slice(0, rows), slice(0, cols))
        image = Crop(image, box)
        if self.part in ("find", "web") and mask is None:
            if self.part == "web":
                part: Array | None = find_web(image, self.edges)
            else:
                part = find_part(image, self.convex, self.outline)
            if part is None:
                raise UnusableError("no part was found on a plain background")
            image.inside = part if image.inside is None else part & image.inside
        if image.inside is not None:
            if not image.inside.any():
                raise UnusableError("its region is empty")
            tight = bounding_box(image.inside)
            image = Crop(image, tight)
            down, across = (
                slice(outer.start + inner.start, outer.start + inner.stop)
                for outer, inner in zip(box, tight, strict=True)
            )
            box = down, across
        _refuse_clipped(image, "it", np.all, 0.5)
        return Surface(image if gains is None else _relit(image, gains), box)

    def exposed(self, pixels: ArrayLike) -> ArrayLike:
        """16-bit pixels stretched so that the camera's white is the type's; others as they are."""
        if self.bits == 16 or not is_16_bit(values := as_array(pixels)):
            return pixels
        if np.mean(values[::8, ::8] >> self.bits > 0) > 0.5:
            raise UnusableError(f"its values are past the {self.bits} bits that the samples had")
        exposed: Array = np.minimum(values, 2**self.bits - 1) << (16 - self.bits)
        return exposed

    def without_card(self, image: ColorImage) -> Array:
        """An image's region, less the gray card."""
        assert self.gray_card
        inside = np.ones(image.pixels.shape[:2], bool) if image.inside is None else image.inside
        inside[self.gray_card.box(image, "the gray card")] = False
        return inside

    def card(self, image: ColorImage) -> Array:
        """The mean linear sRGB of the gray card."""
        assert self.gray_card
        card = Crop(image, self.gray_card.box(image, "the gray card"))
        if card.inside is not None and not card.inside.any():
            raise UnusableError("its gray card is transparent")
        _refuse_clipped(card, "its gray card", np.any, 0.1)
        return card.mean("sensor")


def is_16_bit(pixels: Array) -> bool:
    return (pixels.dtype.kind, pixels.dtype.itemsize) == ("u", 2)


def _refuse_clipped(image: ColorImage, name: str, channels: Any, limit: float) -> None:
    down, across = (slice(None, None, -(-side // _SAMPLED)) for side in image.pixels.shape[:2])
    sampled = Crop(image, (down, across))
    if channels is np.all and sampled.inside is None and sampled.pixels.dtype == np.uint8:
        green = sampled.pixels[..., 1]  # enough to clear nearly every photograph
        if np.count_nonzero((green < 2) | (green > 253)) <= limit * green.size:
            return
    colors = sampled.srgb().reshape(-1, 3)
    colors = colors[~np.isnan(colors[:, 0])]
    for fault, clipped in (("saturated", colors > _LIGHTEST), ("black", colors < _DARKEST)):
        if len(colors) and (share := channels(clipped, axis=1).mean()) > limit:
            raise UnusableError(f"{name} is {fault} in {share:.0%} of its pixels")


def _relit(image: ColorImage, gains: Array) -> ColorImage:
    """The image under other light: each linear channel times its gain."""
    pixels = np.empty(image.pixels.shape, np.float32)

    def relight(span: tuple[int, int]) -> None:
        linear = Crop(image, (slice(*span), slice(None))).planes("sensor")
        pixels[slice(*span)] = encode_srgb(linear.transpose(1, 2, 0) * gains).clip(-2, 3)

    parallel.map_blocks(relight, parallel.spans(len(pixels), (1 << 18) // pixels[0].size))
    return ColorImage(pixels, image.inside)
