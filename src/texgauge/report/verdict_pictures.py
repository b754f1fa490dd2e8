"""Pictures of verdicts: heat maps over photographs, and the spread of the scores."""

import math
from collections.abc import Sequence
from dataclasses import replace

import matplotlib
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from scipy import ndimage

from texgauge.core.color import ColorImage, Crop, quantize
from texgauge.core.types import Array, Row
from texgauge.core.validation import as_array
from texgauge.inspection.verdict import REASONS, Verdict
from texgauge.report.page import PALETTE, figure_uri, image_uri, new_figure

#: A picture has about the area of this square, and at most the second length.
SIDE, _LONGEST = 420, 1400
_FAINTEST = 0.6  # heat shows from this share of the threshold, or of its peak if that is higher
_OUTLINE, _DEFECT = (0.34, 0.71, 0.91), (0.2, 1.0, 0.6)
_SHADE = (0.03, 0.08, 0.17)
#: So many defects of an image are numbered and listed.
LISTED = 8


def photograph_uri(pixels: ArrayLike) -> str:
    """A photograph at its own brightness, which a thumbnail of gray would stretch."""
    return image_uri(_shrunk_photograph(pixels), _LONGEST, "jpeg")


def outlined(pixels: ArrayLike, marked: Array, side: int = SIDE) -> Image.Image:
    """The photograph with an outline around what is marked. A small one is enlarged to `side`."""
    small = _shrunk_photograph(pixels)
    zoom = max(side // max(small.shape[:2]), 1)
    picture = small.repeat(zoom, axis=0).repeat(zoom, axis=1)
    mask = (
        _blocks(marked, _block(marked)).any(axis=(1, 3)).repeat(zoom, axis=0).repeat(zoom, axis=1)
    )
    for reach, color in ((3, (0, 0, 0)), (2, _DEFECT)):
        ring = ndimage.binary_dilation(mask, iterations=reach) & ~mask
        picture[ring] = color
    return Image.fromarray(quantize(picture))


def outlines_uri(pixels: ArrayLike, verdict: Verdict) -> str:
    """The photograph with each defect outlined, and numbered from the worst."""
    canvas = outlined(pixels, verdict.mask)
    scale = canvas.width / verdict.mask.shape[1]
    pen = ImageDraw.Draw(canvas)
    for number, defect in enumerate(
        verdict.defects[:LISTED] if len(verdict.defects) > 1 else (), 1
    ):
        x, y = np.multiply([defect.box.x + defect.box.width, defect.box.y], scale) + np.array(
            [4, -16]
        )
        place = min(x, canvas.width - 20), min(max(y, 0), canvas.height - 20)
        pen.text(place, str(number), "white", font_size=16, stroke_width=2, stroke_fill="black")
    return image_uri(np.asarray(canvas), _LONGEST, "jpeg")


def close_up_uri(pixels: ArrayLike, verdict: Verdict) -> str | None:
    """The worst defect with its outline, if the whole photograph is too large to show it."""
    if not verdict.defects or _block(verdict.mask) < 3:
        return None
    x, y, width, height = verdict.defects[0].box
    reach = max(width, height, SIDE // 4)
    box = tuple(slice(max(at - reach, 0), at + reach) for at in (y + height // 2, x + width // 2))
    return outlines_uri(as_array(pixels)[box], replace(verdict, mask=verdict.mask[box], defects=()))


def region_uri(pixels: ArrayLike, region: Array) -> str:
    """The photograph, with all that is not inspected dimmed and outlined."""
    return image_uri(_dimmed(pixels, region), _LONGEST, "jpeg")


def heat_uri(pixels: ArrayLike, verdict: Verdict) -> str:
    """The heat map over the photograph, with all that was not inspected dimmed and outlined."""
    picture = _dimmed(pixels, verdict.region)
    heat = _blocks(verdict.heatmap, _block(verdict.heatmap)).max(axis=(1, 3))
    strength = (heat / max(heat.max(), verdict.threshold) - _FAINTEST) / (1 - _FAINTEST)
    strength = strength.clip(0, 1)
    colors = matplotlib.colormaps["autumn_r"](strength)[..., :3]
    opacity = 0.7 * np.sqrt(strength)[..., None]
    return image_uri(picture + opacity * (colors - picture), _LONGEST, "jpeg")


def scores_uri(rows: Sequence[Row]) -> str:
    """Every score in the order of the files, in which a drift or a bad batch shows."""
    figure = new_figure(9, 2.8)
    axes = figure.subplots()
    ratios = np.array([row["score"] / row["threshold"] for row in rows]).clip(0.1, 100)
    reasons = np.array([row["reason"] or "passed" for row in rows])
    for reason, color in zip(
        (*REASONS, "passed"), (*PALETTE[:6], "#000000", "#8a949c"), strict=True
    ):
        if len(at := np.flatnonzero(reasons == reason)):
            size = 16 if len(rows) < 1000 else 4
            axes.scatter(at + 1, ratios[at], size, color, label=reason, linewidths=0)
    axes.axhline(1, color="#1c2329", linewidth=0.8)
    axes.set(yscale="log", xlabel="Image", ylabel="Score / threshold")
    ticks = [t for t in (0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 100) if t <= 1.5 * max(ratios.max(), 1)]
    axes.set_yticks(ticks := [t for t in ticks if t >= ratios.min() / 2 or t == 1], map(str, ticks))
    axes.tick_params(which="minor", left=False, labelleft=False)
    axes.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right upper", frameon=False)
    return figure_uri(figure)


def _dimmed(pixels: ArrayLike, region: Array) -> Array:
    picture, inside = _shrunk_photograph(pixels), _blocks(region, _block(region)).any(axis=(1, 3))
    picture[~inside] = 0.3 * picture[~inside] + _SHADE
    picture[ndimage.binary_dilation(inside, iterations=-(-len(picture) // 200)) & ~inside] = (
        _OUTLINE
    )
    return picture


def _block(image: Array) -> int:
    rows, cols = image.shape[:2]
    return min(
        math.ceil(max(math.sqrt(rows * cols) / SIDE, max(rows, cols) / _LONGEST)), rows, cols
    )


def _blocks(image: Array, block: int) -> Array:
    rows, cols = (side // block for side in image.shape[:2])
    return image[: rows * block, : cols * block].reshape(rows, block, cols, block, *image.shape[2:])


def _shrunk_photograph(pixels: ArrayLike) -> Array:
    image = ColorImage(pixels)
    block = _block(image.pixels)
    rows, cols = (side // block * block for side in image.pixels.shape[:2])
    offsets = range(0, block, -(-block // 4))  # a few pixels of each block keep it from aliasing
    parts = (Crop(image, np.s_[y:rows:block, x:cols:block]) for y in offsets for x in offsets)
    return np.asarray(np.nan_to_num(np.mean([part.srgb() for part in parts], axis=0)).clip(0, 1))
