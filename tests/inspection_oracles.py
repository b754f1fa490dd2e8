"""Plain, slow versions of inspection's loops, and the surfaces that its tests share."""

import math
from functools import cache, lru_cache

import numpy as np
from PIL import Image
from scipy import ndimage

import texgauge as tg
from texgauge.core.color import quantize


def responses(lab):
    """Each filter's response at each pixel of ``(3, rows, cols)``, from its definition."""
    rows, cols = lab.shape[1:]

    def shifted(plane, down, right):
        padded = np.full((rows + 16, cols + 16), np.nan)
        padded[8:-8, 8:-8] = plane
        return padded[8 + down :, 8 + right :][:rows, :cols]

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
    filtered = [
        (ring(light).min(axis=0) - light) / level,
        (light - ring(light).max(axis=0)) / level,
        grain(light) / level,
        (around < 95) * level / (grain(light) + 0.1),
        np.hypot(a - ring(a).mean(axis=0), b - ring(b).mean(axis=0)) / level,
        (grain(a) + grain(b)) / 2 / level,
    ]
    for y, x in ((0, 1), (-1, 1), (1, 0), (1, 1)):

        @cache
        def line(reach, aside, y=y, x=x):
            steps = range(-reach, reach + 1)
            return np.mean([shifted(light, t * y + aside * x, t * x - aside * y) for t in steps], 0)

        bend = line(1, 1) + line(1, -1) - 2 * line(1, 0)
        filtered += [
            bend / level,
            -bend / level,
            (np.minimum(line(4, 2), line(4, -2)) - line(4, 0)) / level,
            (line(4, 0) - np.maximum(line(4, 2), line(4, -2))) / level,
            abs(line(4, 1) - line(4, -1)) / level,
        ]
    return np.array(filtered)


def cell_maxima(values, cell):
    """The largest of each plane in every square of `cell` pixels; −1 where all are NaN."""
    rows, cols = values.shape[1:]
    maxima = np.empty((len(values), math.ceil(rows / cell), math.ceil(cols / cell)))
    for row, col in np.ndindex(maxima.shape[1:]):
        square = values[:, row * cell : (row + 1) * cell, col * cell : (col + 1) * cell]
        maxima[:, row, col] = np.fmax.reduce(square, axis=(1, 2), initial=-1)
    return maxima


def max_responses(lab, cell):
    values = responses(lab)
    counts = np.maximum((~np.isnan(values)).sum(axis=(1, 2)), 1)
    return cell_maxima(np.maximum(values, 0), cell), np.nansum(abs(values), axis=(1, 2)) / counts


def peaks(lab):
    """Each detector's peak for a rectangle without holes, of at most 2,048 pixels a side."""
    result = np.full((10, 26, 16), np.nan)

    def band(index, count):
        return sum(min(index + 0.5, count - index - 0.5) / count > end for end in (0.05, 0.1, 0.2))

    for level in range(10):
        maxima, means = max_responses(lab, max(4 >> level, 1))
        pixels = maxima[0].size * max(4 >> level, 1) ** 2
        maxima[maxima < 0] = np.nan
        maxima *= math.sqrt(math.log(10_000) / math.log(2 + pixels))
        for row, col in np.ndindex(maxima.shape[1:]):
            at = np.s_[level, :, 4 * band(row, maxima.shape[1]) + band(col, maxima.shape[2])]
            result[at] = np.fmax(result[at], np.log(1 + maxima[:, row, col] / (means + 0.001)))
        rows, cols = (side // 2 for side in lab.shape[1:])
        if min(rows, cols) < 12:
            return result
        lab = lab[:, : 2 * rows, : 2 * cols].reshape(3, rows, 2, cols, 2).mean(axis=(2, 4))
    return result


def surface(seed, shape=64, shift=(0, 0, 0), contrast=1.0, hurst=0.5):
    """An 8-bit color fractal whose mean scatters by 0.2 in each channel."""
    return _surface(seed, shape, tuple(shift), contrast, hurst).copy()


@lru_cache(maxsize=1024)
def _surface(seed, shape, shift, contrast, hurst):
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
    tops, lefts = (np.clip(2 * np.arange(n // 2) - 1, 0, n - 4) for n in planes.shape[1:])
    patches = np.array([[planes[:, y : y + 4, x : x + 4].ravel() for x in lefts] for y in tops])
    return np.array([((patches.astype(float) @ m.T) ** 2).sum(axis=2) for m in (pattern, *probes)])


def pooled_roots(squares, channels, cell):
    roots = []
    for plane, radius in channels:
        side, values = 2 * radius + 1, squares[plane].astype(float)
        sums = ndimage.correlate(np.nan_to_num(values), np.ones((side, side)), mode="constant")
        roots.append(np.where(np.isnan(values), np.nan, np.sqrt(sums) / side))
    return cell_maxima(np.array(roots), cell)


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


def gradient_histograms(plane, cell):
    out = np.zeros((8, len(plane) // cell, plane.shape[1] // cell))
    for direction, y, x in np.ndindex(8, out.shape[1] * cell, out.shape[2] * cell):
        if 0 < y < len(plane) - 1 and 0 < x < plane.shape[1] - 1:
            gradient = complex(plane[y, x + 1] - plane[y, x - 1], plane[y + 1, x] - plane[y - 1, x])
            off = np.angle(gradient) - direction * math.pi / 4
            share = max(math.cos(off) - math.cos(math.pi / 4), 0)
            out[direction, y // cell, x // cell] += abs(gradient) * share / cell**2
    return out
