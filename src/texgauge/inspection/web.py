"""Find the body of a web, such as cloth or foil, that runs through the frame beside a backdrop.

The body is what the middle of the frame shows. From an edge of the frame inward come the backdrop,
which is plainly unlike it, and then maybe a selvage, which differs from the body next to it.

The image is turned so that the edge is on the left. It is then cut into *blocks* of rows, and each
block into narrow *cells*, of which only the mean color and the grain are looked at.
"""

from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np
from scipy import ndimage

from texgauge.core.color import ColorImage, Crop
from texgauge.core.types import Array
from texgauge.inspection import parameters as params

Side = Literal["left", "right", "top", "bottom"]
SIDES: tuple[Side, ...] = get_args(Side)

_MAX_BLOCKS, _MAX_CELLS = 32, 512
#: This many rows of each block are looked at.
_ROWS = 16
#: An image with a shorter side than this is all body.
_MIN_SIDE = 32
#: The median absolute deviation of a normal variable times this is its standard deviation.
_MAD_TO_STD = 1.48


def sides_with_backdrop(image: ColorImage) -> set[Side]:
    """Return the sides where a plain backdrop lies along the whole edge of the frame."""
    if min(image.pixels.shape[:2]) < _MIN_SIDE:
        return set()
    return {side for side in SIDES if _has_backdrop(_cells(image, side)[0])}


def _has_backdrop(cells: Array) -> bool:
    widths, count = _backdrop_widths(cells), cells.shape[1]
    if widths.min() < params.MIN_BACKDROP_WIDTH * count or widths.max() >= 0.4 * count:
        return False
    backdrop = cells[:, : widths.min(), :3].reshape(-1, 3)
    unevenness = np.median(np.abs(backdrop - np.median(backdrop, axis=0)))
    # Light that falls off toward the side is as unlike the middle, but has no sharp edge.
    steps = np.abs(cells[:, 3:] - cells[:, :-3]) / [*[params.WEB_SHADING] * 3, params.WEB_GRAIN]
    sharpest = np.median(steps[:, : widths.max() + 1].max(axis=(1, 2)))
    return bool(unevenness < params.WEB_SHADING / 4 and sharpest > 2 / 3)


def has_selvage(image: ColorImage, side: Side) -> bool:
    """Return whether more than a blurred edge lies between the backdrop and the body."""
    cells, _ = _cells(image, side)
    starts = _backdrop_widths(cells)
    return bool(np.median(_selvage_ends(cells, starts) - starts) > params.SELVAGE_MARGIN)


def shared_edges(samples: Sequence[set[Side]]) -> tuple[Side, ...]:
    """Return the sides where most samples have a backdrop, if those are the edges of a web.

    A web has its edges on one axis. With edges on both, it is a part that fills most of the frame.
    """
    if not samples:
        return ()
    shares = {side: np.mean([side in sides for sides in samples]) for side in SIDES}
    for axis, other_axis in ((SIDES[:2], SIDES[2:]), (SIDES[2:], SIDES[:2])):
        edges = tuple(side for side in axis if shares[side] >= params.FRAMING_AGREEMENT)
        if edges and max(shares[side] for side in other_axis) < 1 - params.FRAMING_AGREEMENT:
            return edges
    return ()


def find_web(image: ColorImage, sides: Sequence[Side]) -> Array:
    """Return the mask of the body. Its edges may wander, from image to image and within one."""
    body = np.ones(image.pixels.shape[:2], bool)
    if min(body.shape) < _MIN_SIDE:
        return body
    for side in sides:
        cells, cell_width = _cells(image, side)
        ends = _selvage_ends(cells, _backdrop_widths(cells)) + params.SELVAGE_MARGIN
        # A block takes the innermost edge of its neighbors, since the edge may cross it aslant.
        edges = ndimage.maximum_filter1d(ends, 3) * cell_width
        turned = _turn(body, side)
        starts = np.interp(
            (np.arange(len(turned)) + 0.5) * len(edges) / len(turned),
            np.arange(len(edges)) + 0.5,
            edges,
        )
        turned[:, : edges.max()] &= np.arange(min(edges.max(), turned.shape[1])) >= starts[:, None]
    return body


def _turn(pixels: Array, side: Side) -> Array:
    """Return a view that has `side` on the left."""
    across = pixels if side in ("left", "right") else pixels.swapaxes(0, 1)
    return across if side in ("left", "top") else across[:, ::-1]


def _cells(image: ColorImage, side: Side) -> tuple[Array, int]:
    """Return the mean sRGB and the log grain as ``(blocks, cells, 4)``, and the width of a cell."""
    pixels = _turn(image.pixels, side)
    width = max(-(-pixels.shape[1] // _MAX_CELLS), 2)
    blocks, count = min(len(pixels) // _ROWS, _MAX_BLOCKS), pixels.shape[1] // width
    rows = np.linspace(0, len(pixels) - 1, blocks * _ROWS).round().astype(int)
    sampled = Crop(image, (slice(None), slice(None)))
    sampled.pixels = pixels[rows, : count * width]
    if image.inside is not None:
        sampled.inside = _turn(image.inside, side)[rows, : count * width]
    values = sampled.srgb().reshape(blocks, _ROWS, count, width, 3)
    grain = np.abs(np.diff(values[..., 1], axis=1)).mean(axis=1).mean(axis=2)
    cells = np.dstack([values.mean(axis=1).mean(axis=2), np.log(grain + 0.002)])
    known = ~np.isnan(cells[..., 3])
    if not known.all():  # what is outside the region, such as a gray card, is no backdrop
        cells[~known] = np.median(cells[known], axis=0) if known.any() else 0
    return cells, width


def _backdrop_widths(cells: Array) -> Array:
    """Return for each block how many cells from the edge are backdrop."""
    count = cells.shape[1]
    shift = cells - np.median(cells[:, int(0.4 * count) : int(0.6 * count) + 1], axis=(0, 1))
    other_color = np.abs(shift[..., :3]).max(axis=2) > params.WEB_SHADING
    plainer = shift[..., 3] < -params.WEB_GRAIN
    # The median of neighbors keeps a hole or a stain at the edge from passing for backdrop.
    return _median_of_five(_leading_run((other_color | plainer)[:, : count // 2], 1))


def _selvage_ends(cells: Array, starts: Array) -> Array:
    """Return for each block where the cells from `starts` on cease to differ from the body."""
    widest = max(int(params.MAX_SELVAGE_WIDTH * cells.shape[1]), 2)
    places = np.minimum(starts[:, None] + np.arange(3 * widest), cells.shape[1] - 1)
    blocks = np.take_along_axis(cells, places[..., None], axis=1)
    # The median of all blocks shows a faint selvage. Each block's own profile shows the selvage
    # where the backdrop's edge is vague.
    profiles = np.concatenate([np.median(blocks, axis=0)[None], blocks])
    shift = np.abs(profiles - np.median(profiles[:, widest:], axis=1, keepdims=True))
    std = _MAD_TO_STD * np.median(shift[:, widest:], axis=1, keepdims=True)
    unlike = shift[:, :widest] > params.SELVAGE_Z * np.maximum(std, params.WEB_MIN_STD)
    widths = _leading_run(unlike.any(axis=2), 2)
    return np.asarray(np.maximum(starts + widths[0], _median_of_five(starts + widths[1:])))


def _leading_run(flags: Array, gaps: int) -> Array:
    """Return the length of the leading run of each row. Each member pays for this many gaps."""
    gains = np.cumsum(np.where(flags, gaps, -1), axis=-1)
    return np.asarray(np.where(gains.max(axis=-1) > 0, gains.argmax(axis=-1) + 1, 0))


def _median_of_five(values: Array) -> Array:
    # On short vectors, ndimage.median_filter writes past the end in some releases of SciPy.
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(values, 2, "reflect"), 5)
    return np.sort(windows)[:, 2]
