"""Choose how the surface is told from its surroundings, from what a few samples show."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from texgauge.batch.engine import Job, Runner
from texgauge.core.color import ColorImage
from texgauge.core.types import Array, Box
from texgauge.core.validation import one_of
from texgauge.descriptors.pyramid import statistics_without_patterns
from texgauge.inspection import parameters as params
from texgauge.inspection.framing import Framing, PackedMask, Rectangle
from texgauge.inspection.layout import Layout, shared_pieces
from texgauge.inspection.mosaic import refuse_bayer
from texgauge.inspection.part_finder import Foreground, Outline, find_faint_part, find_foreground
from texgauge.inspection.photos import read_mask
from texgauge.inspection.samples import GoodImage, spread
from texgauge.inspection.scene import upsample_nearest
from texgauge.inspection.strip import Belt
from texgauge.inspection.web import has_selvage, shared_edges, sides_with_backdrop
from texgauge.io.loader import LoadOptions

Result = TypeVar("Result")
#: Applies a function to each preview, or to the area of each that is searched.
_OnEach = Callable[[Callable[[ColorImage], Any]], list[Any]]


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

    def on_areas(function: Callable[[ColorImage], Result]) -> list[Result]:
        return on_previews(lambda image: function(framing.search_area(image).image))

    foregrounds = on_areas(find_foreground) if part != "web" else []
    # What runs right across the frame is a web, or the backdrop beside one.
    spanning = sum(shape is None or shape.spans_the_frame for shape in foregrounds)
    if part != "find" and spanning >= len(foregrounds) / 2:
        edges = shared_edges(on_areas(sides_with_backdrop))
        if part == "auto" and (belt := Belt.shared_by(on_areas(Belt.under))):
            selvages = on_areas(lambda image: any(has_selvage(image, side) for side in edges))
            if np.mean(selvages) < params.FRAMING_AGREEMENT:
                return replace(framing, part="strip", belt=belt)
        if edges:
            return replace(framing, part="web", edges=edges)
    if part == "web":
        raise ValueError("no plain backdrop was found beside a web; use a crop or a mask")

    return _with_part_finder(framing, foregrounds, on_previews, on_areas, required=part == "find")


def _with_part_finder(
    framing: Framing,
    foregrounds: list[Foreground | None],
    on_previews: _OnEach,
    on_areas: _OnEach,
    required: bool,
) -> Framing:
    """Make the framing look for a part, if that is `required` or if most previews show one."""
    visible = [shape for shape in foregrounds if shape]
    parts = [shape for shape in visible if not shape.is_highlight]
    most = max(params.FRAMING_AGREEMENT * len(foregrounds), 1)
    if len(parts) < len(visible) / 2:  # only a highlight stands out, and not the whole part
        faint = [mask for mask in on_areas(find_faint_part) if mask is not None]
        if len(faint) >= most and _is_whole(faint, visible):
            return replace(framing, part="faint")
        if required:
            raise ValueError(
                "only a highlight stands out from the background, and not the whole part; use a "
                "mask, a crop, or part='frame' (--part frame)"
            )
    if not required and len(parts) < most:
        return framing
    stray = None if required else _stray_of_label(parts)

    def with_pieces(smallest: float) -> list[Foreground]:
        shapes = on_areas(lambda image: find_foreground(image, smallest))
        return [shape for shape in shapes if shape]

    if pieces := shared_pieces([shape.mask for shape in with_pieces(params.PIECE_MIN_PIXELS)]):
        parts = with_pieces(pieces[-1] / params.PIECE_AREA_RATIO)
    layout = Layout.shared_by(parts)
    if layout:  # Where the holes leave only thin bars, they are the texture.
        left = [1 - layout.compare(part)[0][part.region()].mean() for part in parts[:3]]
        layout = layout if np.median(left) >= params.LAYOUT_MIN_SURFACE else None
    framing = replace(framing, pieces=pieces, layout=layout)
    if stray is not None:
        frames = on_previews(lambda image: (image.pixels.shape[:2], framing.search_area(image).box))
        fixed = stray <= params.LABEL_MARGIN and len({shape for shape, _ in frames}) == 1
        return replace(
            framing, part="panel", mask=_without_edges(parts, *frames[0]) if fixed else None
        )
    convex = sum(not p.notches.any() for p in parts) >= params.FRAMING_AGREEMENT * len(parts)
    # A layout that has every piece holds their outlines already.
    held = layout and sum(not feature.is_hole for feature in layout.features) >= len(pieces)
    outline = None if held else Outline.shared_by([shape.large for shape in parts])
    framing = replace(framing, part="find", convex=convex, outline=outline)
    if layout:
        stretched = replace(framing, bits=16)  # the previews are stretched already
        levels = on_previews(lambda image: _steady_levels(stretched.surface(image.pixels).image))
        framing = replace(framing, levels=min(levels, default=framing.levels))
    return framing


def _steady_levels(surface: ColorImage) -> int:
    """Return how many levels of the pyramid have room enough between the holes of a surface."""
    squares = statistics_without_patterns(surface).squares
    return max(int(np.count_nonzero(squares >= params.LAYOUT_MIN_SQUARES)), 1)


def _is_whole(masks: Sequence[Array], highlights: Sequence[Foreground]) -> bool:
    """Return whether these masks are of one size, and much larger than the highlights."""
    areas = np.array([mask.mean() for mask in masks])
    alike = np.abs(areas / np.median(areas) - 1) < params.FAINT_MAX_AREA_CHANGE
    least = params.HIGHLIGHT_AREA_RATIO * np.median([shape.mask.mean() for shape in highlights])
    return bool(alike.mean() >= params.FRAMING_AGREEMENT and np.median(areas) > least)


def _stray_of_label(shapes: Sequence[Foreground]) -> float | None:
    """Return how far these shapes stray from one place, if they may be a label on a panel.

    A camera is aimed at what it inspects. So what is small and stays in its place may be a label
    or a screw, and then the plain surface around it must be inspected too.
    """
    centers = np.array([np.argwhere(shape.mask).mean(axis=0) for shape in shapes])
    offsets = np.linalg.norm(centers - np.median(centers, axis=0), axis=1)
    stray = float(np.quantile(offsets, params.FRAMING_AGREEMENT))
    share = np.median([shape.mask.mean() for shape in shapes])
    side = np.sqrt(share * shapes[0].mask.size)
    largest = params.FIXED_LABEL_MAX_AREA if offsets.max() <= 1 else params.LABEL_MAX_AREA
    return stray if share < largest and stray < params.LABEL_MAX_STRAY * side else None


def _without_edges(labels: Sequence[Foreground], shape: tuple[int, ...], box: Box) -> PackedMask:
    """Return the mask of a frame without the band in which the edges of most labels lie."""
    share = np.mean([label.solid for label in labels], axis=0)
    width = 2 * (int(np.median([label.blurred for label in labels])) + params.LABEL_MARGIN) + 1
    outer = ndimage.maximum_filter(share > 1 - params.FRAMING_AGREEMENT, width)
    inner = ndimage.minimum_filter(share >= params.FRAMING_AGREEMENT, width)
    mask = np.ones(shape, bool)
    mask[box] = upsample_nearest(inner | ~outer, labels[0].step, mask[box].shape)
    return PackedMask.of(mask)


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
