"""Plain, slow references for the color code. They import nothing from texgauge."""

import itertools
import math

import numpy as np

SRGB_TO_XYZ = [
    [0.412453, 0.357580, 0.180423],
    [0.212671, 0.715160, 0.072169],
    [0.019334, 0.119193, 0.950227],
]
CIERGB_TO_XYZ = [[0.49, 0.31, 0.20], [0.17697, 0.81240, 0.01063], [0, 0.01, 0.99]]
#: (rows down, columns right) for distances 1, 3, 5, 7 and angles 0°, 45°, 90°, 135°.
OFFSETS = [
    offset
    for straight, diagonal in ((1, 1), (3, 2), (5, 4), (7, 5))
    for offset in ((0, straight), (-diagonal, diagonal), (-straight, 0), (-diagonal, -diagonal))
]


def convert(image, space):
    """sRGB floats to a space, pixel by pixel."""
    result = np.zeros(np.shape(image))
    for place in np.ndindex(result.shape[:2]):
        rgb = [v / 12.92 if v <= 0.04045 else ((v + 0.055) / 1.055) ** 2.4 for v in image[place]]
        xyz = np.dot(SRGB_TO_XYZ, rgb)
        if space == "lab":
            x, y, z = (
                t ** (1 / 3) if t > 0.008856 else 7.787 * t + 16 / 116
                for t in xyz / (0.95047, 1, 1.08883)
            )
            gray = rgb[0] == rgb[1] == rgb[2]
            result[place] = 116 * y - 16, 0 if gray else 500 * (x - y), 0 if gray else 200 * (y - z)
        else:
            result[place] = rgb if space == "sensor" else np.linalg.solve(CIERGB_TO_XYZ, xyz)
    return result


def c2o(colors, inside, offsets=OFFSETS, relative=False):
    """The mean and covariance, each averaged over the offsets that have a pair; else None."""
    pixels = {place for place in np.ndindex(inside.shape) if inside[place]}
    means, covariances = [], []
    for down, right in offsets:
        pairs = [(p, q) for p in pixels if (q := (p[0] + down, p[1] + right)) in pixels]
        if pairs:
            differences = np.array([colors[q] - colors[p] for p, q in pairs])
            means.append(differences.mean(axis=0))
            covariances.append(np.mean([np.outer(d, d) for d in differences - means[-1]], axis=0))
    if not means:
        return None
    shift = colors[inside].mean(axis=0) if relative else 0
    return np.mean(means, axis=0) + shift, np.mean(covariances, axis=0)


def lbp_counts(colors, inside, cross):
    around = [(0, 1), (-1, 1), (-1, 0), (-1, -1), (0, -1), (1, -1), (1, 0), (1, 1)]
    channels = list(itertools.product(range(3), repeat=2)) if cross else [(0, 0), (1, 1), (2, 2)]
    counts = np.zeros((len(channels), 256), int)
    for y, x in itertools.product(range(1, len(colors) - 1), range(1, colors.shape[1] - 1)):
        if inside[y - 1 : y + 2, x - 1 : x + 2].all():
            for row, (center, other) in enumerate(channels):
                bits = [colors[y + dy, x + dx, other] >= colors[y, x, center] for dy, dx in around]
                counts[row, sum(2**i for i, bit in enumerate(bits) if bit)] += 1
    return counts


def six_numbers(lab, inside):
    bends = [
        lab[y, x - 1] - 2 * lab[y, x] + lab[y, x + 1]
        for y in range(len(lab))
        for x in range(1, lab.shape[1] - 1)
        if inside[y, x - 1 : x + 2].all()
    ]
    return [*lab[inside].mean(axis=0), *np.log(np.mean(np.square(bends), axis=0) + 1e-6)]


def gaussian_divergence(first, second, ridge):
    """The textbook divergence, in both directions."""
    total = 0
    for (mean_p, p), (mean_q, q) in ((first, second), (second, first)):
        p, q, d = p + ridge * np.eye(3), q + ridge * np.eye(3), mean_q - mean_p
        log_ratio = math.log(np.linalg.det(q) / np.linalg.det(p))
        total += (np.trace(np.linalg.solve(q, p)) + d @ np.linalg.solve(q, d) - 3 + log_ratio) / 2
    return total


def histogram_divergence(first, second):
    """From counts, one histogram per row."""
    total = 0
    for a, b in zip(first + 0.5, second + 0.5, strict=True):
        for p, q in zip(a / a.sum(), b / b.sum(), strict=True):
            total += p * math.log(p / q) + q * math.log(q / p)
    return total


def retrieval(divergences, labels, groups):
    """Per class, precision, average precision and confusions, over every way to break the ties."""
    classes = max(labels) + 1
    precision, average, confusion = np.zeros(classes), np.zeros(classes), np.zeros((classes,) * 2)
    for query, own in enumerate(labels):
        size = list(labels).count(own)
        others = [i for i, c in enumerate(labels) if i != query and groups[c] == groups[own]]
        values = sorted({divergences[query][i] for i in others})
        ties = [[i for i in others if divergences[query][i] == value] for value in values]
        orders = list(itertools.product(*map(itertools.permutations, ties)))
        for order in orders:
            found = [own, *(labels[i] for tie in order for i in tie)]
            weight = 1 / len(orders) / size
            precision[own] += weight * found[:size].count(own) / size
            ranks = [rank for rank, label in enumerate(found, 1) if label == own]
            average[own] += weight * sum(n / rank for n, rank in enumerate(ranks, 1)) / size
            for label in found[1:size]:
                confusion[own, label] += weight / (size - 1)
    return precision, average, confusion
