"""Choose the framing: what the options of `learn` ask for, and what a few samples show."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from texgauge.core.arrays import as_array
from texgauge.core.checks import one_of
from texgauge.core.color import ColorImage, Crop
from texgauge.inspection.framing.finder import Sighting, sight
from texgauge.inspection.framing.outline import Outline
from texgauge.inspection.framing.surface import Framing, PackedMask, Rectangle, is_16_bit
from texgauge.inspection.framing.web import SIDES, sides_with_backdrop
from texgauge.inspection.learning.samples import GoodImage, Passes, Step, spread
from texgauge.inspection.photos import Photo
from texgauge.io.source import Page, is_path, pages_of

Seen = TypeVar("Seen")

_PREVIEWED = 9  # images that decide the framing
_MOST = 0.75  # of them must agree
_DEPTHS = (8, 10, 12, 14, 16)


def framing_for(
    items: Sequence[GoodImage], passes: Passes, mask: Any, crop: Any, part: str, gray_card: Any
) -> Framing:
    one_of(part, "part", ("auto", "find", "web", "frame"))
    own_masks = any(item.mask is not None or item.mask_problem for item in items)
    if part in ("find", "web") and (own_masks or mask is not None):
        raise ValueError(
            f"a mask says where the part is, and part={part!r} looks for it; choose one"
        )
    previewed = spread(items, _PREVIEWED)
    deep = any(_Depth()(item) == 16 for item in previewed)
    framing = Framing(
        crop=Rectangle.of(crop, "crop"),
        gray_card=Rectangle.of(gray_card, "gray_card"),
        bits=16 if deep else max(passes.map(_Depth(), items), default=0) or 16,
    )

    def first_page(item: GoodImage) -> ColorImage:
        return ColorImage(framing.exposed(Photo.of_page(Page.of(item.image, 0), None).pixels))

    def from_each(look: Callable[[ColorImage], Seen]) -> list[Seen]:
        """Faults are passed over here, and reported when all samples are measured."""
        found = []
        for item in previewed:
            with suppress(OSError, ValueError):
                found.append(look(first_page(item)))
        return found

    def searched(image: ColorImage) -> ColorImage:
        if framing.gray_card:
            image.inside = framing.without_card(image)
        return Crop(image, framing.crop.box(image, "the crop")) if framing.crop else image

    if framing.gray_card and items:
        cards = from_each(framing.card) or [framing.card(first_page(items[0]))]  # which says why
        framing = replace(framing, card_color=tuple(np.median(cards, axis=0).tolist()))
    if own_masks:
        return replace(framing, part="masks")
    if mask is not None:
        if is_path(mask):
            mask = Page.of(mask).inside(mask)
        return replace(framing, part="mask", mask=PackedMask.of(mask))
    if part == "frame":
        return framing
    sightings = [] if part == "web" else from_each(lambda image: sight(searched(image)))
    # What the finder sees running right across the frame is a web, or the backdrop beside one.
    across = sum(each is None or each.spans_the_frame for each in sightings) >= len(sightings) / 2
    if part != "find" and across:
        sides = from_each(lambda image: sides_with_backdrop(searched(image)))
        if edges := _edges(sides):
            return replace(framing, part="web", edges=edges)
    if part == "web":
        raise ValueError("no plain backdrop was found beside a web; use a crop or a mask")
    return _finding(framing, sightings, part == "find") or framing


def _finding(framing: Framing, sightings: list[Sighting | None], asked: bool) -> Framing | None:
    seen = [each for each in sightings if each]
    parts = [each for each in seen if not each.is_highlight]
    if asked and len(parts) < len(seen) / 2:
        raise ValueError(
            "only a highlight stands out from the background, and not the whole part; use a mask, "
            "a crop, or part='frame' (--part frame)"
        )
    if not asked and len(parts) < max(_MOST * len(sightings), 1):
        return None
    convex = sum(not each.notches.any() for each in parts) >= _MOST * len(parts)
    outline = Outline.shared_by([each.part for each in parts])
    return replace(framing, part="find", convex=convex, outline=outline)


def _edges(seen: list[set[str]]) -> tuple[str, ...]:
    """A web has them on one axis; on both, it is a part that fills most of the frame."""
    shares = {side: np.mean([side in each for each in seen] or 0) for side in SIDES}
    for own, others in ((SIDES[:2], SIDES[2:]), (SIDES[2:], SIDES[:2])):
        edges = tuple(side for side in own if shares[side] >= _MOST)
        if edges and max(shares[side] for side in others) < 1 - _MOST:
            return edges
    return ()


class _Depth(Step[GoodImage, int]):
    """How many bits an image fills; 16 if its pixels are of another type, and 0 if unreadable.

    Cameras save 10 to 14 bits in 16-bit files without saying so, which looks nearly black.
    """

    def __call__(self, item: GoodImage) -> int:
        largest = 0
        try:
            for page in pages_of(item.image):
                if page.picture.white or not is_16_bit(pixels := as_array(page.picture.image)):
                    return 16
                largest = max(largest, int(np.ma.filled(pixels, 0).max(initial=0)))
        except (OSError, ValueError):
            return 0
        return next(bits for bits in _DEPTHS if largest < 2**bits)

    def crashed(self, item: GoodImage) -> int:
        return 0
