"""Find the body of a web, such as cloth or foil, that runs through the frame beside a backdrop.

The body is what the middle of the frame shows. From an edge of the frame inward come the backdrop,
which is plainly unlike it, and then maybe a selvage, which differs from the body next to it.
"""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from texgauge.core.color import ColorImage, Crop
from texgauge.core.types import Array

SIDES = ("left", "right", "top", "bottom")

_CELLS, _BLOCKS, _LINES = 512, 32, 16  # at most: across the web, along it, and lines of a block
_SHADING = 0.1  # in sRGB: uneven light changes the body by less than this,
_PLAINER = np.log(2.5)  # and its grain by less than this factor
_WIDEST_SELVAGE = 0.05  # of the frame
_DEVIATIONS = 5.0
_STEADIEST = np.array([0.004, 0.004, 0.004, 0.03])  # of a cell's color, and of its log grain
_SPARE = 2  # cells that are left out beyond the selvage
_NARROWEST = 0.015  # of the frame; less is a rim, and no backdrop


def sides_with_backdrop(image: ColorImage) -> set[str]:
    """Those of `SIDES` where a plain backdrop lies along the whole edge of the frame."""
    found = set()
    for side in SIDES if min(image.pixels.shape[:2]) >= 32 else ():
        cells, _ = _cells(image, side)
        edges, count = _backdrop(cells), cells.shape[1]
        if _NARROWEST * count <= edges.min() and edges.max() < 0.4 * count:
            backdrop = cells[:, : edges.min(), :3].reshape(-1, 3)
            uneven = np.median(np.abs(backdrop - np.median(backdrop, axis=0)))
            # Light that falls off toward the side is as unlike the middle, but has no edge.
            steps = np.abs(cells[:, 3:] - cells[:, :-3]) / [_SHADING, _SHADING, _SHADING, _PLAINER]
            sharpest = np.median(steps[:, : edges.max() + 1].max(axis=(1, 2)))
            if uneven < _SHADING / 4 and sharpest > 2 / 3:
                found.add(side)
    return found


def find_web(image: ColorImage, sides: Sequence[str]) -> Array:
    """Where the body is. Its edges may wander, from image to image and within one."""
    body = np.ones(image.pixels.shape[:2], bool)
    for side in sides if min(body.shape) >= 32 else ():
        cells, width = _cells(image, side)
        edges = _backdrop(cells)
        # A block's edge is the innermost of those around it, since it may cross the block aslant.
        edges = ndimage.maximum_filter1d(_selvage(cells, edges) + _SPARE, 3) * width
        turned = _turned(body, side)
        starts = np.interp(
            (np.arange(len(turned)) + 0.5) * len(edges) / len(turned),
            np.arange(len(edges)) + 0.5,
            edges,
        )
        turned[:, : edges.max()] &= np.arange(min(edges.max(), turned.shape[1])) >= starts[:, None]
    return body


def _turned(pixels: Array, side: str) -> Array:
    """A view that has `side` on the left."""
    across = pixels if side in ("left", "right") else pixels.swapaxes(0, 1)
    return across if side in ("left", "top") else across[:, ::-1]


def _cells(image: ColorImage, side: str) -> tuple[Array, int]:
    """``(blocks, cells, 4)``: the mean sRGB and the log grain; and the width of a cell."""
    turned = Crop(image, (slice(None), slice(None)))
    pixels = _turned(image.pixels, side)
    width = max(-(-pixels.shape[1] // _CELLS), 2)
    blocks, count = min(len(pixels) // _LINES, _BLOCKS), pixels.shape[1] // width
    lines = np.linspace(0, len(pixels) - 1, blocks * _LINES).round().astype(int)
    turned.pixels = pixels[lines, : count * width]
    if image.inside is not None:
        turned.inside = _turned(image.inside, side)[lines, : count * width]
    values = turned.srgb().reshape(blocks, _LINES, count, width, 3)
    grain = np.abs(np.diff(values[..., 1], axis=1)).mean(axis=1).mean(axis=2)
    cells = np.dstack([values.mean(axis=1).mean(axis=2), np.log(grain + 0.002)])
    known = ~np.isnan(cells[..., 3])
    if not known.all():  # what is outside the region, such as a gray card, is no backdrop
        cells[~known] = np.median(cells[known], axis=0) if known.any() else 0
    return cells, width


def _backdrop(cells: Array) -> Array:
    """For each block, how many cells from the edge are backdrop."""
    count = cells.shape[1]
    away = cells - np.median(cells[:, int(0.4 * count) : int(0.6 * count) + 1], axis=(0, 1))
    unlike = (np.abs(away[..., :3]).max(axis=2) > _SHADING) | (away[..., 3] < -_PLAINER)
    # The median of neighbors keeps a hole or a stain at the edge from passing for backdrop.
    edges = _run(unlike[:, : count // 2], 1)
    return _median_of_five(edges)


def _selvage(cells: Array, edges: Array) -> Array:
    """For each block, where the cells after the backdrop cease to differ from the body beside."""
    widest = max(int(_WIDEST_SELVAGE * cells.shape[1]), 2)
    places = np.minimum(edges[:, None] + np.arange(3 * widest), cells.shape[1] - 1)
    blocks = np.take_along_axis(cells, places[..., None], axis=1)
    # All blocks together show a faint selvage, and each its own where the backdrop's edge is vague.
    profiles = np.concatenate([np.median(blocks, axis=0)[None], blocks])
    away = np.abs(profiles - np.median(profiles[:, widest:], axis=1, keepdims=True))
    deviation = np.maximum(1.48 * np.median(away[:, widest:], axis=1, keepdims=True), _STEADIEST)
    widths = _run((away[:, :widest] > _DEVIATIONS * deviation).any(axis=2), 2)
    own = _median_of_five(edges + widths[1:])
    return np.asarray(np.maximum(edges + widths[0], own))


def _run(unlike: Array, gaps: float) -> Array:
    """The length of the leading run along the last axis, which may have `gaps` for each member."""
    gains = np.cumsum(np.where(unlike, gaps, -1), axis=-1)
    return np.asarray(np.where(gains.max(axis=-1) > 0, gains.argmax(axis=-1) + 1, 0))


def _median_of_five(edges: Array) -> Array:
    # Not ndimage.median_filter: on short vectors, some releases of SciPy write past the end.
    around = np.lib.stride_tricks.sliding_window_view(np.pad(edges, 2, "reflect"), 5)
    return np.sort(around)[:, 2]
