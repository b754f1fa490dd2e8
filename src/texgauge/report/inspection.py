"""Pictures of verdicts: heat maps over photographs, and the spread of the scores.

The page of a check: the worst first, with heat maps over the photographs.

The page of a reference: what it promises, and what it inspects on some of its samples.
"""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import matplotlib
import numpy as np
from numpy.typing import ArrayLike
from PIL import Image, ImageDraw
from scipy import ndimage

from texgauge.core.color import ColorImage, Crop, quantize
from texgauge.core.types import Array, Row
from texgauge.core.validation import as_array
from texgauge.inspection.job import CheckJob
from texgauge.inspection.photos import Photo
from texgauge.inspection.reference import Reference
from texgauge.inspection.samples import GoodImage, spread
from texgauge.inspection.verdict import REASONS, UNUSABLE, Verdict
from texgauge.io.discovery import Entry, mask_of
from texgauge.io.loader import Page
from texgauge.report.page import PALETTE, figure_uri, image_uri, new_figure, render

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


def outlines_uri(pixels: ArrayLike, verdict: Verdict) -> str:
    """The photograph with each defect outlined, and numbered from the worst."""
    small = _shrunk_photograph(pixels)
    zoom, block = max(SIDE // max(small.shape[:2]), 1), _block(verdict.mask)
    picture = small.repeat(zoom, axis=0).repeat(zoom, axis=1)
    mask = _blocks(verdict.mask, block).any(axis=(1, 3)).repeat(zoom, axis=0).repeat(zoom, axis=1)
    for reach, color in ((3, (0, 0, 0)), (2, _DEFECT)):
        ring = ndimage.binary_dilation(mask, iterations=reach) & ~mask
        picture[ring] = color
    canvas = Image.fromarray(quantize(picture))
    pen = ImageDraw.Draw(canvas)
    for number, defect in enumerate(
        verdict.defects[:LISTED] if len(verdict.defects) > 1 else (), 1
    ):
        x, y = np.multiply(
            [defect.box.x + defect.box.width, defect.box.y], zoom / block
        ) + np.array([4, -16])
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


#: The most images that get pictures: failed ones, of each reason without a heat map, and passed.
_FAILED, _UNMAPPED, _PASSED = 60, 4, 6
_TABLE = 1000


def check_report(
    job: CheckJob,
    name: str,
    checked: Sequence[tuple[Entry, Row]],
    rates: Sequence[Row] = (),
) -> str:
    """`name` is the reference's, and `rates` come from `detection_rates`. Files are read anew."""
    rows, entries = [row for _, row in checked], {entry.table_name: entry for entry, _ in checked}
    worst = sorted(rows, key=lambda row: -row["score"])
    room = Counter({"failed": _FAILED, "unusable": _UNMAPPED, "passed": _PASSED})
    cards: dict[bool, list[Row]] = {False: [], True: []}
    for row in worst:
        kind = (
            "passed" if row["passed"] else "unusable" if row["reason"] == "unusable" else "failed"
        )
        if room[kind]:
            room[kind] -= 1
            cards[row["passed"]].append(_line(row) | _shown(job, entries[row["file"]], row["page"]))
    lines = [_line(row) for row in worst]
    allowance = job.tolerances.allowance(job.reference.unit)
    return render(
        "inspection.html",
        name=name,
        reference=job.reference,
        region="each image's own mask" if job.mask or job.masks else job.reference.framing,
        tolerances=[*filter(None, [*job.tolerances.words().values(), allowance])],
        share=None if job.mask or job.masks else job.reference.inspected,
        total=len(rows),
        reasons=Counter(row["reason"] for row in worst if row["reason"]),
        failed=cards[False],
        passed=cards[True],
        scores=scores_uri(rows),
        rates=[_rate(row) for row in rates],
        table=lines[:_TABLE],
        rest=["\t".join(line.values()) for line in lines[_TABLE:]],
    )


def _line(row: Row) -> Row:
    ratio = row["score"] / row["threshold"]
    return {
        "file": row["file"] + (f", page {row['page']}" if row["pages"] > 1 else ""),
        "verdict": row["reason"] or "passed",
        "score / threshold": "–" if ratio > UNUSABLE / 2 else f"{ratio:,.{2 * (ratio < 10)}f}",
        "why": row["message"] or "",
    }


def _rate(row: Row) -> Row:
    return {
        "samples": row["samples"],
        "images": row["images"],
        "failed": row["failed"],
        "rate": f"{row['rate']:.1%}",
        "90 % interval": f"{row['low']:.1%} to {row['high']:.1%}",
        "AUROC": None if row["auroc"] is None else f"{row['auroc']:.3f}",
    }


def _shown(job: CheckJob, entry: Entry, page: int) -> Row:
    """A card's pictures, and its defects in words."""
    pictures, defects, wide = {}, [], False
    with suppress(OSError, ValueError):  # its row names the cause
        photo = Photo.of_page(Page.of(entry.path, page), mask_of(entry))
        verdict = job.reference.check_photo(photo, job.tolerances)
        if not verdict.region.any():
            pictures["Photograph"] = photograph_uri(photo.pixels)
        else:
            pixels = job.reference.framing.stretch_bits(photo.pixels)
            pictures["Photograph"] = outlines_uri(pixels, verdict)
            pictures["Heat map"] = heat_uri(pixels, verdict)
            if close_up := close_up_uri(pixels, verdict):
                pictures["Close-up"] = close_up
            wide = verdict.mask.shape[1] > 3 * len(verdict.mask)
        # The message names the only defect of a part that fails by it.
        if len(verdict.defects) > (verdict.reason == "local"):
            defects = [str(defect) for defect in verdict.defects[:LISTED]]
    return {"pictures": pictures, "defects": defects, "wide": wide}


_SHOWN = 12  # odd samples, and others


def learn_report(reference: Reference, items: Sequence[GoodImage]) -> str:
    """Files are read anew; of a stack, the first page is shown."""
    odd = dict(reference.odd)
    unusual, usual = ([i for i in items if (i.name in odd) == flag] for flag in (True, False))
    cards = []
    for item in unusual[:_SHOWN] + spread(usual, _SHOWN):
        with suppress(OSError, ValueError):  # the summary names the cause
            photo = Photo.of_page(Page.of(item.image, 0), item.mask)
            surface = reference.framing.surface(photo.pixels, photo.mask)
            region = surface.region(np.shape(photo.pixels)[:2])
            uri = region_uri(reference.framing.stretch_bits(photo.pixels), region)
            cards.append(
                {"name": item.name, "uri": uri, "share": region.mean(), "odd": odd.get(item.name)}
            )
    return render("learning.html", reference=reference, cards=cards)
