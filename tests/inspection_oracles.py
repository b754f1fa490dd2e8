"""Plain, slow versions of inspection's loops, and the surfaces that its tests share."""

import math
from functools import cache

import numpy as np
from PIL import Image
from scipy import ndimage

import texgauge as tg
from texgauge.core.color import quantize


def responses(lab):
    """Each filter's response at each pixel of ``(3, rows, cols)``, from its definition."""
    rows, cols = lab.shape[1:]

    def shifted(plane, down, right):
        return np.pad(plane, 8, constant_values=np.nan)[8 + down :, 8 + right :][:rows, :cols]

    def box(plane, reach):
        steps = range(-reach, reach + 1)
        return np.mean([shifted(plane, y, x) for y in steps for x in steps], axis=0)

    def ring(plane):
        return np.array([shifted(plane, y, x) for y in (-2, 0, 2) for x in (-2, 0, 2) if y or x])

    def grain(plane):
        cross = [shifted(plane, *step) for step in ((0, 1), (0, -1), (1, 0), (-1, 0))]
        return box(abs(sum(cross) - 4 * plane), 4)

    light, a, b = lab.astype(float)
    around = box(light, 1)
    level = np.maximum(around, 0) + 5
    found = [
        (ring(light).min(axis=0) - light) / level,
        (light - ring(light).max(axis=0)) / level,
        grain(light) / level,
        (around < 95) * level / (grain(light) + 0.1),
        np.hypot(a - ring(a).mean(axis=0), b - ring(b).mean(axis=0)) / level,
        (grain(a) + grain(b)) / 2 / level,
    ]
    for y, x in ((0, 1), (-1, 1), (1, 0), (1, 1)):

        def line(reach, aside, y=y, x=x):
            steps = range(-reach, reach + 1)
            return np.mean([shifted(light, t * y + aside * x, t * x - aside * y) for t in steps], 0)

        bend = line(1, 1) + line(1, -1) - 2 * line(1, 0)
        found += [
            bend / level,
            -bend / level,
            (np.minimum(line(4, 2), line(4, -2)) - line(4, 0)) / level,
            (line(4, 0) - np.maximum(line(4, 2), line(4, -2))) / level,
            abs(line(4, 1) - line(4, -1)) / level,
        ]
    return np.array(found)


def strongest(lab, cell):
    found = responses(lab)
    tops = np.full((len(found), *(math.ceil(side / cell) for side in lab.shape[1:])), -1.0)
    for (number, row, col), value in np.ndenumerate(found):
        if not math.isnan(value):
            at = number, row // cell, col // cell
            tops[at] = max(tops[at], value, 0)
    counts = np.maximum((~np.isnan(found)).sum(axis=(1, 2)), 1)
    return tops, np.nansum(abs(found), axis=(1, 2)) / counts


def peaks(lab):
    """Each detector's peak for a rectangle without holes, of at most 2,048 pixels a side."""
    result = np.full((10, 26, 16), np.nan)

    def band(index, count):
        return sum(min(index + 0.5, count - index - 0.5) / count > end for end in (0.05, 0.1, 0.2))

    for level in range(10):
        tops, typical = strongest(lab, max(4 >> level, 1))
        pixels = tops[0].size * max(4 >> level, 1) ** 2
        tops[tops > 0] *= math.sqrt(math.log(10_000) / math.log(2 + pixels))
        for (number, row, col), top in np.ndenumerate(tops):
            if top >= 0:
                at = level, number, 4 * band(row, tops.shape[1]) + band(col, tops.shape[2])
                result[at] = np.fmax(result[at], math.log(1 + top / (typical[number] + 0.001)))
        rows, cols = (side // 2 for side in lab.shape[1:])
        if min(rows, cols) < 12:
            return result
        lab = lab[:, : 2 * rows, : 2 * cols].reshape(3, rows, 2, cols, 2).mean(axis=(2, 4))
    return result


def surface(seed, shape=64, shift=(0, 0, 0), contrast=1.0, hurst=0.5):
    """An 8-bit color fractal whose mean scatters by 0.2 in each channel."""
    rng = np.random.default_rng(seed)
    mean = rng.normal((50, 5, 10), 0.2) + shift
    covariance = np.diag([36, 9, 9]) * contrast**2
    return np.rint(255 * tg.color_fbm(shape, hurst, mean, covariance, rng=rng).clip(0, 1)).astype(
        "u1"
    )


@cache
def good(count=39, shape=64, first=0):
    return tuple(surface(seed, shape) for seed in range(first, first + count))


def pitted(image, y=30, x=20, side=5):
    """The image with a dark square, whose top left corner is given."""
    result = image.copy()
    result[y : y + side, x : x + side] = result[y : y + side, x : x + side] * 0.6
    return result


def framed(image, seed, background=205, noise=1.0, side=117):
    """The image somewhere on a plain background, and the mask of its place."""
    rng = np.random.default_rng([seed, 1])
    frame = np.rint(rng.normal(background, noise, (side, side, 3))).clip(0, 255).astype("u1")
    top, left = rng.integers(4, side - len(image) - 4, 2)
    place = np.zeros((side, side), bool)
    place[top : top + len(image), left : left + len(image)] = True
    frame[place] = image.reshape(-1, 3)
    return frame, place


def saved(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(path, **options)
    return path


def whitened_squares(planes, pattern, probes):
    """For the 4 × 4 patch around each 2 × 2 square, its squared length times each matrix."""
    rows, cols = planes.shape[1:]
    found = np.empty((1 + len(probes), rows // 2, cols // 2))
    for row, col in np.ndindex(found.shape[1:]):
        top, left = np.clip(2 * row - 1, 0, rows - 4), np.clip(2 * col - 1, 0, cols - 4)
        patch = planes[:, top : top + 4, left : left + 4].ravel().astype(float)
        found[:, row, col] = [np.sum((matrix @ patch) ** 2) for matrix in (pattern, *probes)]
    return found


def pooled_roots(squares, channels, cell):
    tops = np.full((len(channels), *(math.ceil(side / cell) for side in squares.shape[1:])), -1.0)
    for number, (plane, reach) in enumerate(channels):
        for (row, col), value in np.ndenumerate(squares[plane]):
            if not math.isnan(value):
                near = squares[plane, max(row - reach, 0) : row + reach + 1]
                total = np.nansum(near[:, max(col - reach, 0) : col + reach + 1])
                at = number, row // cell, col // cell
                tops[at] = max(tops[at], math.sqrt(total) / (2 * reach + 1))
    return tops


def farthest_points(points, count):
    chosen = [0]
    while len(chosen) < count:
        gaps = [min(math.dist(point, points[k]) for k in chosen) for point in points]
        chosen.append(gaps.index(max(gaps)))
    return chosen


def shaded_surface(seed, side=64):
    """Brown, with L, a and b moving together, as on a real surface under uneven light."""
    rng = np.random.default_rng(seed)
    shading = 1 + 0.1 * ndimage.gaussian_filter(rng.normal(0, 3.5, (side, side)), 1)
    lab = shading[..., None] * [56, 22, 24] - [16, 0, 0] + rng.normal(0, 0.3, (side, side, 3))
    return quantize(tg.from_lab(lab))


def disc(shape, y, x, across):
    return np.hypot(*(np.indices(shape) - np.reshape([y, x], (2, 1, 1)))) <= across / 2


def marked(image, where, shift):
    """With the pixels `where` moved in CIELAB."""
    return quantize(tg.from_lab(tg.to_lab(image) + where[..., None] * np.array(shift)))
