"""Choose how the surface is told from its surroundings, from what a few samples show."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from texgauge.batch.engine import Job, Runner
from texgauge.core.color import ColorImage
from texgauge.core.validation import one_of
from texgauge.inspection import parameters as params
from texgauge.inspection.framing import Framing, PackedMask, Rectangle
from texgauge.inspection.mosaic import refuse_bayer
from texgauge.inspection.part_finder import Foreground, Outline, find_foreground
from texgauge.inspection.photos import read_mask
from texgauge.inspection.samples import GoodImage, spread
from texgauge.inspection.web import shared_edges, sides_with_backdrop
from texgauge.io.loader import LoadOptions

Result = TypeVar("Result")


def choose_framing(
    items: Sequence[GoodImage],
    runner: Runner,
    mask: Any,
    crop: Sequence[int] | None,
    part: str,
    gray_card: Sequence[int] | None,
    bits: int | None = None,
    loading: LoadOptions | None = None,
) -> Framing:
    """Choose the framing, from the options of `learn` and from what a few samples show."""
    one_of(part, "part", ("auto", "find", "web", "frame"))
    has_masks = any(item.mask is not None or item.mask_problem for item in items)
    if part in ("find", "web") and (has_masks or mask is not None):
        raise ValueError(
            f"a mask says where the part is, and part={part!r} looks for it; choose one"
        )
    previews = spread(items, params.FRAMING_PREVIEWS)
    framing = Framing(
        crop=Rectangle.of(crop, "crop"), gray_card=Rectangle.of(gray_card, "gray_card")
    )
    framing = replace(framing, bits=bits or 16, loading=loading or LoadOptions())
    if bits is None and all(item.bit_depth(framing) < 16 for item in previews):
        depths = runner.map(_BitDepthJob(framing), items)
        framing = replace(framing, bits=max(depths, default=0) or 16)
    if framing.loading.channel is None:
        refuse_bayer(_as_stored(previews))

    def read(item: GoodImage) -> ColorImage:
        return ColorImage(framing.stretch_bits(item.preview(framing).pixels))

    def on_previews(function: Callable[[ColorImage], Result]) -> list[Result]:
        """Apply a function to each preview. Faults are reported later, with all the samples."""
        results = []
        for item in previews:
            with suppress(OSError, ValueError):
                results.append(function(read(item)))
        return results

    if framing.gray_card and items:
        # If no card could be measured, trying again on the first sample raises and says why.
        cards = on_previews(framing.measure_card) or [framing.measure_card(read(items[0]))]
        framing = replace(framing, card_color=tuple(np.median(cards, axis=0).tolist()))
    if has_masks:
        return replace(framing, part="masks")
    if mask is not None:
        if framing.loading.spacing and items:
            mask = items[0].preview(framing, mask).mask  # It is resampled as the images are.
        return replace(framing, part="mask", mask=PackedMask.of(read_mask(mask)))
    if part == "frame":
        return framing

    foregrounds = []
    if part != "web":
        foregrounds = on_previews(lambda image: find_foreground(framing.search_area(image).image))
    # What runs right across the frame is a web, or the backdrop beside one.
    spanning = sum(shape is None or shape.spans_the_frame for shape in foregrounds)
    if part != "find" and spanning >= len(foregrounds) / 2:
        sides = on_previews(lambda image: sides_with_backdrop(framing.search_area(image).image))
        if edges := shared_edges(sides):
            return replace(framing, part="web", edges=edges)
    if part == "web":
        raise ValueError("no plain backdrop was found beside a web; use a crop or a mask")
    return _with_part_finder(framing, foregrounds, required=part == "find")


def _with_part_finder(
    framing: Framing, foregrounds: list[Foreground | None], required: bool
) -> Framing:
    """Make the framing look for a part, if that is `required` or if most previews show one."""
    visible = [shape for shape in foregrounds if shape]
    parts = [shape for shape in visible if not shape.is_highlight]
    if required and len(parts) < len(visible) / 2:
        raise ValueError(
            "only a highlight stands out from the background, and not the whole part; use a mask, "
            "a crop, or part='frame' (--part frame)"
        )
    if not required and len(parts) < max(params.FRAMING_AGREEMENT * len(foregrounds), 1):
        return framing
    convex = sum(not part.notches.any() for part in parts) >= params.FRAMING_AGREEMENT * len(parts)
    outline = Outline.shared_by([part.mask for part in parts])
    return replace(framing, part="find", convex=convex, outline=outline)


def _as_stored(items: Sequence[GoodImage]) -> Iterator[ArrayLike]:
    """Yield the pixels of each sample, not resampled. Faults are reported later."""
    for item in items:
        with suppress(OSError, ValueError):
            yield item.preview(Framing()).pixels


@dataclass(frozen=True)
class _BitDepthJob(Job[GoodImage, int]):
    framing: Framing

    def __call__(self, item: GoodImage) -> int:
        return item.bit_depth(self.framing)

    def crashed(self, item: GoodImage) -> int:
        return 0
