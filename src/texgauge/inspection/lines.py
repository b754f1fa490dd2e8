"""Follow a crack or a scratch to its ends, where single pixels no longer show it.

This is tracking with a matched filter. From each end, a fan of short segments is tried. The mean
along a segment, less that of its flanks, shows a line that is lost in the noise of each pixel.
"""

import math

import numpy as np

from texgauge.core.types import Array
from texgauge.inspection import parameters as params
from texgauge.inspection.scene import Scene

#: The flanks of a line lie this many pixels from its middle, on the level where it is followed.
_FLANK = 2
_ALONG = np.arange(1.0, params.FOLLOW_STEP + 1)
#: A segment may start up to two pixels aside, and turn by up to three over its length.
_ASIDE = np.arange(-2.0 - _FLANK, 3 + _FLANK)
_SLOPES = np.arange(-3, 4) / params.FOLLOW_STEP
#: Two directions are the same if their cosine is above this: a pixel and a half apart in a step.
_SAME_DIRECTION = math.cos(1.5 / params.FOLLOW_STEP)
#: The median absolute value of a normal variable is this many deviations.
_MEDIAN_ABSOLUTE = 0.6745


def continuation(scene: Scene, places: Array, shift: Array) -> Array:
    """Return the pixels that continue a defect past its ends; there are none unless it is long.

    Its pixels are the rows of `places`, and they differ from the surface by `shift` in CIELAB.
    """
    along = places @ extents(places)[2][:, 1]
    length, delta_e = np.ptp(along) + 1, float(np.linalg.norm(shift))
    width = len(places) / length
    paths = [places[:0]]
    if length < params.FOLLOW_ASPECT * width or not delta_e:
        return paths[0]
    color = (shift / delta_e).astype(np.float32)
    # A wide crack may go on as it is, or as a hairline.
    level = min(max(round(math.log2(width / _FLANK)), 0), len(scene.pyramid) - 1)
    for tip in places[[along.argmin(), along.argmax()]]:
        reach = max(2 * params.FOLLOW_STEP, params.LINE_ASPECT * width)
        end = places[np.hypot(*(places - tip).T) <= reach]
        middle, heading = end.mean(axis=0), extents(end)[2][:, 1]
        heading = heading * math.copysign(1, (tip - middle) @ heading)
        beyond = tip + params.FOLLOW_STEP * heading
        if ((beyond < 0) | (beyond >= scene.shape)).any():
            continue
        for step in {1, 1 << level}:
            lab = scene.pyramid[step.bit_length() - 1]
            floor = params.FOLLOW_FADING[step > 1] * delta_e
            path = _track(lab, color, (middle + 0.5) / step - 0.5, heading, floor)
            if len(path) >= (tip - middle) @ heading / step + params.FOLLOW_STEP:
                square = np.indices((step, step)).reshape(2, -1).T
                paths.append((step * path[:, None] + square).reshape(-1, 2))
    return np.concatenate(paths)


def extents(places: Array) -> tuple[float, float, Array]:
    """Return the width, length and axes of the rectangle with the moments of these pixels."""
    # The sums over each coordinate are several times as fast when it is contiguous.
    centered = places.T.astype(float, order="C")
    centered -= centered.mean(axis=1, keepdims=True)
    # A uniform distribution of width w has the variance w² / 12.
    variances, axes = np.linalg.eigh(centered @ centered.T / len(places) + np.eye(2) / 12)
    width, length = np.sqrt(12 * variances)
    return width, length, axes


def _track(lab: Array, color: Array, place: Array, heading: Array, floor: float) -> Array:
    """Return the pixels of a line of this color, from a place on it to its end.

    The end is where the cumulative sum of its contrast, less the least that counts, is highest.
    So a gap is bridged only if enough of the line lies beyond it. No contrast below `floor` counts.
    """
    least, measured_along = floor, np.zeros(2)
    paths, gains, misses = [np.zeros((0, 2))], [np.zeros(1)], 0
    for _ in range(2 * sum(lab.shape) // params.FOLLOW_STEP):
        normal = np.array([-heading[1], heading[0]])
        aside = _ASIDE[:, None] + _SLOPES[:, None, None] * _ALONG
        fan = place + _ALONG[:, None] * heading + aside[..., None] * normal
        values = _values(lab, color, fan)
        middle = values[:, _FLANK:-_FLANK]
        sides = middle - [values[:, : -2 * _FLANK], values[:, 2 * _FLANK :]]
        sides[np.isnan(sides)] = 0
        # An edge differs from only one of its flanks, so the weaker of the two counts.
        contrasts = sides.mean(axis=-1).min(axis=0)
        slope, start = divmod(int(contrasts.argmax()), contrasts.shape[1])
        direction = heading + _SLOPES[slope] * normal
        direction /= np.linalg.norm(direction)
        # A grain or a weave has lines of its own, so the noise is measured again after a turn.
        if contrasts.max() > floor and direction @ measured_along < _SAME_DIRECTION:
            least = max(floor, params.FOLLOW_Z * _noise(lab, color, place, direction))
            measured_along = direction
        if contrasts.max() > least:
            misses = 0
        else:
            misses, slope, start = misses + 1, len(_SLOPES) // 2, contrasts.shape[1] // 2
            if misses > params.FOLLOW_MAX_MISSES:
                break
        paths.append(fan[slope, start + _FLANK])
        weaker = sides[:, slope, start].sum(axis=1).argmin()
        gains.append(sides[weaker, slope, start] - least)
        place, heading = paths[-1][-1], heading + _SLOPES[slope] / 2 * normal
        heading /= np.linalg.norm(heading)
    path = np.concatenate(paths)[: np.concatenate(gains).cumsum().argmax()]
    return np.asarray(np.rint(path[~np.isnan(_values(lab, color, path))]), int)


def _noise(lab: Array, color: Array, place: Array, heading: Array) -> float:
    """Return the deviation of the contrast of parallel segments nearby, which includes a grain."""
    normal = np.array([-heading[1], heading[0]])
    along, aside = (np.arange(-2 * params.FOLLOW_STEP, 2 * params.FOLLOW_STEP),) * 2
    values = _values(lab, color, place + along[:, None] * heading + aside[:, None, None] * normal)
    means = values.reshape(len(aside), -1, params.FOLLOW_STEP).mean(axis=-1)
    contrasts = means[_FLANK:-_FLANK] - (means[: -2 * _FLANK] + means[2 * _FLANK :]) / 2
    known = np.abs(contrasts[~np.isnan(contrasts)])
    spread = float(np.median(known)) / _MEDIAN_ABSOLUTE if len(known) else 0
    return math.sqrt(spread**2 + params.TRACE_ROUNDING_VARIANCE)


def _values(lab: Array, color: Array, places: Array) -> Array:
    """Return how much of a color the pixels nearest to some places have; NaN off the surface."""
    rows, cols = np.rint(places[..., 0]).astype(int), np.rint(places[..., 1]).astype(int)
    inside = (rows >= 0) & (rows < lab.shape[1]) & (cols >= 0) & (cols < lab.shape[2])
    values = color @ lab[:, (rows * inside).ravel(), (cols * inside).ravel()]
    return np.where(inside, values.reshape(rows.shape), np.nan)
