"""Find a board or a strip with straight edges, which runs through the frame on a plain belt.

Its edges and ends are straight lines that are fitted robustly. So dirt on the belt stays outside,
while a chip or a dark knot at the edge stays inside, where the detectors see it.

The image is turned so that the strip runs from top to bottom.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from scipy import ndimage

from texgauge.core.color import ColorImage, Crop
from texgauge.core.types import Array
from texgauge.inspection import parameters as params

#: A line is fitted to at most this many points.
_LINE_POINTS = 48
#: No strip is sought in an image with a shorter side than this.
_MIN_SIDE = 32


class Belt(NamedTuple):
    """The belt under the samples."""

    #: The axis of the image along which the strips run.
    axis: int
    #: Its sRGB.
    color: tuple[float, ...]
    #: A pixel whose sRGB is nearer to that than this is belt.
    limit: float
    #: This many pixels along the edges of good strips are blurred or ragged.
    margin: float

    @classmethod
    def under(cls, image: ColorImage) -> Self | None:
        """Return the belt, if it lies on both sides of a strip with sharp and straight edges."""
        if min(image.pixels.shape[:2]) < _MIN_SIDE:
            return None
        for axis in (0, 1):
            colors, step = _colors(image, axis)
            rims = colors[:, [0, 1, -2, -1]].reshape(-1, 3)
            if np.isnan(rims).all():
                continue
            color = np.nanmedian(rims, axis=0)
            distance = _distance(colors, color)
            noise = float(np.quantile(distance[:, [0, 1, -2, -1]], params.MIN_BACKGROUND_SHARE))
            contrast = float(np.quantile(distance.mean(axis=0), 0.9))
            limit = params.STRIP_LIMIT_SHARE * contrast
            if limit <= max(params.STRIP_MIN_NOISES * noise, params.STRIP_MIN_LIMIT):
                continue
            body = distance > limit
            blur = _raggedness(body, distance > params.STRIP_SHARP_FACTOR * limit)
            if blur <= max(params.STRIP_MAX_RAGGEDNESS * body.shape[1], 2):
                return cls(axis, tuple(color.tolist()), limit, (blur + params.STRIP_MARGIN) * step)
        return None

    @classmethod
    def shared_by(cls, belts: Sequence[Self | None]) -> Self | None:
        """Return the belt that most samples show, if there is one."""
        for axis in (0, 1):
            alike = [belt[1:] for belt in belts if belt and belt.axis == axis]
            if len(alike) >= max(params.FRAMING_AGREEMENT * len(belts), 1):
                color, limit, margin = (np.median(v, axis=0) for v in zip(*alike, strict=True))
                return cls(axis, tuple(color.tolist()), float(limit), float(margin))
        return None

    def find_strip(self, image: ColorImage) -> Array | None:
        """Return the mask of the strip, without its margin; None if the belt is empty."""
        colors, step = _colors(image, self.axis)
        body = _without_specks(_distance(colors, np.array(self.color)) > self.limit)
        strip: Array = np.zeros(image.pixels.shape[:2], bool)
        turned = strip.T if self.axis else strip
        rows, cols = ((np.arange(n) - step // 2) / step for n in turned.shape)
        margin = self.margin / step
        for start, stop in _boards(body):
            board = np.zeros_like(body)
            board[start:stop] = body[start:stop]
            left, right = (np.polyval(line, rows)[:, None] for line in _edges(board, margin))
            top, bottom = (np.polyval(line, cols) for line in _edges(board.T, margin))
            inside = (cols >= left) & (cols <= right)
            if top.max() > rows[0] or bottom.min() < rows[-1]:
                inside &= (rows[:, None] >= top) & (rows[:, None] <= bottom)
            turned |= inside
        return strip if strip.any() else None

    def width_of(self, inside: Array) -> float:
        """Return the width of a strip that was found, in pixels."""
        return float(np.count_nonzero(inside, axis=1 - self.axis).max())


def _colors(image: ColorImage, axis: int) -> tuple[Array, int]:
    """Return the turned sRGB of every `step`-th pixel, and that step."""
    shape = image.pixels.shape[:2]
    step = max(min(-(-max(shape) // params.PART_SEARCH_SIDE), min(shape) // _MIN_SIDE), 1)
    colors = Crop(image, (slice(step // 2, None, step),) * 2).srgb()
    return colors.swapaxes(0, axis), step


def _distance(colors: Array, color: Array) -> Array:
    """Return the largest difference in any channel, or 0 outside the region."""
    red, green, blue = (np.abs(colors[..., k] - float(color[k])) for k in range(3))
    return np.asarray(np.fmax(np.maximum(np.maximum(red, green), blue), 0))


def _without_specks(body: Array) -> Array:
    """Keep only the pieces that have a fair share of the area of the largest, and of the frame."""
    labels, count = ndimage.label(body)
    if count == 1 and np.count_nonzero(body) >= params.PART_MIN_AREA * body.size:
        return body
    areas = np.bincount(labels.ravel())
    areas[0] = 0
    least = max(params.STRIP_MIN_PIECE * areas.max(), params.PART_MIN_AREA * body.size)
    return np.asarray((areas >= least)[labels]) if count else body


def _boards(body: Array) -> list[tuple[int, int]]:
    """Return the first row of each board and the row after it. A narrow gap is a crack in one."""
    widths = np.count_nonzero(body, axis=1)
    rows = np.flatnonzero(widths)
    gaps = np.flatnonzero(np.diff(rows) > params.STRIP_MIN_GAP * widths.max() + 1)
    return [(run[0], run[-1] + 1) for run in np.split(rows, gaps + 1) if len(run)]


def _edges(body: Array, margin: float) -> tuple[Array, Array]:
    """Return the lines where the rows begin and end, moved inward by `margin`.

    A line is the slope and the offset of its column against the row. Where the body reaches the
    edge of the frame, there is no margin.
    """
    rows, last = np.flatnonzero(body.any(axis=1)), body.shape[1] - 1
    lines = []
    for side in (body, body[:, ::-1]):
        starts = side.argmax(axis=1)[rows]
        lines.append(_fit_line(rows, starts) + np.array([0, margin if _middle(starts) else -1]))
    return lines[0], np.array([0, last]) - lines[1]


def _fit_line(x: Array, y: Array) -> Array:
    """Return the slope and offset by Siegel's repeated medians, which ignore up to half the points.

    Whole pixels make most slopes of a steep line 0, so the points near it are then fitted again.
    """
    if np.ptp(y) == 0:
        return np.array([0.0, y[0]])
    chosen = slice(None, None, -(-len(x) // _LINE_POINTS))
    run, rise = (values[chosen] - values[chosen, None] for values in (x, y))
    slope = _middle(_middle((rise[run != 0] / run[run != 0]).reshape(len(run), -1)))
    offset = _middle(y - slope * x)
    near = np.abs(y - slope * x - offset) <= 1.5
    if np.count_nonzero(near) < 3:
        return np.array([slope, offset])
    return np.polyfit(x[near], y[near], 1)


def _middle(values: Array) -> Array:
    """Return the upper median along the last axis. On few values it is quicker than NumPy's."""
    return np.sort(values)[..., values.shape[-1] // 2]


def _raggedness(body: Array, core: Array) -> float:
    """Return how far within the straight edges of a body its `core` begins, in nearly all rows.

    It is infinite unless the body runs through the frame and has belt on both sides.
    """
    body = _without_specks(body)
    if body.any(axis=1).mean() < params.STRIP_MIN_LENGTH or not (body[0] | body[-1]).any():
        return np.inf
    rows, depths = np.flatnonzero(body.any(axis=1)), []
    for side in (slice(None), slice(None, None, -1)):
        starts = body[rows, side].argmax(axis=1)
        if np.median(starts) < 2:
            return np.inf
        edge = np.polyval(_fit_line(rows, starts), rows)
        depths.append(np.quantile(np.abs((body & core)[rows, side].argmax(axis=1) - edge), 0.8))
    return float(max(depths))
